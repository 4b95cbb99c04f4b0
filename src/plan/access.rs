//! The one check of rights. Each statement passes [`Planner::authorize`], and each table in a query
//! [`Planner::may_read`]. The match has no catch-all, so a new statement cannot go unchecked.

use datafusion::datasource::listing::ListingTableUrl;
use datafusion::sql::parser::Statement as DataFusionStatement;
use lakeshift_core::catalog::Privilege::{
    CreateSchema, CreateTable, Modify, ReadFiles, Select, UseCatalog, UseSchema, WriteFiles,
};
use lakeshift_core::catalog::Right::{self, Ownership, Privilege};
use lakeshift_core::catalog::{self, Nearby, Part, SchemaName, Securable, TableName, same_principal};
use lakeshift_core::delta::Snapshot;
use lakeshift_core::foreign::Format;
use lakeshift_core::import::IcebergTable;
use lakeshift_core::operations::alter::Alteration;
use lakeshift_core::operations::change_rows::ChangeKind;
use lakeshift_core::operations::clone::schema::Members;
use lakeshift_core::operations::target::CreateMode;
use lakeshift_core::storage::Location;
use lakeshift_core::table::{Holds, TableRef};

use super::Planner;
use super::names::Resolved;
use crate::error::{Result, bail};
use crate::plan::system_tables::SystemTable;
use crate::sql::{
    AlterAction, CloneNamespace, CloneTable, Diff, Govern, LocationStatement, Name, NamespaceAction, Show,
    Statement, TableTarget, ViewAction,
};

const READ: Right = Privilege(Select);
const WRITE: Right = Privilege(Modify);

/// What a path takes on an external location. The owner of a table there can do both through that table.
const TO_READ: &[catalog::Privilege] = &[ReadFiles];
const TO_CHANGE: &[catalog::Privilege] = &[ReadFiles, WriteFiles];

impl Planner<'_> {
    pub(super) async fn authorize(&self, statement: &Statement) -> Result<()> {
        if self.is_administrator() {
            return Ok(());
        }
        match statement {
            Statement::AlterTable(alter) => match &alter.action {
                AlterAction::Move(_) | AlterAction::CancelMove => self.may_move(&alter.name).await,
                AlterAction::Define(Alteration::DropFeature(_)) | AlterAction::ReleaseClone { .. } => {
                    self.need(&[Ownership], &alter.name).await
                }
                AlterAction::Detach => self.need(&[WRITE, READ], &alter.name).await,
                // The rights on its source are checked when that is known.
                AlterAction::Promote { dry_run: _ } => self.need(&[READ], &alter.name).await,
                AlterAction::Rename(to) => self.may_rename(&alter.name, to).await,
                // A refusal tells of the row that fails.
                AlterAction::Define(alteration) if alteration.depends_on_rows() => {
                    self.need(&[WRITE, READ], &alter.name).await
                }
                AlterAction::Define(_) => self.need(&[WRITE], &alter.name).await,
            },
            Statement::Change(change) if change.kind == ChangeKind::Truncate => {
                self.need(&[WRITE], &change.name).await
            }
            Statement::Change(change) => self.need(&[WRITE, READ], &change.name).await,
            Statement::Clone(clone) => self.may_clone(clone).await,
            Statement::CloneNamespace(clone) => self.may_clone_namespace(clone).await,
            Statement::Connection(_) => self.refuse("make, drop, see or use connections"),
            Statement::Convert(convert) => {
                match self.import_source(&convert.name)?.map(|source| source.root()) {
                    Some(root) => self.need_at(None, TO_CHANGE, &root).await,
                    None => self.need(&[READ], &convert.name).await,
                }
            }
            Statement::CreateLike(like) => {
                self.need(&[READ], &like.source).await?;
                self.may_create(&like.target, WRITE).await
            }
            Statement::CreateTable(create) => self.may_create(&create.target, WRITE).await,
            Statement::Describe(describe) => self.need(&[READ], &describe.name).await,
            // Each is checked as it is read, as in a query.
            Statement::Diff(Diff::Tables(_)) => Ok(()),
            Statement::Diff(Diff::Schemas([old, new])) => {
                self.may_read_members(self.schema_name(old)?).await?;
                self.may_read_members(self.schema_name(new)?).await
            }
            Statement::Govern(object, action) => {
                let on = self.securable(object).await?;
                match action {
                    Govern::ShowGrants { .. } => self.may_use(&on).await,
                    // A view runs with its owner's rights, which nobody may lend out for another.
                    Govern::SetOwner(_) if matches!(on, Securable::Table { is_view: true, .. }) => {
                        self.refuse("give a view to another owner")
                    }
                    Govern::Grant { .. }
                    | Govern::Revoke { .. }
                    | Govern::SetOptimization(_)
                    | Govern::SetOwner(_) => self.need_on(Ownership, &on).await,
                }
            }
            Statement::Insert(insert) if insert.replace.is_some() => {
                self.need(&[WRITE, READ], &insert.name).await
            }
            Statement::Insert(insert) => self.need(&[WRITE], &insert.name).await,
            Statement::Location(statement) => match statement {
                // A credential reaches whatever the variables and the profiles of any process do.
                LocationStatement::CreateCredential { .. }
                | LocationStatement::DropCredential { .. }
                | LocationStatement::Credentials(_) => self.refuse("make, drop or see storage credentials"),
                LocationStatement::CreateLocation { .. } | LocationStatement::SetCredential { .. } => {
                    self.refuse("give a location a credential")
                }
                // What lies there would pass to the credential of the environment, which takes no right.
                LocationStatement::DropLocation { .. } => self.refuse("drop an external location"),
                LocationStatement::Locations(Some(name)) => {
                    self.may_use(&Securable::Location(name.clone())).await
                }
                LocationStatement::Locations(None) => Ok(()),
            },
            Statement::Namespace(target, action) => match (action, self.namespace(target).await?) {
                (NamespaceAction::Create { managed_location, .. }, Securable::Schema(name)) => {
                    self.need_on(Privilege(CreateSchema), &Securable::Catalog(name.catalog)).await?;
                    self.need_free(managed_location.as_deref()).await.map(drop)
                }
                (NamespaceAction::Create { .. }, _) => self.refuse("create a catalog"),
                (NamespaceAction::Drop { .. } | NamespaceAction::MoveTables(_), on) => {
                    self.need_on(Ownership, &on).await
                }
                // The rights on each source are checked when it is known whether that changes.
                (NamespaceAction::Promote { .. }, Securable::Schema(name)) => {
                    self.may_read_members(name).await
                }
                (
                    NamespaceAction::Describe { .. } | NamespaceAction::Promote { .. } | NamespaceAction::Use,
                    on,
                ) => self.may_use(&on).await,
            },
            Statement::SetWindows(_) => self.refuse("alter the metastore"),
            Statement::Show(Show::Catalogs { .. } | Show::Moves) => Ok(()),
            Statement::Show(Show::Schemas { catalog, .. }) => {
                self.may_use(&Securable::Catalog(catalog.clone().unwrap_or(self.current_schema().catalog)))
                    .await
            }
            Statement::Show(Show::Tables { schema, .. }) => match self.schema_or_current(schema.as_ref())? {
                schema if SystemTable::names_in(&schema).next().is_some() => Ok(()),
                schema => self.may_use(&Securable::Schema(schema)).await,
            },
            Statement::DropTable { name, .. } => self.need(&[Ownership], name).await,
            Statement::Token(_) => self.refuse("make, drop or see tokens"),
            Statement::UndropTable(name) => self.may_undrop(&self.table_name(name).await?).await,
            Statement::Fsck { name, .. }
            | Statement::Optimize { name, .. }
            | Statement::Restore(name, _)
            | Statement::SyncMetadata(name)
            | Statement::Vacuum { name, .. } => self.need(&[WRITE], name).await,
            // The rights on each table that it finds are checked then.
            Statement::SyncSchema(sync) => {
                let schema = Securable::Schema(self.schema_name(&sync.schema)?);
                self.need_on(Privilege(CreateTable), &schema).await?;
                let nearby = self.nearby(&Location::parse(&sync.location)?).await?;
                nearby.require_search(self.principal())?;
                Ok(nearby.require_files(self.principal(), TO_CHANGE)?)
            }
            Statement::Refresh(name) => self.need(&[READ], name).await,
            Statement::Setting(_) => Ok(()),
            Statement::View(name, action) => match action {
                ViewAction::Create { mode, .. } => {
                    let view = TableTarget { mode: *mode, name: name.clone(), location: None };
                    self.may_create(&view, Ownership).await
                }
                // Its query is checked with the user's rights, now and whenever it is read.
                ViewAction::CreateTemporary { .. } => Ok(()),
                ViewAction::Rename(_) if self.temporary_view(name)?.is_some() => Ok(()),
                ViewAction::Drop { .. } | ViewAction::Redefine { .. } => self.need(&[Ownership], name).await,
                ViewAction::Rename(to) => self.may_rename(name, to).await,
            },
            // The statement inside is planned, and so checked, as if it stood alone.
            Statement::Explain { .. } => Ok(()),
            Statement::Query(statement) | Statement::DataFusion(statement) => {
                self.may_use_files(statement).await
            }
        }
    }

    pub(super) async fn may_read(&self, name: &Name) -> Result<()> {
        if self.is_administrator() { Ok(()) } else { self.need(&[READ], name).await }
    }

    pub(super) async fn may_change_rows(&self, name: &Name) -> Result<()> {
        if self.is_administrator() { Ok(()) } else { self.need(&[WRITE, READ], name).await }
    }

    pub(super) async fn may_move(&self, name: &Name) -> Result<()> {
        if self.is_administrator() { Ok(()) } else { self.need(&[Ownership], name).await }
    }

    pub(super) async fn may_clone(&self, clone: &CloneTable) -> Result<()> {
        if self.is_administrator() {
            return Ok(());
        }
        match self.import_source(&clone.source.name)? {
            Some(source) => self.may_read_files(&source.root()).await?,
            None => self.need(&[READ], &clone.source.name).await?,
        }
        if let Resolved::Foreign(_, entry) = self.resolve(&clone.source.name).await? {
            self.may_read_files(&match entry.format() {
                Format::Iceberg => IcebergTable { path: entry.iceberg_metadata()? }.root(),
                _ => entry.root()?,
            })
            .await?;
        }
        // It takes versions out of the table's history.
        self.may_create(&clone.target, if clone.force && clone.with_history { Ownership } else { WRITE })
            .await
    }

    /// As plain files, a table's folder also has the rows that were deleted.
    pub(super) async fn may_read_files(&self, path: &Location) -> Result<()> {
        if self.is_administrator() {
            return Ok(());
        }
        self.need_at(Some(Ownership), TO_READ, path).await
    }

    /// The location is read as DataFusion will read it, so that a wildcard counts as all of its folder.
    pub(super) async fn may_list(&self, location: &str) -> Result<()> {
        let location = Location::from_url(ListingTableUrl::parse(location)?.as_str())?;
        self.may_read_files(&location.local_path().map_or(Ok(location), |path| Location::from_path(&path))?)
            .await
    }

    async fn may_clone_namespace(&self, clone: &CloneNamespace) -> Result<()> {
        // An owner lends its rights to each reader of a view, so nobody may choose another.
        if clone.copies_grants {
            return self.refuse("copy owners and grants");
        }
        let ends = (self.namespace(&clone.source).await?, self.namespace(&clone.target).await?);
        let (Securable::Schema(source), Securable::Schema(target)) = ends else {
            return self.refuse("clone a catalog");
        };
        self.may_read_members(source).await?;
        if clone.mode == CreateMode::CreateOrReplace
            && self.excerpt(Part::Members(target.clone())).await?.schema(&target).is_ok()
        {
            return self.need_on(Ownership, &Securable::Schema(target)).await;
        }
        self.need_on(Privilege(CreateSchema), &Securable::Catalog(target.catalog)).await?;
        self.need_free(clone.managed_location.as_deref()).await.map(drop)
    }

    async fn may_read_members(&self, schema: SchemaName) -> Result<()> {
        let directory = self.excerpt(Part::Members(schema.clone())).await?;
        let Members { tables, views } = Members::of(&directory, &schema);
        self.may_use(&Securable::Schema(schema)).await?;
        let mut members = tables.iter().map(Securable::from).chain(views.iter().map(Securable::from));
        Ok(members.try_for_each(|member| directory.require(self.principal(), READ, &member))?)
    }

    fn is_administrator(&self) -> bool {
        same_principal(self.principal(), self.scope.warehouse.catalog.administrator())
    }

    fn refuse(&self, what: &str) -> Result<()> {
        let administrator = self.scope.warehouse.catalog.administrator();
        bail!(
            PermissionDenied,
            "Only the administrator may {what}. That is {administrator}, not {}.",
            self.principal()
        )
    }

    async fn need(&self, rights: &[Right], name: &Name) -> Result<()> {
        let name = match self.resolve(name).await? {
            Resolved::Delta(TableRef::Name(name)) => name,
            Resolved::View(view) => view.name,
            Resolved::Delta(TableRef::Path(root)) => {
                let nearby = self.nearby(&root).await?;
                for right in rights {
                    let files = if *right == READ { TO_READ } else { TO_CHANGE };
                    nearby.require_path(self.principal(), Some(*right), files)?;
                }
                return if nearby.table().is_some() { Ok(()) } else { self.may_follow_log(&root).await };
            }
            // It has no row, so only a right on its schema can cover it.
            Resolved::Foreign(name, _) => {
                let (directory, schema) =
                    (self.excerpt(Part::Schema(name.schema.clone())).await?, Securable::Schema(name.schema));
                return Ok([Privilege(UseSchema)]
                    .iter()
                    .chain(rights)
                    .try_for_each(|right| directory.require(self.principal(), *right, &schema))?);
            }
            Resolved::Temporary(_) => return Ok(()),
            // The app answers for its own tables, and a system table shows each principal its own part.
            Resolved::Host(_, _) | Resolved::System(_) | Resolved::OtherFormat(_) => return Ok(()),
        };
        let directory = self.excerpt(Part::Table(name.clone())).await?;
        // The statement will say that there is no such table, which is only for those who may look.
        let Some(on) = directory.find(&name) else {
            return self.may_use(&Securable::Schema(name.schema)).await;
        };
        Ok(rights.iter().try_for_each(|right| directory.require(self.principal(), *right, &on))?)
    }

    /// What does not exist is left for the statement to report.
    async fn need_on(&self, right: Right, on: &Securable) -> Result<()> {
        let directory = self.excerpt(Part::about(on)).await?;
        match on {
            _ if directory.owner(on).is_some() => Ok(directory.require(self.principal(), right, on)?),
            Securable::Schema(name) if directory.catalog(&name.catalog).is_ok() => {
                let catalog = Securable::Catalog(name.catalog.clone());
                Ok(directory.require(self.principal(), Privilege(UseCatalog), &catalog)?)
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn may_use(&self, on: &Securable) -> Result<()> {
        match on {
            Securable::Catalog(_) => self.need_on(Privilege(UseCatalog), on).await,
            Securable::Location(_) if self.excerpt(Part::Locations).await?.shows(self.principal(), on) => {
                Ok(())
            }
            Securable::Location(_) => self.need_on(Privilege(ReadFiles), on).await,
            Securable::Schema(name) | Securable::Table { name: TableName { schema: name, .. }, .. } => {
                self.need_on(Privilege(UseSchema), &Securable::Schema(name.clone())).await
            }
        }
    }

    /// `to_replace` is the right that it takes to replace what has the name already.
    async fn may_create(&self, target: &TableTarget, to_replace: Right) -> Result<()> {
        let TableTarget { mode, name, location } = target;
        let full_name = match self.resolve(name).await? {
            Resolved::Delta(TableRef::Name(name)) => name,
            Resolved::View(view) => view.name,
            _ => return self.need(&[to_replace], name).await,
        };
        let exists = self.excerpt(Part::Table(full_name.clone())).await?.find(&full_name).is_some();
        if exists && matches!(mode, CreateMode::Replace | CreateMode::CreateOrReplace) {
            return self.need(&[to_replace], name).await;
        }
        self.need_on(Privilege(CreateTable), &Securable::Schema(full_name.schema)).await?;
        match self.need_free(location.as_deref().filter(|_| !exists)).await? {
            Some(root) => self.may_follow_log(&root).await,
            None => Ok(()),
        }
    }

    async fn may_rename(&self, from: &Name, to: &Name) -> Result<()> {
        self.need(&[Ownership], from).await?;
        let (_, to) = self.renaming(from, to).await?;
        self.need_on(Privilege(CreateTable), &Securable::Schema(to.schema)).await
    }

    /// Owning the schema is not enough, since it may be a new one under an old name.
    async fn may_undrop(&self, name: &TableName) -> Result<()> {
        self.need_on(Privilege(CreateTable), &Securable::Schema(name.schema.clone())).await?;
        match self.scope.warehouse.catalog.last_dropped(name).await? {
            Some((table, _)) if !same_principal(&table.owner, self.principal()) => bail!(
                PermissionDenied,
                "Only the owner of {name} may bring it back. That is {}, not {}.",
                table.owner,
                self.principal()
            ),
            _ => Ok(()),
        }
    }

    async fn need_free(&self, location: Option<&str>) -> Result<Option<Location>> {
        let Some(location) = location.map(Location::parse).transpose()? else { return Ok(None) };
        self.need_at(None, TO_CHANGE, &location).await.map(|()| Some(location))
    }

    async fn need_at(
        &self,
        right: Option<Right>,
        files: &[catalog::Privilege],
        path: &Location,
    ) -> Result<()> {
        Ok(self.nearby(path).await?.require_path(self.principal(), right, files)?)
    }

    async fn nearby(&self, path: &Location) -> Result<Nearby> {
        Ok(Box::pin(self.scope.warehouse.catalog.nearby(path)).await?)
    }

    /// A table that the catalog does not know may be a shallow clone of one that it does.
    async fn may_follow_log(&self, root: &Location) -> Result<()> {
        let Some(snapshot) = Snapshot::latest(&self.scope.warehouse.log(root)).await? else { return Ok(()) };
        for folder in Holds::of_history(&snapshot).await?.folders() {
            self.need_at(Some(READ), TO_READ, &folder).await?;
        }
        Ok(())
    }

    /// Plain files, which DataFusion reads and writes with no regard for a log.
    async fn may_use_files(&self, statement: &DataFusionStatement) -> Result<()> {
        match statement {
            DataFusionStatement::Explain(explain) => Box::pin(self.may_use_files(&explain.statement)).await,
            DataFusionStatement::CopyTo(copy) => {
                let target = Location::parse(&copy.target)?;
                self.need_at(None, &[WriteFiles], &target).await
            }
            DataFusionStatement::CreateExternalTable(create) => {
                for location in &create.locations {
                    self.may_list(location).await?;
                }
                Ok(())
            }
            DataFusionStatement::Statement(_) | DataFusionStatement::Reset(_) => Ok(()),
        }
    }
}
