//! `VERIFY TABLE`.

use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::verify::Finding;
use lakeshift_core::storage::Location;
use lakeshift_core::table::Table;

use crate::exec::{Request, Scope, Work, row};

#[derive(Debug, PartialEq)]
pub(super) struct Verify {
    pub table: Table,
    pub full: bool,
}

row! {
    struct Fault { path: Location, fault: &'static str, detail: String }
}

impl Request for Verify {
    fn describe(&self) -> (&'static str, String) {
        ("VerifyTable", format!("{}, full={}", self.table, self.full))
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let row = |Finding { file, fault, detail }| Fault { path: file, fault, detail };
        let faults = async move {
            Ok(scope.warehouse.verify(&self.table.snapshot, self.full).await?.into_iter().map(row).collect())
        };
        Work::listing_failures("Files with a fault", |_| true, faults)
    }
}
