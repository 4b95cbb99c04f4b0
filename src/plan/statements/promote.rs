//! `ALTER TABLE … PROMOTE` and `ALTER SCHEMA … PROMOTE`.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::datasource::provider_as_source;
use datafusion::execution::session_state::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::execute_stream;
use futures::{StreamExt, TryStreamExt};
use lakeshift_core::catalog::{Part, SchemaName, Securable, TableName, ViewEntry, same_principal};
use lakeshift_core::delta::Definition;
use lakeshift_core::operations::clone::schema::Members;
use lakeshift_core::operations::promote::schema::{BranchView, Member, Outcome, SchemaBranch};
use lakeshift_core::operations::promote::{Branch, Engine, PromoteMetrics};
use lakeshift_core::operations::{RowStream, Sorter};
use lakeshift_core::table::TableRef;

use super::diff::{Changes, view_difference};
use crate::error::{Error, Result, bail};
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::plan::query::in_lower_case;
use crate::provider::{sorter, stream_table};
use crate::sql::{Name, Retargeting};

const BLOCKED: &str = "BLOCKED";

#[derive(Debug, PartialEq)]
struct Promote {
    of: Subject,
    dry_run: bool,
    session: Session,
}

#[derive(Debug, PartialEq)]
enum Subject {
    Table(Box<Branch>),
    Schema(SchemaBranch),
}

/// Which constraints have to be checked shows only when the statement runs, and may change from one try to the next.
#[derive(Debug)]
struct Session {
    host: SessionState,
    scope: Arc<Scope>,
}

/// It is no part of what a statement asks for.
impl PartialEq for Session {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

row! {
    struct Promoted {
        version: Option<u64>, num_added_rows: Option<u64>, num_removed_rows: Option<u64>,
        num_copied_files: u64, copied_files_size: u64,
        num_source_added_rows: Option<u64>, num_source_removed_rows: Option<u64>,
        changes: Changes, protocol_changes: Vec<String>,
    }
    struct PromotedTable { source_name: String, promoted: Promoted }
    struct Rehearsed { source_name: String, promoted: Option<Promoted>, blockers: Vec<String> }
    struct PromotedMember {
        source_name: TableName, kind: &'static str, status: &'static str, promoted: Option<Promoted>, message: Option<String>,
    }
}

impl From<PromoteMetrics> for Promoted {
    fn from(
        PromoteMetrics { version, rows, source_rows, copied, definition, protocol }: PromoteMetrics,
    ) -> Self {
        Self {
            version,
            num_added_rows: rows.map(|rows| rows.added),
            num_removed_rows: rows.map(|rows| rows.removed),
            num_copied_files: copied.files,
            copied_files_size: copied.bytes,
            num_source_added_rows: source_rows.map(|rows| rows.added),
            num_source_removed_rows: source_rows.map(|rows| rows.removed),
            changes: definition.into(),
            protocol_changes: protocol,
        }
    }
}

impl From<Member> for PromotedMember {
    fn from(Member { name, is_view, outcome }: Member) -> Self {
        let (status, metrics, message) = match outcome {
            Outcome::Promoted(metrics) => ("PROMOTED", metrics, None),
            Outcome::Created(metrics) => ("CREATED", metrics, None),
            Outcome::Unchanged => ("UNCHANGED", None, None),
            Outcome::Skipped => ("SKIPPED", None, Some("The source has dropped it.".into())),
            Outcome::Kept => ("KEPT", None, Some("The clone lacks it.".into())),
            Outcome::Blocked(error) => (BLOCKED, None, Some(error.to_string())),
        };
        let (kind, promoted) =
            (if is_view { "VIEW" } else { "TABLE" }, metrics.map(|metrics| (*metrics).into()));
        Self { source_name: name, kind, status, promoted, message }
    }
}

impl Planner<'_> {
    pub(super) async fn promote_table(&mut self, name: &Name, dry_run: bool) -> Result<LogicalPlan> {
        let clone = self.table(name).await?;
        let mut branch = Box::pin(self.scope.warehouse.branch(clone)).await?;
        let source = match branch.source.reference() {
            TableRef::Name(TableName { schema: SchemaName { catalog, schema }, table }) => {
                vec![catalog, schema, table]
            }
            TableRef::Path(root) => vec!["delta".to_owned(), root.to_string()],
        };
        self.may_change_rows(&Name(source)).await?;
        // A metastore may have given the name to another table.
        if let Some(entry) = &branch.source.entry {
            self.mirror_table(&entry.name).await?;
            branch.source = branch.source.again(&self.scope.warehouse).await?;
        }
        self.promote(Subject::Table(branch.into()), dry_run)
    }

    pub(super) async fn promote_schema(&mut self, clone: SchemaName, dry_run: bool) -> Result<LogicalPlan> {
        // The clone's members are those whose rights were checked.
        let own = self.excerpt(Part::Members(clone.clone())).await?;
        own.schema(&clone)?;
        let warehouse = &self.scope.warehouse;
        let Some(source) = warehouse.catalog.schema_source(&clone).await? else {
            bail!(
                InvalidArgument,
                "{clone} is no clone of another schema. For a table in it that is a clone, use ALTER TABLE … PROMOTE."
            );
        };
        let Members { tables, views: own_views } = Members::of(&own, &clone);
        let ends = [&clone, &source].map(|schema| Securable::Schema(schema.clone()));
        self.may_use(&ends[1]).await?;
        self.mirror(&ends[1], true).await?;
        let (directory, mut views) = (self.excerpt(Part::Members(source.clone())).await?, Vec::new());
        let names = || own.names().chain(directory.names());
        let [back, forth] = [0, 1].map(|from| Retargeting::new(names(), &ends[from], &ends[1 - from], false));
        for view in own_views {
            let (promoted, reads) = back.apply(&view)?;
            let old = directory.views.iter().find(|old| old.name == promoted.name);
            let is_alike = match old {
                Some(old) => view_difference([old, &forth.apply(old)?.0], [&view, &promoted]).is_none(),
                None => false,
            };
            // A view runs with its owner's rights. Those who may read an old one must not gain the administrator's.
            let keeps_owner = old.filter(|_| same_principal(self.principal(), &directory.administrator));
            let promoted = ViewEntry {
                id: old.map_or_else(|| uuid::Uuid::new_v4().to_string(), |old| old.id.clone()),
                owner: keeps_owner.map_or(self.principal(), |old| &old.owner).to_owned(),
                created_at: old.map_or(warehouse.now(), |old| old.created_at),
                ..promoted
            };
            let in_clone = |name: &TableName| own.find(&clone.table(&name.table)).is_some();
            let needs =
                Vec::from_iter(named(reads.clone()).filter(|name| name.schema == source && in_clone(name)));
            let obstacle = match () {
                () if is_alike => None,
                () if named(reads).any(|name| name.schema == clone && in_clone(&name)) => {
                    Some("It reads old versions or the change feed of the clone. Drop it, and make it in the source.".to_owned())
                }
                // That also shows that its author may read all that it will.
                () => Box::pin(self.scan_view(&view)).await.err().map(|error| error.message().to_owned()),
            };
            views.push(BranchView { clone: view, promoted, is_alike, needs, obstacle });
        }
        // A changed view takes the place of the source's.
        let changed =
            Vec::from_iter(views.iter().filter(|view| !view.is_alike).map(|view| view.promoted.clone()));
        let as_it_is = Retargeting::new(names(), &ends[1], &ends[1], false);
        for view in views.iter_mut().filter(|view| !view.is_alike && view.obstacle.is_none()) {
            let (mut waiting, mut seen) = (vec![view.promoted.name.clone()], BTreeSet::new());
            while let Some(name) = waiting.pop() {
                let inner = match changed.iter().find(|inner| inner.name == name) {
                    Some(inner) => Some(inner.clone()),
                    None => self.scope.warehouse.catalog.view(&name).await?,
                };
                if let Some(inner) = &inner {
                    waiting.extend(named(as_it_is.apply(inner)?.1).filter(|name| seen.insert(name.clone())));
                }
            }
            view.obstacle = seen.contains(&view.promoted.name).then(|| "It would read itself.".to_owned());
        }
        self.promote(Subject::Schema(SchemaBranch { clone, source, tables, views }), dry_run)
    }

    fn promote(&self, of: Subject, dry_run: bool) -> Result<LogicalPlan> {
        self.request(Promote {
            of,
            dry_run,
            session: Session { host: self.host.clone(), scope: self.scope.clone() },
        })
    }
}

fn named(reads: Vec<TableRef>) -> impl Iterator<Item = TableName> {
    reads.into_iter().filter_map(|read| if let TableRef::Name(name) = read { Some(name) } else { None })
}

impl Request for Promote {
    fn describe(&self) -> (&'static str, String) {
        let (name, details) = match &self.of {
            Subject::Table(branch) => ("PromoteTable", format!("{} to {}", branch.clone, branch.source)),
            Subject::Schema(branch) => ("PromoteSchema", format!("{} to {}", branch.clone, branch.source)),
        };
        (if self.dry_run { "DryRun" } else { name }, details)
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let (warehouse, engine, blocked) = (&scope.warehouse, &self.session, "Tables with a blocker");
        match &self.of {
            Subject::Table(branch) if self.dry_run => {
                Work::listing_failures(blocked, |row: &Rehearsed| !row.blockers.is_empty(), async move {
                    let decided = Box::pin(warehouse.dry_run_promote((**branch).clone(), engine)).await;
                    let blockers = Vec::from_iter(decided.as_ref().err().map(ToString::to_string));
                    let promoted = decided.ok().map(Promoted::from);
                    Ok(vec![Rehearsed { source_name: branch.source.to_string(), promoted, blockers }])
                })
            }
            Subject::Table(branch) => Work::row(async move {
                let promoted = Box::pin(warehouse.promote((**branch).clone(), engine)).await?.into();
                Ok(PromotedTable { source_name: branch.source.to_string(), promoted })
            }),
            Subject::Schema(branch) => {
                Work::listing_failures(blocked, |row: &PromotedMember| row.status == BLOCKED, async move {
                    let members = Box::pin(warehouse.promote_schema(branch, engine, self.dry_run)).await?;
                    Ok(members.into_iter().map(PromotedMember::from).collect())
                })
            }
        }
    }
}

#[async_trait::async_trait]
impl Engine for Session {
    fn sorter(&self) -> Sorter {
        sorter(&self.scope.runtime)
    }

    async fn check(
        &self,
        definitions: [&Definition; 2],
        rows: RowStream,
    ) -> lakeshift_core::error::Result<()> {
        let check = async {
            let source = provider_as_source(stream_table(definitions[1].schema()?.arrow(), rows)?);
            let rows = in_lower_case(LogicalPlanBuilder::scan("table", source, None)?.build()?)?;
            let (plan, checks) =
                Planner::new(&self.host, &self.scope, "").new_conditions(definitions, rows)?;
            let rows = execute_stream(self.host.create_physical_plan(&plan).await?, self.host.task_ctx())?;
            let rows = checks.enforce(rows.map_err(|error| Error::from(error).core).boxed());
            Ok::<_, Error>(rows.try_for_each(|_| async { Ok(()) }).await?)
        };
        check.await.map_err(|error| error.core)
    }
}
