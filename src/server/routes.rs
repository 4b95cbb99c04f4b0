//! The routes, and what each of them answers.

use std::sync::Arc;

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query};
use axum::routing::{get, post};
use axum::{Extension, Json, Router, middleware};
use bytes::Bytes;
use futures::StreamExt;
use http::{Method, Uri};
use lakeshift_core::catalog::{Part, Privilege, SchemaName, TableEntry, TableName, same_principal};
use lakeshift_core::storage::{CONCURRENCY, Use};
use serde::Deserialize;
use serde_json::{Value, json};

use super::caller::{self, Caller, Gate};
use super::failure::{Code, Failure};
use super::info;
use super::paging::Paging;
use super::visible::{Relation, Visible, absent};
use crate::error::{ErrorClass, Result};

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

pub(super) fn router(gate: Gate) -> Router {
    Router::new()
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
        .layer(middleware::from_fn_with_state(Arc::new(gate), caller::identify))
}

async fn list_catalogs(Extension(caller): Extension<Caller>, paging: Parameters<Paging>) -> Reply {
    let Query(paging) = paging?;
    let visible = Visible::read(&caller, &Part::Catalogs).await?;
    let page = paging.cut(visible.catalogs(), |entry| entry.name.as_str())?;
    let infos = page.items.iter().map(|entry| info::catalog(entry, caller.spelling));
    Ok(Json(info::list("catalogs", &page, infos.collect())))
}

async fn get_catalog(Extension(caller): Extension<Caller>, name: Name) -> Reply {
    let Path(name) = name?;
    let visible = Visible::read(&caller, &Part::Catalogs).await?;
    Ok(Json(info::catalog(visible.catalog(&name)?, caller.spelling)))
}

async fn list_schemas(
    Extension(caller): Extension<Caller>,
    parent: Parameters<InCatalog>,
    paging: Parameters<Paging>,
) -> Reply {
    let (Query(InCatalog { catalog_name }), Query(paging)) = (parent?, paging?);
    let visible = with_schemas(&caller, &catalog_name).await?;
    let page = paging.cut(visible.schemas(&catalog_name)?, |entry| entry.name.schema.as_str())?;
    let infos = page.items.iter().map(|entry| info::schema(entry, caller.spelling));
    Ok(Json(info::list("schemas", &page, infos.collect())))
}

async fn get_schema(Extension(caller): Extension<Caller>, name: Name) -> Reply {
    let Path(name) = name?;
    let [catalog, schema] = parts(&name, "catalog.schema")?;
    let visible = with_schemas(&caller, catalog).await?;
    Ok(Json(info::schema(visible.schema(&SchemaName::new(catalog, schema))?, caller.spelling)))
}

async fn list_tables(
    Extension(caller): Extension<Caller>,
    parent: Parameters<InSchema>,
    paging: Parameters<Paging>,
) -> Reply {
    let (Query(InSchema { catalog_name, schema_name }), Query(paging)) = (parent?, paging?);
    let (warehouse, schema) = (&caller.warehouse, SchemaName::new(&catalog_name, &schema_name));
    let mirror = async {
        warehouse.mirror_schemas(&schema.catalog).await?;
        warehouse.mirror_tables(&schema).await
    };
    let visible = Visible::read_after(&caller, &catalog_name, &Part::Members(schema.clone()), mirror).await?;
    let relations = visible.relations(&schema)?;
    let page = paging.cut(relations, |relation| relation.name().table.as_str())?;
    let reads: Vec<_> = page.items.iter().map(|relation| list_item(&caller, &visible, *relation)).collect();
    let infos: Vec<Value> = futures::stream::iter(reads).buffered(CONCURRENCY).collect().await;
    Ok(Json(info::list("tables", &page, infos)))
}

async fn get_table(Extension(caller): Extension<Caller>, name: Name) -> Reply {
    let Path(name) = name?;
    let [catalog, schema, table] = parts(&name, "catalog.schema.table")?;
    let name = SchemaName::new(catalog, schema).table(table);
    let visible = with_table(&caller, &name).await?;
    let relation = visible.relation(&name)?;
    Ok(Json(match relation {
        Relation::Table(entry) => read_table(&caller, &visible, entry).await?,
        Relation::View(entry) => info::view(entry),
    }))
}

async fn table_credentials(Extension(caller): Extension<Caller>, body: Bytes) -> Reply {
    let CredentialsRequest { table_id, operation } = serde_json::from_slice(&body).map_err(|cause| {
        Code::InvalidArgument
            .failure(format!("Cannot read the body: {cause}. Send a JSON object of table_id and operation."))
    })?;
    // A client may keep an id after another engine has dropped the entry, and put a new table in its folder.
    let found = caller.warehouse.catalog.table_by_id(&table_id).await?;
    let part = found.map_or(Part::Catalogs, |table| Part::Table(table.name));
    let mut visible = Visible::read(&caller, &part).await?;
    let name = visible.table_by_id(&table_id)?.name.clone();
    if caller
        .warehouse
        .catalog
        .foreign_catalogs()
        .await?
        .iter()
        .any(|foreign| foreign.name == name.schema.catalog)
    {
        visible = with_table(&caller, &name).await?;
    }
    let entry = visible.table_by_id(&table_id)?;
    // Keys that write can read too.
    visible.require(Privilege::Select, entry)?;
    let usage = match operation {
        Operation::Read => Use::Read,
        // deltalake and Spark ask for this first, and settle for reading when it is refused.
        Operation::ReadWrite => visible.require(Privilege::Modify, entry).map(|()| Use::Write)?,
    };
    let Caller { principal, spelling, warehouse } = &caller;
    let table = warehouse.open_for_client(entry).await?;
    let keys = match warehouse.temporary_keys(principal, &table, usage).await {
        // Clients retry a 500 for minutes before they show it.
        Err(error) if error.class() == ErrorClass::Storage && !error.is_retryable() => {
            return Err(Code::FailedPrecondition.failure(error));
        }
        keys => keys?,
    };
    Ok(Json(info::credentials(&spelling.spell(table.snapshot.root()), keys, warehouse.now())))
}

async fn with_schemas(caller: &Caller, catalog: &str) -> Result<Visible> {
    Visible::read_after(caller, catalog, &Part::Schemas(catalog.to_lowercase()), async {
        caller.warehouse.mirror_schemas(&catalog.to_lowercase()).await.map(drop)
    })
    .await
}

/// Why an entry cannot be used is for the administrator alone, since it names folders and other tables.
async fn with_table(caller: &Caller, name: &TableName) -> Result<Visible, Failure> {
    use ErrorClass::{Catalog, ForeignCatalog, Storage};
    let mirror = async { caller.warehouse.mirror_table(name).await.map(drop) };
    Visible::read_after(caller, &name.schema.catalog, &Part::Table(name.clone()), mirror).await.map_err(
        |error| {
            if matches!(error.class(), Catalog | ForeignCatalog | Storage) {
                return error.into();
            }
            if same_principal(&caller.principal, caller.warehouse.catalog.administrator()) {
                return Code::FailedPrecondition.failure(error);
            }
            tracing::warn!("{name} is left out: {error}");
            absent(&caller.principal, Code::TableNotFound, "table", name)
        },
    )
}

async fn wrong_method(method: Method, uri: Uri) -> Failure {
    Code::Unimplemented.failure(format!(
        "There is no {method} on {}. This server does not change the catalog: use lakeshift's SQL for that.",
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
async fn list_item(caller: &Caller, visible: &Visible, relation: Relation<'_>) -> Value {
    match relation {
        Relation::Table(entry) => read_table(caller, visible, entry).await.unwrap_or_else(|error| {
            tracing::warn!("{} is listed without columns: {error}", entry.name);
            info::unread_table(entry, caller.spelling)
        }),
        Relation::View(entry) => info::view(entry),
    }
}

async fn read_table(caller: &Caller, visible: &Visible, entry: &TableEntry) -> Result<Value> {
    let table = caller.warehouse.open_for_client(entry).await?;
    let last_commit = table.snapshot.last_commit_time().await?;
    // This entry has followed a move that ended after the catalog was read.
    let current = table.entry.as_ref().unwrap_or(entry);
    let mut info = info::table(current, &table.snapshot.definition, last_commit, caller.spelling)?;
    // As for `SHOW TBLPROPERTIES`.
    if visible.require(Privilege::Select, entry).is_err() {
        info["properties"] = json!({});
    }
    Ok(info)
}
