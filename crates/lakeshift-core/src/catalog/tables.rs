//! Tables: which name is at which location.

use uuid::Uuid;

use super::database::Row;
use super::session::{Session, Values};
use super::{Catalog, Move, Phase, SchemaName, TableEntry, TableKind, TableName, name, quote};
use crate::clock::Millis;
use crate::error::{Error, ErrorClass, Result, bail, error};
use crate::storage::Location;

/// The folder of a table that is being made.
#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    pub id: String,
    pub location: Location,
    /// Whether an earlier try picked it.
    pub is_resumed: bool,
}

impl Reservation {
    pub(super) fn fresh(location: Location) -> Self {
        Self { id: Uuid::new_v4().to_string(), location, is_resumed: false }
    }
}

impl TableName {
    pub fn not_found(&self) -> Error {
        error!(TableNotFound, "There is no table {self}. SHOW TABLES lists the tables of a schema.")
            .about(self)
    }

    pub(crate) fn already_exists(&self) -> Error {
        error!(
            TableAlreadyExists,
            "The table {self} exists already. Use CREATE OR REPLACE, IF NOT EXISTS or another name."
        )
    }
}

impl Catalog {
    pub async fn table(&self, name: &TableName) -> Result<Option<TableEntry>> {
        self.read().await?.table(name).await
    }

    pub async fn table_by_id(&self, id: &str) -> Result<Option<TableEntry>> {
        self.read().await?.table_by_id(id).await
    }

    /// In the order of their names.
    pub async fn tables(&self) -> Result<Vec<TableEntry>> {
        let select = "SELECT * FROM tables WHERE dropped_at IS NULL";
        let mut tables = self.read().await?.select(select, &[], Catalog::table_entry).await?;
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tables)
    }

    /// A folder that no table has had, where the schema keeps its managed tables.
    pub async fn new_managed_location(&self, name: &TableName) -> Result<Location> {
        self.read().await?.new_managed_location(name).await
    }

    /// Picks the folder for a new table, or finds the one that an unfinished try with the same source picked.
    pub async fn reserve(
        &self,
        name: &TableName,
        source_id: &str,
        location: Option<&Location>,
        now: Millis,
    ) -> Result<Reservation> {
        let mut session = self.write().await?;
        let reservation = session.plan_reservation(name, source_id, location).await?;
        session.keep_reservation(&reservation, name, (source_id, kind_at(location)), now).await?;
        session.commit().await.map(|()| reservation)
    }

    /// What [`Self::reserve`] would return. It changes nothing.
    pub(crate) async fn plan_reservation(
        &self,
        name: &TableName,
        source_id: &str,
        location: Option<&Location>,
    ) -> Result<Reservation> {
        self.read().await?.plan_reservation(name, source_id, location).await
    }

    /// Gives a finished table its name. `conversion` is the move that brought it there, if the catalog lost it.
    pub async fn publish(&self, entry: &TableEntry, conversion: Option<&Move>) -> Result<()> {
        let mut session = self.write().await?;
        session.publish(entry).await?;
        if let Some(conversion) = conversion {
            session.execute("DELETE FROM moves WHERE id = $1", &[&conversion.id]).await?;
            session.insert_move(conversion).await?;
        }
        session.commit().await
    }

    pub async fn rename(&self, table: &TableEntry, to: &TableName) -> Result<()> {
        name::check_new(&to.table)?;
        let mut session = self.write().await?;
        session.refuse_foreign(&to.schema.catalog, "rename a table").await?;
        // A managed copy has no entry there, so it may leave.
        if session.execute("DELETE FROM managed_copies WHERE table_id = $1", &[&table.id]).await? == 0 {
            session.refuse_foreign(&table.name.schema.catalog, "rename a table").await?;
        }
        session.check_name_is_free(to).await.map_err(|error| match error.class() {
            ErrorClass::TableAlreadyExists => {
                error!(TableAlreadyExists, "{to} exists already. Choose another name.")
            }
            _ => error,
        })?;
        let update = "UPDATE tables SET catalog_name = $2, schema_name = $3, table_name = $4 WHERE id = $1 AND dropped_at IS NULL";
        if session.execute(update, &[&table.id, to]).await? == 0 {
            return Err(table.name.not_found());
        }
        session.commit().await
    }

    /// Refuses a location that overlaps a known table's, and says what a table there would be.
    pub async fn classify(&self, location: &Location) -> Result<TableKind> {
        let mut session = self.read().await?;
        session.check_no_table_near(location, Location::overlaps).await?;
        let roots = session.managed_roots().await?;
        if let Some(root) = roots.iter().find(|root| location.contains(root)) {
            bail!(
                LocationOverlap,
                "{location} is or holds {root}, where managed tables are kept. Choose another location."
            );
        }
        // A table has one credential, and its grants and keys cover all of its folder.
        if let Some(inner) =
            session.locations().await?.iter().find(|inner| inner.url.below(location).is_some())
        {
            bail!(
                LocationOverlap,
                "{location} holds the external location {}. Choose another location.",
                quote(&inner.name)
            );
        }
        if let Some(file) = self.own_files().iter().find(|file| file.overlaps(location)) {
            bail!(
                LocationOverlap,
                "{location} overlaps {file}, which the catalog needs. Choose another location."
            );
        }
        // A drop deletes a managed table's folder, so one that somebody else made is never adopted.
        let is_ours = roots.contains(&location.parent()) && is_managed_folder(location.name());
        Ok(if is_ours { TableKind::Managed } else { TableKind::External })
    }

    /// Refuses a location that a user has chosen for a new table, unless it is theirs to use.
    pub(crate) async fn check_external(&self, location: &Location) -> Result<()> {
        if self.classify(location).await? == TableKind::Managed || self.managed_root().contains(location) {
            bail!(
                LocationOverlap,
                "{location} is in managed storage, where the catalog picks the folders. Choose another location."
            );
        }
        Ok(())
    }

    pub(super) fn table_entry(&self, row: &Row) -> Result<TableEntry> {
        let location = self.decode(row, "location")?;
        let alias = row.optional_text("alias")?;
        let alias = alias.as_deref().or(location.alias());
        Ok(TableEntry {
            id: row.text("id")?,
            name: row.table_name()?,
            kind: row.choice("kind", &[TableKind::Managed, TableKind::External], TableKind::as_str)?,
            location: location.with_alias(alias),
            owner: row.text("owner")?,
            created_at: row.number("created_at")?,
        })
    }
}

impl Session<'_> {
    async fn plan_reservation(
        &mut self,
        name: &TableName,
        source_id: &str,
        location: Option<&Location>,
    ) -> Result<Reservation> {
        name::check_new(&name.table)?;
        let managed = self.new_managed_location(name).await?;
        let mut earlier = self.reservations(name, (source_id, kind_at(location))).await?.into_iter();
        let earlier = earlier.find(|earlier| location.is_none_or(|location| *location == earlier.location));
        let typed = location.cloned().unwrap_or(managed);
        Ok(match earlier {
            Some(earlier) => Reservation { location: earlier.location.with_alias(typed.alias()), ..earlier },
            None => Reservation::fresh(typed),
        })
    }

    pub(crate) async fn reservations(
        &mut self,
        name: &TableName,
        (source_id, kind): (&str, &str),
    ) -> Result<Vec<Reservation>> {
        let select = "SELECT * FROM reservations WHERE full_name = $1 AND source_id = $2 AND kind = $3";
        let rows = self.all(select, &[&name.to_string(), &source_id, &kind]).await?;
        let found = |row: &Row| {
            Ok(Reservation {
                id: row.text("id")?,
                location: self.catalog.decode(row, "location")?,
                is_resumed: true,
            })
        };
        rows.iter().map(found).collect()
    }

    pub(crate) async fn keep_reservation(
        &mut self,
        reservation: &Reservation,
        name: &TableName,
        (source_id, kind): (&str, &str),
        now: Millis,
    ) -> Result<()> {
        let upsert = "INSERT INTO reservations VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) DO UPDATE SET created_at = $6";
        let values: Values =
            &[&reservation.id, &name.to_string(), &source_id, &kind, &reservation.location, &now];
        self.execute(upsert, values).await.map(drop)
    }

    pub async fn publish(&mut self, entry: &TableEntry) -> Result<()> {
        let TableEntry { name, kind, location, .. } = entry;
        name::check_new(&name.table)?;
        self.check_name_is_free(name).await?;
        let emptied = "SELECT id FROM cleanups WHERE root = $1";
        if *kind == TableKind::Managed && self.one(emptied, &[location]).await?.is_some() {
            bail!(
                TableBusy,
                "Upkeep took the folder of {name} for abandoned, and empties it. Run the statement again."
            );
        }
        self.check_no_table_near(location, Location::overlaps).await?;
        self.insert_table(entry).await
    }

    pub(super) async fn insert_table(&mut self, entry: &TableEntry) -> Result<()> {
        let TableEntry { id, name, kind, location, owner, created_at } = entry;
        self.forget_dropped_at(location).await?;
        let insert = "INSERT INTO tables VALUES ($1, $2, $3, $4, $5, $6, $7, $8, NULL, $9)";
        self.execute(insert, &[id, name, &kind.as_str(), location, owner, created_at, &location.alias()])
            .await?;
        self.execute("DELETE FROM reservations WHERE location = $1", &[location]).await.map(drop)
    }

    /// One table's `VACUUM` would delete the files of another inside it, so no two may overlap.
    /// `meets` takes a table's location and `location`.
    pub(crate) async fn check_no_table_at(
        &mut self,
        location: &Location,
        meets: fn(&Location, &Location) -> bool,
    ) -> Result<()> {
        for table in self.tables_near(location).await? {
            if meets(&table.location, location) {
                bail!(
                    LocationOverlap,
                    "{location} overlaps {}, the location of {}. Choose another.",
                    table.location,
                    table.name
                );
            }
        }
        Ok(())
    }

    /// The same, and no overlap with where a table is going or has been.
    pub(crate) async fn check_no_table_near(
        &mut self,
        location: &Location,
        meets: fn(&Location, &Location) -> bool,
    ) -> Result<()> {
        self.check_no_table_at(location, meets).await?;
        for moved in self.moves_near(location).await? {
            // The very location that a table left holds a fence, which gives a better message.
            let left = matches!(moved.phase, Phase::Done { .. }) && moved.source != *location;
            let reserved = if moved.phase.is_active() {
                Some(&moved.destination)
            } else {
                left.then_some(&moved.source)
            };
            if let Some(reserved) = reserved.filter(|reserved| meets(reserved, location)) {
                bail!(
                    LocationOverlap,
                    "{location} overlaps {reserved}, which a move in SHOW MOVES uses. Choose another."
                );
            }
        }
        Ok(())
    }

    async fn new_managed_location(&mut self, name: &TableName) -> Result<Location> {
        let schema = self.schema(&name.schema).await?;
        Ok(managed_folder(&self.managed_root_of(&schema).await?, name))
    }

    pub async fn table(&mut self, name: &TableName) -> Result<Option<TableEntry>> {
        let select = "SELECT * FROM tables WHERE catalog_name = $1 AND schema_name = $2 AND table_name = $3 AND dropped_at IS NULL";
        Ok(self.select(select, &[name], Catalog::table_entry).await?.pop())
    }

    pub async fn tables_in(&mut self, schema: &SchemaName) -> Result<Vec<TableEntry>> {
        let select =
            "SELECT * FROM tables WHERE catalog_name = $1 AND schema_name = $2 AND dropped_at IS NULL";
        self.select(select, &[schema], Catalog::table_entry).await
    }

    pub async fn tables_in_catalog(&mut self, catalog: &str) -> Result<Vec<TableEntry>> {
        let select = "SELECT * FROM tables WHERE catalog_name = $1 AND dropped_at IS NULL";
        self.select(select, &[&catalog], Catalog::table_entry).await
    }

    pub async fn table_by_id(&mut self, id: &str) -> Result<Option<TableEntry>> {
        let select = "SELECT * FROM tables WHERE id = $1 AND dropped_at IS NULL";
        Ok(self.select(select, &[&id], Catalog::table_entry).await?.pop())
    }
}

fn kind_at(location: Option<&Location>) -> &'static str {
    if location.is_some() { TableKind::External } else { TableKind::Managed }.as_str()
}

/// The name in the folder is only for people who have lost the catalog.
pub(super) fn managed_folder(root: &Location, name: &TableName) -> Location {
    let label = |part: &str| {
        part.chars().take(60).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect::<String>()
    };
    root.child(&format!("{}.{}-{}", label(&name.schema.schema), label(&name.table), Uuid::new_v4()))
}

/// Whether a folder has a name that [`managed_folder`] could have given it.
pub fn is_managed_folder(name: &str) -> bool {
    let Some((label, id)) = name.split_once('-') else { return false };
    label.contains('.') && Uuid::try_parse(id).is_ok_and(|id| id.get_version_num() == 4)
}
