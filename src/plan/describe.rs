//! `DESCRIBE`, `DESCRIBE HISTORY` and `DESCRIBE DETAIL`.

use arrow::datatypes::DataType::{self, Boolean, Int32, Int64, Utf8};
use arrow::datatypes::Field;
use datafusion::logical_expr::LogicalPlan;
use serde_json::{Map, Value, json};

use super::names::Resolved;
use super::node::{Rows, time_type};
use super::{Command, Planner};
use crate::catalog::TableKind;
use crate::clock;
use crate::delta::schema::{self, Column, field_text};
use crate::delta::{Access, HistoryEntry};
use crate::error::Result;
use crate::sql::{Describe, Subject};
use crate::table::Table;
use crate::warehouse::describe::{self, Detail};

const COLUMNS: &[(&str, DataType)] = &[("col_name", Utf8), ("data_type", Utf8), ("comment", Utf8)];

impl Planner<'_> {
    pub(super) async fn describe(&mut self, Describe { name, subject }: Describe) -> Result<LogicalPlan> {
        if let (Resolved::Host(_, provider), Subject::Columns { .. }) = (self.resolve(&name).await?, subject)
        {
            let type_name = |data_type| {
                schema::from_arrow(data_type)
                    .as_ref()
                    .map_or_else(|| data_type.to_string(), schema::type_name)
            };
            let fields = provider.schema().fields().clone();
            let rows = fields
                .iter()
                .map(|field| json!([field.name(), type_name(field.data_type()), null]))
                .collect();
            return Command::new("DescribeTable", &name, COLUMNS, async { Ok(rows) }).plan(None);
        }
        let table = self.open(&self.delta_ref(&name).await?).await?;
        table.check(Access::Read)?;
        let details = table.to_string();
        match subject {
            Subject::Columns { extended } => {
                Command::new("DescribeTable", details, COLUMNS, async move { columns(&table, extended) })
            }
            Subject::History { limit } => history(table, limit.map_or(usize::MAX, |limit| limit as usize)),
            Subject::Detail => detail(table),
        }
        .plan(None)
    }
}

fn columns(table: &Table, extended: bool) -> Result<Rows> {
    let definition = &table.snapshot.definition;
    let schema = definition.schema()?;
    let row = |Column { field, .. }: &Column| {
        let data_type = field_text(field, schema::CHAR_TYPE)
            .map_or_else(|| schema::type_name(&field.data_type), str::to_owned);
        json!([field.name, data_type, field_text(field, schema::COMMENT)])
    };
    let mut rows: Rows = schema.columns.iter().map(row).collect();
    let heading = |title: &str| [json!([title, "", ""]), json!(["# col_name", "data_type", "comment"])];
    if !schema.partitions.is_empty() {
        rows.extend(heading("# Partition Information"));
        rows.extend(schema.partitions.iter().map(|index| row(&schema.columns[*index])));
    }
    if !extended {
        return Ok(rows);
    }
    let entry = table.entry.as_ref();
    let kind = entry.map_or(TableKind::External, |entry| entry.kind);
    let properties: Vec<_> =
        definition.properties().iter().map(|(key, value)| format!("{key}={value}")).collect();
    let facts = [
        ("Catalog", entry.map(|entry| entry.name.schema.catalog.clone())),
        ("Database", entry.map(|entry| entry.name.schema.schema.clone())),
        ("Table", Some(entry.map_or_else(|| table.to_string(), |entry| entry.name.table.clone()))),
        ("Created Time", entry.map(|entry| clock::display(entry.created_at))),
        ("Type", Some(kind.as_str().to_owned())),
        ("Comment", definition.metadata.description.clone()),
        ("Location", Some(table.snapshot.root().to_string())),
        ("Provider", Some("delta".to_owned())),
        ("Owner", entry.map(|entry| entry.owner.clone())),
        ("Is_managed_location", Some((kind == TableKind::Managed).to_string())),
        // lakeshift runs no upkeep by itself.
        ("Predictive Optimization", Some("DISABLE".to_owned())),
        ("Table Properties", Some(format!("[{}]", properties.join(",")))),
    ];
    rows.extend([json!(["", "", ""]), json!(["# Detailed Table Information", "", ""])]);
    rows.extend(facts.into_iter().filter_map(|(name, value)| Some(json!([name, value?, ""]))));
    Ok(rows)
}

fn history(table: Table, limit: usize) -> Command {
    let texts =
        |names: &[&str]| DataType::Struct(names.iter().map(|name| Field::new(*name, Utf8, true)).collect());
    let columns = [
        ("version", Int64),
        ("timestamp", time_type()),
        ("userId", Utf8),
        ("userName", Utf8),
        ("operation", Utf8),
        ("operationParameters", text_map()),
        ("job", texts(&["jobId", "jobName", "jobRunId", "runId", "jobOwnerId", "triggerType"])),
        ("notebook", texts(&["notebookId"])),
        ("clusterId", Utf8),
        ("readVersion", Int64),
        ("isolationLevel", Utf8),
        ("isBlindAppend", Boolean),
        ("operationMetrics", text_map()),
        ("userMetadata", Utf8),
        ("engineInfo", Utf8),
    ];
    let row = |HistoryEntry { version, time, info }: HistoryEntry| {
        let object = |key| {
            info.entries(key).map(|entries| {
                entries.into_iter().map(|(key, text)| (key, text.into())).collect::<Map<String, Value>>()
            })
        };
        json!([
            version,
            time,
            info.text("userId"),
            info.text("userName"),
            info.text("operation"),
            object("operationParameters"),
            object("job"),
            object("notebook"),
            info.text("clusterId"),
            info.read_version(),
            info.text("isolationLevel"),
            info.is_blind_append(),
            object("operationMetrics"),
            info.text("userMetadata"),
            info.text("engineInfo"),
        ])
    };
    Command::new("DescribeHistory", table.to_string(), &columns, async move {
        Ok(describe::history(&table.snapshot, limit).await?.into_iter().map(row).collect())
    })
}

fn detail(table: Table) -> Command {
    let text_list = || DataType::new_list(Utf8, true);
    let columns = [
        ("format", Utf8),
        ("id", Utf8),
        ("name", Utf8),
        ("description", Utf8),
        ("location", Utf8),
        ("createdAt", time_type()),
        ("lastModified", time_type()),
        ("partitionColumns", text_list()),
        ("clusteringColumns", text_list()),
        ("numFiles", Int64),
        ("sizeInBytes", Int64),
        ("properties", text_map()),
        ("minReaderVersion", Int32),
        ("minWriterVersion", Int32),
        ("tableFeatures", text_list()),
    ];
    Command::new("DescribeDetail", table.to_string(), &columns, async move {
        let Detail { live, last_modified, clustering_columns } = describe::detail(&table.snapshot).await?;
        let (metadata, protocol) = (&table.snapshot.definition.metadata, &table.snapshot.definition.protocol);
        Ok(vec![json!([
            "delta",
            metadata.id,
            table.entry.as_ref().map(|entry| entry.name.to_string()).or(metadata.name.clone()),
            metadata.description,
            table.snapshot.root().to_string(),
            metadata.created_time,
            last_modified,
            metadata.partition_columns,
            clustering_columns,
            live.files,
            live.bytes,
            metadata.configuration,
            protocol.min_reader_version,
            protocol.min_writer_version,
            protocol.features(),
        ])])
    })
}

fn text_map() -> DataType {
    let pair = vec![Field::new("key", Utf8, false), Field::new("value", Utf8, true)];
    DataType::Map(Field::new_struct("entries", pair, false).into(), false)
}
