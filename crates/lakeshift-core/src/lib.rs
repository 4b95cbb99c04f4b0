//! The core of [lakeshift](https://docs.rs/lakeshift): Delta tables, their catalog, and the operations on them. It knows
//! neither SQL nor DataFusion.
//!
//! Applications use the `lakeshift` crate. The items here serve that crate and this one's tests, check no rights, and
//! can change in any release.
//!
//! Each module imports only from those after it: [`operations`], `retention`, [`import`], [`table`], [`warehouse`],
//! [`catalog`], [`foreign`], `iceberg`, [`delta`], [`copy`], [`storage`], [`error`] and [`clock`].

pub mod catalog;
pub mod clock;
pub mod copy;
pub mod delta;
pub mod error;
pub mod foreign;
mod iceberg;
pub mod import;
pub mod operations;
mod retention;
pub mod storage;
pub mod table;
pub mod warehouse;
pub mod zone;
