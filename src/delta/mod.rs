//! The Delta format, in the protocol's own words: actions, snapshots, commits, checkpoints and data files.
//!
//! This is our own thin layer and not delta-rs's table, because a clone or a move has to repeat actions without
//! loss, read a log that ends in a fence, and commit to tables whose rows it could not write. delta-rs supplies
//! the schema types, and encodes data files and their statistics.

mod action;
pub(crate) mod calendar;
pub(crate) mod changes;
pub(crate) mod checkpoint;
mod checksum;
mod cleanup;
mod commit;
mod data_reader;
mod data_writer;
mod definition;
mod deletion_vector;
pub(crate) mod evolution;
pub(crate) mod features;
mod fence;
mod float_stats;
mod folder;
mod history;
pub(crate) mod iceberg_compat;
pub(crate) mod identity;
mod lengths;
mod listing;
mod log;
mod log_reader;
mod parquet_file;
pub(crate) mod properties;
mod protocol;
mod replay;
pub(crate) mod reshape;
mod row_checks;
pub(crate) mod schema;
mod snapshot;
pub(crate) mod stats;
mod times;
mod user_types;

pub(crate) use self::action::{Action, Add, Cdc, CommitInfo, Domain, Format, Metadata, StringMap, Txn};
pub(crate) use self::commit::{Commit, FileNames, Parent};
pub(crate) use self::data_reader::{DataFile, Output, explain_broken_clone};
pub(crate) use self::data_writer::{DataWriter, empty_as_null};
pub(crate) use self::definition::{Definition, Rows};
pub(crate) use self::deletion_vector::{DeletionVector, VectorFile, VectorLengths};
pub(crate) use self::features::Access;
pub(crate) use self::fence::{Direction, Fence, respell};
pub(crate) use self::folder::ParquetFolder;
pub(crate) use self::history::HistoryEntry;
pub(crate) use self::lengths::Lengths;
pub(crate) use self::listing::{Listing, LogFileKind};
pub(crate) use self::log::{Log, is_data_name};
pub(crate) use self::properties::Properties;
pub(crate) use self::protocol::Protocol;
pub(crate) use self::replay::FileReplay;
pub(crate) use self::schema::TableSchema;
pub(crate) use self::snapshot::{CLUSTERING_DOMAINS, Snapshot};
pub(crate) use self::times::Times;

/// A table's version: the number of a commit.
pub(crate) type Version = u64;
