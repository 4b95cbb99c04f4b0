//! `SHOW CLONES` and `VERIFY TABLE`.

use arrow::datatypes::DataType::{Boolean, Int64, Utf8};
use serde_json::json;

use super::{Command, Planner};
use crate::error::Result;
use crate::table::{Table, TableRef};
use crate::warehouse::clone::lineage::CloneStatus;
use crate::warehouse::verify::Finding;

impl Planner<'_> {
    /// The source's owner sees every clone, since each can keep a `DROP` from going ahead.
    pub(super) async fn show_clones(&self, source: Table) -> Result<Command> {
        let columns = [
            ("clone_name", Utf8),
            ("kind", Utf8),
            ("source_version", Int64),
            ("versions_behind", Int64),
            ("num_held_files", Int64),
            ("held_files_size", Int64),
            ("location", Utf8),
            ("dropped", Boolean),
            ("readable", Boolean),
        ];
        let (warehouse, directory, user) =
            (self.warehouse(), self.directory().await?, self.principal().to_owned());
        let newest = source.snapshot.version;
        let owns = warehouse.is_administrator()
            || directory
                .table_at(source.snapshot.root())
                .is_some_and(|entry| directory.owns(&user, &entry.into()));
        let shown = move |clone: &CloneStatus| {
            let table = clone.name.as_ref().filter(|_| !clone.dropped).and_then(|name| directory.find(name));
            owns || table.is_some_and(|table| directory.shows(&user, &table))
        };
        let row = move |CloneStatus { name, root, dropped, kind, source_version, held, readable }| {
            let name = name.map_or_else(|| TableRef::Path(root.clone()), TableRef::Name);
            let behind = source_version.map(|version| newest.saturating_sub(version));
            json!([
                name.to_string(),
                kind.name(),
                source_version,
                behind,
                held.files,
                held.bytes,
                root.to_string(),
                dropped,
                readable
            ])
        };
        Ok(Command::new("ShowClones", source.to_string(), &columns, async move {
            Ok(warehouse.clones_of(&source.snapshot).await?.into_iter().filter(shown).map(row).collect())
        }))
    }

    pub(super) fn verify(&self, table: Table, full: bool) -> Command {
        let (warehouse, columns) = (self.warehouse(), ["path", "fault", "detail"].map(|name| (name, Utf8)));
        let row = |Finding { file, fault, detail }| json!([file.to_string(), fault, detail]);
        Command::new("VerifyTable", format!("{table}, full={full}"), &columns, async move {
            Ok(warehouse.verify(&table.snapshot, full).await?.into_iter().map(row).collect())
        })
        .failing_where(|_| true, "Files with a fault")
    }
}
