//! Writes a checkpoint: one Parquet file under the classic name, which readers of both specifications find.

mod columns;

use std::collections::HashSet;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use futures::future::BoxFuture;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;
use serde::Serialize;
use serde_json::json;

use crate::clock::Millis;
use crate::delta::parquet_file::writer_properties;
use crate::delta::{Action, Add, Definition, DeletionVector, Log, Snapshot, TableSchema};
use crate::error::{Error, Result, error};
use crate::storage::{Digest, Spool};

/// Small row groups bound the memory of both the writer and the readers.
const ROW_GROUP: usize = 50_000;

/// From this many adds on, a batch is worth another thread.
const LARGE_BATCH: usize = 500;

pub async fn write(snapshot: &Snapshot, now: Millis) -> Result<()> {
    write_to(&snapshot.log, snapshot, now, |_| Ok(())).await
}

/// Puts the checkpoint into any log, with each file action as `change` leaves it.
pub(crate) async fn write_to(
    log: &Log,
    snapshot: &Snapshot,
    now: Millis,
    change: impl Fn(&mut Action) -> Result<()>,
) -> Result<()> {
    let expired = now.saturating_sub(snapshot.properties().file_retention()?);
    let (mut checkpoint, mut files) =
        (Builder::new(&snapshot.definition, None), snapshot.files_and_tombstones());
    while let Some(actions) = files.next_actions().await? {
        let (mut adds, mut tombstones) = (Vec::new(), Vec::new());
        for mut action in actions {
            change(&mut action)?;
            match action {
                Action::Add(add) => adds.push(add),
                Action::Remove(mut remove) if remove.deletion_timestamp.unwrap_or(0) > expired => {
                    remove.data_change = false;
                    tombstones.push(Action::Remove(remove));
                }
                _ => {}
            }
        }
        checkpoint = checkpoint.push(adds, tombstones).await;
    }
    checkpoint.finish(log, snapshot).await
}

/// A checkpoint with the state of `snapshot`, and none of its files.
pub(crate) async fn write_without_files(snapshot: &Snapshot) -> Result<()> {
    Builder::new(&snapshot.definition, None).finish(&snapshot.log, snapshot).await
}

pub(crate) async fn write_hint(log: &Log, hint: &Spool) -> Result<()> {
    // Hadoop would check the new hint against its checksum of the old one, and fail.
    if log.root.is_local() {
        log.storage.delete(vec![log.folder().child("._last_checkpoint.crc")]).await?;
    }
    log.storage.put(&log.last_checkpoint_file(), hint).await
}

/// A checkpoint in the making. It encodes one batch while its caller reads the next, and keeps any error for the end.
pub struct Builder(std::sync::Mutex<BoxFuture<'static, Result<CheckpointFile>>>);

impl Builder {
    /// For the adds of a table's first commit, taken as that is written so that they need not be read back. Each path
    /// has to be in its one canonical spelling.
    pub(crate) fn for_first_commit(definition: &Definition) -> Self {
        Self::new(definition, Some(HashSet::new()))
    }

    fn new(definition: &Definition, seen: Option<HashSet<Digest>>) -> Self {
        let typed = definition.properties().is_true("delta.checkpoint.writeStatsAsStruct");
        let schema = columns::schema(definition.protocol.has("v2Checkpoint"));
        let stats = ColumnPath::new(vec!["add".into(), "stats".into()]);
        let properties = writer_properties(definition.properties())
            .set_dictionary_enabled(false)
            .set_column_statistics_enabled(stats, EnabledStatistics::None)
            .set_max_row_group_row_count(Some(ROW_GROUP))
            .build();
        let file = |as_struct| CheckpointFile {
            schema,
            properties,
            as_struct,
            seen,
            writer: None,
            rows: 0,
            adds: 0,
        };
        Self::after(std::future::ready(typed.then(|| definition.schema()).transpose().map(file)))
    }

    fn after(work: impl Future<Output = Result<CheckpointFile>> + Send + 'static) -> Self {
        Self(work.boxed().into())
    }

    async fn file(self) -> Result<CheckpointFile> {
        self.0.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner).await
    }

    pub async fn push(self, adds: Vec<Add>, tombstones: Vec<Action>) -> Self {
        let (file, is_large) = (self.file().await, adds.len() >= LARGE_BATCH);
        let encode = move || {
            let mut file = file?;
            file.write_adds(adds)?;
            file.write_rows(&tombstones).map(|()| file)
        };
        if !is_large {
            return Self::after(std::future::ready(encode()));
        }
        let encoding = tokio::task::spawn_blocking(encode);
        Self::after(encoding.map(|joined| joined.map_err(|e| error!(Internal, "{e}"))?))
    }

    /// Adds the rest of the state of `snapshot`, whose files are those that were pushed, and stores the checkpoint.
    pub async fn finish(self, log: &Log, snapshot: &Snapshot) -> Result<()> {
        let Snapshot { version, definition, .. } = snapshot;
        let mut file = self.file().await?;
        // In a row group of its own, the state can be read without a look at the files.
        if let Some(writer) = file.writer.as_mut().filter(|_| file.rows >= LARGE_BATCH) {
            writer.flush().map_err(failed)?;
        }
        let mut state = vec![
            Action::Protocol(definition.protocol.clone()),
            Action::MetaData(definition.metadata.clone()),
        ];
        state.extend(snapshot.txns.values().cloned().map(Action::Txn));
        state.extend(snapshot.domains.values().cloned().map(Action::DomainMetadata));
        file.write_rows(&state)?;
        if definition.protocol.has("v2Checkpoint") {
            file.write_rows(&[json!({ "checkpointMetadata": { "version": version } })])?;
        }

        let Some(writer) = file.writer else { return Ok(()) };
        let content = writer.into_inner().map_err(failed)?;
        let location = log.folder().child(&format!("{version:020}.checkpoint.parquet"));
        if log.storage.create(&location, &content, None).await? {
            let hint = json!({ "version": version, "size": file.rows, "sizeInBytes": content.len(), "numOfAddFiles": file.adds });
            write_hint(log, &hint.to_string().into_bytes().into()).await?;
        }
        Ok(())
    }
}

struct CheckpointFile {
    schema: SchemaRef,
    properties: WriterProperties,
    /// Set if the table asks for typed statistics. The JSON ones are always written too, since they lose nothing.
    as_struct: Option<TableSchema>,
    /// Set if the adds have not been through a replay, which counts a file once however often a commit adds it.
    seen: Option<HashSet<Digest>>,
    writer: Option<ArrowWriter<Spool>>,
    rows: usize,
    adds: usize,
}

impl CheckpointFile {
    fn write_adds(&mut self, mut adds: Vec<Add>) -> Result<()> {
        if let Some(seen) = &mut self.seen {
            adds.retain(|add| {
                let vector = add.deletion_vector.as_ref().map(DeletionVector::unique_id);
                seen.insert(Digest::of(&(add.path.as_str(), vector)))
            });
        }
        if adds.is_empty() { Ok(()) } else { self.write(columns::add_rows(&self.schema, &adds)?, &adds) }
    }

    fn write_rows(&mut self, rows: &[impl Serialize]) -> Result<()> {
        if rows.is_empty() { Ok(()) } else { self.write(columns::any_rows(&self.schema, rows)?, &[]) }
    }

    fn write(&mut self, mut batch: RecordBatch, adds: &[Add]) -> Result<()> {
        if let Some(table) = &self.as_struct {
            batch = columns::with_parsed_columns(batch, adds, table)?;
        }
        let writer = match &mut self.writer {
            Some(writer) => writer,
            empty => empty.insert(
                ArrowWriter::try_new(Spool::default(), batch.schema(), Some(self.properties.clone()))
                    .map_err(failed)?,
            ),
        };
        self.rows += batch.num_rows();
        self.adds += adds.len();
        writer.write(&batch).map_err(failed)
    }
}

fn failed(error: parquet::errors::ParquetError) -> Error {
    error!(Storage, "Cannot write a checkpoint: {error}.").caused_by(error)
}
