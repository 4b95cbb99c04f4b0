//! The names and the columns of `information_schema` and of `system.storage`.

use arrow::datatypes::SchemaRef;
use lakeshift_core::catalog::{SchemaName, Securable, TableName};
use lakeshift_core::clock::SECOND;
use lakeshift_core::operations::clone::replica::{ReplicaState, ReplicaStatus};
use lakeshift_core::storage::Location;

use crate::exec::{Time, row, schema};

pub(super) const SYSTEM: &str = "system";
const INFORMATION_SCHEMA: &str = "information_schema";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Catalogs,
    Columns,
    Metastores,
    Schemata,
    TablePrivileges,
    Tables,
    Views,
    Operations,
    Replicas,
}

const KINDS: [(&str, Kind); 9] = [
    ("catalogs", Kind::Catalogs),
    ("columns", Kind::Columns),
    ("metastores", Kind::Metastores),
    ("schemata", Kind::Schemata),
    ("table_privileges", Kind::TablePrivileges),
    ("tables", Kind::Tables),
    ("views", Kind::Views),
    ("predictive_optimization_operations_history", Kind::Operations),
    ("replicas", Kind::Replicas),
];

pub(super) struct SystemTable {
    pub name: TableName,
    pub kind: Kind,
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
            Kind::Operations | Kind::Replicas => *schema == SchemaName::new(SYSTEM, "storage"),
            _ => schema.schema == INFORMATION_SCHEMA,
        })
    }

    pub fn columns(&self) -> SchemaRef {
        match self.kind {
            Kind::Catalogs => schema::<CatalogRow>(),
            Kind::Columns => schema::<ColumnRow>(),
            Kind::Metastores => schema::<MetastoreRow>(),
            Kind::Schemata => schema::<SchemaRow>(),
            Kind::TablePrivileges => schema::<PrivilegeRow>(),
            Kind::Tables => schema::<TableRow>(),
            Kind::Views => schema::<ViewRow>(),
            Kind::Operations => schema::<OperationRow>(),
            Kind::Replicas => schema::<ReplicaRow>(),
        }
    }

    /// A catalog's `information_schema` is about that catalog, and that of `system` about all.
    pub fn covers(&self, securable: &Securable) -> bool {
        let catalog = &self.name.schema.catalog;
        catalog == SYSTEM || securable.lineage().last() == Some(Securable::Catalog(catalog.clone()))
    }
}

row! {
    pub struct MetastoreRow {
        metastore_owner: String, storage_root: Location,
        rollback_window: String, rolled_back_retention: String, undrop_window: String,
    }
    pub struct CatalogRow { catalog_name: String, catalog_owner: String, facts: NamespaceFacts }
    pub struct SchemaRow { catalog_name: String, schema_name: String, schema_owner: String, facts: NamespaceFacts }
    pub struct NamespaceFacts { comment: Option<String>, storage_root: Option<Location>, created: Time }
    pub struct NameParts { table_catalog: String, table_schema: String, table_name: String }
    pub struct TableRow {
        name: NameParts, table_type: &'static str, table_owner: String, comment: Option<String>,
        data_source_format: Option<&'static str>, storage_path: Option<Location>, created: Time,
    }
    pub struct ViewRow { name: NameParts, view_definition: String }
    pub struct ColumnRow {
        name: NameParts, column_name: String, ordinal_position: u32, column_default: Option<String>,
        is_nullable: &'static str, data_type: String, full_data_type: String,
        generation_expression: Option<String>, partition_index: Option<u32>, comment: Option<String>,
    }
    pub struct PrivilegeRow {
        grantee: String, name: NameParts, privilege_type: String, is_grantable: &'static str, inherited_from: String,
    }
    pub struct OperationRow {
        catalog_name: String, schema_name: String, table_name: String, table_id: String,
        operation_type: String, operation_status: String, reason: String, message: Option<String>,
        location: String, num_files: u64, num_bytes: u64, start_time: Time, end_time: Time,
    }
    pub struct ReplicaRow {
        replica_name: String, source_name: String, status: &'static str,
        replica_version: Option<u64>, source_version: Option<u64>,
        versions_behind: Option<u64>, seconds_behind: Option<u64>, last_refresh_time: Option<Time>,
        message: Option<String>,
    }
}

impl From<ReplicaStatus> for ReplicaRow {
    fn from(replica: ReplicaStatus) -> Self {
        let ReplicaStatus { replica, source, state, replica_version, source_version, behind, refreshed_at } =
            replica;
        let (status, message) = match state {
            ReplicaState::Current => ("CURRENT", None),
            ReplicaState::Behind => ("BEHIND", None),
            ReplicaState::Diverged(version) => {
                ("DIVERGED", Some(format!("It has commits of its own from version {version} on.")))
            }
            ReplicaState::SourceReplaced => {
                ("DIVERGED", Some("Another table has taken the source's place.".to_owned()))
            }
            ReplicaState::Unreadable(error) => ("UNREADABLE", Some(error.to_string())),
            ReplicaState::SourceUnreadable(error) => ("SOURCE UNREADABLE", Some(error.to_string())),
        };
        Self {
            replica_name: replica.to_string(),
            source_name: source.to_string(),
            status,
            replica_version,
            source_version,
            versions_behind: behind.map(|(versions, _)| versions),
            seconds_behind: behind.map(|(_, time)| (time / SECOND).unsigned_abs()),
            last_refresh_time: refreshed_at.map(Time),
            message,
        }
    }
}

impl From<&TableName> for NameParts {
    fn from(name: &TableName) -> Self {
        let TableName { schema: SchemaName { catalog, schema }, table } = name.clone();
        Self { table_catalog: catalog, table_schema: schema, table_name: table }
    }
}
