//! `CREATE [OR REPLACE] TABLE`, with columns or from a query.

use super::insert;
use super::site::{CreateMode, Site, Target};
use super::{RowStream, Warehouse, register};
use crate::delta::schema::{self, DataType, StructType};
use crate::delta::{
    Access, Action, CLUSTERING_DOMAINS, Commit, DataWriter, Definition, Domain, Rows, Snapshot, properties,
};
use crate::error::{Result, bail};
use crate::table::{Lake, Reads, Table, TableRef};

/// What a statement says about a table. With no columns, it asks for the table that is at the location.
#[derive(Clone, Debug)]
pub(crate) struct TableSpec {
    pub columns: Option<StructType>,
    pub partition_columns: Vec<String>,
    pub comment: Option<String>,
    pub properties: Vec<(String, String)>,
}

impl TableSpec {
    pub fn definition(&self, columns: &StructType, now: crate::clock::Millis) -> Result<Definition> {
        let mut partition_columns = Vec::new();
        for name in &self.partition_columns {
            match columns.fields().find(|column| schema::same_name(&column.name, name)) {
                None => bail!(InvalidArgument, "The partition column {name} is not a column of the table."),
                Some(column) if partition_columns.contains(&column.name) => {
                    bail!(InvalidArgument, "The partition column {name} is named twice.")
                }
                Some(column)
                    if !matches!(column.data_type, DataType::Primitive(_))
                        || column.data_type == DataType::VOID =>
                {
                    bail!(
                        InvalidArgument,
                        "A table cannot be partitioned by {name}, of type {}.",
                        schema::type_name(&column.data_type)
                    )
                }
                Some(column) => partition_columns.push(column.name.clone()),
            }
        }
        if partition_columns.len() == columns.num_fields() {
            bail!(InvalidArgument, "A table needs a column that is not a partition column.");
        }
        let mut definition = Definition::new(columns, partition_columns, now)?;
        definition.metadata.description.clone_from(&self.comment);
        definition.set_properties(&self.properties, Rows::None)?;
        definition.check_column_names()?;
        Ok(definition)
    }
}

impl Warehouse {
    /// Returns the number of rows written, or `None` if `IF NOT EXISTS` found a table.
    ///
    /// `read` holds the tables that the rows were worked out from. If the target is among them, a commit to it since
    /// is a conflict, or its rows would be lost.
    pub(crate) async fn create_table(
        &self,
        target: &Target,
        spec: &TableSpec,
        rows: Option<RowStream>,
        read: Vec<Table>,
    ) -> Result<Option<u64>> {
        target.tolerate(create(&self.lake, target, spec, rows, read).await)
    }
}

async fn create(
    lake: &Lake,
    target: &Target,
    spec: &TableSpec,
    rows: Option<RowStream>,
    read: Vec<Table>,
) -> Result<Option<u64>> {
    let replaces =
        spec.columns.is_some() && matches!(target.mode, CreateMode::Replace | CreateMode::CreateOrReplace);
    if rows.is_none() && !replaces {
        let existing = target.existing(lake).await?;
        if existing.is_some() && (target.mode == CreateMode::IfNotExists || target.location.is_some()) {
            return Ok(None);
        }
        if let (TableRef::Name(name), Some(location)) = (&target.table, &target.location)
            && let Some(snapshot) = Snapshot::latest(&lake.log(location)).await?
        {
            return register::register(lake, name, snapshot, spec).await.map(|()| Some(0));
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
    let definition = spec.definition(columns, lake.now())?;
    let operation = match target.mode {
        CreateMode::Create | CreateMode::IfNotExists => "CREATE TABLE",
        CreateMode::Replace => "REPLACE TABLE",
        CreateMode::CreateOrReplace => "CREATE OR REPLACE TABLE",
    };
    let mut commit =
        lake.new_commit(&format!("{operation}{}", if rows.is_some() { " AS SELECT" } else { "" }));
    commit.parameter("partitionBy", serde_json::json!(definition.metadata.partition_columns));
    commit.parameter("properties", serde_json::json!(definition.properties()));
    match target.site(lake, "").await? {
        Site::Taken => Ok(None),
        Site::Existing(table) | Site::Recovered(table) => {
            let table = table.rewound_to(read);
            replace(lake, target, table, spec, definition, commit, rows).await.map(Some)
        }
        Site::New(site) => {
            let Some(rows) = rows else {
                commit.definition = Some(definition);
                site.commit(lake, &mut commit).await?;
                return site.publish(lake).await.map(|()| Some(0));
            };
            let mut writer = DataWriter::new(&site.log, &definition, None, &[])?;
            commit.definition = Some(definition);
            let written = async {
                if target.explicit_location().is_some() {
                    site.claim(None).await?;
                }
                let rows = insert::write_rows(&mut writer, rows, &mut commit).await?;
                site.commit(lake, &mut commit).await.map(|()| rows)
            };
            let written = written.await;
            if insert::discard_unless_committed(writer, &written).await {
                site.abandon().await;
            }
            let rows = written?;
            site.publish(lake).await.map(|()| Some(rows))
        }
    }
}

async fn replace(
    lake: &Lake,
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
    definition.succeed(&current.definition, &spec.properties);
    definition.check(Access::WriteRows, &table)?;
    let mut files = current.files();
    while let Some(adds) = files.next().await? {
        for add in adds {
            table.check_may_remove_rows()?;
            commit.files.push(&Action::Remove(add.remove(lake.now(), true)))?;
        }
    }
    let clustering = CLUSTERING_DOMAINS.iter().filter_map(|name| current.domains.get(*name));
    commit.domains = clustering.map(|domain| Domain { removed: true, ..domain.clone() }).collect();
    let (entry, root) = (table.entry.clone(), current.root().clone());
    let writer = rows.as_ref().map(|_| DataWriter::new(&current.log, &definition, None, &[])).transpose()?;
    commit.definition = Some(definition);
    let count = match writer.zip(rows) {
        Some((writer, rows)) => {
            insert::write_and_commit(lake, table, writer, rows, commit, &Reads::Everything).await?
        }
        None => table.commit(lake, commit, &Reads::Everything).await.map(|_| 0)?,
    };
    target.name_if_new(lake, entry.as_ref(), &root).await.map(|()| count)
}
