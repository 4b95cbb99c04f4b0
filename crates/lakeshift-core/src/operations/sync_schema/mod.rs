//! `SYNC SCHEMA`: registers each Delta table below a folder, under the name of its own folder.
//!
//! Every table is examined before any is registered, so that no name goes to whichever of two came first.

mod search;

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, stream};

use self::search::{Finding, Found, search};
use super::register::Registration;
use crate::catalog::Privilege::{ReadFiles, Select, WriteFiles};
use crate::catalog::{Nearby, Part, Right, SchemaName, TableName, Unfinished, is_managed_folder};
use crate::delta::{Access, Snapshot};
use crate::error::{Error, Result};
use crate::storage::Location;
use crate::warehouse::Warehouse;

/// Each reads many commits at once by itself.
const LOGS_AT_ONCE: usize = 8;

const NAME_IT: &str = "CREATE TABLE name USING DELTA LOCATION '…'";

#[derive(Clone, Debug, PartialEq)]
pub struct SyncRequest {
    pub schema: SchemaName,
    pub folder: Location,
    pub dry_run: bool,
}

/// What became of one table, or of a folder that was not searched.
#[derive(Debug)]
pub struct Synced {
    /// The name that the table has, or was to get.
    pub name: Option<TableName>,
    pub location: Location,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub enum Outcome {
    /// In a dry run, it would be.
    Registered,
    AlreadyRegistered,
    NameClash(String),
    Skipped(String),
    Failed(Error),
}

/// A row, with what is left to do if it is [`Outcome::Registered`].
type Examined = (Synced, Option<Registration>);

struct Examiner<'a> {
    warehouse: &'a Warehouse,
    schema: &'a SchemaName,
    /// Of the folder where the search starts.
    around_start: &'a Nearby,
    unfinished: Vec<Unfinished>,
    /// What a folder's name may have, and a table's may not.
    is_unfit: fn(char) -> bool,
}

impl Warehouse {
    /// One table's failure does not stop the others. It changes no table's log and no name that exists.
    #[tracing::instrument(name = "sync", skip_all, fields(schema = %request.schema))]
    pub async fn sync_schema(&self, request: &SyncRequest) -> Result<Vec<Synced>> {
        let SyncRequest { schema, folder, dry_run } = request;
        let members = self.catalog.excerpt(&Part::Members(schema.clone())).await?;
        members.schema(schema)?;
        let around_start = &self.catalog.nearby(folder).await?;
        let mut found = Box::pin(search(self, around_start, folder)).await?;
        skip_second_ways(&mut found);

        let (mut is_unfit, mut entries) = ((|c| matches!(c, '.' | ' ')) as fn(char) -> bool, HashSet::new());
        if let Some(metastore) = self.metastore_of(&schema.catalog).await? {
            is_unfit = |c| c == ' ' || c.is_ascii_punctuation();
            // Only those of Delta tables are among the members.
            entries.extend(
                metastore.tables(&schema.schema).await?.iter().map(|entry| schema.table(&entry.name)),
            );
        }
        let unfinished = self.catalog.unfinished().await?;
        let examiner = &Examiner { warehouse: self, schema, around_start, unfinished, is_unfit };
        let examine = |found: Found| Box::pin(examiner.examine(found));
        let mut examined: Vec<_> = stream::iter(found).map(examine).buffered(LOGS_AT_ONCE).collect().await;
        mark_clashes(|name| entries.contains(name) || members.find(name).is_some(), &mut examined);

        let mut rows = Vec::new();
        for (mut row, registration) in examined {
            if let Some(registration) = registration.filter(|_| !dry_run)
                && let Err(error) = Box::pin(registration.publish(self)).await
            {
                row.outcome = Outcome::Failed(error);
            }
            rows.push(row);
        }
        // A rival that has registered the same table meanwhile has done this statement's work.
        for row in rows.iter_mut().filter(|row| matches!(row.outcome, Outcome::Failed(_))) {
            if let Ok(now) = self.catalog.nearby(&row.location).await
                && let Some(registered) = already_registered(&now, &self.user)
            {
                *row = registered;
            }
        }
        Ok(rows)
    }
}

impl Examiner<'_> {
    async fn examine(&self, Found { place, finding }: Found) -> Examined {
        let unnamed = |location, outcome| (Synced { name: None, location, outcome }, None);
        let name = self.schema.table(&place.name().replace(self.is_unfit, "_"));
        let root = match finding {
            Finding::Table(root) => root,
            Finding::Unsearched(why) => return unnamed(place, Outcome::Skipped(why)),
            Finding::Unreadable(error) => {
                return (Synced { name: Some(name), location: place, outcome: Outcome::Failed(error) }, None);
            }
        };
        let prepared = match self.around_start.at(&self.warehouse.catalog, &root).await {
            Ok(nearby) => match already_registered(&nearby, &self.warehouse.user) {
                Some(row) => return (row, None),
                None => self.prepare(&name, &root, &nearby).await,
            },
            Err(error) => Err(error),
        };
        let (outcome, registration) = match prepared {
            Ok(Ok(registration)) => (Outcome::Registered, Some(registration)),
            Ok(Err(why)) => return unnamed(root, Outcome::Skipped(why)),
            Err(error) => (Outcome::Failed(error), None),
        };
        (Synced { name: Some(name), location: root, outcome }, registration)
    }

    /// The inner error says why there is nothing to register.
    async fn prepare(
        &self,
        name: &TableName,
        root: &Location,
        nearby: &Nearby,
    ) -> Result<Result<Registration, String>> {
        let (warehouse, user) = (self.warehouse, &self.warehouse.user);
        if nearby.hides_table(user) {
            return Ok(Err(format!("A table that {user} may not use has moved away from here.")));
        }
        // A drop deletes such a folder, so only a person can say that it is nobody else's.
        if is_managed_folder(root.name()) {
            return Ok(Err(format!(
                "It is the managed folder of a dropped table, of a move or a clone, or of another catalog's table. If \
                 that catalog is lost, register it with {NAME_IT}."
            )));
        }
        if self.unfinished.iter().any(|unfinished| unfinished.location == *root) {
            return Ok(Err("A statement is making a table here. If it has stopped, run it again.".into()));
        }
        // These are the rights of CREATE TABLE … LOCATION. The planner cannot check them, since it knows no location.
        let may_register = || nearby.require_path(user, None, &[ReadFiles, WriteFiles]);
        // The old location of a table that the user may use is no failure, so its fence is read first.
        let moved_away = nearby.last_table();
        if moved_away.is_none() {
            may_register()?;
        }
        let Some(snapshot) = Snapshot::latest(&warehouse.log(root)).await? else {
            return Ok(Err("Its _delta_log has no commit.".into()));
        };
        // The move may be another catalog's and under way, so it is not ours to finish.
        if let Some(fence) = snapshot.fence()? {
            return Ok(Err(match moved_away {
                Some(table) => format!("It is the old location of {}.", table.name),
                None => format!(
                    "{} has moved from here to {}. If this catalog does not have it, register the new location.",
                    fence.table, fence.destination
                ),
            }));
        }
        may_register()?;
        name.check_new()?;
        warehouse.check_new_entry(name, Some(root)).await?;
        snapshot.definition.check(Access::Read, root)?;
        let registration = Registration::prepare(warehouse, name, &snapshot).await?;
        for folder in registration.holds.folders() {
            let held = self.around_start.at(&warehouse.catalog, &folder).await?;
            held.require_path(user, Some(Right::Privilege(Select)), &[ReadFiles])?;
        }
        Ok(Ok(registration))
    }
}

/// Only those who may use a table learn its name.
fn already_registered(nearby: &Nearby, user: &str) -> Option<Synced> {
    let table = nearby.table()?;
    let name = nearby.shows(user, &table.into()).then(|| table.name.clone());
    Some(Synced { name, location: table.location.clone(), outcome: Outcome::AlreadyRegistered })
}

/// A table that is found both by itself and through a link goes by its own folder's name.
fn skip_second_ways(found: &mut [Found]) {
    let own_root = |found: &Found| match &found.finding {
        Finding::Table(root) if *root == found.place => Some(root.clone()),
        _ => None,
    };
    let mut roots: Vec<_> = found.iter().filter_map(own_root).collect();
    for Found { place, finding } in found {
        if let Finding::Table(root) = finding
            && root != place
        {
            match roots.iter().find(|other| other.overlaps(root)) {
                Some(other) => {
                    let why =
                        format!("It is a link that leads to the table at {other}, which has its own row.");
                    *finding = Finding::Unsearched(why);
                }
                None => roots.push(root.clone()),
            }
        }
    }
}

/// Of several tables that want one name, none gets it. One that cannot be read counts too: it may be the real one.
fn mark_clashes(is_taken: impl Fn(&TableName) -> bool, examined: &mut [Examined]) {
    let mut wanted = HashMap::<TableName, Vec<Location>>::new();
    for (Synced { name, location, outcome }, _) in &*examined {
        if let (Some(name), Outcome::Registered | Outcome::Failed(_)) = (name, outcome) {
            wanted.entry(name.clone()).or_default().push(location.clone());
        }
    }
    for (row, registration) in examined {
        let Some(name) = row.name.as_ref().filter(|_| registration.is_some()) else { continue };
        let rival = wanted.get(name).into_iter().flatten().find(|other| **other != row.location);
        let cause = match rival {
            _ if is_taken(name) => "Another table or a view has this name".to_owned(),
            Some(rival) => format!("The table at {rival} would get the same name"),
            None => continue,
        };
        (row.outcome, *registration) =
            (Outcome::NameClash(format!("{cause}. Choose one with {NAME_IT}.")), None);
    }
}
