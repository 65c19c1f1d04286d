// Times `belayer risk` one command at a time, pipe included: on the descriptions' own examples, and on hostile lines.
import { spawn } from "node:child_process";
import { globSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { printTable } from "./support/report.mjs";

const HOSTILE = [
  "(".repeat(10_000),
  `${"$(".repeat(3_000)}ls${")".repeat(3_000)}`,
  `cd a; cd b; cd c; cat ${"x ".repeat(7_000)}`,
  `${"sudo ".repeat(3_000)}ls`,
  "ls | ".repeat(3_000),
  "x".repeat(1 << 20),
];

/** @param {string} folder */
function examples(folder) {
  const texts = globSync(`src/risk/programs/${folder}/*.txt`).map((file) => readFileSync(file, "utf8"));
  return [...texts.join("\n").matchAll(/^= \w+ +(.+)$/gm)].map(([, command]) => command);
}

const rows = [];
for (const [shell, folder] of [["bash", "unix"], ["powershell", "windows"]]) {
  const rater = spawn(resolve(process.env.BELAYER_BIN_DIR ?? "target/release", "belayer"), ["risk", "--shell", shell]);
  const ratings = createInterface(rater.stdout)[Symbol.asyncIterator]();
  /** Sorted milliseconds. @param {string[]} commands */
  const time = async (commands) => {
    const times = [];
    for (const command of commands) {
      const start = performance.now();
      rater.stdin.write(`${JSON.stringify(command)}\n`);
      if (!JSON.parse((await ratings.next()).value).level) throw new Error(`no rating for ${command}`);
      times.push(performance.now() - start);
    }
    return times.sort((a, b) => a - b);
  };
  await time(["ls"]);
  const [usual, hostile] = [await time(examples(folder)), await time(HOSTILE)];
  const figures = [usual[usual.length >> 1], usual[Math.floor(usual.length * 0.99)], hostile[hostile.length - 1]];
  rows.push([shell, String(usual.length), ...figures.map((figure) => figure.toFixed(2))]);
  rater.stdin.end();
}
printTable(["Shell", "Commands", "p50, ms", "p99, ms", "Worst hostile line, ms"], rows);
