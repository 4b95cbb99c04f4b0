//! `information_schema` and the record of upkeep. Each shows a principal only what it may see.

use std::sync::atomic::Ordering;

use arrow::datatypes::DataType::{self, Int32, Int64, Utf8};
use datafusion::logical_expr::LogicalPlan;
use futures::StreamExt;
use serde_json::{Value, json};

use super::describe::ColumnFacts;
use super::node::{Rows, time_type};
use super::query::qualifier;
use super::{Command, Planner};
use crate::catalog::{
    Directory, MaintenanceRecord, SchemaName, Securable, TableEntry, TableName, ViewEntry, Window,
    same_principal,
};
use crate::clock;
use crate::delta::Definition;
use crate::error::Result;
use crate::storage::{CONCURRENCY, Location};
use crate::table::{Table, TableRef};

const SYSTEM: &str = "system";
const INFORMATION_SCHEMA: &str = "information_schema";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Catalogs,
    Columns,
    Metastores,
    Schemata,
    TablePrivileges,
    Tables,
    Views,
    Operations,
}

const KINDS: [(&str, Kind); 8] = [
    ("catalogs", Kind::Catalogs),
    ("columns", Kind::Columns),
    ("metastores", Kind::Metastores),
    ("schemata", Kind::Schemata),
    ("table_privileges", Kind::TablePrivileges),
    ("tables", Kind::Tables),
    ("views", Kind::Views),
    ("predictive_optimization_operations_history", Kind::Operations),
];

pub(super) struct SystemTable {
    pub name: TableName,
    kind: Kind,
}

impl SystemTable {
    pub fn named(name: &TableName) -> Option<Self> {
        let (_, kind) = Self::kinds_in(&name.schema).find(|(known, _)| *known == name.table)?;
        Some(Self { name: name.clone(), kind })
    }

    pub fn names_in(schema: &SchemaName) -> impl Iterator<Item = &'static str> {
        Self::kinds_in(schema).map(|(name, _)| name)
    }

    fn kinds_in(schema: &SchemaName) -> impl Iterator<Item = (&'static str, Kind)> {
        KINDS.into_iter().filter(|(_, kind)| match kind {
            Kind::Operations => *schema == SchemaName::new(SYSTEM, "storage"),
            _ => schema.schema == INFORMATION_SCHEMA,
        })
    }

    pub fn columns(&self) -> Vec<(&'static str, DataType)> {
        let names = match self.kind {
            Kind::Catalogs => "catalog_name catalog_owner comment storage_root created",
            Kind::Columns => {
                "table_catalog table_schema table_name column_name ordinal_position column_default is_nullable data_type \
                 full_data_type generation_expression partition_index comment"
            }
            Kind::Metastores => {
                "metastore_owner storage_root rollback_window rolled_back_retention undrop_window"
            }
            Kind::Schemata => "catalog_name schema_name schema_owner comment storage_root created",
            Kind::TablePrivileges => {
                "grantee table_catalog table_schema table_name privilege_type is_grantable inherited_from"
            }
            Kind::Tables => {
                "table_catalog table_schema table_name table_type table_owner comment data_source_format storage_path created"
            }
            Kind::Views => "table_catalog table_schema table_name view_definition",
            Kind::Operations => {
                "catalog_name schema_name table_name table_id operation_type operation_status reason message location \
                 num_files num_bytes start_time end_time"
            }
        };
        let data_type = |name| match name {
            "created" | "start_time" | "end_time" => time_type(),
            "ordinal_position" | "partition_index" => Int32,
            "num_files" | "num_bytes" => Int64,
            _ => Utf8,
        };
        names.split_whitespace().map(|name| (name, data_type(name))).collect()
    }

    /// A catalog's `information_schema` is about that catalog, and that of `system` about all.
    fn covers(&self, securable: &Securable) -> bool {
        let catalog = &self.name.schema.catalog;
        catalog == SYSTEM || securable.lineage().last() == Some(Securable::Catalog(catalog.clone()))
    }
}

impl Planner<'_> {
    pub(super) async fn scan_system(&mut self, table: SystemTable) -> Result<LogicalPlan> {
        let directory = self.directory().await?;
        if table.name.schema.catalog != SYSTEM {
            directory.catalog(&table.name.schema.catalog)?;
        }
        // A view may read the table of columns, which has to plan that view in turn.
        let rows = match self.shared.only_columns.load(Ordering::Relaxed) {
            true => Vec::new(),
            false => self.system_rows(&table, &directory).await?,
        };
        let command = Command::new("SystemTable", &table.name, &table.columns(), async { Ok(rows) });
        self.materialize(&command, qualifier(&TableRef::Name(table.name))).await
    }

    async fn system_rows(&mut self, system: &SystemTable, directory: &Directory) -> Result<Rows> {
        let (user, lake) = (self.principal().to_owned(), self.warehouse().lake);
        let shown = |securable: Securable| system.covers(&securable) && directory.shows(&user, &securable);
        let tables: Vec<_> = directory.tables.iter().filter(|table| shown((*table).into())).collect();
        let views: Vec<_> = directory.views.iter().filter(|view| shown((*view).into())).collect();
        let text = |location: &Option<Location>| location.as_ref().map(Location::to_string);
        let mut rows = Rows::new();
        match system.kind {
            Kind::Metastores => {
                let mut row = vec![directory.administrator.clone(), directory.storage_root.to_string()];
                for window in Window::EACH {
                    row.push(clock::display_span(lake.catalog.window(window).await?));
                }
                rows.push(json!(row));
            }
            Kind::Catalogs => {
                for entry in
                    directory.catalogs.iter().filter(|entry| shown(Securable::Catalog(entry.name.clone())))
                {
                    rows.push(json!([
                        entry.name,
                        entry.owner,
                        entry.comment,
                        text(&entry.managed_location),
                        entry.created_at
                    ]));
                }
            }
            Kind::Schemata => {
                for entry in
                    directory.schemas.iter().filter(|entry| shown(Securable::Schema(entry.name.clone())))
                {
                    let SchemaName { catalog, schema } = &entry.name;
                    rows.push(json!([
                        catalog,
                        schema,
                        entry.owner,
                        entry.comment,
                        text(&entry.managed_location),
                        entry.created_at
                    ]));
                }
            }
            Kind::Tables => {
                for (TableEntry { name, kind, location, owner, created_at, .. }, definition) in
                    tables.iter().zip(self.definitions(&tables).await)
                {
                    let comment = definition.and_then(|definition| definition.metadata.description);
                    rows.push(about(
                        name,
                        json!([kind.as_str(), owner, comment, "DELTA", location.to_string(), created_at]),
                    ));
                }
                for ViewEntry { name, owner, comment, created_at, .. } in views {
                    rows.push(about(name, json!(["VIEW", owner, comment, null, null, created_at])));
                }
            }
            Kind::Views => rows.extend(views.iter().map(|view| about(&view.name, json!([view.query])))),
            Kind::Columns => {
                for (table, definition) in tables.iter().zip(self.definitions(&tables).await) {
                    rows.extend(column_rows(
                        &table.name,
                        definition.and_then(|definition| ColumnFacts::of_table(&definition).ok()),
                    ));
                }
                self.shared.only_columns.store(true, Ordering::Relaxed);
                let (within, uses) =
                    (std::mem::take(&mut self.within), self.shared.view_uses.load(Ordering::Relaxed));
                for view in views {
                    self.shared.view_uses.store(0, Ordering::Relaxed);
                    rows.extend(column_rows(&view.name, self.view_columns(view).await.ok()));
                }
                self.within = within;
                self.shared.view_uses.store(uses, Ordering::Relaxed);
                self.shared.only_columns.store(false, Ordering::Relaxed);
            }
            Kind::TablePrivileges => {
                let tables = tables.into_iter().map(|table| (&table.name, Securable::from(table)));
                for (name, on) in tables.chain(views.into_iter().map(|view| (&view.name, view.into()))) {
                    for (grant, level) in directory.grants_shown(&user, &on) {
                        let (privilege, from) = (
                            grant.privilege.name().replace(' ', "_"),
                            if level == on { "NONE".to_owned() } else { level.name() },
                        );
                        rows.push(json!([
                            grant.principal,
                            name.schema.catalog,
                            name.schema.schema,
                            name.table,
                            privilege,
                            "NO",
                            from
                        ]));
                    }
                }
            }
            Kind::Operations => {
                for record in lake.catalog.maintenance().await? {
                    let MaintenanceRecord {
                        table: name,
                        table_id,
                        operation,
                        location,
                        reason,
                        status,
                        message,
                        files,
                        started_at,
                        ended_at,
                    } = record;
                    if same_principal(&user, &directory.administrator)
                        || tables.iter().any(|table| table.id == table_id)
                    {
                        rows.push(about(
                            &name,
                            json!([
                                table_id,
                                operation,
                                status,
                                reason,
                                message,
                                location,
                                files.files,
                                files.bytes,
                                started_at,
                                ended_at
                            ]),
                        ));
                    }
                }
            }
        }
        Ok(rows)
    }

    /// One table whose log cannot be read must not hide all the others.
    async fn definitions(&self, tables: &[&TableEntry]) -> Vec<Option<Definition>> {
        let (lake, tables): (_, Vec<TableEntry>) =
            (&*self.scope.warehouse.lake, tables.iter().copied().cloned().collect());
        let read = |entry| async move { Some(Table::read(lake, entry).await.ok()?.snapshot.definition) };
        futures::stream::iter(tables).map(read).buffered(CONCURRENCY).collect().await
    }
}

/// A row that starts with the three parts of a table's name.
fn about(name: &TableName, rest: Value) -> Value {
    let parts = [&name.schema.catalog, &name.schema.schema, &name.table].map(|part| json!(part));
    parts.into_iter().chain(rest.as_array().into_iter().flatten().cloned()).collect()
}

fn column_rows(table: &TableName, columns: Option<Vec<ColumnFacts>>) -> impl Iterator<Item = Value> {
    columns.into_iter().flatten().enumerate().map(|(position, column)| {
        let ColumnFacts { name, data_type, nullable, comment, default, generated, partition_index } = column;
        let family = data_type.split(['<', '(']).next().unwrap_or_default().to_uppercase();
        about(
            table,
            json!([
                name,
                position,
                default,
                if nullable { "YES" } else { "NO" },
                family,
                data_type,
                generated,
                partition_index,
                comment
            ]),
        )
    })
}
