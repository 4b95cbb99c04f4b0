//! `SET MANAGED` and `UNSET MANAGED` of a table, a schema or a catalog, and `CANCEL MOVE`.

use datafusion::logical_expr::LogicalPlan;
use futures::{FutureExt, StreamExt, stream};
use lakeshift_core::catalog::{Part, Phase, Securable, TableEntry, TableKind};
use lakeshift_core::delta::Direction;
use lakeshift_core::operations::moves::{MoveRequest, Moved, Strays};
use lakeshift_core::operations::{RowStream, TABLES_AT_ONCE};
use lakeshift_core::storage::Location;
use lakeshift_core::table::TableRef;
use lakeshift_core::warehouse::Warehouse;

use super::dry_run::{DryRun, Step};
use crate::error::{Result, bail};
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::sql::{MoveClause, Name};

#[derive(Debug, PartialEq)]
pub(super) enum MoveTables {
    One(MoveRequest),
    /// The tables of a schema or a catalog that can go in a direction.
    All(Securable, Direction, Vec<MoveRequest>),
    /// `UNSET MANAGED FORCE` of a path.
    Reopen(Location),
    Cancel(TableEntry),
}

row! {
    struct MovedTable { table_name: String, changed: bool, message: String, now: Arrival }
    struct Member { table_name: String, status: &'static str, message: String, now: Option<Arrival> }
    struct Arrival { location: Location, version: u64, num_copied_files: u64, copied_files_size: u64 }
    struct Cancelled { table_name: String, message: String }
}

impl Planner<'_> {
    pub(crate) async fn move_table(&self, name: &Name, clause: MoveClause) -> Result<LogicalPlan> {
        let MoveClause { direction, truncates_uniform, force, copies, dry_run } = clause;
        if let (true, TableRef::Path(root)) = (force, self.delta_ref(name).await?) {
            if dry_run || truncates_uniform {
                bail!(Unsupported, "UNSET MANAGED FORCE of a path takes no other clause. It copies nothing.");
            }
            return self.request(MoveTables::Reopen(root));
        }
        let request =
            MoveRequest { table: self.entry(name).await?, direction, truncates_uniform, force, copies };
        match dry_run {
            true => self
                .request(DryRun { details: request.table.name.to_string(), of: vec![Step::Move(request)] }),
            false => self.request(MoveTables::One(request)),
        }
    }

    pub(crate) async fn move_tables(&self, within: Securable, clause: MoveClause) -> Result<LogicalPlan> {
        let MoveClause { direction, truncates_uniform, force, copies, dry_run } = clause;
        let (members, catalog) = (self.excerpt(Part::within(&within)).await?, &self.scope.warehouse.catalog);
        members.check_namespace(&within)?;
        let ids = Vec::from_iter(members.tables.iter().map(|table| table.id.clone()));
        let (moves, to_repoint) = (catalog.moves_by_ids(&ids).await?, catalog.moves_to_repoint(&ids).await?);
        // Any other table is not read, so a fault in it is no failure here.
        let can_go = |table: &&TableEntry| {
            let mut phases = moves.iter().filter(|moved| moved.table_id == table.id).map(|moved| moved.phase);
            match direction {
                // It may be past its fence, and so of the other kind than the catalog says.
                _ if phases.clone().any(Phase::is_active) => true,
                _ if to_repoint.iter().any(|moved| moved.table_id == table.id) => true,
                Direction::ToManaged => table.kind == TableKind::External,
                Direction::ToExternal => {
                    table.kind == TableKind::Managed
                        && phases.any(|phase| matches!(phase, Phase::Done { .. }))
                }
            }
        };
        let tables = members.tables.iter().filter(can_go).cloned();
        let requests = tables.map(|table| MoveRequest { table, direction, truncates_uniform, force, copies });
        match dry_run {
            true => self.request(DryRun { details: within.name(), of: requests.map(Step::Move).collect() }),
            false => self.request(MoveTables::All(within.clone(), direction, requests.collect())),
        }
    }
}

impl Request for MoveTables {
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::One(MoveRequest { table, direction: Direction::ToManaged, .. }) => {
                ("SetManaged", table.name.to_string())
            }
            Self::One(request) => ("UnsetManaged", request.table.name.to_string()),
            Self::All(within, Direction::ToManaged, _) => {
                ("SetManaged", format!("each external table of {}", within.name()))
            }
            Self::All(within, Direction::ToExternal, _) => {
                ("UnsetManaged", format!("each converted table of {}", within.name()))
            }
            Self::Reopen(root) => ("UnsetManaged", format!("{}, force", TableRef::Path(root.clone()))),
            Self::Cancel(table) => ("CancelMove", table.name.to_string()),
        }
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let warehouse = &scope.warehouse;
        match self {
            Self::One(request) => Work::row(move_one(warehouse, request)),
            Self::All(_, direction, requests) => {
                let failures = match direction {
                    Direction::ToManaged => "Tables that were not converted",
                    Direction::ToExternal => "Tables that were not rolled back",
                };
                let fails = |row: &Member| row.now.is_none();
                Work::listing_failures(failures, fails, move_members(warehouse, requests).map(Ok))
            }
            Self::Reopen(root) => Work::row(reopen(warehouse, root)),
            Self::Cancel(table) => Work::row(async {
                let operation = warehouse.cancel_move(table).await?.direction.operation();
                let message = format!("{operation} was cancelled, and its copies are removed.");
                Ok(Cancelled { table_name: table.name.to_string(), message })
            }),
        }
    }

    fn keeps_names(&self) -> bool {
        true
    }
}

async fn reopen(warehouse: &Warehouse, root: &Location) -> Result<MovedTable> {
    let (lifted, version) = Box::pin(warehouse.reopen(root)).await?;
    let message = lifted.as_ref().map_or("The location is open; nothing changed.".to_owned(), |fence| {
        format!(
            "The location is open again, with the rows that it had when the table left. What was written at {} is not \
             in it. To give it a name, drop the lost table and register this location.",
            fence.destination
        )
    });
    let now = Arrival { location: root.clone(), version, num_copied_files: 0, copied_files_size: 0 };
    let table_name = TableRef::Path(root.clone()).to_string();
    Ok(MovedTable { table_name, changed: lifted.is_some(), message, now })
}

/// The rows are in the order of `requests`, but a large table does not keep later ones from starting.
async fn move_members(warehouse: &Warehouse, requests: &[MoveRequest]) -> Vec<Member> {
    let meter = warehouse.meter();
    let start = |index: usize| {
        let warehouse = Warehouse { observer: Some(meter.part()), ..warehouse.clone() };
        async move { (index, move_member(&warehouse, &requests[index]).await) }
    };
    let mut rows: Vec<_> =
        stream::iter(0..requests.len()).map(start).buffer_unordered(TABLES_AT_ONCE).collect().await;
    rows.sort_by_key(|(index, _)| *index);
    rows.into_iter().map(|(_, row)| row).collect()
}

async fn move_member(warehouse: &Warehouse, request: &MoveRequest) -> Member {
    let done = match request.direction {
        Direction::ToManaged => "CONVERTED",
        Direction::ToExternal => "ROLLED BACK",
    };
    let (status, message, now) = match move_one(warehouse, request).await {
        Ok(moved) => (done, moved.message, Some(moved.now)),
        Err(error) => ("FAILED", error.to_string(), None),
    };
    Member { table_name: request.table.name.to_string(), status, message, now }
}

async fn move_one(warehouse: &Warehouse, request: &MoveRequest) -> Result<MovedTable> {
    let Moved { changed, location, version, copied, strays, notice } =
        Box::pin(warehouse.move_table(request)).await?;
    let (kind, source) = (TableKind::from(request.direction).as_str(), &request.table.location);
    let mut message = vec![match (changed, strays.mended) {
        (true, false) => format!("The table is now {kind}."),
        (true, true) => format!("The table is {kind}."),
        (false, _) => format!("The table is already {kind}; nothing changed."),
    }];
    if changed && request.copies {
        message.push(format!("Its name means a copy of version {version}. {source} stays open, and what is written there is not in the copy."));
    }
    if changed && source.origin() != location.origin() {
        let store =
            |at: &Location| if at.is_local() { "the local disk".to_owned() } else { at.origin().to_owned() };
        message.push(format!(
            "It left {} for {}, and transfer between stores, buckets or regions may cost money.",
            store(source),
            store(&location)
        ));
    }
    message.extend(about_strays(&strays).into_iter().chain(notice));
    if changed && !strays.mended && request.direction == Direction::ToManaged {
        // The table has moved, so this must not make the statement look failed.
        message.extend(Box::pin(warehouse.history_notice(&request.table)).await.unwrap_or_default());
    }
    let now = Arrival { location, version, num_copied_files: copied.files, copied_files_size: copied.bytes };
    Ok(MovedTable { table_name: request.table.name.to_string(), changed, message: message.join(" "), now })
}

fn about_strays(Strays { mended, brought, copied: _, left }: &Strays) -> Vec<String> {
    let mut sentences = Vec::new();
    if *mended {
        sentences.push(format!(
            "A writer had got past the fence, and the old location is closed again, for good: the table cannot go back \
             there. Appends brought over: {brought}."
        ));
    }
    if !left.is_empty() {
        let files: Vec<_> = left.iter().map(Location::to_string).collect();
        sentences.push(format!(
            "These commits at the old location are not in the table, so make their changes again: {}. Upkeep leaves \
             that location as it is.",
            files.join(", ")
        ));
    }
    sentences
}
