//! A clone or a move first decides, with no write, and then acts. `DRY RUN` takes the same first step, and prints it.

use std::fmt::Display;

use crate::catalog::Reservation;
use crate::copy::{Copied, CopyPlan, Tally};
use crate::delta::{Protocol, Snapshot};
use crate::error::{Error, Result};
use crate::storage::Location;
use crate::table::live_faults;

/// What has been decided about one table. The default is for a real run.
#[derive(Debug, Default)]
pub struct Decision {
    pub table: String,
    pub destination: Option<String>,
    pub copies: Tally,
    pub protocol_changes: Vec<String>,
    pub blockers: Vec<Error>,
    /// What else one should know before running the statement.
    pub message: Option<String>,
    is_dry_run: bool,
}

impl Decision {
    pub fn dry_run(table: &dyn Display) -> Self {
        Self { table: table.to_string(), is_dry_run: true, ..Self::default() }
    }

    /// For a check that the rest does not depend on. A real run stops at a failure, and a dry run lists it and goes on.
    pub(super) fn check(&mut self, outcome: Result<()>) -> Result<()> {
        if !self.is_dry_run {
            return outcome;
        }
        self.note(outcome);
        Ok(())
    }

    /// Lists a failure as a blocker.
    pub(super) fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.blockers.push(error)).ok()
    }

    pub(super) fn say(&mut self, sentence: Option<String>) {
        self.message =
            self.message.take().into_iter().chain(sentence).reduce(|first, next| format!("{first} {next}"));
    }

    /// Finds out what a copy of a table's history would, without copying: how much there is, and which live files are
    /// faulty. It returns the other faults.
    pub(super) async fn inspect(&mut self, copies: CopyPlan, source: &Snapshot) -> Result<Copied> {
        let mut found = copies.inspect(&source.log.storage).await?;
        self.copies = found.tally;
        self.blockers.extend(live_faults(source, &mut found.faults).await?);
        Ok(found)
    }

    /// The name of a new managed folder ends in an id that only the real statement picks.
    pub(super) fn goes_to_new_folder(&mut self, folder: &Location) {
        let folder = folder.to_string();
        let known = folder.get(..folder.len().saturating_sub(uuid::fmt::Hyphenated::LENGTH));
        self.destination = known.map(|known| format!("{known}<new id>"));
    }

    pub(super) fn goes_to_managed(&mut self, reservation: &Reservation) {
        match reservation.is_resumed {
            true => self.destination = Some(reservation.location.to_string()),
            false => self.goes_to_new_folder(&reservation.location),
        }
    }

    pub(super) fn compare(&mut self, before: &Protocol, after: &Protocol) {
        self.protocol_changes = protocol_changes(before, after);
    }
}

pub(super) fn protocol_changes(before: &Protocol, after: &Protocol) -> Vec<String> {
    let versions = [
        ("minReaderVersion", before.min_reader_version, after.min_reader_version),
        ("minWriterVersion", before.min_writer_version, after.min_writer_version),
    ];
    let versions = versions.into_iter().filter(|(_, old, new)| old != new);
    let (old, new) = (before.features(), after.features());
    versions
        .map(|(name, old, new)| format!("{name} {old} to {new}"))
        .chain(new.difference(&old).map(|feature| format!("adds {feature}")))
        .chain(old.difference(&new).map(|feature| format!("drops {feature}")))
        .collect()
}
