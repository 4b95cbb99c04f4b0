//! A Hive Metastore of version 2.3 or later, over plain Thrift.

mod table;
mod wire;

use std::sync::Arc;

use thrift::ApplicationErrorKind;
use thrift::protocol::TType;

use self::wire::{Struct, Value};
use super::entry::{OUR_PLACEHOLDER, Parameters};
use super::{Change, Entry, Metastore};
use crate::error::{Error, Refusal, Result, bail, error};

const NAMES_PER_CALL: usize = 100;
const ALTER_ATTEMPTS: usize = 5;

/// The server sets it anew, in seconds, if a change comes without it.
const LAST_CHANGE: &str = "transient_lastDdlTime";

/// How a server of version 2.3.10 or 4 says that [`LAST_CHANGE`] is not the expected one. Others do not look.
const HAS_CHANGED: &str = "The table has been modified";

#[derive(Debug)]
pub struct Hive {
    servers: Arc<[String]>,
}

/// One of the exceptions that a method declares, by its place among them.
struct Thrown {
    number: i16,
    message: String,
}

/// The number of any other exception. A server throws one for `s3a:` if it lacks that client's class.
const UNDECLARED: i16 = -1;

type Answer = std::result::Result<Struct, Thrown>;

impl Hive {
    pub fn new(servers: &[String]) -> Self {
        Self { servers: servers.into() }
    }

    /// Each call has a connection of its own, so none is ever found closed.
    async fn call<const N: usize>(&self, method: &'static str, arguments: [Value; N]) -> Result<Answer> {
        let (servers, arguments) = (self.servers.clone(), Struct((1..).zip(arguments).collect()));
        let call =
            crate::storage::blocking(move || Ok(wire::call(&wire::connect(&servers)?, method, arguments)));
        let answer = match call.await {
            Ok(Ok(answer)) => answer,
            Err(error) => {
                return Err(self.failure(format_args!(
                    "cannot be reached: {error}. Check that it runs, and the connection's uri"
                )));
            }
            Ok(Err(thrift::Error::Application(error)))
                if error.kind == ApplicationErrorKind::UnknownMethod =>
            {
                let cause = format!("has no method {method}. lakeshift needs version 2.3 or later");
                return Err(self.failure(cause).refused(Refusal::Other));
            }
            Ok(Err(thrift::Error::Application(error))) => {
                let message = format!("{}. Its log has the cause", error.message);
                return Ok(Err(Thrown { number: UNDECLARED, message }));
            }
            Ok(Err(error)) => {
                let cause = match &error {
                    thrift::Error::Transport(error) => &error.message,
                    _ => "what it sent is not plain Thrift",
                };
                return Err(self.failure(format_args!(
                    "gave no answer: {cause}. If it needs Kerberos, TLS or framed transport, lakeshift cannot use it: point the \
                     connection at a plain Thrift port"
                )));
            }
        };
        let thrown = answer
            .0
            .range(1..)
            .next()
            .map(|(number, thrown)| Thrown { number: *number, message: thrown.part().text(1) });
        Ok(thrown.map_or(Ok(answer), Err))
    }

    /// For an answer whose exception `absent` means that there is no such thing.
    fn found(&self, answer: Answer, absent: Option<i16>) -> Result<Struct> {
        match answer {
            Err(thrown) if Some(thrown.number) == absent => Ok(Struct::default()),
            answer => answer.map_err(|thrown| self.refusal(&thrown)),
        }
    }

    async fn stored(&self, schema: &str, table: &str) -> Result<Option<Struct>> {
        let request = Struct::default().with(1, schema).with(2, table).with(3, capabilities());
        let found = self.found(self.call("get_table_req", [request.into()]).await?, Some(2))?.part(0).part(1);
        Ok(Some(found).filter(|found| !found.0.is_empty()))
    }

    async fn replace(&self, schema: &str, stored: &Struct, entry: &Entry) -> Result<Answer> {
        let mut context = Parameters::from([("DO_NOT_UPDATE_STATS".into(), "true".into())]);
        if let Some(time) = table::read(stored).parameters.remove(LAST_CHANGE) {
            context.extend([
                ("expected_parameter_key".into(), LAST_CHANGE.into()),
                ("expected_parameter_value".into(), time),
            ]);
        }
        let (table, context) = (table::changed(stored.clone(), entry), Struct::default().with(1, &context));
        let arguments = [schema.into(), entry.name.as_str().into(), table.into(), context.into()];
        self.call("alter_table_with_environment_context", arguments).await
    }

    /// The server opens the storage descriptor's location, and may have no client or no right for that store. Spark therefore
    /// puts a placeholder there, and neither it nor Trino reads that field. An entry without a `path` would
    /// lose its only location.
    async fn with_placeholder(&self, schema: &str, entry: &Entry) -> Result<Entry> {
        let database = self.found(self.call("get_database", [schema.into()]).await?, None)?.part(0);
        Ok(Entry {
            location: format!("{}/{}{OUR_PLACEHOLDER}", database.text(3), entry.name),
            ..entry.clone()
        })
    }

    fn refusal(&self, thrown: &Thrown) -> Error {
        let message = thrown.message.lines().next().unwrap_or_default().trim_end_matches('.');
        self.failure(format_args!("refused: {}", crate::storage::redact(message))).refused(Refusal::Other)
    }

    fn failure(&self, what: impl std::fmt::Display) -> Error {
        error!(ForeignCatalog, "The Hive Metastore at {} {what}.", self.servers.join(", "))
    }
}

/// Without `INSERT_ONLY_TABLES`, one such table fails a whole listing.
fn capabilities() -> Struct {
    Struct::default().with(1, Value::List(TType::I32, vec![Value::Int(2)]))
}

#[async_trait::async_trait]
impl Metastore for Hive {
    async fn schemas(&self) -> Result<Vec<String>> {
        Ok(self.found(self.call("get_all_databases", []).await?, None)?.list(0).map(Value::text).collect())
    }

    async fn tables(&self, schema: &str) -> Result<Vec<Entry>> {
        let names = self.found(self.call("get_all_tables", [schema.into()]).await?, None)?;
        let mut entries = Vec::new();
        for names in Vec::from_iter(names.list(0).map(Value::text)).chunks(NAMES_PER_CALL) {
            let request =
                Struct::default().with(1, schema).with(2, Value::texts(names)).with(3, capabilities());
            let found =
                self.found(self.call("get_table_objects_by_name_req", [request.into()]).await?, Some(3))?;
            entries.extend(found.part(0).list(1).map(|stored| table::read(&stored.part())));
        }
        Ok(entries)
    }

    async fn table(&self, schema: &str, table: &str) -> Result<Option<Entry>> {
        Ok(self.stored(schema, table).await?.as_ref().map(table::read))
    }

    async fn partitions(&self, schema: &str, table: &str) -> Result<Vec<(Vec<String>, String)>> {
        let names = self.call("get_partition_names", [schema.into(), table.into(), Value::Short(-1)]).await?;
        let mut partitions = Vec::new();
        for names in Vec::from_iter(self.found(names, None)?.list(0).map(Value::text)).chunks(NAMES_PER_CALL)
        {
            let found = self
                .call("get_partitions_by_names", [schema.into(), table.into(), Value::texts(names)])
                .await?;
            let read = |one: Struct| {
                (one.list(1).map(Value::text).collect(), one.part(6).text(table::storage::LOCATION))
            };
            partitions.extend(self.found(found, None)?.list(0).map(Value::part).map(read));
        }
        Ok(partitions)
    }

    async fn create(&self, schema: &str, entry: &Entry) -> Result<bool> {
        const EXISTS: i16 = 1;
        const FAILED: i16 = 3;
        let create = |entry: &Entry| {
            self.call("create_table", [table::changed(table::new(schema, entry), entry).into()])
        };
        let mut answer = create(entry).await?;
        if answer.as_ref().is_err_and(|thrown| [FAILED, UNDECLARED].contains(&thrown.number))
            && entry.path().is_some()
        {
            answer = create(&self.with_placeholder(schema, entry).await?).await?;
        }
        match answer {
            Err(thrown) if thrown.number == EXISTS => Ok(false),
            answer => self.found(answer, None).map(|_| true),
        }
    }

    async fn alter(&self, schema: &str, table: &str, change: Change<'_>) -> Result<()> {
        let mut needs_placeholder = false;
        for _ in 0..ALTER_ATTEMPTS {
            let Some(stored) = self.stored(schema, table).await? else { return Ok(()) };
            let (before, mut entry) = (table::read(&stored), table::read(&stored));
            if !change(&mut entry)? {
                return Ok(());
            }
            if entry != before {
                entry.parameters.remove(LAST_CHANGE);
            }
            if needs_placeholder {
                entry = self.with_placeholder(schema, &entry).await?;
            }
            match self.replace(schema, &stored, &entry).await? {
                Ok(_) => return Ok(()),
                Err(thrown) if thrown.message.contains(HAS_CHANGED) => {}
                Err(_)
                    if !needs_placeholder && entry.location != before.location && entry.path().is_some() =>
                {
                    needs_placeholder = true
                }
                Err(thrown) => return Err(self.refusal(&thrown)),
            }
        }
        bail!(ForeignCatalog, "Others keep changing the entry of {schema}.{table}. Try again later.")
    }

    /// The server has no call that only asks, so this stores the entry as it is.
    async fn check_may_alter(&self, schema: &str, table: &str) -> Result<()> {
        self.alter(schema, table, &|_| Ok(true)).await
    }

    async fn drop_table(&self, schema: &str, table: &str) -> Result<()> {
        let deletes_files = Value::Bool(false);
        self.found(self.call("drop_table", [schema.into(), table.into(), deletes_files]).await?, Some(1))
            .map(drop)
    }
}
