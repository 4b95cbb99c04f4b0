//! `DROP` of tables, schemas and catalogs, and `UNDROP`. They take names away or give them back, and delete no file.

use crate::catalog::{Holder, Part, Phase, SchemaName, TableEntry, TableKind};
use crate::clock::{self, Millis};
use crate::error::{ErrorClass, Result, bail};
use crate::retention::{RealPaths, holders};
use crate::storage::Location;
use crate::table::windows;
use crate::warehouse::Warehouse;

impl Warehouse {
    pub async fn drop_table(&self, table: &TableEntry, force: bool) -> Result<()> {
        if !force {
            self.refuse_if_cloned(std::slice::from_ref(table), &[table], "add FORCE").await?;
        }
        Box::pin(self.drop_entry(table)).await?;
        self.catalog.drop_table(table, self.now()).await
    }

    /// Brings back a table that was dropped `at` that time.
    pub async fn undrop_table(&self, table: &TableEntry, at: Millis) -> Result<()> {
        let span = windows::after_drop(self, table, at).await?;
        if span.is_over(self.now()) {
            let (name, at, window) =
                (&table.name, clock::display(span.start), clock::display_span(span.length));
            bail!(
                TableNotFound,
                "{name} was dropped at {at}, which is too long ago. A table can be brought back for {window}."
            );
        }
        if self.catalog.foreign_entry_of(&table.id).await?.is_none() {
            return Box::pin(self.undrop_without_entry(table)).await;
        }
        self.catalog.undrop_table(table).await?;
        let created = Box::pin(self.create_entry(table)).await;
        if created.is_err() {
            self.catalog.drop_table(table, at).await?;
        }
        created.map(drop)
    }

    /// A managed copy takes its name back from the source, which has had it since the drop.
    async fn undrop_without_entry(&self, table: &TableEntry) -> Result<()> {
        if self.metastore_of(&table.name.schema.catalog).await?.is_some()
            && let Some(source) =
                self.catalog.table(&table.name).await?.filter(|now| now.kind == TableKind::External)
        {
            self.catalog.forget_table(&source).await?;
        }
        self.catalog.undrop_table(table).await
    }

    /// Drops one schema of `catalog`, or the catalog itself.
    pub async fn drop_namespace(&self, catalog: &str, schema: Option<&str>, cascade: bool) -> Result<()> {
        if cascade {
            let part = match schema {
                Some(schema) => Part::Members(SchemaName::new(catalog, schema)),
                None => Part::CatalogMembers(catalog.to_owned()),
            };
            let mut tables = self.catalog.excerpt(&part).await?.tables;
            // The tables of a foreign catalog live on.
            if self.catalog.foreign_catalogs().await?.iter().any(|foreign| foreign.name == catalog) {
                let copies = self.catalog.managed_copies().await?;
                tables.retain(|table| copies.contains(&table.id));
            }
            self.refuse_if_cloned(&tables, &tables.iter().collect::<Vec<_>>(), "drop the table with FORCE")
                .await?;
        }
        match schema {
            Some(schema) => {
                self.catalog.drop_schema(&SchemaName::new(catalog, schema), cascade, self.now()).await
            }
            None => self.catalog.drop_catalog(catalog, cascade, self.now()).await,
        }
    }

    /// `ignored` has the clones that go together with their sources.
    pub(super) async fn refuse_if_cloned(
        &self,
        tables: &[TableEntry],
        ignored: &[&TableEntry],
        way_out: &str,
    ) -> Result<()> {
        for table in tables {
            let clones = self.clones_reading(table, ignored).await;
            let clones =
                clones.map_err(|error| error.note(format_args!("To skip this check, {way_out}.")))?;
            if !clones.is_empty() {
                bail!(
                    HasClones,
                    "These shallow clones read files of {}: {}. Drop them first, or {way_out}, which leaves them their files.",
                    table.name,
                    clones.join(", ")
                );
            }
        }
        Ok(())
    }

    /// The names of the tables whose newest versions read files where `table` is, or has been.
    async fn clones_reading(&self, table: &TableEntry, ignored: &[&TableEntry]) -> Result<Vec<String>> {
        let moves = self.catalog.moves_of(table).await?;
        let moves = moves.into_iter().filter(|moved| matches!(moved.phase, Phase::Done { .. }));
        let roots: Vec<_> = moves.map(|moved| moved.source).chain([table.location.clone()]).collect();
        let mut names = Vec::new();
        for root in &roots {
            for holder in self.catalog.holders(root).await? {
                let goes_too =
                    holder.entry.iter().any(|clone| ignored.iter().any(|other| other.id == clone.id));
                let counts = holder.dropped_at.is_none() && !goes_too && !roots.contains(&holder.root);
                if counts && reads_below(self, &holder, root).await? {
                    names.push(holder.to_string());
                }
            }
        }
        names.sort();
        names.dedup();
        Ok(names)
    }
}

async fn reads_below(warehouse: &Warehouse, holder: &Holder, root: &Location) -> Result<bool> {
    let clone = match holders::newest(warehouse, holder).await {
        Ok(clone) => clone,
        // It keeps its files all the same, and has no name that could be dropped first.
        Err(error) if holder.entry.is_none() && error.class() == ErrorClass::MissingDeltaTable => {
            return Ok(false);
        }
        Err(error) => {
            let why = format!("{holder} is a shallow clone that may read this table's files.");
            return Err(error.note(why));
        }
    };
    let (mut live, mut real_paths, real_root) = (clone.files(), RealPaths::default(), root.real());
    while let Some(actions) = live.next_actions().await? {
        for action in actions {
            for (path, _) in action.files()? {
                if real_root.may_overlap(&real_paths.of(clone.root().resolve(&path)?)?) {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}
