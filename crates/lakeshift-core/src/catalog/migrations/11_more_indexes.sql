-- So that a statement reads only the holds, the clones and the schemas that it needs.
CREATE INDEX holds_by_folder ON holds (folder);
CREATE INDEX clones_by_source ON clones (source);
CREATE INDEX schemas_with_location ON schemas (managed_location) WHERE managed_location IS NOT NULL;

-- PostgreSQL alone runs the rest.
-- The locations below a folder are a range only in the order of their bytes, which SQLite has already.
ALTER TABLE holds ALTER COLUMN folder TYPE TEXT COLLATE "C";
ALTER TABLE cleanups ALTER COLUMN root TYPE TEXT COLLATE "C";
