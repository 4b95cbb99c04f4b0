//! Gives a table its name and takes that away, in the metastore too if its catalog is a foreign one.
//!
//! The metastore's entry is what counts there. A crash between it and our row leaves either an entry, from which the mirror
//! makes the row, or a row without one, which the mirror forgets. Neither loses a file.

use crate::catalog::{Move, SchemaName, TableEntry, TableName};
use crate::error::{Result, bail};
use crate::foreign::{self, Entry, Format, ReadOnly};
use crate::storage::Location;
use crate::warehouse::Warehouse;

impl Warehouse {
    /// `conversion` is the move that brought the table there, if the catalog lost it.
    pub(in crate::operations) async fn publish(
        &self,
        table: &TableEntry,
        conversion: Option<&Move>,
    ) -> Result<()> {
        if !Box::pin(self.create_entry(table)).await? {
            return self.catalog.publish(table, conversion).await;
        }
        if let Some(conversion) = conversion {
            self.catalog.set_repointed(&conversion.id, true).await?;
        }
        let published = self.catalog.publish(table, conversion).await;
        // A rival's mirror may have made the row from the entry.
        let is_there = published.is_err()
            && self.catalog.table(&table.name).await?.is_some_and(|now| now.location == table.location);
        if is_there { Ok(()) } else { published }
    }

    /// Refuses a new table that could not get an entry, before anything is copied.
    pub(in crate::operations) async fn check_new_entry(
        &self,
        name: &TableName,
        location: Option<&Location>,
    ) -> Result<()> {
        if self.metastore_of(&name.schema.catalog).await?.is_none() {
            return Ok(());
        }
        if self.storage.is_confined() {
            return ReadOnly::refuse(&name.schema.schema, &name.table);
        }
        if name.table.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
            bail!(
                InvalidArgument,
                "In a foreign catalog, a new table's name has only ASCII letters, digits and _. Choose another than {name}."
            );
        }
        foreign::spell_location(location.unwrap_or(&self.catalog.new_managed_location(name).await?)).map(drop)
    }

    /// Says whether the catalog is a foreign one.
    pub(in crate::operations) async fn create_entry(&self, table: &TableEntry) -> Result<bool> {
        let TableEntry { name, location, owner, .. } = table;
        let Some(metastore) = self.metastore_of(&name.schema.catalog).await? else { return Ok(false) };
        let (schema, new) = (&name.schema.schema, Entry::delta(&name.table, location, owner)?);
        // It may be there from an earlier try, whose answer was lost.
        let mut found = metastore.table(schema, &name.table).await?;
        if found.is_none() && !metastore.create(schema, &new).await? {
            found = Some(metastore.table(schema, &name.table).await?.unwrap_or_default());
        }
        if found.is_some_and(|found| !is_at(&found, location)) {
            return Err(name.already_exists());
        }
        Ok(true)
    }

    /// Whether an entry in a foreign schema, under any name, leads into a folder that no table of ours has.
    pub(in crate::operations) async fn has_entry_at(
        &self,
        schema: &SchemaName,
        root: &Location,
    ) -> Result<bool> {
        let Some(metastore) = self.metastore_of(&schema.catalog).await? else { return Ok(false) };
        let entries = metastore.tables(&schema.schema).await?;
        Ok(entries.iter().any(|entry| entry.root().is_ok_and(|named| root.contains(&named))))
    }

    /// An entry that names another table by now stays.
    pub(in crate::operations) async fn drop_entry(&self, table: &TableEntry) -> Result<()> {
        let Some((name, connection)) = self.catalog.foreign_entry_of(&table.id).await? else { return Ok(()) };
        let moves = self.catalog.moves_of(table).await?;
        if moves.last().is_some_and(|last| last.phase.is_active()) {
            bail!(TableBusy, "{name} is being moved. Let the move finish, or end it with CANCEL MOVE.");
        }
        let (metastore, schema) = (self.metastore(&connection).await?, &name.schema.schema);
        let mut roots = moves.iter().map(|moved| &moved.source).chain([&table.location]);
        match metastore.table(schema, &name.table).await? {
            Some(entry) if roots.any(|root| is_at(&entry, root)) => {
                metastore.drop_table(schema, &name.table).await
            }
            _ => Ok(()),
        }
    }
}

fn is_at(entry: &Entry, root: &Location) -> bool {
    entry.format() == Format::Delta && entry.root().is_ok_and(|named| named == *root)
}
