//! How Hive lays out a table's folder, which Spark and most other writers follow.

/// The value in the name of the folder `column=value` that stands for null.
pub const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// DuckDB's name for that, and so that of our `COPY`. In a column of text it may be a word.
pub const DUCKDB_NULL: &str = "NULL";

/// Whether a path below the folder is a marker, a checksum, or the work in progress of a job. A partition column's name
/// may start with `_`.
pub fn is_hidden(name: &str) -> bool {
    let (folders, file) = name.rsplit_once('/').unwrap_or(("", name));
    let hides = |folder: &str| folder.starts_with('.') || (folder.starts_with('_') && !folder.contains('='));
    folders.split('/').any(hides)
        || file.starts_with(['.', '_'])
        || ["_$folder$", "._COPYING_", ".crc"].iter().any(|ending| file.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::is_hidden;

    #[test]
    fn markers_and_work_in_progress_are_hidden_but_a_partition_with_an_underscore_is_not() {
        for name in
            ["_SUCCESS", "a=1/.x.crc", "_temporary/0/x.parquet", "a=1_$folder$", "x._COPYING_", "a=1/_x=1"]
        {
            assert!(is_hidden(name), "{name}");
        }
        for name in ["x.parquet", "000000_0", "_day=1/x.parquet", "a=_/b/x.parquet"] {
            assert!(!is_hidden(name), "{name}");
        }
    }
}
