//! What SQL scripts cannot show: files on disk, a second reader, other processes and the Rust API.
//!
//! It is one binary, because each one that links DataFusion costs time and gigabytes.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a panic is how a test fails")]

mod cli;
mod clone_rules;
mod conflicts;
mod damage;
mod embedding;
mod fixture;
mod history;
mod moves;
mod paths;
mod processes;
mod progress;
mod recovery;
mod refusals;
mod replace;
mod servers;
mod statistics;
mod table_features;
