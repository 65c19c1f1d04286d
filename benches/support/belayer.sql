-- Run while one node is up: online devices are marked as linked to it.
INSERT INTO workspaces (id, name, created_at)
SELECT md5('workspace' || w)::uuid, 'Workspace ' || w, now() FROM generate_series(1, 100) w;

INSERT INTO users (id, email, created_at)
SELECT md5('user' || w)::uuid, format('owner%s@example.com', w), now() FROM generate_series(1, 100) w;

INSERT INTO memberships (workspace_id, user_id, role, created_at)
SELECT md5('workspace' || w)::uuid, md5('user' || w)::uuid, 'owner', now() FROM generate_series(1, 100) w;

INSERT INTO devices (workspace_id, id, credential_hash, enrolled_with, name, name_key, tags, hostname, hostname_key,
                     last_user, last_user_key, os, shell, runs_as, runtime, link_node, link_epoch, last_seen_at, created_at)
SELECT md5('workspace' || workspace)::uuid, id, sha256(uuid_send(id)), id, name, lower(name), tags, hostname, hostname,
       last_user, last_user, os, shell, runs_as, runtime, CASE WHEN online THEN (SELECT id FROM nodes) END, 1, last_seen_at, now()
FROM fleet;

-- Makes a client and its connection to the workspace numbered `w`, and returns the id that they share.
CREATE FUNCTION bench_connect(w integer, resource text) RETURNS uuid LANGUAGE sql AS $$
    WITH client AS (
        INSERT INTO clients (id, name, redirect_uris, public)
        VALUES (gen_random_uuid(), 'bench', '{https://client.example/callback}', true) RETURNING id)
    INSERT INTO connections (workspace_id, id, user_id, client_id, client_name, redirect_uri, audience, access, ceiling,
                             generation, created_at, refreshed_at)
    SELECT md5('workspace' || w)::uuid, id::uuid, md5('user' || w)::uuid, id, 'bench', 'https://client.example/callback', resource,
           'operate', 'low', 1, now(), now()
    FROM client RETURNING id
$$;

-- A new connection with its tokens, as "access refresh client_id".
CREATE FUNCTION bench_grant(w integer, resource text) RETURNS text LANGUAGE sql AS $$
    WITH made AS (SELECT id, 'blr_at_' || id AS access, 'blr_rt_' || id AS refresh FROM bench_connect(w, resource) id),
    access AS (
        INSERT INTO access_tokens (hash, connection_id, generation, access, expires_at)
        SELECT sha256(access::bytea), id, 1, 'operate', now() + interval '1 hour' FROM made),
    refresh AS (
        INSERT INTO refresh_tokens (hash, connection_id, generation, salt, issued_at)
        SELECT sha256(refresh::bytea), id, 1, '', now() FROM made)
    SELECT concat_ws(' ', access, refresh, id) FROM made
$$;

-- 100,000 tokens that no workload presents, half of each kind, so that no index is trivially small.
SELECT count(bench_connect(1 + i % 100, 'unused')) FROM generate_series(1, 5000) i;

INSERT INTO access_tokens (hash, connection_id, generation, access, expires_at)
SELECT sha256(uuid_send(id) || int4send(g)), id, g, 'operate', now() + interval '1 day' FROM connections, generate_series(1, 10) g;

INSERT INTO refresh_tokens (hash, connection_id, generation, salt, issued_at)
SELECT hash, connection_id, generation, '', now() FROM access_tokens;
