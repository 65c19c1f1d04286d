import assert from "node:assert/strict";
import { createHash, createPublicKey, generateKeyPairSync } from "node:crypto";
import { readFile, readdir, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import { Assistant } from "./support/assistant.mjs";
import { fill, openPage, startBrowser, submit } from "./support/browser.mjs";
import { IdentityProvider } from "./support/identity-provider.mjs";
import { freePort, tempDir } from "./support/lifetime.mjs";
import { fail, say, startModel, useTool } from "./support/model.mjs";
import { OpenClaw } from "./support/openclaw.mjs";
import { Program, built } from "./support/programs.mjs";
import { eventually } from "./support/waiting.mjs";

const GUARDS_REASON = /Only lights may be changed from outside/;

const idOf = (key) => createHash("sha256").update(key.export({ format: "jwk" }).x, "base64url").digest("hex");

async function answer(assistant, name, args = {}) {
  const { isError, content } = await assistant.client.callTool({ name, arguments: args }, { timeout: 120_000 });
  assert.ok(!isError, `${name} was refused: ${content[0].text}`);
  return content[0].text;
}

test("a curated endpoint between the official client, oidc-provider and an OpenClaw Gateway", async (t) => {
  const model = await startModel(t);
  const gateway = await OpenClaw.create(t, model);
  const issuer = await IdentityProvider.create(t);
  const [deviceDir, port] = [join(await tempDir(t), "device"), await freePort()];
  const resource = `http://127.0.0.1:${port}/mcp`;
  const env = {
    BELAYER_LOG: "trace",
    MCP_BRIDGE_TOOLS: join(import.meta.dirname, "openclaw/tools.json"),
    MCP_BRIDGE_RESOURCE: resource,
    MCP_BRIDGE_ISSUER: issuer.issuer,
    MCP_BRIDGE_ALLOWED_SUBJECTS: "ann,bo",
    MCP_BRIDGE_DEVICE_DIR: deviceDir,
    MCP_BRIDGE_GATEWAY_URL: gateway.url,
    MCP_BRIDGE_PORT: String(port),
  };
  issuer.startFor(resource);
  const [browser] = await Promise.all([startBrowser(t), gateway.start()]);
  const stored = async (name) => JSON.parse(await readFile(join(deviceDir, name)));
  const lastPrompt = () => JSON.stringify(model.requests.at(-1).messages);
  let bridge, ann, bo;

  const pair = (token = gateway.sharedToken) =>
    new Program(t, built("belayer"), ["bridge", "pair"], { env: { ...env, OPENCLAW_GATEWAY_TOKEN: token } });
  async function refusedPairing(token) {
    const program = pair(token);
    assert.equal((await program.ended()).code, 1);
    return program.stderr;
  }
  async function pairWithApproval() {
    const [, requestId] = (await refusedPairing()).match(/openclaw devices approve ([\w-]+)/);
    await gateway.devices("approve", requestId);
    await pair().output();
  }
  const statusToSay = (pattern) =>
    eventually(`house_status to say ${pattern}`, async () => {
      const { content } = await ann.client.callTool({ name: "house_status", arguments: {} });
      return pattern.test(content[0].text);
    });
  async function consentingAs(login) {
    const assistant = await Assistant.create(t, resource, { metadata: { scope: "openid" } });
    const { page } = await openPage(browser);
    await page.goto(await assistant.beginAuthorization());
    await fill(page, { login, password: "any" });
    for (const name of ["Sign-in", "Continue"]) await submit(page, () => page.getByRole("button", { name }).click());
    await page.close();
    return assistant;
  }

  await t.test("pairing waits for approval, and keeps a narrow token but not the shared one", async () => {
    assert.match(await refusedPairing("not the token"), /refused the shared token/);
    await pairWithApproval();

    const [device, { scopes }] = [await stored("device.json"), await stored("token.json")];
    assert.equal(device.deviceId, idOf(createPublicKey(device.publicKeyPem)));
    const { paired } = JSON.parse(await gateway.devices("list", "--json"));
    assert.deepEqual(paired.find(({ deviceId }) => deviceId === device.deviceId).scopes, scopes);
    assert.deepEqual(scopes, ["operator.read", "operator.write"]);
    assert.equal((await stat(deviceDir)).mode & 0o777, 0o700);
    for (const name of await readdir(deviceDir)) {
      assert.equal((await stat(join(deviceDir, name))).mode & 0o777, 0o600);
      assert.ok(!JSON.stringify(await stored(name)).includes(gateway.sharedToken));
    }
  });

  await t.test("listed people connect from the URL alone, and others are turned away", async () => {
    const destinations = {
      owner: { channel: "a2a", to: gateway.handle },
      moved: { channel: "a2a", to: "peer-5550199" },
      offline: { channel: "pigeon", to: "loft-5550177" },
    };
    await writeFile(join(deviceDir, "destinations.json"), JSON.stringify(destinations), { mode: 0o600 });
    bridge = new Program(t, built("belayer"), ["bridge", "serve"], { env });
    await bridge.printed(/listening/);
    [ann, bo] = [await consentingAs("ann"), await consentingAs("bo")];
    await Promise.all([ann.finishAuthorization(), bo.finishAuthorization()]);
    assert.match(await answer(ann, "ping"), /^pong /);

    const stranger = await consentingAs("cy");
    await assert.rejects(stranger.finishAuthorization());
    assert.ok(stranger.exchanges.includes("POST /mcp 403"), stranger.exchanges.join());
  });

  await t.test("a read is condensed with no model, and a failure behind one is an error", async () => {
    const status = await answer(ann, "house_status");
    assert.match(status, /^Lights on: Porch, Study$/m);
    assert.match(status, /Garage \(open\)[^]*Radio \(playing\)/);
    assert.doesNotMatch(status, /picture-secret|Attic/);
    assert.match(await ann.refusal("calendar"), /calendar/i);
    assert.match(await ann.refusal("notes"), /not available/i);
    assert.equal(model.requests.length, 0);
  });

  await t.test("an ask changes what the guard allows, and brings back its reason otherwise", async () => {
    const reportResult = () => say(model.requests.at(-1).messages.findLast(({ role }) => role === "tool").content);
    model.script(useTool("hass_service_call", { entity_id: "light.porch", service: "turn_off" }), say("It is off."));
    assert.equal(await answer(ann, "control_house", { request: 'Porch "off" /status now' }), "It is off.");
    assert.ok(lastPrompt().includes(JSON.stringify(String.raw`asks: "Porch \"off\" /status now"`).slice(1, -1)));
    assert.match(await answer(ann, "house_status"), /^Lights on: Study$/m);

    model.script(useTool("hass_service_call", { entity_id: "lock.front", service: "unlock" }), reportResult);
    assert.match(await answer(ann, "control_house", { request: "Unlock the door" }), GUARDS_REASON);
    assert.match(await ann.refusal("unlock"), GUARDS_REASON);
    assert.match(await answer(ann, "locks"), /"locked"/);
  });

  await t.test("overlapping asks get their own answers, whole, from conversations of their own", async () => {
    const [bosAnswer, forBo] = [Promise.withResolvers(), `${"For Bo. ".repeat(700)}The end.`];
    const before = model.requests.length;
    model.script(() => bosAnswer.promise.then(() => say("For Ann.")), say(forBo));
    const annsAnswer = answer(ann, "control_house", { request: "Ann's question" });
    await eventually("Ann's ask to reach the model", () => model.requests.length > before);
    assert.equal(await answer(bo, "control_house", { request: "Bo's question" }).finally(bosAnswer.resolve), forBo);
    assert.doesNotMatch(lastPrompt(), /Ann's question|Unlock the door/);
    assert.equal(await annsAnswer, "For Ann.");

    const echo = () => say(lastPrompt().match(/Question \d/g).at(-1));
    model.script(echo, echo);
    const questions = ["Question 1", "Question 2"];
    const answers = questions.map((request) => answer(ann, "control_house", { request }));
    assert.deepEqual(await Promise.all(answers), questions);
  });

  await t.test("a model's failure is an error that does not quote the provider", async () => {
    model.script(fail(400, "provider-secret"));
    assert.doesNotMatch(await bo.refusal("control_house", { request: "Anything" }), /provider-secret/);
  });

  await t.test("a message goes once to a named person, whose handle never shows", async () => {
    const shown = [
      JSON.stringify(await ann.client.listTools()),
      await answer(ann, "send_message", { to: "owner", message: "Back at six" }),
      await answer(ann, "send_message", { to: "moved", message: "Anyone there?" }),
      await ann.refusal("send_message", { to: "offline", message: "Anyone there?" }),
    ];
    assert.match(shown.slice(1).join("\n"), /^Sent to owner.*\n.*unconfirmed.*\n.*could not send/);
    assert.doesNotMatch(shown.join(), /55501/);
    await ann.refusal("send_message", { to: gateway.handle, message: "By handle" });
    assert.equal(gateway.delivered.length, 1);
    assert.match(JSON.stringify(gateway.delivered[0]), /Back at six/);
  });

  await t.test("after the issuer changes its key, new tokens work and old ones do not", async () => {
    const statusWith = async ({ access_token }) => {
      const headers = { authorization: `Bearer ${access_token}`, "content-type": "application/json" };
      const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "ping" });
      return (await fetch(resource, { method: "POST", headers, body })).status;
    };
    const old = ann.oauth.tokens();
    assert.equal(await statusWith(old), 200);
    issuer.startFor(resource);
    // The bridge fetches keys at most twice a minute, so the first new token may come too early.
    await (await consentingAs("ann")).finishAuthorization().catch(() => {});
    await eventually("the bridge to fetch the new key", async () => (await statusWith(issuer.issued.at(-1))) === 200);
    assert.equal(await statusWith(old), 401);
    ann = await consentingAs("ann");
    await ann.finishAuthorization();
    assert.match(await answer(ann, "house_status"), /Study/);
  });

  await t.test("a removed device is told so, and works again once paired with a key in mcp-bridge's form", async () => {
    const { deviceId } = await stored("device.json");
    await gateway.devices("remove", deviceId);
    await statusToSay(/no longer paired/);

    const { publicKey, privateKey } = generateKeyPairSync("ed25519");
    const device = {
      deviceId: idOf(publicKey),
      publicKeyPem: publicKey.export({ type: "spki", format: "pem" }),
      privateKeyPem: privateKey.export({ type: "pkcs8", format: "pem" }),
    };
    await writeFile(join(deviceDir, "device.json"), JSON.stringify(device));
    await pairWithApproval();
    assert.deepEqual(await stored("device.json"), device);
    const { paired } = JSON.parse(await gateway.devices("list", "--json"));
    assert.equal(paired.find((each) => each.deviceId === device.deviceId).platform, "macos");
    assert.match(await answer(ann, "house_status"), /Study/);
  });

  await t.test("a Gateway that goes away is named, and is used again once it is back", async () => {
    const crashed = Promise.withResolvers();
    model.script(() => crashed.resolve(gateway.crash()) ?? new Promise(() => {}));
    assert.match(await ann.refusal("control_house", { request: "One last thing" }), /Gateway was lost/);
    await crashed.promise;
    assert.match(await ann.refusal("house_status"), /Gateway is down/);
    assert.match(await ann.refusal("send_message", { to: "owner", message: "Too late" }), /Gateway is down/);
    assert.match(await answer(ann, "ping"), /^pong /);

    await gateway.start();
    await statusToSay(/Porch, Study/);
    assert.equal(gateway.delivered.length, 1);
  });

  await t.test("the most detailed log holds no handle, token or words from a frame", async () => {
    const { token } = await stored("token.json");
    assert.match(bridge.stderr, /Connected to the Gateway/);
    for (const secret of ["55501", token, "picture-secret", "Back at six", "Ann's question", "For Bo."]) {
      assert.ok(!(bridge.stdout + bridge.stderr).includes(secret), secret);
    }
  });
});
