//! Delta tables and the catalog, as DataFusion sees them.

mod catalog;
mod diff;
mod grouping;
mod plain_files;
mod pruning;
mod scan;
mod sort;
mod stream;
mod table;

pub(crate) use self::catalog::{Catalogs, WarehouseCatalog};
pub(crate) use self::diff::diff_table;
pub(crate) use self::grouping::group_by_dictionaries;
pub(crate) use self::plain_files::{PlainFiles, plain_files};
pub(crate) use self::pruning::Pruner;
pub(crate) use self::sort::sorter;
pub(crate) use self::stream::stream_table;
pub(crate) use self::table::DeltaTable;
