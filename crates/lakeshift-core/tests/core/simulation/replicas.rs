//! The one replica of the main table: what is done to it, and what it should hold.
//!
//! Each of its versions has the rows of the source's version of that number, unless it is a commit of its own. No row that
//! was written to it is ever lost: a fail-back leaves it in a table that was set aside.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use lakeshift_core::clock::Millis;
use lakeshift_core::delta::{Access, Snapshot, Version};
use lakeshift_core::error::{Error, ErrorClass, Result};
use lakeshift_core::operations::clone::{CloneRequest, CloneSource, Depth};
use lakeshift_core::operations::insert::InsertMode;
use lakeshift_core::operations::target::{CreateMode, Target};
use lakeshift_core::operations::vacuum::Retain;
use lakeshift_core::storage::Location;
use lakeshift_core::table::{Table, TableRef};

use super::audit::{self, RowsByFile};
use super::model::{Effect, Kind, Model, StatementId};
use super::operations::{batch, full_name, plan};
use super::process::{BUCKETS, Process};
use super::scenario::MAIN;
use super::store::{commit_version, is_data};
use super::verdict::Outcome;

const NAME: &str = "replica";

#[derive(Default)]
pub(super) struct Replica {
    /// The rows of each version whose commit is not the source's.
    own: BTreeMap<Version, Vec<i64>>,
    /// Whether a row has ever been committed to it.
    has_diverged: bool,
    /// Whether a refresh has ever stopped its writers, to skip a gap or to fail back.
    was_held: bool,
    /// The rows that were written to it, each with whether the writer was told so or was refused.
    written: BTreeMap<i64, bool>,
    set_aside: Vec<Location>,
    /// The files that its store has ever lost, and when it last lost one.
    lost: BTreeSet<Location>,
    lost_at: Millis,
    /// A refresh passes through old versions, and may stop at one. It does without their files that the source has
    /// vacuumed. A file that the replica itself has deleted since is not among these.
    never_copied: BTreeSet<Location>,
    last_copied: Version,
    /// The commits of writers that a whole fail-back has overtaken, which follow no version.
    late: BTreeSet<Version>,
}

pub(super) fn root() -> Location {
    Location::parse(BUCKETS[1]).unwrap().child(NAME)
}

impl Model {
    fn replica_rows(&self, version: Version) -> Vec<i64> {
        let own = self.replica.own.get(&version);
        own.unwrap_or_else(|| &self.table(MAIN).versions[version as usize].contents.rows).clone()
    }

    /// Takes in a commit in the replica's folder. `original` is the version that it has in the source, if it is a copy.
    pub fn land_in_replica(
        &mut self,
        sender: StatementId,
        table: &Location,
        version: Version,
        original: Option<Version>,
    ) -> Result<(), String> {
        if *table != root() {
            if !self.replica.set_aside.contains(table) {
                self.replica.set_aside.push(table.clone());
            }
            return Ok(());
        }
        if matches!(self.statements[sender].effect, Effect::Replica) {
            let source = self.table(MAIN);
            let gone =
                Vec::from_iter(source.vacuumed.iter().chain(&source.lost).map(|name| root().child(name)));
            self.replica.never_copied.extend(gone);
        }
        let new_rows = match (&self.statements[sender].effect, original) {
            (Effect::Replica, Some(original)) if original == version => {
                self.replica.last_copied = version;
                self.replica.own.remove(&version);
                return Ok(());
            }
            (Effect::Replica, None) => {
                self.replica.was_held = true;
                None
            }
            (&Effect::FailOver(row), None) => {
                self.replica.has_diverged = true;
                if version - 1 > self.replica.last_copied && !self.replica.own.contains_key(&(version - 1)) {
                    self.replica.late.insert(version);
                }
                Some(row)
            }
            (Effect::Upkeep, None) if self.replica.has_diverged => None,
            _ => return Err(format!("the replica got a version {version} that it should not have")),
        };
        // A commit that lands late may follow no version at all.
        let follows = self.replica.own.contains_key(&(version - 1))
            || version as usize <= self.table(MAIN).versions.len();
        let mut rows = if follows { self.replica_rows(version - 1) } else { Vec::new() };
        rows.extend(new_rows);
        rows.sort_unstable();
        self.replica.own.insert(version, rows);
        Ok(())
    }

    /// Takes in the delete of a file, which may be the replica's.
    pub fn lose_in_replica(&mut self, sender: StatementId, file: &Location) {
        self.replica.never_copied.remove(file);
        if let Some(version) = commit_version(file).filter(|_| file.parent().parent() == root())
            && matches!(self.statements[sender].effect, Effect::Replica)
        {
            self.replica.own.remove(&version);
        }
    }
}

impl Replica {
    /// Whether what has been done to the replica accounts for an error about it.
    pub fn explains(&self, error: &Error) -> bool {
        use ErrorClass::{
            CommitOutcomeUnknown, ConcurrentAppend, FileNotFound, MetadataChanged, ProtocolChanged,
            ReplicaDiverged, TableBusy, TruncatedLog,
        };

        error.message().contains(NAME)
            && match error.class() {
                TableBusy => true,
                // A fail-back deletes commits.
                FileNotFound => {
                    self.has_lost(error) || (self.has_diverged && error.message().contains("_delta_log"))
                }
                ReplicaDiverged | ConcurrentAppend | MetadataChanged | CommitOutcomeUnknown => {
                    self.has_diverged
                }
                ProtocolChanged => self.was_held,
                TruncatedLog => !self.late.is_empty(),
                _ => false,
            }
    }

    fn has_lost(&self, error: &Error) -> bool {
        self.lost.iter().chain(&self.never_copied).any(|file| error.message().contains(&file.to_string()))
    }
}

/// With `force` it is a fail-back, if the replica has diverged.
pub(super) async fn refresh(process: &Process, force: bool) -> Result<()> {
    process.declare(MAIN, Effect::Replica);
    let entry = plan(process, MAIN).await?;
    let target = Target::new(TableRef::Name(full_name(NAME)), CreateMode::CreateOrReplace);
    let request = CloneRequest {
        source: CloneSource::Delta(TableRef::Name(entry.name.clone()), None),
        resolved_source: Some(entry),
        target: Target { location: Some(root()), ..target },
        depth: Depth::Deep,
        with_history: true,
        force,
        properties: Vec::new(),
    };
    let (began, had_lost) = (process.warehouse.now(), !process.state().model.replica.lost.is_empty());
    let done = process.warehouse.clone_table(&request).await?.unwrap();
    for (happened, event) in [
        (done.set_aside.is_some(), "set commits aside"),
        (!done.missing.is_empty(), "lacked old versions"),
        (had_lost && done.commits == 0 && done.copied.files > 0, "restored files"),
    ] {
        happened.then(|| process.state().trace.count(format!("replica: {event}")));
    }
    let checked = process.link.unobserved(check_refreshed(process, done.source_version, began)).await;
    let mut state = process.state();
    let replica = &state.model.replica;
    let is_excused = |error: &Error| match error.class() {
        ErrorClass::FileNotFound if replica.has_lost(error) => {
            replica.lost_at >= began || replica.last_copied > done.source_version
        }
        _ => replica.explains(error),
    };
    let verdict = checked.or_else(|error| if is_excused(&error) { Ok(()) } else { Err(error) });
    state.check(verdict.map_err(|error| format!("the replica cannot be read after a refresh: {error}")));
    Ok(())
}

/// It has reached the version that the refresh reports, and the source's commits have the source's times.
async fn check_refreshed(process: &Process, version: Version, began: Millis) -> Result<()> {
    let newest = check_newest(process).await?.0;
    audit::check_fresh(process, MAIN, &Snapshot { version, ..newest.clone() }, began);
    let history = newest.history(&newest.log.list().await?, usize::MAX).await?;
    let mut state = process.state();
    let (versions, own) = (&state.model.table(MAIN).versions, &state.model.replica.own);
    let differs = history.iter().filter(|entry| !own.contains_key(&entry.version)).find(|entry| {
        // A move's own commits have another time at each of its ends.
        let original = &versions[entry.version as usize];
        original.kind != Kind::Move && original.time != Some(entry.time)
    });
    let verdict = match differs {
        Some(entry) => Err(format!("version {} of the replica has the time {}", entry.version, entry.time)),
        None if newest.version < version => {
            Err(format!("the replica is at {}, not {version}", newest.version))
        }
        None => Ok(()),
    };
    state.check(verdict);
    Ok(())
}

async fn open(process: &Process) -> Result<Table> {
    Table::open(&process.warehouse, &TableRef::Name(full_name(NAME))).await
}

async fn check_newest(process: &Process) -> Result<(Snapshot, Vec<i64>)> {
    let newest = open(process).await?.as_of(None, Access::Read).await?;
    let (rows, mut state) = (RowsByFile::default().of(&newest).await?.1, process.state());
    let expected = state.model.replica_rows(newest.version);
    if rows != expected {
        state.check(Err(format!(
            "version {} of the replica reads as {rows:?}, not {expected:?}",
            newest.version
        )));
    }
    Ok((newest, rows))
}

pub(super) async fn read(process: &Process) -> Result<()> {
    process.declare(NAME, Effect::Nothing);
    let before = process.link.unobserved(check_newest(process)).await?.1;
    let found = RowsByFile::default().of(&open(process).await?.as_of(None, Access::Read).await?).await?.1;
    let after = process.link.unobserved(check_newest(process)).await?.1;
    let verdict = [before, after].contains(&found).then_some(());
    process.state().check(verdict.ok_or_else(|| format!("the replica read as {found:?}")));
    Ok(())
}

/// Unless it has a row of its own, it has no commit of its own.
pub(super) async fn check_follows_source(process: &Process) -> Result<()> {
    let (newest, rows) = process.link.unobserved(check_newest(process)).await?;
    let mut state = process.state();
    let replica = &state.model.replica;
    if replica.own.contains_key(&newest.version) && !rows.iter().any(|row| replica.written.contains_key(row))
    {
        state.check(Err(format!("version {} has made the replica diverge again", newest.version)));
    }
    Ok(())
}

pub(super) async fn fail_over(process: &Process) -> Result<()> {
    let row = process.state().model.new_row();
    process.declare(NAME, Effect::FailOver(row));
    let (table, rows) =
        (open(process).await?, futures::stream::iter([Ok(batch(process, vec![row]))]).boxed());
    let written =
        process.warehouse.insert(table, InsertMode::Append { blind: true }, rows, &Default::default()).await;
    if !written.as_ref().is_err_and(|error| error.class() == ErrorClass::CommitOutcomeUnknown) {
        process.state().model.replica.written.insert(row, written.is_ok());
    }
    written.map(drop)
}

pub(super) async fn vacuum(process: &Process, span: Option<Millis>) -> Result<()> {
    process.declare(NAME, Effect::Upkeep);
    let retain = Retain { span, checked: false, history_through: None };
    if process.warehouse.vacuum(open(process).await?, retain).await?.files > 0 {
        process.state().trace.count("replica: vacuumed files");
    }
    process.link.unobserved(audit(process)).await
}

/// The store loses a file that the source's newest version reads too.
pub(super) async fn lose_file(process: &Process) -> Result<()> {
    let mut state = process.state();
    let names =
        BTreeSet::from_iter(state.model.table(MAIN).ledger.live_files().map(|file| file.name().to_owned()));
    let is_own = |file: &Location| file.below(&root()).is_some_and(|name| !name.starts_with('_'));
    let files =
        state.files.keys().filter(|file| is_data(file) && is_own(file) && names.contains(file.name()));
    if let Some(file) = files.max_by_key(|file| state.ranks[*file]).cloned() {
        state.log(format!("       the store loses {file}"));
        state.files.remove(&file);
        state.model.replica.lost.insert(file);
        state.model.replica.lost_at = state.now;
    }
    Ok(())
}

/// Follows the advice of the error with which a log is refused when a late commit has left a gap.
async fn remove_late_commits(process: &Process) {
    let late = process.state().model.replica.late.clone();
    if late.is_empty()
        || !process
            .link
            .unobserved(open(process))
            .await
            .is_err_and(|error| error.class() == ErrorClass::TruncatedLog)
    {
        return;
    }
    let (log, mut state) = (process.warehouse.log(&root()), process.state());
    for version in late {
        if state.model.replica.own.remove(&version).is_some() {
            state.log(format!("       the user moves version {version} out of the replica's log"));
            state.files.remove(&log.commit_file(version));
        }
    }
}

/// The replica has the right rows or refuses to be read, and each row that was written to it can be read somewhere.
pub(super) async fn audit(process: &Process) -> Result<()> {
    remove_late_commits(process).await;
    let mut rows = match check_newest(process).await {
        Ok((_, rows)) => rows,
        Err(error) if error.class() == ErrorClass::TableNotFound => return Ok(()),
        Err(error) if process.state().model.replica.has_lost(&error) => return Ok(()),
        Err(error) if process.state().model.replica.explains(&error) => Vec::new(),
        Err(error) => {
            process.state().check(Err(format!("the replica cannot be read: {error}")));
            return Ok(());
        }
    };
    let set_aside = process.state().model.replica.set_aside.clone();
    for root in set_aside {
        // One that a crash has left at an early version may lack files that were vacuumed.
        let table = Snapshot::require(&process.warehouse.log(&root)).await?;
        rows.extend(RowsByFile::default().of(&table).await.map(|(_, rows)| rows).unwrap_or_default());
    }
    let mut state = process.state();
    let wrong =
        state.model.replica.written.iter().find(|(row, is_written)| rows.contains(row) != **is_written);
    let verdict = wrong.map(|(row, is_written)| match is_written {
        true => format!("the row {row} was written to the replica, and is nowhere"),
        false => format!("the row {row} was refused, and the replica has it"),
    });
    state.check(verdict.map_or(Ok(()), Err));
    Ok(())
}

/// With no more faults, one refresh with `FORCE` makes it equal to its source.
pub(super) async fn settle(process: &Process) {
    remove_late_commits(process).await;
    let outcome = process.run("last refresh", refresh(process, true)).await;
    match outcome {
        // The copy that is set aside needs a file that neither end has any more.
        Outcome::Failed(error) if process.state().model.replica.has_lost(&error) => return,
        Outcome::Done => {}
        other => return process.state().check(Err(format!("the last refresh did not complete: {other:?}"))),
    }
    let newest = process.link.unobserved(check_newest(process)).await.map(|(newest, _)| newest.version);
    let mut state = process.state();
    let wanted = state.model.table(MAIN).versions.len() as Version - 1;
    if newest.as_ref().ok() != Some(&wanted) || state.model.replica.own.contains_key(&wanted) {
        state.check(Err(format!("the replica has settled at {newest:?}, and its source at {wanted}")));
    }
}
