//! `CLONE` and `LIKE`.

use arrow::datatypes::DataType::Int64;
use datafusion::logical_expr::LogicalPlan;
use serde_json::json;

use super::names::Resolved;
use super::{Command, Planner};
use crate::error::{ErrorClass, Result, bail};
use crate::sql::{CloneTable, CreateLike, TableSource};
use crate::warehouse::clone::{CloneMetrics, CloneRequest};

impl Planner<'_> {
    pub(super) async fn clone_table(&mut self, clone: CloneTable) -> Result<LogicalPlan> {
        let CloneTable {
            mode,
            name,
            depth,
            source: TableSource { name: source, version },
            location,
            properties,
        } = clone;
        let target = self.target(&name, location, mode, ErrorClass::CloneAmbiguousTarget).await?;
        let Resolved::Delta(source) = self.resolve(&source).await? else {
            bail!(
                CloneUnsupportedSource,
                "{source} is not a Delta table, so it cannot be cloned. Use CREATE TABLE … AS SELECT."
            );
        };
        let request = CloneRequest { source, as_of: self.as_of(version).await?, target, depth, properties };
        let details =
            format!("{} from {}, depth={depth:?}, mode={mode:?}", request.target.table, request.source);
        let columns = [
            ("source_table_size", Int64),
            ("source_num_of_files", Int64),
            ("num_removed_files", Int64),
            ("num_copied_files", Int64),
            ("removed_files_size", Int64),
            ("copied_files_size", Int64),
        ];
        let row = |CloneMetrics { source, removed, copied }| {
            json!([source.bytes, source.files, removed.files, copied.files, removed.bytes, copied.bytes])
        };
        let warehouse = self.warehouse();
        let work = async move { Ok(warehouse.clone_table(&request).await?.map(row).into_iter().collect()) };
        Command::new("CloneTable", details, &columns, work).plan(None)
    }

    pub(super) async fn create_like(&mut self, like: CreateLike) -> Result<LogicalPlan> {
        let CreateLike { mode, name, source, location, properties } = like;
        let target = self.target(&name, location, mode, ErrorClass::InvalidLocation).await?;
        let source = self.open(&self.delta_ref(&source).await?).await?;
        let (warehouse, details) =
            (self.warehouse(), format!("{} like {source}, mode={mode:?}", target.table));
        let work =
            async move { warehouse.create_like(&target, &source, &properties).await.map(|()| Vec::new()) };
        Command::new("CreateTableLike", details, &[], work).plan(None)
    }
}
