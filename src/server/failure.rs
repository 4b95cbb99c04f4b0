//! Errors, in Unity Catalog's format.

use std::fmt;

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::WWW_AUTHENTICATE;
use serde_json::json;

use crate::error::{Error, ErrorClass};

#[derive(Clone, Copy, Debug)]
pub(super) enum Code {
    InvalidArgument,
    Unauthenticated,
    PermissionDenied,
    NotFound,
    CatalogNotFound,
    SchemaNotFound,
    TableNotFound,
    Unimplemented,
    FailedPrecondition,
    Internal,
}

#[derive(Debug)]
pub(super) struct Failure {
    code: Code,
    message: String,
}

impl Code {
    pub fn failure(self, message: impl fmt::Display) -> Failure {
        Failure { code: self, message: message.to_string() }
    }

    fn status_and_name(self) -> (StatusCode, &'static str) {
        match self {
            Self::InvalidArgument => (StatusCode::BAD_REQUEST, "INVALID_ARGUMENT"),
            Self::Unauthenticated => (StatusCode::UNAUTHORIZED, "UNAUTHENTICATED"),
            Self::PermissionDenied => (StatusCode::FORBIDDEN, "PERMISSION_DENIED"),
            Self::NotFound => (StatusCode::NOT_FOUND, "NOT_FOUND"),
            Self::CatalogNotFound => (StatusCode::NOT_FOUND, "CATALOG_NOT_FOUND"),
            Self::SchemaNotFound => (StatusCode::NOT_FOUND, "SCHEMA_NOT_FOUND"),
            Self::TableNotFound => (StatusCode::NOT_FOUND, "TABLE_NOT_FOUND"),
            // Unity Catalog's own status for it is 501, but clients retry a 5xx.
            Self::Unimplemented => (StatusCode::METHOD_NOT_ALLOWED, "UNIMPLEMENTED"),
            Self::FailedPrecondition => (StatusCode::BAD_REQUEST, "FAILED_PRECONDITION"),
            Self::Internal => (StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL"),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (status, name) = self.code.status_and_name();
        if status.is_server_error() {
            tracing::warn!("a request failed: {}", self.message);
        }
        let details = json!([{ "@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": name }]);
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        let body = json!({ "error_code": name, "message": self.message, "details": details });
        (status, challenge, Json(body)).into_response()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error.class() {
            ErrorClass::PermissionDenied => Code::PermissionDenied,
            ErrorClass::TableNotFound => Code::TableNotFound,
            // The state of a table or its store, which no retry would change.
            ErrorClass::MissingDeltaTable
            | ErrorClass::DamagedLog
            | ErrorClass::TruncatedLog
            | ErrorClass::TableMoved
            | ErrorClass::LimitExceeded
            | ErrorClass::Unsupported
            | ErrorClass::UnsupportedForRead => Code::FailedPrecondition,
            _ => Code::Internal,
        };
        code.failure(error)
    }
}

impl From<lakeshift_core::error::Error> for Failure {
    fn from(error: lakeshift_core::error::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<PathRejection> for Failure {
    fn from(rejection: PathRejection) -> Self {
        Code::InvalidArgument.failure(rejection.body_text())
    }
}

impl From<QueryRejection> for Failure {
    fn from(rejection: QueryRejection) -> Self {
        Code::InvalidArgument.failure(rejection.body_text())
    }
}
