//! Our statements that change rows or go back to an old version.

use lakeshift_core::operations::change_rows::ChangeKind;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use futures::StreamExt;
use lakeshift_core::delta::{Add, DataFile, Output, Snapshot, Version};
use lakeshift_core::error::Result;
use lakeshift_core::operations::change_rows::{Change, Fate, Scanned};
use lakeshift_core::table::AsOf;
use serde_json::Value;

use super::model::{Contents, Effect, Name};
use super::operations::{batch, change, open};
use super::process::Process;

/// A statement about the row with one id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dml {
    Delete,
    /// Gives the row a new id.
    Update,
    /// The same, or inserts the new id if the row is not there.
    Merge,
}

pub(super) async fn change_row(process: &Process, name: Name, dml: Dml) -> Result<()> {
    let (old, new) = {
        let mut state = process.state();
        // One of the last two versions, so that the row may be gone.
        let versions = state.model.table(name).versions.iter().rev().take(2);
        let rows: Vec<_> = versions.flat_map(|version| version.contents.rows.clone()).collect();
        let old = if rows.is_empty() { 0 } else { state.pick(&rows) };
        (old, state.model.new_row())
    };
    let effect = move |table: &mut Contents| {
        let matched =
            table.rows.iter().position(|row| *row == old).map(|index| table.rows.remove(index)).is_some();
        table.rows.extend((dml == Dml::Merge || (matched && dml == Dml::Update)).then_some(new));
    };
    process.declare(name, change(effect));
    let (table, scanned) = (open(process, name).await?, Arc::new(Scanned::default()));
    let (fate, (file, position)) = match (find(&table.snapshot, old, &scanned).await?, dml) {
        (Some(place), Dml::Delete) => (Some(Fate::Delete), place),
        (Some(place), _) => (Some(Fate::Update), place),
        (None, _) => ((dml == Dml::Merge).then_some(Fate::Insert), (0, 0)),
    };
    let rows = fate.map(|fate| {
        let values =
            if dml == Dml::Delete { Vec::new() } else { batch(process, vec![new]).columns().to_vec() };
        let about =
            [fate as i64, file, position, 0].map(|value| Arc::new(Int64Array::from(vec![value])) as ArrayRef);
        Ok(RecordBatch::try_from_iter(values.into_iter().chain(about).map(|column| ("id", column)))?)
    });
    let kind = match dml {
        Dml::Delete => ChangeKind::Delete,
        Dml::Update => ChangeKind::Update,
        Dml::Merge => ChangeKind::Merge,
    };
    let request = Change {
        kind,
        predicate: None,
        removes_rows: true,
        reads_table: false,
        scanned,
        evolved: None,
        marks: Default::default(),
    };
    process.warehouse.change(table, request, futures::stream::iter(rows).boxed()).await.map(drop)
}

/// Stands in for the query: it skips files by their statistics, and gives a row's file number and position.
async fn find(table: &Snapshot, id: i64, scanned: &Scanned) -> Result<Option<(i64, i64)>> {
    let could_match = move |add: &Add| {
        let stats: Value = serde_json::from_str(add.stats.as_deref().unwrap()).unwrap();
        let [least, most] = ["minValues", "maxValues"].map(|bound| stats[bound]["id"].as_i64().unwrap());
        (least..=most).contains(&id)
    };
    let (mut files, mut live) = (Vec::new(), table.files());
    while let Some(adds) = live.next().await? {
        files.extend(adds.into_iter().filter(could_match));
    }
    let numbers = scanned.record(&files, Box::new(move |add| Ok(could_match(add))));
    let schema = table.definition.schema()?;
    for (add, number) in files.iter().zip(numbers) {
        let file = DataFile::open(&table.log, add, schema.mapping).await?;
        let positions: Vec<_> = (0..file.row_count()).filter(|row| !file.deleted().contains(*row)).collect();
        let ids = super::audit::ids(file, &[Output::Column(schema.columns[0].clone())]).await?;
        if let Some(index) = ids.iter().position(|found| *found == id) {
            return Ok(Some((number, positions[index] as i64)));
        }
    }
    Ok(None)
}

pub(super) async fn truncate(process: &Process, name: Name) -> Result<()> {
    process.declare(name, change(|table| table.rows.clear()));
    process.warehouse.delete_all(open(process, name).await?, ChangeKind::Truncate).await.map(drop)
}

pub(super) async fn restore(process: &Process, name: Name, version: Version) -> Result<()> {
    let source = process.state().model.names[name];
    process.state().log(format!("{}   to version {version}", process.link.name));
    process.declare(name, Effect::CopyOf { source });
    process.amend(|statement| statement.version = Some(version));
    process.warehouse.restore(open(process, name).await?, AsOf::Version(version)).await.map(drop)
}
