//! Connections, and `CREATE FOREIGN CATALOG`.

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::{CatalogEntry, ConnectionEntry};
use lakeshift_core::operations::RowStream;
use lakeshift_core::storage::Location;

use crate::error::{ErrorClass, Result};
use crate::exec::{Request, Scope, Time, Work, row};
use crate::plan::Planner;
use crate::sql::{ConnectionStatement, literal};

#[derive(Debug, PartialEq)]
enum ConnectionRequest {
    Create { entry: ConnectionEntry, if_not_exists: bool },
    Drop { name: String, if_exists: bool },
    CreateCatalog { entry: CatalogEntry, connection: String, if_not_exists: bool },
}

row! {
    struct ShownConnection {
        name: String, connection_type: &'static str, options: String, owner: String, created_at: Time, comment: Option<String>,
    }
}

impl Planner<'_> {
    pub(crate) async fn connection_statement(
        &mut self,
        statement: ConnectionStatement,
    ) -> Result<LogicalPlan> {
        let (owner, created_at) = (self.principal().to_owned(), self.scope.warehouse.now());
        self.request(match statement {
            ConnectionStatement::Create { name, if_not_exists, connection, comment } => {
                ConnectionRequest::Create {
                    entry: ConnectionEntry { name, connection, comment, owner, created_at },
                    if_not_exists,
                }
            }
            ConnectionStatement::Drop { name, if_exists } => ConnectionRequest::Drop { name, if_exists },
            ConnectionStatement::CreateCatalog {
                name,
                if_not_exists,
                connection,
                comment,
                managed_location,
            } => {
                let managed_location = managed_location.as_deref().map(Location::parse).transpose()?;
                if let Some(location) = &managed_location {
                    self.scope.warehouse.storage.store(location)?;
                }
                let entry = CatalogEntry { name, managed_location, comment, owner, created_at };
                ConnectionRequest::CreateCatalog { entry, connection, if_not_exists }
            }
            ConnectionStatement::Show(name) => return self.connections(name).await,
        })
    }

    async fn connections(&self, name: Option<String>) -> Result<LogicalPlan> {
        let catalog = &self.scope.warehouse.catalog;
        let entries = match &name {
            Some(name) => vec![catalog.connection(name).await?.0],
            None => catalog.connections().await?,
        };
        let rows =
            entries.into_iter().map(|ConnectionEntry { name, connection, comment, owner, created_at }| {
                let options = Vec::from_iter(
                    connection.options().iter().map(|(key, value)| format!("{key} {}", literal(value))),
                );
                ShownConnection {
                    name,
                    connection_type: connection.kind(),
                    options: options.join(", "),
                    owner,
                    created_at: Time(created_at),
                    comment,
                }
            });
        self.answer("ShowConnections", name.as_deref().unwrap_or("all"), rows)
    }
}

impl Request for ConnectionRequest {
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Create { entry, .. } => ("CreateConnection", entry.name.clone()),
            Self::Drop { name, .. } => ("DropConnection", name.clone()),
            Self::CreateCatalog { entry, connection, .. } => {
                ("CreateForeignCatalog", format!("{} using {connection}", entry.name))
            }
        }
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let (warehouse, exists) =
            (&scope.warehouse, &[ErrorClass::ObjectAlreadyExists, ErrorClass::CatalogAlreadyExists]);
        match self {
            Self::Create { entry, if_not_exists } => {
                Work::allowing(*if_not_exists, exists, warehouse.catalog.create_connection(entry))
            }
            Self::Drop { name, if_exists } => Work::allowing(
                *if_exists,
                &[ErrorClass::ObjectNotFound],
                warehouse.catalog.drop_connection(name),
            ),
            Self::CreateCatalog { entry, connection, if_not_exists } => {
                Work::allowing(*if_not_exists, exists, warehouse.create_foreign_catalog(entry, connection))
            }
        }
    }
}
