//! Deletes the folders of dropped managed tables, and the copies of tables that never got their names, after the undrop window.
//!
//! The catalog first rules out a return, and only then do files go, under the rule of `retention`. Files that a clone
//! still reads stay, with the log, and a later round looks at them again.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt};

use super::{COMPARISONS_AT_ONCE, Finding, MaintenanceOperation, Round, Subject, delete_or_count, reason};
use crate::catalog::{Directory, TableEntry, TableKind, Unfinished, Window};
use crate::clock::Millis;
use crate::copy::Tally;
use crate::delta::{HistoryEntry, Snapshot};
use crate::error::{Error, ErrorClass, Result, bail};
use crate::operations::target;
use crate::retention::{Listed, holders};
use crate::storage::{FileInfo, Location};
use crate::table::ownership;
use crate::table::windows::{self, Span};
use crate::warehouse::Warehouse;

impl Round<'_> {
    pub(super) async fn purge_dropped_tables(&mut self, directory: &Directory) -> Result<()> {
        let (warehouse, dry_run) = (self.warehouse, self.dry_run);
        for (table, at) in &directory.dropped {
            let subject = Subject { name: &table.name, id: &table.id, location: &table.location };
            let action = warehouse.purge_dropped(table, *at, dry_run);
            self.attempt(MaintenanceOperation::PurgeDroppedTable, &subject, Box::pin(action)).await?;
        }
        Ok(())
    }

    pub(super) async fn purge_abandoned_copies(&mut self) -> Result<()> {
        let (warehouse, dry_run) = (self.warehouse, self.dry_run);
        for unfinished in warehouse.catalog.unfinished().await? {
            let subject =
                Subject { name: &unfinished.name, id: &unfinished.id, location: &unfinished.location };
            let action = warehouse.purge_abandoned(&unfinished, dry_run);
            self.attempt(MaintenanceOperation::PurgeAbandonedCopies, &subject, Box::pin(action)).await?;
        }
        Ok(())
    }
}

impl Warehouse {
    async fn purge_dropped(&self, table: &TableEntry, at: Millis, dry_run: bool) -> Result<Finding> {
        let span = windows::after_drop(self, table, at).await?;
        // Another engine has no UNDROP, and brings a table back by registering its folder.
        if !span.is_over(self.now())
            || (table.kind == TableKind::Managed
                && Box::pin(self.has_entry_at(&table.name.schema, &table.location)).await?)
            || (!dry_run && !self.catalog.abandon_dropped(table, at).await?)
        {
            return Ok(None);
        }
        // An external table keeps its files, and so its holds.
        let (mut finding, mut all_gone) = (None, true);
        if table.kind == TableKind::Managed {
            let log = self.readable_log(&table.location).await?;
            let listed = Listed::take(self, &table.location, log.as_ref()).await?;
            let deleted;
            (deleted, all_gone) = self.purge_folder(&table.location, listed, dry_run).await?;
            finding = (all_gone || deleted.files > 0).then(|| (reason("dropped", span), deleted));
        }
        if all_gone && !dry_run {
            self.catalog.forget_dropped(table, self.now()).await?;
        }
        Ok(finding)
    }

    async fn purge_abandoned(&self, unfinished: &Unfinished, dry_run: bool) -> Result<Finding> {
        let root = &unfinished.location;
        let mut span =
            Span { start: unfinished.started_at, length: self.catalog.window(Window::Undrop).await? };
        if !span.is_over(self.now()) {
            return Ok(None);
        }
        // A crash may have come after the table got its entry in a metastore.
        if Box::pin(self.has_entry_at(&unfinished.name.schema, root)).await?
            || self.catalog.table(&unfinished.name).await?.is_some_and(|table| table.location == *root)
        {
            return Ok(None);
        }
        if !unfinished.is_managed {
            return Box::pin(self.purge_at_location(unfinished, span, dry_run)).await;
        }
        let log = self.readable_log(root).await?;
        let listed = Listed::take(self, root, log.as_ref()).await?;
        // A clone that is still copying has new files.
        span.start = listed.files().iter().map(|file| file.modified).fold(span.start, Millis::max);
        if let Some(table) = &log {
            let history = table.history(&table.log.list().await?, usize::MAX).await?;
            let is_clone = |commit: &HistoryEntry| commit.info.text("operation") == Some("CLONE");
            // Somebody uses it as a table, as they do if the catalog was restored from before it got its name.
            if history.iter().any(|commit| commit.version > 0 && !is_clone(commit)) {
                return Ok(None);
            }
            span.start = span.start.max(table.log.latest_time_of(table.version).await?.unwrap_or_default());
        }
        if !span.is_over(self.now()) || (!dry_run && !self.catalog.abandon_unfinished(unfinished).await?) {
            return Ok(None);
        }
        let (deleted, all_gone) = self.purge_folder(root, listed, dry_run).await?;
        if all_gone && !dry_run {
            self.catalog.forget_unfinished(unfinished, self.now()).await?;
        }
        Ok((deleted.files > 0).then(|| (reason("left unfinished", span), deleted)))
    }

    /// Anyone may have put files into such a folder, so a file goes only if the clone's source has the same bytes.
    async fn purge_at_location(
        &self,
        unfinished: &Unfinished,
        mut span: Span,
        dry_run: bool,
    ) -> Result<Finding> {
        let (root, log) = (&unfinished.location, self.log(&unfinished.location));
        // A replica knows its own folder by the reservation.
        if log.is_visible().await? {
            return Ok(None);
        }
        let (mut deleted, mut all) = (Tally::default(), Tally::default());
        if let Some(source) = &target::copied_from(&log).await? {
            let listed = Listed::take(self, root, None).await?;
            span.start = listed.files().iter().map(|file| file.modified).fold(span.start, Millis::max);
            if !span.is_over(self.now()) {
                return Ok(None);
            }
            let check = |file: FileInfo| async move {
                let original = source.child(file.location.below(root).unwrap_or_default());
                let is_copy = file.is_temporary()
                    || (original.real() != file.location.real()
                        && self.storage.are_equal(&file.location, &original).await? == Some(true));
                Ok::<_, Error>(is_copy.then_some(file.location))
            };
            let checks =
                futures::stream::iter(listed.files().to_vec()).map(check).buffered(COMPARISONS_AT_ONCE);
            let copies: HashSet<_> = checks.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
            let mut candidates = listed.candidates(|file, _| copies.contains(&file.location));
            all = candidates.tally();
            candidates.spare_others(self, self.now()).await?;
            deleted = delete_or_count(self, candidates, dry_run, Snapshot::latest(&log)).await?;
        }
        if deleted == all && !dry_run {
            self.catalog.forget_unfinished(unfinished, self.now()).await?;
        }
        Ok((deleted.files > 0).then(|| (reason("left unfinished", span), deleted)))
    }

    /// A purge that was cut off leaves part of a log.
    async fn readable_log(&self, root: &Location) -> Result<Option<Snapshot>> {
        match Snapshot::latest(&self.log(root)).await {
            Err(error) if error.class() != ErrorClass::Storage => Ok(None),
            latest => latest,
        }
    }

    /// Deletes the files that no other table reads. If that is all of them, which it says, the log goes too.
    async fn purge_folder(&self, root: &Location, listed: Listed, dry_run: bool) -> Result<(Tally, bool)> {
        if let Some(maker) = ownership::other_maker(self, root).await? {
            bail!(
                TableMoved,
                "The warehouse at {maker} made {root}, and may still use it, so this one leaves it alone. If that is this \
                 warehouse before it was moved, delete the folder yourself."
            );
        }
        if !dry_run {
            holders::abandon(self, root).await?;
        }
        let mut candidates = listed.candidates(|_, _| true);
        let all = candidates.tally();
        candidates.spare_others(self, self.now()).await?;
        let deleted = delete_or_count(self, candidates, dry_run, async { Ok(None) }).await?;
        if deleted == all && !dry_run {
            let log = self.log(root);
            self.storage.delete_folder(&log.folder()).await?;
            // What a fail-back has set aside may be the only copy of some rows.
            if !self.storage.has_files(&log.set_aside_folder()).await? {
                self.storage.delete_folder(&log.own_folder()).await?;
            }
            self.storage.prune(root).await?;
        }
        Ok((deleted, deleted == all))
    }
}
