//! Where one principal may use the credential of an external location. The storage asks this for each file.
//!
//! In a table's folder, the rights on that table decide. Anywhere else it takes `READ FILES` or `WRITE FILES`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::nearby::Rows;
use super::{
    Catalog, Part, Privilege, Right, Securable, TableKind, is_managed_folder, quote, same_principal,
};
use crate::delta::log::marker_folder;
use crate::error::{Refusal, Result, error};
use crate::storage::{Guard, Location, Route, Use};

#[derive(Debug)]
struct Permits {
    who: String,
    /// For a file, the nearest folder above it decides.
    folders: HashMap<Location, Permit>,
    /// Where a table of the principal's may get a new folder at any time.
    managed_roots: HashSet<Location>,
}

#[derive(Clone, Debug)]
struct Permit {
    reads: bool,
    writes: bool,
    of: Securable,
}

impl Catalog {
    /// `None` for the administrator, and without routes.
    ///
    /// A log can name any file, and the storage cannot wait for the catalog when it asks about one. So this reads every
    /// table that has a folder on one of the routes, or may get one there.
    pub async fn guard(&self, who: &str, routes: &[Route]) -> Result<Option<Arc<dyn Guard>>> {
        if routes.is_empty() || same_principal(who, &self.administrator) {
            return Ok(None);
        }
        let urls = Vec::from_iter(routes.iter().map(|route| route.url.clone()));
        let is_on_route = |root: &Location| urls.iter().any(|url| url.overlaps(root));
        let (mut session, mut homes) = (self.read().await?, Vec::new());
        for catalog in session.catalogs().await? {
            if is_on_route(&catalog.managed_location.unwrap_or_else(|| self.managed_root())) {
                homes.push(Part::CatalogMembers(catalog.name));
            }
        }
        for schema in session.schemas_with_location().await? {
            if schema.managed_location.as_ref().is_some_and(is_on_route) {
                homes.push(Part::Members(schema.name));
            }
        }
        let rows = session.rows_near(&urls, homes).await?;
        Ok(Some(Arc::new(Permits::new(who, &rows))))
    }
}

impl Permits {
    fn new(who: &str, Rows { excerpt, dropped, moves, own_files: _ }: &Rows) -> Self {
        let has = |privilege, on: &Securable| excerpt.require(who, Right::Privilege(privilege), on).is_ok();
        let (mut folders, mut homes) = (HashMap::new(), Vec::new());
        for location in &excerpt.locations {
            let of = Securable::Location(location.name.clone());
            let (reads, writes) = (has(Privilege::ReadFiles, &of), has(Privilege::WriteFiles, &of));
            folders.insert(location.url.clone(), Permit { reads, writes, of });
        }
        let dropped = dropped.iter().filter(|table| table.kind == TableKind::Managed);
        let tables =
            dropped.map(|table| (table, true)).chain(excerpt.tables.iter().map(|table| (table, false)));
        let mut current = Vec::new();
        for (table, is_dropped) in tables {
            let of = Securable::from(table);
            let writes =
                if is_dropped { same_principal(&table.owner, who) } else { has(Privilege::Modify, &of) };
            let permit = Permit { reads: writes || (!is_dropped && has(Privilege::Select, &of)), writes, of };
            for moved in moves.iter().filter(|moved| moved.table_id == table.id) {
                folders
                    .extend([&moved.source, &moved.destination].map(|root| (root.clone(), permit.clone())));
            }
            homes.extend(writes.then(|| Securable::Schema(table.name.schema.clone())));
            current.push((table.location.clone(), permit));
        }
        // A location that one table has left may be another's now.
        folders.extend(current);
        let read_only =
            folders.iter().filter(|(_, permit)| permit.reads && matches!(permit.of, Securable::Table { .. }));
        let markers =
            read_only.map(|(root, permit)| (marker_folder(root), Permit { writes: true, ..permit.clone() }));
        folders.extend(Vec::from_iter(markers));

        let schemas = excerpt.schemas.iter().map(|schema| Securable::Schema(schema.name.clone()));
        homes.extend(schemas.filter(|schema| has(Privilege::CreateTable, schema)));
        let catalogs = excerpt.catalogs.iter().map(|catalog| Securable::Catalog(catalog.name.clone()));
        homes.extend(catalogs.filter(|catalog| has(Privilege::CreateSchema, catalog)));
        let managed_roots = homes.iter().map(|home| excerpt.managed_location(home).clone()).collect();
        Self { who: who.to_owned(), folders, managed_roots }
    }
}

impl Guard for Permits {
    fn check(&self, route: &Route, file: &Location, usage: Use) -> Result<()> {
        let mut on = &Securable::Location(route.name.clone());
        for place in std::iter::once(file.clone())
            .chain(file.ancestors())
            .take_while(|place| route.url.contains(place))
        {
            match self.folders.get(&place) {
                Some(permit) if if usage == Use::Read { permit.reads } else { permit.writes } => {
                    return Ok(());
                }
                Some(permit) => {
                    on = &permit.of;
                    break;
                }
                None if is_managed_folder(place.name()) && self.managed_roots.contains(&place.parent()) => {
                    return Ok(());
                }
                None => {}
            }
        }
        let privilege = match (on, usage) {
            (Securable::Location(_), Use::Read) => Privilege::ReadFiles,
            (Securable::Location(_), Use::Write) => Privilege::WriteFiles,
            (_, Use::Read) => Privilege::Select,
            (_, Use::Write) => Privilege::Modify,
        };
        let (who, privilege) = (&self.who, privilege.name());
        let refusal = error!(
            PermissionDenied,
            "{who} lacks {privilege} on {on}, where {file} lies. Its owner can run: GRANT {privilege} ON {on} TO {}.",
            quote(who)
        );
        Err(refusal.refused(Refusal::Denied))
    }
}
