//! Who may do what. These are the rules; `plan::access` says which of them each statement needs.

use super::{EVERYONE, Excerpt, Grant, Nearby, Privilege, Securable, TableKind, quote};
use crate::error::{Error, ErrorClass, Result, bail};
use crate::storage::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Privilege(Privilege),
    /// The owner of a catalog or a schema counts as the owner of all that is in it.
    Ownership,
}

/// Principals ignore case.
pub fn same_principal(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

pub fn check_principal(name: &str) -> Result<()> {
    if name.is_empty() || name.trim() != name || name.chars().count() > 255 || name.contains(char::is_control)
    {
        bail!(
            InvalidArgument,
            "{name:?} is no principal's name. One has 1 to 255 characters, no control character and no space at either end."
        );
    }
    Ok(())
}

impl Excerpt {
    pub fn owns(&self, who: &str, securable: &Securable) -> bool {
        let mut owners = securable.lineage().filter_map(|level| self.owner(&level));
        same_principal(who, &self.administrator)
            || owners.any(|owner| same_principal(owner, who) || same_principal(owner, EVERYONE))
    }

    /// Refuses unless `who` has `right`, and may use the catalog and the schema that `securable` is or is in.
    pub fn require(&self, who: &str, right: Right, securable: &Securable) -> Result<()> {
        let Some((missing, on)) = self.first_missing(who, right, securable) else { return Ok(()) };
        let owner = on.lineage().find_map(|level| self.owner(&level)).unwrap_or(&self.administrator);
        match missing {
            Right::Privilege(privilege) => {
                let privilege = privilege.name();
                bail!(
                    PermissionDenied,
                    "{who} lacks {privilege} on {on}. {owner} can run: GRANT {privilege} ON {on} TO {}.",
                    quote(who)
                )
            }
            Right::Ownership => {
                bail!(PermissionDenied, "Only the owner of {on} may do this. That is {owner}, not {who}.")
            }
        }
    }

    /// Whether lists show `securable` to `who`.
    pub fn shows(&self, who: &str, securable: &Securable) -> bool {
        let any_of: &[_] = match securable {
            Securable::Catalog(_) => &[Privilege::UseCatalog],
            Securable::Schema(_) => &[Privilege::UseSchema],
            Securable::Table { .. } => &[Privilege::Select, Privilege::Modify],
            Securable::Location(_) => &[Privilege::ReadFiles, Privilege::WriteFiles],
        };
        any_of
            .iter()
            .any(|privilege| self.first_missing(who, Right::Privilege(*privilege), securable).is_none())
    }

    /// Adds a name to the error of an unknown table or schema, from among those that `who` may see.
    pub fn suggest(&self, who: &str, mut error: Error) -> Error {
        let Some(typed) = error.unknown_name.take() else { return error };
        let known: Vec<Securable> = match error.class() {
            ErrorClass::SchemaNotFound => {
                self.schemas.iter().map(|schema| Securable::Schema(schema.name.clone())).collect()
            }
            _ => {
                let tables = self.tables.iter().map(Securable::from);
                tables.chain(self.views.iter().map(Securable::from)).collect()
            }
        };
        error.suggest(&typed, known.iter().filter(|known| self.shows(who, known)).map(Securable::name))
    }

    /// The grants that bear on `securable`, each with the level that it was made at. Only an owner sees other people's.
    pub fn grants_shown(&self, who: &str, securable: &Securable) -> Vec<(&Grant, Securable)> {
        let owns = self.owns(who, securable);
        let shown = |grant: &&Grant| {
            grant.privilege.applies_to(securable)
                && (owns || grant.principal == EVERYONE || same_principal(&grant.principal, who))
        };
        let levels: Vec<_> = securable.lineage().map(|level| (level.key(), level)).collect();
        let level = |grant: &Grant| {
            levels.iter().find(|(key, _)| *key == grant.securable).map(|(_, level)| level.clone())
        };
        self.grants.iter().filter(shown).filter_map(|grant| Some((grant, level(grant)?))).collect()
    }

    /// The first of the rights that it takes, from the catalog down, that `who` lacks.
    fn first_missing(&self, who: &str, right: Right, securable: &Securable) -> Option<(Right, Securable)> {
        let mut needed = vec![(right, securable.clone())];
        needed.extend(securable.lineage().filter_map(|level| match level {
            Securable::Catalog(_) => Some((Right::Privilege(Privilege::UseCatalog), level)),
            Securable::Schema(_) => Some((Right::Privilege(Privilege::UseSchema), level)),
            Securable::Table { .. } | Securable::Location(_) => None,
        }));
        needed.into_iter().rev().find(|(right, on)| match right {
            _ if self.owns(who, on) => false,
            Right::Ownership => true,
            Right::Privilege(privilege) => !self.is_granted(who, *privilege, on),
        })
    }

    fn is_granted(&self, who: &str, privilege: Privilege, securable: &Securable) -> bool {
        let (keys, who): (Vec<_>, _) =
            (securable.lineage().map(|level| level.key()).collect(), who.to_lowercase());
        self.grants.iter().any(|grant| {
            (grant.principal == who || grant.principal == EVERYONE)
                && [privilege, Privilege::All].contains(&grant.privilege)
                && keys.contains(&grant.securable)
        })
    }
}

impl Nearby {
    /// The rule for a path. Where it touches a table, it takes `right` on that table; with `None`, it may touch none.
    /// The rest of managed storage and the catalog's own files are the administrator's. Any other path takes
    /// `files` on the external location that it lies in, if there is one.
    pub fn require_path(&self, who: &str, right: Option<Right>, files: &[Privilege]) -> Result<()> {
        let path = &self.path;
        if same_principal(who, &self.administrator) {
            return Ok(());
        }
        let refuse = |what: &str| -> Result<()> {
            bail!(
                PermissionDenied,
                "{path} is, holds or lies in {what}. Only the administrator, {}, may use that path.",
                self.administrator
            )
        };
        let mut within_a_table = false;
        let dropped = self.rows.dropped.iter().map(|table| (table, true));
        for (table, is_dropped) in self.tables.iter().map(|table| (table, false)).chain(dropped) {
            let moves = self.rows.moves.iter().filter(|moved| moved.table_id == table.id);
            // The files of a dropped external table are governed no longer.
            let current = Some(&table.location).filter(|_| !is_dropped || table.kind == TableKind::Managed);
            let earlier = moves
                .flat_map(|moved| [&moved.source, &moved.destination])
                .filter(|root| **root != table.location);
            for root in earlier.chain(current).filter(|root| root.may_overlap(path)) {
                match right.filter(|_| !is_dropped) {
                    Some(right) => self.require(who, right, &table.into())?,
                    None => refuse("the storage of a table")?,
                }
                within_a_table |= root.contains(path);
            }
        }
        if !within_a_table && self.own_storage().any(|root| root.may_overlap(path)) {
            return refuse("the warehouse's own storage");
        }
        if within_a_table { Ok(()) } else { self.require_files(who, files) }
    }

    /// The rule for looking into a folder. It may hold tables and managed storage, but may not lie in them.
    pub fn require_search(&self, who: &str) -> Result<()> {
        let folder = &self.path;
        if same_principal(who, &self.administrator) {
            return Ok(());
        }
        let left = self.rows.moves.iter().map(|moved| &moved.source);
        let mut roots = self.tables.iter().map(|table| &table.location).chain(left);
        if roots.any(|root| folder.below(root).is_some())
            || self.own_storage().any(|root| root.contains(folder))
        {
            return self.require_path(who, None, &[]);
        }
        Ok(())
    }

    /// For a path that a statement names. It may reach into the external locations below it too.
    pub fn require_files(&self, who: &str, privileges: &[Privilege]) -> Result<()> {
        let below = self.locations.iter().filter(|location| self.path.contains(&location.url));
        for location in self.location_at(&self.path).into_iter().chain(below) {
            let on = Securable::Location(location.name.clone());
            privileges
                .iter()
                .try_for_each(|privilege| self.require(who, Right::Privilege(*privilege), &on))?;
        }
        Ok(())
    }

    /// Whether a table that `who` may not use is at the path, or has moved away from there.
    pub(crate) fn hides_table(&self, who: &str) -> bool {
        !same_principal(who, &self.administrator)
            && self.last_table().is_some_and(|table| !self.shows(who, &table.into()))
    }

    /// Managed storage, and the catalog's files.
    fn own_storage(&self) -> impl Iterator<Item = &Location> {
        let catalogs = self.catalogs.iter().filter_map(|catalog| catalog.managed_location.as_ref());
        let schemas = self.schemas.iter().filter_map(|schema| schema.managed_location.as_ref());
        catalogs.chain(schemas).chain([&self.storage_root]).chain(&self.rows.own_files)
    }
}
