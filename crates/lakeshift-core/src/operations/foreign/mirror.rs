//! Brings our rows for a foreign catalog in line with its metastore, before a statement looks at them.
//!
//! Ours are always read first. A new table has its entry before its row, so a row whose entry is then missing has lost it.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt};

use crate::catalog::{CatalogEntry, Part, SchemaName, TableEntry, TableKind, TableName};
use crate::delta::Snapshot;
use crate::error::{ErrorClass, Result, bail};
use crate::foreign::{Entry, Format, Metastore};
use crate::operations::TABLES_AT_ONCE;
use crate::operations::register::register;
use crate::operations::table_spec::TableSpec;
use crate::storage::Location;
use crate::table::Holds;
use crate::warehouse::Warehouse;

impl Warehouse {
    /// A metastore that does not answer leaves no catalog behind.
    pub async fn create_foreign_catalog(&self, entry: &CatalogEntry, connection: &str) -> Result<()> {
        self.metastore(connection).await?.schemas().await?;
        self.catalog.create_foreign_catalog(entry, connection).await?;
        self.mirror_schemas(&entry.name).await.map(drop)
    }

    /// Each of these does nothing for a catalog of our own. This one returns the schemas that the metastore has.
    pub async fn mirror_schemas(&self, catalog: &str) -> Result<Vec<SchemaName>> {
        let Some(metastore) = self.metastore_of(catalog).await? else { return Ok(Vec::new()) };
        let known = self.catalog.excerpt(&Part::Schemas(catalog.to_owned())).await?;
        let theirs =
            Vec::from_iter(metastore.schemas().await?.iter().map(|schema| SchemaName::new(catalog, schema)));
        if theirs.iter().any(|schema| known.schema(schema).is_err()) {
            self.catalog.mirror_schemas(&theirs, self.now()).await?;
        }
        let ours = known.schemas.iter().map(|schema| &schema.name);
        for gone in ours.filter(|schema| !theirs.contains(schema)) {
            self.mirror_tables(gone).await?;
            self.catalog.forget_schema(gone, self.now()).await?;
        }
        Ok(theirs)
    }

    /// With all of its tables.
    pub async fn mirror_catalog(&self, catalog: &str) -> Result<()> {
        for schema in self.mirror_schemas(catalog).await? {
            self.mirror_tables(&schema).await?;
        }
        Ok(())
    }

    /// Takes the holds of the shallow clones that other engines have named in a foreign catalog. That reads every log there,
    /// so it waits until an old location is about to be emptied.
    pub(in crate::operations) async fn hold_foreign_clones(&self, catalog: &str) -> Result<()> {
        let Some(metastore) = self.metastore_of(catalog).await? else { return Ok(()) };
        let mut roots = Vec::new();
        for schema in metastore.schemas().await? {
            let entries =
                metastore.tables(&schema).await?.into_iter().filter(|entry| entry.format() == Format::Delta);
            // One whose location we cannot use has no files that we could have made.
            roots.extend(
                entries.filter_map(|entry| entry.root().ok()).filter(|root| self.storage.store(root).is_ok()),
            );
        }
        let hold = |root: Location| async move {
            let take = async {
                let Some(table) = Snapshot::latest(&self.log(&root)).await? else { return Ok(()) };
                if table.fence()?.is_some() {
                    return Ok(());
                }
                Holds::of_history(&table).await?.take(self, &root, None).await
            };
            take.await.map_err(|error| error.note(format_args!("{root} has an entry in {catalog}, and may be a shallow clone that reads these files. Mend it, or drop that entry.")))
        };
        futures::stream::iter(roots).map(hold).buffer_unordered(TABLES_AT_ONCE).try_collect().await
    }

    /// A table that cannot be given its name is left out with a warning, and says why when it is used.
    pub async fn mirror_tables(&self, schema: &SchemaName) -> Result<()> {
        let Some(metastore) = self.metastore_of(&schema.catalog).await? else { return Ok(()) };
        let known = self.catalog.excerpt(&Part::Members(schema.clone())).await?;
        let Ok(owner) = known.schema(schema).map(|schema| &schema.owner) else { return Ok(()) };
        let entries = metastore
            .tables(&schema.schema)
            .await?
            .into_iter()
            .filter(|entry| entry.format() == Format::Delta);
        let mut theirs =
            HashMap::<_, _>::from_iter(entries.map(|entry| (schema.table(&entry.name), entry.root().ok())));
        let ours = known.tables.iter();
        let changed =
            ours.filter(|table| theirs.remove(&table.name).flatten().as_ref() != Some(&table.location));
        let (mut doubtful, mut new) = (Vec::from_iter(changed.map(|table| table.name.clone())), Vec::new());
        for (name, root) in theirs {
            match root {
                Some(root) => new.push(TableEntry {
                    owner: owner.clone(),
                    ..self.new_table_entry(&name, TableKind::External, &root)
                }),
                None => doubtful.push(name),
            }
        }
        if !new.is_empty() {
            new.sort_by(|a, b| a.name.cmp(&b.name));
            doubtful.extend(self.catalog.mirror_tables(new).await?.into_iter().map(|table| table.name));
        }
        for name in doubtful {
            match self.mirror_table(&name).await {
                Err(error) if error.is_retryable() => return Err(error),
                Err(error) => tracing::warn!("{name} is left out: {error}"),
                Ok(_) => {}
            }
        }
        Ok(())
    }

    /// Returns the entry if it is of another format than Delta, and so has no row.
    pub async fn mirror_table(&self, name: &TableName) -> Result<Option<Entry>> {
        let Some(metastore) = self.metastore_of(&name.schema.catalog).await? else { return Ok(None) };
        if self.catalog.schema(&name.schema).await.is_err() {
            self.catalog
                .mirror_schemas(&[self.schema_in(&*metastore, &name.schema).await?], self.now())
                .await?;
        }
        match self.forget_if_stale(&*metastore, name).await? {
            Some(entry) if entry.format() == Format::Delta => {
                let adopted = async { Box::pin(self.adopt(name, entry.root()?)).await };
                adopted.await.map(|()| None).map_err(|error| {
                    error.note(format_args!("That is about the entry of {name} in its metastore."))
                })
            }
            other => Ok(other),
        }
    }

    async fn schema_in(&self, metastore: &dyn Metastore, schema: &SchemaName) -> Result<SchemaName> {
        match metastore.schemas().await?.iter().any(|known| known.to_lowercase() == schema.schema) {
            true => Ok(schema.clone()),
            false => Err(schema.not_found()),
        }
    }

    /// Returns the entry, unless a row of ours stands for it.
    async fn forget_if_stale(&self, metastore: &dyn Metastore, name: &TableName) -> Result<Option<Entry>> {
        let ours = self.catalog.table(name).await?;
        if let Some(managed) = ours.as_ref().filter(|ours| ours.kind == TableKind::Managed)
            && self.catalog.foreign_entry_of(&managed.id).await?.is_none()
        {
            return Ok(None);
        }
        let entry = metastore.table(&name.schema.schema, &name.table).await?;
        let Some(ours) = ours else { return Ok(entry) };
        let root =
            entry.as_ref().filter(|entry| entry.format() == Format::Delta).map(Entry::root).transpose()?;
        let stands = match &root {
            Some(root) => *root == ours.location || Box::pin(self.has_moved_from(&ours, root)).await?,
            None => false,
        };
        if stands || !self.catalog.forget_table(&ours).await? {
            return Ok(None);
        }
        if ours.kind == TableKind::Managed {
            tracing::warn!(
                "the metastore no longer has {name} at {}. Its files stay there, and are still in use if the table was renamed",
                ours.location
            );
        }
        Ok(entry)
    }

    /// The entry has then yet to follow, or an engine that had read it before the move has written it back.
    async fn has_moved_from(&self, table: &TableEntry, root: &Location) -> Result<bool> {
        let moves = self.catalog.moves_of(table).await?;
        let mut done = moves.iter().filter(|moved| moved.done_at_version().is_some());
        let (Some(left), Some(last)) = (done.clone().rfind(|moved| moved.source == *root), done.next_back())
        else {
            return Ok(false);
        };
        // The folder may have been cleared for a new table.
        let id = async |root| {
            Ok::<_, crate::error::Error>(
                Snapshot::latest(&self.log(root)).await?.map(|log| log.definition.metadata.id),
            )
        };
        if let Some(there) = id(&left.source).await?
            && id(&table.location).await?.is_some_and(|ours| ours != there)
        {
            return Ok(false);
        }
        self.catalog.set_repointed(&last.id, false).await.map(|()| true)
    }

    /// The schema's owner owns it, whoever has looked first.
    async fn adopt(&self, name: &TableName, root: Location) -> Result<()> {
        let mut there = self.catalog.occupancy(&root).await?;
        // It may have been renamed.
        if let Some(other) = there.table.as_ref().filter(|other| other.name != *name)
            && let Some(metastore) = self.metastore_of(&other.name.schema.catalog).await?
        {
            self.forget_if_stale(&*metastore, &other.name).await?;
            there = self.catalog.occupancy(&root).await?;
        }
        // The other table may come back, unless the folder was cleared for a new one.
        if let Some(other) =
            there.table.as_ref().filter(|other| other.name != *name && other.location != root)
            && Snapshot::latest(&self.log(&root)).await?.is_none_or(|log| log.is_fence())
        {
            bail!(
                LocationOverlap,
                "{root} is the old location of {}, which has moved without this entry. To have the entry follow, roll \
                 that table back, drop its name, and convert {name}.",
                other.name
            );
        }
        if there.has_dropped_table {
            self.catalog.forget_dropped_in(&name.schema, &root).await?;
        }
        let owner = Self { user: self.catalog.schema(&name.schema).await?.owner, ..self.clone() };
        let adopted = match self.catalog.classify(&root).await {
            // One of ours that had lost its row. This also finds its conversion again.
            Ok(TableKind::Managed) => {
                register(&owner, name, Snapshot::require(&self.log(&root)).await?, &TableSpec::default())
                    .await
            }
            Ok(TableKind::External) => {
                self.catalog.publish(&owner.new_table_entry(name, TableKind::External, &root), None).await
            }
            Err(error) if error.class() == ErrorClass::LocationOverlap => {
                let cause = error.message().rsplit_once(". ").map_or(error.message(), |(cause, _)| cause);
                Err(ErrorClass::LocationOverlap.error(format_args!(
                    "{cause}. A folder can have one name here, so use or drop that one."
                )))
            }
            Err(error) => Err(error),
        };
        // A rival may have done the same.
        if adopted.is_err() && self.catalog.table(name).await?.is_some() { Ok(()) } else { adopted }
    }
}
