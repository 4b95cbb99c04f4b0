//! `PROMOTE`, and what the model expects of its commit.

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::compute::{concat_batches, sort_to_indices, take_record_batch};
use futures::{StreamExt, TryStreamExt};
use lakeshift_core::delta::{CommitInfo, Definition, Version};
use lakeshift_core::error::Result;
use lakeshift_core::operations::promote::Engine;
use lakeshift_core::operations::{RowStream, Sorter};

use super::model::{Contents, Effect, Model, Name, Statement, TableId};
use super::operations::open;
use super::process::Process;

/// Where a version's rows have come from, other than from the version before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Cloned(TableId),
    Restored,
    Promoted(TableId, Version),
}

struct InMemory;

#[async_trait::async_trait]
impl Engine for InMemory {
    fn sorter(&self) -> Sorter {
        Arc::new(|schema, rows| {
            let sorted = async move {
                let all = concat_batches(&schema, &rows.try_collect::<Vec<_>>().await?)?;
                let order: UInt32Array =
                    sort_to_indices(all.columns().last().map(Arc::as_ref).unwrap(), None, None)?;
                Ok(take_record_batch(&all, &order)?)
            };
            Ok(futures::stream::once(sorted).boxed())
        })
    }

    async fn check(&self, _: [&Definition; 2], _: RowStream) -> Result<()> {
        unreachable!("no table of the simulation has a constraint")
    }
}

/// It does nothing unless the table was last cloned from another one that has a name.
pub(super) async fn promote(process: &Process, name: Name) -> Result<()> {
    let (clone, source) = {
        let model = &process.state().model;
        let clone = model.names[name];
        let source = model
            .last_cloning(clone, Version::MAX)
            .map(|(_, source)| source)
            .filter(|source| *source != clone);
        (clone, model.names.iter().find(|(_, table)| Some(**table) == source).map(|(name, _)| *name))
    };
    let Some(source) = source else { return Ok(()) };
    process.declare(source, Effect::Promotion { clone });
    // Without its record in the catalog, a clone may not find a source that was renamed.
    process.allow(&["DELTA_PROMOTE_CONFLICT", "TABLE_OR_VIEW_NOT_FOUND", "INVALID_ARGUMENT"]);
    let branch = process.warehouse.branch(open(process, name).await?).await?;
    let version = branch.clone.snapshot.version;
    let is_still_its_source = {
        let model = &process.state().model;
        let cloned = model.last_cloning(clone, version).map(|(_, source)| source);
        [cloned, model.table_at(branch.source.snapshot.root())] == [Some(model.names[source]); 2]
    };
    // The clone has been replaced from another table meanwhile.
    if !is_still_its_source {
        process.declare(source, Effect::Nothing);
        return Ok(());
    }
    process.amend(|statement| statement.version = Some(version));
    if process.warehouse.promote(branch, &InMemory).await?.version.is_some() {
        process.state().trace.count("promote: made a commit");
    }
    Ok(())
}

impl Model {
    /// The clone's version, and its source.
    fn last_cloning(&self, clone: TableId, until: Version) -> Option<(Version, TableId)> {
        let versions = (0..).zip(&self.tables[clone].versions).take_while(|(version, _)| *version <= until);
        let cloned = versions.filter_map(|(version, committed)| match committed.origin? {
            Origin::Cloned(source) => Some((version, source)),
            Origin::Restored | Origin::Promoted(_, _) => None,
        });
        cloned.last()
    }

    /// The base, unless the source has been restored or replaced since its last promotion. It had so many `versions`
    /// then.
    fn base(&self, clone: TableId, version: Version, source: TableId, versions: usize) -> Option<Version> {
        let (made, _) = self.last_cloning(clone, version)?;
        for committed in self.tables[source].versions[..versions].iter().skip(1).rev() {
            match committed.origin {
                Some(Origin::Promoted(table, last)) if table == clone => {
                    return Some(last.max(made).min(version));
                }
                Some(Origin::Restored | Origin::Cloned(_)) => return None,
                _ => {}
            }
        }
        Some(made)
    }

    /// Applies what the clone has changed since the base. A row that it has deleted must still be there.
    pub fn promote(
        &self,
        statement: &Statement,
        clone: TableId,
        info: &CommitInfo,
        source: &mut Contents,
    ) -> Result<(), String> {
        let (version, table) = (statement.version.unwrap(), statement.table.unwrap());
        let claimed: Version = info.parameter("baseVersion").unwrap().parse().unwrap();
        let base = self.base(clone, version, table, self.tables[table].versions.len()).unwrap_or(claimed);
        if base != claimed
            || self.last_cloning(clone, version).is_none_or(|(made, from)| base < made || from != table)
        {
            return Err(format!(
                "a promotion counted from version {claimed} of its clone, and {base} is the base"
            ));
        }
        let [base, new] =
            [base, version].map(|version| &self.tables[clone].versions[version as usize].contents);
        let mut added = new.rows.clone();
        for row in &base.rows {
            let take = |rows: &mut Vec<i64>| {
                rows.iter().position(|other| other == row).map(|index| rows.remove(index))
            };
            if take(&mut added).or_else(|| take(&mut source.rows)).is_none() {
                return Err(format!(
                    "a promotion went through although both sides had changed the row {row}"
                ));
            }
        }
        source.rows.extend(added);
        source.labels = &(&source.labels | &(&new.labels - &base.labels)) - &(&base.labels - &new.labels);
        Ok(())
    }

    /// Whether a promotion that made no commit can have been right.
    pub fn had_nothing_to_promote(&self, statement: &Statement, clone: TableId) -> bool {
        let (Some(version), Some(source)) = (statement.version, statement.table) else { return false };
        let (history, contents) = (&self.tables[source], |version: Version| {
            &self.tables[clone].versions[version as usize].contents
        });
        (history.floor(statement.began) as usize..history.versions.len()).any(|last| {
            let labels = &history.versions[last].contents.labels;
            self.base(clone, version, source, last + 1).is_none_or(|base| {
                let (base, new) = (contents(base), contents(version));
                base.rows == new.rows
                    && (&base.labels ^ &new.labels)
                        .iter()
                        .all(|key| labels.contains(key) == new.labels.contains(key))
            })
        })
    }
}
