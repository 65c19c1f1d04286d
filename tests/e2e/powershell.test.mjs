import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { resolve } from "node:path";
import { test } from "node:test";

import { LOW_EXAMPLES, generatedLines, programsAt } from "./support/powershell-lines.mjs";
import { built, installed } from "./support/programs.mjs";

const SEED = Number(process.env.POWERSHELL_SEED ?? 1);
const COUNT = Number(process.env.POWERSHELL_LINES ?? 8000);

const PROGRAMS = { low: programsAt("low"), medium: programsAt("low", "medium") };
const METHODS = /^(round|floor|trim|split|substring|where|add(days|hours|minutes)|to(string|upper|lower))$/i;
const TYPES = /^(system\.)?(math|int|string|datetime|pscustomobject|environment)$/i;
const ENVIRONMENT = /^env:(te?mp|windir|system(root|drive)|user(name|profile)|computername|(local)?appdata|program.*|path)$/i;

/** Hands a program one JSON string a line, and takes one JSON value a line. */
function ask(path, args, lines) {
  const input = lines.map((line) => `${JSON.stringify(line)}\n`).join("");
  const env = { PATH: process.env.PATH, POWERSHELL_TELEMETRY_OPTOUT: "1", POWERSHELL_UPDATECHECK: "Off" };
  const { status, stdout, stderr } = spawnSync(path, args, { input, env, encoding: "utf8", maxBuffer: 2 ** 28 });
  assert.equal(status, 0, stderr);
  const answers = stdout.trimEnd().split("\n");
  assert.equal(answers.length, lines.length, stderr);
  return answers.map((answer) => JSON.parse(answer));
}

const rate = (lines) => ask(built("belayer"), ["risk", "--shell", "powershell"], lines);
const parse = (lines) =>
  ask(installed("pwsh"), ["-NoProfile", "-File", resolve(import.meta.dirname, "support/parse-powershell.ps1")], lines);

/** What the parser found that a line at this level must not have. */
function surprises(found, level) {
  const isExpected = (command) => {
    const name = command.toLowerCase().replace(/^c:[\\/]windows[\\/]system32[\\/]/, "");
    return PROGRAMS[level].has(name) || PROGRAMS[level].has(name.replace(/\.exe$/, ""));
  };
  return [
    ...found.errors,
    ...found.other,
    ...found.commands.filter((command) => !isExpected(command)),
    ...found.methods.filter((method) => !METHODS.test(method)),
    ...found.types.filter((type) => !TYPES.test(type)),
    ...found.variables.filter((variable) => variable.includes(":") && !ENVIRONMENT.test(variable)),
    ...found.assigned.filter((target) => !/^\$(\w+|\{\w+\})$/.test(target)),
    // A redirect to an ordinary file is a bounded change.
    ...(level === "low" ? found.files : []),
  ];
}

test("the oracle notices each kind of surprise", () => {
  const lines = ["echo (1", 'echo "$(canary)"', "$_.Canary()", "[io.file]", "$env:KEY", "$a.b = 1", "echo > a", "echo &"];
  assert.deepEqual(
    parse(lines).map((found) => surprises(found, "low").length),
    lines.map(() => 1),
  );
});

test("PowerShell's parser finds nothing more in a line that is rated low or medium", (t) => {
  const lines = [...new Set([...LOW_EXAMPLES, ...generatedLines(SEED, COUNT)])];
  const rated = rate(lines).map(({ level }, index) => ({ level, line: lines[index] }));
  const passed = rated.filter(({ level }) => level in PROGRAMS);
  t.diagnostic(`${passed.length} of ${lines.length} lines are low or medium`);
  assert.ok(passed.length > LOW_EXAMPLES.length + COUNT / 20, "too few lines reach the parser");

  const wrong = parse(passed.map(({ line }) => line))
    .map((found, index) => ({ ...passed[index], surprises: surprises(found, passed[index].level) }))
    .filter((each) => each.surprises.length);
  assert.equal(wrong.length, 0, wrong.map((each) => JSON.stringify(each)).join("\n"));
});
