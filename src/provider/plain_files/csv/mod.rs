//! CSV files as a table.
//!
//! DataFusion's own reads every file by position, and takes its types from the first rows of the first. Here `records`
//! reads each file as text, `headings` finds its columns, and `values` gives them a type that changes none of them.

mod headings;
mod quotes;
mod records;
mod values;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{CreateExternalTable, Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lakeshift_core::delta::schema::same_name;
use lakeshift_core::storage::hive_layout::{DUCKDB_NULL, NULL};
use lakeshift_core::zone::Zone;

use self::headings::Headings;
use self::records::{Dialect, Records};
use self::values::Kind;
use super::listing::{self, PlainFile};
use crate::error::{Error, Result, bail};

#[derive(Debug)]
pub(super) struct CsvTable(Arc<Reading>);

#[derive(Debug)]
struct Reading {
    locations: Vec<ListingTableUrl>,
    dialect: Dialect,
    headings: Headings,
    /// The columns that the files have, and then those that their folders give.
    schema: SchemaRef,
    /// For each column whose type was inferred.
    kinds: Vec<Kind>,
    /// The columns from folders in which `NULL` is a word.
    with_words: Vec<String>,
    zone: Zone,
}

impl CsvTable {
    pub async fn open(
        session: &dyn Session,
        command: &CreateExternalTable,
        locations: Vec<ListingTableUrl>,
        zone: Zone,
    ) -> Result<Self> {
        let (dialect, files) =
            (Dialect::new(session, &command.options)?, listing::list(session, &locations).await?);
        let typed = |field: &Arc<Field>| match field.data_type() {
            DataType::Timestamp(_, _) => Field::new(field.name(), values::timestamp(), true),
            other => Field::new(field.name(), other.clone(), true),
        };
        let (mut partitions, mut fields): (Vec<_>, Vec<_>) = command
            .schema
            .fields()
            .iter()
            .map(typed)
            .partition(|field| command.table_partition_cols.contains(field.name()));
        let (mut first, declared) = (None, Vec::from_iter(fields.iter().map(|field| field.name().clone())));
        for file in &files {
            first =
                Some((&file.name, dialect.open(file).await?.first)).filter(|(_, first)| !first.is_empty());
            if first.is_some() {
                break;
            }
        }
        let Some((name, first)) = first else {
            bail!(InvalidFiles, "The files at {} are empty. Check the path.", command.locations.join(", "));
        };
        let (headings, mut kinds) = (Headings::new(name, &first, &declared, &dialect)?, Vec::new());
        if declared.is_empty() {
            kinds = infer(&files, &dialect, &headings).await?;
            fields.extend(
                headings
                    .names
                    .iter()
                    .zip(&kinds)
                    .map(|(name, kind)| Field::new(name, kind.data_type(), true)),
            );
            let deepest = files.iter().map(|file| &file.partitions).max_by_key(|folders| folders.len());
            let folders = deepest.into_iter().flatten().map(|(column, _)| column);
            let folders = folders.filter(|column| !headings.names.iter().any(|name| same_name(name, column)));
            partitions.extend(folders.map(|column| Field::new(column, DataType::Utf8, true)));
        }
        let has_words = |field: &&Field| {
            let values = files.iter().filter_map(|file| folder_text(file, field.name()));
            let kind = values
                .filter(|text| !["", NULL, DUCKDB_NULL].contains(text))
                .fold(Kind::Null, |kind, text| kind.and(Kind::of(text, None)));
            field.data_type().is_string() && (!declared.is_empty() || kind.data_type().is_string())
        };
        let with_words = partitions.iter().filter(has_words).map(|field| field.name().clone()).collect();
        let schema = Arc::new(Schema::new([fields, partitions].concat()));
        Ok(Self(Reading { locations, dialect, headings, schema, kinds, with_words, zone }.into()))
    }
}

/// It reads all rows, since the one code with a leading zero may be the last.
async fn infer(files: &[PlainFile], dialect: &Dialect, headings: &Headings) -> Result<Vec<Kind>> {
    let (mut kinds, mut rows) = (vec![Kind::Null; headings.names.len()], 0);
    for file in files {
        let Records { first, mut batches } = dialect.open(file).await?;
        let indices =
            if first.is_empty() { Vec::new() } else { headings.find(&file.name, &first, dialect)? };
        while rows < dialect.inferred_rows
            && let Some(batch) = batches.try_next().await?
        {
            rows += batch.num_rows();
            for (kind, index) in kinds.iter_mut().zip(&indices).filter(|(kind, _)| **kind != Kind::Text) {
                let texts = batch.column(*index).as_string::<i32>().iter().flatten();
                *kind = texts.fold(*kind, |kind, text| kind.and(Kind::of(text, dialect.decimal_separator)));
            }
        }
    }
    if let Some(index) = kinds.iter().position(|kind| *kind == Kind::CommaNumber) {
        bail!(
            InvalidFiles,
            "The column {} of {} has numbers with a comma. If that is a decimal comma, read it with CREATE EXTERNAL TABLE … \
             OPTIONS ('format.decimal_separator' ','). With '.', they stay text.",
            headings.names[index],
            files[0].name
        );
    }
    Ok(kinds)
}

impl Reading {
    async fn rows(
        self: Arc<Self>,
        file: PlainFile,
        columns: Vec<usize>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let Records { first, batches } = self.dialect.open(&file).await?;
        let indices = if first.is_empty() {
            Vec::new()
        } else {
            self.headings.find(&file.name, &first, &self.dialect)?
        };
        let schema = Arc::new(self.schema.project(&columns)?);
        let convert = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let values = columns.iter().map(|column| {
                let texts = match indices.get(*column) {
                    Some(index) => batch.column(*index).clone(),
                    None => self.folder_value(&file, self.schema.field(*column).name(), batch.num_rows())?,
                };
                self.convert(&texts, *column, &file)
            });
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), values.collect::<Result<_>>()?, &options)?)
        };
        Ok(batches.map(convert).boxed())
    }

    fn convert(&self, texts: &ArrayRef, column: usize, file: &PlainFile) -> Result<ArrayRef> {
        let (field, separator) = (self.schema.field(column), self.dialect.decimal_separator);
        if field.data_type() == texts.data_type() {
            return Ok(texts.clone());
        }
        let values = values::convert(texts, field.data_type(), separator, self.zone)?;
        // A file may have come, or changed, since the type was inferred.
        let changes = |text: &str| {
            self.kinds
                .get(column)
                .is_some_and(|kind| kind.and(Kind::of(text, separator)).data_type() != *field.data_type())
        };
        let mut rows = texts.as_string::<i32>().iter().enumerate();
        let Some((_, Some(text))) =
            rows.find(|(row, text)| text.is_some_and(|text| values.is_null(*row) || changes(text)))
        else {
            return Ok(values);
        };
        let way_on = match Kind::of(text, None) {
            Kind::CommaNumber => "For a decimal comma, add OPTIONS ('format.decimal_separator' ',').",
            _ => {
                "Declare it as VARCHAR in CREATE EXTERNAL TABLE, or name what stands for null in OPTIONS ('format.null_value' '…')."
            }
        };
        let kind = crate::spark::type_name(field.data_type());
        bail!(
            InvalidFiles,
            "The column {} is {kind}, and {} has {text:?} in it. {way_on}",
            field.name(),
            file.name
        )
    }

    fn folder_value(&self, file: &PlainFile, column: &String, rows: usize) -> Result<ArrayRef> {
        let Some(text) = folder_text(file, column) else {
            bail!(
                InvalidFiles,
                "{} lies in no folder {column}=…, as other files do. Move it, or choose the files with a wildcard.",
                file.name
            );
        };
        let is_null =
            ["", NULL].contains(&text) || (text == DUCKDB_NULL && !self.with_words.contains(column));
        Ok(Arc::new(std::iter::repeat_n((!is_null).then_some(text), rows).collect::<StringArray>()))
    }
}

fn folder_text<'a>(file: &'a PlainFile, column: &str) -> Option<&'a str> {
    file.partitions.iter().find(|(name, _)| same_name(name, column)).map(|(_, text)| text.as_str())
}

#[async_trait]
impl TableProvider for CsvTable {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let (reading, files) = (&self.0, listing::list(session, &self.0.locations).await?);
        let columns = projection.cloned().unwrap_or_else(|| (0..reading.schema.fields().len()).collect());
        let schema = Arc::new(reading.schema.project(&columns)?);
        let shares =
            files.chunks(files.len().div_ceil(session.config().target_partitions()).max(1)).map(|files| {
                Arc::new(Share {
                    reading: reading.clone(),
                    files: files.to_vec(),
                    columns: columns.clone(),
                    schema: schema.clone(),
                }) as _
            });
        Ok(Arc::new(StreamingTableExec::try_new(schema.clone(), shares.collect(), None, [], false, limit)?))
    }
}

/// The files that one task reads.
#[derive(Debug)]
struct Share {
    reading: Arc<Reading>,
    files: Vec<PlainFile>,
    columns: Vec<usize>,
    schema: SchemaRef,
}

impl PartitionStream for Share {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (reading, columns) = (self.reading.clone(), self.columns.clone());
        let rows =
            stream::iter(self.files.clone()).then(move |file| reading.clone().rows(file, columns.clone()));
        Box::pin(RecordBatchStreamAdapter::new(
            self.schema.clone(),
            rows.try_flatten().err_into::<Error>().err_into(),
        ))
    }
}
