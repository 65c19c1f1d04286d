import assert from "node:assert/strict";
import { test } from "node:test";

import { Assistant } from "./support/assistant.mjs";
import { fill, review, startBrowser, submit, tabTo } from "./support/browser.mjs";
import { fail, say, startModel } from "./support/model.mjs";
import { OWNER, Person } from "./support/person.mjs";
import { Server } from "./support/server.mjs";
import { story } from "./support/story.mjs";

test("an owner brings a model, reads its usage and shortens retention", async (t) => {
  const step = story(t);
  const model = await startModel(t);
  const env = { BELAYER_OUTBOUND_NETWORKS: "127.0.0.1", BELAYER_LOG: "debug" };
  const server = await Server.start(t, { args: ["--enroll-self"], env });
  const owner = await Person.at(await startBrowser(t), OWNER);
  const { page } = owner;

  async function press(name, role = "button") {
    await tabTo(page, page.getByRole(role, { name, exact: true }));
    await submit(page, () => page.keyboard.press("Enter"));
  }

  await step("the model is saved and tested, by keyboard", async () => {
    await page.goto(await server.setupUrl());
    await owner.setUp("Head office");
    await page.goto(`${server.url}/settings/model`);
    await fill(page, { url: model.env.BELAYER_MODEL_URL, model: "large", key: model.key });
    await press("Save");
    model.script(fail(404, `No such model for ${model.key}`), say("OK"));
    await press("Test it");
    assert.match(await page.getByRole("alert").innerText(), /HTTP 404/);
    await review(page, "model");
    await press("Test it");
    assert.match(await page.getByRole("status").innerText(), /The model answered/);
  });

  await step("it answers a prompt, and its key is kept nowhere in the clear", async () => {
    const assistant = await (await Assistant.create(t, server.mcpUrl)).connect(owner);
    const [device] = await assistant.devicesOnceOnline();
    model.script(say("Hello there."));
    const sent = await assistant.call("send_prompt", { device: device.machineId, text: "Hello" });
    assert.match((await assistant.follow(sent)).text, /Hello there/);
    const copy = (await server.postgres("pg_dump")) + server.program.stdout + server.program.stderr;
    assert.ok(!copy.includes(model.key) && !copy.includes(Buffer.from(model.key).toString("hex")));
  });

  await step("a month is charted, and can be read as a table", async () => {
    const workspace = (await server.sql("SELECT id FROM workspaces")).trim();
    await server.admin(["set-plan", "--workspace", workspace, "--monthly-tokens", "2000000"]);
    await server.sql(`INSERT INTO model_usage (workspace_id, day, person, client, own_model, tokens)
      SELECT '${workspace}', date_trunc('month', now() AT TIME ZONE 'UTC' - interval '1 month')::date + n % 28,
        (ARRAY['ada', 'accounts.payable', 'owner'])[n % 3 + 1] || '@example.com', (ARRAY['Claude', 'ChatGPT'])[n / 28 + 1],
        n > 44, 1000 + n * n * 7919 % 50000 FROM generate_series(0, 55) n`);
    await page.goto(`${server.url}/settings/usage`);
    await press("Month before", "link");
    await review(page, "usage");
    await tabTo(page, page.getByText("Show as a table"));
    await page.keyboard.press("Enter");
    assert.equal(await page.getByRole("table", { name: "Tokens by day" }).getByRole("rowheader").count(), 28);
  });

  await step("a shorter retention says what will go", async () => {
    await server.sql("UPDATE turns SET ended_at = ended_at - interval '40 days'");
    await page.goto(`${server.url}/settings/retention`);
    await review(page, "retention");
    await fill(page, { days: "30" });
    await press("Save");
    assert.match(await page.locator("main").innerText(), /1 turn from 1 session/);
    await review(page, "retention-confirm");
    await press("Remove after 30 days");
    assert.equal(await page.getByRole("spinbutton").inputValue(), "30");
    assert.deepEqual(owner.faults, []);
  });
});
