-- The table at `holder` was cloned from versions of the Delta table `source_id` at `source`, between the two given.
-- `newest_file` is the latest modification time in their add actions. This stands in while its log cannot be read.
CREATE TABLE cloned_versions (
    holder TEXT NOT NULL,
    source TEXT NOT NULL,
    source_id TEXT NOT NULL,
    first_version BIGINT NOT NULL,
    last_version BIGINT NOT NULL,
    newest_file BIGINT NOT NULL,
    PRIMARY KEY (holder, source, source_id)
);

-- Which schema a schema was last cloned from.
CREATE TABLE schema_clones (
    catalog_name TEXT NOT NULL,
    schema_name TEXT NOT NULL,
    source_catalog TEXT NOT NULL,
    source_schema TEXT NOT NULL,
    PRIMARY KEY (catalog_name, schema_name)
);

-- A schema from before that record counts as the clone of an older one, if a table in it is a clone of its namesake.
INSERT INTO schema_clones
SELECT DISTINCT copy.catalog_name, copy.schema_name, original.catalog_name, original.schema_name
FROM clones
JOIN tables AS copy ON copy.location = clones.clone
JOIN tables AS original ON original.location = clones.source AND original.table_name = copy.table_name
JOIN schemas AS newer ON newer.catalog_name = copy.catalog_name AND newer.schema_name = copy.schema_name
JOIN schemas AS older ON older.catalog_name = original.catalog_name AND older.schema_name = original.schema_name
WHERE older.created_at < newer.created_at AND copy.dropped_at IS NULL
ON CONFLICT DO NOTHING;

-- A table is managed only in a folder that lakeshift made, which is named `<schema>.<table>-<UUID>`.
UPDATE tables SET kind = 'EXTERNAL'
WHERE kind = 'MANAGED' AND location NOT LIKE '%.%-________-____-4___-____-____________';
