//! `CREATE`, `DROP`, `DESCRIBE` and `USE` of catalogs and schemas.

use std::sync::PoisonError;

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::{
    CatalogEntry, Excerpt, Part, SchemaEntry, SchemaName, Securable, TableName, quote,
};
use lakeshift_core::clock;
use lakeshift_core::operations::RowStream;
use lakeshift_core::storage::Location;

use crate::error::{ErrorClass, Result, bail};
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::sql::{Namespace, NamespaceAction};

#[derive(Debug, PartialEq)]
enum NamespaceRequest {
    CreateCatalog { entry: CatalogEntry, if_not_exists: bool },
    CreateSchema { entry: SchemaEntry, if_not_exists: bool },
    Drop { catalog: String, schema: Option<String>, if_exists: bool, cascade: bool },
    Use(SchemaName),
}

row! {
    struct CatalogFact { info_name: &'static str, info_value: String }
    struct SchemaFact { database_description_item: &'static str, database_description_value: String }
}

impl Planner<'_> {
    pub(crate) async fn namespace_statement(
        &mut self,
        target: Namespace,
        action: NamespaceAction,
    ) -> Result<LogicalPlan> {
        let securable = self.namespace(&target).await?;
        let (catalog, schema) = match securable.clone() {
            Securable::Catalog(name) | Securable::Location(name) => (name, None),
            Securable::Schema(name) | Securable::Table { name: TableName { schema: name, .. }, .. } => {
                (name.catalog, Some(name.schema))
            }
        };
        let name = SchemaName::new(&catalog, schema.as_ref().unwrap_or(&SchemaName::default().schema));
        self.request(match action {
            NamespaceAction::Create { if_not_exists, comment, managed_location } => {
                let managed_location = managed_location.as_deref().map(Location::parse).transpose()?;
                let warehouse = &self.scope.warehouse;
                if let Some(location) = &managed_location {
                    warehouse.storage.store(location)?;
                }
                let (owner, created_at) = (warehouse.user.clone(), warehouse.now());
                if schema.is_some() {
                    let entry = SchemaEntry { name, managed_location, comment, owner, created_at };
                    NamespaceRequest::CreateSchema { entry, if_not_exists }
                } else {
                    let entry = CatalogEntry { name: catalog, managed_location, comment, owner, created_at };
                    NamespaceRequest::CreateCatalog { entry, if_not_exists }
                }
            }
            NamespaceAction::Drop { if_exists, cascade } => {
                NamespaceRequest::Drop { catalog, schema, if_exists, cascade }
            }
            NamespaceAction::Describe { extended } => {
                let foreign = self.foreign_catalogs().await?.iter().find(|foreign| foreign.name == catalog);
                let connection = foreign.map(|foreign| ("Connection", foreign.connection.clone()));
                let excerpt = self.excerpt(Part::about(&securable)).await?;
                let optimization = self.scope.warehouse.catalog.optimization(&securable).await?;
                let facts = describe(&excerpt, &catalog, schema.as_deref(), optimization, extended)?
                    .into_iter()
                    .chain(connection);
                if let Namespace::Catalog(_) = target {
                    let rows = facts.map(|(info_name, info_value)| CatalogFact { info_name, info_value });
                    return self.answer("DescribeCatalog", catalog, rows);
                }
                let row = |(item, value)| SchemaFact {
                    database_description_item: item,
                    database_description_value: value,
                };
                return self.answer("DescribeSchema", securable.name(), facts.map(row));
            }
            NamespaceAction::MoveTables(clause) => return self.move_tables(securable, clause).await,
            NamespaceAction::Promote { dry_run: _ } if schema.is_none() => {
                bail!(Unsupported, "lakeshift does not support ALTER CATALOG … PROMOTE. Promote each schema.")
            }
            NamespaceAction::Promote { dry_run } => {
                return Box::pin(self.promote_schema(name, dry_run)).await;
            }
            NamespaceAction::Use => {
                self.excerpt(Part::about(&securable)).await?.check_namespace(&securable)?;
                NamespaceRequest::Use(name)
            }
        })
    }
}

impl Request for NamespaceRequest {
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::CreateCatalog { entry, .. } => ("CreateCatalog", quote(&entry.name)),
            Self::CreateSchema { entry, .. } => ("CreateSchema", entry.name.to_string()),
            Self::Drop { catalog, schema: None, .. } => ("DropCatalog", quote(catalog)),
            Self::Drop { catalog, schema: Some(schema), .. } => {
                ("DropSchema", SchemaName::new(catalog, schema).to_string())
            }
            Self::Use(name) => ("Use", name.to_string()),
        }
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let (warehouse, exists) =
            (&scope.warehouse, &[ErrorClass::SchemaAlreadyExists, ErrorClass::CatalogAlreadyExists]);
        match self {
            Self::CreateCatalog { entry, if_not_exists } => {
                Work::allowing(*if_not_exists, exists, warehouse.catalog.create_catalog(entry))
            }
            Self::CreateSchema { entry, if_not_exists } => {
                Work::allowing(*if_not_exists, exists, warehouse.catalog.create_schema(entry))
            }
            Self::Drop { catalog, schema, if_exists, cascade } => {
                let drop = warehouse.drop_namespace(catalog, schema.as_deref(), *cascade);
                Work::allowing(*if_exists, &[ErrorClass::SchemaNotFound], drop)
            }
            Self::Use(name) => Work::done(async {
                *scope.current_schema.lock().unwrap_or_else(PoisonError::into_inner) = name.clone();
                Ok(())
            }),
        }
    }
}

fn describe(
    directory: &Excerpt,
    catalog: &str,
    schema: Option<&str>,
    optimization: Option<(bool, Securable)>,
    extended: bool,
) -> Result<Vec<(&'static str, String)>> {
    let (securable, own_location, comment, owner, created_at) = match schema {
        Some(schema) => {
            let SchemaEntry { name, managed_location, comment, owner, created_at } =
                directory.schema(&SchemaName::new(catalog, schema))?;
            (Securable::Schema(name.clone()), managed_location, comment, owner, created_at)
        }
        None => {
            let CatalogEntry { name, managed_location, comment, owner, created_at } =
                directory.catalog(catalog)?;
            (Securable::Catalog(name.clone()), managed_location, comment, owner, created_at)
        }
    };
    let mut facts = vec![("Catalog Name", catalog.to_owned())];
    facts.extend(schema.map(|schema| ("Namespace Name", schema.to_owned())));
    facts.extend([
        ("Comment", comment.clone().unwrap_or_default()),
        ("Location", directory.managed_location(&securable).to_string()),
        ("Owner", owner.clone()),
    ]);
    if extended {
        facts.extend([
            ("Created At", clock::display(*created_at)),
            (
                if schema.is_some() { "RootLocation" } else { "Storage Root" },
                own_location.as_ref().map(Location::to_string).unwrap_or_default(),
            ),
            ("Predictive Optimization", securable.describe_optimization(optimization)),
        ]);
    }
    Ok(facts)
}
