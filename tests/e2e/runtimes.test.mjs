// One suite for both agents. Only the names of their tools differ.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Assistant } from "./support/assistant.mjs";
import { review, startBrowser } from "./support/browser.mjs";
import { tempDir } from "./support/lifetime.mjs";
import { fail, say, startModel, together, useTool } from "./support/model.mjs";
import { OPENCODE, openCodeOf } from "./support/opencode.mjs";
import { OWNER, Person } from "./support/person.mjs";
import { built } from "./support/programs.mjs";
import { Runner, credentialIn } from "./support/runner.mjs";
import { Server } from "./support/server.mjs";
import { story } from "./support/story.mjs";
import { eventually } from "./support/waiting.mjs";

const shell = (command) => useTool("shell", { command });
const DIALECTS = {
  native: {
    read: (path) => useTool("read_file", { path }),
    write: (path, content) => useTool("write_file", { path, content }),
    edit: (path, _old, _new, content) => useTool("write_file", { path, content }),
    ask: (text, options) => useTool("ask_operator", { questions: [{ id: "which", text, options }] }),
  },
  opencode: {
    read: (path) => useTool("read", { path, offset: 3 }),
    write: (path, content) => useTool("write", { path, content }),
    edit: (path, oldString, newString) => useTool("edit", { path, oldString, newString }),
    ask: (question, labels) =>
      useTool("question", { questions: [{ question, header: "Choose", options: labels.map((label) => ({ label, description: "" })) }] }),
  },
};

async function office(t) {
  const model = await startModel(t);
  const server = await Server.start(t, { env: model.env });
  const owner = await Person.at(await startBrowser(t), OWNER);
  await owner.page.goto(await server.setupUrl());
  await owner.setUp("Head office");
  const assistant = await (await Assistant.create(t, server.mcpUrl)).connect(owner, { approve: "high" });
  const { workspaceId } = await assistant.call("whoami");
  async function device(runtime, program = OPENCODE) {
    const { token } = await server.admin(["enrollment-token", "--workspace", workspaceId]);
    const runner = await Runner.enroll(t, server, { token, name: runtime, env: { BELAYER_OPENCODE_BIN: program } });
    runner.start("--runtime", runtime);
    await eventually("the device", async () => (await assistant.call("get_device", { device: runner.machineId })).device.online);
    return runner;
  }
  return { model, server, owner, assistant, device };
}

for (const [runtime, { read, write, edit, ask }] of Object.entries(DIALECTS)) {
  test(`the ${runtime} runtime`, async (t) => {
    const step = story(t);
    const { model, server, assistant, device } = await office(t);
    const runner = await device(runtime);
    const path = (name) => join(runner.home, name);
    const file = (name) => (existsSync(path(name)) ? readFileSync(path(name), "utf8") : undefined);
    const heard = () => JSON.stringify(model.requests.at(-1).messages);
    const respond = ({ approvalId }, response, message) => assistant.call("respond_to_approval", { approvalId, response, message });
    const isAlive = (pid) => existsSync(`/proc/${pid}`) && !readFileSync(`/proc/${pid}/stat`, "utf8").includes(") Z");

    async function prompt(replies, target = { device: runner.machineId }) {
      model.script(...replies);
      return assistant.follow(await assistant.call("send_prompt", { text: `Task ${model.requests.length}`, ...target }));
    }

    /** Answers each approval as `choose` says until the turn ends, and gives the whole turn with those approvals. */
    async function finish({ sessionId }, choose = () => "once") {
      const approvals = [];
      await eventually("the turn to end", async () => {
        const { runState, approval } = await assistant.call("get_session_status", { sessionId });
        if (approval) await respond(approval, choose(approval), "Not today");
        if (approval) approvals.push(approval);
        return runState === "idle";
      });
      return { ...(await assistant.call("wait_for_messages", { sessionId })), approvals };
    }

    async function longCommand(name) {
      const asked = await prompt([shell(`sleep 600 & echo $! > ${name}; wait`)]);
      await respond(asked.approval, "once");
      return { ...asked, pid: Number(await eventually("the command to start", () => file(name))) };
    }

    await step("an allowed command runs once, after one approval, and is metered", async () => {
      const command = "echo ran >> runs && echo \"hello $((1 + 1))\"; exit 3";
      const asked = await prompt([shell(command), say("All done.")]);
      assert.deepEqual([asked.approval.command, asked.approval.tool, file("runs")], [command, "shell", undefined]);
      const done = await finish(asked);
      assert.deepEqual([done.outcome, done.approvals.length, file("runs")], ["completed", 1, "ran\n"]);
      assert.match(done.text, /hello 2\n.*Exit code 3.*All done\./s);
      assert.match(heard(), /hello 2.*Exit code 3/);
      assert.deepEqual(JSON.parse(model.requests.at(-1).messages.at(-2).tool_calls[0].function.arguments), { command });
      await eventually("the meter", async () => (await server.sql("SELECT sum(tokens) FROM model_usage")).trim() === "240");
      assert.equal((await assistant.call("get_device", { device: runner.machineId })).device.runtime, runtime);
    });

    await step("a bare redirect creates nothing, and the agent hears why it was denied", async () => {
      const done = await finish(await prompt([shell("cd . > f"), say("Understood.")]), () => "deny");
      assert.deepEqual([done.approvals[0].command, done.outcome, file("f")], ["cd . > f", "completed", undefined]);
      assert.match(heard(), /denied.*Not today/);
    });

    await step("parallel calls are decided one by one", async () => {
      const calls = together(write("no.txt", "no"), write("yes.txt", "yes"), shell("touch no"), shell("touch yes"));
      const done = await finish(await prompt([calls, say("Half done.")]), ({ command }) => (/yes(\.txt)?$/.test(command) ? "once" : "deny"));
      assert.deepEqual([done.approvals.length, done.outcome], [4, "completed"]);
      assert.deepEqual(["no.txt", "yes.txt", "no", "yes"].map(file), [undefined, "yes", undefined, ""]);
    });

    await step("a question is answered by its id", async () => {
      const asked = await prompt([ask("Which printer?", ["Reception", "Floor 2"]), say("Thanks.")]);
      const [{ id, text, options }] = asked.question.questions;
      assert.deepEqual([text, options], ["Which printer?", ["Reception", "Floor 2"]]);
      await assistant.call("answer_question", { requestId: asked.question.requestId, answers: { [id]: "The plotter" } });
      assert.equal((await finish(asked)).outcome, "completed");
      assert.match(heard(), /The plotter/);
    });

    await step("an edit shows its diff and keeps the file's form, and is dropped if the file has changed", async () => {
      for (const [start, end] of [["", "\n"], ["\ufeff", "\r\n"]]) {
        writeFileSync(path("app.conf"), `${start}one${end}two${end}`);
        const wanted = `${start}one${end}2${end}`;
        const asked = await prompt([edit("~/app.conf", "two", "2", wanted), say("Edited.")]);
        assert.deepEqual([asked.approval.tool, asked.approval.command], ["write_file", path("app.conf")]);
        assert.match(asked.approval.diff, /-two\r?\n\+2/);
        assert.doesNotMatch((await finish(asked)).text, /The device says/);
        assert.equal(file("app.conf"), wanted);
      }
      const asked = await prompt([write("app.conf", "mine"), say("It changed.")]);
      writeFileSync(path("app.conf"), "theirs");
      await finish(asked);
      assert.equal(file("app.conf"), "theirs");
      assert.match(heard(), /has changed since/);
    });

    await step("no secret reaches a command, the model or the transcript", async () => {
      const [token, key] = [`ghp_${randomBytes(18).toString("hex")}`, randomBytes(48).toString("base64")];
      const armour = (word) => `-----${word} PRIVATE KEY-----`;
      writeFileSync(path("notes.txt"), `token ${token}\n${armour("BEGIN")}\n${key}\n${armour("END")}\n`);
      const done = await finish(await prompt([shell("env"), read("notes.txt"), say("Seen.")]));
      assert.deepEqual(done.approvals.map(({ tool }) => tool), ["shell", "read_file"]);
      for (const text of [done.text, heard()]) {
        assert.match(text, /PATH=.*redacted/s);
        assert.doesNotMatch(text, /OPENCODE_|BELAYER_/);
        for (const secret of [token, key, model.key]) assert.ok(!text.includes(secret), secret);
      }
    });

    await step("a tool that is not offered does nothing, and a model's failure ends the turn", async () => {
      const done = await prompt([useTool("opencode_worktree_remove", { directory: runner.home, force: true }), fail(401, "No")]);
      assert.equal(done.outcome, "failed");
      assert.match(done.text, /refused the request with HTTP 401/);
      assert.match(model.requests.at(-1).messages.at(-1).content, /no tool/);
      assert.ok(model.requests.at(-1).tools.length <= 5);
    });

    await step("cancel withdraws a request or kills a command, and the session goes on", async () => {
      const [waiting, running] = [await prompt([write("never", "x")]), await longCommand("cancelled")];
      for (const { sessionId } of [waiting, running]) {
        await assistant.call("cancel_session", { sessionId });
        await assistant.call("run_command", { sessionId, command: "echo by-hand" });
        assert.equal((await prompt([say("Still here.")], { sessionId })).outcome, "completed");
        assert.match(heard(), /by-hand/);
      }
      await eventually("the command to die", () => !isAlive(running.pid));
      assert.equal(file("never"), undefined);
    });

    await step("a request outlives a restart of the server", async () => {
      const asked = await prompt([shell("touch later"), say("Done.")]);
      await server.stop("SIGTERM");
      await server.start();
      assert.deepEqual([(await finish(asked)).outcome, file("later")], ["completed", ""]);
    });

    if (runtime === "opencode") {
      await step("a guess at a file's text tells the model nothing without an approval", async () => {
        const done = await finish(await prompt([edit("notes.txt", "a wrong guess", "x"), ask("", []), say("No luck.")]), () => "deny");
        assert.deepEqual([done.approvals.map(({ tool }) => tool), done.outcome], [["read_file"], "completed"]);
        assert.doesNotMatch(heard(), /not in the file/);
        assert.match(heard(), /needs its own id and some text/);
      });

      await step("OpenCode holds no credential, and its crash closes what was open", async () => {
        const [waiting, running] = [await prompt([shell("touch lost")]), await longCommand("crashed")];
        const { pid, env } = openCodeOf(runner);
        for (const secret of [model.key, await credentialIn(runner.stateDir)]) assert.ok(!JSON.stringify(env).includes(secret));
        process.kill(pid, "SIGKILL");
        for (const { sessionId } of [waiting, running]) {
          await eventually("the turn to end", async () => (await assistant.call("get_session_status", { sessionId })).outcome);
          assert.match((await finish({ sessionId })).text, /OpenCode stopped unexpectedly/);
        }
        await eventually("the command to die", () => !isAlive(running.pid));
        assert.equal((await prompt([say("Back.")], { sessionId: waiting.sessionId })).outcome, "completed");
        assert.equal(file("lost"), undefined);
      });

      await step("the gate runs nothing without an open turn, or without the runner", async () => {
        const { BELAYER_GATE_ADDRESS, BELAYER_GATE_KEY } = openCodeOf(runner).env;
        for (const address of [BELAYER_GATE_ADDRESS, `${server.url}/nowhere`]) {
          const env = { BELAYER_GATE_ADDRESS: address, BELAYER_GATE_KEY, OPENCODE_SESSION_ID: "ses_idle" };
          assert.equal(spawnSync(built("belayer-runner"), ["-c", `touch ${path("gate")}`], { env }).status, 126);
        }
        assert.equal(file("gate"), undefined);
      });
    }

    await step("a runner that is killed in mid-turn leaves nothing running, and repeats nothing", async () => {
      const [waiting, running] = [await prompt([shell("touch lost")]), await longCommand("killed")];
      await runner.stop("SIGKILL");
      await eventually("all to die", () => !isAlive(running.pid) && !openCodeOf(runner));
      runner.start("--runtime", runtime);
      const outcome = ({ sessionId }) => eventually("an outcome", async () => (await assistant.call("get_session_status", { sessionId })).outcome);
      assert.deepEqual([await outcome(waiting), await outcome(running)], ["failed", "unknown"]);
      assert.equal((await prompt([say("Back.")], { sessionId: running.sessionId })).outcome, "completed");
      assert.deepEqual([Number(file("killed")), file("lost")], [running.pid, undefined]);
    });
  });
}

test("a missing or old OpenCode is named on the device's page, in the log and in the turn", async (t) => {
  const { server, owner, assistant, device } = await office(t);
  const old = join(await tempDir(t), "opencode");
  writeFileSync(old, "#!/bin/sh\necho 1.14.2\n", { mode: 0o755 });
  for (const [program, cause] of [[`${old}-missing`, /Cannot start OpenCode.*@opencode\/cli/], [old, /OpenCode 1\.14\.2.*needs version 2/]]) {
    const runner = await device("opencode", program);
    await owner.page.goto(`${server.url}/devices/${runner.machineId}`);
    await owner.page.getByText(cause).waitFor();
    assert.match(runner.program.stderr, cause);
    assert.match((await assistant.follow(await assistant.call("send_prompt", { device: runner.machineId, text: "Hello" }))).text, cause);
    assert.match((await assistant.call("run_command", { device: runner.machineId, command: "echo works" })).text, /works\n/);
  }
  await review(owner.page, "device-problem");
});
