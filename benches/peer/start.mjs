// Starts the peer on a seeded database.
import { join } from "node:path";
import { freePort, start } from "../support/processes.mjs";

/** @param {import("../support/postgres.mjs").Postgres} postgres @returns {Promise<import("../support/load.mjs").Server>} */
export async function startPeer(postgres) {
  await postgres.create("peer");
  await postgres.seed("peer", join(import.meta.dirname, "schema.sql"), join(import.meta.dirname, "devices.sql"));
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const env = { DATABASE_URL: postgres.url("peer"), PORT: String(port), NODE_ENV: "production" };
  /** @param {number} count */
  const grants = async (count) => (await fetch(`${url}/grants/${count}`)).text();
  const pid = await start(process.execPath, [join(import.meta.dirname, "server.mjs")], { env }, () => grants(1));
  return { name: "Peer", url, pid, grants };
}
