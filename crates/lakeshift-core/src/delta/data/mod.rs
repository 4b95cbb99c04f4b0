//! Data files: reading and writing the rows of a table.

pub mod change_feed;
mod float_stats;
mod iceberg_files;
pub(super) mod reader;
pub(crate) mod writer;
