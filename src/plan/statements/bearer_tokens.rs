//! The bearer tokens of the server.

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::{TokenEntry, holds_token, quote};
use lakeshift_core::operations::RowStream;

use crate::error::{ErrorClass, Result, bail};
use crate::exec::{Request, Scope, Time, Work, row};
use crate::plan::Planner;
use crate::sql::TokenStatement;

/// A token is made only when the request runs, so no plan holds one.
#[derive(Debug, PartialEq)]
enum TokenRequest {
    Create(TokenEntry),
    Drop { name: String, if_exists: bool },
}

row! {
    struct Created { name: String, principal: String, token: String, expires_at: Option<Time> }
    struct Shown { name: String, principal: String, created_at: Time, expires_at: Option<Time>, comment: Option<String> }
}

impl Planner<'_> {
    pub(crate) async fn token_statement(&mut self, statement: TokenStatement) -> Result<LogicalPlan> {
        match statement {
            TokenStatement::Create { name, principal, lifetime, comment } => {
                let created_at = self.scope.warehouse.now();
                let expires_at = lifetime.map(|lifetime| created_at + lifetime);
                self.request(TokenRequest::Create(TokenEntry {
                    name,
                    principal,
                    comment,
                    created_at,
                    expires_at,
                }))
            }
            // `IF EXISTS` would pass over it, and leave a leaked token working.
            TokenStatement::Drop { name, .. } if holds_token(&name) => {
                let advice = match self.scope.warehouse.catalog.find_token(&name).await? {
                    Some(entry) => format!("To revoke it, run DROP TOKEN {}", quote(&entry.name)),
                    None => "This catalog does not know it".to_owned(),
                };
                bail!(InvalidArgument, "That is a token, and not a token's name. {advice}.")
            }
            TokenStatement::Drop { name, if_exists } => self.request(TokenRequest::Drop { name, if_exists }),
            TokenStatement::Show => {
                let shown = |TokenEntry { name, principal, comment, created_at, expires_at }| Shown {
                    name,
                    principal,
                    created_at: Time(created_at),
                    expires_at: expires_at.map(Time),
                    comment,
                };
                let tokens = self.scope.warehouse.catalog.tokens().await?;
                self.answer("ShowTokens", "all", tokens.into_iter().map(shown))
            }
        }
    }
}

impl Request for TokenRequest {
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Create(entry) => ("CreateToken", format!("{} for {}", entry.name, entry.principal)),
            Self::Drop { name, .. } => ("DropToken", name.clone()),
        }
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let catalog = &scope.warehouse.catalog;
        match self {
            Self::Create(entry) => Work::row(async move {
                Ok(Created {
                    name: entry.name.clone(),
                    principal: entry.principal.clone(),
                    token: catalog.create_token(entry).await?,
                    expires_at: entry.expires_at.map(Time),
                })
            }),
            Self::Drop { name, if_exists } => {
                Work::allowing(*if_exists, &[ErrorClass::ObjectNotFound], catalog.drop_token(name))
            }
        }
    }

    fn keeps_names(&self) -> bool {
        true
    }
}
