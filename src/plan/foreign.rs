//! Has the warehouse mirror what a statement names in a foreign catalog, before rights are checked and names resolved.

use std::sync::PoisonError;

use lakeshift_core::catalog::{ForeignCatalog, Part, Securable, TableName};
use lakeshift_core::foreign::Entry;

use super::Planner;
use crate::error::{Result, bail};
use crate::sql::{Diff, Namespace, NamespaceAction, Object, Show, Statement};

impl Planner<'_> {
    pub(super) async fn foreign_catalogs(&self) -> Result<&[ForeignCatalog]> {
        Ok(self
            .shared
            .foreign_catalogs
            .get_or_try_init(|| self.scope.warehouse.catalog.foreign_catalogs())
            .await?)
    }

    /// Somebody who may not use a catalog learns nothing from its metastore.
    async fn mirrors(&self, catalog: &str) -> Result<bool> {
        Ok(self.foreign_catalogs().await?.iter().any(|foreign| foreign.name == catalog)
            && (self.scope.warehouse.is_administrator()
                || self
                    .excerpt(Part::Catalogs)
                    .await?
                    .shows(self.principal(), &Securable::Catalog(catalog.to_owned()))))
    }

    /// For the schemas and catalogs that a statement names. Each table is mirrored as its name is resolved.
    pub(super) async fn mirror_for(&self, statement: &Statement) -> Result<()> {
        if self.foreign_catalogs().await?.is_empty() {
            return Ok(());
        }
        match statement {
            Statement::Show(Show::Schemas { catalog, .. }) => {
                self.mirror(
                    &Securable::Catalog(catalog.clone().unwrap_or(self.current_schema().catalog)),
                    false,
                )
                .await
            }
            Statement::Show(Show::Tables { schema, .. }) => {
                self.mirror(&Securable::Schema(self.schema_or_current(schema.as_ref())?), true).await
            }
            // One has to be able to forget a metastore that is gone, or to look at what we know of it.
            Statement::Namespace(
                Namespace::Catalog(_),
                NamespaceAction::Drop { .. } | NamespaceAction::Describe { .. },
            )
            | Statement::Govern(Object::Namespace(Namespace::Catalog(_)), _) => Ok(()),
            Statement::Namespace(target, NamespaceAction::MoveTables(_)) => {
                self.mirror(&self.namespace(target).await?, true).await
            }
            Statement::Namespace(target, _) | Statement::Govern(Object::Namespace(target), _) => {
                self.mirror(&self.namespace(target).await?, false).await
            }
            Statement::Diff(Diff::Schemas([old, new])) => {
                self.mirror(&Securable::Schema(self.schema_name(old)?), true).await?;
                self.mirror(&Securable::Schema(self.schema_name(new)?), true).await
            }
            Statement::SyncSchema(sync) => {
                self.mirror(&Securable::Schema(self.schema_name(&sync.schema)?), true).await
            }
            Statement::CloneNamespace(clone) => {
                let target = self.namespace(&clone.target).await?;
                if self.mirrors(catalog_of(&target)).await? {
                    bail!(
                        Unsupported,
                        "A schema or a catalog cannot be cloned into a foreign catalog. Clone its tables one by one."
                    );
                }
                self.mirror(&self.namespace(&clone.source).await?, true).await
            }
            _ => Ok(()),
        }
    }

    /// The schemas of the catalog that is or holds `part`, and perhaps the tables in `part`.
    pub(super) async fn mirror(&self, part: &Securable, with_tables: bool) -> Result<()> {
        let (warehouse, catalog) = (&self.scope.warehouse, catalog_of(part));
        if !self.mirrors(catalog).await? {
            return Ok(());
        }
        match part {
            Securable::Catalog(_) if with_tables => Box::pin(warehouse.mirror_catalog(catalog)).await?,
            _ => _ = Box::pin(warehouse.mirror_schemas(catalog)).await?,
        }
        if let (Securable::Schema(schema), true) = (part, with_tables) {
            Box::pin(warehouse.mirror_tables(schema)).await?;
        }
        self.forget_directory();
        Ok(())
    }

    /// Returns the entry of a table that is not a Delta table. A statement asks the metastore once for each name.
    pub(super) async fn mirror_table(&self, name: &TableName) -> Result<Option<Entry>> {
        let seen = || self.shared.mirrored.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(entry) = seen().get(name) {
            return Ok(entry.clone());
        }
        if !self.mirrors(&name.schema.catalog).await? {
            return Ok(None);
        }
        let entry = match Box::pin(self.scope.warehouse.mirror_table(name)).await {
            // The statement says that in its own way, or allows for it.
            Err(error) if error.class() == crate::ErrorClass::SchemaNotFound => None,
            entry => entry?,
        };
        self.forget_directory();
        seen().insert(name.clone(), entry.clone());
        Ok(entry)
    }
}

fn catalog_of(part: &Securable) -> &str {
    match part {
        Securable::Catalog(name) | Securable::Location(name) => name,
        Securable::Schema(name) | Securable::Table { name: TableName { schema: name, .. }, .. } => {
            &name.catalog
        }
    }
}
