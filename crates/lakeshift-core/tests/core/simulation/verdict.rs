//! Whether a statement ended in a way that it may.

use lakeshift_core::clock::HOUR;
use lakeshift_core::error::{Error, ErrorClass};

use super::model::{Contents, Effect, History, Kind, Model, Statement, StatementId};

#[derive(Clone, Debug)]
pub(super) enum Outcome {
    Done,
    Failed(Error),
    Crashed,
}

impl Outcome {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed(error) => error.subclass().unwrap_or(error.class().name()),
            Self::Crashed => "crashed",
        }
    }
}

impl Statement {
    /// A statement that was refused must have no commit, now or later. Version 0 waits for a name.
    pub fn check_commit(&self) -> Result<(), String> {
        match (&self.outcome, self.commit.filter(|(_, version)| *version > 0)) {
            (Some(Outcome::Failed(error)), Some((_, version)))
                if error.class() != ErrorClass::CommitOutcomeUnknown =>
            {
                Err(format!("version {version} belongs to a statement that was refused with {error}"))
            }
            (_, Some((table, _))) if self.table.is_some_and(|own| own != table) => {
                Err("a commit went to another table".into())
            }
            _ => Ok(()),
        }
    }
}

impl Model {
    pub fn judge(&mut self, id: StatementId, outcome: &Outcome) -> Result<(), String> {
        self.statements[id].outcome = Some(outcome.clone());
        let statement = &self.statements[id];
        match outcome {
            Outcome::Done if statement.commit.is_none() && !self.had_nothing_to_do(statement) => {
                Err("a statement succeeded, and its commit is nowhere".into())
            }
            Outcome::Failed(error)
                if !statement.refusals.contains(&outcome.label()) && !self.explains(id, error) =>
            {
                Err(format!("nothing explains the error {error}"))
            }
            _ => statement.check_commit(),
        }
    }

    /// Whether another clean-up was running, or was cut off so lately that its lease may have counted.
    fn met_deleter(&self, id: StatementId) -> bool {
        let counts = |other: &Statement| {
            let cut_off = other.met_error || matches!(other.outcome, Some(Outcome::Crashed));
            let lease = if cut_off { HOUR + self.statements[id].lag } else { 0 };
            matches!(other.effect, Effect::Upkeep)
                && other.ended.is_none_or(|ended| ended + lease >= self.statements[id].began)
        };
        self.statements.iter().enumerate().any(|(index, other)| index != id && counts(other))
    }

    fn had_nothing_to_do(&self, statement: &Statement) -> bool {
        let current = |table: usize| -> Vec<&Contents> {
            let history = &self.tables[table];
            history.versions[history.floor(statement.began) as usize..]
                .iter()
                .map(|new| &new.contents)
                .collect()
        };
        let before = statement.table.map(current).unwrap_or_default();
        match &statement.effect {
            Effect::Nothing
            | Effect::Move
            | Effect::Naming
            | Effect::Upkeep
            | Effect::Copies(_)
            | Effect::Replica
            | Effect::FailOver(_) => true,
            Effect::Promotion { clone } => self.had_nothing_to_promote(statement, *clone),
            Effect::Change(change) => before.into_iter().any(|before| {
                let mut after = before.clone();
                change(&mut after);
                after == *before
            }),
            Effect::CopyOf { source } => {
                let wanted = match statement.version {
                    Some(version) => vec![&self.tables[*source].versions[version as usize].contents],
                    None => current(*source),
                };
                before.iter().any(|before| wanted.contains(before))
            }
        }
    }

    /// Whether an error has a cause other than a move: an injected fault, a rival's commit, a drop or a clean-up.
    pub fn explains(&self, id: StatementId, error: &Error) -> bool {
        let statement = &self.statements[id];
        let table = statement.table.map(|table| &self.tables[table]);
        let source_id = match statement.effect {
            Effect::CopyOf { source } | Effect::Promotion { clone: source } => Some(source),
            _ => None,
        };
        let source = source_id.map(|source| &self.tables[source]);
        // A rollback's last commit lands before anyone can see it, so its time of landing would not do.
        let rivals = || {
            table.into_iter().flat_map(|table| &table.versions[table.floor(statement.began) as usize + 1..])
        };
        // These read the logs of other tables too.
        let reads_clones = matches!(statement.effect, Effect::Upkeep | Effect::Naming | Effect::Copies(_));
        let is_replica = matches!(statement.effect, Effect::Replica);
        let logs = || table.into_iter().chain(source).chain(self.tables.iter().filter(|_| reads_clones));
        let cleaned_meanwhile = logs().any(|table| table.cleaned_at >= statement.began);
        let nameless = || {
            statement
                .table
                .into_iter()
                .chain(source_id)
                .any(|table| self.was_nameless(table, statement.began))
        };
        let moved = || self.statements.iter().any(|other| matches!(other.effect, Effect::Move));
        let given_up =
            |table: &History| statement.version.is_some_and(|version| version < table.retained_from);
        match error.class() {
            _ if self.replica.explains(error) => true,
            ErrorClass::Storage
            | ErrorClass::Catalog
            | ErrorClass::ForeignCatalog
            | ErrorClass::CommitOutcomeUnknown => statement.met_error,
            ErrorClass::ConcurrentAppend => table.is_none() || rivals().any(|new| new.kind != Kind::Move),
            ErrorClass::ConcurrentDelete => table.is_none() || rivals().any(|new| new.removes),
            ErrorClass::MetadataChanged | ErrorClass::ProtocolChanged => {
                table.is_none() || rivals().any(|new| new.kind == Kind::Definition)
            }
            ErrorClass::TableAlreadyExists => table.is_none() || is_replica,
            ErrorClass::TruncatedLog if is_replica => cleaned_meanwhile,
            // It needs the base, and the versions that a RESTORE has gone back to. The base is in a third table if the
            // clone was last replaced by a clone of its own.
            ErrorClass::TruncatedLog if matches!(statement.effect, Effect::Promotion { .. }) => {
                self.tables.iter().any(|table| table.cleaned_at > 0)
            }
            ErrorClass::TableNotFound => table.is_none() || nameless(),
            ErrorClass::CannotReplaceMissingTable => nameless(),
            ErrorClass::MissingDeltaTable => cleaned_meanwhile && nameless(),
            ErrorClass::TableBusy if error.message().contains("moved") => reads_clones && moved(),
            ErrorClass::TableBusy => self.met_deleter(id),
            ErrorClass::TruncatedLog => {
                source.or(table).is_some_and(given_up) || (cleaned_meanwhile && (reads_clones || nameless()))
            }
            ErrorClass::DamagedLog if error.message().contains("no such commit to compare") => {
                reads_clones && logs().any(|table| table.cleaned_at > 0)
            }
            ErrorClass::FileNotFound if error.message().contains("_delta_log") => cleaned_meanwhile,
            ErrorClass::FileNotFound => {
                self.names_any(error.message(), |table| &table.lost)
                    || self.names_any(error.message(), |table| &table.vacuumed)
            }
            _ if error.subclass() == Some("TIME_WINDOW_EXCEEDED") => table.is_some_and(|table| {
                let converted = table.versions.iter().find(|version| version.kind == Kind::Move);
                converted.is_some_and(|first| statement.ended > Some(first.landed + self.spans.rollback))
            }),
            _ => {
                error.subclass() == Some("TRUNCATED_HISTORY")
                    && table.is_some_and(|table| table.cleaned_at > 0)
            }
        }
    }
}
