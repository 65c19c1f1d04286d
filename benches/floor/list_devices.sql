-- \gset ends the run unless there is exactly one row.
\set token random(1, 32)
SELECT workspace FROM tokens WHERE hash = sha256(int4send(:token)) AND kind = 'access' AND expires_at > now() \gset
SELECT id, name, hostname, status, online, runtime, os, shell, runs_as, tags, last_user, last_seen_at
FROM devices WHERE workspace = :workspace ORDER BY name LIMIT 50;
