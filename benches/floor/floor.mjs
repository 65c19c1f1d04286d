// The floor: pgbench running the least SQL that each workload could need, with no server in between.
import { join } from "node:path";
import { CONNECTIONS } from "../support/load.mjs";
import { run } from "../support/processes.mjs";

/** @param {import("../support/postgres.mjs").Postgres} postgres */
export async function startFloor(postgres) {
  await postgres.create("floor");
  await postgres.seed("floor", join(import.meta.dirname, "schema.sql"), join(import.meta.dirname, "../peer/devices.sql"));
  let runs = 0;

  /** Returns requests a second. @param {string} workload @param {number} seconds */
  return async (workload, seconds) => {
    const firstChain = CONNECTIONS * runs++;
    await postgres.sql("floor", `CALL start_chains(${firstChain}, ${CONNECTIONS})`);
    const options = ["-n", "-Mprepared", `-c${CONNECTIONS}`, `-T${seconds}`, `-Dfirst_chain=${firstChain}`, "-Dstep=0"];
    const script = join(import.meta.dirname, `${workload}.sql`);
    const output = await run(postgres.pgbench, [...options, "-f", script, postgres.url("floor")]);
    return Number(output.match(/^tps = ([\d.]+)/m)?.[1]);
  };
}
