//! `CREATE CATALOG … CLONE`, and `CREATE SCHEMA … CLONE` as its simplest case.
//!
//! Every version is fixed, and every table that is to be replaced is checked, before the first is copied. The new
//! schemas appear together at the end, with their catalog if that is new too.

use super::schema::{Outcome, SchemaClone, SchemaPlan};
use crate::catalog::{CatalogEntry, Part, SchemaName, Securable, TableName};
use crate::delta::Access;
use crate::error::{ErrorClass, Result};
use crate::operations::dry_run::Decision;
use crate::warehouse::Warehouse;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SchemaClones {
    pub schemas: Vec<SchemaClone>,
    /// The target, if it is a catalog that is not there yet.
    pub new_catalog: Option<CatalogEntry>,
    /// The source and the target, if they are catalogs and the statement has `COPY GRANTS`.
    pub catalog_grants: Option<(String, String)>,
    /// The targets among `schemas` whose sources have been dropped. Each goes too, unless something is kept in it.
    pub obsolete: Vec<SchemaName>,
}

impl Warehouse {
    pub async fn clone_schemas(&self, request: &SchemaClones) -> Result<Vec<(TableName, Outcome)>> {
        let mut plans = request.plans(self, Access::Commit).await?;
        let with_grants = request.schemas.iter().filter(|schema| schema.copies_grants);
        let sources = Vec::from_iter(with_grants.map(|schema| Part::Members(schema.source.clone())));
        let rights = self.catalog.excerpt_of(&sources).await?;
        for plan in &plans {
            plan.check(self).await?;
        }
        let mut is_fail_back = false;
        for old in request.schemas.iter().filter(|schema| schema.replaced.is_some()) {
            is_fail_back |= self.catalog.schema_source(&old.source).await?.as_ref() == Some(&old.target.name);
        }
        let (meter, mut finished, mut pairs) = (self.meter(), Vec::new(), Vec::new());
        for (plan, schema) in plans.iter_mut().zip(&request.schemas) {
            match Box::pin(plan.run(self, &meter)).await? {
                Some(new) => pairs.extend(plan.pairs(&finished.push_mut(new).tables)),
                None if schema.copies_grants => {
                    let target = self.catalog.excerpt(&Part::Members(schema.target.name.clone())).await?;
                    self.catalog.copy_rights(&rights, &plan.pairs(&target.tables)).await?
                }
                None => {}
            }
        }
        let catalogs = request.catalog_grants.clone();
        pairs.extend(catalogs.map(|(from, to)| (Securable::Catalog(from), Securable::Catalog(to))));
        if !(finished.is_empty() && pairs.is_empty() && request.new_catalog.is_none()) {
            self.catalog.publish_schemas(request.new_catalog.as_ref(), &finished, (&rights, &pairs)).await?;
        }
        // A fail-back has brought a schema that was made in the replica. The next refresh goes the other way again.
        for new in request
            .schemas
            .iter()
            .filter(|schema| schema.replaced.is_none() && schema.with_history && schema.force)
        {
            if is_fail_back && self.catalog.schema_source(&new.source).await?.is_none() {
                self.catalog.record_schema_clone(&new.source, &new.target.name, [&[], &[]]).await?;
            }
        }
        for schema in request.obsolete.iter().filter(|schema| **schema != SchemaName::default()) {
            match self.catalog.drop_schema(schema, false, self.now()).await {
                Err(error) if error.class() == ErrorClass::NotEmpty => {}
                dropped => dropped?,
            }
        }
        let mut outcomes = Vec::from_iter(plans.into_iter().flat_map(|plan| plan.outcomes));
        outcomes.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(outcomes)
    }

    pub async fn dry_run_schema_clones(&self, request: &SchemaClones) -> Result<Vec<Decision>> {
        let mut decisions = Vec::new();
        for plan in request.plans(self, Access::Read).await? {
            decisions.extend(Box::pin(plan.decide(self)).await);
        }
        decisions.sort_by(|a, b| a.table.cmp(&b.table));
        Ok(decisions)
    }
}

impl SchemaClones {
    async fn plans(&self, warehouse: &Warehouse, access: Access) -> Result<Vec<SchemaPlan<'_>>> {
        let mut plans = Vec::new();
        for schema in &self.schemas {
            plans
                .push(Box::pin(SchemaPlan::new(warehouse, schema, self.new_catalog.as_ref(), access)).await?);
        }
        Ok(plans)
    }
}
