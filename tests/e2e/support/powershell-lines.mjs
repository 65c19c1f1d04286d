// Lines of PowerShell to rate and to parse. Nothing runs them.
import { readFileSync, readdirSync } from "node:fs";
import { resolve } from "node:path";

const FOLDER = resolve(import.meta.dirname, "../../../src/risk/programs/windows");
const DESCRIPTIONS = readdirSync(FOLDER)
  .sort()
  .flatMap((name) => readFileSync(resolve(FOLDER, name), "utf8").split("\n"));

/** The descriptions' `= low` examples. */
export const LOW_EXAMPLES = DESCRIPTIONS.filter((line) => line.startsWith("= low ")).map((line) => line.slice(6));

/** The names, in lower case, of the programs that have a form at one of these levels. */
export function programsAt(...levels) {
  const found = new Set();
  let names = [];
  for (const line of DESCRIPTIONS) {
    if (line.startsWith("[")) names = line.slice(1, -1).toLowerCase().split(" ");
    if (levels.includes(line.split(" ")[0])) names.forEach((name) => found.add(name));
  }
  return found;
}

const SYNTAX = [
  ..."'\"`$@#(){}[];|&,.:=<>-+*!?%\\/ \t\n\r1\u2018\u2019\u201c\u201d\u2013\u00a0\u0085\u200b\u2028é",
  ...["''", '""', "$(", "@(", "@{", "${", "<#", "#>", "`\n", "--%", " -- ", "&&", "||", "::", "..", " 2>&1", "2>", "@'\n", "\n'@"],
];
const PLANTED = ["canary", "; canary", "\ncanary", "(canary)", "$(canary)", "{canary}", " > out.txt", ".Canary()", "$env:CANARY"];

/** Each `<name>` is replaced by one of these. The first of each holds no way back to itself. */
const GRAMMAR = {
  line: ["<pipeline>", "<pipeline>; <line>", "<pipeline>\n<line>", "<pipeline> && <pipeline>", "$v = <pipeline>; $v", "<flow>"],
  flow: ["if (<value>) { <pipeline> } else { <value> }", "foreach ($v in <pipeline>) { $v }", "try { <pipeline> } catch { <value> }"],
  pipeline: ["Get-Date", "echo <argument> <argument>", "<expression>", "Get-Date | <filter>", "<value> | <filter> | <filter>"],
  filter: ["fl *", "? { <expression> }", "%{<line>}", "select a, @{n=<string>;e={<expression>}}", "sort -Property:<argument>"],
  expression: ["$_", "<value>", "<value> <operator> <expression>", "-not <value>", "<value>+<value>", "[math]::Round(<value>, 2)"],
  operator: ["-eq", "-and", "-like", "-f", "-join", "/", "-", ","],
  value: ["1GB", "0.5", "<string>", "$_.Name", "(<pipeline>)", "(<pipeline>).Day", "@(<line>)[0]", "[int]$_", "$_.Trim()"],
  argument: ["a", "<value>", "<value>.<method>", "a<string>", "a,<argument>", "$env:TEMP\\<argument>", "<hidden>", "a <# <hidden> #>"],
  method: ["Trim()", "Canary()", "Canary(<value>)", "Day.Canary(1, 2).Day", "'Canary'()"],
  string: ["'a'", "'<hidden>'", '"<hidden>"', '"a $_ $(<line>) b"', '"`$(canary)"', "'it''s'"],
  hidden: ["canary", "a; b", "x#canary", "$(1)", "a | echo", "canary.Canary"],
};

/** The same lines for the same seed: half from the grammar and half from the examples, most of them then damaged. */
export function* generatedLines(seed, count) {
  const below = (limit) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return Math.floor((seed / 2 ** 32) * limit);
  };
  const pick = (choices) => choices[below(choices.length)];
  const expand = (text, depth) =>
    text.replace(/<([a-z]+)>/g, (_, name) => expand(depth > 5 ? GRAMMAR[name][0] : pick(GRAMMAR[name]), depth + 1));
  // Where the two disagree on whether a quote opens a string, the canary is a command.
  for (const start of SYNTAX.flatMap((first) => [first, `${first}a`, `a${first}`])) {
    for (const quote of "'\"") yield `echo ${start}${quote}; canary; echo ${start}${quote}`;
  }
  while (count--) {
    let line = below(2) ? expand("<line>", 0) : pick(LOW_EXAMPLES);
    for (let edits = below(4); edits > 0; edits--) {
      const at = below(line.length + 1);
      line = line.slice(0, at) + pick([pick(SYNTAX), pick(SYNTAX), pick(PLANTED), ""]) + line.slice(at + below(2));
    }
    yield line;
  }
}
