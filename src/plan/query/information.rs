//! The rows of `information_schema` and of `system.storage`. Each shows a principal only what it may see.

use std::sync::atomic::Ordering;

use arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;
use futures::StreamExt;
use lakeshift_core::catalog::{
    Directory, Securable, TableEntry, TableName, ViewEntry, Window, same_principal,
};
use lakeshift_core::clock::display_span;
use lakeshift_core::delta::Definition;
use lakeshift_core::storage::CONCURRENCY;
use lakeshift_core::table::{Table, TableRef};

use super::qualifier;
use crate::error::Result;
use crate::exec::{Time, batch};
use crate::plan::Planner;
use crate::plan::column_facts::ColumnFacts;
use crate::plan::system_tables::{
    CatalogRow, ColumnRow, Kind, MetastoreRow, NamespaceFacts, OperationRow, PrivilegeRow, ReplicaRow,
    SYSTEM, SchemaRow, SystemTable, TableRow, ViewRow,
};

impl Planner<'_> {
    pub(crate) async fn scan_system(&mut self, table: SystemTable) -> Result<LogicalPlan> {
        if matches!(table.kind, Kind::Schemata | Kind::Tables | Kind::Columns) {
            let is_covered = |name: &str| [SYSTEM, name].contains(&table.name.schema.catalog.as_str());
            for foreign in self.foreign_catalogs().await?.iter().filter(|foreign| is_covered(&foreign.name)) {
                match self
                    .mirror(&Securable::Catalog(foreign.name.clone()), !matches!(table.kind, Kind::Schemata))
                    .await
                {
                    // One metastore that is down must not hide every catalog.
                    Err(error) if table.name.schema.catalog == SYSTEM => {
                        tracing::warn!("{} is shown as it was last seen: {error}", foreign.name)
                    }
                    mirrored => mirrored?,
                }
            }
        }
        let directory = self.directory().await?;
        if table.name.schema.catalog != SYSTEM {
            directory.catalog(&table.name.schema.catalog)?;
        }
        // A view may read the table of columns, which has to plan that view in turn.
        let rows = match self.shared.only_columns.load(Ordering::Relaxed) {
            true => RecordBatch::new_empty(table.columns()),
            false => self.system_rows(&table, &directory).await?,
        };
        self.materialize("SystemTable", rows, qualifier(&TableRef::Name(table.name)))
    }

    async fn system_rows(&mut self, system: &SystemTable, directory: &Directory) -> Result<RecordBatch> {
        let (user, catalog) = (self.principal().to_owned(), &self.scope.warehouse.catalog);
        let shown = |securable: Securable| system.covers(&securable) && directory.shows(&user, &securable);
        let tables: Vec<_> =
            directory.tables.iter().filter(|table| shown((*table).into())).cloned().collect();
        let views: Vec<_> = directory.views.iter().filter(|view| shown((*view).into())).cloned().collect();
        let facts = |comment, storage_root, at| NamespaceFacts { comment, storage_root, created: Time(at) };
        match system.kind {
            Kind::Metastores => batch([MetastoreRow {
                metastore_owner: directory.administrator.clone(),
                storage_root: directory.storage_root.clone(),
                rollback_window: display_span(catalog.window(Window::Rollback).await?),
                rolled_back_retention: display_span(catalog.window(Window::RolledBack).await?),
                undrop_window: display_span(catalog.window(Window::Undrop).await?),
            }]),
            Kind::Catalogs => {
                let entries =
                    directory.catalogs.iter().filter(|entry| shown(Securable::Catalog(entry.name.clone())));
                batch(entries.cloned().map(|entry| CatalogRow {
                    catalog_name: entry.name,
                    catalog_owner: entry.owner,
                    facts: facts(entry.comment, entry.managed_location, entry.created_at),
                }))
            }
            Kind::Schemata => {
                let entries =
                    directory.schemas.iter().filter(|entry| shown(Securable::Schema(entry.name.clone())));
                batch(entries.cloned().map(|entry| SchemaRow {
                    catalog_name: entry.name.catalog,
                    schema_name: entry.name.schema,
                    schema_owner: entry.owner,
                    facts: facts(entry.comment, entry.managed_location, entry.created_at),
                }))
            }
            Kind::Tables => {
                let definitions = self.definitions(tables.clone()).await;
                let tables = tables.into_iter().zip(definitions).map(|(table, definition)| TableRow {
                    name: (&table.name).into(),
                    table_type: table.kind.as_str(),
                    table_owner: table.owner,
                    comment: definition.and_then(|definition| definition.metadata.description),
                    data_source_format: Some("DELTA"),
                    storage_path: Some(table.location),
                    created: Time(table.created_at),
                });
                batch(tables.chain(views.into_iter().map(|view| TableRow {
                    name: (&view.name).into(),
                    table_type: "VIEW",
                    table_owner: view.owner,
                    comment: view.comment,
                    data_source_format: None,
                    storage_path: None,
                    created: Time(view.created_at),
                })))
            }
            Kind::Views => {
                let row =
                    |view: ViewEntry| ViewRow { name: (&view.name).into(), view_definition: view.query };
                batch(views.into_iter().map(row))
            }
            Kind::Columns => {
                let mut rows = Vec::new();
                for (table, definition) in tables.iter().zip(self.definitions(tables.clone()).await) {
                    let columns = definition.and_then(|definition| ColumnFacts::of_table(&definition).ok());
                    rows.extend(column_rows(&table.name, columns));
                }
                self.shared.only_columns.store(true, Ordering::Relaxed);
                let (within, uses) =
                    (std::mem::take(&mut self.within), self.shared.view_uses.load(Ordering::Relaxed));
                for view in &views {
                    self.shared.view_uses.store(0, Ordering::Relaxed);
                    rows.extend(column_rows(&view.name, self.view_columns(view).await.ok()));
                }
                self.within = within;
                self.shared.view_uses.store(uses, Ordering::Relaxed);
                self.shared.only_columns.store(false, Ordering::Relaxed);
                batch(rows)
            }
            Kind::TablePrivileges => {
                let tables = tables.iter().map(|table| (&table.name, Securable::from(table)));
                let mut rows = Vec::new();
                for (name, on) in tables.chain(views.iter().map(|view| (&view.name, view.into()))) {
                    rows.extend(directory.grants_shown(&user, &on).into_iter().map(|(grant, level)| {
                        PrivilegeRow {
                            grantee: grant.principal.clone(),
                            name: name.into(),
                            privilege_type: grant.privilege.name().replace(' ', "_"),
                            is_grantable: "NO",
                            inherited_from: if level == on { "NONE".to_owned() } else { level.name() },
                        }
                    }));
                }
                batch(rows)
            }
            Kind::Replicas => {
                let is_shown = |end: Option<&TableEntry>| match end {
                    Some(table) => directory.shows(&user, &table.into()),
                    None => same_principal(&user, &directory.administrator),
                };
                let replicas = Box::pin(self.scope.warehouse.replicas(directory, is_shown)).await?;
                batch(replicas.into_iter().map(ReplicaRow::from))
            }
            Kind::Operations => {
                let (mut records, sees_all) =
                    (catalog.maintenance().await?, same_principal(&user, &directory.administrator));
                records.retain(|record| sees_all || tables.iter().any(|table| table.id == record.table_id));
                batch(records.into_iter().map(|record| OperationRow {
                    catalog_name: record.table.schema.catalog,
                    schema_name: record.table.schema.schema,
                    table_name: record.table.table,
                    table_id: record.table_id,
                    operation_type: record.operation,
                    operation_status: record.status,
                    reason: record.reason,
                    message: record.message,
                    location: record.location,
                    num_files: record.files.files,
                    num_bytes: record.files.bytes,
                    start_time: Time(record.started_at),
                    end_time: Time(record.ended_at),
                }))
            }
        }
    }

    /// One table whose log cannot be read must not hide all the others.
    async fn definitions(&self, tables: Vec<TableEntry>) -> Vec<Option<Definition>> {
        let warehouse = &self.scope.warehouse;
        let read = |entry| async move { Some(Table::read(warehouse, entry).await.ok()?.snapshot.definition) };
        futures::stream::iter(tables).map(read).buffered(CONCURRENCY).collect().await
    }
}

fn column_rows(table: &TableName, columns: Option<Vec<ColumnFacts>>) -> impl Iterator<Item = ColumnRow> {
    (0..).zip(columns.into_iter().flatten()).map(move |(ordinal_position, column)| ColumnRow {
        name: table.into(),
        column_name: column.name,
        ordinal_position,
        column_default: column.default,
        is_nullable: if column.nullable { "YES" } else { "NO" },
        data_type: column.data_type.split(['<', '(']).next().unwrap_or_default().to_uppercase(),
        full_data_type: column.data_type,
        generation_expression: column.generated,
        partition_index: column.partition_index.map(|index| index as u32),
        comment: column.comment,
    })
}
