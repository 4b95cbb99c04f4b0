//! `DIFF` and `table_diff`: what turns one table, the old side, into another, the new side.
//!
//! `columns` finds each column on both sides, and `files` the files that both have. `rows` then compares only the rest.

mod canonical;
mod columns;
mod files;
mod parallel;
mod rows;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::AsArray;
use futures::TryStreamExt;

pub(super) use self::canonical::digests;
use self::columns::Alignment;
pub(super) use self::files::Files;
pub(super) use self::parallel::read_in_parallel;
pub use self::rows::RowDiff;
use super::Sorter;
use super::clustering::clustering_columns;
use crate::delta::Snapshot;
use crate::delta::data::change_feed::INSERT;
use crate::delta::definition::properties::{self, CONSTRAINT_PREFIX};
use crate::delta::schema::paths;
use crate::error::Result;
use crate::warehouse::Warehouse;

/// Something of the old side, and the same of the new side.
type Sides<T> = [T; 2];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub added: u64,
    pub removed: u64,
}

#[derive(Debug)]
pub struct DiffSummary {
    /// Unknown if a column has two types that cannot be compared.
    pub rows: Option<Counts>,
    pub files: Counts,
    pub definition: DefinitionChanges,
}

/// Each is in words, such as "adds note string".
#[derive(Debug, Default, PartialEq)]
pub struct DefinitionChanges {
    pub columns: Vec<String>,
    pub constraints: Vec<String>,
    pub properties: Vec<String>,
}

impl DiffSummary {
    /// The files do not count, so a compaction is no difference.
    pub fn is_empty(&self) -> bool {
        self.rows == Some(Counts::default()) && self.definition == DefinitionChanges::default()
    }
}

impl DefinitionChanges {
    /// For two versions of one table.
    pub(super) fn between(sides: Sides<&Snapshot>) -> Result<Self> {
        Self::new(sides, &Alignment::of(sides.map(|side| &side.definition), true)?)
    }

    fn new(sides: Sides<&Snapshot>, alignment: &Alignment) -> Result<Self> {
        let (mut columns, clustering) = (alignment.changes.clone(), clustering_columns(sides[1])?);
        // Renamed columns keep their physical names, and unrelated tables may have only the others in common.
        if sides[0].clustering_columns() != sides[1].clustering_columns()
            && clustering_columns(sides[0])? != clustering
        {
            let names = Vec::from_iter(clustering.iter().map(|path| paths::spell(path)));
            columns.push(format!("clusters by ({})", names.join(", ")));
        }
        Ok(Self {
            columns,
            constraints: changes(
                sides.map(|side| side.properties().constraints().collect()),
                "adds",
                "drops",
            ),
            properties: changes(sides.map(chosen_properties), "sets", "unsets"),
        })
    }
}

impl Warehouse {
    /// With `keys`, which are columns of the new side, a row that has changed in other columns is an update.
    pub async fn diff_rows(&self, sides: Sides<&Snapshot>, keys: &[String]) -> Result<Arc<RowDiff>> {
        let (alignment, files) = self.match_up(sides).await?;
        RowDiff::new(sides, alignment, files, keys).await
    }

    #[tracing::instrument(name = "diff", skip_all)]
    pub async fn diff(&self, sides: Sides<&Snapshot>, sort: Sorter) -> Result<DiffSummary> {
        let (alignment, files) = self.match_up(sides).await?;
        let mut summary = DiffSummary {
            rows: None,
            files: files.counts(),
            definition: DefinitionChanges::new(sides, &alignment)?,
        };
        if alignment.clash.is_none() {
            let (mut rows, mut counts) =
                (RowDiff::new(sides, alignment, files, &[]).await?.read(sort)?, Counts::default());
            while let Some(batch) = rows.try_next().await? {
                let kinds = batch.column(batch.num_columns() - 1).as_string::<i32>();
                let added = kinds.iter().filter(|kind| *kind == Some(INSERT)).count();
                counts.added += added as u64;
                counts.removed += (batch.num_rows() - added) as u64;
            }
            summary.rows = Some(counts);
        }
        Ok(summary)
    }

    async fn match_up(&self, sides: Sides<&Snapshot>) -> Result<(Alignment, Files)> {
        let files = Files::of(&self.catalog, sides).await?;
        let are_related =
            !files.shared.is_empty() || !self.kin(sides[0]).await?.is_disjoint(&self.kin(sides[1]).await?);
        Ok((Alignment::of(sides.map(|side| &side.definition), are_related)?, files))
    }

    /// The ids of a table and of its source, if it is a clone.
    async fn kin(&self, table: &Snapshot) -> Result<BTreeSet<String>> {
        let source = self.origin_of(table).await?.map(|record| record.source.id).filter(|id| !id.is_empty());
        Ok(source.into_iter().chain([table.definition.metadata.id.clone()]).collect())
    }
}

/// Those that a user has set, and the comment.
fn chosen_properties(table: &Snapshot) -> BTreeMap<&str, &str> {
    let all = table.properties();
    let keys = all.keys().filter(|key| {
        !properties::is_internal(key) && properties::strip_prefix(key, CONSTRAINT_PREFIX).is_none()
    });
    let comment = table.definition.metadata.description.as_deref().map(|comment| ("comment", comment));
    keys.filter_map(|key| Some((key.as_str(), all.text(key)?))).chain(comment).collect()
}

fn changes([old, new]: Sides<BTreeMap<&str, &str>>, adds: &str, drops: &str) -> Vec<String> {
    let gone = old.keys().filter(|key| !new.contains_key(*key)).map(|key| format!("{drops} {key}"));
    let others = new.iter().filter_map(|(key, value)| match old.get(key) {
        None => Some(format!("{adds} {key}: {value}")),
        Some(before) => (before != value).then(|| format!("changes {key} from {before} to {value}")),
    });
    gone.chain(others).collect()
}
