//! A result as it arrives, with a look at its first rows.

use std::collections::VecDeque;

use crate::{Result, TimeZone};
use arrow::array::RecordBatch;
use datafusion::prelude::DataFrame;
use futures::stream::{BoxStream, Fuse};
use futures::{StreamExt, TryStreamExt};

use super::local_times;

pub struct Batches {
    ahead: VecDeque<RecordBatch>,
    stream: Fuse<BoxStream<'static, Result<RecordBatch>>>,
}

impl Batches {
    pub async fn of(frame: DataFrame, zone: TimeZone) -> Result<Self> {
        let stream = frame.execute_stream().await?.map(move |batch| local_times::spell(batch?, zone));
        Ok(Self { ahead: VecDeque::new(), stream: stream.boxed().fuse() })
    }

    /// The batches that hold the next `rows` rows, or all that are left. They are not taken.
    pub async fn look_ahead(&mut self, rows: usize) -> Result<&[RecordBatch]> {
        let mut held: usize = self.ahead.iter().map(RecordBatch::num_rows).sum();
        while held < rows
            && let Some(batch) = self.stream.try_next().await?
        {
            held += batch.num_rows();
            self.ahead.extend((batch.num_rows() > 0).then_some(batch));
            tokio::task::yield_now().await;
        }
        Ok(&*self.ahead.make_contiguous())
    }

    /// Drops the batches that [`Self::look_ahead`] gave.
    pub fn skip_ahead(&mut self) {
        self.ahead.clear();
    }

    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        // Ctrl-C is noticed only when the work waits, and a source that is always ready never makes it wait.
        tokio::task::yield_now().await;
        match self.ahead.pop_front() {
            Some(batch) => Ok(Some(batch)),
            None => self.stream.try_next().await,
        }
    }
}
