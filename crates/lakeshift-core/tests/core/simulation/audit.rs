//! Compares what the core reads with the model.

use std::collections::hash_map::{Entry, HashMap};

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use lakeshift_core::clock::Millis;
use lakeshift_core::delta::{Access, Add, DataFile, Output, Snapshot};
use lakeshift_core::error::{ErrorClass, Result};
use lakeshift_core::storage::Digest;
use lakeshift_core::table::{AsOf, Table};

use super::model::{Contents, Effect, Name};
use super::operations::{self, LABEL};
use super::process::Process;

/// The rows of the files that one statement has read from one table.
#[derive(Default)]
pub(super) struct RowsByFile(HashMap<Digest, Vec<i64>>);

impl RowsByFile {
    pub async fn of(&mut self, snapshot: &Snapshot) -> Result<(Vec<Add>, Vec<i64>)> {
        let schema = snapshot.definition.schema()?;
        let (mut replay, mut files, mut rows) = (snapshot.files(), Vec::new(), Vec::new());
        while let Some(adds) = replay.next().await? {
            files.extend(adds);
        }
        for add in &files {
            if let Entry::Vacant(unread) = self.0.entry(add.key()) {
                let file = DataFile::open(&snapshot.log, add, schema.mapping).await?;
                let ids = unread.insert(ids(file, &[Output::Column(schema.columns[0].clone())]).await?);
                if let Some(partition) = add.partition_values.get("p") {
                    assert!(
                        ids.iter().all(|id| partition.as_deref() == Some(operations::partition_of(*id))),
                        "{add:?}"
                    );
                }
            }
            rows.extend(&self.0[&add.key()]);
        }
        rows.sort_unstable();
        Ok((files, rows))
    }
}

/// The first of `outputs` in a file's live rows.
pub(super) async fn ids(file: DataFile, outputs: &[Output]) -> Result<Vec<i64>> {
    let batches: Vec<_> = file.read_all(outputs)?.try_collect().await?;
    Ok(batches
        .iter()
        .flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values())
        .copied()
        .collect())
}

/// A reader sees every commit that landed before it began.
pub(super) fn check_fresh(process: &Process, name: Name, snapshot: &Snapshot, began: Millis) {
    let mut state = process.state();
    let history = &state.model.tables[state.model.names[name]];
    let (floor, fenced) = (history.floor(began), history.open_location().is_none());
    if snapshot.version < floor {
        state.check(Err(format!(
            "a reader of {name} got version {}, and {floor} was there",
            snapshot.version
        )));
    }
    if fenced {
        state.trace.count("move: a reader met a fence");
    }
}

pub(super) async fn check_contents(
    process: &Process,
    name: Name,
    snapshot: &Snapshot,
    rows: &mut RowsByFile,
) -> Result<()> {
    let labels = snapshot.properties().keys().filter(|key| key.starts_with(LABEL)).cloned().collect();
    let (found, version) = (Contents { rows: rows.of(snapshot).await?.1, labels }, snapshot.version);
    let mut state = process.state();
    let expected = state.model.tables[state.model.names[name]].versions[version as usize].contents.clone();
    if found != expected {
        state.check(Err(format!("version {version} of {name} reads as {found:?}, not {expected:?}")));
    }
    Ok(())
}

/// Every version keeps its time, wherever the table goes.
pub(super) async fn check_times(process: &Process, name: Name, snapshot: &Snapshot) -> Result<()> {
    let entries = snapshot.history(&snapshot.log.list().await?, usize::MAX).await?;
    let mut state = process.state();
    let table = state.model.names[name];
    for version in state.model.tables[table].retained_from..=snapshot.version {
        let found = entries.iter().find(|entry| entry.version == version).map(|entry| entry.time);
        let expected = &mut state.model.tables[table].versions[version as usize].time;
        *expected = expected.or(found);
        if found.is_none() || found != *expected {
            let violation = format!("version {version} of {name} has the time {found:?}, not {expected:?}");
            state.check(Err(violation));
        }
    }
    Ok(())
}

/// Checks every table that has a name, with no delay and no fault: its newest version, or all that are retained.
pub(super) async fn audit(process: &Process, every_version: bool) {
    let names: Vec<_> = process.state().model.names.keys().copied().collect();
    for name in names {
        if process.state().model.table(name).dropped.is_some() {
            continue;
        }
        process.must("audit", process.link.unobserved(audit_table(process, name, every_version))).await;
    }
    process.must("audit", process.link.unobserved(super::copies::audit_others(process))).await;
    process.must("audit", process.link.unobserved(super::replicas::audit(process))).await;
}

async fn audit_table(process: &Process, name: Name, every_version: bool) -> Result<()> {
    process.declare(name, Effect::Nothing);
    let table = operations::open(process, name).await?;
    check_fresh(process, name, &table.snapshot, Millis::MAX);
    check_times(process, name, &table.snapshot).await?;
    check_locations(process, name).await?;
    let newest = table.snapshot.version;
    let retained_from = {
        let model = &process.state().model;
        model.tables[model.names[name]].retained_from
    };
    let mut rows = RowsByFile::default();
    for version in if every_version { retained_from } else { newest }..=newest {
        let snapshot = table.as_of(Some(AsOf::Version(version)), Access::Read).await?;
        if let Err(error) = check_contents(process, name, &snapshot, &mut rows).await {
            // Another engine's VACUUM spares what its own table reads now, and knows nothing of shallow clones.
            let (model, message) = (&process.state().model, error.message());
            let spared = version == newest && message.contains(&format!("{}/", snapshot.root()));
            let lost = !spared && model.names_any(message, |table| &table.lost);
            // The ledger has checked that each delete of ours hit only versions that were given up.
            let given_up = version < newest && model.names_any(message, |table| &table.vacuumed);
            if !lost && !given_up {
                return Err(error.note(format_args!("That is in version {version} of {name}.")));
            }
        }
    }
    Ok(())
}

/// By its path, each location that the table has left is refused, and the open one is not.
async fn check_locations(process: &Process, name: Name) -> Result<()> {
    let locations = {
        let model = &process.state().model;
        model.tables[model.names[name]].locations()
    };
    for (root, open) in locations {
        match (Table::at_path(Snapshot::require(&process.warehouse.log(&root)).await?), open) {
            (Ok(_), true) => {}
            (Ok(_), false) => {
                process.state().check(Err(format!("{root} is open, though {name} has left it")))
            }
            (Err(error), false) if error.class() == ErrorClass::TableMoved => {}
            (Err(error), _) => return Err(error),
        }
    }
    Ok(())
}
