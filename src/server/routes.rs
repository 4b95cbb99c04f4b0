//! The routes, and what each of them answers.

use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use bytes::Bytes;
use futures::StreamExt;
use http::{Method, Uri};
use lakeshift_core::catalog::{SchemaName, TableEntry};
use lakeshift_core::clock::HOUR;
use lakeshift_core::storage::CONCURRENCY;
use lakeshift_core::table::Table;
use lakeshift_core::warehouse::Warehouse;
use serde::Deserialize;
use serde_json::{Value, json};

use super::failure::{Code, Failure};
use super::info;
use super::paging::Paging;
use super::token::{self, Token};
use super::visible::{Relation, Visible};
use crate::error::{Error, Result};

const BASE: &str = "/api/2.1/unity-catalog";

type Reply = Result<Json<Value>, Failure>;

// A handler takes a rejection as a value, because axum's own reply to one is not in the API's format.
type Parameters<T> = Result<Query<T>, QueryRejection>;
type Name = Result<Path<String>, PathRejection>;

#[derive(Deserialize)]
struct InCatalog {
    catalog_name: String,
}

#[derive(Deserialize)]
struct InSchema {
    catalog_name: String,
    schema_name: String,
}

#[derive(Deserialize)]
struct CredentialsRequest {
    table_id: String,
    operation: Operation,
}

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Operation {
    Read,
    ReadWrite,
}

pub(super) fn router(warehouse: Warehouse, token: Token) -> Router {
    Router::<Warehouse>::new()
        .route(&format!("{BASE}/catalogs"), get(list_catalogs))
        .route(&format!("{BASE}/catalogs/{{name}}"), get(get_catalog))
        .route(&format!("{BASE}/schemas"), get(list_schemas))
        .route(&format!("{BASE}/schemas/{{full_name}}"), get(get_schema))
        .route(&format!("{BASE}/tables"), get(list_tables))
        .route(&format!("{BASE}/tables/{{full_name}}"), get(get_table))
        .route(&format!("{BASE}/temporary-table-credentials"), post(table_credentials))
        .method_not_allowed_fallback(wrong_method)
        .fallback(unknown_route)
        // Last, so that it guards the fallbacks too.
        .layer(middleware::from_fn_with_state(token, token::require))
        .with_state(warehouse)
}

async fn list_catalogs(State(warehouse): State<Warehouse>, paging: Parameters<Paging>) -> Reply {
    let Query(paging) = paging?;
    let visible = Visible::read(&warehouse).await?;
    let page = paging.cut(visible.catalogs(), |entry| entry.name.as_str())?;
    Ok(Json(info::list("catalogs", &page, page.items.iter().copied().map(info::catalog).collect())))
}

async fn get_catalog(State(warehouse): State<Warehouse>, name: Name) -> Reply {
    let Path(name) = name?;
    let visible = Visible::read(&warehouse).await?;
    Ok(Json(info::catalog(visible.catalog(&name)?)))
}

async fn list_schemas(
    State(warehouse): State<Warehouse>,
    parent: Parameters<InCatalog>,
    paging: Parameters<Paging>,
) -> Reply {
    let (Query(InCatalog { catalog_name }), Query(paging)) = (parent?, paging?);
    let visible = Visible::read(&warehouse).await?;
    let page = paging.cut(visible.schemas(&catalog_name)?, |entry| entry.name.schema.as_str())?;
    Ok(Json(info::list("schemas", &page, page.items.iter().copied().map(info::schema).collect())))
}

async fn get_schema(State(warehouse): State<Warehouse>, name: Name) -> Reply {
    let Path(name) = name?;
    let [catalog, schema] = parts(&name, "catalog.schema")?;
    let visible = Visible::read(&warehouse).await?;
    Ok(Json(info::schema(visible.schema(&SchemaName::new(catalog, schema))?)))
}

async fn list_tables(
    State(warehouse): State<Warehouse>,
    parent: Parameters<InSchema>,
    paging: Parameters<Paging>,
) -> Reply {
    let (Query(InSchema { catalog_name, schema_name }), Query(paging)) = (parent?, paging?);
    let visible = Visible::read(&warehouse).await?;
    let relations = visible.relations(&SchemaName::new(&catalog_name, &schema_name))?;
    let page = paging.cut(relations, |relation| relation.name().table.as_str())?;
    let reads: Vec<_> =
        page.items.iter().map(|relation| list_item(&warehouse, &visible, *relation)).collect();
    let infos: Vec<Value> = futures::stream::iter(reads).buffered(CONCURRENCY).collect().await;
    Ok(Json(info::list("tables", &page, infos)))
}

async fn get_table(State(warehouse): State<Warehouse>, name: Name) -> Reply {
    let Path(name) = name?;
    let [catalog, schema, table] = parts(&name, "catalog.schema.table")?;
    let visible = Visible::read(&warehouse).await?;
    let relation = visible.relation(&SchemaName::new(catalog, schema).table(table))?;
    Ok(Json(match relation {
        Relation::Table(entry) => read_table(&warehouse, &visible, entry).await?,
        Relation::View(entry) => info::view(entry),
    }))
}

/// The reply holds no keys. Clients ask before every read, and given this much they go on with their own.
async fn table_credentials(State(warehouse): State<Warehouse>, body: Result<Bytes, BytesRejection>) -> Reply {
    let body = body.map_err(|rejection| Code::InvalidArgument.failure(rejection.body_text()))?;
    let CredentialsRequest { table_id, operation } = serde_json::from_slice(&body).map_err(|cause| {
        Code::InvalidArgument
            .failure(format!("Cannot read the body: {cause}. Send a JSON object of table_id and operation."))
    })?;
    // delta-rs asks to write first, and settles for reading when that is refused.
    if matches!(operation, Operation::ReadWrite) {
        let message = "This server only serves reads. Ask for the operation READ.";
        return Err(Code::PermissionDenied.failure(message));
    }
    let visible = Visible::read(&warehouse).await?;
    let entry = visible.table_by_id(&table_id)?;
    visible.require_select(entry)?;
    let table = Table::read(&warehouse, entry.clone()).await.map_err(Error::from)?;
    Ok(Json(json!({ "url": table.snapshot.root().url(), "expiration_time": warehouse.now() + HOUR })))
}

async fn wrong_method(method: Method, uri: Uri) -> Failure {
    Code::Unimplemented.failure(format!(
        "There is no {method} on {}. This server changes nothing: use lakeshift's SQL for that.",
        uri.path()
    ))
}

async fn unknown_route(uri: Uri) -> Failure {
    Code::NotFound.failure(format!(
        "There is no route {}. Below {BASE} are catalogs, schemas, tables and temporary-table-credentials.",
        uri.path()
    ))
}

/// No part of a name holds a period, so none is quoted.
fn parts<'a, const N: usize>(name: &'a str, form: &str) -> Result<[&'a str; N], Failure> {
    <[&str; N]>::try_from(name.split('.').collect::<Vec<_>>())
        .map_err(|_| Code::InvalidArgument.failure(format!("{name:?} is not a full name. Write {form}.")))
}

/// One table whose log cannot be read must not hide all the others.
async fn list_item(warehouse: &Warehouse, visible: &Visible, relation: Relation<'_>) -> Value {
    match relation {
        Relation::Table(entry) => read_table(warehouse, visible, entry).await.unwrap_or_else(|error| {
            tracing::warn!("{} is listed without columns: {error}", entry.name);
            info::unread_table(entry)
        }),
        Relation::View(entry) => info::view(entry),
    }
}

async fn read_table(warehouse: &Warehouse, visible: &Visible, entry: &TableEntry) -> Result<Value> {
    let table = Table::read(warehouse, entry.clone()).await?;
    let last_commit = table.snapshot.last_commit_time().await?;
    // This entry has followed a move that the catalog has yet to record.
    let current = table.entry.as_ref().unwrap_or(entry);
    let mut info = info::table(current, &table.snapshot.definition, last_commit)?;
    // As for `SHOW TBLPROPERTIES`.
    if visible.require_select(entry).is_err() {
        info["properties"] = json!({});
    }
    Ok(info)
}
