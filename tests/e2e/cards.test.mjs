import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import { RESOURCE_MIME_TYPE } from "@modelcontextprotocol/ext-apps/app-bridge";

import { Assistant } from "./support/assistant.mjs";
import { startBrowser, tabTo } from "./support/browser.mjs";
import { Card } from "./support/card-host.mjs";
import { say, startModel, useTool } from "./support/model.mjs";
import { OWNER, Person } from "./support/person.mjs";
import { Runner } from "./support/runner.mjs";
import { Server } from "./support/server.mjs";
import { story } from "./support/story.mjs";
import { eventually } from "./support/waiting.mjs";

const SHOWN_BY = {
  "ui://belayer/live-session": ["send_prompt", "run_command", "watch_session"],
  "ui://belayer/approval-card": ["list_pending_approvals"],
  "ui://belayer/question-card": ["list_pending_questions"],
};
const MARKUP = "</script><img src=x onerror=alert(1)>";
const HIDDEN = "\u001b[31m\u202e\u200b\u3164\u{e0041}";
const SPELLED = "⟨U+001B⟩[31m⟨U+202E⟩⟨U+200B⟩⟨U+3164⟩⟨U+E0041⟩";

test("cards under the official AppBridge", async (t) => {
  const step = story(t);
  const model = await startModel(t);
  const server = await Server.start(t, { env: model.env });
  const browser = await startBrowser(t);
  await server.createUser(OWNER);
  const { workspaceId } = await server.admin(["create-workspace", "--name", "Head office", "--owner", OWNER.email]);
  const { token } = await server.admin(["enrollment-token", "--workspace", workspaceId]);
  const device = "front-desk";
  const { home } = (await Runner.enroll(t, server, { token, name: device })).start();
  const owner = await Person.at(browser, OWNER);
  const connect = async (choices) => (await Assistant.create(t, server.mcpUrl)).connect(owner, choices);
  const [cautious, trusted] = [await connect({ approve: "low" }), await connect({ approve: "high" })];
  await trusted.devicesOnceOnline();

  const open = (...args) => Card.open(browser, ...args);
  const ask = (command, reason) => cautious.call("run_command", { device, command, reason });
  const made = (file) => existsSync(join(home, file));
  async function decideOnPage(url, response) {
    await owner.page.goto(url);
    await owner.respond(response);
  }
  async function agentWants(tool, args) {
    model.script(useTool(tool, args));
    return trusted.follow(await trusted.call("send_prompt", { device, text: "Set up the printer" }));
  }

  await step("tools and resources name each other, for MCP Apps hosts and for ChatGPT", async () => {
    const { tools } = await trusted.client.listTools();
    assert.deepEqual((await trusted.client.listResources()).resources.map(({ uri }) => uri), Object.keys(SHOWN_BY));
    for (const [uri, names] of Object.entries(SHOWN_BY)) {
      const showing = tools.filter(({ _meta }) => _meta.ui.resourceUri === uri && _meta["openai/outputTemplate"] === uri);
      assert.deepEqual(showing.map(({ name }) => name), names);
      const [{ mimeType, _meta }] = (await trusted.client.readResource({ uri })).contents;
      assert.equal(mimeType, RESOURCE_MIME_TYPE);
      assert.deepEqual(_meta.ui, { csp: { connectDomains: [], resourceDomains: [] }, prefersBorder: false });
      assert.deepEqual(_meta["openai/widgetCSP"], { connect_domains: [], resource_domains: [] });
      assert.match(_meta["openai/widgetDescription"], /^Shows /);
    }
    for (const { name, _meta } of tools) {
      assert.deepEqual(_meta.ui.visibility, _meta["openai/widgetAccessible"] ? ["model", "app"] : ["model"], name);
    }
  });

  await step("an empty list or a refusal names no card, and one opened anyway draws nothing", async () => {
    for (const call of [["list_pending_approvals"], ["list_pending_questions"], ["run_command", { device: "nope", command: "id" }]]) {
      const card = await open(trusted, ...call);
      assert.doesNotMatch(JSON.stringify(card.result), /ui:\/\//);
      assert.equal(await card.frame.locator("body > :not(script)").count(), 0);
      await eventually("the frame to shrink", () => card.page.evaluate("document.querySelector('iframe').offsetHeight === 0"));
      await card.close();
    }
  });

  await step("within the ceiling, the live card takes an agent's turn from Allow to Done, by keyboard", async () => {
    const command = "touch allowed; until test -e finish; do sleep 0.1; done";
    const questions = [{ id: "tray", text: "Which tray?", options: ["Upper", "Lower"] }];
    model.script(useTool("shell", { command }), useTool("ask_operator", { questions }), say("The printer is ready."));
    const card = await open(trusted, "send_prompt", { device, text: "Set up the printer" });
    assert.equal(card.result._meta.ui.resourceUri, "ui://belayer/live-session");
    await card.shows("Waiting on you");
    await card.shows(command);
    await card.review("live-waiting");
    assert.ok(!made("allowed"));

    await tabTo(card.page, card.button("Allow"));
    await card.page.keyboard.press("Enter");
    await card.shows("Running");
    await card.review("live-running");
    await writeFile(join(home, "finish"), "");
    await card.frame.getByLabel("Lower").check();
    await card.button("Answer").click();
    await card.shows("The printer is ready.");
    await card.shows("Done");
    assert.ok(made("allowed"));
    assert.match(model.requests.at(-1).messages.at(-1).content, /Lower/);
    await card.fallsQuiet();
    await card.close();
  });

  await step("above the ceiling, Allow opens the approval's page and the card follows the result", async () => {
    const card = await open(cautious, "run_command", { device, command: "touch above; echo cleared; exit 3", reason: "To clear the queue" });
    await card.button("Allow").click();
    await card.shows("Waiting for the decision");
    await card.review("live-above");
    assert.deepEqual(await card.links(), [card.opened.approval.url]);
    assert.ok(!made("above") && !card.calls.includes("respond_to_approval"));
    await decideOnPage(card.opened.approval.url, "once");
    await card.shows("Done, exit code 3");
    await card.shows(`Allowed by ${OWNER.email}`);
    await card.review("live-done");
    await card.close();
  });

  await step("a hidden card stops polling, and comes back to its own turn, not a later one", async () => {
    const card = await open(cautious, "run_command", { device, command: "touch first" });
    const { sessionId, approval } = card.opened;
    await eventually("a poll", () => card.calls.length);
    await card.page.evaluate("document.body.style.paddingTop = '5000px'");
    await card.fallsQuiet();
    await trusted.call("respond_to_approval", { approvalId: approval.approvalId, response: "deny" });
    const later = await cautious.call("run_command", { sessionId, command: "touch second" });
    assert.match(await card.text(), /Waiting on you/);

    await card.page.evaluate("document.body.style.paddingTop = ''");
    await card.shows(`Denied by ${OWNER.email}`);
    await card.fallsQuiet();
    assert.match(await card.text(), /touch first/);
    assert.doesNotMatch(await card.text(), /second|Waiting|Allow/);
    await card.close();

    const watching = await open(cautious, "watch_session", { sessionId });
    await watching.shows(later.approval.command);
    await watching.page.evaluate("bridge.teardownResource({})");
    await watching.fallsQuiet();
    await watching.close();
    await trusted.call("cancel_session", { sessionId });
  });

  await step("a turn or request is found only in its own session", async () => {
    const [one, other] = [await ask("touch one"), await ask("touch other")];
    const refusal = (ids) => trusted.refusal("get_session_live", { sessionId: one.sessionId, ...ids });
    assert.match(await refusal({ turnId: other.turnId }), /turn was not found/);
    for (const requestId of [other.approval.approvalId, randomUUID()]) assert.match(await refusal({ requestId }), /not found/);
    assert.match(await refusal({ turnId: "latest" }), /turn was not found/);
    for (const { sessionId } of [one, other]) await trusted.call("cancel_session", { sessionId });
  });

  await step("the approval card decides each request, and shows those decided elsewhere as decided", async () => {
    const asked = [];
    for (const file of ["yes", "no", "elsewhere", "withdrawn"]) asked.push(await ask(`touch ${file}`, "To leave a marker"));
    const card = await open(trusted, "list_pending_approvals");
    assert.equal(card.result._meta["openai/outputTemplate"], "ui://belayer/approval-card");
    const row = (file) => card.frame.locator("section").filter({ hasText: `touch ${file}` });
    await row("yes").getByRole("button", { name: "Allow" }).dblclick();
    await row("no").getByRole("button", { name: "Deny" }).click();
    await row("no").getByText("Denied").waitFor();
    await card.review("approvals");
    await decideOnPage(asked[2].approval.url, "once");
    await trusted.call("cancel_session", { sessionId: asked[3].sessionId });
    await row("elsewhere").getByText(`Allowed by ${OWNER.email}`).waitFor();
    await row("withdrawn").getByText("Cancelled").waitFor();
    assert.equal(await card.frame.getByRole("button").count(), 0);
    await card.fallsQuiet();
    for (const progress of asked) await trusted.follow(progress);
    assert.deepEqual(["yes", "no", "elsewhere", "withdrawn"].map(made), [true, false, true, false]);
    await card.close();
  });

  await step("markup, escapes, a 10,000-character line and 1 MiB of output stay text", async () => {
    const command = `printf '%s' '${MARKUP}${HIDDEN}${"x".repeat(10_000)}'\nhead -c 1048576 /dev/zero | tr '\\0' y; echo; echo '${MARKUP}'`;
    const { sessionId } = await ask(command, MARKUP);
    const [list, live] = [await open(trusted, "list_pending_approvals"), await open(trusted, "watch_session", { sessionId })];
    for (const card of [list, live]) assert.equal(await card.frame.locator("pre").textContent(), command.replace(HIDDEN, SPELLED));
    await list.review("bad-approval");
    await list.button("Allow").click();
    await live.shows("Done");
    assert.ok((await live.text()).trimEnd().endsWith(MARKUP));
    await live.review("bad-output");
    for (const card of [list, live]) {
      assert.equal(await card.frame.locator("img").count(), 0);
      await card.close();
    }
  });

  await step("a change too long to show whole is allowed only on its page, even if the host opens no links", async () => {
    const { sessionId, approval } = await agentWants("write_file", { path: join(home, "notes.txt"), content: `${"word ".repeat(40)}\n`.repeat(80) });
    assert.ok(approval.allowedResponses.includes("once"));
    const card = await open(trusted, "list_pending_approvals", { sessionId }, { opensLinks: false });
    await card.button("Allow").click();
    await card.shows(`To decide, open ${approval.url}`);
    await card.review("diff");
    assert.ok(!card.calls.includes("respond_to_approval"));
    await card.close();
    await trusted.call("cancel_session", { sessionId });
  });

  await step("the question card sends choices and free text, and another shows them as answered", async () => {
    const odd = `${MARKUP}\u202e`;
    const questions = [
      { id: "printer", text: "Which printer should be the default?", options: ["Reception", "Back office"] },
      { id: "__proto__", text: `Which trays? ${odd}`, options: ["Upper", odd], multiple: true },
    ];
    const waiting = await agentWants("ask_operator", { questions });
    const [card, other] = [await open(trusted, "list_pending_questions"), await open(cautious, "list_pending_questions")];
    await card.frame.getByLabel("Reception").check();
    await card.button("Answer").click();
    await card.shows("Each question needs an answer.");
    await card.frame.getByLabel(`${MARKUP}⟨U+202E⟩`, { exact: true }).check();
    await card.review("question");
    model.script(say("Thank you."));
    await card.frame.getByRole("textbox").first().fill("The one upstairs");
    await card.page.keyboard.press("Enter");
    for (const each of [card, other]) await each.shows("Answered");
    await other.review("question-answered");
    await trusted.follow(waiting);
    const told = model.requests.at(-1).messages.at(-1).content;
    assert.ok(told.includes("The one upstairs") && told.includes(odd) && !told.includes("Reception"), told);
    for (const each of [card, other]) await each.close();
  });

  await step("with the server down a card says so and gives up, and it recovers when asked", async () => {
    const card = await open(cautious, "run_command", { device, command: "touch never" });
    await server.stop();
    await card.shows("This may be out of date.");
    await card.fallsQuiet();
    await card.review("offline");
    await server.start();
    await card.button("Try again").click();
    await card.button("Try again").waitFor({ state: "detached" });
    await card.button("Deny").click();
    await card.shows(`Denied by ${OWNER.email}`);
    await card.close();
  });
});
