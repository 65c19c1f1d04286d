import assert from "node:assert/strict";
import { test } from "node:test";

import { Assistant, SDK_V1, SDK_V2 } from "./support/assistant.mjs";
import { startBrowser } from "./support/browser.mjs";
import { ClientProgram } from "./support/client-program.mjs";
import { OWNER, Person } from "./support/person.mjs";
import { Server } from "./support/server.mjs";

/** An `Assistant` that answers as a `ClientProgram` does. */
const typescript = (sdk, mode) => async (t, mcpUrl) => {
  const assistant = await Assistant.create(t, mcpUrl, { sdk, versionNegotiation: { mode } });
  return {
    async connect(person) {
      const { client } = await assistant.connect(person);
      const { tools } = await client.listTools();
      return { protocol: client.transport.protocolVersion, tools: tools.map(({ name }) => name) };
    },
    async call(name) {
      try {
        return { result: await assistant.client.callTool({ name }) };
      } catch (error) {
        if (!(error instanceof sdk.UnauthorizedError)) throw error;
        return { open: assistant.oauth.authorizationUrl.href };
      }
    },
  };
};

const CLIENTS = [
  { name: "TypeScript v1", start: typescript(SDK_V1), protocol: "2025-11-25" },
  { name: "TypeScript v2, with a handshake,", start: typescript(SDK_V2, "legacy"), protocol: "2025-11-25" },
  { name: "TypeScript v2", start: typescript(SDK_V2, "auto"), protocol: "2026-07-28" },
  { name: "Python", start: ClientProgram.python, protocol: "2026-07-28" },
  { name: "rmcp", start: ClientProgram.rust, protocol: "2026-07-28", reportsRefusal: /auth.* required/i },
];

test("each official client gets in from the URL alone, stays in, and is out once revoked", async (t) => {
  const server = await Server.start(t);
  const owner = await Person.at(await startBrowser(t), OWNER);
  await owner.page.goto(await server.setupUrl());
  await owner.setUp("Head office");

  for (const { name, start, protocol, reportsRefusal } of CLIENTS) {
    await t.test(`${name} speaks ${protocol}`, async (subtest) => {
      const client = await start(subtest, server.mcpUrl);
      const connected = await client.connect(owner);
      assert.equal(connected.protocol, protocol);
      assert.ok(connected.tools.includes("run_command"));

      // The second refresh shows that the client kept the refresh token that the first gave it.
      for (const generation of [1, 2, 3]) {
        if (generation > 1) await server.expireAccessTokens();
        assert.partialDeepStrictEqual(await client.call("whoami"), {
          result: { structuredContent: { workspace: "Head office", user: OWNER.email } },
        });
        const newest = "SELECT generation FROM connections ORDER BY created_at DESC LIMIT 1";
        assert.equal(Number(await server.sql(newest)), generation);
      }

      await owner.page.goto(`${server.url}/settings/remote-mcp`);
      await owner.revoke();
      const answer = await client.call("whoami");
      if (reportsRefusal) return assert.match(answer.error, reportsRefusal);
      // The others send their user to consent again.
      await owner.page.goto(answer.open);
      assert.equal(owner.path, "/oauth/consent");
    });
  }
  assert.deepEqual(owner.faults, []);
});
