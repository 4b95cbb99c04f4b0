//! A seeded simulation of the real core: several processes, two catalogs and an object store that misbehaves.
//!
//! Everything runs on one thread with tokio's clock paused, so a seed fixes the whole schedule.
//!
//! - `scenario` turns a seed into a table, some processes and the statements that they run.
//! - `operations`, `changes`, `copies` and `cleanups` hold our statements, `outsider` those that run with the second
//!   catalog, and `engine` another engine's. Each declares what it means to do to the rows, and then calls the core.
//! - `replicas` has the statements on the main table's replica, and the model of that. `promotions` has both for `PROMOTE`.
//! - `link` gives every storage or catalog call its delay and its fault, and `store` carries it out.
//! - `model` sees each commit land, and applies what its statement declared. `ledger` sees each delete land.
//! - `verdict` judges how each statement ended, and `audit` compares what the core reads with the model.
//!
//! The tests are in `seeds` (random runs), `crashes` (a crash at every call), `races` (a stall at every call), `metastore` and
//! `stories` (one race each).
//!
//! To add a statement, write a function like `operations::overwrite` and give it a row in `scenario::OPERATIONS`.

mod audit;
mod changes;
mod cleanups;
mod copies;
mod crashes;
mod engine;
mod fail_backs;
mod ledger;
mod link;
mod metastore;
mod model;
mod operations;
mod outsider;
mod process;
mod promotions;
mod races;
mod replicas;
mod scenario;
mod seeds;
mod store;
mod stories;
mod trace;
mod verdict;
mod world;
