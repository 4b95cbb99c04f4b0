//! The Delta format, in the protocol's own words. Each folder builds on those before it:
//!
//! - `schema` has the types and the columns, and `parquet_file` opens a data file or a checkpoint.
//! - `definition` is what a table is apart from its rows: its protocol, its metadata and its properties.
//! - `log` has actions, commits, checkpoints and snapshots.
//! - `data` reads and writes rows.
//!
//! This is our own thin layer and not delta-rs's table, because a clone or a move has to repeat actions without
//! loss, read a log that ends in a fence, and commit to tables whose rows it could not write. delta-rs supplies
//! the schema types, and encodes data files and their statistics.

pub mod data;
pub mod definition;
pub mod log;
pub mod parquet_file;
pub mod schema;

pub use self::data::reader::{DataFile, Output, explain_broken_clone};
pub use self::data::writer::{DataWriter, empty_as_null};
pub use self::definition::features::Access;
pub use self::definition::metadata::{Format, Metadata, StringMap};
pub use self::definition::properties::Properties;
pub use self::definition::protocol::Protocol;
pub use self::definition::{Definition, OldFiles};
pub use self::log::action::{Action, Add, Cdc, CommitInfo, Domain, Txn};
pub use self::log::commit::{Commit, FileNames, Parent};
pub use self::log::deletion_vector::{DeletionVector, VectorFile, VectorLengths};
pub use self::log::fence::{Direction, Fence, respell};
pub use self::log::history::HistoryEntry;
pub use self::log::listing::{Listing, LogFileKind};
pub use self::log::replay::FileReplay;
pub use self::log::snapshot::{CLUSTERING_DOMAINS, Snapshot};
pub(crate) use self::log::times::Replicated;
pub use self::log::times::Times;
pub use self::log::{Log, is_data_name};
pub use self::schema::columns::{Column, TableSchema};
pub use self::schema::lengths::Lengths;

/// A table's version: the number of a commit.
pub type Version = u64;
