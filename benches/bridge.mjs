// What `belayer bridge serve` adds to a call: a stand-in Gateway's tool, called directly and through the bridge in turn.
// The difference is HTTP, the check of an RS256 token and any condensing. Run `npm ci` in benches first.
import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { WebSocket } from "ws";
import { freePort, peakMebibytes, run, runBenchmark, scratchFolder, start } from "./support/processes.mjs";
import { printTable } from "./support/report.mjs";

const [WARM_UP, CALLS] = [500, 3_000];
const BELAYER = resolve(process.env.BELAYER_BIN_DIR ?? "target/release", "belayer");
const RESOURCE = "https://home.example.com/mcp";

/** @param {number} n */
const light = (n) => ({
  entity_id: `light.lamp_${n}`,
  state: n % 10 ? "off" : "on",
  attributes: { friendly_name: `Lamp ${n}`, supported_color_modes: ["brightness"], brightness: 180 },
  last_changed: "2026-10-26T06:00:00+00:00",
});
/** Each tool, what the Gateway returns for it, and a word that the bridge's answer must hold. */
const WORKLOADS = [
  { title: "A small result", name: "small", output: { door: "locked" }, expected: "locked" },
  {
    title: "100 lights, condensed",
    name: "house",
    output: { output: Array.from({ length: 100 }, (_, n) => light(n)) },
    condense: "home-assistant-status",
    expected: "Lamp 10",
  },
];

/** @param {string} issuer */
function issue(issuer) {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const claims = { iss: issuer, aud: RESOURCE, sub: "owner", client_id: "bench", exp: Math.floor(Date.now() / 1000) + 3600 };
  const parts = [{ alg: "RS256", kid: "only" }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"));
  const signature = sign("sha256", Buffer.from(parts.join(".")), privateKey).toString("base64url");
  const keys = JSON.stringify({ keys: [{ ...publicKey.export({ format: "jwk" }), kid: "only" }] });
  return { token: [...parts, signature].join("."), keys };
}

/** @param {string} url */
async function directCaller(url) {
  const socket = new WebSocket(url);
  await once(socket, "message");
  return async (/** @type {string} */ name) => {
    const params = { name, args: { domain: "light" }, agentId: "porter" };
    socket.send(JSON.stringify({ type: "req", id: "1", method: "tools.invoke", params }));
    const [frame] = await once(socket, "message");
    if (!JSON.parse(String(frame)).payload.output.details) throw new Error(`the stand-in has no tool ${name}`);
  };
}

/** @param {string} url @param {string} token */
function bridgedCaller(url, token) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const options = { method: "POST", headers, agent: new Agent({ keepAlive: true }) };
  return async (/** @type {string} */ name, /** @type {string} */ expected) => {
    const call = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name } });
    const [response] = await once(request(url, options).end(call), "response");
    const body = await text(response);
    if (JSON.parse(body).result?.isError !== false || !body.includes(expected)) throw new Error(`${name} answered ${body}`);
  };
}

/** @param {number[]} times @param {number} share */
const percentile = (times, share) => times.toSorted((a, b) => a - b)[Math.floor(times.length * share)];

await runBenchmark(async () => {
  const [folder, homePort] = [scratchFolder(), await freePort()];
  const save = (/** @type {string} */ name, /** @type {unknown} */ json) => {
    writeFileSync(join(folder, name), JSON.stringify(json));
    return join(folder, name);
  };
  const issuer = `http://127.0.0.1:${homePort}`;
  const { token, keys } = issue(issuer);
  const outputs = save("outputs.json", Object.fromEntries(WORKLOADS.map(({ name, output }) => [name, output])));
  const standIn = [join(import.meta.dirname, "support/home.mjs"), String(homePort), keys, outputs];
  await start(process.execPath, standIn, {}, () => fetch(issuer));

  const tools = WORKLOADS.map(({ name, title, condense }) => {
    return { name, description: title, kind: "read", invoke: [{ tool: name, args: { domain: "light" } }], condense };
  });
  const env = {
    MCP_BRIDGE_TOOLS: save("tools.json", { name: "bench", agent: "porter", tools }),
    MCP_BRIDGE_DEVICE_DIR: join(folder, "device"),
    MCP_BRIDGE_GATEWAY_URL: `ws://127.0.0.1:${homePort}`,
    MCP_BRIDGE_RESOURCE: RESOURCE,
    MCP_BRIDGE_ISSUER: issuer,
    MCP_BRIDGE_JWKS_URL: `${issuer}/keys`,
    MCP_BRIDGE_ALLOWED_SUBJECTS: "owner",
    MCP_BRIDGE_PORT: String(await freePort()),
    BELAYER_RATE_LIMITS: "off",
    BELAYER_LOG: "warn",
  };
  await run(BELAYER, ["bridge", "pair"], { env: { ...env, OPENCLAW_GATEWAY_TOKEN: "shared" } });
  const url = `http://127.0.0.1:${env.MCP_BRIDGE_PORT}/mcp`;
  const pid = await start(BELAYER, ["bridge", "serve"], { env }, () => fetch(url));
  const callers = [await directCaller(env.MCP_BRIDGE_GATEWAY_URL), bridgedCaller(url, token)];

  const rows = [];
  for (const { title, name, expected } of WORKLOADS) {
    /** @type {number[][]} */
    const times = [[], []];
    for (let count = -WARM_UP; count < CALLS; count++) {
      for (const [which, call] of callers.entries()) {
        const began = performance.now();
        await call(name, expected);
        if (count >= 0) times[which].push(performance.now() - began);
      }
    }
    const figures = [0.5, 0.99].flatMap((share) => {
      const [direct, bridged] = times.map((each) => percentile(each, share));
      return [direct, bridged, bridged - direct];
    });
    rows.push([title, ...figures.map((figure) => figure.toFixed(2))]);
  }
  const headings = ["p50", "p99"].flatMap((at) => ["Direct", "Bridged", "Added"].map((way) => `${way}, ${at}, ms`));
  printTable(["Call", ...headings], rows);
  console.log(`Peak memory: ${peakMebibytes(pid).toFixed(0)} MiB`);
});
