//! Tables: which name is at which location.

use uuid::Uuid;

use super::database::{Query, Row, Session, damaged};
use super::{Catalog, Move, Phase, TableEntry, TableKind, TableName, name};
use crate::clock::Millis;
use crate::error::{Error, Result, bail, error};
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

    pub fn already_exists(&self) -> Error {
        error!(
            TableAlreadyExists,
            "The table {self} exists already. Use CREATE OR REPLACE, IF NOT EXISTS or another name."
        )
    }
}

impl Catalog {
    pub async fn table(&self, name: &TableName) -> Result<Option<TableEntry>> {
        self.table_in(&mut self.database.read().await?, name).await
    }

    pub async fn table_by_id(&self, id: &str) -> Result<Option<TableEntry>> {
        self.table_by_id_in(&mut self.database.read().await?, id).await
    }

    /// In the order of their names.
    pub async fn tables(&self) -> Result<Vec<TableEntry>> {
        let select = sqlx::query("SELECT * FROM tables WHERE dropped_at IS NULL");
        let mut tables = self.select_tables(&mut self.database.read().await?, select).await?;
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tables)
    }

    /// A folder that no table has had, where the schema keeps its managed tables.
    pub async fn new_managed_location(&self, name: &TableName) -> Result<Location> {
        self.new_managed_location_in(&mut self.database.read().await?, name).await
    }

    /// Picks the folder for a new table, or finds the one that an unfinished try with the same source picked.
    pub async fn reserve(
        &self,
        name: &TableName,
        source_id: &str,
        location: Option<&Location>,
        now: Millis,
    ) -> Result<Reservation> {
        let mut session = self.database.write().await?;
        let reservation = self.reservation_in(&mut session, name, source_id, location).await?;
        self.keep_reservation(&mut session, &reservation, name, (source_id, kind_at(location)), now).await?;
        session.commit().await.map(|()| reservation)
    }

    /// What [`Self::reserve`] would return. It changes nothing.
    pub async fn plan_reservation(
        &self,
        name: &TableName,
        source_id: &str,
        location: Option<&Location>,
    ) -> Result<Reservation> {
        self.reservation_in(&mut self.database.read().await?, name, source_id, location).await
    }

    async fn reservation_in(
        &self,
        session: &mut Session<'_>,
        name: &TableName,
        source_id: &str,
        location: Option<&Location>,
    ) -> Result<Reservation> {
        name::check_new(&name.table)?;
        let managed = self.new_managed_location_in(session, name).await?;
        let mut earlier =
            self.reservations_in(session, name, (source_id, kind_at(location))).await?.into_iter();
        let earlier = earlier.find(|earlier| location.is_none_or(|location| *location == earlier.location));
        let typed = location.cloned().unwrap_or(managed);
        Ok(match earlier {
            Some(earlier) => Reservation { location: earlier.location.with_alias(typed.alias()), ..earlier },
            None => Reservation::fresh(typed),
        })
    }

    pub(super) async fn reservations_in(
        &self,
        session: &mut Session<'_>,
        name: &TableName,
        (source_id, kind): (&str, &str),
    ) -> Result<Vec<Reservation>> {
        let select =
            sqlx::query("SELECT * FROM reservations WHERE full_name = $1 AND source_id = $2 AND kind = $3");
        let rows = session.all(select.bind(name.to_string()).bind(source_id).bind(kind)).await?;
        let found = |row: &Row| {
            Ok(Reservation { id: row.text("id")?, location: self.decode(row, "location")?, is_resumed: true })
        };
        rows.iter().map(found).collect()
    }

    pub(super) async fn keep_reservation(
        &self,
        session: &mut Session<'_>,
        reservation: &Reservation,
        name: &TableName,
        (source_id, kind): (&str, &str),
        now: Millis,
    ) -> Result<()> {
        let upsert = "INSERT INTO reservations VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) DO UPDATE SET created_at = $6";
        let upsert =
            sqlx::query(upsert).bind(&reservation.id).bind(name.to_string()).bind(source_id).bind(kind);
        session.execute(upsert.bind(self.encode(&reservation.location)).bind(now)).await.map(drop)
    }

    /// Gives a finished table its name. `conversion` is the move that brought it there, if the catalog lost it.
    pub async fn publish(&self, entry: &TableEntry, conversion: Option<&Move>) -> Result<()> {
        let mut session = self.database.write().await?;
        self.publish_in(&mut session, entry).await?;
        if let Some(conversion) = conversion {
            session.execute(sqlx::query("DELETE FROM moves WHERE id = $1").bind(&conversion.id)).await?;
            self.insert_move(&mut session, conversion).await?;
        }
        session.commit().await
    }

    pub(super) async fn publish_in(&self, session: &mut Session<'_>, entry: &TableEntry) -> Result<()> {
        let TableEntry { id, name, kind, location, owner, created_at } = entry;
        name::check_new(&name.table)?;
        self.check_name_is_free(session, name).await?;
        let emptied = sqlx::query("SELECT id FROM cleanups WHERE root = $1").bind(self.encode(location));
        if *kind == TableKind::Managed && session.one(emptied).await?.is_some() {
            bail!(
                TableBusy,
                "Upkeep took the folder of {name} for abandoned, and empties it. Run the statement again."
            );
        }
        self.check_no_table_near(session, location, Location::overlaps).await?;
        self.forget_dropped_at(session, location).await?;
        let insert =
            sqlx::query("INSERT INTO tables VALUES ($1, $2, $3, $4, $5, $6, $7, $8, NULL, $9)").bind(id);
        let insert =
            insert.bind(&name.schema.catalog).bind(&name.schema.schema).bind(&name.table).bind(kind.as_str());
        let insert = insert.bind(self.encode(location)).bind(owner).bind(*created_at);
        session.execute(insert.bind(location.alias())).await?;
        session
            .execute(sqlx::query("DELETE FROM reservations WHERE location = $1").bind(self.encode(location)))
            .await
            .map(drop)
    }

    pub async fn rename(&self, table: &TableEntry, to: &TableName) -> Result<()> {
        name::check_new(&to.table)?;
        let mut session = self.database.write().await?;
        self.check_name_is_free(&mut session, to).await.map_err(|error| match error.class() {
            crate::error::ErrorClass::TableAlreadyExists => {
                error!(TableAlreadyExists, "{to} exists already. Choose another name.")
            }
            _ => error,
        })?;
        let update = sqlx::query(
            "UPDATE tables SET catalog_name = $2, schema_name = $3, table_name = $4 WHERE id = $1 AND dropped_at IS NULL",
        );
        let update = update.bind(&table.id).bind(&to.schema.catalog).bind(&to.schema.schema).bind(&to.table);
        if session.execute(update).await? == 0 {
            return Err(table.name.not_found());
        }
        session.commit().await
    }

    /// Refuses a location that overlaps a known table's, and says what a table there would be.
    pub async fn classify(&self, location: &Location) -> Result<TableKind> {
        let mut session = self.database.read().await?;
        self.check_no_table_near(&mut session, location, Location::overlaps).await?;
        let roots = self.managed_roots(&mut session).await?;
        if let Some(root) = roots.iter().find(|root| location.contains(root)) {
            bail!(
                LocationOverlap,
                "{location} is or holds {root}, where managed tables are kept. Choose another location."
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
    pub async fn check_external(&self, location: &Location) -> Result<()> {
        if self.classify(location).await? == TableKind::Managed || self.managed_root().contains(location) {
            bail!(
                LocationOverlap,
                "{location} is in managed storage, where the catalog picks the folders. Choose another location."
            );
        }
        Ok(())
    }

    /// One table's `VACUUM` would delete the files of another inside it, so no two may overlap.
    pub(super) async fn check_no_table_at(
        &self,
        session: &mut Session<'_>,
        location: &Location,
    ) -> Result<()> {
        self.check_tables(session, location, Location::overlaps).await
    }

    /// `meets` takes a table's location and `location`.
    async fn check_tables(
        &self,
        session: &mut Session<'_>,
        location: &Location,
        meets: fn(&Location, &Location) -> bool,
    ) -> Result<()> {
        // The files of a dropped external table are its owner's again.
        let select = sqlx::query("SELECT * FROM tables WHERE dropped_at IS NULL OR kind = 'MANAGED'");
        for table in self.select_tables(session, select).await? {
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
    pub(super) async fn check_no_table_near(
        &self,
        session: &mut Session<'_>,
        location: &Location,
        meets: fn(&Location, &Location) -> bool,
    ) -> Result<()> {
        self.check_tables(session, location, meets).await?;
        for moved in self.select_moves(session, sqlx::query("SELECT * FROM moves")).await? {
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

    async fn new_managed_location_in(&self, session: &mut Session<'_>, name: &TableName) -> Result<Location> {
        let schema = self.schema_in(session, &name.schema).await?;
        Ok(managed_folder(&self.managed_root_of(session, &schema).await?, name))
    }

    pub(super) async fn table_in(
        &self,
        session: &mut Session<'_>,
        name: &TableName,
    ) -> Result<Option<TableEntry>> {
        let select = "SELECT * FROM tables WHERE catalog_name = $1 AND schema_name = $2 AND table_name = $3 AND dropped_at IS NULL";
        let select =
            sqlx::query(select).bind(&name.schema.catalog).bind(&name.schema.schema).bind(&name.table);
        Ok(self.select_tables(session, select).await?.pop())
    }

    pub(super) async fn table_by_id_in(
        &self,
        session: &mut Session<'_>,
        id: &str,
    ) -> Result<Option<TableEntry>> {
        let select = sqlx::query("SELECT * FROM tables WHERE id = $1 AND dropped_at IS NULL").bind(id);
        Ok(self.select_tables(session, select).await?.pop())
    }

    pub(super) async fn select_tables(
        &self,
        session: &mut Session<'_>,
        select: Query<'_>,
    ) -> Result<Vec<TableEntry>> {
        session.all(select).await?.iter().map(|row| self.table_entry(row)).collect()
    }

    pub(super) fn table_entry(&self, row: &Row) -> Result<TableEntry> {
        let (kind, location) = (row.text("kind")?, self.decode(row, "location")?);
        let alias = row.optional_text("alias")?;
        let alias = alias.as_deref().or(location.alias());
        let kinds = [TableKind::Managed, TableKind::External];
        Ok(TableEntry {
            id: row.text("id")?,
            name: row.table_name()?,
            kind: kinds.into_iter().find(|known| known.as_str() == kind).ok_or_else(|| damaged(&kind))?,
            location: location.with_alias(alias),
            owner: row.text("owner")?,
            created_at: row.number("created_at")?,
        })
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
