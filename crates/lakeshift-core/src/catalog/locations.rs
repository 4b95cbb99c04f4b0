//! Storage credentials, and the external locations that use them.

use super::database::Row;
use super::session::Session;
use super::{Catalog, Excerpt, Nearby, Securable, name, quote};
use crate::clock::Millis;
use crate::error::{Error, Result, bail, error};
use crate::storage::{Credential, Location, Route, Routes};

#[derive(Clone, Debug, PartialEq)]
pub struct CredentialEntry {
    pub name: String,
    pub credential: Credential,
    pub comment: Option<String>,
    pub owner: String,
    pub created_at: Millis,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LocationEntry {
    pub name: String,
    pub url: Location,
    pub credential: String,
    pub comment: Option<String>,
    pub owner: String,
    pub created_at: Millis,
}

impl Catalog {
    pub async fn create_credential(&self, entry: &CredentialEntry) -> Result<()> {
        let CredentialEntry { name, credential, comment, owner, created_at } = entry;
        name::check_new(name)?;
        let options =
            serde_json::to_string(credential).map_err(|e| error!(Internal, "Cannot encode JSON: {e}."))?;
        let insert = "INSERT INTO storage_credentials VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
        match self.change(insert, &[name, &options, comment, owner, created_at]).await? {
            0 => Err(exists("storage credential", name)),
            _ => Ok(()),
        }
    }

    pub async fn drop_credential(&self, name: &str) -> Result<()> {
        let mut session = self.write().await?;
        if let Some(user) = session.locations().await?.iter().find(|location| location.credential == name) {
            bail!(
                ObjectInUse,
                "The external location {} uses the storage credential {}. Drop that first, or give it another.",
                quote(&user.name),
                quote(name)
            );
        }
        if let Some(user) =
            session.connections().await?.iter().find(|known| known.connection.credential() == Some(name))
        {
            bail!(
                ObjectInUse,
                "The connection {} uses the storage credential {}. Drop that first.",
                quote(&user.name),
                quote(name)
            );
        }
        if session.execute("DELETE FROM storage_credentials WHERE name = $1", &[&name]).await? == 0 {
            return Err(credential_not_found(name));
        }
        session.commit().await
    }

    pub async fn create_location(&self, entry: &LocationEntry) -> Result<()> {
        let LocationEntry { name, url, credential, comment, owner, created_at } = entry;
        name::check_new(name)?;
        // Such a location would match no path that was meant, and leave those to the environment's credential.
        if url.origin().contains(char::is_whitespace)
            || url.key().contains('*')
            || url.key().ends_with(char::is_whitespace)
        {
            bail!(
                InvalidLocation,
                "{:?} has a wildcard or a stray space. Give the URL of a bucket or a folder.",
                url.to_string()
            );
        }
        let mut session = self.write().await?;
        let known = session.locations().await?;
        if known.iter().any(|known| known.name == *name) {
            return Err(exists("external location", name));
        }
        session.credential(credential).await?.check_serves(url)?;
        if let Some(twin) = known.iter().find(|known| known.url == *url) {
            bail!(
                LocationOverlap,
                "{url} is the external location {} already. To change its credential, use ALTER EXTERNAL LOCATION.",
                quote(&twin.name)
            );
        }
        // A listing of a table has one credential.
        session.check_no_table_near(url, |table, url| url.below(table).is_some()).await?;
        let insert = "INSERT INTO external_locations VALUES ($1, $2, $3, $4, $5, $6)";
        session.execute(insert, &[name, &url.typed_url(), credential, comment, owner, created_at]).await?;
        session.commit().await
    }

    pub async fn set_location_credential(&self, name: &str, credential: &str) -> Result<()> {
        let mut session = self.write().await?;
        let url = session.location(name).await?.url;
        session.credential(credential).await?.check_serves(&url)?;
        session
            .execute("UPDATE external_locations SET credential = $2 WHERE name = $1", &[&name, &credential])
            .await?;
        session.commit().await
    }

    /// Without `force`, no table and no managed location may depend on it.
    pub async fn drop_location(&self, name: &str, force: bool) -> Result<()> {
        if !force {
            let url = self.read().await?.location(name).await?.url;
            self.nearby(&url).await?.check_unused(name)?;
        }
        let mut session = self.write().await?;
        if session.execute("DELETE FROM external_locations WHERE name = $1", &[&name]).await? == 0 {
            return Err(location_not_found(name));
        }
        session.forget_securable(&Securable::Location(name.to_owned())).await?;
        session.commit().await
    }

    /// Without an external location, or for the administrator, this is one small query.
    pub(crate) async fn routes(&self, who: &str) -> Result<Routes> {
        let select = "SELECT external_locations.name, url, options FROM external_locations \
             JOIN storage_credentials ON storage_credentials.name = credential";
        let route = |_: &Self, row: &Row| {
            Ok(Route {
                name: row.text("name")?,
                url: Location::from_url(&row.text("url")?)?,
                credential: options(row)?,
            })
        };
        let all = self.read().await?.select(select, &[], route).await?;
        Ok(Routes { guard: self.guard(who, &all).await?, all })
    }

    /// The one with this name, or all in the order of their names.
    pub async fn credentials(&self, name: Option<&str>) -> Result<Vec<CredentialEntry>> {
        let mut credentials = self.read().await?.credentials().await?;
        credentials.retain(|known| name.is_none_or(|name| known.name == name));
        match name {
            Some(name) if credentials.is_empty() => Err(credential_not_found(name)),
            _ => Ok(credentials),
        }
    }
}

impl Session<'_> {
    pub async fn credentials(&mut self) -> Result<Vec<CredentialEntry>> {
        let entry = |_: &Catalog, row: &Row| {
            Ok(CredentialEntry {
                name: row.text("name")?,
                credential: options(row)?,
                comment: row.optional_text("comment")?,
                owner: row.text("owner")?,
                created_at: row.number("created_at")?,
            })
        };
        let mut credentials = self.select("SELECT * FROM storage_credentials", &[], entry).await?;
        credentials.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(credentials)
    }

    pub async fn locations(&mut self) -> Result<Vec<LocationEntry>> {
        let entry = |_: &Catalog, row: &Row| {
            Ok(LocationEntry {
                name: row.text("name")?,
                url: Location::from_url(&row.text("url")?)?,
                credential: row.text("credential")?,
                comment: row.optional_text("comment")?,
                owner: row.text("owner")?,
                created_at: row.number("created_at")?,
            })
        };
        let mut locations = self.select("SELECT * FROM external_locations", &[], entry).await?;
        locations.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(locations)
    }

    pub async fn location(&mut self, name: &str) -> Result<LocationEntry> {
        self.locations()
            .await?
            .into_iter()
            .find(|known| known.name == name)
            .ok_or_else(|| location_not_found(name))
    }

    pub async fn credential(&mut self, name: &str) -> Result<Credential> {
        let found = self.credentials().await?.into_iter().find(|known| known.name == name);
        found.map(|entry| entry.credential).ok_or_else(|| credential_not_found(name))
    }
}

impl Excerpt {
    pub fn location(&self, name: &str) -> Result<&LocationEntry> {
        self.locations.iter().find(|known| known.name == name).ok_or_else(|| location_not_found(name))
    }
}

impl Nearby {
    /// The external location whose credential serves `path`.
    pub(super) fn location_at(&self, path: &Location) -> Option<&LocationEntry> {
        self.locations
            .iter()
            .filter(|known| known.url.contains(path))
            .max_by_key(|known| known.url.key().len())
    }

    /// The path is that of the external location `name`.
    fn check_unused(&self, name: &str) -> Result<()> {
        let tables = self.tables.iter().map(|table| (Securable::from(table), Some(&table.location)));
        let schemas = self
            .schemas
            .iter()
            .map(|one| (Securable::Schema(one.name.clone()), one.managed_location.as_ref()));
        let catalogs = self
            .catalogs
            .iter()
            .map(|one| (Securable::Catalog(one.name.clone()), one.managed_location.as_ref()));
        let is_served = |place: &Location| self.location_at(place).is_some_and(|found| found.name == name);
        match tables.chain(schemas).chain(catalogs).find(|(_, place)| place.is_some_and(is_served)) {
            Some((user, _)) => bail!(
                ObjectInUse,
                "{user} lies in the external location {}, and would lose its credential. Drop that first, or add FORCE.",
                quote(name)
            ),
            None => Ok(()),
        }
    }
}

pub(super) fn options<T: serde::de::DeserializeOwned>(row: &Row) -> Result<T> {
    serde_json::from_str(&row.text("options")?).map_err(|e| {
        error!(
            Catalog,
            "The options of a storage credential or a connection cannot be read: {e}. Upgrade lakeshift."
        )
    })
}

pub(super) fn exists(kind: &str, name: &str) -> Error {
    error!(ObjectAlreadyExists, "The {kind} {} exists already. Add IF NOT EXISTS to allow that.", quote(name))
}

fn credential_not_found(name: &str) -> Error {
    error!(
        ObjectNotFound,
        "There is no storage credential {}. SHOW STORAGE CREDENTIALS lists them.",
        quote(name)
    )
}

fn location_not_found(name: &str) -> Error {
    error!(
        ObjectNotFound,
        "There is no external location {}. SHOW EXTERNAL LOCATIONS lists them.",
        quote(name)
    )
}
