-- `options` is JSON with the type and the address of a Hive Metastore or of Glue.
CREATE TABLE connections (
    name TEXT PRIMARY KEY,
    options TEXT NOT NULL,
    comment TEXT,
    owner TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

-- The rows of such a catalog in `schemas` and `tables` mirror its metastore.
CREATE TABLE foreign_catalogs (
    catalog_name TEXT PRIMARY KEY,
    connection TEXT NOT NULL
);

-- The name of this table means a managed copy, and not what the metastore has under it.
CREATE TABLE managed_copies (
    table_id TEXT PRIMARY KEY
);

-- The metastore's entry needs nothing more from this move.
CREATE TABLE repointed_moves (
    move_id TEXT PRIMARY KEY
);
