-- What the table at `clone` was last cloned from. Both locations are those of that time, and both ids Delta's own.
-- `kind` is DEEP, SHALLOW, REPLICA or DETACHED, and `clone_version` the clone's version that made it so.
CREATE TABLE clones (
    clone TEXT PRIMARY KEY,
    clone_id TEXT NOT NULL,
    clone_version BIGINT NOT NULL,
    source TEXT NOT NULL,
    source_id TEXT NOT NULL,
    source_version BIGINT NOT NULL,
    kind TEXT NOT NULL
);
