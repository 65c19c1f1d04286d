import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";

import { Assistant } from "./support/assistant.mjs";
import { review, startBrowser, submit, tabTo } from "./support/browser.mjs";
import { say, startModel, useTool } from "./support/model.mjs";
import { OWNER, Person } from "./support/person.mjs";
import { Server } from "./support/server.mjs";
import { story } from "./support/story.mjs";

const HOSTILE = `echo '<img src=x onerror=alert(1)> \u001b[31m \u202etxt.exe ${"x".repeat(10_000)}'`;

test("a technician works through the inbox, and finds it all in the audit log", async (t) => {
  const step = story(t);
  const model = await startModel(t);
  const server = await Server.start(t, { args: ["--enroll-self"], env: model.env });
  const browser = await startBrowser(t);
  const owner = await Person.at(browser, OWNER);
  const { page } = owner;
  await page.goto(await server.setupUrl());
  await owner.setUp("Head office");
  const assistant = await (await Assistant.create(t, server.mcpUrl)).connect(owner, { approve: "none" });
  const [{ machineId: device }] = await assistant.devicesOnceOnline();
  let asked;

  async function pressByKeyboard(control) {
    await tabTo(page, control);
    await submit(page, () => page.keyboard.press("Enter"));
  }

  await step("an open inbox shows what arrives, and keeps what is being typed", async () => {
    await page.goto(`${server.url}/inbox`);
    await page.getByText("Nothing is waiting").waitFor();
    await review(page, "inbox-empty");

    const questions = [{ id: "which", text: "Which printer is stuck?", options: ["Reception", "Floor 2"] }];
    model.script(useTool("ask_operator", { questions }), (answer) => say(`Heard: ${answer}`));
    asked = await assistant.follow(await assistant.call("send_prompt", { device, text: "Fix the printer" }));
    await page.getByLabel("Reception").check();
    await page.getByLabel("Or type your own").fill("The plotter");
    for (const command of ["df -h / && cat ~/.ssh/id_ed25519", "uptime", HOSTILE]) {
      await assistant.call("run_command", { device, command, reason: "To see why printing fails" });
    }
    await page.getByRole("link", { name: "Inbox 4" }).waitFor();
    await page.getByRole("link", { name: /⟨U\+202E⟩txt\.exe/ }).waitFor();
    assert.equal(await page.getByLabel("Or type your own").inputValue(), "The plotter");
    await review(page, "inbox");
  });

  await step("each decision leads to the next, by keyboard alone", async () => {
    await pressByKeyboard(page.getByRole("link", { name: "df -h" }));
    await review(page, "approval");
    await pressByKeyboard(page.getByRole("button", { name: "Deny" }));
    assert.equal(await page.locator("pre.command").innerText(), "uptime");
    await pressByKeyboard(page.getByRole("button", { name: "In this session" }));
    await review(page, "approval-hostile");
    assert.equal(await page.locator("main img").count(), 0);
  });

  await step("a link survives sign-in, and a decision made elsewhere shows", async () => {
    const phone = await Person.at(browser, OWNER, { javaScriptEnabled: false });
    await phone.page.goto(page.url());
    await phone.signIn();
    await phone.respond("deny");
    assert.equal(phone.path, "/inbox");
    await page.getByText("Denied by owner@example.com").waitFor();
    assert.equal(await page.getByRole("button", { name: "Allow once" }).count(), 0);
  });

  await step("typed words answer a question in place of its option", async () => {
    await page.goto(`${server.url}/inbox`);
    await page.getByLabel("Reception").check();
    await page.getByLabel("Or type your own").fill("The plotter");
    await pressByKeyboard(page.getByRole("button", { name: "Answer" }));
    assert.match((await assistant.follow(asked)).text, /Heard: .*The plotter/s);
  });

  await step("the audit log filters and exports", async () => {
    await pressByKeyboard(page.getByRole("link", { name: "Audit" }));
    await page.getByText("Allowed", { exact: false }).first().click();
    await review(page, "audit");
    await page.getByLabel("Kind").selectOption("Decisions");
    await pressByKeyboard(page.getByRole("button", { name: "Filter" }));
    assert.equal(await page.locator("main li").count(), 3);
    const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Export CSV").click()]);
    assert.match(await readFile(await download.path(), "utf8"), /"uptime","low","session","person"/);
  });

  await step("a wrong address says where to go", async () => {
    await page.goto(`${server.url}/nowhere`);
    await review(page, "not-found");
    await pressByKeyboard(page.getByRole("link", { name: "Go to the console" }));
    assert.deepEqual(owner.faults, []);
  });
});
