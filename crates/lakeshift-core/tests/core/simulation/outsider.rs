//! Our statements as they run with a second catalog, which knows the tables only by their paths.

use lakeshift_core::clock::Millis;
use lakeshift_core::delta::Version;
use lakeshift_core::error::Result;
use lakeshift_core::operations::clone::{CloneRequest, CloneSource, Depth};
use lakeshift_core::operations::target::{CreateMode, Target};
use lakeshift_core::storage::Location;
use lakeshift_core::table::{AsOf, Table, TableRef};

use super::cleanups::vacuum_table;
use super::model::{Effect, Name};
use super::operations::full_name;
use super::process::{BUCKETS, Process};

/// Where its one shallow clone is.
pub(super) fn clone_root() -> Location {
    Location::parse(BUCKETS[1]).unwrap().child("outside")
}

/// Where the table is at this moment. It may have moved by the time that the statement gets there.
fn path_of(process: &Process, name: Name) -> Result<TableRef> {
    process.allow(&["DELTA_TABLE_MOVED"]);
    let state = process.state();
    let table = state.model.table(name);
    // Upkeep may be deleting its log.
    if table.dropped.is_some() {
        return Err(full_name(name).not_found());
    }
    Ok(TableRef::Path(table.open_location().unwrap_or_else(|| table.locations().remove(0).0)))
}

pub(super) async fn vacuum(process: &Process, name: Name, span: Option<Millis>) -> Result<()> {
    process.declare(name, Effect::Upkeep);
    let table = Table::open(&process.warehouse, &path_of(process, name)?).await?;
    vacuum_table(process, name, table, span).await
}

pub(super) async fn clone(process: &Process, (name, version): (Name, Option<Version>)) -> Result<()> {
    let source = process.state().model.names[name];
    process.state().log(format!("{}   from {name} at {version:?}", process.link.name));
    process.declare("outside", Effect::CopyOf { source });
    process.amend(|statement| statement.version = version);
    let request = CloneRequest {
        source: CloneSource::Delta(path_of(process, name)?, version.map(AsOf::Version)),
        resolved_source: None,
        target: Target::new(TableRef::Path(clone_root()), CreateMode::CreateOrReplace),
        depth: Depth::Shallow,
        with_history: false,
        force: false,
        properties: Vec::new(),
    };
    process.warehouse.clone_table(&request).await.map(drop)
}
