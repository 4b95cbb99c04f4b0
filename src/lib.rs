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
//! [`SessionExt`] also has clones and moves as typed calls, with progress and cancellation. [`Parameters`] puts values
//! into a statement, and an [`Error`] has an [`ErrorClass`] to match on.
//! The `tracing` spans are `plan`, `statement`, `clone`, `move`, `copy` and `commit`.
//!
//! # Features
//!
//! All are on by default, and an application needs none of them.
//!
//! | feature | adds |
//! |---|---|
//! | `shell` | the `lakeshift` command, also as the function `run_command` |
//! | `server` | Unity Catalog's REST API, in the module `server` |
//! | `postgres` | a catalog in PostgreSQL |
//! | `cluster` | copies on Ballista, in the module `cluster` |
//! | `hive`, `glue` | foreign catalogs in a Hive Metastore, or in AWS Glue |
//! | `compression` | compressed CSV and JSON files |
//!
//! # The code
//!
//! This crate is the SQL front end. `session` takes a statement's text, `sql` parses it, `plan` resolves its names into a
//! request, and `exec` runs that as a DataFusion operator. Queries read tables through `provider`. The work itself is
//! done by `lakeshift-core`, which does not know DataFusion.

#![warn(missing_docs)]

#[cfg(feature = "shell")]
mod cli;
#[cfg(feature = "cluster")]
pub mod cluster;
mod error;
mod exec;
mod plan;
mod provider;
#[cfg(feature = "server")]
pub mod server;
mod session;
mod spark;
mod sql;
mod warehouse;

/// The version of DataFusion that lakeshift extends. It re-exports `arrow` and `object_store` in turn.
pub use datafusion;
pub use lakeshift_core::copy::Progress;
pub use lakeshift_core::operations::upkeep::MaintenanceOperation;

#[cfg(feature = "shell")]
pub use self::cli::run_command;
pub use self::error::{Error, ErrorClass, Position, Result};
pub use self::session::{
    CloneCall, CloneReport, MoveCall, MoveReport, SessionExt, TimeZone, limited_session, reported_failure,
};
pub use self::sql::{Parameters, Script};
pub use self::warehouse::{MaintenanceAction, MaintenanceOutcome, Warehouse, WarehouseBuilder};
