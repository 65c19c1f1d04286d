import { setTimeout as sleep } from "node:timers/promises";

/** Generous, since only a failing test waits this long. */
export const PATIENCE_MS = 60_000;

/** Returns the first truthy result of `check`. */
export async function eventually(what, check, patience = PATIENCE_MS) {
  const deadline = Date.now() + patience;
  while (Date.now() < deadline) {
    const result = await check();
    if (result) return result;
    await sleep(50);
  }
  throw new Error(`Gave up waiting for ${what}`);
}
