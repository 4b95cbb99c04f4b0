//! A file for each statement: how it is planned, the request that results, and the columns of its result.

mod alter;
mod alter_columns;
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
mod repair;
mod replace_where;
mod restore;
mod schema_evolution;
mod show;
mod show_clones;
mod show_create;
mod vacuum;
mod verify;
mod views;
