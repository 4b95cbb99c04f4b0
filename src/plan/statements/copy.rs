//! `COPY` and `CREATE EXTERNAL TABLE`, which DataFusion runs once we have checked their paths and given it a store.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use lakeshift_core::storage::Location;

use crate::error::{Result, bail, error};
use crate::plan::Planner;
use crate::sql;

impl Planner<'_> {
    pub(crate) async fn copy(&mut self, copy: CopyToStatement) -> Result<LogicalPlan> {
        let CopyToStatement { source, target, partitioned_by, stored_as, options } = copy;
        let mut query = match source {
            CopyToSource::Query(query) => query,
            CopyToSource::Relation(name) => sql::select(Vec::new(), Some(sql::table_named(name)))?,
        };
        let headings = self.bind(&mut query).await?;
        let location = Location::parse(&target)?;
        self.scope.warehouse.check_outside_tables(&location).await?;
        let url = self.lend_store(&location)?;
        // As a URL, no character of the path can be taken for a wildcard.
        let target = format!("{url}{}", if target.ends_with('/') { "/" } else { "" });
        let source = CopyToSource::Query(query);
        let copy = CopyToStatement { source, target, partitioned_by, stored_as, options };
        let LogicalPlan::Copy(mut copy) = self.state().statement_to_plan(Statement::CopyTo(copy)).await?
        else {
            bail!(Internal, "COPY was planned as something else.");
        };
        copy.input = headings.restore(self.with_spark_meaning(Arc::unwrap_or_clone(copy.input))?)?.into();
        for name in &mut copy.partition_by {
            let fields = copy.input.schema().fields();
            if let Some(field) = fields.iter().find(|field| field.name().to_lowercase() == *name) {
                name.clone_from(field.name());
            }
        }
        Ok(LogicalPlan::Copy(copy))
    }

    pub(crate) async fn plain_files(&self, statement: Statement) -> Result<LogicalPlan> {
        if let Statement::CreateExternalTable(create) = &statement {
            // DataFusion says what is wrong with any other text.
            for location in create.locations.iter().filter_map(|text| Location::parse(text).ok()) {
                self.lend_store(&location)?;
            }
        }
        Ok(self.host.statement_to_plan(statement).await?)
    }

    /// Gives the session a store for the bucket, unless it has one.
    fn lend_store(&self, location: &Location) -> Result<url::Url> {
        let url = url::Url::parse(&location.url())
            .map_err(|e| error!(InvalidLocation, "Cannot use {location}: {e}."))?;
        let runtime = self.host.runtime_env();
        if runtime.object_store_registry.get_store(&url).is_err() {
            runtime.register_object_store(&url, self.scope.warehouse.storage.router(location)?);
        }
        Ok(url)
    }
}
