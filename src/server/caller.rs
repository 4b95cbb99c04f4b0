//! Who has sent a request, by the bearer token that it must carry.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::AUTHORIZATION;
use lakeshift_core::clock;
use lakeshift_core::warehouse::Warehouse;

use super::failure::{Code, Failure};
use super::spelling::Spelling;
use super::token::Token;

#[derive(Debug)]
pub(super) struct Gate {
    pub warehouse: Warehouse,
    /// Stands for the warehouse's user. All others are in the catalog.
    pub token: Option<Token>,
}

#[derive(Clone)]
pub(super) struct Caller {
    pub principal: String,
    pub spelling: Spelling,
    /// It checks no rights.
    pub warehouse: Warehouse,
}

pub(super) async fn identify(State(gate): State<Arc<Gate>>, mut request: Request, next: Next) -> Response {
    let (token, spelling) = (offered(&request).map(str::to_owned), Spelling::of_client(request.headers()));
    match gate.admit(token.as_deref(), spelling).await {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Err(failure) => failure.into_response(),
    }
}

impl Gate {
    async fn admit(&self, token: Option<&str>, spelling: Spelling) -> Result<Caller, Failure> {
        let Some(token) = token else {
            let message = "The request has no bearer token. Send the header `Authorization: Bearer <token>`.";
            return Err(Code::Unauthenticated.failure(message));
        };
        let principal = self.principal(token).await?;
        Ok(Caller { principal, spelling, warehouse: self.warehouse.for_request().await? })
    }

    /// The catalog is asked each time, so that `DROP TOKEN` holds from the next request on.
    async fn principal(&self, token: &str) -> Result<String, Failure> {
        if self.token.as_ref().is_some_and(|own| own.matches(token)) {
            return Ok(self.warehouse.user.clone());
        }
        let found = self.warehouse.catalog.find_token(token).await.map_err(|error| {
            // The cause names the catalog's place, which is not for a stranger.
            tracing::warn!("a token could not be checked: {error}");
            Code::Internal.failure("The token could not be checked. The server's log says why.")
        })?;
        let refuse = |what: &str| {
            let advice = "The administrator can make a new one with CREATE TOKEN.";
            Err(Code::Unauthenticated.failure(format!("The bearer token {what}. {advice}")))
        };
        let Some(entry) = found else { return refuse("is wrong, or has been dropped") };
        match entry.expires_at.filter(|at| *at <= self.warehouse.now()) {
            Some(at) => refuse(&format!("expired at {} UTC", clock::display(at))),
            None => Ok(entry.principal),
        }
    }
}

fn offered(request: &Request) -> Option<&str> {
    let (scheme, token) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("Bearer").then_some(token.trim())
}
