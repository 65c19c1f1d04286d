// Times the way from an approval to its command's start, on each runtime. It uses the end-to-end tests' cast.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Assistant } from "../tests/e2e/support/assistant.mjs";
import { startBrowser } from "../tests/e2e/support/browser.mjs";
import { say, startModel, useTool } from "../tests/e2e/support/model.mjs";
import { OPENCODE } from "../tests/e2e/support/opencode.mjs";
import { OWNER, Person } from "../tests/e2e/support/person.mjs";
import { Runner } from "../tests/e2e/support/runner.mjs";
import { Server } from "../tests/e2e/support/server.mjs";
import { printTable } from "./support/report.mjs";

const ROUNDS = 100;
process.env.BELAYER_BIN_DIR ??= "target/release";

test("approval to command start", async (t) => {
  const model = await startModel(t);
  const server = await Server.start(t, { env: model.env });
  await server.createUser(OWNER);
  const { workspaceId } = await server.admin(["create-workspace", "--name", "Bench", "--owner", OWNER.email]);
  const owner = await Person.at(await startBrowser(t), OWNER);
  const assistant = await (await Assistant.create(t, server.mcpUrl)).connect(owner, { approve: "high" });
  const rows = [];
  for (const [index, runtime] of ["native", "opencode"].entries()) {
    const { token } = await server.admin(["enrollment-token", "--workspace", workspaceId]);
    const runner = await Runner.enroll(t, server, { token, name: runtime, env: { BELAYER_OPENCODE_BIN: OPENCODE } });
    runner.start("--runtime", runtime);
    await assistant.devicesOnceOnline(index + 1);
    const times = [];
    for (let round = 0; round < ROUNDS; round++) {
      model.script(useTool("shell", { command: 'echo "$EPOCHREALTIME" > started' }), say("Done."));
      let progress = await assistant.follow(await assistant.call("send_prompt", { device: runtime, text: "Go" }));
      const approved = Date.now();
      await assistant.call("respond_to_approval", { approvalId: progress.approval.approvalId, response: "once" });
      while (!progress.turnComplete) progress = await assistant.follow(progress);
      times.push(Number(readFileSync(join(runner.home, "started"), "utf8")) * 1000 - approved);
    }
    times.sort((a, b) => a - b);
    rows.push([runtime, ...[0.5, 0.99].map((share) => times[Math.ceil(ROUNDS * share) - 1].toFixed(1))]);
  }
  printTable(["Runtime", "p50, ms", "p99, ms"], rows);
});
