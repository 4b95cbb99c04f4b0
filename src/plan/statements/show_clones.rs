//! `SHOW CLONES`.

use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::clone::lineage::CloneStatus;
use lakeshift_core::storage::Location;
use lakeshift_core::table::{Table, TableRef};

use crate::exec::{Request, Scope, Work, row};

#[derive(Debug, PartialEq)]
pub(super) struct ShowClones {
    pub source: Table,
    pub principal: String,
}

row! {
    struct ShownClone {
        clone_name: String, kind: &'static str,
        source_version: Option<u64>, versions_behind: Option<u64>,
        num_held_files: u64, held_files_size: u64,
        location: Location, dropped: bool, readable: bool,
    }
}

impl Request for ShowClones {
    fn describe(&self) -> (&'static str, String) {
        ("ShowClones", self.source.to_string())
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let (source, user) = (&self.source.snapshot, &self.principal);
        let row = |CloneStatus { name, root, dropped, kind, source_version, held, readable }| ShownClone {
            clone_name: name.map_or_else(|| TableRef::Path(root.clone()), TableRef::Name).to_string(),
            kind: kind.name(),
            source_version,
            versions_behind: source_version.map(|version| source.version.saturating_sub(version)),
            num_held_files: held.files,
            held_files_size: held.bytes,
            location: root,
            dropped,
            readable,
        };
        Work::rows(async move {
            let directory = scope.warehouse.catalog.directory().await?;
            // The source's owner sees every clone, since each can keep a `DROP` from going ahead.
            let owns = scope.warehouse.is_administrator()
                || directory.table_at(source.root()).is_some_and(|entry| directory.owns(user, &entry.into()));
            let shown = |clone: &CloneStatus| {
                let table =
                    clone.name.as_ref().filter(|_| !clone.dropped).and_then(|name| directory.find(name));
                owns || table.is_some_and(|table| directory.shows(user, &table))
            };
            Ok(scope.warehouse.clones_of(source).await?.into_iter().filter(shown).map(row).collect())
        })
    }
}
