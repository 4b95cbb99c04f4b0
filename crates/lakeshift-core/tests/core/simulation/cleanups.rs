//! Our statements that delete files, or let others delete them: `VACUUM`, `DROP`, `UNDROP` and upkeep.

use lakeshift_core::catalog::{TableEntry, TableKind, Window};
use lakeshift_core::clock::Millis;
use lakeshift_core::error::{ErrorClass, Result};
use lakeshift_core::operations::vacuum::Retain;
use lakeshift_core::table::Table;

use super::model::{Dropped, Effect, Name, Spans};
use super::operations::{full_name, open, plan};
use super::process::Process;

/// `span` is the table's own retention if absent.
pub(super) async fn vacuum(process: &Process, name: Name, span: Option<Millis>) -> Result<()> {
    process.state().log(format!("{}   retain {span:?}", process.link.name));
    process.declare(name, Effect::Upkeep);
    vacuum_table(process, name, open(process, name).await?, span).await
}

pub(super) async fn vacuum_table(
    process: &Process,
    name: Name,
    table: Table,
    span: Option<Millis>,
) -> Result<()> {
    if let Some(span) = span {
        let mut state = process.state();
        let (cutoff, table) = (state.now - span, state.model.names[name]);
        let until = &mut state.model.tables[table].ledger.given_up_until;
        *until = cutoff.max(*until);
    }
    if process.warehouse.vacuum(table, Retain { span, checked: false, history_through: None }).await?.files
        > 0
    {
        process.state().trace.count("vacuum: deleted files");
    }
    Ok(())
}

pub(super) async fn drop_table(process: &Process, name: Name, force: bool) -> Result<()> {
    // The model knows one table by each name, and a `CREATE OR REPLACE` that is under way would make a second.
    if process.state().model.is_being_made(name) {
        return Ok(());
    }
    process.declare(name, Effect::Naming);
    let (table, began) = {
        let state = process.state();
        (state.model.names[name], state.now)
    };
    let before = process.state().model.clones_of(table);
    let entry = plan(process, name).await?;
    let dropped = process.warehouse.drop_table(&entry, force).await;

    let mut state = process.state();
    let model = &state.model;
    let outside = model.table_at(&super::outsider::clone_root());
    let mut throughout = model.clones_of(table);
    // A drop deletes nothing, and asks only its own catalog.
    let counts = |clone| {
        !model.was_nameless(clone, began) && !model.is_gone(clone, state.now) && Some(clone) != outside
    };
    throughout.retain(|clone| before.contains(clone) && counts(clone.0));
    match &dropped {
        Ok(()) if !force && !throughout.is_empty() => {
            state.check(Err(format!("{name} was dropped under its clones {throughout:?}")))
        }
        Ok(()) if !throughout.is_empty() => state.trace.count("drop: forced under a clone"),
        Err(error) if error.class() == ErrorClass::HasClones && !force => {
            // A clone that was changed meanwhile may have read the table at any moment.
            let changed = model
                .tables
                .iter()
                .any(|table| table.versions.last().is_some_and(|last| last.landed >= began));
            if changed || !before.is_empty() {
                state.model.statements[process.link.statement()].refusals.push(error.class().name());
            }
        }
        _ => {}
    }
    dropped
}

pub(super) async fn undrop(process: &Process, name: Name) -> Result<()> {
    process.declare(name, Effect::Naming);
    process.allow(&["DELTA_TABLE_ALREADY_EXISTS"]);
    let directory = process.link.unobserved(process.warehouse.catalog.directory()).await.unwrap();
    let table = process.state().model.names[name];
    let is_it = |entry: &TableEntry| process.state().model.table_at(&entry.location) == Some(table);
    let (entry, at) =
        directory.dropped.iter().find(|(entry, _)| is_it(entry)).ok_or(full_name(name).not_found())?;
    let undropped = process.warehouse.undrop_table(entry, *at).await;
    let mut state = process.state();
    // Only a late one may be refused, or one that a rival has overtaken.
    if let Err(error) = &undropped
        && error.class() == ErrorClass::TableNotFound
        && state.model.tables[table].dropped.is_some_and(|dropped| dropped.at == *at)
        && !error.message().contains("no dropped table")
        && !state.model.is_past_undrop(table, state.now)
    {
        state.check(Err(format!("{name} cannot be brought back within its window: {error}")));
    }
    undropped
}

/// Tells the model whether a table has a name, after a statement that may have changed that, however it ended.
pub(super) async fn observe_name(process: &Process, name: Name) {
    let directory = process.link.unobserved(process.warehouse.catalog.directory()).await.unwrap();
    let mut state = process.state();
    let (table, now) = (state.model.names[name], state.now);
    let is_it = |entry: &TableEntry| state.model.table_at(&entry.location) == Some(table);
    if let Some((entry, at)) = directory.dropped.iter().find(|(entry, _)| is_it(entry)) {
        let (history, is_managed) = (&mut state.model.tables[table], entry.kind == TableKind::Managed);
        let last_commit = history.versions.last().filter(|_| is_managed).map_or(0, |last| last.landed);
        let known = history.dropped.filter(|known| known.at == *at);
        history.dropped = known.or(Some(Dropped { at: *at, window_start: last_commit.max(*at), is_managed }));
    } else if directory.tables.iter().any(is_it) {
        state.model.tables[table].dropped = None;
        let whole = state.model.check_whole(table);
        state.check(whole);
    } else if !state.model.is_past_undrop(table, now) {
        state.check(Err(format!("the catalog has forgotten {name} within its window")));
    }
}

/// Tells the model which new tables have got names, however their statements ended.
pub(super) async fn observe_published(process: &Process) {
    let tables = process.link.unobserved(process.warehouse.catalog.tables()).await.unwrap();
    let mut state = process.state();
    for entry in tables {
        if let Some(table) = state.model.table_at(&entry.location)
            && !std::mem::replace(&mut state.model.tables[table].is_published, true)
        {
            let whole = state.model.check_whole(table);
            state.check(whole);
        }
    }
}

pub(super) async fn maintain(process: &Process) -> Result<()> {
    process.amend(|statement| statement.effect = Effect::Upkeep);
    let actions = process.warehouse.upkeep::<lakeshift_core::error::Error>(false).await?;
    let mut state = process.state();
    for action in actions {
        let (operation, statement) = (action.operation.name(), process.link.statement());
        state.log(format!(
            "{}   {operation} of {}: {}",
            process.link.name,
            action.table,
            action.outcome.name()
        ));
        state.trace.count(format!("upkeep: {operation} {}", action.outcome.name()));
        if let Some(error) = action.outcome.error().filter(|error| !state.model.explains(statement, error)) {
            state.check(Err(format!("nothing explains that {operation} ended with {error}")));
        }
    }
    Ok(())
}

/// Gives the catalog and the model the same windows.
pub(super) async fn set_windows(process: &Process, rollback: Millis, undrop: Millis) {
    let windows = [(Window::Rollback, rollback), (Window::RolledBack, rollback), (Window::Undrop, undrop)];
    process.link.unobserved(process.warehouse.catalog.set_windows(&windows)).await.unwrap();
    let spans = &mut process.state().model.spans;
    *spans = Spans { rollback, undrop, ..*spans };
}
