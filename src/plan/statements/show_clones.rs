//! `SHOW CLONES`.

use lakeshift_core::catalog::Part;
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
            let (warehouse, mut rows) = (&scope.warehouse, Vec::new());
            // The source's owner sees every clone, since each can keep a `DROP` from going ahead.
            let mut owns = warehouse.is_administrator();
            if !owns && let Some(entry) = warehouse.catalog.occupancy(source.root()).await?.table {
                let excerpt = warehouse.catalog.excerpt(&Part::Table(entry.name.clone())).await?;
                owns = excerpt.owns(user, &(&entry).into());
            }
            for clone in warehouse.clones_of(source).await? {
                let is_shown = match &clone.name {
                    Some(name) if !owns && !clone.dropped => {
                        let excerpt = warehouse.catalog.excerpt(&Part::Table(name.clone())).await?;
                        excerpt.find(name).is_some_and(|table| excerpt.shows(user, &table))
                    }
                    _ => owns,
                };
                rows.extend(is_shown.then(|| row(clone)));
            }
            Ok(rows)
        })
    }
}
