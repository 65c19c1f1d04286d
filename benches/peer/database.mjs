// The peer's storage: prepared statements on a pool, with tokens stored as SHA-256.
import { hash } from "node:crypto";
import { errors } from "oidc-provider";
import pg from "pg";

/** @typedef {Record<string, any>} Payload */

// Spares the peer a trip through Date for each time.
pg.types.setTypeParser(pg.types.builtins.TIMESTAMPTZ, (text) => `${text.slice(0, 10)}T${text.slice(11, -3)}Z`);

export const pool = new pg.Pool({
  connectionString: process.env.DATABASE_URL,
  max: 16,
  idleTimeoutMillis: 0,
  options: "-c TimeZone=UTC",
});

/** A statement with a name is prepared once a connection. @param {string} name @param {string} text */
function prepared(name, text) {
  return (/** @type {unknown[]} */ ...values) => pool.query({ name, text, values });
}

const upsert = prepared(
  "upsert",
  `INSERT INTO oidc VALUES ($1, $2, $3, $4, now() + $5 * interval '1 s')
   ON CONFLICT (id, kind) DO UPDATE SET payload = excluded.payload, expires_at = excluded.expires_at`,
);
const find = prepared(
  "find",
  "SELECT payload FROM oidc WHERE id = $1 AND kind = $2 AND (expires_at IS NULL OR expires_at > now())",
);
const consume = prepared(
  "consume",
  `UPDATE oidc SET payload = payload || jsonb_build_object('consumed', extract(epoch FROM now())::bigint)
   WHERE id = $1 AND kind = $2 AND NOT payload ? 'consumed'`,
);
const destroy = prepared("destroy", "DELETE FROM oidc WHERE id = $1 AND kind = $2");
const revoke = prepared("revoke", "DELETE FROM oidc WHERE grant_id = $1 AND kind = $2");

export const devices = prepared(
  "devices",
  `SELECT id AS "machineId", name, hostname, status, online, runtime, os, shell, runs_as AS "runsAs", tags,
          last_user AS "lastUser", last_seen_at AS "lastSeenAt"
   FROM devices WHERE workspace = $1 ORDER BY name LIMIT $2`,
);

/** @param {string} id */
const sha256 = (id) => hash("sha256", id, "buffer");

/** oidc-provider's storage interface. An opaque token's value is its `jti`, so that is not stored. */
export class Adapter {
  /** @param {string} kind */
  constructor(kind) {
    this.kind = kind;
    this.isSecret = /Token$|Code$/.test(kind);
  }

  /** @param {string} id @param {Payload} payload @param {number} [seconds] */
  async upsert(id, payload, seconds) {
    const stored = this.isSecret ? { ...payload, jti: undefined } : payload;
    await upsert(sha256(id), this.kind, stored, payload.grantId, seconds);
  }

  /** @param {string} id @returns {Promise<Payload | undefined>} */
  async find(id) {
    const payload = (await find(sha256(id), this.kind)).rows[0]?.payload;
    if (payload && this.isSecret) payload.jti = id;
    return payload;
  }

  /** @param {string} id */
  async consume(id) {
    if (!(await consume(sha256(id), this.kind)).rowCount) throw new errors.InvalidGrant("already used");
  }

  /** @param {string} id */
  async destroy(id) {
    await destroy(sha256(id), this.kind);
  }

  /** @param {string} grantId */
  async revokeByGrantId(grantId) {
    await revoke(grantId, this.kind);
  }
}
