import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { request as forward } from "node:http";
import { join } from "node:path";
import { test } from "node:test";

import { review, startBrowser, submit, tabTo } from "./support/browser.mjs";
import { serveHttp } from "./support/lifetime.mjs";
import { say, startModel, useTool } from "./support/model.mjs";
import { OWNER, Person } from "./support/person.mjs";
import { Runner } from "./support/runner.mjs";
import { Server } from "./support/server.mjs";
import { story } from "./support/story.mjs";
import { eventually } from "./support/waiting.mjs";

/** Stands between the browser and the server, so that a test can cut the session's stream. */
async function startProxy(t, server) {
  const proxy = { streams: [], cut: false };
  proxy.url = await serveHttp(t, (request, response) => {
    const { method, headers, url } = request;
    if (/^\/sessions\/.*\/live/.test(url)) {
      if (proxy.cut) return void response.destroy();
      proxy.streams.push({ response, resumedFrom: headers["last-event-id"] });
    }
    const onward = forward(server.url + url, { method, headers, agent: false }, (answer) => {
      answer.on("error", () => response.destroy()).pipe(response.writeHead(answer.statusCode, answer.headers));
    });
    request.pipe(onward.on("error", () => response.destroy()));
    response.on("close", () => onward.destroy());
  });
  return proxy;
}

test("a person works on a device from the chat", async (t) => {
  const step = story(t);
  const model = await startModel(t);
  const server = await Server.start(t, { env: model.env });
  await server.createUser(OWNER);
  const createWorkspace = (name) => server.admin(["create-workspace", "--name", name, "--owner", OWNER.email]);
  const [{ workspaceId }, other] = [await createWorkspace("Head office"), await createWorkspace("Warehouse")];
  const { token } = await server.admin(["enrollment-token", "--workspace", workspaceId]);
  const runner = (await Runner.enroll(t, server, { token, name: "front-desk" })).start();
  const proxy = await startProxy(t, server);
  const browser = await startBrowser(t);
  const owner = await Person.at(browser, OWNER);
  const { page } = owner;
  const box = page.getByRole("textbox", { name: "Prompt or command" });
  const button = (name) => page.getByRole("button", { name, exact: true });
  const state = (words) => page.locator(".state", { hasText: words }).waitFor();
  const messages = () => page.locator(".reply > *, [data-text]:not(.reply)").allTextContents();
  const lastOutput = () => page.locator(".output").last().textContent();
  const inHome = (name) => join(runner.home, name);
  let path;

  async function send(mode, text) {
    await page.getByRole("radio", { name: mode }).check();
    await box.fill(text);
    await box.press("Enter");
    await eventually("the box to empty", async () => (await box.inputValue()) === "");
  }

  async function assertSameAfterReload() {
    const streamed = await messages();
    await page.reload();
    assert.deepEqual(await messages(), streamed);
  }

  await step("the empty list leads to a device and a first prompt", async () => {
    await page.goto(`${proxy.url}/sessions`);
    await owner.signIn();
    await page.getByText("No sessions yet").waitFor();
    await page.getByRole("link", { name: "New session" }).click();
    await eventually("the device", async () => (await page.reload(), page.getByText("front-desk").count()));
    await review(page, "session-choose");
    await submit(page, () => page.getByRole("link", { name: "front-desk" }).click());
    await review(page, "session-new");

    await writeFile(inHome("printer.log"), "09:12 job 481 stopped: filter failed\n09:14 job 482 held: queue is paused\n");
    model.script(useTool("shell", { command: "tail -n 2 printer.log" }), {
      ...useTool("shell", { command: "cancel 481 && cupsenable Reception", reason: "Drop the failed job and resume the queue" }),
      content: "Job 481 failed and **paused the queue**, so the next one is held. I can drop it and resume `Reception`.",
    });
    await box.fill("Nothing prints at reception. Can you find out why?");
    await submit(page, () => box.press("Enter"));
    path = owner.path;
  });

  await step("commands, output, Markdown and an approval arrive; a busy session keeps what was typed", async () => {
    await button("Allow once").click();
    await page.locator(".card", { hasText: "cupsenable" }).waitFor();
    assert.match(await lastOutput(), /queue is paused/);
    assert.equal(await page.locator(".reply strong").textContent(), "paused the queue");
    await review(page, "session-approval");
    await box.fill("One more thing");
    await box.press("Enter");
    await page.getByRole("alert").getByText("This session is busy").waitFor();
    assert.equal(await box.inputValue(), "One more thing");
  });

  await step("the keyboard denies, answers a question and allows, without leaving the page", async () => {
    model.script(
      useTool("ask_operator", { questions: [{ id: "next", text: "What next?", options: ["Leave a note", "Stop"] }] }),
      useTool("write_file", { path: "note.txt", content: "Job 481 is stuck\n" }),
      say("The note is written."),
    );
    for (const [control, key] of [
      [button("Deny"), "Enter"],
      [page.getByRole("radio", { name: "Leave a note" }), "Space"],
      [button("Answer"), "Enter"],
      [button("Allow once"), "Enter"],
    ]) {
      await tabTo(page, control);
      if (key === "Space") await review(page, "session-question");
      await page.keyboard.press(key);
    }
    await state("Done");
    assert.equal(await readFile(inHome("note.txt"), "utf8"), "Job 481 is stuck\n");
    assert.equal(await box.inputValue(), "One more thing");
    await assertSameAfterReload();
  });

  await step("a command whose answer was lost is sent again, and runs once", async () => {
    await page.route(`**${path}`, async (route) => (await route.fetch(), route.abort()), { times: 1 });
    await page.getByRole("radio", { name: "Command" }).check();
    await box.fill("echo ran >> count\ncat count");
    await box.press("Enter");
    await page.getByRole("alert").getByText("did not answer").waitFor();
    await eventually("its output", async () => (await lastOutput()) === "ran\n");
    await state("Done");
    await send("Command", await box.inputValue());
    await send("Command", "wc -l < count");
    await eventually("the count", async () => (await lastOutput()).trim() === "1");
    await state("Done");
  });

  await step("a dropped stream resumes with nothing lost or repeated, even inside an escape", async () => {
    const waitFor = (file) => `until [ -e ${file} ]; do sleep 0.1; done`;
    await send("Command", `printf 'one\\n\\033[3'; ${waitFor("go")}; printf '1mtwo\\n'; ${waitFor("end")}; echo three; sleep 600`);
    await eventually("the first line", async () => (await lastOutput()) === "one\n");
    proxy.cut = true;
    for (const { response } of proxy.streams) response.destroy();
    await writeFile(inHome("go"), "");
    await page.locator("#cut-off").waitFor();
    assert.equal(await lastOutput(), "one\n");
    proxy.cut = false;
    await page.locator("#cut-off").waitFor({ state: "hidden" });
    assert.match(proxy.streams.at(-1).resumedFrom, /^\d+$/);
    await writeFile(inHome("end"), "");
    await eventually("the last line", async () => (await lastOutput()).includes("three"));
    assert.equal(await lastOutput(), "one\ntwo\nthree\n");
    await button("Cancel").click();
    await state("Cancelled");
    await assertSameAfterReload();
  });

  await step("markup, escapes, bidi controls and long lines stay text", async () => {
    const markup = "<img src=x onerror=alert(1)></pre><script>alert(1)</script>";
    await writeFile(inHome("odd"), `${markup}\x1b[31m red\x1b[0m \u202egnp.exe\r\n${"W".repeat(10_000)}\n`);
    const links = "![chart](/chart.png) [run](javascript:alert(1)) [manual](https://example.com/)";
    model.script(
      useTool("shell", { command: "tail odd" }),
      say(`${markup}\n\n${links} \u202e\n\n| Job | State |\n|--:|:-:|\n| 481 | held |\n\n${"W".repeat(10_000)}`),
    );
    await send("Prompt", `${markup}\u202e`);
    await button("Allow once").click();
    await page.locator(".reply", { hasText: "W".repeat(10_000) }).waitFor();
    await state("Done");
    assert.equal(await lastOutput(), `${markup} red ⟨U+202E⟩gnp.exe\n${"W".repeat(10_000)}\n`);
    assert.equal(await page.locator("#entries :is(img, script, [style])").count(), 0);
    assert.deepEqual(await page.locator(".reply a").allTextContents(), ["manual"]);
    assert.ok(!(await messages()).join("").includes("\u202e"));
    await review(page, "session-odd");
    await assertSameAfterReload();
  });

  await step("outputs of 1 MiB arrive whole, and earlier messages come on demand", async () => {
    for (const line of [`${"a line ".repeat(9)}\n`, "x y "]) {
      const output = line.repeat((1 << 20) / line.length);
      await writeFile(inHome("big"), output);
      await send("Command", "cat big");
      await eventually("all of the output", async () => (await lastOutput()) === output);
      await state("Done");
    }
    const count = (await messages()).length;
    await page.reload();
    assert.ok((await messages()).length < count);
    await review(page, "session-long");
    await page.getByRole("link", { name: "Earlier messages" }).click();
    await page.locator("#earlier").waitFor({ state: "detached" });
    assert.equal((await messages()).length, count);
  });

  await step("the link works from another workspace, and the list filters by device", async () => {
    await page.goto(`${proxy.url}/switch?workspace=${other.workspaceId}`);
    await page.goto(proxy.url + path);
    await send("Command", "echo from afar");
    await eventually("its output", async () => (await lastOutput()) === "from afar\n");
    await page.goto(`${proxy.url}/sessions?workspace=${workspaceId}&device=${runner.machineId}`);
    assert.equal(await page.getByRole("link", { name: "Nothing prints" }).getAttribute("href"), path);
    await review(page, "sessions");
    assert.deepEqual(owner.faults, []);
  });

  await step("with no model and no JavaScript, commands run and a refused one comes back", async () => {
    await server.stop();
    await server.start({ BELAYER_MODEL_URL: "", BELAYER_MODEL: "", BELAYER_MODEL_KEY: "" });
    const plain = await Person.at(browser, OWNER, { javaScriptEnabled: false });
    await plain.page.goto(`${server.url}/sessions/new?device=front-desk`);
    await plain.signIn();
    await plain.page.getByText("No model is set").waitFor();
    await eventually("the device", async () => (await plain.page.reload(), !(await plain.page.getByText("offline").count())));
    const run = async (command) => {
      await plain.page.getByRole("textbox").fill(command);
      await submit(plain.page, () => plain.page.getByRole("button", { name: "Run" }).click());
    };
    const tooLong = `\necho ${"a".repeat(40_000)}`;
    await run(tooLong);
    assert.match(await plain.page.getByRole("alert").textContent(), /too long/);
    assert.equal(await plain.page.getByRole("textbox").inputValue(), tooLong);
    await run("echo one > lines\necho two >> lines");
    await eventually("both lines", async () => (await readFile(inHome("lines"), "utf8").catch(() => "")) === "one\ntwo\n");
  });
});
