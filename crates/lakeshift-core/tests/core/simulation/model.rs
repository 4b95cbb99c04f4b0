//! What every table should hold at every version.
//!
//! A statement takes effect at the instant at which its commit lands in the store. The model then applies what the
//! statement declared to the version before, so it does not depend on the files that the commit names.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use lakeshift_core::clock::{DAY, Millis};
use lakeshift_core::delta::definition::features::TABLE_MOVED;
use lakeshift_core::delta::{CommitInfo, Version};
use lakeshift_core::storage::Location;
use serde_json::Value;

use super::ledger::Ledger;
use super::promotions::Origin;
use super::replicas::{self, Replica};
use super::trace::Trace;
use super::verdict::Outcome;

/// What the model calls a table: its first name. The catalog may give that to another.
pub(super) type Name = &'static str;
pub(super) type StatementId = usize;
pub(super) type TableId = usize;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Contents {
    /// Sorted. No statement writes a row that another has written, but one may come back on both sides of a promotion.
    pub rows: Vec<i64>,
    /// The keys of the properties that statements have set.
    pub labels: BTreeSet<String>,
}

#[derive(Default)]
pub(super) enum Effect {
    /// It makes no commit of its own.
    #[default]
    Nothing,
    /// The same, but it moves the table.
    Move,
    /// It may take the table's name away, or give it back.
    Naming,
    /// It may delete files, and make any number of commits that change no row.
    Upkeep,
    Change(Box<dyn Fn(&mut Contents) + Send>),
    /// The table becomes what `source` is at the statement's version, or else at a current one.
    CopyOf {
        source: TableId,
    },
    /// Each of several tables becomes what the source that its commit names is at a current version.
    Copies(BTreeMap<String, TableId>),
    /// The table gets what `clone` has changed, up to the statement's version of that.
    Promotion {
        clone: TableId,
    },
    /// It copies the table's commits to the replica.
    Replica,
    /// It writes this row to the replica.
    FailOver(i64),
}

#[derive(Default)]
pub(super) struct Statement {
    pub began: Millis,
    /// How far the clock of its process is behind.
    pub lag: Millis,
    pub ended: Option<Millis>,
    pub name: Name,
    /// The table that it reads or writes, if it had its name by then.
    pub table: Option<TableId>,
    pub effect: Effect,
    /// The old version that it reads.
    pub version: Option<Version>,
    /// The classes and subclasses of error that it may end with, apart from those that `verdict` allows.
    pub refusals: Vec<&'static str>,
    /// Whether it is another engine's.
    pub is_foreign: bool,
    /// Whether one of its calls was made to fail.
    pub met_error: bool,
    pub commit: Option<(TableId, Version)>,
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Files,
    Definition,
    /// One of a move's own commits, or a cancel's.
    Move,
}

pub(super) struct Committed {
    pub contents: Contents,
    pub kind: Kind,
    pub origin: Option<Origin>,
    pub landed: Millis,
    /// Whether it takes a file out, as even a move does to respell an absolute path, or announces a `VACUUM`.
    pub removes: bool,
    /// The time that history gives it. For a move's own commits, that is whatever it is first seen to be.
    pub time: Option<Millis>,
}

/// A location that has, or is getting, a table's log.
#[derive(Default)]
struct Home {
    /// For each commit, whether it is a fence.
    commits: BTreeMap<Version, bool>,
    /// The newest version that a client finds there, once the location has been opened.
    head: Option<Version>,
}

#[derive(Default)]
pub(super) struct History {
    pub versions: Vec<Committed>,
    /// In the order in which they were first used.
    homes: Vec<(Location, Home)>,
    /// Another engine has cleaned up the log of the versions below this one.
    pub retained_from: Version,
    /// When a file of the log was last deleted.
    pub cleaned_at: Millis,
    /// The names of the data files that another engine has deleted.
    pub lost: BTreeSet<String>,
    /// The same for our own clean-ups.
    pub vacuumed: BTreeSet<String>,
    pub ledger: Ledger,
    pub dropped: Option<Dropped>,
    /// Whether it was ever seen to have a name.
    pub is_published: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Dropped {
    /// What the catalog has recorded.
    pub at: Millis,
    pub window_start: Millis,
    pub is_managed: bool,
}

/// How long things are kept in this run.
#[derive(Clone, Copy)]
pub(super) struct Spans {
    /// Every table's retention of removed files.
    pub retention: Millis,
    pub rollback: Millis,
    pub undrop: Millis,
}

impl Default for Spans {
    fn default() -> Self {
        Self { retention: 7 * DAY, rollback: 14 * DAY, undrop: 7 * DAY }
    }
}

#[derive(Default)]
pub(super) struct Model {
    pub tables: Vec<History>,
    pub names: BTreeMap<Name, TableId>,
    pub statements: Vec<Statement>,
    pub spans: Spans,
    pub replica: Replica,
    /// Whether the tables have the partition column `p`, which follows from the id.
    pub is_partitioned: bool,
    /// The files that we have deleted, and that nobody has written since.
    pub deleted: BTreeSet<Location>,
    /// Where each commit first landed, by its `txnId`.
    originals: HashMap<String, (TableId, Version)>,
    /// For each move whose fate is sealed, whether it was fenced or else cancelled.
    sealed: HashMap<String, bool>,
    last_row: i64,
}

pub(super) fn is_fence(commit: &[u8]) -> bool {
    str::from_utf8(commit).is_ok_and(|text| text.contains(&format!("\"{TABLE_MOVED}\"")))
}

impl History {
    /// The oldest version that is not stale for a reader who begins at `time`.
    pub fn floor(&self, time: Millis) -> Version {
        let newest = self.versions.iter().rposition(|new| new.kind != Kind::Move && new.landed < time);
        newest.unwrap_or(0) as Version
    }

    /// The locations that clients have been able to write to, each with whether they still can.
    pub fn locations(&self) -> Vec<(Location, bool)> {
        let opened = |(root, home): &(Location, Home)| Some((root.clone(), !home.commits[&home.head?]));
        self.homes.iter().filter_map(opened).collect()
    }

    pub fn open_location(&self) -> Option<Location> {
        self.locations().into_iter().find_map(|(root, open)| open.then_some(root))
    }

    pub fn roots(&self) -> impl Iterator<Item = &Location> {
        self.homes.iter().map(|(root, _)| root)
    }

    /// Whether a file lies where the table is, has been or is going.
    pub fn has_held(&self, file: &Location) -> bool {
        self.roots().any(|root| root.contains(file))
    }

    fn home(&mut self, root: &Location) -> &mut Home {
        let index = self.homes.iter().position(|(known, _)| known == root).unwrap_or(self.homes.len());
        if index == self.homes.len() {
            self.homes.push((root.clone(), Home::default()));
        }
        &mut self.homes[index].1
    }
}

impl Model {
    pub fn new_row(&mut self) -> i64 {
        // The odd number after it is free for a second row in the same partition.
        self.last_row += 2;
        self.last_row
    }

    pub fn table(&self, name: Name) -> &History {
        &self.tables[self.names[name]]
    }

    /// Whether a statement that may give a new table this name is running.
    pub fn is_being_made(&self, name: Name) -> bool {
        self.statements
            .iter()
            .any(|other| other.name == name && other.table.is_none() && other.ended.is_none())
    }

    /// Whether a table may have been without its name at any time since `since`.
    pub fn was_nameless(&self, table: TableId, since: Millis) -> bool {
        let changed = |other: &Statement| {
            let names_it = matches!(other.effect, Effect::Naming) && other.table == Some(table);
            names_it && other.ended.is_none_or(|ended| ended >= since)
        };
        self.tables[table].dropped.is_some() || self.statements.iter().any(changed)
    }

    pub fn table_at(&self, root: &Location) -> Option<TableId> {
        self.tables.iter().position(|table| table.homes.iter().any(|(known, _)| known == root))
    }

    /// Notes that a name was seen to mean the table at `root`. It may never mean another.
    pub fn resolve(&mut self, name: Name, root: &Location) -> Result<TableId, String> {
        let found =
            self.table_at(root).ok_or_else(|| format!("{name} leads to {root}, which has no commit"))?;
        match *self.names.entry(name).or_insert(found) == found {
            true => Ok(found),
            false => Err(format!("{name} has become another table, at {root}")),
        }
    }

    /// Takes in a commit file that has appeared in the store.
    pub fn land(
        &mut self,
        sender: StatementId,
        root: &Location,
        version: Version,
        commit: &[u8],
        now: Millis,
        trace: &mut Trace,
    ) -> Result<(), String> {
        let text = String::from_utf8_lossy(commit);
        let mut first: Value = serde_json::from_str(text.lines().next().unwrap()).unwrap();
        let info: CommitInfo = serde_json::from_value(first["commitInfo"].take()).unwrap();
        let (id, operation) = (info.text("txnId").unwrap(), info.text("operation").unwrap());
        let (fence, original) = (is_fence(commit), self.originals.get(id).copied());
        if replicas::root().contains(root) {
            trace.push(now, format!("       version {version} of {root} is {operation}"));
            if operation == "REPLICA GAP" {
                trace.count("replica: skipped a gap");
            }
            return match fence {
                true => Err(format!("the replica got a fence as version {version}")),
                false => self.land_in_replica(sender, root, version, original.map(|(_, first)| first)),
            };
        }
        let table = match original {
            Some((table, first)) if first == version => table,
            Some((_, first)) => return Err(format!("version {first} was committed again as {version}")),
            None => {
                trace.push(now, format!("       version {version} of {root} is {operation}"));
                let kind = match () {
                    () if info.move_id().is_some() || operation == "CANCEL MOVE" => Kind::Move,
                    () if text.contains("\n{\"metaData\"") => Kind::Definition,
                    () => Kind::Files,
                };
                if kind == Kind::Move {
                    trace.count(format!("commit: {operation}"));
                }
                let table = self.extend(sender, root, version, &info, kind, now)?;
                self.tables[table].versions[version as usize].removes =
                    text.contains("\n{\"remove\"") || operation == "VACUUM START";
                self.originals.insert(id.into(), (table, version));
                let Statement { began, lag, .. } = self.statements[sender];
                self.tables[table].ledger.enter(root, &text, began - lag);
                if !self.is_gone(table, now) {
                    self.check_whole(table)?;
                }
                table
            }
        };
        if let Some(id) = info.move_id().filter(|_| fence) {
            self.seal(id, true)?;
        }

        let history = &mut self.tables[table];
        let home = history.home(root);
        home.commits.insert(version, fence);
        // A rollback's last commit lies behind the old fence until that is lifted.
        if original.is_none() && (fence || info.move_id().is_none() || home.head.is_none()) {
            home.head = Some(version);
        }
        while let Some(next) = home.head.map(|head| head + 1).filter(|next| home.commits.contains_key(next)) {
            home.head = Some(next);
        }
        match history.locations().iter().filter(|(_, open)| *open).count() {
            0 | 1 => Ok(()),
            _ => Err(format!("two locations accept writes, {root} among them")),
        }
    }

    /// Adds the version that a new commit makes.
    fn extend(
        &mut self,
        sender: StatementId,
        root: &Location,
        version: Version,
        info: &CommitInfo,
        kind: Kind,
        now: Millis,
    ) -> Result<TableId, String> {
        let table = self.table_at(root).unwrap_or_else(|| {
            self.tables.push(History::default());
            self.tables.len() - 1
        });
        let versions = &self.tables[table].versions;
        if version != versions.len() as Version {
            let next = versions.len();
            return Err(format!(
                "the history forked: {root} took a new version {version}, and {next} is next"
            ));
        }
        let mut contents = versions.last().map(|last| last.contents.clone()).unwrap_or_default();
        if kind != Kind::Move && matches!(self.statements[sender].effect, Effect::Copies(_)) {
            self.apply(&self.statements[sender], info, &mut contents)?;
        } else if kind != Kind::Move && !matches!(self.statements[sender].effect, Effect::Upkeep) {
            self.apply(&self.statements[sender], info, &mut contents)?;
            let statement = &mut self.statements[sender];
            if statement.commit.replace((table, version)).is_some() {
                return Err(format!("one statement made two commits, the second as version {version}"));
            }
            statement.check_commit()?;
        }
        let time = (kind != Kind::Move).then(|| info.in_commit_timestamp().unwrap_or(now));
        let statement = &self.statements[sender];
        let origin = match (&statement.effect, info.text("operation")) {
            (Effect::CopyOf { source }, Some("CLONE")) => Some(Origin::Cloned(*source)),
            (_, Some("RESTORE")) => Some(Origin::Restored),
            (Effect::Promotion { clone }, Some("PROMOTE")) => {
                statement.version.map(|version| Origin::Promoted(*clone, version))
            }
            _ => None,
        };
        self.tables[table].versions.push(Committed {
            contents,
            kind,
            origin,
            landed: now,
            removes: false,
            time,
        });
        Ok(table)
    }

    fn apply(&self, statement: &Statement, info: &CommitInfo, contents: &mut Contents) -> Result<(), String> {
        match &statement.effect {
            Effect::Nothing
            | Effect::Move
            | Effect::Naming
            | Effect::Upkeep
            | Effect::Replica
            | Effect::FailOver(_) => {
                return Err("a statement made a commit that it had not declared".into());
            }
            Effect::Change(change) => change(contents),
            Effect::Promotion { clone } => self.promote(statement, *clone, info, contents)?,
            Effect::CopyOf { .. } | Effect::Copies(_) => {
                let source = match &statement.effect {
                    Effect::Copies(sources) => {
                        sources[info.0["operationParameters"]["source"].as_str().unwrap()]
                    }
                    Effect::CopyOf { source } => *source,
                    _ => unreachable!(),
                };
                let key = if info.text("operation") == Some("RESTORE") { "version" } else { "sourceVersion" };
                let claimed = info.0["operationParameters"][key].as_str().unwrap().parse().unwrap();
                let source = &self.tables[source];
                let version = statement.version.unwrap_or(source.floor(statement.began).max(claimed));
                if claimed != version {
                    return Err(format!("a clone took version {claimed} of its source, not {version}"));
                }
                contents.clone_from(&source.versions[version as usize].contents);
            }
        }
        contents.rows.sort_unstable();
        Ok(())
    }

    /// Notes that a move has written its fence, or that a cancel of it has succeeded.
    pub fn seal(&mut self, id: &str, fenced: bool) -> Result<(), String> {
        match *self.sealed.entry(id.into()).or_insert(fenced) == fenced {
            true => Ok(()),
            false => Err("a move was both cancelled and fenced".into()),
        }
    }

    /// Whether a statement is moving a table that has no open location.
    pub fn is_tail_copy(&self, statement: StatementId) -> bool {
        let Statement { effect, table, .. } = &self.statements[statement];
        matches!(effect, Effect::Move)
            && table.is_some_and(|table| self.tables[table].open_location().is_none())
    }
}
