//! What SQL scripts cannot show: files on disk, a second reader, other processes and the Rust API.
//!
//! It is one binary, because each one that links DataFusion costs time and gigabytes.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a panic is how a test fails")]

mod catalog_rows;
mod change_conflicts;
mod changes;
mod cli;
mod clone_rules;
#[cfg(feature = "cluster")]
mod cluster;
mod conflicts;
mod cut_checkpoints;
mod damage;
mod deadlines;
mod deletion_proof;
mod diff;
mod docs;
mod dry_run;
mod embedding;
mod feature_support;
mod fences;
mod fixture;
mod history;
mod holds;
mod iceberg_metadata;
mod large_logs;
mod legacy_calendar;
mod log_cleanup;
mod memory;
mod migrations;
mod moves;
mod parameters;
mod parquet_folders;
mod paths;
mod plain_files;
mod privileges;
mod processes;
mod progress;
mod promote;
mod random_changes;
mod random_promotions;
mod recovery;
mod refresh;
mod refusals;
mod rehearsal;
mod replace;
mod replicas;
mod respelling;
mod respelling_races;
mod restore;
mod reused_names;
mod safe_defaults;
mod scans;
mod schema_clones;
mod schema_moves;
mod scripts;
#[cfg(feature = "server")]
mod server;
mod servers;
mod spark_answers;
mod spark_columns;
mod spark_meaning;
mod statistics;
mod stored_values;
mod sync_schema;
mod table_features;
#[cfg(target_os = "linux")]
mod terminal;
mod time_search;
mod time_zones;
mod typed_calls;
mod uniform;
mod upkeep;
mod vacuum;
mod verify;
mod writer_duties;
