//! A file for each statement: how it is planned, the request that results, and the columns of its result.

mod alter;
mod change_rows;
mod clone;
mod clone_schema;
mod convert;
mod copy;
mod create;
mod describe;
mod drop;
mod dry_run;
mod govern;
mod insert;
mod moves;
mod namespaces;
mod optimize;
mod refresh;
mod repair;
mod restore;
mod settings;
mod show;
mod show_clones;
mod show_create;
mod temporary_views;
mod vacuum;
mod verify;
mod views;
