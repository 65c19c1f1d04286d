// One run of wrk against one server.
import { join } from "node:path";
import { cpuMicros, run } from "./processes.mjs";

/**
 * @typedef {object} Server
 * @property {string} name
 * @property {string} url
 * @property {number} pid
 * @property {(count: number) => Promise<string>} grants New grants in different workspaces: "access refresh client_id" a line.
 */

/**
 * @typedef {object} Measurement
 * @property {number} perSecond
 * @property {number} p50Ms
 * @property {number} p99Ms
 * @property {number} replyBytes
 * @property {number} serverMicros CPU time a request.
 * @property {number} postgresMicros CPU time a request.
 */

export const CONNECTIONS = 32;

/**
 * Fails if even one answer is wrong.
 * @param {Server} server @param {import("./postgres.mjs").Postgres} postgres @param {string} workload @param {number} seconds
 * @returns {Promise<Measurement>}
 */
export async function load(server, postgres, workload, seconds) {
  const grants = (await server.grants(CONNECTIONS)).split("\n");
  // A script's state belongs to a thread, and each connection must follow its own chain of refresh tokens.
  const threads = workload === "refresh" ? CONNECTIONS : 1;
  const options = [`-t${threads}`, `-c${CONNECTIONS}`, `-d${seconds}s`, "--timeout", "10s"];
  const script = ["-s", join(import.meta.dirname, "load.lua"), server.url, "--", workload, ...grants];

  const [serverBefore, postgresBefore] = [cpuMicros(server.pid), cpuMicros(postgres.pid)];
  const output = await run("wrk", [...options, ...script]);
  const [serverSpent, postgresSpent] = [cpuMicros(server.pid) - serverBefore, cpuMicros(postgres.pid) - postgresBefore];

  const { right, wrong, ...figures } = JSON.parse(output.slice(output.lastIndexOf("\n")));
  if (wrong > 0 || right === 0) throw new Error(`${server.name} failed ${wrong} ${workload} requests:\n${output}`);
  return { ...figures, serverMicros: serverSpent / right, postgresMicros: postgresSpent / right };
}
