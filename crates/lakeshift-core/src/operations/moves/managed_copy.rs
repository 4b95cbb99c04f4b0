//! `SET MANAGED COPY`: a table's name comes to mean a managed copy with its history. The source stays open, and its entry in a
//! metastore stays as it is.

use super::{MoveRequest, Moved, Strays, checks};
use crate::catalog::{TableEntry, TableKind};
use crate::copy::Tally;
use crate::error::{Result, bail};
use crate::operations::clone::{CloneRequest, CloneSource, Depth};
use crate::operations::dry_run::Decision;
use crate::operations::target::{CreateMode, Target};
use crate::storage::Location;
use crate::table::{Table, TableRef};
use crate::warehouse::Warehouse;

/// Each round brings the commits that came during the one before.
const ROUNDS: usize = 3;

impl Warehouse {
    pub(super) async fn copy_to_managed(&self, request: &MoveRequest) -> Result<Moved> {
        let table = Table::reopen(self, &request.table).await?;
        let (location, version) = (table.snapshot.root().clone(), table.snapshot.version);
        let mut moved = Moved {
            changed: false,
            location,
            version,
            copied: Tally::default(),
            strays: Strays::default(),
            notice: None,
        };
        let Some(entry) = table.entry.as_ref().filter(|entry| entry.kind == TableKind::External) else {
            return Ok(moved);
        };
        self.check_may_copy(entry).await?;
        let root =
            self.catalog.reserve(&entry.name, &reservation_key(&table), None, self.now()).await?.location;
        for _ in 0..ROUNDS {
            let done = Box::pin(self.copy_with_history(&clone_request(entry, &root), &root)).await?;
            moved.copied += done.copied;
            (moved.version, moved.notice) = (done.source_version, moved.notice.or(done.notice()));
            if Table::reopen(self, entry).await?.snapshot.version == moved.version {
                break;
            }
        }
        self.catalog.switch_to_copy(entry, &root).await?;
        Ok(Moved { changed: true, location: root, ..moved })
    }

    pub(super) async fn dry_run_managed_copy(&self, request: &MoveRequest) -> Result<Decision> {
        let mut decision = Decision::dry_run(&request.table.name);
        let outcome = async {
            let table = Table::reopen(self, &request.table).await?;
            let Some(entry) = table.entry.as_ref().filter(|entry| entry.kind == TableKind::External) else {
                decision.destination = Some(table.snapshot.root().to_string());
                return Ok(());
            };
            decision.check(self.check_may_copy(entry).await)?;
            let folder = self.catalog.plan_reservation(&entry.name, &reservation_key(&table), None).await?;
            decision.goes_to_managed(&folder);
            self.dry_run_with_history(
                &clone_request(entry, &folder.location),
                &folder.location,
                &mut decision,
            )
            .await
        };
        let outcome = Box::pin(outcome).await;
        decision.note(outcome);
        Ok(decision)
    }

    async fn check_may_copy(&self, table: &TableEntry) -> Result<()> {
        if self.catalog.moves_of(table).await?.last().is_some_and(|last| last.phase.is_active()) {
            bail!(
                TableBusy,
                "{} is being moved. Let the move finish, or end it with CANCEL MOVE.",
                table.name
            );
        }
        checks::check_leaves_no_store(self, table, &self.catalog.new_managed_location(&table.name).await?)
            .await
    }
}

fn reservation_key(table: &Table) -> String {
    format!("copy {}", table.snapshot.definition.metadata.id)
}

fn clone_request(table: &TableEntry, root: &Location) -> CloneRequest {
    CloneRequest {
        source: CloneSource::Delta(TableRef::Name(table.name.clone()), None),
        resolved_source: Some(table.clone()),
        target: Target::new(TableRef::Path(root.clone()), CreateMode::CreateOrReplace),
        depth: Depth::Deep,
        with_history: true,
        force: false,
        properties: Vec::new(),
    }
}
