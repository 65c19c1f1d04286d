import assert from "node:assert/strict";
import { test } from "node:test";

import { Assistant } from "./support/assistant.mjs";
import { fill, review, startBrowser, submit, tabTo, visibleText } from "./support/browser.mjs";
import { OWNER, Person } from "./support/person.mjs";
import { Runner } from "./support/runner.mjs";
import { Server } from "./support/server.mjs";
import { story } from "./support/story.mjs";

test("an admin adds a device, sets its permissions and removes it, by keyboard", async (t) => {
  const step = story(t);
  const server = await Server.start(t, { args: ["--enroll-self"] });
  const owner = await Person.at(await startBrowser(t), OWNER);
  const { page, faults } = owner;
  const [button, link] = ["button", "link"].map((role) => (name) => page.getByRole(role, { name, exact: true }));
  const shown = (text) => page.getByText(text).first().waitFor();
  let runner;

  async function press(control) {
    await tabTo(page, control);
    await submit(page, () => page.keyboard.press("Enter"));
  }

  await page.goto(await server.setupUrl());
  await owner.setUp("Head office");

  await step("the page with the command notices the device enroll, then connect", async () => {
    await press(link("Devices"));
    await press(button("Add a device"));
    await shown("Waiting for the device");
    const [, token] = (await visibleText(page)).match(/--token (\S+)/);
    runner = await Runner.enroll(t, server, { token, name: "front-desk" });
    await shown("front-desk is enrolled");
    runner.start();
    await shown("front-desk is online");
    await review(page, "device-arrived");
    await press(link("front-desk"));
  });

  await step("its page takes a name and tags, and shows a session as it begins", async () => {
    const devicePage = page.url();
    const assistant = await Assistant.create(t, server.mcpUrl);
    await page.goto(await assistant.beginAuthorization());
    await owner.consent();
    await assistant.finishAuthorization();

    await page.goto(devicePage);
    await fill(page, { name: "Reception", tags: "Shop, windows" });
    const { sessionId } = await assistant.call("run_command", { device: runner.machineId, command: "./tidy.sh" });
    await page.locator(`a[href="/sessions/${sessionId}"]`).waitFor();
    await press(button("Save"));
    await press(button("Lock"));
    await shown("This device is locked");
    await review(page, "device");
  });

  await step("the list narrows by tag, search and status, and follows the device going offline", async () => {
    await press(link("Devices"));
    await review(page, "device-list");
    await submit(page, () => link("shop").click());
    await fill(page, { search: "RECEP" });
    await press(button("Search"));
    await press(link("Online"));
    assert.equal(new URL(page.url()).search, "?search=RECEP&tag=shop&online=true");
    assert.deepEqual(await page.locator(".row-link").allInnerTexts(), ["Reception"]);
    await runner.stop();
    await shown("No device matches");
    await review(page, "device-search");
  });

  await step("rules are added, tried and removed, and a long one stays text", async () => {
    await press(link("Permissions"));
    for (const rule of [
      { matching: "exact", text: `echo '<img src=x>\u202e${"x".repeat(10_000)}'` },
      { effect: "deny", text: "systemctl restart", device: "Reception", hours: "168" },
    ]) {
      await tabTo(page, page.locator("summary", { hasText: "Add a rule" }));
      await page.keyboard.press("Enter");
      await fill(page.locator('form[action="/permissions/rules"]'), rule);
      await press(button("Add the rule"));
    }
    await shown("<img src=x>⟨U+202E⟩");
    await fill(page.locator('form[action="/permissions/try"]'), { command: "systemctl restart cups", device: "reception" });
    await press(button("Try it"));
    await shown("Never runs");
    await page.getByText("Add a rule").click();
    await review(page, "permissions");
    await press(button("Remove").first());
    assert.equal(await page.locator(".rule").count(), 1);
  });

  await step("removing the device asks first", async () => {
    await page.goto(`${server.url}/devices/${runner.machineId}`);
    await press(link("Remove…"));
    await review(page, "device-removal");
    await press(button("Remove the device"));
    await shown("Reception is removed");
    assert.equal(await link("Reception").count(), 0);
  });

  assert.deepEqual(faults, []);
});
