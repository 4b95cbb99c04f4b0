//! `CREATE [OR REPLACE] TABLE`, with columns or from a query.

use super::table_spec::TableSpec;
use super::target::{CreateMode, Destination, Target};
use super::{RowStream, clustering, insert, register};
use crate::delta::definition::features::CLUSTERING;
use crate::delta::definition::properties;
use crate::delta::{Access, Action, CLUSTERING_DOMAINS, Commit, DataWriter, Definition, Domain, Snapshot};
use crate::error::{Result, bail};
use crate::table::{Reads, Table, TableRef};
use crate::warehouse::Warehouse;

impl Warehouse {
    /// Returns the number of rows written, or `None` if `IF NOT EXISTS` found a table.
    ///
    /// `read` holds the tables that the rows were worked out from. If the target is among them, a commit to it since
    /// is a conflict, or its rows would be lost.
    pub async fn create_table(
        &self,
        target: &Target,
        spec: &TableSpec,
        rows: Option<RowStream>,
        read: Vec<Table>,
    ) -> Result<Option<u64>> {
        target.tolerate(create(self, target, spec, rows, read).await)
    }
}

async fn create(
    warehouse: &Warehouse,
    target: &Target,
    spec: &TableSpec,
    rows: Option<RowStream>,
    read: Vec<Table>,
) -> Result<Option<u64>> {
    let replaces =
        spec.columns.is_some() && matches!(target.mode, CreateMode::Replace | CreateMode::CreateOrReplace);
    if rows.is_none() && !replaces {
        let existing = target.existing(warehouse).await?;
        if existing.is_some() && (target.mode == CreateMode::IfNotExists || target.location.is_some()) {
            return Ok(None);
        }
        if let (TableRef::Name(name), Some(location)) = (&target.table, &target.location)
            && let Some(snapshot) = Snapshot::latest(&warehouse.log(location)).await?
        {
            return register::register(warehouse, name, snapshot, spec).await.map(|()| Some(0));
        }
    }
    let Some(columns) = &spec.columns else {
        match target.explicit_location() {
            Some(location) => bail!(
                MissingDeltaTable,
                "There is no Delta table at {location}. Check the path, or give columns to make one."
            ),
            None => bail!(
                InvalidArgument,
                "A new table needs columns, AS SELECT, or the LOCATION of a Delta table."
            ),
        }
    };
    let definition = spec.definition(columns, warehouse.now())?;
    let operation = match target.mode {
        CreateMode::Create | CreateMode::IfNotExists => "CREATE TABLE",
        CreateMode::Replace => "REPLACE TABLE",
        CreateMode::CreateOrReplace => "CREATE OR REPLACE TABLE",
    };
    let mut commit =
        warehouse.new_commit(&format!("{operation}{}", if rows.is_some() { " AS SELECT" } else { "" }));
    commit.parameter("partitionBy", serde_json::json!(definition.metadata.partition_columns));
    if !spec.clustering_columns.is_empty() {
        let names: Vec<_> = spec.clustering_columns.iter().map(|path| path.join(".")).collect();
        commit.parameter("clusterBy", serde_json::json!(names));
    }
    commit.parameter("properties", serde_json::json!(definition.properties()));
    let new = match target.reserve(warehouse, "").await? {
        None => return Ok(None),
        Some(Destination::New(new)) => new,
        Some(Destination::Existing(table) | Destination::Recovered(table)) => {
            let table = table.rewound_to(read);
            return replace(warehouse, target, table, spec, definition, commit, rows).await.map(Some);
        }
    };
    commit.domains.extend(clustering::domain(&definition, &spec.clustering_columns)?);
    let Some(rows) = rows else {
        commit.definition = Some(definition);
        new.commit(warehouse, &mut commit).await?;
        return new.publish(warehouse).await.map(|()| Some(0));
    };
    let mut writer = DataWriter::new(&new.log, &definition, None, &[])?;
    commit.definition = Some(definition);
    let written = async {
        if target.explicit_location().is_some() {
            new.claim(None, None).await?;
        }
        let rows = insert::write_rows(&mut writer, rows, &mut commit).await?;
        new.commit(warehouse, &mut commit).await.map(|()| rows)
    };
    let written = written.await;
    if insert::discard_unless_committed(writer, &written).await {
        new.abandon().await;
    }
    let rows = written?;
    new.publish(warehouse).await.map(|()| Some(rows))
}

async fn replace(
    warehouse: &Warehouse,
    target: &Target,
    table: Table,
    spec: &TableSpec,
    mut definition: Definition,
    mut commit: Commit,
    rows: Option<RowStream>,
) -> Result<u64> {
    table.check(Access::Commit)?;
    let current = &table.snapshot;
    // Ids are never used twice, so that no old file's column can pass for a new one.
    if let Some(last_id) = current.properties().number(properties::MAX_COLUMN_ID) {
        definition.number_columns_after(last_id)?;
    }
    definition.replace(&current.definition, &spec.properties);
    definition.check(Access::WriteRows, &table)?;
    if definition.protocol.has(CLUSTERING) && !definition.metadata.partition_columns.is_empty() {
        bail!(
            InvalidArgument,
            "{table} has the feature {CLUSTERING}, so it cannot be partitioned. Use CLUSTER BY, or make a new table."
        );
    }
    let mut files = current.files();
    while let Some(adds) = files.next().await? {
        for add in adds {
            table.check_may_remove_rows()?;
            commit.files.push(&Action::Remove(add.remove(warehouse.now(), true)))?;
        }
    }
    commit.domains.extend(clustering::domain(&definition, &spec.clustering_columns)?);
    for old in CLUSTERING_DOMAINS.iter().filter_map(|name| current.domains.get(*name)) {
        if commit.domains.iter().all(|new| new.domain != old.domain) {
            commit.domains.push(Domain { removed: true, ..old.clone() });
        }
    }
    let (entry, root) = (table.entry.clone(), current.root().clone());
    let writer = rows.as_ref().map(|_| DataWriter::new(&current.log, &definition, None, &[])).transpose()?;
    commit.definition = Some(definition);
    let count = match writer.zip(rows) {
        Some((mut writer, rows)) => {
            let written = async {
                let count = insert::write_rows(&mut writer, rows, &mut commit).await?;
                table.commit(warehouse, commit, &Reads::Everything).await.map(|_| count)
            };
            let written = written.await;
            insert::discard_unless_committed(writer, &written).await;
            written?
        }
        None => table.commit(warehouse, commit, &Reads::Everything).await.map(|_| 0)?,
    };
    target.name_if_new(warehouse, entry.as_ref(), &root).await.map(|()| count)
}
