//! Foreign catalogs. `mirror` brings our rows in line with a metastore, `entries` makes and drops its entries, and `parquet`
//! checks a Parquet table before it is cloned.

mod entries;
mod mirror;
mod parquet;
