import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { Assistant } from "./support/assistant.mjs";
import { fill, review, startBrowser, submit, tabTo } from "./support/browser.mjs";
import { serveHttp } from "./support/lifetime.mjs";
import { startMailServer } from "./support/mail.mjs";
import { OWNER, Person } from "./support/person.mjs";
import { Program, python } from "./support/programs.mjs";
import { Server } from "./support/server.mjs";
import { story } from "./support/story.mjs";
import { eventually } from "./support/waiting.mjs";

test("a waiting approval reaches a person by email and by webhook", async (t) => {
  const step = story(t);
  const mailServer = await startMailServer(t);
  const posts = [];
  const receiver = await serveHttp(t, async (request, response) => {
    const post = { headers: request.headers, body: await text(request) };
    if (request.url === "/private-path") posts.push(post);
    response.writeHead(request.url === "/private-path" ? 204 : 404).end();
  });
  const env = { ...mailServer.env, BELAYER_OUTBOUND_NETWORKS: "127.0.0.1", BELAYER_LOG: "debug" };
  const server = await Server.start(t, { args: ["--enroll-self"], env });
  const owner = await Person.at(await startBrowser(t), OWNER);
  const { page } = owner;
  const button = (name) => page.getByRole("button", { name, exact: true });
  let secret;

  async function press(control) {
    await tabTo(page, control);
    await submit(page, () => page.keyboard.press("Enter"));
  }

  async function addWebhook(format, url) {
    await fill(page, { format, url });
    await press(button("Add webhook"));
  }

  async function verified(index) {
    const post = await eventually("a webhook", () => posts[index]);
    const input = JSON.stringify({ secret, ...post });
    return JSON.parse(await new Program(t, ...python("verify_webhook.py"), { input }).output());
  }

  await step("the owner asks for email, by keyboard", async () => {
    await page.goto(await server.setupUrl());
    await owner.setUp("Zürich office");
    await page.goto(`${server.url}/settings/notifications`);
    await review(page, "notifications-empty");
    await tabTo(page, page.getByRole("radio", { name: "Off" }));
    await page.keyboard.press("ArrowDown");
    await press(button("Save"));
    assert.match(await page.getByRole("status").innerText(), /You will be emailed/);
  });

  await step("a webhook's test passes the reference verifier", async () => {
    await addWebhook("json", `${receiver}/private-path`);
    [secret] = (await page.locator("main").innerText()).match(/whsec_\S+/);
    await review(page, "notifications-secret");
    await press(button("Send a test"));
    assert.equal((await verified(0)).type, "webhook.test");
  });

  await step("a mistyped webhook says what is wrong, and is removed", async () => {
    await page.getByRole("checkbox").check();
    await addWebhook("slack", `${receiver}/mistyped`);
    await press(button("Send a test").last());
    assert.match(await page.getByRole("alert").innerText(), /Nothing is at that address/);
    await review(page, "notifications-failing");
    await press(button("Remove").last());
    assert.equal(await button("Remove").count(), 1);
  });

  await step("the email's link leads to the approval", async () => {
    const assistant = await (await Assistant.create(t, server.mcpUrl)).connect(owner);
    const [device] = await assistant.devicesOnceOnline();
    const asked = await assistant.call("run_command", { device: device.machineId, command: "sh -c 'echo payroll'" });
    const { to, headers, body } = await mailServer.next();
    assert.deepEqual(to, [OWNER.email]);
    assert.equal(headers.Subject, `Approval needed (high risk): ${device.name}`);
    assert.match(body, /Workspace: Zürich office/);
    assert.doesNotMatch(body, /payroll/);
    assert.equal((await verified(1)).data.url, asked.approval.url);

    await page.goto(body.match(/http\S+/)[0]);
    await owner.respond("once");
    assert.match((await assistant.follow(asked)).text, /^payroll$/m);
  });

  await step("neither the database nor the log holds the secrets", async () => {
    const copy = (await server.postgres("pg_dump")) + server.program.stdout + server.program.stderr;
    const key = Buffer.from(secret.slice("whsec_".length), "base64");
    const path = Buffer.from("private-path");
    for (const hidden of [secret, key.toString("hex"), `${path}`, path.toString("hex"), "p@ss", "p%40ss"]) {
      assert.ok(!copy.includes(hidden), hidden);
    }
    assert.deepEqual(owner.faults, []);
  });
});
