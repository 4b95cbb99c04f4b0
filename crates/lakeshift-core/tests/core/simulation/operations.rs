//! Our statements, on tables by name.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use futures::StreamExt;
use lakeshift_core::catalog::{SchemaName, TableEntry, TableKind, TableName};
use lakeshift_core::delta::schema::{DataType, StructField, struct_of};
use lakeshift_core::delta::{Access, Direction, Version};
use lakeshift_core::error::{ErrorClass, Result};
use lakeshift_core::operations::alter::Alteration;
use lakeshift_core::operations::clone::{CloneRequest, CloneSource, Depth};
use lakeshift_core::operations::insert::{InsertMode, Partitions};
use lakeshift_core::operations::moves::MoveRequest;
use lakeshift_core::operations::table_spec::TableSpec;
use lakeshift_core::operations::target::{CreateMode, Target};
use lakeshift_core::storage::Location;
use lakeshift_core::table::{AsOf, Table, TableRef};

use super::audit;
use super::model::{Contents, Effect, Name};
use super::process::Process;

/// What the keys of the properties that the model follows start with.
pub(super) const LABEL: &str = "label.";

pub(super) fn full_name(name: Name) -> TableName {
    SchemaName::default().table(name)
}

/// A log and a folder spell both otherwise.
pub(super) fn partition_of(row: i64) -> &'static str {
    ["a b:c", "é&+"][(row / 2 % 2) as usize]
}

pub(super) fn batch(process: &Process, rows: Vec<i64>) -> RecordBatch {
    let partitions = StringArray::from_iter_values(rows.iter().copied().map(partition_of));
    let partitions = process.state().model.is_partitioned.then(|| ("p", Arc::new(partitions) as ArrayRef));
    let ids = ("id", Arc::new(Int64Array::from(rows)) as ArrayRef);
    RecordBatch::try_from_iter([ids].into_iter().chain(partitions)).unwrap()
}

pub(super) fn change(change: impl Fn(&mut Contents) + Send + 'static) -> Effect {
    Effect::Change(Box::new(change))
}

/// Stands in for planning, which resolves a name once. It makes no simulated call.
pub(super) async fn plan(process: &Process, name: Name) -> Result<TableEntry> {
    let tables = process.link.unobserved(process.warehouse.catalog.tables()).await.unwrap();
    let model = &process.state().model;
    let is_it = |entry: &TableEntry| model.table_at(&entry.location) == Some(model.names[name]);
    tables.into_iter().find(is_it).ok_or_else(|| full_name(name).not_found())
}

pub(super) async fn open(process: &Process, name: Name) -> Result<Table> {
    let table = Table::reopen(&process.warehouse, &plan(process, name).await?).await?;
    let mut state = process.state();
    let resolved = state.model.resolve(name, table.snapshot.root());
    state.check(resolved.map(drop));
    Ok(table)
}

/// What the catalog says, found out without a simulated call. A dropped table has no kind.
pub(super) async fn kind(process: &Process, name: Name) -> Option<TableKind> {
    plan(process, name).await.ok().map(|entry| entry.kind)
}

/// Gives a table a name that another has had, or may get.
pub(super) async fn rename(process: &Process, name: Name) -> Result<()> {
    // A `CREATE OR REPLACE` that is under way would make a second table for this name of the model's.
    if process.state().model.is_being_made(name) {
        return Ok(());
    }
    process.declare(name, Effect::Nothing);
    process.allow(&["DELTA_TABLE_ALREADY_EXISTS"]);
    let entry = plan(process, name).await?;
    let taken = process.link.unobserved(process.warehouse.catalog.tables()).await.unwrap();
    let to = {
        let mut state = process.state();
        let mut names: Vec<_> = state.model.names.keys().copied().chain(["spare"]).collect();
        // Mostly one that is free, as after a drop or an earlier rename.
        if state.chance(0.8) {
            names.retain(|name| *name == "spare" || taken.iter().all(|table| table.name != full_name(name)));
        }
        state.pick(&names)
    };
    process.state().log(format!("{}   from {} to {to}", process.link.name, entry.name));
    process.warehouse.catalog.rename(&entry, &full_name(to)).await?;
    if to != name && to != "spare" {
        process.state().trace.count("rename: took another table's name");
    }
    Ok(())
}

/// Makes an external table, or registers the one that is there.
pub(super) async fn create(
    process: &Process,
    name: Name,
    location: Location,
    properties: Option<Vec<(String, String)>>,
) -> Result<()> {
    process.declare(name, if properties.is_some() { change(|_| {}) } else { Effect::Nothing });
    let partition =
        (process.state().model.is_partitioned).then(|| StructField::nullable("p", DataType::STRING));
    let partition_columns = partition.iter().map(|column| column.name.clone()).collect();
    let columns =
        struct_of([StructField::nullable("id", DataType::LONG)].into_iter().chain(partition).collect())?;
    let spec = TableSpec {
        columns: properties.is_some().then_some(columns),
        partition_columns,
        clustering_columns: Vec::new(),
        comment: None,
        properties: properties.unwrap_or_default(),
    };
    let target = Target {
        location: Some(location),
        ..Target::new(TableRef::Name(full_name(name)), CreateMode::Create)
    };
    process.warehouse.create_table(&target, &spec, None, Vec::new()).await?;
    adopt(process, name).await;
    Ok(())
}

/// Tells the model which table a statement that has succeeded has given a name to. It makes no simulated call.
async fn adopt(process: &Process, name: Name) {
    let entry = process.link.unobserved(Table::entry(&process.warehouse, &full_name(name))).await;
    let mut state = process.state();
    let resolved =
        entry.map_err(|error| error.to_string()).and_then(|entry| state.model.resolve(name, &entry.location));
    let statement = &mut state.model.statements[process.link.statement()];
    statement.table = resolved.clone().ok();
    state.check(resolved.map(drop));
}

pub(super) async fn append(process: &Process, name: Name) -> Result<()> {
    let rows = two_rows(process);
    process.declare(name, change(move |table| table.rows.extend(rows)));
    insert(process, name, InsertMode::Append { blind: true }, rows).await
}

pub(super) async fn overwrite(process: &Process, name: Name) -> Result<()> {
    let rows = two_rows(process);
    process.declare(name, change(move |table| table.rows = rows.into()));
    insert(
        process,
        name,
        InsertMode::Overwrite { partitions: Partitions::Static(Vec::new()), reads_table: false },
        rows,
    )
    .await
}

/// So that a change of one row leaves part of a file.
fn two_rows(process: &Process) -> [i64; 2] {
    let first = process.state().model.new_row();
    [first, first + 1]
}

async fn insert(process: &Process, name: Name, mode: InsertMode, rows: [i64; 2]) -> Result<()> {
    let rows = futures::stream::iter([Ok(batch(process, rows.into()))]).boxed();
    let table = open(process, name).await?;
    let root = table.snapshot.root().clone();
    process.warehouse.insert(table, mode, rows, &Default::default()).await?;
    let mut state = process.state();
    if state.model.tables[state.model.names[name]].open_location() != Some(root) {
        state.trace.count("move: a write began before the fence and ended after it");
    }
    Ok(())
}

pub(super) async fn set_property(process: &Process, name: Name) -> Result<()> {
    let key = format!("{LABEL}{}", process.state().model.new_row());
    let alteration = Alteration::SetProperties(vec![(key.clone(), "set".into())]);
    process.declare(name, change(move |table| _ = table.labels.insert(key.clone())));
    process.warehouse.alter(open(process, name).await?, &alteration).await
}

/// Reads the newest version, or an old one.
pub(super) async fn read(process: &Process, name: Name, version: Option<Version>) -> Result<()> {
    process.declare(name, Effect::Nothing);
    process.amend(|statement| statement.version = version);
    let began = process.state().now;
    let table = open(process, name).await?;
    audit::check_fresh(process, name, &table.snapshot, began);
    let snapshot = table.as_of(version.map(AsOf::Version), Access::Read).await?;
    audit::check_contents(process, name, &snapshot, &mut audit::RowsByFile::default()).await
}

pub(super) async fn history(process: &Process, name: Name) -> Result<()> {
    process.declare(name, Effect::Nothing);
    audit::check_times(process, name, &open(process, name).await?.snapshot).await
}

/// `CREATE OR REPLACE TABLE target CLONE source`. Once a name has meant a table it is only replaced, never made again.
pub(super) async fn clone(
    process: &Process,
    (source, version): (Name, Option<Version>),
    target: Name,
    depth: Depth,
) -> Result<()> {
    let effect = Effect::CopyOf { source: process.state().model.names[source] };
    process.state().log(format!("{}   from {source} at {version:?}, {depth:?}", process.link.name));
    process.declare(target, effect);
    process.amend(|statement| statement.version = version);
    let is_new = !process.state().model.names.contains_key(target);
    let source = plan(process, source).await?;
    let replaced = match is_new {
        true => Target::new(TableRef::Name(full_name(target)), CreateMode::CreateOrReplace),
        false => {
            let entry = plan(process, target)
                .await
                .map_err(|_| ErrorClass::CannotReplaceMissingTable.error("It is dropped."))?;
            Target {
                resolved: Some(entry.clone()),
                ..Target::new(TableRef::Name(entry.name), CreateMode::Replace)
            }
        }
    };
    let request = CloneRequest {
        source: CloneSource::Delta(TableRef::Name(source.name.clone()), version.map(AsOf::Version)),
        resolved_source: Some(source),
        target: replaced,
        depth,
        with_history: false,
        force: true,
        properties: Vec::new(),
    };
    process.warehouse.clone_table(&request).await?;
    if is_new {
        adopt(process, target).await;
    }
    Ok(())
}

pub(super) async fn move_table(process: &Process, name: Name, direction: Direction) -> Result<()> {
    process.declare(name, Effect::Move);
    process.allow(&["CONCURRENT_MOVE", "CONCURRENT_CANCEL", "CANCELLED"]);
    let request = MoveRequest {
        table: plan(process, name).await?,
        direction,
        truncates_uniform: false,
        force: false,
        copies: false,
    };
    let moved = process.warehouse.move_files(&request).await?;
    let mut state = process.state();
    let opened = state.model.tables[state.model.names[name]].locations();
    let managed = process.warehouse.catalog.managed_root().contains(&moved.location);
    if opened.iter().all(|(root, _)| *root != moved.location)
        || managed != (direction == Direction::ToManaged)
    {
        state.check(Err(format!(
            "{} claims to have put {name} at {}",
            direction.operation(),
            moved.location
        )));
    }
    Ok(())
}

pub(super) async fn cancel(process: &Process, name: Name) -> Result<()> {
    process.declare(name, Effect::Move);
    process.allow(&["NO_ACTIVE_MOVE", "ALREADY_FENCED", "CONCURRENT_CANCEL"]);
    let cancelled = process.warehouse.cancel_move(&plan(process, name).await?).await?;
    let mut state = process.state();
    state.trace.count(format!("move: {} cancelled", cancelled.direction.operation()));
    let sealed = state.model.seal(&cancelled.id, false);
    state.check(sealed);
    Ok(())
}
