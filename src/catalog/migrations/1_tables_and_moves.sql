-- SQLite and PostgreSQL both run this file. Times are milliseconds since 1970.
-- A location is a URL, or a path relative to the warehouse if it lies inside it.

CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE schemas (
    catalog_name TEXT NOT NULL,
    schema_name TEXT NOT NULL,
    managed_location TEXT,
    comment TEXT,
    owner TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (catalog_name, schema_name)
);

CREATE TABLE tables (
    id TEXT PRIMARY KEY,
    catalog_name TEXT NOT NULL,
    schema_name TEXT NOT NULL,
    table_name TEXT NOT NULL,
    kind TEXT NOT NULL,
    location TEXT NOT NULL,
    owner TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    dropped_at BIGINT
);

CREATE UNIQUE INDEX tables_by_name ON tables (catalog_name, schema_name, table_name) WHERE dropped_at IS NULL;

-- A table that is being made. A rerun of the statement finds the same folder here.
CREATE TABLE reservations (
    id TEXT PRIMARY KEY,
    full_name TEXT NOT NULL,
    source_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    location TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE moves (
    id TEXT PRIMARY KEY,
    table_id TEXT NOT NULL,
    ordinal BIGINT NOT NULL,
    direction TEXT NOT NULL,
    source TEXT NOT NULL,
    destination TEXT NOT NULL,
    phase TEXT NOT NULL,
    fence_version BIGINT,
    lease_token TEXT,
    lease_expires_at BIGINT,
    files_done BIGINT NOT NULL,
    files_total BIGINT NOT NULL,
    bytes_done BIGINT NOT NULL,
    bytes_total BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    ended_at BIGINT,
    UNIQUE (table_id, ordinal)
);

-- The table at `holder` has read files in `folder`, outside its own root. Its log says which.
-- Its own VACUUM has given up the files that it removed until `vacuumed_until`.
CREATE TABLE holds (
    holder TEXT NOT NULL,
    folder TEXT NOT NULL,
    vacuumed_until BIGINT NOT NULL,
    PRIMARY KEY (holder, folder)
);

-- A statement is about to commit files in `folder` that `version` of the table at `root` reads.
CREATE TABLE pins (
    id TEXT NOT NULL,
    folder TEXT NOT NULL,
    root TEXT NOT NULL,
    version BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (id, folder)
);

-- A process has decided which files below `root` to delete, and is deleting them.
CREATE TABLE deleters (
    lease_token TEXT PRIMARY KEY,
    root TEXT NOT NULL,
    lease_expires_at BIGINT NOT NULL
);
