import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { cp, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { json } from "node:stream/consumers";

import { freePort, serveHttp, tempDir } from "./lifetime.mjs";
import { Program } from "./programs.mjs";
import { PATIENCE_MS, eventually } from "./waiting.mjs";

const PACKAGE = resolve(import.meta.dirname, "../openclaw");
const OFFLINE = {
  CI: "true",
  DO_NOT_TRACK: "1",
  OPENCLAW_NO_AUTO_UPDATE: "1",
  OPENCLAW_DISABLE_BONJOUR: "1",
  OPENCLAW_NO_RESPAWN: "1",
  OPENCLAW_SKIP_CRON: "1",
};

/** A real OpenClaw Gateway on loopback, with the house in `openclaw/house` and one person to send messages to. */
export class OpenClaw {
  sharedToken = randomUUID();
  handle = "peer-5550100";
  /** Each request that its `a2a` channel made to that person. */
  delivered = [];
  #t;
  #home;
  #port;
  #program;

  static async create(t, model) {
    const gateway = new OpenClaw();
    [gateway.#t, gateway.#home, gateway.#port] = [t, await tempDir(t), await freePort()];
    const peer = await serveHttp(t, async (request, response) => {
      const { id, params } = await json(request);
      gateway.delivered.push(params);
      const task = { id: randomUUID(), contextId: randomUUID(), status: { state: "TASK_STATE_COMPLETED" } };
      response.setHeader("content-type", "application/json");
      response.end(JSON.stringify({ jsonrpc: "2.0", id, result: { task } }));
    });
    // It loads only plugins that its own user owns.
    await cp(join(PACKAGE, "house"), join(gateway.#home, "house"), { recursive: true });
    await writeFile(join(gateway.#home, "openclaw.json"), JSON.stringify(gateway.#config(model, peer)));
    return gateway;
  }

  get url() {
    return `ws://127.0.0.1:${this.#port}`;
  }

  async start() {
    this.#program = this.#run("gateway", "run");
    const isReady = async () => {
      assert.ok(!this.#program.exit, `The Gateway ended:\n${this.#program.stdout}${this.#program.stderr}`);
      return (await fetch(`http://127.0.0.1:${this.#port}/readyz`).catch(() => undefined))?.ok;
    };
    await eventually("the Gateway to start", isReady, 4 * PATIENCE_MS);
  }

  crash() {
    return this.#program.stop("SIGKILL");
  }

  /** Runs `openclaw devices` as its owner. */
  async devices(...args) {
    return this.#run("devices", ...args).output();
  }

  #run(...args) {
    const env = { ...OFFLINE, HOME: this.#home, TMPDIR: this.#home, OPENCLAW_STATE_DIR: this.#home };
    const script = join(PACKAGE, "node_modules/openclaw/openclaw.mjs");
    return new Program(this.#t, process.execPath, [script, ...args], { env, cwd: this.#home });
  }

  #config(model, peer) {
    const off = { enabled: false };
    const scripted = { baseUrl: model.env.BELAYER_MODEL_URL, apiKey: model.key, api: "openai-completions" };
    return {
      gateway: {
        mode: "local",
        bind: "loopback",
        port: this.#port,
        auth: { mode: "token", token: this.sharedToken },
        nodes: { pairing: { autoApproveLocal: false, sshVerify: false } },
        tailscale: { mode: "off" },
        controlUi: off,
        terminal: off,
        cliAgents: off,
      },
      agents: {
        defaults: { model: "test/scripted", maxConcurrent: 4, skipBootstrap: true, heartbeat: { every: "0m" } },
        entries: {
          main: { tools: { allow: ["owner_notes"] } },
          outside: { tools: { allow: ["hass_state_list", "hass_service_call", "calendar_fetch"] } },
        },
      },
      models: {
        mode: "replace",
        catalogRefresh: off,
        providers: { test: { ...scripted, models: [{ id: "scripted", name: "Scripted", contextWindow: 128_000 }] } },
      },
      plugins: {
        allow: ["test-house", "a2a"],
        load: { paths: [join(this.#home, "house")] },
        entries: { "test-house": { enabled: true } },
        slots: { memory: "none" },
      },
      channels: { a2a: { enabled: true, peers: { [this.handle]: { url: `${peer}/a2a/v1`, token: randomUUID() } } } },
      tools: { toolSearch: false },
      logging: { file: join(this.#home, "gateway.log") },
      update: { checkOnStart: false, auto: off },
      discovery: { mdns: { mode: "off" } },
      browser: off,
      cron: off,
      telemetry: off,
    };
  }
}
