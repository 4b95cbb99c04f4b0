//! Decides whether a commit is still right after the commits that got in before it.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt};

use crate::clock::Millis;
use crate::delta::definition::properties::TIMESTAMPS;
use crate::delta::{Action, Add, Commit, Definition, FileNames, Snapshot, Version};
use crate::error::{ErrorClass, Result, bail};
use crate::storage::{CONCURRENCY, Digest};

/// The key in `commitInfo` under which `VACUUM` announces that it will delete unnamed files up to this time.
pub const VACUUM_CUTOFF: &str = "lakeshiftVacuumCutoff";

/// Says whether a file could hold rows that a statement was looking for.
pub type FileFilter = Box<dyn Fn(&Add) -> Result<bool> + Send + Sync>;

/// Which of a table's rows a commit depends on.
pub enum Reads {
    /// None: a plain append, or a change of properties.
    Nothing,
    Everything,
    Some {
        files: HashSet<Digest>,
        could_match: FileFilter,
    },
}

/// Refuses `commit` if any version after `read`, up to `newest`, conflicts with it.
pub async fn check(read: &Snapshot, newest: &Snapshot, commit: &mut Commit, reads: &Reads) -> Result<()> {
    if newest.definition.metadata.id != read.definition.metadata.id || newest.version < read.version {
        bail!(
            MetadataChanged,
            "The table at {} was replaced by another while the statement ran.",
            newest.root()
        );
    }
    // Under this level, a blind append may be ordered after a statement that began before it.
    let write_serializable = read.properties().text("delta.isolationLevel") == Some("WriteSerializable");
    let passes_blind_appends = write_serializable && commit.definition.is_none();
    let (mut last_move, mut last_blind, mut vacuumed) = (None, None, None);
    let visit = |version: Version, action: &Action| {
        let conflict = |class: ErrorClass, what: &str| {
            Err(class.error(format_args!(
                "Version {version} of the table {what} while the statement ran. Nothing was changed; run it again."
            )))
        };
        match action {
            Action::CommitInfo(info) => {
                vacuumed = vacuumed.max(info.0.get(VACUUM_CUTOFF).and_then(serde_json::Value::as_i64));
                last_move = info.move_id().map(|_| version);
                last_blind = (info.is_blind_append() == Some(true)).then_some(version);
                Ok(())
            }
            // A move changes nothing that a statement could have relied on.
            Action::Protocol(_) | Action::MetaData(_) if last_move == Some(version) => Ok(()),
            Action::Protocol(_) => conflict(ErrorClass::ProtocolChanged, "changed its protocol"),
            Action::MetaData(_) => conflict(ErrorClass::MetadataChanged, "changed its schema or properties"),
            Action::Add(_) if passes_blind_appends && last_blind == Some(version) => Ok(()),
            Action::Add(add) if add.data_change => match reads {
                Reads::Nothing => Ok(()),
                Reads::Some { could_match, .. } if !could_match(add)? => Ok(()),
                _ => {
                    conflict(ErrorClass::ConcurrentAppend, "added rows that this statement should have seen")
                }
            },
            Action::Remove(remove) => match reads {
                Reads::Nothing => Ok(()),
                Reads::Some { files, .. } if !files.contains(&remove.key()) => Ok(()),
                _ => conflict(ErrorClass::ConcurrentDelete, "removed a file that this statement read"),
            },
            Action::DomainMetadata(theirs)
                if commit.domains.iter().any(|ours| ours.domain == theirs.domain) =>
            {
                conflict(ErrorClass::MetadataChanged, &format!("changed its {} domain", theirs.domain))
            }
            Action::Txn(theirs) if commit.txns.iter().any(|ours| ours.app_id == theirs.app_id) => {
                conflict(ErrorClass::ConcurrentAppend, "recorded the progress of the same stream")
            }
            _ => Ok(()),
        }
    };
    newest.visit_commits((read.version + 1..=newest.version).collect(), visit).await?;
    if let Some(cutoff) = vacuumed {
        // A name that the table has had before may have been chosen by the time of another copy: one that a second
        // VACUUM has deleted since, or one at the location that the table has moved to.
        let reuses_names = match commit.file_names {
            FileNames::New => false,
            FileNames::Restored => newest.root() != read.root(),
            FileNames::Copied => true,
        };
        check_not_vacuumed(read, commit, if reuses_names { Millis::MAX } else { cutoff }).await?;
    }
    commit.definition.as_mut().map_or(Ok(()), |ours| rebase(ours, &read.definition, &newest.definition))
}

/// A `VACUUM` that began before this commit knows nothing of it, and takes any of its files that is old enough.
async fn check_not_vacuumed(read: &Snapshot, commit: &Commit, cutoff: Millis) -> Result<()> {
    let (mut added, mut live) = (Vec::new(), HashSet::new());
    for action in commit.files.iter() {
        let action = action?;
        for (path, _) in action.files()? {
            let file = read.root().resolve(&path)?;
            match action {
                // A file that comes back may end its old spelling in the same commit, and was not live.
                Action::Remove(ref remove)
                    if remove.is_permanent() && commit.file_names != FileNames::New => {}
                Action::Remove(_) => _ = live.insert(Digest::of(&file)),
                _ if read.root().contains(&file) => added.push(file),
                _ => {}
            }
        }
    }
    // This drops repeats too.
    added.retain(|file| live.insert(Digest::of(file)));
    let head = |file| async move { read.log.storage.head(&file).await };
    let mut found = futures::stream::iter(added).map(head).buffered(CONCURRENCY);
    while let Some(file) = found.try_next().await? {
        if file.is_none_or(|file| file.modified <= cutoff) {
            bail!(
                ConcurrentDelete,
                "A VACUUM began while the statement ran, and may delete files that it adds. Nothing was changed; \
                 run it again."
            );
        }
    }
    Ok(())
}

/// Carries over what a move changed, which a definition worked out before the move would undo.
fn rebase(ours: &mut Definition, read: &Definition, newest: &Definition) -> Result<()> {
    if read.protocol != newest.protocol {
        let (before, after) = (read.protocol.features(), ours.protocol.features());
        if !after.is_superset(&before) {
            bail!(
                ProtocolChanged,
                "The table moved while the statement ran. Nothing was changed; run it again."
            );
        }
        ours.protocol =
            after.difference(&before).fold(newest.protocol.clone(), |protocol, added| protocol.with(added));
    }
    if ours.properties().text(TIMESTAMPS) == read.properties().text(TIMESTAMPS) {
        ours.metadata.configuration.adopt(TIMESTAMPS, newest.properties());
    }
    Ok(())
}
