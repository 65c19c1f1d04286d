-- \gset ends the run unless there is exactly one row.
\set token random(1, 32)
SELECT workspace FROM tokens WHERE hash = sha256(int4send(:token)) AND kind = 'access' AND expires_at > now() \gset
