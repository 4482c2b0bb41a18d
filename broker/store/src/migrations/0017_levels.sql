-- The cluster level, as the catalog has it. A node checks that its release supports it before it changes anything.
CREATE TABLE postern.cluster_level (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    level    integer NOT NULL
);

-- A new database gets its row from the first node, with the highest level of that node's release.
INSERT INTO postern.cluster_level (level) SELECT 1 FROM postern.cluster;

-- The migrations that ran while nodes served. Unlike in `migrations`, a name that a node does not know is no fault.
CREATE TABLE postern.online_migrations (
    name         text PRIMARY KEY,
    installed_on timestamptz NOT NULL DEFAULT now()
);
