-- So that a statement reads only the rows that it needs.
CREATE INDEX tables_by_location ON tables (location);
CREATE INDEX dropped_tables ON tables (catalog_name, schema_name, table_name, dropped_at) WHERE dropped_at IS NOT NULL;
CREATE INDEX moves_by_source ON moves (source);
CREATE INDEX moves_by_destination ON moves (destination);
CREATE INDEX active_moves ON moves (ended_at) WHERE ended_at IS NULL;
CREATE INDEX reservations_by_name ON reservations (full_name);
CREATE INDEX reservations_by_location ON reservations (location);
CREATE INDEX cleanups_by_root ON cleanups (root);
CREATE INDEX clones_by_id ON clones (clone_id);

-- PostgreSQL alone runs the rest.
-- The locations below a folder are a range only in the order of their bytes, which SQLite has already.
ALTER TABLE tables ALTER COLUMN location TYPE TEXT COLLATE "C";
ALTER TABLE moves ALTER COLUMN source TYPE TEXT COLLATE "C", ALTER COLUMN destination TYPE TEXT COLLATE "C";
