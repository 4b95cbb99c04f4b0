-- SQLite and PostgreSQL both run this file. Times are milliseconds since 1970.
-- A location is a URL, or a path relative to the warehouse if it lies inside it.

CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE catalogs (
    catalog_name TEXT PRIMARY KEY,
    managed_location TEXT,
    comment TEXT,
    owner TEXT NOT NULL,
    created_at BIGINT NOT NULL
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

-- `query` is SQL, whose short names are meant in the schema `context_catalog`.`context_schema`.
-- `columns` is a JSON list of names with comments, which is empty if the query names its own.
CREATE TABLE views (
    id TEXT PRIMARY KEY,
    catalog_name TEXT NOT NULL,
    schema_name TEXT NOT NULL,
    table_name TEXT NOT NULL,
    query TEXT NOT NULL,
    context_catalog TEXT NOT NULL,
    context_schema TEXT NOT NULL,
    columns TEXT NOT NULL,
    comment TEXT,
    owner TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (catalog_name, schema_name, table_name)
);

-- A securable is `catalog:name`, `schema:catalog.name`, or `table:id` for a table or a view.
CREATE TABLE grants (
    securable TEXT NOT NULL,
    principal TEXT NOT NULL,
    privilege TEXT NOT NULL,
    PRIMARY KEY (securable, principal, privilege)
);

-- ENABLE or DISABLE. A securable without a row inherits.
CREATE TABLE predictive_optimization (
    securable TEXT PRIMARY KEY,
    setting TEXT NOT NULL
);

-- The location that the move `id` left, or that of the dropped table `id`, is being emptied or has been.
CREATE TABLE cleanups (
    id TEXT PRIMARY KEY,
    root TEXT NOT NULL,
    finished_at BIGINT
);

CREATE TABLE maintenance (
    id TEXT PRIMARY KEY,
    catalog_name TEXT NOT NULL,
    schema_name TEXT NOT NULL,
    table_name TEXT NOT NULL,
    table_id TEXT NOT NULL,
    operation TEXT NOT NULL,
    location TEXT NOT NULL,
    reason TEXT NOT NULL,
    status TEXT NOT NULL,
    message TEXT,
    files BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    ended_at BIGINT NOT NULL
);
