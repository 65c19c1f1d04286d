// The peer: what a good team would build on the official MCP TypeScript SDK, oidc-provider and pg.
// For benchmarks only: it listens on loopback, and /grants/N stands in for sign-in and consent.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import {
  NodeStreamableHTTPServerTransport,
  localhostHostValidation,
  localhostOriginValidation,
} from "@modelcontextprotocol/node";
import { McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";
import { Adapter, devices } from "./database.mjs";
import { RESOURCE, newGrant, provider } from "./oauth.mjs";

/** @import { IncomingMessage, ServerResponse } from "node:http" */

const LIST_DEVICES = {
  description: "List the workspace's devices.",
  annotations: { readOnlyHint: true },
  inputSchema: z.object({ limit: z.number().int().min(1).max(200).default(50) }),
};
const [hostAllowed, originAllowed] = [localhostHostValidation(), localhostOriginValidation()];
const accessTokens = new Adapter("AccessToken");
const oauth = provider.callback();

/** A stateless SDK server is made for each request; its schema is made once. @param {number} workspace */
function mcpServer(workspace) {
  const server = new McpServer({ name: "peer", version: "1.0.0" });
  server.registerTool("list_devices", LIST_DEVICES, async ({ limit }) => {
    const structuredContent = { devices: (await devices(workspace, limit)).rows };
    return { content: [{ type: "text", text: JSON.stringify(structuredContent) }], structuredContent };
  });
  return server;
}

/** @param {IncomingMessage} request @param {ServerResponse} response */
async function mcp(request, response) {
  if (!hostAllowed(request, response) || !originAllowed(request, response)) return;
  const bearer = request.headers.authorization?.match(/^Bearer (\S+)$/)?.[1];
  const token = bearer ? await accessTokens.find(bearer) : undefined;
  if (token?.aud !== RESOURCE || !token.scope.split(" ").includes("mcp")) return response.writeHead(401).end();

  const body = await json(request);
  const transport = new NodeStreamableHTTPServerTransport({ sessionIdGenerator: undefined, enableJsonResponse: true });
  const server = mcpServer(token.extra.workspace);
  response.on("close", () => server.close());
  await server.connect(transport);
  return transport.handleRequest(request, response, body);
}

/** @param {IncomingMessage} request @param {ServerResponse} response */
async function route(request, response) {
  if (request.url === "/mcp") return mcp(request, response);
  if (!request.url?.startsWith("/grants/")) return oauth(request, response);
  const grants = Array.from({ length: Number(request.url.split("/")[2]) }, (_, index) => newGrant(index + 1));
  return response.end((await Promise.all(grants)).join("\n"));
}

createServer((request, response) =>
  route(request, response).catch((error) => {
    // wrk hangs up on whatever is in flight when its time is up.
    if (error.code !== "ECONNRESET") console.error(error);
    response.destroy();
  }),
).listen(Number(process.env.PORT), "127.0.0.1");
