// Runs each workload on Belayer, the peer and the floor in turn, and prints the medians as Markdown.
import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import { startFloor } from "./floor/floor.mjs";
import { startPeer } from "./peer/start.mjs";
import { startBelayer } from "./support/belayer.mjs";
import { CONNECTIONS, load } from "./support/load.mjs";
import { startPostgres } from "./support/postgres.mjs";
import { peakMebibytes, runBenchmark } from "./support/processes.mjs";
import { median, printTable, spread, whole } from "./support/report.mjs";

/** @import { Measurement, Server } from "./support/load.mjs" */

const WORKLOADS = ["list_devices", "refresh", "tools_list", "register"];
const WARM_UP_SECONDS = 3;
const USAGE = `Usage: benches/compare [--workloads ${WORKLOADS.join(",")}] [--rounds 3] [--seconds 10]
Set BELAYER_BIN_DIR to measure a build that you already have.`;

/** @param {string} flag @param {string} typed */
function count(flag, typed) {
  if (!/^[1-9]\d{0,2}$/.test(typed)) throw new Error(`--${flag} takes a whole number from 1 to 999`);
  return Number(typed);
}

/** @param {string} workload @param {Server} server @param {Measurement[]} rounds */
function serverRow(workload, server, rounds) {
  /** @param {keyof Measurement} figure */
  const middle = (figure) => median(rounds.map((round) => round[figure]));
  return [
    workload,
    server.name,
    spread(rounds.map((round) => round.perSecond)),
    middle("p50Ms").toFixed(1),
    middle("p99Ms").toFixed(1),
    whole(middle("replyBytes")),
    whole(middle("serverMicros")),
    whole(middle("postgresMicros")),
  ];
}

await runBenchmark(async () => {
  const { values: flags } = parseArgs({
    options: {
      workloads: { type: "string", default: WORKLOADS.join(",") },
      rounds: { type: "string", default: "3" },
      seconds: { type: "string", default: "10" },
      help: { type: "boolean" },
    },
  });
  if (flags.help) return console.log(USAGE);
  const [rounds, seconds] = [count("rounds", flags.rounds), count("seconds", flags.seconds)];
  const workloads = flags.workloads.split(",").map((name) => name.trim());
  const unknown = workloads.find((name) => !WORKLOADS.includes(name));
  if (unknown !== undefined) throw new Error(`there is no workload "${unknown}"; choose from ${WORKLOADS.join(", ")}`);

  const postgres = await startPostgres();
  const servers = await Promise.all([startBelayer(postgres), startPeer(postgres)]);
  const floor = await startFloor(postgres);
  const [details, summary] = /** @type {string[][][]} */ ([[], []]);

  for (const workload of workloads) {
    await postgres.sql("postgres", "CHECKPOINT");
    for (const server of servers) await load(server, postgres, workload, WARM_UP_SECONDS);
    const measured = servers.map(() => /** @type {Measurement[]} */ ([]));
    const floors = [];
    for (let round = 0; round < rounds; round++) {
      console.error(`${workload}: round ${round + 1} of ${rounds}`);
      for (const side of round % 2 ? [1, 0] : [0, 1]) {
        measured[side].push(await load(servers[side], postgres, workload, seconds));
      }
      floors.push(await floor(workload, seconds));
    }
    details.push(...servers.map((server, side) => serverRow(workload, server, measured[side])));
    const [ours, theirs] = measured.map((side) => median(side.map((round) => round.perSecond)));
    summary.push([workload, whole(ours), whole(theirs), `${(ours / theirs).toFixed(1)}x`, whole(median(floors))]);
  }

  console.log(`${availableParallelism()} cores (${cpus()[0].model}), Node ${process.versions.node}, ${postgres.version}.`);
  console.log(`${CONNECTIONS} connections; medians of ${rounds} rounds of ${seconds} s.\n`);
  printTable(["Workload", "Belayer, /s", "Peer, /s", "Ratio", "Floor, /s"], summary);
  printTable(
    ["Workload", "Server", "/s (range)", "p50, ms", "p99, ms", "Reply, bytes", "Server CPU, µs", "Postgres CPU, µs"],
    details,
  );
  console.log(`Peak memory: ${servers.map(({ name, pid }) => `${name} ${whole(peakMebibytes(pid))} MiB`).join(", ")}.`);
});
