//! The core without SQL: one contract on every store, one on both databases, one on both metastores, and a simulation under seeded faults.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a panic is how a test fails")]

mod catalog;
#[cfg(all(feature = "glue", feature = "hive"))]
mod metastores;
mod mock_store;
mod simulation;
mod storage;
mod test_servers;
