import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import { Assistant, SDK_V1, SDK_V2 } from "./support/assistant.mjs";
import { review, startBrowser, visibleText } from "./support/browser.mjs";
import { OWNER, Person } from "./support/person.mjs";
import { Server } from "./support/server.mjs";

test("the official clients reach a mounted endpoint from its URL alone", async (t) => {
  const server = await Server.start(t);
  await server.createUser(OWNER);
  const { workspaceId } = await server.admin(["create-workspace", "--name", "Our house", "--owner", OWNER.email]);
  await server.stop();

  const tool = { name: "weather", description: "The weather outside.", kind: "read", invoke: [{ tool: "weather" }] };
  await writeFile(join(server.home, "tools.json"), JSON.stringify({ name: "Home", agent: "house", tools: [tool] }));
  const entry = (name, members) => `
    [endpoints.${name}]
    tools = "tools.json"
    device_dir = "${name}"
    workspace = "${workspaceId}"
    members = ${JSON.stringify(members)}
  `;
  await writeFile(join(server.home, "endpoints.toml"), entry("home", [OWNER.email]) + entry("shed", []));
  await server.start({ BELAYER_ENDPOINTS: "endpoints.toml" });

  const owner = await Person.at(await startBrowser(t), OWNER);
  const { page } = owner;
  for (const sdk of [SDK_V1, SDK_V2]) {
    const assistant = await (await Assistant.create(t, `${server.mcpUrl}/home`, { sdk })).connect(owner);
    const { content } = await assistant.client.callTool({ name: "ping", arguments: {} });
    assert.match(content[0].text, /^pong /);
  }

  for (const [name, words] of [
    ["home", /only the tools of the endpoint home, in Our house/],
    ["shed", /only for chosen members/],
  ]) {
    await page.goto(await (await Assistant.create(t, `${server.mcpUrl}/${name}`)).beginAuthorization());
    assert.match(await visibleText(page), words);
    await review(page, `consent-endpoint-${name}`);
  }

  await page.goto(`${server.url}/settings/remote-mcp`);
  assert.deepEqual(await page.locator("#endpoints pre").allInnerTexts(), [`${server.mcpUrl}/home`]);
  await review(page, "remote-mcp-endpoints");
});
