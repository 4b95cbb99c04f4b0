//! The writers of a change's data files. A large rewrite gets one for each core, since encoding is most of its time.

use futures::TryStreamExt;
use tokio::task::JoinSet;

use crate::delta::{Add, DataWriter, Log, Snapshot, StringMap};
use crate::error::{Result, error};
use crate::operations::RowStream;

/// Each writer makes files of its own, which must not be small.
const FEWEST_BYTES_EACH: u64 = 32 << 20;

/// A writer holds the row group that it reads, the one that it encodes, and one on its way to the store.
const MEMORY_EACH: usize = 512 << 20;

pub(super) struct Writers {
    idle: Vec<DataWriter>,
    busy: JoinSet<(DataWriter, Result<()>)>,
}

fn writer(table: &Snapshot, log: &Log) -> Result<DataWriter> {
    DataWriter::new(log, &table.definition, Some(table), &table.definition.row_tracking_fields())
}

impl Writers {
    pub fn new(table: &Snapshot) -> Result<Self> {
        Ok(Self { idle: vec![writer(table, &table.log)?], busy: JoinSet::new() })
    }

    /// Adds as many as it pays to have for copying this many bytes.
    pub fn expect(&mut self, table: &Snapshot, bytes: u64) -> Result<()> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let count = cores.min((bytes / FEWEST_BYTES_EACH) as usize).min(table.log.memory / MEMORY_EACH);
        for _ in 1..count {
            self.idle.push(writer(table, &Log { memory: table.log.memory / count, ..table.log.clone() })?);
        }
        Ok(())
    }

    /// Waits for one, if all are busy.
    pub async fn idle(&mut self) -> Result<&mut DataWriter> {
        if self.idle.is_empty() {
            self.join_next().await.transpose()?;
        }
        self.idle.last_mut().ok_or_else(|| error!(Internal, "No writer is left."))
    }

    /// Copies rows of one partition in the background. A later call reports a failure.
    pub async fn start_copy(&mut self, mut rows: RowStream, partition: StringMap) -> Result<()> {
        self.idle().await?;
        if let Some(mut writer) = self.idle.pop() {
            self.busy.spawn(async move {
                let copy = async {
                    while let Some(batch) = rows.try_next().await? {
                        writer.copy(&batch, &partition).await?;
                    }
                    Ok(())
                };
                let copied = copy.await;
                (writer, copied)
            });
        }
        Ok(())
    }

    /// The new files, which are durable when this returns.
    pub async fn finish(&mut self) -> Result<Vec<Add>> {
        while self.join_next().await.transpose()?.is_some() {}
        let files = futures::future::join_all(self.idle.iter_mut().map(DataWriter::finish)).await;
        Ok(files.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    pub async fn discard(mut self) {
        while self.join_next().await.is_some() {}
        for writer in self.idle {
            writer.discard().await;
        }
    }

    async fn join_next(&mut self) -> Option<Result<()>> {
        Some(match self.busy.join_next().await? {
            Ok((writer, copied)) => {
                self.idle.push(writer);
                copied
            }
            Err(cause) => Err(error!(Internal, "A file was not rewritten to its end: {cause}.")),
        })
    }
}
