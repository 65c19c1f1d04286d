import { readFileSync, readdirSync } from "node:fs";
import { resolve } from "node:path";

export const OPENCODE = resolve(import.meta.dirname, `../node_modules/@opencode/cli-linux-${process.arch}/bin/opencode`);

/** The process id and environment of the OpenCode server that a runner has started, if it is running. */
export function openCodeOf(runner) {
  const words = (pid, file) => {
    try {
      return readFileSync(`/proc/${pid}/${file}`, "utf8").split("\0");
    } catch {
      return [];
    }
  };
  const isIt = (pid) => words(pid, "cmdline")[1] === "serve" && words(pid, "environ").includes(`HOME=${runner.stateDir}/opencode`);
  const pid = readdirSync("/proc").find(isIt);
  const pairs = words(pid, "environ").map((pair) => pair.split(/=(.*)/s));
  return pid && { pid: Number(pid), env: Object.fromEntries(pairs) };
}
