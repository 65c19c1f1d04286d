// Runs the official conformance suite, and reads its verdicts.
import assert from "node:assert/strict";
import { glob, readFile } from "node:fs/promises";
import { request as send } from "node:http";
import { dirname, join } from "node:path";

import { serveHttp, tempDir } from "./lifetime.mjs";
import { Program, packaged } from "./programs.mjs";

/** The suite adds this check to every scenario. It holds even for a refusal, so nothing excuses it. */
const WIRE_SCHEMA = "wire-schema-valid";

/** `scenarios()` waits for the end, and maps each scenario's name to its checks. */
export async function startSuite(t, args) {
  const dir = await tempDir(t);
  const program = new Program(t, packaged("conformance"), [...args, "--output-dir", dir]);
  async function scenarios() {
    // The exit code also counts scenarios that do not apply, so the checks decide.
    await program.ended();
    const found = new Map();
    for await (const file of glob("*/checks.json", { cwd: dir })) {
      const [, name] = dirname(file).match(/^(?:authorization-)?server-(.+)-\d{4}-\d\d-\d\dT/);
      found.set(name, JSON.parse(await readFile(join(dir, file), "utf8")));
    }
    assert.ok(found.size, `The suite ran nothing:\n${program.stdout}${program.stderr}`);
    return found;
  }
  return { program, scenarios };
}

/** Fails on a failed, warned or skipped check that `exceptions` does not list, and on a listed one that passes. */
export function judge(t, name, checks, exceptions) {
  const unmet = checks.filter(({ status }) => status !== "SUCCESS" && status !== "INFO");
  const passed = checks.filter(({ id, status }) => status === "SUCCESS" && id !== WIRE_SCHEMA);
  const describe = ({ id, status, errorMessage, description }) => `${status} ${id}: ${errorMessage ?? description}`;
  const listed = exceptions.filter(({ scenarios }) => scenarios.includes(name));

  const whole = listed.find((exception) => !exception.checks);
  if (whole) {
    assert.deepEqual(unmet.filter(({ id }) => id === WIRE_SCHEMA).map(describe), []);
    assert.ok(unmet.length || !passed.length, "This scenario passes: take it off the list of exceptions");
    t.skip(whole.reason);
    return;
  }
  const excused = listed.flatMap((exception) => exception.checks);
  assert.deepEqual(unmet.filter(({ id }) => !excused.includes(id)).map(describe), []);
  const stale = excused.filter((excusedId) => !unmet.some(({ id }) => id === excusedId));
  assert.deepEqual(stale, [], `Take ${stale} off the list of exceptions`);
  assert.ok(passed.length, "This scenario checked nothing");
  for (const { checks: ids, reason } of listed) t.diagnostic(`Except ${ids.join(", ")}. ${reason}`);
}

/** The suite cannot send a token. Returns an MCP URL that adds one, and changes nothing that a scenario chose. */
export async function withToken(t, mcpUrl, token) {
  const target = new URL(mcpUrl);
  const origin = await serveHttp(t, (request, response) => {
    const host = `http://${request.headers.host}` === origin ? target.host : request.headers.host;
    const headers = { ...request.headers, host, authorization: `Bearer ${token}` };
    const upstream = send(target, { method: request.method, headers, agent: false }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    });
    request.pipe(upstream.on("error", () => response.destroy()));
    response.on("close", () => upstream.destroy());
  });
  return origin + target.pathname;
}
