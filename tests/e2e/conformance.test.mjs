import assert from "node:assert/strict";
import { test } from "node:test";

import { COVERED_CAPABILITIES, EXCEPTIONS, fixtureOnly } from "./conformance-exceptions.mjs";
import { Assistant } from "./support/assistant.mjs";
import { startBrowser } from "./support/browser.mjs";
import { judge, startSuite, withToken } from "./support/conformance.mjs";
import { freePort } from "./support/lifetime.mjs";
import { OWNER, Person } from "./support/person.mjs";
import { Program, built, packaged } from "./support/programs.mjs";
import { Server } from "./support/server.mjs";

const REVISIONS = Object.keys(EXCEPTIONS);

/** The scenarios that need none of the suite's `test_*` tools and resources, or need them for only a few checks. */
const EVERY_REVISION = ["tools-list", "resources-list", "dns-rebinding-protection"];
const GENERIC = {
  "2026-07-28": [
    ...EVERY_REVISION,
    "server-stateless",
    "server-sse-multiple-streams",
    "http-header-validation",
    "caching",
    "sep-2164-resource-not-found",
  ],
  "2025-11-25": [...EVERY_REVISION, "server-initialize", "ping"],
};

async function serverScenarios(t, url, revision) {
  const suite = await startSuite(t, ["server", "--url", url, "--requirements", revision]);
  return suite.scenarios();
}

async function judgeEach(t, names, scenarios, exceptions = []) {
  for (const name of [...new Set(names)].sort()) {
    await t.test(name, (sub) => judge(sub, name, scenarios.get(name) ?? assert.fail("It did not run"), exceptions));
  }
}

for (const revision of REVISIONS) {
  test(`the protocol layer, with the suite's catalogue, conforms to ${revision}`, async (t) => {
    const [url] = await new Program(t, built("examples/conformance_fixture"), ["0"]).printed(/http:\S+\/mcp/);
    const scenarios = await serverScenarios(t, url, revision);
    const listed = EXCEPTIONS[revision].flatMap((exception) => exception.scenarios);
    await judgeEach(t, [...scenarios.keys(), ...listed, ...GENERIC[revision]], scenarios, EXCEPTIONS[revision]);
  });
}

test("the real server satisfies the official judges", async (t) => {
  const server = await Server.start(t);
  const owner = await Person.at(await startBrowser(t), OWNER);
  await owner.page.goto(await server.setupUrl());
  await owner.setUp("Head office");
  const assistant = await (await Assistant.create(t, server.mcpUrl)).connect(owner);
  const token = assistant.oauth.tokens().access_token;
  const capabilities = assistant.client.getServerCapabilities();

  await t.test("it declares nothing that the list of exceptions rules out", () => {
    for (const [name, options] of Object.entries(capabilities)) {
      assert.deepEqual(options, COVERED_CAPABILITIES[name], `Review the exceptions for ${name}`);
    }
  });

  for (const revision of REVISIONS) {
    await t.test(`the generic server scenarios at ${revision}`, async (sub) => {
      const scenarios = await serverScenarios(sub, await withToken(sub, server.mcpUrl, token), revision);
      await judgeEach(sub, GENERIC[revision], scenarios, [...EXCEPTIONS[revision], ...fixtureOnly(capabilities)]);
    });

    await t.test(`the authorization scenarios at ${revision}`, async (sub) => {
      const port = await freePort();
      const registration = await fetch(`${server.url}/oauth/register`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({
          client_name: "Conformance suite",
          redirect_uris: [`http://127.0.0.1:${port}/callback`],
          token_endpoint_auth_method: "none",
        }),
      });
      assert.equal(registration.status, 201);
      const suite = await startSuite(sub, [
        ...["authorization", "--url", server.url, "--resource", server.mcpUrl, "--spec-version", revision],
        ...["--client-id", (await registration.json()).client_id, "--port", String(port)],
      ]);
      const [, url] = await suite.program.printed(/^(http:\S+\/oauth\/authorize\?\S+)\n/m);
      await owner.page.goto(url);
      await owner.consent();
      const scenarios = await suite.scenarios();
      const expected = ["authorization-server-metadata-endpoint", "authorization-code-grant"];
      await judgeEach(sub, [...scenarios.keys(), ...expected], scenarios);
    });
  }

  for (const era of ["modern", "legacy"]) {
    await t.test(`Inspector's --strict finds nothing in the tools' schemas, as a ${era} client`, async (sub) => {
      const args = [
        ...["--cli", server.mcpUrl, "--method", "tools/list", "--strict", "--protocol-era", era],
        ...["--stored-auth-only", "--header", `Authorization: Bearer ${token}`],
      ];
      const env = { HOME: server.home, MCP_INSPECTOR_SECRET_STORE: "memory" };
      const inspector = new Program(sub, packaged("mcp-inspector"), args, { env });
      const names = ({ tools }) => tools.map((tool) => tool.name);
      assert.deepEqual(names(JSON.parse(await inspector.output())), names(await assistant.client.listTools()));
      // Warnings do not change the exit code.
      assert.equal(inspector.stderr, "");
    });
  }
});
