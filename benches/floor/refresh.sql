-- Each client follows its own chain. \gset ends the run unless the token was rotated.
\set old ((:first_chain + :client_id) << 32) + :step
\set step :step + 1
WITH used AS (
    UPDATE tokens SET used_at = now()
    WHERE hash = sha256(int8send(:old)) AND kind = 'refresh' AND used_at IS NULL AND expires_at > now()
    RETURNING grant_id, workspace),
made AS (
    INSERT INTO tokens SELECT sha256(int8send(token)), kind, grant_id, workspace, now() + interval '1 day'
    FROM used, (VALUES (:old::bigint + 1, 'refresh'), (-1 - :old::bigint, 'access')) new (token, kind))
SELECT grant_id FROM used \gset
