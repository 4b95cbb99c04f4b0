//! Tables over plain files, where DataFusion alone would misread them.

mod csv;
mod factory;
mod listing;

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::TableReference;
use datafusion::datasource::listing::ListingTable;
use datafusion::execution::session_state::SessionState;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use lakeshift_core::zone::Zone;

pub(crate) use self::factory::PlainFiles;
use crate::error::{Result, bail};

/// Any other table of the session comes back as it is.
pub(crate) fn plain_files(
    session: &dyn Session,
    table: Arc<dyn TableProvider>,
    zone: Zone,
) -> Result<Arc<dyn TableProvider>> {
    let Some(files) = table.downcast_ref::<ListingTable>() else { return Ok(table) };
    if let Some(name) = files.table_paths().iter().find_map(|path| path.get_table_ref().as_ref()) {
        forget_listing(session, name)?;
    }
    let (schema, is_text) =
        (table.schema(), ["csv", "json"].contains(&files.options().format.get_ext().as_str()));
    let is_guessed_time =
        |kind: &DataType| matches!(kind, DataType::Timestamp(unit, None) if *unit != TimeUnit::Microsecond);
    if let Some(column) = schema.fields().iter().find(|field| is_guessed_time(field.data_type()))
        && is_text
        && zone != Zone::UTC
    {
        bail!(
            Unsupported,
            "DataFusion reads the times in the column {} as UTC, and the session is in {zone}. Declare the table's \
             columns with that one as STRING, and cast it.",
            column.name()
        );
    }
    let has_floats = schema.fields().iter().any(|field| field.data_type().is_floating());
    Ok(if has_floats && !is_text { Arc::new(WithoutStatistics(table)) } else { table })
}

/// DataFusion keeps a table's first listing for ever, and so would miss each file that came later.
fn forget_listing(session: &dyn Session, table: &TableReference) -> Result<()> {
    let listings = session.runtime_env().cache_manager.get_list_files_cache();
    Ok(listings.map_or(Ok(()), |listings| listings.drop_table_entries(table))?)
}

/// A footer's bounds leave `NaN` out. Where they are equal, DataFusion would give that value to every row.
#[derive(Debug)]
struct WithoutStatistics(Arc<dyn TableProvider>);

#[async_trait]
impl TableProvider for WithoutStatistics {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        self.0.table_type()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        self.0.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let Some(mut state) = session.as_any().downcast_ref::<SessionState>().cloned() else {
            bail!(Internal, "A query runs in something other than a session.");
        };
        state.config_mut().options_mut().execution.collect_statistics = false;
        self.0.scan(&state, projection, filters, limit).await
    }
}
