//! Reads a piece of one file, less the row groups, pages and rows that cannot match.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lakeshift_core::delta::schema::reshape::{Matching, reshape};
use lakeshift_core::delta::{Add, DataFile, DeletionVector, Lengths, Log, Output};

use super::Wanted;
use super::fields::{UsedFields, uses_any};
use super::row_filter::RowFilter;
use crate::error::Result;
use crate::provider::Pruner;

/// A row group with fewer rows is read whole: it has about one page, and each further request costs more than that.
const FEWEST_ROWS_TO_SEARCH: i64 = 20_000;

/// After this many row groups with too many matches, a scan stops looking for the matches first.
const MOST_VAIN_SEARCHES: usize = 2;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

#[derive(Debug)]
pub(in crate::provider) struct ScanFile {
    pub add: Add,
    /// If set, only the rows that this vector names are read.
    pub within: Option<DeletionVector>,
    /// The values of the columns that follow the table's own.
    pub extra: Vec<Output>,
}

/// One of `parts` equal runs of a file's row groups.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub file: Arc<ScanFile>,
    pub part: usize,
    pub parts: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Reader {
    log: Log,
    pub schema: SchemaRef,
    projection: Vec<usize>,
    filters: Vec<Arc<dyn PhysicalExpr>>,
    pub limit: Option<usize>,
    pub fields: UsedFields,
    /// The indices in the result of the columns that come as dictionaries.
    dictionaries: Vec<usize>,
    pub late_filter: Option<Arc<LateFilter>>,
    pruner: Arc<Pruner>,
    vain_searches: Arc<AtomicUsize>,
}

/// What `EXPLAIN ANALYZE` shows.
#[derive(Clone)]
pub(super) struct Counters {
    files_opened: Count,
    row_groups_skipped: Count,
    rows_skipped: Count,
    bytes_read: Count,
    /// Those that `bytes_read` has yet to get.
    fetched: Arc<AtomicU64>,
}

impl Counters {
    pub fn new(metrics: &ExecutionPlanMetricsSet, partition: usize) -> Self {
        let names = ["files_opened", "row_groups_skipped", "rows_skipped", "bytes_read"];
        let [files_opened, row_groups_skipped, rows_skipped, bytes_read] =
            names.map(|name| MetricBuilder::new(metrics).counter(name, partition));
        Self { files_opened, row_groups_skipped, rows_skipped, bytes_read, fetched: Arc::default() }
    }

    fn note_bytes(&self) {
        self.bytes_read.add(self.fetched.swap(0, Ordering::Relaxed) as usize);
    }
}

/// A filter that is filled in while the query runs, such as the range of the keys on a join's other side. It is how
/// a `MERGE` reads only the files that its source can match.
#[derive(Debug)]
pub(super) struct LateFilter {
    pub filter: Arc<dyn PhysicalExpr>,
    /// With the generation of the filter that it was made from.
    pruner: Mutex<Option<(u64, Arc<Pruner>)>>,
}

impl LateFilter {
    pub fn new(filter: Arc<dyn PhysicalExpr>) -> Self {
        Self { filter, pruner: Mutex::default() }
    }

    fn pruner(&self, reader: &Reader) -> Arc<Pruner> {
        let (generation, mut cached) =
            (snapshot_generation(&self.filter), self.pruner.lock().unwrap_or_else(PoisonError::into_inner));
        cached.take_if(|(made_from, _)| *made_from != generation);
        let make = || reader.pruner.at_run_time(reader.schema.clone(), self.filter.clone());
        cached.get_or_insert_with(|| (generation, make().into())).1.clone()
    }
}

impl Reader {
    pub fn new(log: Log, Wanted { schema, projection, filters, limit }: Wanted, pruner: Arc<Pruner>) -> Self {
        let (fields, dictionaries, late_filter, vain_searches) = Default::default();
        Self {
            log,
            schema,
            projection,
            filters,
            limit,
            fields,
            dictionaries,
            late_filter,
            pruner,
            vain_searches,
        }
    }

    /// `None` unless these are plain strings of the table, which no filter needs as such.
    pub fn with_dictionaries(&self, columns: &[usize]) -> Option<Self> {
        if self.late_filter.is_some() || self.filters.iter().any(|filter| uses_any(filter, columns)) {
            return None;
        }
        let mut fields = self.schema.fields().to_vec();
        for at in columns {
            let column = self.pruner.schema.columns.get(self.projection[*at])?;
            if *column.logical.data_type() != DataType::Utf8 || matches!(column.lengths, Lengths::Char(_)) {
                return None;
            }
            fields[*at] = Output::Dictionary(column.clone()).field();
        }
        Some(Self { schema: Schema::new(fields).into(), dictionaries: columns.to_vec(), ..self.clone() })
    }

    pub async fn open(
        self: Arc<Self>,
        piece: Piece,
        batch_size: usize,
        counters: Counters,
    ) -> Result<Batches> {
        let Piece { file: scanned, part, parts } = piece;
        let late = self.late_filter.as_ref().map(|filter| filter.pruner(&self));
        if late.as_ref().is_some_and(|late| !late.keeps(&scanned.add)) {
            return Ok(stream::empty().boxed());
        }
        let mut file =
            DataFile::open(&self.log, &scanned.add, self.pruner.schema.mapping).await?.at_most(self.limit);
        counters.files_opened.add(usize::from(part == 0));
        file.count_bytes(&counters.fetched);
        if let Some(vector) = &scanned.within {
            file = file.only(&vector.read(&self.log.storage, &self.log.root).await?);
        }
        let footer = file.parquet.metadata().clone();
        let all = footer.num_row_groups() * part / parts..footer.num_row_groups() * (part + 1) / parts;
        let (mut groups, pruners) =
            (all.clone().collect(), Vec::from_iter(late.into_iter().chain([self.pruner.clone()])));
        for pruner in &pruners {
            pruner.retain_row_groups(&file, &mut groups).await;
        }
        counters.row_groups_skipped.add(all.len() - groups.len());

        let columns = Vec::from_iter(0..self.projection.len());
        let is_choosy = self.limit.is_some() || self.late_filter.is_some() || !self.filters.is_empty();
        if !is_choosy
            || groups.iter().all(|group| footer.row_group(*group).num_rows() < FEWEST_ROWS_TO_SEARCH)
        {
            let batches = self.read(file, &scanned, groups, (&columns, &self.fields), batch_size)?;
            return Ok(batches.inspect(move |_| counters.note_bytes()).boxed());
        }
        if self.limit.is_some() || pruners.iter().any(|pruner| pruner.has_bounds()) {
            file.load_page_index().await;
        }
        let (shared, counted) = (Arc::new((self, file, scanned, pruners, columns)), counters.clone());
        let read_group = move |group| {
            let (shared, counters) = (shared.clone(), counters.clone());
            async move {
                let (reader, file, scanned, pruners, columns) = &*shared;
                let rows = reader.search(file, scanned, group, pruners, batch_size).await?;
                let (all, kept) =
                    (file.parquet.metadata().row_group(group).num_rows().unsigned_abs(), count(&rows));
                counters.rows_skipped.add((all - kept) as usize);
                counters.note_bytes();
                let groups = Vec::from_iter((kept > 0).then_some(group));
                reader.read(file.clone().within(rows), scanned, groups, (columns, &reader.fields), batch_size)
            }
        };
        Ok(stream::iter(groups).then(read_group).try_flatten().inspect(move |_| counted.note_bytes()).boxed())
    }

    /// The positions in a row group that are worth reading.
    async fn search(
        self: &Arc<Self>,
        file: &DataFile,
        scanned: &ScanFile,
        group: usize,
        pruners: &[Arc<Pruner>],
        batch_size: usize,
    ) -> Result<Vec<Range<u64>>> {
        let groups = file.parquet.metadata().row_groups();
        let start: u64 = groups[..group].iter().map(|group| group.num_rows().unsigned_abs()).sum();
        let pages = pruners
            .iter()
            .filter_map(|pruner| pruner.matching_pages(file, group))
            .min_by_key(|pages| count(pages));
        let pages =
            pages.unwrap_or_else(|| std::iter::once(0..groups[group].num_rows().unsigned_abs()).collect());
        let pages = Vec::from_iter(pages.into_iter().map(|page| start + page.start..start + page.end));

        let is_hopeful = !pages.is_empty() && self.vain_searches.load(Ordering::Relaxed) < MOST_VAIN_SEARCHES;
        let late = self.late_filter.as_ref().map(|late| &late.filter);
        let Some(filter) = is_hopeful.then(|| RowFilter::of(&self.filters, late, &self.schema)).flatten()
        else {
            return Ok(pages);
        };
        let size = |columns: &[usize], fields| {
            let leaves = file.leaves(&self.outputs(scanned, columns, fields));
            leaves
                .iter()
                .map(|leaf| groups[group].column(*leaf).compressed_size())
                .fold(0, i64::saturating_add)
        };
        // The filter's own columns are read twice, so the others have to outweigh them.
        if size(&filter.columns, &filter.fields)
            > size(&Vec::from_iter(0..self.projection.len()), &self.fields) / 2
        {
            return Ok(pages);
        }
        let candidates = file.clone().within(pages.clone());
        let positions = candidates.live_positions(&[group]);
        let values =
            self.read(candidates, scanned, vec![group], (&filter.columns, &filter.fields), batch_size)?;
        Ok(filter.few_matches(values, positions).await?.unwrap_or_else(|| {
            self.vain_searches.fetch_add(1, Ordering::Relaxed);
            pages
        }))
    }

    /// `columns` are indices into the scan's result.
    fn outputs(&self, scanned: &ScanFile, columns: &[usize], fields: &UsedFields) -> Vec<Output> {
        let table = &self.pruner.schema.columns;
        let output = |at: &usize| match table.get(self.projection[*at]) {
            Some(column) if self.dictionaries.contains(at) => Output::Dictionary(column.clone()),
            Some(column) => Output::Column(fields.narrow(column)),
            None => scanned.extra[self.projection[*at] - table.len()].clone(),
        };
        columns.iter().map(output).collect()
    }

    fn read(
        self: &Arc<Self>,
        file: DataFile,
        scanned: &ScanFile,
        groups: Vec<usize>,
        (columns, fields): (&[usize], &UsedFields),
        batch_size: usize,
    ) -> Result<Batches> {
        let batches = file.read(&self.outputs(scanned, columns, fields), groups, batch_size)?;
        let (reader, schema, columns) =
            (self.clone(), Arc::new(self.schema.project(columns)?), columns.to_vec());
        // An extra column may be stored under another name.
        let named = move |batch: Result<RecordBatch>| {
            let (_, mut arrays, rows) = batch?.into_parts();
            for (values, at) in
                arrays.iter_mut().zip(&columns).filter(|(_, at)| !reader.dictionaries.contains(at))
            {
                if let Some(column) = reader.pruner.schema.columns.get(reader.projection[*at]) {
                    // Delta Spark stores a CHAR value as it was given, and pads it as it is read.
                    *values =
                        column.lengths.pad(&reshape(values, column.logical.data_type(), Matching::Name)?)?;
                }
            }
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
        };
        Ok(batches.err_into().map(named).boxed())
    }
}

fn count(rows: &[Range<u64>]) -> u64 {
    rows.iter().map(|range| range.end - range.start).sum()
}
