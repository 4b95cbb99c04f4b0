//! What catalogs, schemas, tables, views and external locations have in common: an owner, grants and predictive optimization.

use std::fmt;

use super::session::{Parameter, Session};
use super::{Catalog, Excerpt, SchemaName, TableEntry, TableName, catalog_not_found, quote};
use crate::error::Result;

/// The principal that stands for everybody.
pub const EVERYONE: &str = "account users";

#[derive(Clone, Debug, PartialEq)]
pub enum Securable {
    Catalog(String),
    Schema(SchemaName),
    /// A table or a view. Its grants go with its id, through a rename, a move and a `REPLACE`.
    Table {
        id: String,
        name: TableName,
        is_view: bool,
    },
    /// An external location.
    Location(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privilege {
    All,
    CreateSchema,
    CreateTable,
    Modify,
    ReadFiles,
    Select,
    UseCatalog,
    UseSchema,
    WriteFiles,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    /// A [`Securable::key`].
    pub securable: String,
    /// In lower case.
    pub principal: String,
    pub privilege: Privilege,
}

impl Privilege {
    pub const EACH: [Self; 9] = [
        Self::All,
        Self::CreateSchema,
        Self::CreateTable,
        Self::Modify,
        Self::ReadFiles,
        Self::Select,
        Self::UseCatalog,
        Self::UseSchema,
        Self::WriteFiles,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::All => "ALL PRIVILEGES",
            Self::CreateSchema => "CREATE SCHEMA",
            Self::CreateTable => "CREATE TABLE",
            Self::Modify => "MODIFY",
            Self::ReadFiles => "READ FILES",
            Self::Select => "SELECT",
            Self::UseCatalog => "USE CATALOG",
            Self::UseSchema => "USE SCHEMA",
            Self::WriteFiles => "WRITE FILES",
        }
    }

    /// Whether it means anything for `securable`, or for what that may hold.
    pub fn applies_to(self, securable: &Securable) -> bool {
        let is_for_files = matches!(self, Self::ReadFiles | Self::WriteFiles);
        match securable {
            Securable::Location(_) => is_for_files || self == Self::All,
            _ if is_for_files => false,
            Securable::Catalog(_) => true,
            Securable::Schema(_) => !matches!(self, Self::CreateSchema | Self::UseCatalog),
            Securable::Table { is_view, .. } => {
                matches!(self, Self::All | Self::Select) || (self == Self::Modify && !is_view)
            }
        }
    }
}

impl Securable {
    /// It is stored. No part of a name holds a period.
    pub fn key(&self) -> String {
        match self {
            Self::Catalog(name) => format!("catalog:{name}"),
            Self::Schema(name) => format!("schema:{}.{}", name.catalog, name.schema),
            Self::Table { id, .. } => format!("table:{id}"),
            Self::Location(name) => format!("location:{name}"),
        }
    }

    /// Itself, and then what it inherits from.
    pub fn lineage(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), |securable| match securable {
            Self::Catalog(_) | Self::Location(_) => None,
            Self::Schema(name) => Some(Self::Catalog(name.catalog.clone())),
            Self::Table { name, .. } => Some(Self::Schema(name.schema.clone())),
        })
    }

    /// Takes whether predictive optimization is on for it, and where that was decided.
    pub fn describe_optimization(&self, setting: Option<(bool, Self)>) -> String {
        let word = |enabled| if enabled { "ENABLE" } else { "DISABLE" };
        match setting {
            Some((enabled, level)) if level != *self => format!("{} (inherited from {level})", word(enabled)),
            setting => word(setting.is_some_and(|(enabled, _)| enabled)).to_owned(),
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Catalog(_) => "CATALOG",
            Self::Schema(_) => "SCHEMA",
            Self::Table { is_view: false, .. } => "TABLE",
            Self::Table { is_view: true, .. } => "VIEW",
            Self::Location(_) => "EXTERNAL LOCATION",
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Catalog(name) | Self::Location(name) => quote(name),
            Self::Schema(name) => name.to_string(),
            Self::Table { name, .. } => name.to_string(),
        }
    }
}

/// As `GRANT` takes it.
impl fmt::Display for Securable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.name())
    }
}

impl From<&TableEntry> for Securable {
    fn from(table: &TableEntry) -> Self {
        Self::Table { id: table.id.clone(), name: table.name.clone(), is_view: false }
    }
}

impl Catalog {
    pub async fn grant(&self, on: &Securable, principal: &str, privileges: &[Privilege]) -> Result<()> {
        let mut session = self.write_about(on).await?;
        for privilege in privileges {
            let insert = "INSERT INTO grants VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            session.execute(insert, &[&on.key(), &principal.to_lowercase(), &privilege.name()]).await?;
        }
        session.commit().await
    }

    /// Revoking all privileges also takes those that were granted one by one.
    pub async fn revoke(&self, on: &Securable, principal: &str, privileges: &[Privilege]) -> Result<()> {
        let mut session = self.write_about(on).await?;
        for privilege in if privileges.contains(&Privilege::All) { &Privilege::EACH[..] } else { privileges }
        {
            let delete = "DELETE FROM grants WHERE securable = $1 AND principal = $2 AND privilege = $3";
            session.execute(delete, &[&on.key(), &principal.to_lowercase(), &privilege.name()]).await?;
        }
        session.commit().await
    }

    pub async fn set_owner(&self, of: &Securable, owner: &str) -> Result<()> {
        let mut session = self.write_about(of).await?;
        session.set_owner(of, owner).await?;
        session.commit().await
    }

    /// For each pair, gives the second the owner and the grants of the first.
    pub(crate) async fn copy_rights(&self, source: &Excerpt, pairs: &[(Securable, Securable)]) -> Result<()> {
        let mut session = self.write().await?;
        for (from, to) in pairs {
            session.copy_rights(source, from, to).await?;
        }
        session.commit().await
    }

    /// Whether predictive optimization is on, and where that was decided. Nowhere means off.
    pub async fn optimization(&self, of: &Securable) -> Result<Option<(bool, Securable)>> {
        self.read().await?.optimization(of).await
    }

    /// `None` inherits.
    pub async fn set_optimization(&self, of: &Securable, enabled: Option<bool>) -> Result<()> {
        let mut session = self.write_about(of).await?;
        session.set_optimization(of, enabled).await?;
        session.commit().await
    }

    /// A transaction in which a catalog or a schema is known to exist. An id is never used twice, but a name is.
    async fn write_about(&self, securable: &Securable) -> Result<Session<'_>> {
        let mut session = self.write().await?;
        match securable {
            Securable::Catalog(name) if session.catalogs().await?.iter().all(|known| known.name != *name) => {
                return Err(catalog_not_found(name));
            }
            Securable::Schema(name) => _ = session.schema(name).await?,
            Securable::Location(name) => _ = session.location(name).await?,
            Securable::Catalog(_) | Securable::Table { .. } => {}
        }
        Ok(session)
    }
}

impl Session<'_> {
    async fn set_owner(&mut self, of: &Securable, owner: &str) -> Result<()> {
        let update = match of {
            Securable::Catalog(_) => "UPDATE catalogs SET owner = $2 WHERE catalog_name = $1",
            Securable::Schema(_) => {
                "UPDATE schemas SET owner = $3 WHERE catalog_name = $1 AND schema_name = $2"
            }
            Securable::Table { is_view: false, .. } => "UPDATE tables SET owner = $2 WHERE id = $1",
            Securable::Table { is_view: true, .. } => "UPDATE views SET owner = $2 WHERE id = $1",
            Securable::Location(_) => "UPDATE external_locations SET owner = $2 WHERE name = $1",
        };
        let key: &dyn Parameter = match of {
            Securable::Catalog(key) | Securable::Location(key) | Securable::Table { id: key, .. } => key,
            Securable::Schema(name) => name,
        };
        self.execute(update, &[key, &owner]).await.map(drop)
    }

    /// Gives `to` the owner and the grants that `from` has in `source`, in place of its own.
    pub(super) async fn copy_rights(
        &mut self,
        source: &Excerpt,
        from: &Securable,
        to: &Securable,
    ) -> Result<()> {
        let (Some(owner), key) = (source.owner(from), from.key()) else { return Ok(()) };
        self.set_owner(to, owner).await?;
        self.execute("DELETE FROM grants WHERE securable = $1", &[&to.key()]).await?;
        for Grant { principal, privilege, .. } in source.grants.iter().filter(|grant| grant.securable == key)
        {
            self.execute(
                "INSERT INTO grants VALUES ($1, $2, $3)",
                &[&to.key(), principal, &privilege.name()],
            )
            .await?;
        }
        Ok(())
    }

    async fn optimization(&mut self, of: &Securable) -> Result<Option<(bool, Securable)>> {
        for level in of.lineage() {
            let select = "SELECT setting FROM predictive_optimization WHERE securable = $1";
            if let Some(row) = self.one(select, &[&level.key()]).await? {
                return Ok(Some((row.text("setting")? == "ENABLE", level)));
            }
        }
        Ok(None)
    }

    async fn set_optimization(&mut self, of: &Securable, enabled: Option<bool>) -> Result<()> {
        self.execute("DELETE FROM predictive_optimization WHERE securable = $1", &[&of.key()]).await?;
        if let Some(enabled) = enabled {
            let insert = "INSERT INTO predictive_optimization VALUES ($1, $2)";
            self.execute(insert, &[&of.key(), &if enabled { "ENABLE" } else { "DISABLE" }]).await?;
        }
        Ok(())
    }

    /// A conversion turns predictive optimization on, unless somebody has decided about it at some level.
    pub(crate) async fn enable_optimization_by_default(&mut self, table: &TableEntry) -> Result<()> {
        if self.optimization(&table.into()).await?.is_some() {
            return Ok(());
        }
        self.set_optimization(&table.into(), Some(true)).await
    }

    /// Otherwise a new schema or catalog of the same name would start with the old one's grants.
    pub(crate) async fn forget_securable(&mut self, securable: &Securable) -> Result<()> {
        self.execute("DELETE FROM grants WHERE securable = $1", &[&securable.key()]).await?;
        self.set_optimization(securable, None).await
    }
}
