//! Shares a session's memory among the operators of its queries.
//!
//! In DataFusion's own pools, one sort that merges its files takes all that is free, and the next one then fails for
//! lack of the little that it needs to spill. Here each operator is sure of a small share, whatever the others have.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

/// How many files a sort merges at once. This is all that bounds a merge's memory.
pub(super) const FILES_PER_MERGE: usize = 6;

#[derive(Debug)]
pub(super) struct Pool {
    limit: usize,
    used: AtomicUsize,
    /// The operators that can spill.
    spillers: AtomicUsize,
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: 0.into(), spillers: 0.into() }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} bytes", self.reserved(), self.limit)
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "lakeshift"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.spillers.fetch_add(consumer.can_spill().into(), Ordering::Relaxed);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.spillers.fetch_sub(consumer.can_spill().into(), Ordering::Relaxed);
    }

    fn grow(&self, _: &MemoryReservation, more: usize) {
        self.used.fetch_add(more, Ordering::Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, less: usize) {
        self.used.fetch_sub(less, Ordering::Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, more: usize) -> Result<()> {
        let (consumer, own, all) = (
            reservation.consumer(),
            reservation.size().saturating_add(more),
            self.reserved().saturating_add(more),
        );
        let fits = match consumer.can_spill() {
            // Spilling frees nothing before the first batch.
            true => {
                own == more
                    || own <= self.limit / 2 / self.spillers.load(Ordering::Relaxed).max(1)
                    || all <= self.limit / 2
            }
            // A merge takes over the rows that its sort has held, and is how those get to a file.
            false => consumer.name().contains("Merge") || own <= self.limit / 16 || all <= self.limit,
        };
        if !fits {
            return resources_err!("{} asks for {more} bytes, and {self} are in use", consumer.name());
        }
        self.grow(reservation, more);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}
