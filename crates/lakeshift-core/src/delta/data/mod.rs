//! Data files: reading and writing the rows of a table.

pub mod change_feed;
pub mod float_stats;
pub mod iceberg_files;
pub mod reader;
pub mod writer;
