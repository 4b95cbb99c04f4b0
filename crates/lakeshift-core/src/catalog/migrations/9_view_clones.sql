-- The fingerprints of a view in a cloned schema and of its source's, when it was last cloned or promoted.
CREATE TABLE view_clones (
    catalog_name TEXT NOT NULL,
    schema_name TEXT NOT NULL,
    table_name TEXT NOT NULL,
    clone TEXT NOT NULL,
    source TEXT NOT NULL,
    PRIMARY KEY (catalog_name, schema_name, table_name)
);
