CREATE TABLE devices AS SELECT *, CASE WHEN online THEN 'ready' ELSE 'offline' END AS status FROM fleet;
ALTER TABLE devices ADD PRIMARY KEY (id);
CREATE INDEX ON devices (workspace, name);
