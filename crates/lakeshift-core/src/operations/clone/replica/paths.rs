//! A source's commits as its replica has them: the same bytes, unless they would tie the replica to another folder.
//!
//! The result depends on the commit alone, and not on where the source is. So a later run can compare the two.

use std::io::{BufRead, Write};

use uuid::Uuid;

use crate::copy::Job;
use crate::delta::definition::features::TABLE_MOVED;
use crate::delta::{Action, DeletionVector, Log, Version, is_data_name};
use crate::error::{Result, error};
use crate::operations::clone::placement::unique_name;
use crate::operations::respell;
use crate::storage::{Location, LogPath, Spool};

pub(in crate::operations::clone) struct ReplicaPaths<'a> {
    pub source: &'a Log,
    pub replica: &'a Location,
    pub escapes: Escapes,
}

/// How a replica spells the names that it gives files. That can never change: a remove has to repeat the text of its
/// add, and commits are compared by their bytes.
#[derive(Clone, Copy)]
pub(in crate::operations::clone) enum Escapes {
    Hadoop,
    /// That of a replica which has no record of its spelling.
    Full,
}

impl Escapes {
    pub async fn of(replica: &Log) -> Result<Self> {
        Ok(replica.storage.head(&Self::record_file(replica)).await?.map_or(Self::Full, |_| Self::Hadoop))
    }

    /// For a new replica, before its first commit.
    pub async fn record_hadoop(replica: &Log) -> Result<()> {
        replica.storage.put(&Self::record_file(replica), &Spool::default()).await
    }

    fn record_file(replica: &Log) -> Location {
        replica.own_file("hadoop-spelling")
    }
}

impl ReplicaPaths<'_> {
    /// Gives each file that the source names by an absolute path a name in the replica. Returns the copies that the
    /// action needs, and whether it has changed.
    pub fn action(&self, action: &mut Action) -> Result<(Vec<Job>, bool)> {
        let (path, size, vector) = match action {
            Action::Add(add) => (&mut add.path, Some(add.size), add.deletion_vector.as_mut()),
            Action::Remove(remove) => {
                (&mut remove.path, remove.size.filter(|size| *size > 0), remove.deletion_vector.as_mut())
            }
            Action::Cdc(cdc) => (&mut cdc.path, Some(cdc.size), None),
            _ => return Ok((Vec::new(), false)),
        };
        let (job, new_name) = self.job(path, size, unique_name)?;
        let (mut jobs, mut changed) = (vec![job], new_name.is_some());
        if let Some(name) = new_name {
            *path = match self.escapes {
                Escapes::Hadoop => LogPath::relative(&name),
                Escapes::Full => LogPath::fully_escaped(&name),
            };
        }
        if let Some(vector) = vector
            && let Some(path) = vector.path()?
        {
            let (job, new_name) = self.job(&path, None, |id, _| DeletionVector::file_name(id))?;
            jobs.push(job);
            if let Some(renamed) = new_name.and_then(|name| vector.at_name(&name)) {
                (*vector, changed) = (renamed, true);
            }
        }
        Ok((jobs, changed))
    }

    /// `None` if the source has no such commit.
    pub async fn commit(&self, version: Version) -> Result<Option<Spool>> {
        let file = self.source.commit_file(version);
        let Some(original) = self.source.storage.spool(&file).await? else { return Ok(None) };
        let damaged =
            |cause: &dyn std::fmt::Display| error!(DamagedLog, "The log file {file} is damaged: {cause}.");
        let (mut rewritten, mut info, mut any_changed) = (Spool::default(), Spool::default(), false);
        let mut respells = false;
        for line in original.reader().lines() {
            let (line, mut actions, mut changed) =
                (line.map_err(|error| damaged(&error))?, Vec::new(), false);
            if !line.trim().is_empty() {
                Action::parse(line.as_bytes(), &mut actions).map_err(|error| damaged(&error))?;
            }
            // Both spellings of a borrowed file have one name here, and a commit may not remove what it adds.
            if respells && matches!(&actions[..], [Action::Remove(remove)] if !remove.is_permanent()) {
                any_changed = true;
                continue;
            }
            for action in &mut actions {
                match action {
                    Action::CommitInfo(found) => {
                        respells = found.text("operation") == Some(respell::OPERATION);
                        info.push_json_line(action)?
                    }
                    // A lifted fence is, as at the destination of its move, its commit info alone.
                    Action::Protocol(protocol) if protocol.has(TABLE_MOVED) => return Ok(Some(info)),
                    _ => changed |= self.action(action)?.1,
                }
            }
            match changed {
                true => actions.iter().try_for_each(|action| rewritten.push_json_line(action))?,
                false => writeln!(rewritten, "{line}")
                    .map_err(|error| error!(Storage, "Cannot use a temporary file: {error}."))?,
            }
            any_changed |= changed;
        }
        Ok(Some(if any_changed { rewritten } else { original }))
    }

    fn job(
        &self,
        path: &LogPath,
        size: Option<u64>,
        name: fn(Uuid, &Location) -> String,
    ) -> Result<(Job, Option<String>)> {
        let (from, identity) = (self.source.root.resolve(path)?, path.identity());
        let is_plain = !path.is_absolute() && identity.split('/').all(|part| part != "..");
        let (to, new_name) = match from.below(&self.source.root).filter(|own| is_plain && is_data_name(own)) {
            Some(own) => (self.replica.child(own), None),
            None => {
                let name = name(Uuid::new_v5(&Uuid::NAMESPACE_URL, identity.as_bytes()), &from);
                (self.replica.child(&name), Some(name))
            }
        };
        Ok((Job { from, to, size }, new_name))
    }
}
