//! `CLONE` and `SET | UNSET MANAGED` for Delta Lake tables, as an extension of DataFusion.
//!
//! ```
//! use lakeshift::datafusion::prelude::SessionContext;
//! use lakeshift::{SessionExt, Warehouse};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let context = SessionContext::new();
//! context.install_lakeshift(Warehouse::open(&folder).await?).await?;
//! context.lakeshift_sql("CREATE TABLE orders AS SELECT 1 AS id").await?;
//! context.lakeshift_sql("CREATE TABLE backup DEEP CLONE orders").await?;
//! assert_eq!(context.lakeshift_sql("SELECT * FROM backup").await?.count().await?, 1);
//! # Ok(())
//! # }
//! ```
//!
//! [`SessionExt`] also has clones and moves as typed calls, with progress and cancellation. An [`Error`] has an
//! [`ErrorClass`] to match on. The `tracing` spans are `plan`, `statement`, `clone`, `move`, `copy` and `commit`.
//!
//! # Features
//!
//! All are on by default, and an application needs none of them.
//!
//! | feature | adds |
//! |---|---|
//! | `shell` | the `lakeshift` command |
//! | `server` | Unity Catalog's REST API, in the module `server` |
//! | `postgres` | a catalog in PostgreSQL |
//! | `cluster` | copies on Ballista, in the module `cluster` |
//!
//! # The way of one statement
//!
//! That `CLONE` travels down through the modules, and their imports point only down.
//!
//! 1. `session` takes the text.
//! 2. `sql` parses it into a `CloneTable`.
//! 3. `plan` resolves its names and wraps the work in a logical node, and `exec` gives that a physical operator.
//!    Queries read tables through `provider`. Nothing below here knows DataFusion.
//! 4. `warehouse::clone` has `table` find the source in `catalog`, and `delta` replay its log.
//! 5. `copy` copies the files and makes them durable, here or through `cluster` on other machines.
//! 6. `delta` writes the one commit through `storage`, and `catalog` gives the new table its name.

mod catalog;
mod clock;
#[cfg(feature = "cluster")]
pub mod cluster;
mod copy;
mod delta;
mod error;
mod exec;
mod iceberg;
mod plan;
mod provider;
#[cfg(feature = "server")]
pub mod server;
mod session;
#[cfg(test)]
mod simulation;
mod sql;
mod storage;
mod table;
mod warehouse;

/// The version of DataFusion that lakeshift extends. It re-exports `arrow` and `object_store` in turn.
pub use datafusion;

pub use self::copy::Progress;
pub use self::error::{Error, ErrorClass, Result};
pub use self::session::{CloneCall, CloneReport, MoveCall, MoveReport, SessionExt, reported_failure};
pub use self::sql::Script;
pub use self::warehouse::{
    MaintenanceAction, MaintenanceOperation, MaintenanceOutcome, Warehouse, WarehouseBuilder,
};
