//! What each statement does to tables and files. A module is named after its statement, and most add a method to
//! [`Warehouse`](crate::warehouse::Warehouse). `target` finds where a new table goes, and `dry_run` holds a decision.

pub mod alter;
pub mod change_rows;
pub mod clone;
pub mod clustering;
pub mod convert;
pub mod create;
pub mod describe;
pub mod diff;
mod drop;
pub mod dry_run;
pub mod foreign;
pub mod fsck;
pub mod insert;
pub mod moves;
pub mod optimize;
pub mod promote;
mod register;
pub mod respell;
pub mod restore;
mod serve;
mod sync_metadata;
pub mod sync_schema;
pub mod table_spec;
pub mod target;
pub mod upkeep;
pub mod vacuum;
pub mod verify;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;

use crate::error::Result;

/// How many tables of a schema are cloned or moved at a time. Each has a copier of its own, and a few at once keep small
/// tables from waiting for the catalog in turn.
pub const TABLES_AT_ONCE: usize = 4;

/// Rows on their way into a table, with its columns in its order and types.
pub type RowStream = BoxStream<'static, Result<RecordBatch>>;

/// Sorts rows by their last column, however many there are.
pub type Sorter =
    std::sync::Arc<dyn Fn(arrow::datatypes::SchemaRef, RowStream) -> Result<RowStream> + Send + Sync>;
