import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import Stripe from "stripe";

import { Assistant } from "./support/assistant.mjs";
import { review, startBrowser, submit, tabTo } from "./support/browser.mjs";
import { OWNER, Person } from "./support/person.mjs";
import { Server } from "./support/server.mjs";
import { story } from "./support/story.mjs";
import { checkoutCompleted, subscriptionCreated, subscriptionDeleted, subscriptionUpdated } from "./support/stripe-events.mjs";

const SECRET = "whsec_end_to_end";
const PLANS = `
default = "free"
portal_link = "https://pay.example/portal"

[plans.free]
name = "Free"
devices = 1
members = 3
connections = 5
monthly_tokens = 200_000

[plans.team]
name = "Team"
devices = 100
monthly_tokens = 5_000_000
payment_link = "https://pay.example/team?locale=en"
stripe_prices = ["price_team"]
`;

test("an owner subscribes, falls behind and cancels", async (t) => {
  const step = story(t);
  const server = await Server.create(t, { args: ["--enroll-self"] });
  await writeFile(join(server.home, "plans.toml"), PLANS);
  await server.start({ BELAYER_PLANS: "plans.toml", BELAYER_STRIPE_WEBHOOK_SECRET: `${SECRET}\n` });
  const owner = await Person.at(await startBrowser(t), OWNER);
  const { page } = owner;
  const link = (name) => page.getByRole("link", { name, exact: true });
  const team = (status) => ({ status, price: "price_team" });
  let assistant;

  async function deliver(event, signing) {
    const payload = JSON.stringify(event, null, 2);
    const signature = Stripe.webhooks.generateTestHeaderString({ payload, secret: SECRET, ...signing });
    const headers = { "content-type": "application/json; charset=utf-8", "stripe-signature": signature };
    return (await fetch(`${server.url}/webhooks/stripe`, { method: "POST", headers, body: payload })).status;
  }

  async function read(path) {
    await page.goto(server.url + path);
    return page.getByRole("main").innerText();
  }

  await step("the free plan's page shows its limits and an offer", async () => {
    await page.goto(await server.setupUrl());
    await owner.setUp("Zürich office");
    assistant = await (await Assistant.create(t, server.mcpUrl)).connect(owner);
    await assistant.devicesOnceOnline();
    assert.match(await read("/settings/plan"), /on the Free plan[^]*1 of 1[^]*5,000,000 model tokens a month/);
    await review(page, "plan-free");
    await tabTo(page, link("Choose Team"));
  });

  await step("a purchase counts although its events come backwards", async () => {
    const { searchParams } = new URL(await link("Choose Team").getAttribute("href"));
    assert.equal(searchParams.get("locale"), "en");
    assert.equal(await deliver(subscriptionUpdated("sub_1", 1, "incomplete", team("active"))), 200);
    assert.equal(await deliver(subscriptionCreated("sub_1", 1, team("incomplete"))), 200);
    assert.equal(await deliver(checkoutCompleted("sub_1", searchParams.get("client_reference_id"))), 200);
    assert.match(await read("/settings/plan"), /on the Team plan[^]*1 of 100/);
    assert.equal(await link("Choose Team").count(), 0);
  });

  await step("only a sound signature brings the banner", async () => {
    const late = subscriptionUpdated("sub_1", 2, "active", team("past_due"));
    assert.equal(await deliver(late, { secret: "whsec_another" }), 400);
    assert.equal(await deliver(late, { timestamp: Math.floor(Date.now() / 1000) - 600 }), 400);
    assert.doesNotMatch(await read("/devices"), /past due/);
    assert.equal(await deliver(late), 200);
    assert.match(await read("/devices"), /A payment is past due/);
    await review(page, "plan-past-due");
  });

  await step("a suspension's banner leads to the portal", async () => {
    await deliver(subscriptionUpdated("sub_1", 3, "past_due", team("unpaid")));
    assert.match(await read("/sessions"), /This workspace is suspended/);
    await tabTo(page, link("Settle it in Plan"));
    await submit(page, () => page.keyboard.press("Enter"));
    assert.equal(await link("Manage billing").getAttribute("href"), "https://pay.example/portal");
    await review(page, "plan-suspended");
  });

  await step("cancelling goes back to the free plan, which works", async () => {
    await deliver(subscriptionDeleted("sub_1", 4, "price_team"));
    assert.match(await read("/settings/plan"), /on the Free plan/);
    const [device] = await assistant.devicesOnceOnline();
    const ran = await assistant.call("run_command", { device: device.machineId, command: "pwd" });
    assert.equal((await assistant.follow(ran)).outcome, "completed");
    assert.deepEqual(owner.faults, []);
  });
});
