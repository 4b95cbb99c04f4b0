//! Streams a snapshot's files, by replaying its log from the newest commit back to its checkpoint.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt};

use super::reader::{ActionReader, PathFilter, Wanted};
use super::snapshot::CommitFile;
use crate::delta::{Action, Add, Listing, Log, Snapshot, Version};
use crate::error::{Error, Result};
use crate::storage::{CONCURRENCY, Digest, FileInfo, LogPath, Spool};

/// Memory grows with the file actions after the checkpoint, 16 bytes each, and not with the table.
pub struct FileReplay {
    log: Log,
    wanted: Wanted,
    paths: Option<PathFilter>,
    commits: Vec<CommitFile>,
    checkpoint: Vec<FileInfo>,
    reader: Option<ActionReader>,
    in_checkpoint: bool,
    /// Files whose newest action has been seen.
    settled: HashSet<Digest>,
    /// A commit's removes cancel older adds only, so they wait for its end.
    removed_here: Vec<Digest>,
    /// The same files by their exact text, if tombstones are wanted.
    spellings: HashSet<Digest>,
}

impl FileReplay {
    fn new(snapshot: &Snapshot, wanted: Wanted) -> Self {
        Self {
            log: snapshot.log.clone(),
            wanted,
            paths: None,
            commits: snapshot.commits.clone(),
            checkpoint: snapshot.checkpoint.iter().rev().cloned().collect(),
            reader: None,
            in_checkpoint: false,
            settled: HashSet::new(),
            removed_here: Vec::new(),
            spellings: HashSet::new(),
        }
    }

    /// Some more live files, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<Add>>> {
        let add = |action: Action| if let Action::Add(add) = action { Some(add) } else { None };
        Ok(self.next_actions().await?.map(|actions| actions.into_iter().filter_map(add).collect()))
    }

    /// The same as actions, with the tombstones if those were asked for.
    pub async fn next_actions(&mut self) -> Result<Option<Vec<Action>>> {
        loop {
            if let Some(reader) = &mut self.reader
                && let Some(mut actions) = reader.next().await?
            {
                actions.retain(|action| self.is_newest(action));
                return Ok(Some(actions));
            }
            self.settled.extend(self.removed_here.drain(..));
            self.reader = Some(if let Some(commit) = self.commits.pop() {
                commit.read(&self.log, self.wanted).await?
            } else if let Some(part) = self.checkpoint.pop() {
                self.in_checkpoint = true;
                ActionReader::open_some(&self.log.storage, &part, self.wanted, self.paths.as_ref()).await?
            } else {
                return Ok(None);
            });
        }
    }

    fn is_newest(&mut self, action: &Action) -> bool {
        match action {
            Action::Add(add) if self.paths.as_ref().is_some_and(|wants| !wants(add.path.as_str())) => false,
            Action::Add(add) if self.in_checkpoint => {
                self.settled.is_empty() || !self.settled.contains(&add.key())
            }
            Action::Add(add) => {
                self.is_new_spelling(add.key(), &add.path);
                self.settled.insert(add.key())
            }
            Action::Remove(remove) => {
                let key = remove.key();
                if !self.in_checkpoint {
                    self.removed_here.push(key);
                }
                // What happens to a file under another spelling does not end the need for a permanent tombstone.
                let is_new_spelling = self.is_new_spelling(key, &remove.path);
                self.wanted == Wanted::AllFiles
                    && if remove.is_permanent() { is_new_spelling } else { !self.settled.contains(&key) }
            }
            _ => false,
        }
    }

    fn is_new_spelling(&mut self, key: Digest, path: &LogPath) -> bool {
        let spelling = || Digest::of(&(key, path.as_str()));
        match self.wanted {
            Wanted::AllFiles if self.in_checkpoint => !self.spellings.contains(&spelling()),
            Wanted::AllFiles => self.spellings.insert(spelling()),
            Wanted::LiveFiles | Wanted::State => false,
        }
    }
}

impl Snapshot {
    /// The live files.
    pub fn files(&self) -> FileReplay {
        FileReplay::new(self, Wanted::LiveFiles)
    }

    /// This version with only some of its files, in memory, or `None` if those are more than `most`. `paths` has to
    /// choose alike among the spellings of one.
    pub(crate) async fn narrowed(self, paths: PathFilter, most: usize) -> Result<Option<Self>> {
        let (mut files, mut lines, mut count) =
            (FileReplay { paths: Some(paths), ..self.files() }, Spool::default(), 0);
        while let Some(actions) = files.next_actions().await? {
            count += actions.len();
            if count > most {
                return Ok(None);
            }
            actions.iter().try_for_each(|add| lines.push_json_line(add))?;
        }
        let commits = Vec::from_iter((count > 0).then_some(lines.to_bytes()?));
        Ok(Some(Self::unlogged(&self.log, self.definition, commits)))
    }

    /// The live files and the tombstones.
    pub fn files_and_tombstones(&self) -> FileReplay {
        FileReplay::new(self, Wanted::AllFiles)
    }

    /// Shows `visit` every action that names a file for any version in `listing`, up to this one. A file may
    /// come more than once.
    pub(crate) async fn visit_history(
        &self,
        listing: &Listing,
        mut visit: impl FnMut(&Action) -> Result<()>,
    ) -> Result<()> {
        self.visit_lost_commits(listing, &mut visit).await?;
        let versions = listing.commits.range(..=self.version).map(|(version, _)| *version).collect();
        self.visit_commits(versions, |_, action| visit(action)).await
    }

    /// Shows `visit` the files and tombstones of each checkpoint that stands in for commits that are gone.
    pub(crate) async fn visit_lost_commits(
        &self,
        listing: &Listing,
        mut visit: impl FnMut(&Action) -> Result<()>,
    ) -> Result<()> {
        for version in listing.checkpoints.range(..=self.version).map(|(version, _)| *version) {
            // A checkpoint says nothing new if the commits that it sums up can be replayed.
            let replayable = listing.commits.contains_key(&version)
                && (version == 0 || listing.base(version - 1).is_some());
            if !replayable {
                let mut files = Self::load(&self.log, listing, version).await?.files_and_tombstones();
                while let Some(actions) = files.next_actions().await? {
                    actions.iter().try_for_each(&mut visit)?;
                }
            }
        }
        Ok(())
    }

    /// Shows `visit` every action of these commits, in order.
    pub(crate) async fn visit_commits(
        &self,
        versions: Vec<Version>,
        mut visit: impl FnMut(Version, &Action) -> Result<()>,
    ) -> Result<()> {
        let open = |version| async move {
            Ok::<_, Error>((version, self.read_commit(version, Wanted::AllFiles).await?))
        };
        let mut readers = futures::stream::iter(versions).map(open).buffered(CONCURRENCY);
        while let Some((version, mut reader)) = readers.try_next().await? {
            while let Some(actions) = reader.next().await? {
                actions.iter().try_for_each(|action| visit(version, action))?;
            }
        }
        Ok(())
    }
}
