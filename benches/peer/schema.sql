CREATE TABLE oidc (
    id bytea,
    kind text,
    payload jsonb NOT NULL,
    grant_id text,
    expires_at timestamptz,
    PRIMARY KEY (id, kind)
);
CREATE INDEX ON oidc (grant_id) WHERE grant_id IS NOT NULL;

-- 100,000 tokens that no workload presents, so that no index is trivially small.
INSERT INTO oidc
SELECT sha256(int4send(i)), (ARRAY['AccessToken', 'RefreshToken'])[1 + i % 2],
       jsonb_build_object('aud', 'unused', 'scope', 'mcp', 'clientId', md5('client' || i % 5000)),
       md5('grant' || i % 5000), now() + interval '1 day'
FROM generate_series(1, 100000) i;
