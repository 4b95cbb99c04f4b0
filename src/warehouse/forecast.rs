//! What `DRY RUN` says about a clone or a move.

use crate::catalog::Reservation;
use crate::copy::Tally;
use crate::delta::Protocol;
use crate::error::{Error, Result};
use crate::storage::Location;

#[derive(Debug, Default)]
pub(crate) struct Forecast {
    pub table: String,
    pub destination: Option<String>,
    pub copies: Tally,
    pub protocol_changes: Vec<String>,
    pub blockers: Vec<Error>,
    /// What else one should know before running the statement.
    pub message: Option<String>,
}

impl Forecast {
    pub(super) fn of(table: &dyn std::fmt::Display) -> Self {
        Self { table: table.to_string(), ..Self::default() }
    }

    /// Notes a failure, so that the checks that do not depend on this one can go on.
    pub(super) fn check<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.blockers.push(error)).ok()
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
        let versions = [
            ("minReaderVersion", before.min_reader_version, after.min_reader_version),
            ("minWriterVersion", before.min_writer_version, after.min_writer_version),
        ];
        let versions = versions.into_iter().filter(|(_, old, new)| old != new);
        self.protocol_changes = versions.map(|(name, old, new)| format!("{name} {old} to {new}")).collect();
        let (old, new) = (before.features(), after.features());
        self.protocol_changes.extend(new.difference(&old).map(|feature| format!("adds {feature}")));
        self.protocol_changes.extend(old.difference(&new).map(|feature| format!("drops {feature}")));
    }
}
