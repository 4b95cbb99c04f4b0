//! `DESCRIBE` of a table or a view, and the `SHOW` statements that are about one.

use std::fmt::Display;

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::{Securable, TableEntry, TableKind, ViewEntry};
use lakeshift_core::clock;
use lakeshift_core::delta::definition::properties::{
    FEATURE_PREFIX, MIN_READER_VERSION, MIN_WRITER_VERSION, stored_key,
};
use lakeshift_core::delta::schema::{self, field_text};
use lakeshift_core::delta::{Access, Definition, HistoryEntry};
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::clustering::clustering_columns;
use lakeshift_core::operations::describe::{self, Detail};
use lakeshift_core::storage::Location;
use lakeshift_core::table::Table;
use serde::Deserialize;
use serde_json::{Value, json};

use super::show_clones::ShowClones;
use super::show_create;
use super::verify::Verify;
use crate::error::Result;
use crate::exec::{Nested, Request, Scope, TextMap, Time, Work, row};
use crate::plan::Planner;
use crate::plan::column_facts::ColumnFacts;
use crate::plan::names::Resolved;
use crate::sql::{Describe, Subject};

/// Absent facts are left out.
type Facts = Vec<(&'static str, Option<String>)>;

/// The statements that read more of the log than planning does.
#[derive(Debug, PartialEq)]
enum DescribeLog {
    History(Table, Option<u64>),
    Detail(Table),
}

row! {
    struct ColumnName { col_name: String }
    struct Description { col_name: String, data_type: String, comment: Option<String> }
    struct CreateStatement { createtab_stmt: String }
    struct Property { key: String, value: Option<String> }
    struct Commit {
        version: u64, timestamp: Time, userId: Option<String>, userName: Option<String>,
        operation: Option<String>, operationParameters: Option<TextMap>,
        job: Option<Nested<Job>>, notebook: Option<Nested<Notebook>>, clusterId: Option<String>,
        readVersion: Option<u64>, isolationLevel: Option<String>, isBlindAppend: Option<bool>,
        operationMetrics: Option<TextMap>, userMetadata: Option<String>, engineInfo: Option<String>,
    }
    #[derive(Deserialize)]
    struct Job {
        jobId: Option<String>, jobName: Option<String>, jobRunId: Option<String>,
        runId: Option<String>, jobOwnerId: Option<String>, triggerType: Option<String>,
    }
    #[derive(Deserialize)]
    struct Notebook { notebookId: Option<String> }
    struct TableDetail {
        format: &'static str, id: String, name: Option<String>, description: Option<String>,
        location: Location, createdAt: Option<Time>, lastModified: Option<Time>,
        partitionColumns: Vec<String>, clusteringColumns: Vec<String>, numFiles: u64, sizeInBytes: u64,
        properties: TextMap, minReaderVersion: u32, minWriterVersion: u32, tableFeatures: Vec<String>,
    }
}

impl Planner<'_> {
    pub(crate) async fn describe(&mut self, Describe { name, subject }: Describe) -> Result<LogicalPlan> {
        let about_columns = matches!(subject, Subject::Columns { .. } | Subject::ColumnNames);
        let mut clustering = Vec::new();
        let (columns, facts) = match self.resolve(&name).await? {
            Resolved::Host(_, provider) if about_columns => {
                (ColumnFacts::of_result(&provider.schema()), Vec::new())
            }
            Resolved::Temporary(view) if about_columns => (self.temporary_columns(&view).await?, Vec::new()),
            Resolved::System(table) if about_columns => {
                (ColumnFacts::of_result(&table.columns()), Vec::new())
            }
            Resolved::View(view) if about_columns => (self.view_columns(&view).await?, view_facts(&view)),
            Resolved::View(view) if matches!(subject, Subject::Definition) => {
                return self.create_statement(&view.name, show_create::of_view(&view));
            }
            _ => {
                let table = self.table(&name).await?;
                table.check(Access::Read)?;
                let facts = match subject {
                    Subject::Columns { extended: true } => self.table_facts(&table).await?,
                    Subject::Columns { extended: false } | Subject::ColumnNames => Vec::new(),
                    Subject::History { limit } => return self.request(DescribeLog::History(table, limit)),
                    Subject::Detail => return self.request(DescribeLog::Detail(table)),
                    Subject::Clones => {
                        return self
                            .request(ShowClones { source: table, principal: self.principal().into() });
                    }
                    Subject::Faults { full } => return self.request(Verify { table, full }),
                    Subject::Definition => {
                        return self.create_statement(&table, show_create::of_table(&table)?);
                    }
                    Subject::Properties { key } => {
                        return self.answer("ShowTableProperties", &table, properties(&table, key));
                    }
                };
                clustering = clustering_rows(&table)?;
                (ColumnFacts::of_table(&table.snapshot.definition)?, facts)
            }
        };
        let Subject::Columns { extended } = subject else {
            let rows = columns.into_iter().map(|column| ColumnName { col_name: column.name });
            return self.answer("ShowColumns", name, rows);
        };
        self.answer(
            "DescribeTable",
            name,
            description(&columns, clustering, if extended { facts } else { Vec::new() }),
        )
    }

    fn create_statement(&self, name: &dyn Display, createtab_stmt: String) -> Result<LogicalPlan> {
        self.answer("ShowCreateTable", name, [CreateStatement { createtab_stmt }])
    }

    async fn optimization_of(&self, entry: &TableEntry) -> Result<String> {
        let table = Securable::from(entry);
        let decided = self.scope.warehouse.catalog.optimization(&table).await?;
        let setting = decided.as_ref().map(|(enabled, _)| *enabled);
        Ok(match entry.kind {
            _ if Box::pin(self.scope.warehouse.keeps_replica(entry, setting)).await? => {
                "ENABLE (as a replica)".to_owned()
            }
            TableKind::Managed => table.describe_optimization(decided),
            TableKind::External => "DISABLE".to_owned(),
        })
    }

    async fn table_facts(&self, table: &Table) -> Result<Facts> {
        let (entry, definition) = (table.entry.as_ref(), &table.snapshot.definition);
        let kind = entry.map_or(TableKind::External, |entry| entry.kind);
        let properties: Vec<_> =
            definition.properties().iter().map(|(key, value)| format!("{key}={value}")).collect();
        let optimization = match entry {
            Some(entry) => self.optimization_of(entry).await?,
            None => "DISABLE".to_owned(),
        };
        Ok(vec![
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
            ("Predictive Optimization", Some(optimization)),
            ("Table Properties", Some(format!("[{}]", properties.join(",")))),
        ])
    }
}

fn view_facts(view: &ViewEntry) -> Facts {
    vec![
        ("Catalog", Some(view.name.schema.catalog.clone())),
        ("Database", Some(view.name.schema.schema.clone())),
        ("Table", Some(view.name.table.clone())),
        ("Created Time", Some(clock::display(view.created_at))),
        ("Type", Some("VIEW".to_owned())),
        ("Comment", view.comment.clone()),
        ("View Text", Some(view.query.clone())),
        ("View Catalog and Namespace", Some(view.context.to_string())),
        ("Owner", Some(view.owner.clone())),
    ]
}

fn clustering_rows(table: &Table) -> Result<Vec<Description>> {
    let schema = table.snapshot.definition.schema()?;
    let row = |path: Vec<String>| {
        let field = schema.fields_along(&path)?.pop()?;
        let comment = field_text(field, schema::COMMENT).map(str::to_owned);
        Some(Description {
            col_name: path.join("."),
            data_type: schema::type_name(&field.data_type),
            comment,
        })
    };
    Ok(clustering_columns(&table.snapshot)?.into_iter().filter_map(row).collect())
}

fn description(columns: &[ColumnFacts], clustering: Vec<Description>, facts: Facts) -> Vec<Description> {
    let text = |name: &str, value: &str, comment: &str| Description {
        col_name: name.into(),
        data_type: value.into(),
        comment: Some(comment.into()),
    };
    let row = |column: &ColumnFacts| Description {
        comment: column.comment.clone(),
        ..text(&column.name, &column.data_type, "")
    };
    let mut rows: Vec<_> = columns.iter().map(row).collect();
    let mut partitions: Vec<_> = columns.iter().filter(|column| column.partition_index.is_some()).collect();
    partitions.sort_by_key(|column| column.partition_index);
    if !partitions.is_empty() {
        rows.extend([text("# Partition Information", "", ""), text("# col_name", "data_type", "comment")]);
        rows.extend(partitions.into_iter().map(row));
    }
    if !clustering.is_empty() {
        rows.extend([text("# Clustering Information", "", ""), text("# col_name", "data_type", "comment")]);
        rows.extend(clustering);
    }
    if !facts.is_empty() {
        rows.extend([text("", "", ""), text("# Detailed Table Information", "", "")]);
        rows.extend(facts.into_iter().filter_map(|(name, value)| Some(text(name, &value?, ""))));
    }
    rows
}

/// As in Spark, the protocol shows as properties too.
fn properties(table: &Table, key: Option<String>) -> Vec<Property> {
    let Definition { protocol, metadata, .. } = &table.snapshot.definition;
    let mut all = metadata.configuration.clone();
    all.set(MIN_READER_VERSION, protocol.min_reader_version);
    all.set(MIN_WRITER_VERSION, protocol.min_writer_version);
    for feature in protocol.writer_features.iter().flatten() {
        all.set(&format!("{FEATURE_PREFIX}{feature}"), "supported");
    }
    match key {
        Some(key) => vec![Property { value: all.text(&stored_key(&key)).map(str::to_owned), key }],
        None => {
            all.iter().map(|(key, value)| Property { key: key.clone(), value: Some(value.clone()) }).collect()
        }
    }
}

impl Request for DescribeLog {
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::History(table, _) => ("DescribeHistory", table.to_string()),
            Self::Detail(table) => ("DescribeDetail", table.to_string()),
        }
    }

    fn work<'a>(&'a self, _: &'a Scope, _: RowStream) -> Work<'a> {
        match self {
            Self::History(table, limit) => Work::rows(async {
                let limit = limit.map_or(usize::MAX, |limit| limit as usize);
                Ok(describe::history(&table.snapshot, limit).await?.into_iter().map(commit).collect())
            }),
            Self::Detail(table) => Work::row(detail(table)),
        }
    }

    fn keeps_names(&self) -> bool {
        true
    }
}

fn commit(HistoryEntry { version, time, info }: HistoryEntry) -> Commit {
    let text = |key| info.text(key).map(str::to_owned);
    let object = |key| info.entries(key).map(Value::from_iter);
    Commit {
        version,
        timestamp: Time(time),
        userId: text("userId"),
        userName: text("userName"),
        operation: text("operation"),
        operationParameters: object("operationParameters").map(TextMap),
        job: object("job").and_then(|job| Job::deserialize(job).ok()).map(Nested),
        notebook: object("notebook").and_then(|notebook| Notebook::deserialize(notebook).ok()).map(Nested),
        clusterId: text("clusterId"),
        readVersion: info.read_version(),
        isolationLevel: text("isolationLevel"),
        isBlindAppend: info.is_blind_append(),
        operationMetrics: object("operationMetrics").map(TextMap),
        userMetadata: text("userMetadata"),
        engineInfo: text("engineInfo"),
    }
}

async fn detail(table: &Table) -> Result<TableDetail> {
    let Detail { live, last_modified, clustering_columns } = describe::detail(&table.snapshot).await?;
    let Definition { metadata, protocol } = table.snapshot.definition.clone();
    Ok(TableDetail {
        format: "delta",
        id: metadata.id,
        name: table.entry.as_ref().map(|entry| entry.name.to_string()).or(metadata.name),
        description: metadata.description,
        location: table.snapshot.root().clone(),
        createdAt: metadata.created_time.map(Time),
        lastModified: last_modified.map(Time),
        partitionColumns: metadata.partition_columns,
        clusteringColumns: clustering_columns,
        numFiles: live.files,
        sizeInBytes: live.bytes,
        properties: TextMap(json!(metadata.configuration)),
        minReaderVersion: protocol.min_reader_version,
        minWriterVersion: protocol.min_writer_version,
        tableFeatures: protocol.features().into_iter().map(str::to_owned).collect(),
    })
}
