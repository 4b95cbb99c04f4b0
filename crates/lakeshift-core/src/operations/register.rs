//! Gives a name to a Delta table that exists. It is also how tables come back after the catalog is lost.

use super::clustering;
use super::table_spec::TableSpec;
use crate::catalog::{Move, Phase, TableEntry, TableKind, TableName};
use crate::copy::Progress;
use crate::delta::definition::properties;
use crate::delta::schema::{StructField, paths, same_name, type_name};
use crate::delta::{Access, Direction, Snapshot};
use crate::error::{Result, bail};
use crate::storage::Location;
use crate::table::{Holds, move_finish, ownership};
use crate::warehouse::Warehouse;

pub(super) async fn register(
    warehouse: &Warehouse,
    name: &TableName,
    mut snapshot: Snapshot,
    spec: &TableSpec,
) -> Result<()> {
    while let Some(fence) = snapshot.fence()? {
        // Nobody else will finish a move that no catalog knows. Any other fence just says where the table went.
        if warehouse.catalog.find_move(&fence.move_id).await?.is_some()
            || move_finish::is_open(warehouse, &fence).await?
        {
            let moved = fence.moved_error(snapshot.root());
            return Err(moved.note("If this catalog does not have it, register the new location."));
        }
        move_finish::finish(warehouse, &snapshot, &fence, &warehouse.meter()).await?;
        snapshot = Snapshot::require(&warehouse.log(&fence.destination)).await?;
    }
    snapshot.definition.check(Access::Read, snapshot.root())?;
    check_matches(spec, &snapshot)?;
    Registration::prepare(warehouse, name, &snapshot).await?.publish(warehouse).await
}

/// All that the catalog is to record about a table.
pub(super) struct Registration {
    entry: TableEntry,
    /// It may be another engine's shallow clone of one of our tables.
    pub holds: Holds,
    conversion: Option<Move>,
}

impl Registration {
    /// It writes nothing. `snapshot` is no fence.
    pub async fn prepare(warehouse: &Warehouse, name: &TableName, snapshot: &Snapshot) -> Result<Self> {
        let root = snapshot.root();
        let mut entry = warehouse.new_table_entry(name, warehouse.catalog.classify(root).await?, root);
        if ownership::other_maker(warehouse, root).await?.is_some() {
            entry.kind = TableKind::External;
        }
        // The moves in a replica's history are its source's.
        let mut replicated = None;
        if entry.kind == TableKind::Managed {
            replicated = snapshot.log.replicated_through(&snapshot.definition.metadata.id).await?;
            if replicated.is_none() {
                refuse_unopened_copy(snapshot).await?;
            }
        }
        let holds = Holds::of_history(snapshot).await?;
        let conversion =
            if entry.kind == TableKind::Managed { last_conversion(snapshot, &entry).await? } else { None };
        let conversion = conversion.filter(|conversion| conversion.phase.fence() >= replicated);
        Ok(Self { entry, holds, conversion })
    }

    pub async fn publish(self, warehouse: &Warehouse) -> Result<()> {
        self.holds.take(warehouse, &self.entry.location, None).await?;
        warehouse.publish(&self.entry, self.conversion.as_ref()).await
    }
}

/// The copy that a move never opened looks like a table, but lacks whatever was committed to the real one since.
///
/// A move records the time of each commit before it copies it, and opens its destination with two more.
async fn refuse_unopened_copy(snapshot: &Snapshot) -> Result<()> {
    let copied = snapshot.log.recorded_times(&snapshot.definition.metadata.id).await?;
    if copied.last_key_value().is_some_and(|(last, _)| snapshot.version <= last.saturating_add(1)) {
        bail!(
            TableMoved,
            "{} is the unfinished copy of a table that was being moved. Register the location that it came from, or \
             if that is lost, DEEP CLONE this one.",
            snapshot.root()
        );
    }
    Ok(())
}

/// What the statement says must be true of the table, since registering changes nothing in it.
fn check_matches(spec: &TableSpec, snapshot: &Snapshot) -> Result<()> {
    let TableSpec { columns, partition_columns, clustering_columns, comment, properties } = spec;
    let (definition, root) = (&snapshot.definition, snapshot.root());
    let differs = |what: &str, found: &str| -> Result<()> {
        bail!(
            DifferentDefinition,
            "The table at {root} has {what} {found}, which the statement does not say. Check that it is the table you mean."
        )
    };
    let schema = definition.schema()?;
    let describe = |field: &StructField| {
        let not_null = if field.nullable { "" } else { " NOT NULL" };
        format!("{} {}{not_null}", field.name, type_name(&field.data_type))
    };
    let found = schema.columns.iter().map(|column| describe(&column.field)).collect::<Vec<_>>().join(", ");
    if let Some(columns) = columns {
        if !same_name(&columns.fields().map(describe).collect::<Vec<_>>().join(", "), &found) {
            return differs("the columns", &format!("({found})"));
        }
        for (asked, column) in columns.fields().zip(&schema.columns) {
            if let Some((key, _)) =
                asked.metadata.iter().find(|(key, value)| column.field.metadata.get(*key) != Some(value))
            {
                return differs(&format!("another {key} for"), column.name());
            }
        }
    }
    let found = definition.metadata.partition_columns.join(", ");
    if (columns.is_some() || !partition_columns.is_empty())
        && !same_name(&partition_columns.join(", "), &found)
    {
        return differs("the partition columns", &format!("({found})"));
    }
    let list = |columns: &[Vec<String>]| {
        columns.iter().map(|path| paths::spell(path)).collect::<Vec<_>>().join(", ")
    };
    let found = list(&clustering::clustering_columns(snapshot)?);
    if !clustering_columns.is_empty() && !same_name(&list(clustering_columns), &found) {
        return differs("the clustering columns", &format!("({found})"));
    }
    if comment.is_some() && *comment != definition.metadata.description {
        let found = definition.metadata.description.as_deref().unwrap_or_default();
        return differs("the comment", &format!("{found:?}"));
    }
    for (key, value) in properties {
        let found = definition.properties().text(&properties::stored_key(key));
        if found != Some(value) && found != properties::validate(key, value).ok().as_deref().or(Some(value)) {
            return differs(key, &found.map_or("unset".to_owned(), |found| format!("= {found:?}")));
        }
    }
    Ok(())
}

/// Rebuilds the record of the conversion that brought a table here, so that it can still be rolled back.
async fn last_conversion(snapshot: &Snapshot, entry: &TableEntry) -> Result<Option<Move>> {
    let history = snapshot.history(&snapshot.log.list().await?, usize::MAX).await?;
    let last = history.iter().rfind(|commit| commit.info.move_id().is_some());
    let conversion =
        last.filter(|commit| commit.info.text("operation") == Some(Direction::ToManaged.operation()));
    Ok(conversion.and_then(|commit| {
        let source = commit.info.0.get("operationParameters")?.get("source")?.as_str()?;
        Some(Move {
            id: commit.info.move_id()?.to_owned(),
            table_id: entry.id.clone(),
            direction: Direction::ToManaged,
            source: Location::parse(source).ok()?,
            destination: entry.location.clone(),
            phase: Phase::Done { fence: commit.version.checked_sub(1)?, at: commit.time },
            lease: None,
            progress: Progress::default(),
            started_at: commit.time,
        })
    }))
}
