//! AWS Glue's Data Catalog. An entry stays JSON, so that a change sends back each field, known to us or not.

use std::time::Duration;

use serde_json::{Value, json};

use super::entry::Parameters;
use super::{Change, Entry, Metastore};
use crate::error::{Error, Refusal, Result, bail, error};
use crate::storage::aws::JsonService;
use crate::storage::stores::Stores;
use crate::storage::{Credential, redact};

const NOT_FOUND: &str = "EntityNotFoundException";
const HAS_CHANGED: &str = "ConcurrentModificationException";
const PASSING: [&str; 3] = ["ThrottlingException", "InternalServiceException", "OperationTimeoutException"];
const ATTEMPTS: u32 = 6;

/// The fields of a `Table` that a `TableInput` has too. The others are Glue's own.
const WRITABLE: [&str; 14] = [
    "Name",
    "Description",
    "Owner",
    "LastAccessTime",
    "LastAnalyzedTime",
    "Retention",
    "StorageDescriptor",
    "PartitionKeys",
    "ViewOriginalText",
    "ViewExpandedText",
    "TableType",
    "Parameters",
    "TargetTable",
    "ViewDefinition",
];

#[derive(Debug)]
pub struct Glue {
    service: JsonService,
    region: String,
    account: Option<String>,
}

impl Glue {
    pub fn new(
        region: &str,
        account: Option<String>,
        credential: &Credential,
        stores: &Stores,
    ) -> Result<Self> {
        let service = JsonService::new("Glue", region, credential, &stores.environment());
        let service = service.map_err(|cause| {
            error!(ForeignCatalog, "Cannot configure a client for Glue: {cause}.").refused(Refusal::Other)
        })?;
        Ok(Self { service, region: region.to_owned(), account })
    }

    /// `None` if Glue answers with one of the `expected` errors.
    async fn call(&self, operation: &str, mut request: Value, expected: &[&str]) -> Result<Option<Value>> {
        if let Some(account) = &self.account {
            request["CatalogId"] = json!(account);
        }
        let mut attempt = 0;
        loop {
            let (status, answer) = self
                .service
                .call(&format!("AWSGlue.{operation}"), &request)
                .await
                .map_err(|cause| self.failure(cause))?;
            // The name of an error may come with a namespace before it.
            let code = text(&answer["__type"]).rsplit('#').next().unwrap_or_default().to_owned();
            attempt += 1;
            match () {
                () if status.is_success() => return Ok(Some(answer)),
                () if expected.contains(&code.as_str()) => return Ok(None),
                () if attempt < ATTEMPTS
                    && (status.is_server_error() || PASSING.contains(&code.as_str())) =>
                {
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(..100 << attempt))).await
                }
                () => {
                    let message = text(answer.get("Message").unwrap_or(&answer["message"]));
                    let error = self.failure(format!(
                        "refused {operation}: {status} {code} {}",
                        message.lines().next().unwrap_or_default()
                    ));
                    return Err(if attempt < ATTEMPTS { error.refused(Refusal::Other) } else { error });
                }
            }
        }
    }

    /// The items of each page's `list`.
    async fn all(
        &self,
        operation: &str,
        mut request: Value,
        list: &str,
        expected: &[&str],
    ) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        while let Some(page) = self.call(operation, request.clone(), expected).await? {
            // An empty list would have us forget what we know.
            if !page.is_object() {
                return Err(self.failure(format!(
                    "gave {operation} an empty answer. Set AWS_ENDPOINT_URL_GLUE if that is not Glue"
                )));
            }
            items.extend(page[list].as_array().into_iter().flatten().cloned());
            match text(&page["NextToken"]) {
                token if token.is_empty() => break,
                token => request["NextToken"] = json!(token),
            }
        }
        Ok(items)
    }

    async fn stored(&self, schema: &str, table: &str) -> Result<Option<Value>> {
        let answer =
            self.call("GetTable", json!({"DatabaseName": schema, "Name": table}), &[NOT_FOUND]).await?;
        match answer.map(|answer| answer.get("Table").filter(|table| table.is_object()).cloned()) {
            Some(None) => Err(self.failure("answered GetTable without a table".into())),
            found => Ok(found.flatten()),
        }
    }

    fn failure(&self, what: String) -> Error {
        error!(ForeignCatalog, "Glue in {} {}.", self.region, redact(what.trim_end_matches(['.', ' '])))
    }
}

#[async_trait::async_trait]
impl Metastore for Glue {
    async fn schemas(&self) -> Result<Vec<String>> {
        Ok(self
            .all("GetDatabases", json!({}), "DatabaseList", &[])
            .await?
            .iter()
            .map(|one| text(&one["Name"]))
            .collect())
    }

    async fn tables(&self, schema: &str) -> Result<Vec<Entry>> {
        Ok(self
            .all("GetTables", json!({"DatabaseName": schema}), "TableList", &[NOT_FOUND])
            .await?
            .iter()
            .map(read)
            .collect())
    }

    async fn table(&self, schema: &str, table: &str) -> Result<Option<Entry>> {
        Ok(self.stored(schema, table).await?.as_ref().map(read))
    }

    async fn partitions(&self, schema: &str, table: &str) -> Result<Vec<(Vec<String>, String)>> {
        let request = json!({"DatabaseName": schema, "TableName": table, "ExcludeColumnSchema": true});
        let read = |one: &Value| {
            (
                one["Values"].as_array().into_iter().flatten().map(text).collect(),
                text(&one["StorageDescriptor"]["Location"]),
            )
        };
        Ok(self.all("GetPartitions", request, "Partitions", &[]).await?.iter().map(read).collect())
    }

    async fn create(&self, schema: &str, entry: &Entry) -> Result<bool> {
        let columns = |columns: &[(String, String)]| {
            Value::from_iter(columns.iter().map(|(name, kind)| json!({"Name": name, "Type": kind})))
        };
        let table = json!({
            "Name": entry.name,
            "Owner": entry.owner,
            "PartitionKeys": columns(&entry.partition_columns),
            "StorageDescriptor": {
                "Columns": columns(&entry.columns),
                "InputFormat": entry.input_format,
                "OutputFormat": entry.output_format,
                // Trino fails on an entry without it.
                "NumberOfBuckets": -1,
                "SerdeInfo": {"SerializationLibrary": entry.serde_library},
            },
        });
        let request = json!({"DatabaseName": schema, "TableInput": input(&table, entry)});
        Ok(self.call("CreateTable", request, &["AlreadyExistsException"]).await?.is_some())
    }

    async fn alter(&self, schema: &str, table: &str, change: Change<'_>) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let Some(stored) = self.stored(schema, table).await? else { return Ok(()) };
            let mut entry = read(&stored);
            if !change(&mut entry)? {
                return Ok(());
            }
            let request = json!({"DatabaseName": schema, "TableInput": input(&stored, &entry), "VersionId": stored["VersionId"]});
            if self.call("UpdateTable", request, &[HAS_CHANGED, NOT_FOUND]).await?.is_some() {
                return Ok(());
            }
        }
        bail!(ForeignCatalog, "Others keep changing the entry of {schema}.{table}. Try again later.")
    }

    /// Glue checks the right before the version, so an update of a version that the entry does not have only asks.
    async fn check_may_alter(&self, schema: &str, table: &str) -> Result<()> {
        let Some(stored) = self.stored(schema, table).await? else { return Ok(()) };
        let request = json!({
            "DatabaseName": schema,
            "TableInput": input(&stored, &read(&stored)),
            "VersionId": i32::MAX.to_string(),
            "SkipArchive": true,
        });
        self.call("UpdateTable", request, &[HAS_CHANGED, NOT_FOUND, "VersionMismatchException"])
            .await
            .map(drop)
    }

    async fn drop_table(&self, schema: &str, table: &str) -> Result<()> {
        self.call("DeleteTable", json!({"DatabaseName": schema, "Name": table}), &[NOT_FOUND]).await.map(drop)
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn read(table: &Value) -> Entry {
    let parameters = |of: &Value| -> Parameters {
        of["Parameters"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.clone(), text(value)))
            .collect()
    };
    let columns = |list: &Value| {
        list.as_array().into_iter().flatten().map(|one| (text(&one["Name"]), text(&one["Type"]))).collect()
    };
    let stored = &table["StorageDescriptor"];
    Entry {
        name: text(&table["Name"]),
        table_type: text(&table["TableType"]),
        parameters: parameters(table),
        location: text(&stored["Location"]),
        serde_parameters: parameters(&stored["SerdeInfo"]),
        serde_library: text(&stored["SerdeInfo"]["SerializationLibrary"]),
        input_format: text(&stored["InputFormat"]),
        output_format: text(&stored["OutputFormat"]),
        columns: columns(&stored["Columns"]),
        partition_columns: columns(&table["PartitionKeys"]),
        owner: text(&table["Owner"]),
    }
}

/// `table` as a `TableInput`, with each field in which `entry` differs from it.
fn input(table: &Value, entry: &Entry) -> Value {
    let fields = WRITABLE.iter().filter_map(|field| {
        Some((field.to_string(), table.get(field).filter(|value| !value.is_null())?.clone()))
    });
    let (mut input, before) = (Value::Object(fields.collect()), read(table));
    for (path, differs, value) in [
        (&["TableType"][..], entry.table_type != before.table_type, json!(entry.table_type)),
        (&["Parameters"], entry.parameters != before.parameters, json!(entry.parameters)),
        (&["StorageDescriptor", "Location"], entry.location != before.location, json!(entry.location)),
        (
            &["StorageDescriptor", "SerdeInfo", "Parameters"],
            entry.serde_parameters != before.serde_parameters,
            json!(entry.serde_parameters),
        ),
    ] {
        if differs
            && let Some(field) = path
                .iter()
                .try_fold(&mut input, |at, name| Some(at.as_object_mut()?.entry(*name).or_insert(json!({}))))
        {
            *field = value;
        }
    }
    input
}
