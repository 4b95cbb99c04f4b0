//! The three-way merge of rows.
//!
//! A table has no key, so a row is its values, and each side has some more or fewer of it than the base. A side has
//! changed a row if it has fewer. The source is to gain or lose as many as the clone has.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Decimal128Array, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Decimal128Type, Field, Int64Type, Schema};
use futures::{StreamExt, TryStreamExt};
use roaring::RoaringTreemap;

use super::branch::Versions;
use super::definition::{keeps_files, reads_files, stored_fields};
use super::parts::{self, Part, Role};
use crate::catalog::Catalog;
use crate::delta::{Definition, Output, TableSchema};
use crate::error::{Result, bail};
use crate::operations::Sorter;
use crate::operations::diff::{Counts, digests, read_in_parallel};

#[derive(Default)]
pub(super) struct RowMerge {
    pub parts: Vec<Merged>,
    pub promoted: Counts,
    pub of_source: Counts,
    /// The rows that both sides have changed.
    pub conflicts: u64,
    /// Whether the clone's columns cannot read the source's files, so that all of those go.
    pub replaces_all: bool,
}

/// What the values say about the rows of a part.
pub(super) struct Merged {
    pub part: Part,
    /// Those that the promotion deletes or inserts.
    pub promoted: RoaringTreemap,
    /// Those that are the source's own change.
    pub gained: RoaringTreemap,
    /// Both sides have moved these to a new file. If the source takes the clone's files, they would be there twice.
    pub surplus: RoaringTreemap,
}

/// The places of equal rows, by their role. A place is the index of a part, and a position in its file.
type Group = [Vec<(usize, u64)>; 5];

impl RowMerge {
    pub async fn of(
        catalog: &Catalog,
        versions: &Versions,
        merged: &Definition,
        sort: Sorter,
    ) -> Result<Self> {
        let Versions { base, clone, source, .. } = versions;
        if !keeps_files(&source.definition, merged)? {
            let parts = parts::between(catalog, [base, base, source]).await?;
            if Self::compare(parts, source.definition.schema()?, sort).await?.of_source != Counts::default() {
                bail!(
                    PromoteConflict,
                    "The clone was replaced with other columns or partitions, which do not fit the rows that the source has changed."
                );
            }
            let all = [
                parts::all(source, Role::RemovedByClone).await?,
                parts::all(clone, Role::AddedByClone).await?,
            ];
            let mut merge = Self { replaces_all: true, ..Self::new(all.concat()) };
            merge.take_whole([Role::RemovedByClone, Role::AddedByClone]);
            return Ok(merge);
        }
        if !reads_files(&base.definition, merged)? || !reads_files(&clone.definition, merged)? {
            bail!(
                PromoteConflict,
                "The source was replaced with other columns or partitions, which do not fit the clone's rows."
            );
        }
        let merge = Self::compare(
            parts::between(catalog, [base, clone, source]).await?,
            merged.schema()?,
            sort.clone(),
        )
        .await?;
        merge.refuse_dropped_values(catalog, versions, merged, sort).await.map(|()| merge)
    }

    /// The merge does not see the columns that one side has dropped. What the other side has written there is lost, which
    /// is not meant if the values have moved to a new column.
    async fn refuse_dropped_values(
        &self,
        catalog: &Catalog,
        versions: &Versions,
        merged: &Definition,
        sort: Sorter,
    ) -> Result<()> {
        let (Versions { base, clone, source, .. }, kept) = (versions, stored_fields(merged)?);
        // The clone's update of nothing else would not be promoted at all.
        let sides = [
            (source, "source", "clone", self.of_source, self.promoted.removed > 0),
            (clone, "clone", "source", self.promoted, true),
        ];
        for (side, writer, dropper, seen, updates_count) in sides {
            let own = stored_fields(&side.definition)?;
            let Some((_, name)) = own.iter().find(|(path, _)| !kept.contains_key(*path)) else { continue };
            let mut is_lost = seen.added > 0 && kept.keys().any(|path| !own.contains_key(path));
            if !is_lost && updates_count {
                let parts = parts::between(catalog, [base, base, side]).await?;
                is_lost =
                    Self::compare(parts, side.definition.schema()?, sort.clone()).await?.of_source.removed
                        > seen.removed;
            }
            if is_lost {
                bail!(
                    PromoteConflict,
                    "The {dropper} has dropped {name}, and the {writer} has written values there that would be lost."
                );
            }
        }
        Ok(())
    }

    fn new(parts: Vec<Part>) -> Self {
        let (promoted, gained, surplus) = <(RoaringTreemap, RoaringTreemap, RoaringTreemap)>::default();
        let merged = |part| Merged {
            part,
            promoted: promoted.clone(),
            gained: gained.clone(),
            surplus: surplus.clone(),
        };
        Self { parts: parts.into_iter().map(merged).collect(), ..Self::default() }
    }

    /// Some rows of each part that has this role.
    pub fn chosen(&self, role: Role, rows: fn(&Merged) -> &RoaringTreemap) -> Vec<Part> {
        let parts = self.parts.iter().filter(|merged| merged.part.role == role && !rows(merged).is_empty());
        parts.map(|merged| merged.part.with(rows(merged).clone())).collect()
    }

    async fn compare(parts: Vec<Part>, schema: TableSchema, sort: Sorter) -> Result<Self> {
        use Role::{AddedByClone, AddedBySource, RemovedByBoth, RemovedByClone, RemovedBySource};

        let has = |roles: &[Role]| parts.iter().any(|part| roles.contains(&part.role));
        let (clone_removes, source_removes) =
            (has(&[RemovedByClone, RemovedByBoth]), has(&[RemovedBySource, RemovedByBoth]));
        // A side is not read if none of its rows can cancel out or conflict, as when it has only appended.
        let mut unread = Vec::new();
        if !(clone_removes && (source_removes || has(&[AddedByClone]))) {
            unread.extend([RemovedByClone, AddedByClone]);
        }
        if !(source_removes && (clone_removes || has(&[AddedBySource]))) {
            unread.extend([RemovedBySource, AddedBySource]);
        }
        let read = Vec::from_iter(
            parts.iter().cloned().enumerate().filter(|(_, part)| !unread.contains(&part.role)),
        );
        let mut merge = Self::new(parts);
        merge.take_whole(unread);
        if read.is_empty() {
            return Ok(merge);
        }

        let numbers = ["part", "position"].map(|name| Field::new(name, DataType::Int64, true));
        let digest = Field::new("digest", Decimal128Array::from_iter_values([]).data_type().clone(), false);
        let (position, places) =
            (Arc::new(numbers[1].clone()), Arc::new(Schema::new([&numbers[..], &[digest]].concat())));
        let of_places = places.clone();
        let unsorted = read.into_iter().map(move |(index, part)| {
            let (rows, schema, places) = (
                part.read(&schema, Some(Output::Position(position.clone()))),
                schema.clone(),
                of_places.clone(),
            );
            let place = move |batch: Result<RecordBatch>| {
                let batch = batch?;
                let digests = digests(&schema.padded(batch.columns())?)?;
                Ok(RecordBatch::try_new(
                    places.clone(),
                    vec![
                        Arc::new(Int64Array::from_value(index as i64, batch.num_rows())),
                        batch.column(schema.columns.len()).clone(),
                        Arc::new(Decimal128Array::from_iter_values(
                            digests.into_iter().map(u128::cast_signed),
                        )),
                    ],
                )?)
            };
            rows.map(place).boxed()
        });
        let (mut sorted, mut group, mut last) =
            (sort(places, read_in_parallel(unsorted))?, Group::default(), None);
        while let Some(batch) = sorted.try_next().await? {
            let [indices, positions] =
                [0, 1].map(|column| batch.column(column).as_primitive::<Int64Type>().values());
            for (row, digest) in batch.column(2).as_primitive::<Decimal128Type>().values().iter().enumerate()
            {
                if last.replace(*digest) != Some(*digest) {
                    merge.settle(&mut group);
                }
                let index = indices[row] as usize;
                group[merge.parts[index].part.role as usize].push((index, positions[row] as u64));
            }
        }
        merge.settle(&mut group);
        Ok(merge)
    }

    /// Takes each row with one of these roles for a change.
    fn take_whole(&mut self, roles: impl AsRef<[Role]>) {
        for merged in self.parts.iter_mut().filter(|merged| roles.as_ref().contains(&merged.part.role)) {
            let (count, rows) = match merged.part.role {
                Role::RemovedByClone => (&mut self.promoted.removed, Some(&mut merged.promoted)),
                Role::AddedByClone => (&mut self.promoted.added, Some(&mut merged.promoted)),
                Role::AddedBySource => (&mut self.of_source.added, Some(&mut merged.gained)),
                Role::RemovedBySource | Role::RemovedByBoth => (&mut self.of_source.removed, None),
            };
            *count += merged.part.rows.len();
            rows.into_iter().for_each(|rows| rows.clone_from(&merged.part.rows));
        }
    }

    /// Decides about equal rows, and empties the group.
    fn settle(&mut self, group: &mut Group) {
        // They were read in parallel. A DRY RUN is to choose the same ones as the real run.
        group.iter_mut().for_each(|places| places.sort_unstable());
        let [by_clone, by_source, by_both, in_clone, in_source] = &*group;
        let (clone_lost, source_lost) = (by_clone.len() + by_both.len(), by_source.len() + by_both.len());
        let (inserted, deleted) =
            (in_clone.len().saturating_sub(clone_lost), clone_lost.saturating_sub(in_clone.len()));
        let (gained, lost) =
            (in_source.len().saturating_sub(source_lost), source_lost.saturating_sub(in_source.len()));
        self.conflicts += deleted.min(lost) as u64;
        self.promoted.added += inserted as u64;
        self.promoted.removed += deleted as u64;
        self.of_source.added += gained as u64;
        self.of_source.removed += lost as u64;

        // Without a conflict, the source has a new place for each row that both have removed.
        let promoted = by_clone.iter().chain(in_source).take(deleted).chain(&in_clone[..inserted]);
        promoted.for_each(|(index, position)| _ = self.parts[*index].promoted.insert(*position));
        let surplus = in_clone.iter().rev().chain(in_source).take(by_both.len());
        surplus.for_each(|(index, position)| _ = self.parts[*index].surplus.insert(*position));
        in_source[..gained]
            .iter()
            .for_each(|(index, position)| _ = self.parts[*index].gained.insert(*position));
        group.iter_mut().for_each(Vec::clear);
    }
}
