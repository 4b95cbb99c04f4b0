//! `CLONE` of a schema or a catalog. Its members are those that it has when the statement is planned, and checked for
//! rights.

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::{
    CatalogEntry, Excerpt, NamespaceEntry, Part, SchemaEntry, SchemaName, Securable, TableName, ViewEntry,
    same_principal,
};
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::clone::catalog::SchemaClones;
use lakeshift_core::operations::clone::schema::{Members, Outcome, SchemaClone, cloned_view_id};
use lakeshift_core::operations::target::CreateMode;
use lakeshift_core::storage::Location;
use lakeshift_core::table::{AsOf, TableRef};

use super::clone::Cloned;
use super::dry_run::{DryRun, Step};
use crate::error::{ErrorClass, Result, bail};
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::sql::{CloneNamespace, Retargeting};

#[derive(Debug, PartialEq)]
struct CloneNamespaceRequest {
    source: Securable,
    target: Securable,
    /// With no schemas if `IF NOT EXISTS` has found the target.
    clones: SchemaClones,
    mode: CreateMode,
    /// For each view that reads outside the clone, a sentence that says what.
    outward_views: Vec<(TableName, String)>,
}

row! {
    struct Member {
        table_name: TableName, status: &'static str, source_version: Option<u64>, clone: Option<Cloned>,
        message: Option<String>,
    }
}

impl Planner<'_> {
    pub(crate) async fn clone_namespace(&mut self, clone: CloneNamespace) -> Result<LogicalPlan> {
        let CloneNamespace {
            mode,
            target,
            source,
            depth,
            time,
            comment,
            managed_location,
            with_history,
            copies_grants,
            force,
            dry_run,
        } = clone;
        let (target, source) = (self.namespace(&target).await?, self.namespace(&source).await?);
        let (in_source, in_target) =
            (self.excerpt(Part::within(&source)).await?, self.excerpt(Part::within(&target)).await?);
        in_source.check_namespace(&source)?;
        if target == source {
            bail!(
                InvalidArgument,
                "A {} cannot be its own clone. Choose another name.",
                target.kind().to_lowercase()
            );
        }
        let managed_location = managed_location.as_deref().map(Location::parse).transpose()?;
        let (owner, created_at) = (self.principal().to_owned(), self.scope.warehouse.now());
        let given = NamespaceEntry { name: (), managed_location, comment, owner, created_at };
        let (existing, replaces) = (facts(&in_target, &target), mode == CreateMode::CreateOrReplace);
        if existing.as_ref().filter(|_| replaces).is_some_and(|old| {
            (given.comment.is_some() && given.comment != old.comment)
                || (given.managed_location.is_some() && given.managed_location != old.managed_location)
        }) {
            bail!(
                InvalidArgument,
                "REPLACE cannot change the comment or the location of {}. For that, drop the {} and clone it anew.",
                target.name(),
                target.kind().to_lowercase()
            );
        }
        let time = match self.as_of(time).await? {
            Some(AsOf::Time(time)) => Some(time),
            Some(AsOf::Version(_)) | None => None,
        };
        let comment = given.comment.clone().or(facts(&in_source, &source).and_then(|source| source.comment));
        let (given, mut clones) = (NamespaceEntry { comment, ..given }, SchemaClones::default());
        let pairs = match (&source, &target) {
            _ if mode == CreateMode::IfNotExists && existing.is_some() => Vec::new(),
            (Securable::Schema(source), Securable::Schema(target)) => {
                vec![(source.clone(), given.named(target.clone()))]
            }
            (Securable::Catalog(source), Securable::Catalog(target)) => {
                let target = given.named(target.clone());
                clones.catalog_grants = copies_grants.then(|| (source.clone(), target.name.clone()));
                clones.new_catalog = (existing.is_none() || !replaces).then(|| target.clone());
                self.schemas_of([&in_source, &in_target], source, &target, &mut clones.obsolete).await?
            }
            _ => bail!(Internal, "A schema and a catalog were parsed as the two ends of one clone."),
        };

        let retargeting = Retargeting::new(in_source.names(), &source, &target, with_history);
        let mut outward_views = Vec::new();
        for (source, target) in pairs {
            let Members { tables, views: source_views } = Members::of(&in_source, &source);
            let replaced = (replaces && in_target.schema(&target.name).is_ok())
                .then(|| Members::of(&in_target, &target.name));
            let mut views = Vec::new();
            for view in &source_views {
                let (copy, reads) = retargeting.apply(view)?;
                outward_views
                    .extend(self.outside(&retargeting, reads).await?.map(|what| (copy.name.clone(), what)));
                // One that it replaces keeps its grants.
                let old = replaced.iter().flat_map(|old| &old.views).find(|old| old.name == copy.name);
                let id = old.map_or_else(cloned_view_id, |old| old.id.clone());
                // A view runs with its owner's rights, so whoever clones it owns the copy. But those who may read an old
                // one must not gain the administrator's.
                let owner = match old {
                    _ if copies_grants => &view.owner,
                    Some(old) if same_principal(self.principal(), &in_source.administrator) => &old.owner,
                    _ => &target.owner,
                };
                views.push(ViewEntry { id, owner: owner.clone(), created_at, ..copy });
            }
            let members = Members { tables, views };
            clones.schemas.push(SchemaClone {
                source,
                target,
                members,
                source_views,
                replaced,
                depth,
                time,
                force,
                with_history,
                copies_grants,
            });
        }
        let request = CloneNamespaceRequest { source, target, clones, mode, outward_views };
        if !dry_run {
            return self.request(request);
        }
        let details = request.describe().1;
        self.request(DryRun {
            details,
            of: vec![Step::CloneSchemas(request.clones.into(), request.outward_views)],
        })
    }

    /// Each schema of `source` with its clone. That includes the dropped ones whose clones are still there, which also
    /// go into `obsolete`.
    async fn schemas_of(
        &self,
        [in_source, in_target]: [&Excerpt; 2],
        source: &str,
        target: &CatalogEntry,
        obsolete: &mut Vec<SchemaName>,
    ) -> Result<Vec<(SchemaName, SchemaEntry)>> {
        let mut pairs = Vec::new();
        let mut schemas = Vec::from_iter(in_source.schemas.iter().chain(&in_target.schemas));
        schemas.sort_by_key(|schema| &schema.name);
        for schema in schemas {
            let (from, to) = (
                SchemaName::new(source, &schema.name.schema),
                SchemaName::new(&target.name, &schema.name.schema),
            );
            if schema.name == to
                && in_source.schema(&from).is_err()
                && self.scope.warehouse.catalog.schema_source(&to).await?.as_ref() == Some(&from)
            {
                obsolete.push(to.clone());
            } else if schema.name != from {
                continue;
            }
            let comment = schema.comment.clone();
            pairs.push((from, SchemaEntry { managed_location: None, comment, ..target.named(to) }));
        }
        Ok(pairs)
    }

    async fn outside(&self, retargeting: &Retargeting, reads: Vec<TableRef>) -> Result<Option<String>> {
        let mut names = std::collections::BTreeSet::new();
        for table in reads {
            let is_outside = match &table {
                TableRef::Name(name) if retargeting.is_in_clone(&name.schema) => false,
                // Any other name is that of a `WITH` clause or a function.
                TableRef::Name(name) => self.excerpt(Part::Table(name.clone())).await?.find(name).is_some(),
                TableRef::Path(_) => true,
            };
            names.extend(is_outside.then(|| table.to_string()));
        }
        let names = Vec::from_iter(names);
        Ok((!names.is_empty()).then(|| format!("The view reads outside the clone: {}.", names.join(", "))))
    }
}

fn facts(directory: &Excerpt, of: &Securable) -> Option<NamespaceEntry<()>> {
    match of {
        Securable::Catalog(name) => directory.catalog(name).ok().map(|entry| entry.named(())),
        Securable::Schema(name) => directory.schema(name).ok().map(|entry| entry.named(())),
        Securable::Table { .. } | Securable::Location(_) => None,
    }
}

impl Request for CloneNamespaceRequest {
    fn describe(&self) -> (&'static str, String) {
        let Self { source, target, clones, mode, .. } = self;
        let first = clones.schemas.first();
        let depth = first.map(|schema| format!(", depth={:?}", schema.depth)).unwrap_or_default();
        let history = if first.is_some_and(|schema| schema.with_history) { ", with history" } else { "" };
        let name = if matches!(target, Securable::Catalog(_)) { "CloneCatalog" } else { "CloneSchema" };
        (name, format!("{} from {}{depth}, mode={mode:?}{history}", target.name(), source.name()))
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let plain = |table_name, status, message| Member {
            table_name,
            status,
            source_version: None,
            clone: None,
            message,
        };
        let row = move |(table_name, outcome)| match outcome {
            Outcome::Cloned(done) => Member {
                source_version: Some(done.source_version),
                clone: Some(Cloned::from(&done)),
                ..plain(table_name, "CLONED", done.notice())
            },
            Outcome::Skipped => plain(table_name, "SKIPPED", None),
            Outcome::Dropped => plain(table_name, "DROPPED", None),
            Outcome::Kept => plain(
                table_name,
                "KEPT",
                Some("The source lacks it, and this may be the only copy.".to_owned()),
            ),
        };
        Work::rows(async move {
            let warehouse = &scope.warehouse;
            match Box::pin(warehouse.clone_schemas(&self.clones)).await {
                Err(error)
                    if self.mode == CreateMode::IfNotExists
                        && matches!(
                            error.class(),
                            ErrorClass::SchemaAlreadyExists | ErrorClass::CatalogAlreadyExists
                        )
                        && warehouse
                            .catalog
                            .excerpt(&Part::about(&self.target))
                            .await?
                            .check_namespace(&self.target)
                            .is_ok() =>
                {
                    Ok(Vec::new())
                }
                outcomes => {
                    let views = self.outward_views.iter().cloned();
                    let views = views.map(|(name, what)| plain(name, "READS OUTSIDE", Some(what)));
                    Ok(outcomes?.into_iter().map(row).chain(views).collect())
                }
            }
        })
    }
}
