//! `COPY` and `CREATE EXTERNAL TABLE`, which DataFusion runs once we have checked their paths and given it a store.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{DdlStatement, Expr, LogicalPlan, LogicalPlanBuilder, cast, lit, when};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::Value;
use lakeshift_core::storage::Location;
use lakeshift_core::storage::hive_layout::DUCKDB_NULL;

use crate::error::{Result, bail, error};
use crate::plan::Planner;
use crate::provider::PlainFiles;
use crate::sql;

impl Planner<'_> {
    pub(crate) async fn copy(&mut self, copy: CopyToStatement) -> Result<LogicalPlan> {
        let CopyToStatement { source, target, partitioned_by, mut stored_as, mut options } = copy;
        let mut query = match source {
            CopyToSource::Query(query) => query,
            CopyToSource::Relation(name) => sql::select(Vec::new(), Some(sql::table_named(name)))?,
        };
        let headings = self.bind(&mut query).await?;
        let location = Location::parse(&target)?;
        self.scope.warehouse.check_outside_tables(&location).await?;
        let mut appends = false;
        for (_, value) in options.extract_if(.., |(key, _)| key.eq_ignore_ascii_case("append")) {
            let value = value.clone().into_string().unwrap_or_else(|| value.to_string());
            appends = value
                .to_lowercase()
                .parse()
                .map_err(|_| error!(InvalidArgument, "'append' is 'true' or 'false', not {value:?}."))?;
        }
        // Each COPY gives its files new names.
        let is_file = location.local_path().is_some_and(|path| path.is_file());
        if !appends && !is_file && self.scope.warehouse.storage.has_files(&location).await? {
            bail!(
                NonEmptyLocation,
                "{location} holds files already, and readers would get their rows too. Choose an empty folder, or add \
                 OPTIONS ('append' 'true')."
            );
        }
        let warehouse = &self.scope.warehouse;
        if (is_file
            || (location.local_path().is_none() && warehouse.storage.head(&location).await?.is_some()))
            && let Some(holder) = warehouse.catalog.holders(&location).await?.first()
        {
            bail!(
                LocationOverlap,
                "The shallow clone at {} may read {location}. Choose another name.",
                holder.root
            );
        }
        let name = location.name().to_lowercase();
        if let [compression @ ("gz" | "bz2" | "xz" | "zst"), format @ ("csv" | "json"), _, ..] =
            Vec::from_iter(name.rsplit('.'))[..]
        {
            stored_as.get_or_insert(format.to_owned());
            if !options.iter().any(|(key, _)| key.to_lowercase().ends_with("compression")) {
                options.push(("format.compression".into(), Value::SingleQuotedString(compression.into())));
            }
        }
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
        if copy.options.get("execution.keep_partition_by_columns").is_none_or(|keeps| keeps != "true") {
            copy.input = with_folder_names(Arc::unwrap_or_clone(copy.input), &copy.partition_by)?.into();
        }
        Ok(LogicalPlan::Copy(copy))
    }

    pub(crate) async fn plain_files(&self, statement: Statement) -> Result<LogicalPlan> {
        if let Statement::CreateExternalTable(create) = &statement {
            self.lend_stores(&create.locations)?;
        }
        let mut plan = self.host.statement_to_plan(statement).await?;
        if let LogicalPlan::Ddl(DdlStatement::CreateExternalTable(command)) = &mut plan {
            PlainFiles::take_over(command, self.scope.settings().time_zone);
        }
        Ok(plan)
    }

    pub(crate) fn lend_stores(&self, locations: &[String]) -> Result<()> {
        // DataFusion says what is wrong with any other text.
        locations
            .iter()
            .filter_map(|text| Location::parse(text).ok())
            .try_for_each(|location| self.lend_store(&location).map(drop))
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

/// DataFusion would name the folder of a null after whatever its array holds there, such as 0, and it refuses Hive's name
/// for that. So we take DuckDB's.
fn with_folder_names(rows: LogicalPlan, partitions: &[String]) -> Result<LogicalPlan> {
    if partitions.is_empty() {
        return Ok(rows);
    }
    let columns = rows.schema().iter().map(|(table, field)| {
        let value = Expr::from((table, field));
        if !partitions.contains(field.name()) {
            return Ok(value);
        }
        let null = if field.data_type().is_string() { "" } else { DUCKDB_NULL };
        Ok(when(value.clone().is_null(), lit(null))
            .otherwise(cast(value, DataType::Utf8))?
            .alias(field.name()))
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    Ok(LogicalPlanBuilder::from(rows).project(columns)?.build()?)
}
