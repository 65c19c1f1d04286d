import { readFile } from "node:fs/promises";
import { join } from "node:path";

import { tempDir } from "./lifetime.mjs";
import { Program, built } from "./programs.mjs";

/** The real `belayer-runner`. Its commands start in `home`. */
export class Runner {
  /** Every `enroll` and `run`, for their output. */
  programs = [];
  /** The latest `run`. */
  program;
  machineId;
  #t;

  static async enroll(t, server, { token, name, env }) {
    const runner = new Runner(t, await tempDir(t), env);
    const enrolling = runner.#run(["enroll", "--server", server.url, "--token", token, "--name", name]);
    runner.machineId = JSON.parse(await enrolling.output()).machineId;
    return runner;
  }

  constructor(t, home, env = {}) {
    this.#t = t;
    this.home = home;
    this.stateDir = join(home, "state");
    this.env = { HOME: home, ...env };
  }

  start(...args) {
    this.program = this.#run(["run", "--workdir", this.home, ...args]);
    return this;
  }

  stop(signal) {
    return this.program.stop(signal);
  }

  #run(args) {
    const program = built("belayer-runner");
    this.programs.push(new Program(this.#t, program, [...args, "--state-dir", this.stateDir], { env: this.env }));
    return this.programs.at(-1);
  }
}

/** The device credential in a runner's state directory. */
export async function credentialIn(stateDir) {
  return JSON.parse(await readFile(join(stateDir, "identity.json"), "utf8")).credential;
}
