import assert from "node:assert/strict";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import { fill, review, startBrowser, submit, tabTo } from "./support/browser.mjs";
import { startMailServer } from "./support/mail.mjs";
import { OWNER, Person } from "./support/person.mjs";
import { Server } from "./support/server.mjs";
import { story } from "./support/story.mjs";
import { eventually } from "./support/waiting.mjs";

async function press({ page }, name, role = "button") {
  await tabTo(page, page.getByRole(role, { name, exact: true }));
  await submit(page, () => page.keyboard.press("Enter"));
}

test("a team forms and is deleted, on a server that is open to anyone", async (t) => {
  const step = story(t);
  const mailServer = await startMailServer(t);
  const server = await Server.start(t, { args: ["--enroll-self"], env: { ...mailServer.env, BELAYER_SIGN_UP: "open" } });
  const browser = await startBrowser(t);
  const owner = await Person.at(browser, OWNER);
  const ada = await Person.at(browser, { email: "ada@example.com", password: "a rope of sixty metres" });
  const bo = await Person.at(browser, { email: "bo@example.com", password: "three points of contact" });
  const mailedLink = async () => (await mailServer.next()).body.match(/http\S+/)[0];
  const devices = async () => Number(await server.sql("SELECT count(*) FROM devices"));

  await step("the owner invites someone to a few devices, by keyboard", async () => {
    await owner.page.goto(await server.setupUrl());
    await owner.setUp("Zürich office");
    await owner.page.goto(`${server.url}/settings/members`);
    await fill(owner.page, { email: ada.email, role: "admin" });
    assert.ok(await owner.page.locator('[name="tags"]').isHidden());
    await fill(owner.page, { role: "member", tags: "shop, yard" });
    await press(owner, "Invite");
    await review(owner.page, "members");
  });

  await step("the mailed link makes their account", async () => {
    await ada.page.goto(await mailedLink());
    await review(ada.page, "invitation");
    await fill(ada.page, { password: ada.password });
    await press(ada, "Create account and join");
    await ada.page.goto(`${server.url}/settings/workspace`);
    assert.match(await ada.page.locator("main").innerText(), /Devices tagged shop or yard/);

    await owner.page.goto(`${server.url}/settings/members`);
    await press(owner, ada.email, "link");
    await owner.page.getByText("Remove from the workspace").click();
    await review(owner.page, "member");
  });

  await step("a stranger signs up and starts a workspace", async () => {
    await bo.page.goto(`${server.url}/sign-in`);
    await press(bo, "Create an account", "link");
    await review(bo.page, "sign-up");
    await fill(bo.page, { email: bo.email });
    await press(bo, "Email me a link");
    await bo.page.goto(await mailedLink());
    await review(bo.page, "sign-up-finish");
    await fill(bo.page, { password: bo.password });
    await press(bo, "Create account");
    await review(bo.page, "no-workspace");
    await fill(bo.page, { name: "Bo’s shop" });
    await press(bo, "Create workspace");
    assert.equal(bo.path, "/devices");
  });

  await step("deleting the first workspace does not pass the server's computer to the stranger", async () => {
    await eventually("this computer is enrolled", async () => (await devices()) === 1);
    await owner.page.goto(`${server.url}/settings/workspace`);
    await owner.page.getByText("Delete this workspace").click();
    await review(owner.page, "workspace");
    await owner.page.getByLabel("to confirm").fill("Zürich office");
    await press(owner, "Delete for good");
    await eventually("its runner stops", () => server.program.stderr.includes("no longer a device"));

    await server.stop();
    await rm(join(server.dataDir, "runner"), { recursive: true });
    await server.start();
    await eventually("the refusal", () => server.program.stderr.includes("the first workspace was deleted"));
    assert.equal(await devices(), 0);
    assert.deepEqual([...owner.faults, ...ada.faults, ...bo.faults], []);
  });
});
