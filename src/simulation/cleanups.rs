//! Our statements that delete files, or let others delete them: `VACUUM`, `DROP`, `UNDROP` and upkeep.

use super::model::{Effect, Name, Spans};
use super::operations::{full_name, open};
use super::process::Process;
use crate::catalog::Window;
use crate::clock::Millis;
use crate::error::{ErrorClass, Result};
use crate::table::Table;
use crate::warehouse::vacuum::Retain;

/// `span` is the table's own retention if absent.
pub(super) async fn vacuum(process: &Process, name: Name, span: Option<Millis>) -> Result<()> {
    process.state().log(format!("{}   retain {span:?}", process.link.name));
    process.declare(name, Effect::Upkeep);
    let table = open(process, name).await?;
    if let Some(span) = span {
        let mut state = process.state();
        let (cutoff, table) = (state.now - span, state.model.names[name]);
        let until = &mut state.model.tables[table].ledger.given_up_until;
        *until = cutoff.max(*until);
    }
    if process.warehouse.vacuum(table, Retain { span, checked: false }).await?.files > 0 {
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
    let (table, began) = (process.state().model.names[name], process.lake().now());
    let before = process.state().model.clones_of(table);
    let entry = Table::entry(process.lake(), &full_name(name)).await?;
    let dropped = process.warehouse.drop_table(&entry, force).await;

    let mut state = process.state();
    let model = &state.model;
    let mut throughout = model.clones_of(table);
    throughout.retain(|clone| before.contains(clone) && !model.was_nameless(clone.0, began));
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
    let lake = process.lake();
    let undropped = lake.catalog.undrop_table(&full_name(name), lake.now()).await;
    let mut state = process.state();
    // A late one is the only kind that may find no table.
    let (table, now) = (state.model.names[name], state.now);
    if undropped.as_ref().is_err_and(|error| error.class() == ErrorClass::TableNotFound)
        && !state.model.is_gone(table, now)
    {
        state.check(Err(format!("{name} cannot be brought back within its window: {undropped:?}")));
    }
    undropped
}

/// Tells the model whether a table has its name, after a statement that may have changed that, however it ended.
pub(super) async fn observe_name(process: &Process, name: Name) {
    let directory = process.link.unobserved(process.lake().catalog.directory()).await.unwrap();
    let mut state = process.state();
    let table = state.model.names[name];
    if let Some((_, at)) = directory.dropped.iter().find(|(entry, _)| entry.name == full_name(name)) {
        state.model.tables[table].dropped_at = Some(*at);
    } else if directory.find(&full_name(name)).is_some() {
        state.model.tables[table].dropped_at = None;
        let whole = state.model.check_whole(table);
        state.check(whole);
    } else if !state.model.is_gone(table, state.now) {
        state.check(Err(format!("the catalog has forgotten {name} within its window")));
    }
}

pub(super) async fn maintain(process: &Process) -> Result<()> {
    process.amend(|statement| statement.effect = Effect::Upkeep);
    let actions = process.warehouse.maintain().await?;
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
    process.link.unobserved(process.lake().catalog.set_windows(&windows)).await.unwrap();
    let spans = &mut process.state().model.spans;
    *spans = Spans { rollback, undrop, ..*spans };
}
