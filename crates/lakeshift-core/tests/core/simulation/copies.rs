//! Our statements that detach a clone and clone a schema.

use std::collections::BTreeMap;

use lakeshift_core::catalog::{SchemaEntry, SchemaName};
use lakeshift_core::error::Result;
use lakeshift_core::operations::clone::Depth;
use lakeshift_core::operations::clone::catalog::SchemaClones;
use lakeshift_core::operations::clone::schema::{Members, Outcome, SchemaClone};
use lakeshift_core::table::{Table, TableRef};

use super::audit::RowsByFile;
use super::model::{Effect, Name};
use super::operations::{change, open, plan};
use super::process::Process;

pub(super) async fn detach(process: &Process, name: Name) -> Result<()> {
    process.declare(name, change(|_| {}));
    process.warehouse.detach(open(process, name).await?).await?;
    let mut state = process.state();
    let table = state.model.table(name);
    let commit = state.model.statements[process.link.statement()].commit;
    if commit.is_some_and(|(_, version)| version as usize + 1 == table.versions.len()) {
        let borrowed = table.ledger.live_files().find(|file| !table.has_held(file));
        state.trace.count("detach: copied files");
        state.check(
            borrowed.map_or(Ok(()), |file| Err(format!("{name} was detached, and still reads {file}"))),
        );
    }
    Ok(())
}

/// Clones these tables into the schema `env`, which has all of them or does not exist, however the statement ends.
pub(super) async fn clone_schema(process: &Process, names: Vec<Name>, depth: Depth) -> Result<()> {
    process.allow(&["SCHEMA_ALREADY_EXISTS"]);
    let (warehouse, name) = (&process.warehouse, SchemaName::new("main", "env"));
    let directory = process.link.unobserved(warehouse.catalog.directory()).await.unwrap();
    let (mut tables, mut sources) = (Vec::new(), BTreeMap::new());
    for name in names {
        if let Ok(entry) = plan(process, name).await {
            sources.insert(entry.name.to_string(), process.state().model.names[name]);
            tables.push(entry);
        }
    }
    process.amend(|statement| statement.effect = Effect::Copies(sources.clone()));
    // The model follows no drop that a statement makes on the side, so nothing counts as obsolete.
    let replaced = directory.schema(&name).is_ok().then(Members::default);
    let target = SchemaEntry {
        name,
        managed_location: None,
        comment: None,
        owner: warehouse.user.clone(),
        created_at: warehouse.now(),
    };
    let (source, members) = (SchemaName::default(), Members { tables, views: Vec::new() });
    let request = SchemaClone {
        source,
        target,
        members,
        replaced,
        depth,
        time: None,
        force: false,
        with_history: false,
        copies_grants: false,
        source_views: Vec::new(),
    };
    let request = SchemaClones { schemas: vec![request], ..SchemaClones::default() };
    for (table, outcome) in process.warehouse.clone_schemas(&request).await? {
        let Outcome::Cloned(metrics) = outcome else { unreachable!() };
        let entry = process.link.unobserved(Table::entry(warehouse, &table)).await.unwrap();
        let mut state = process.state();
        let (source, clone) = (
            &state.model.tables[sources[&request.schemas[0].source.table(&table.table).to_string()]],
            state.model.table_at(&entry.location),
        );
        let wanted = &source.versions[metrics.source_version as usize].contents;
        let is_there = clone.is_some_and(|clone| {
            state.model.tables[clone].versions.iter().any(|new| new.contents == *wanted)
        });
        state.check(if is_there {
            Ok(())
        } else {
            Err(format!("{table} is not the version that was reported"))
        });
    }
    Ok(())
}

/// The tables of `env` and the other catalog's clone are whole, and have what their commits were declared to bring.
pub(super) async fn audit_others(process: &Process) -> Result<()> {
    process.amend(|statement| statement.effect = Effect::Nothing);
    let warehouse = &process.warehouse;
    let mut tables =
        Vec::from_iter(Table::find(warehouse, &TableRef::Path(super::outsider::clone_root())).await?);
    for entry in
        warehouse.catalog.tables().await?.into_iter().filter(|table| table.name.schema.schema == "env")
    {
        tables.push(Table::read(warehouse, entry).await?);
    }
    for table in tables {
        match RowsByFile::default().of(&table.snapshot).await {
            Err(error) if process.state().model.names_any(error.message(), |table| &table.lost) => {}
            found => {
                let (rows, mut state) = (found?.1, process.state());
                let model = &state.model.tables[state.model.table_at(table.snapshot.root()).unwrap()];
                let is_right = model.versions[table.snapshot.version as usize].contents.rows == rows;
                state.check(if is_right { Ok(()) } else { Err(format!("{table} reads as {rows:?}")) });
            }
        }
    }
    Ok(())
}
