//! Storage credentials and external locations.

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::{CredentialEntry, LocationEntry, Part, Securable};
use lakeshift_core::operations::RowStream;
use lakeshift_core::storage::Location;

use crate::error::{ErrorClass, Result};
use crate::exec::{Request, Scope, Time, Work, row};
use crate::plan::Planner;
use crate::sql::{LocationStatement, literal};

#[derive(Debug, PartialEq)]
enum LocationRequest {
    CreateCredential { entry: CredentialEntry, if_not_exists: bool },
    CreateLocation { entry: LocationEntry, if_not_exists: bool },
    SetCredential { location: String, credential: String },
    DropCredential { name: String, if_exists: bool },
    DropLocation { name: String, if_exists: bool, force: bool },
}

row! {
    struct ShownCredential { name: String, options: String, facts: Facts }
    struct ShownLocation { name: String, url: Location, credential_name: String, facts: Facts }
    struct Facts { owner: String, created_at: Time, comment: Option<String> }
}

impl Planner<'_> {
    pub(crate) async fn location_statement(&mut self, statement: LocationStatement) -> Result<LogicalPlan> {
        let (owner, created_at) = (self.principal().to_owned(), self.scope.warehouse.now());
        self.request(match statement {
            LocationStatement::CreateCredential { name, if_not_exists, credential, comment } => {
                let entry = CredentialEntry { name, credential, comment, owner, created_at };
                LocationRequest::CreateCredential { entry, if_not_exists }
            }
            LocationStatement::CreateLocation { name, if_not_exists, url, credential, comment } => {
                let entry = LocationEntry {
                    name,
                    url: Location::parse(&url)?,
                    credential,
                    comment,
                    owner,
                    created_at,
                };
                LocationRequest::CreateLocation { entry, if_not_exists }
            }
            LocationStatement::SetCredential { location, credential } => {
                LocationRequest::SetCredential { location, credential }
            }
            LocationStatement::DropCredential { name, if_exists } => {
                LocationRequest::DropCredential { name, if_exists }
            }
            LocationStatement::DropLocation { name, if_exists, force } => {
                LocationRequest::DropLocation { name, if_exists, force }
            }
            LocationStatement::Credentials(name) => return self.credentials(name).await,
            LocationStatement::Locations(name) => return self.locations(name).await,
        })
    }

    async fn credentials(&self, name: Option<String>) -> Result<LogicalPlan> {
        let entries = self.scope.warehouse.catalog.credentials(name.as_deref()).await?;
        let rows =
            entries.into_iter().map(|CredentialEntry { name, credential, comment, owner, created_at }| {
                let options = Vec::from_iter(
                    credential.options().map(|(key, value)| format!("{key} {}", literal(value))),
                );
                ShownCredential {
                    name,
                    options: options.join(", "),
                    facts: Facts { owner, created_at: Time(created_at), comment },
                }
            });
        self.answer("ShowStorageCredentials", name.as_deref().unwrap_or("all"), rows)
    }

    async fn locations(&self, name: Option<String>) -> Result<LogicalPlan> {
        let directory = self.excerpt(Part::Locations).await?;
        let shown = |entry: &&LocationEntry| {
            directory.shows(self.principal(), &Securable::Location(entry.name.clone()))
        };
        let entries = match &name {
            Some(name) => vec![directory.location(name)?],
            None => directory.locations.iter().filter(shown).collect(),
        };
        let rows = entries.into_iter().cloned().map(
            |LocationEntry { name, url, credential, comment, owner, created_at }| ShownLocation {
                name,
                url,
                credential_name: credential,
                facts: Facts { owner, created_at: Time(created_at), comment },
            },
        );
        self.answer("ShowExternalLocations", name.as_deref().unwrap_or("all"), rows)
    }
}

impl Request for LocationRequest {
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::CreateCredential { entry, .. } => ("CreateStorageCredential", entry.name.clone()),
            Self::CreateLocation { entry, .. } => {
                ("CreateExternalLocation", format!("{} at {}", entry.name, entry.url))
            }
            Self::SetCredential { location, credential } => {
                ("SetStorageCredential", format!("{location} to {credential}"))
            }
            Self::DropCredential { name, .. } => ("DropStorageCredential", name.clone()),
            Self::DropLocation { name, .. } => ("DropExternalLocation", name.clone()),
        }
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let (catalog, exists, absent) =
            (&scope.warehouse.catalog, &[ErrorClass::ObjectAlreadyExists], &[ErrorClass::ObjectNotFound]);
        match self {
            Self::CreateCredential { entry, if_not_exists } => {
                Work::allowing(*if_not_exists, exists, catalog.create_credential(entry))
            }
            Self::CreateLocation { entry, if_not_exists } => {
                Work::allowing(*if_not_exists, exists, catalog.create_location(entry))
            }
            Self::SetCredential { location, credential } => {
                Work::done(catalog.set_location_credential(location, credential))
            }
            Self::DropCredential { name, if_exists } => {
                Work::allowing(*if_exists, absent, catalog.drop_credential(name))
            }
            Self::DropLocation { name, if_exists, force } => {
                Work::allowing(*if_exists, absent, catalog.drop_location(name, *force))
            }
        }
    }

    fn keeps_names(&self) -> bool {
        true
    }
}
