CREATE TABLE clients (id uuid PRIMARY KEY, name text NOT NULL, redirect_uris text[] NOT NULL);

CREATE TABLE tokens (
    hash bytea PRIMARY KEY,
    kind text NOT NULL,
    grant_id integer NOT NULL,
    workspace integer NOT NULL,
    expires_at timestamptz NOT NULL,
    used_at timestamptz
);
CREATE INDEX ON tokens (grant_id);
INSERT INTO tokens SELECT sha256(int4send(i)), 'access', -i, 1 + i % 100, now() + interval '1 day' FROM generate_series(1, 100000) i;

-- A refresh token is a number: its chain in the high half, and its step in the low.
CREATE PROCEDURE start_chains(first_chain integer, chains integer) LANGUAGE sql AS $$
    INSERT INTO tokens SELECT sha256(int8send(chain::bigint << 32)), 'refresh', chain, 1, now() + interval '1 day'
    FROM generate_series(first_chain, first_chain + chains - 1) chain
$$;
