// A stand-in for an OpenClaw Gateway that answers at once, and for an issuer's keys: `node home.mjs PORT KEYS OUTPUTS_FILE`.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { WebSocketServer } from "ws";

const [port, keys, outputsFile] = process.argv.slice(2);
const outputs = JSON.parse(readFileSync(outputsFile, "utf8"));
const server = createServer((_, response) => response.end(keys)).listen(Number(port), "127.0.0.1");

new WebSocketServer({ server }).on("connection", (socket) => {
  socket.send(JSON.stringify({ type: "event", event: "connect.challenge", payload: { nonce: "once", ts: Date.now() } }));
  socket.on("message", (data) => {
    const { id, method, params } = JSON.parse(String(data));
    const payload =
      method === "connect"
        ? { type: "hello-ok", protocol: 4, auth: { deviceToken: "device", role: "operator", scopes: params.scopes } }
        : { ok: true, output: { details: outputs[params.name] } };
    socket.send(JSON.stringify({ type: "res", id, ok: true, payload }));
  });
});
