//! The habits of Glue that moto lacks, from a mock that answers as the docs of Glue's API say.

use std::sync::Arc;

use axum::response::IntoResponse;
use http::StatusCode;
use lakeshift_core::foreign::{Connection, Entry, Metastore};
use lakeshift_core::storage::stores::Stores;
use lakeshift_core::storage::{Credential, Location};
use object_store::ClientOptions;
use object_store::client::{HttpConnector, ReqwestConnector};
use serde_json::{Value, json};

use super::{assert_failure, closed_port};
use crate::mock_store::{MockStore, Request, refusal};
use crate::test_servers::Settings;

pub fn client(settings: &Settings, account: Option<&str>) -> Arc<dyn Metastore> {
    let environment = settings.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
    let connection = Connection::Glue {
        aws_region: "eu-west-1".into(),
        aws_account_id: account.map(Into::into),
        credential: None,
    };
    connection.open(&Credential::default(), &Stores::with_environment(environment)).unwrap()
}

/// moto checks no signature, and takes only the region and the service from it.
async fn call(settings: &Settings, operation: &str, body: Value) {
    let (_, endpoint) = settings.iter().find(|(name, _)| *name == "AWS_ENDPOINT_URL").unwrap();
    let request = http::Request::post(endpoint)
        .header("authorization", "AWS4-HMAC-SHA256 Credential=tests/20250101/eu-west-1/glue/aws4_request")
        .header("content-type", "application/x-amz-json-1.1")
        .header("x-amz-target", format!("AWSGlue.{operation}"));
    let client = ReqwestConnector::default().connect(&ClientOptions::new().with_allow_http(true)).unwrap();
    let answer = client.execute(request.body(body.to_string().into()).unwrap()).await.unwrap();
    assert_eq!(answer.status(), StatusCode::OK);
}

pub async fn create_schema(settings: &Settings, schema: &str) {
    call(settings, "CreateDatabase", json!({"DatabaseInput": {"Name": schema}})).await;
}

pub async fn add_partition(
    settings: &Settings,
    schema: &str,
    table: &str,
    values: &[String],
    location: &str,
) {
    let partition = json!({"Values": values, "StorageDescriptor": {"Location": location}});
    let request = json!({"DatabaseName": schema, "TableName": table, "PartitionInput": partition});
    call(settings, "CreatePartition", request).await;
}

/// `answer` gets each operation with its request. An answer with a `__type` is an error.
fn mocked(mut answer: impl FnMut(&str, Value) -> Value + Send + 'static) -> (MockStore, Arc<dyn Metastore>) {
    let mock = MockStore::start();
    mock.intercept(move |request| {
        let answer = answer(request.header("x-amz-target").trim_start_matches("AWSGlue."), body(request));
        let status = if answer.get("__type").is_some() { StatusCode::BAD_REQUEST } else { StatusCode::OK };
        Some((status, answer.to_string()).into_response())
    });
    let metastore = client(&mock.settings("s3"), Some("123456789012"));
    (mock, metastore)
}

fn body(request: &Request) -> Value {
    serde_json::from_slice(&request.body).unwrap()
}

fn table(version: u32) -> Value {
    json!({
        "Name": "orders",
        "DatabaseName": "sales",
        "CreateTime": 1.7e9,
        "VersionId": version.to_string(),
        "Description": format!("as of {version}"),
        "TableType": "EXTERNAL_TABLE",
        "Parameters": {"table_type": "DELTA", "EXTERNAL": "TRUE"},
        "StorageDescriptor": {"Location": "s3://sales/orders", "AFieldOfNextYear": [1]},
    })
}

async fn repoint(metastore: &dyn Metastore) -> lakeshift_core::error::Result<()> {
    let to = Location::parse("s3://lake/orders").unwrap();
    metastore.alter("sales", "orders", &|entry: &mut Entry| entry.point_at(&to, true).map(|()| true)).await
}

#[tokio::test]
async fn each_list_is_read_to_its_last_page_and_past_an_empty_one() {
    let (_mock, metastore) = mocked(|operation, request| {
        let (names, next) = match request["NextToken"].as_str() {
            None => (vec!["a", "b"], json!("second")),
            Some("second") => (Vec::new(), json!("third")),
            Some(_) => (vec!["c"], Value::Null),
        };
        let list = match operation {
            "GetDatabases" => "DatabaseList",
            "GetTables" => "TableList",
            _ => "Partitions",
        };
        let items = Value::from_iter(names.iter().map(|name| json!({"Name": name, "Values": [name]})));
        json!({list: items, "NextToken": next})
    });
    let tables = metastore.tables("sales").await.unwrap().into_iter().map(|entry| entry.name).collect();
    let partitions =
        metastore.partitions("sales", "t").await.unwrap().into_iter().flat_map(|one| one.0).collect();
    for names in [metastore.schemas().await.unwrap(), tables, partitions] {
        assert_eq!(names, ["a", "b", "c"]);
    }
}

#[tokio::test]
async fn an_alter_that_meets_a_newer_version_starts_again_from_that() {
    let mut reads = 0;
    let (mock, metastore) = mocked(move |operation, request| match operation {
        "GetTable" => {
            reads += 1;
            json!({"Table": table(reads)})
        }
        _ if request["VersionId"] == "2" => json!({}),
        _ => json!({"__type": "ConcurrentModificationException"}),
    });
    repoint(&*metastore).await.unwrap();
    let input = json!({
        "Name": "orders",
        "Description": "as of 2",
        "TableType": "EXTERNAL_TABLE",
        "Parameters": {"table_type": "DELTA", "EXTERNAL": "TRUE"},
        "StorageDescriptor": {"Location": "s3://lake/orders", "AFieldOfNextYear": [1]},
    });
    assert_eq!(
        body(mock.take_requests().last().unwrap()),
        json!({"CatalogId": "123456789012", "DatabaseName": "sales", "TableInput": input, "VersionId": "2"})
    );
}

#[tokio::test]
async fn a_conflict_passes_the_check_and_ends_an_alter_that_always_meets_it() {
    let (mock, metastore) = mocked(|operation, _| match operation {
        "GetTable" => json!({"Table": table(7)}),
        _ => json!({"__type": "com.amazonaws.glue#ConcurrentModificationException"}),
    });
    metastore.check_may_alter("sales", "orders").await.unwrap();
    assert_ne!(body(mock.take_requests().last().unwrap())["VersionId"], "7");
    assert_failure(&repoint(&*metastore).await.unwrap_err(), true, "Others keep changing");
}

#[tokio::test]
async fn a_throttle_is_waited_out_unless_it_lasts() {
    let throttled = |mut times: u32| {
        mocked(move |_, _| match times.checked_sub(1) {
            Some(left) => {
                times = left;
                json!({"__type": "ThrottlingException", "message": "Rate exceeded"})
            }
            None => json!({"DatabaseList": [{"Name": "sales"}]}),
        })
    };
    let (_mock, metastore) = throttled(2);
    assert_eq!(metastore.schemas().await.unwrap(), ["sales"]);
    let (_mock, metastore) = throttled(u32::MAX);
    assert_failure(&metastore.schemas().await.unwrap_err(), true, "Rate exceeded");
}

#[tokio::test]
async fn a_denial_fails_at_once_and_does_not_pass_for_a_missing_table() {
    let (mock, metastore) = mocked(|operation, request| match operation {
        "GetTable" if request["Name"] == "orders" => json!({"Table": table(1)}),
        _ => json!({"__type": "AccessDeniedException", "Message": format!("etl may not glue:{operation}")}),
    });
    assert_failure(&metastore.table("sales", "secret").await.unwrap_err(), false, "may not glue:GetTable");
    assert_failure(&metastore.tables("sales").await.unwrap_err(), false, "may not glue:GetTables");
    assert_eq!(mock.take_requests().len(), 2);
    assert_failure(
        &metastore.check_may_alter("sales", "orders").await.unwrap_err(),
        false,
        "glue:UpdateTable",
    );
}

#[tokio::test]
async fn a_refused_signature_does_not_repeat_the_request() {
    let message = "The signature does not match.\n\nThe Canonical String is\nx-amz-security-token:hunter2";
    let (mock, metastore) =
        mocked(move |_, _| json!({"__type": "InvalidSignatureException", "message": message}));
    let error = metastore.schemas().await.unwrap_err();
    assert_failure(&error, false, "The signature does not match");
    assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    assert!(mock.take_requests()[0].header("authorization").contains("/eu-west-1/glue/aws4_request"));
}

#[tokio::test]
async fn an_endpoint_that_is_down_or_is_no_glue_is_named() {
    let mock = MockStore::start();
    let mut settings = mock.settings("s3");
    for status in [400, 200] {
        mock.intercept(move |_| Some(refusal(status, "BadRequest")));
        assert_failure(
            &client(&settings, None).schemas().await.unwrap_err(),
            true,
            "Set AWS_ENDPOINT_URL_GLUE",
        );
    }
    mock.intercept(|_| Some(StatusCode::OK.into_response()));
    assert_failure(&client(&settings, None).schemas().await.unwrap_err(), true, "Set AWS_ENDPOINT_URL_GLUE");

    let endpoint = format!("http://{}", closed_port());
    settings.push(("AWS_ENDPOINT_URL_GLUE", endpoint.clone()));
    let error = client(&settings, None).schemas().await.unwrap_err();
    assert_failure(&error, true, &format!("cannot be reached at {endpoint}"));
}
