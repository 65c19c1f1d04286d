-- The devices that every side is given: 100 workspaces of 200, two in three of them online.
CREATE TEMPORARY VIEW fleet AS
SELECT w AS workspace, md5(w || '/' || d)::uuid AS id, 'Device ' || lpad(d::text, 4, '0') AS name,
       format('pc-%s-%s.corp.example', w, d) AS hostname, d % 3 > 0 AS online,
       (ARRAY['native', 'opencode'])[1 + d % 2] AS runtime, 'Windows 11 Pro' AS os, 'powershell' AS shell,
       'belayer' AS runs_as, ARRAY['office'] AS tags, 'user' || d AS last_user,
       date_trunc('second', now()) - d * interval '1 minute' AS last_seen_at
FROM generate_series(1, 100) w, generate_series(1, 200) d
ORDER BY w, d;
