//! A table's entry in a metastore, as Spark, Trino and Athena write and read it.
//!
//! Spark and Trino take a Delta table's location from the serde parameter `path`. Spark may leave a placeholder in the storage
//! descriptor, where Athena looks, and Trino repeats the location in a table parameter.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::{Result, bail, error};
use crate::storage::Location;

const PROVIDER: &str = "spark.sql.sources.provider";
const EXTERNAL_TABLE: &str = "EXTERNAL_TABLE";

/// With the table's type, these decide whether another engine's `DROP TABLE` deletes the files and its `RENAME` moves them.
const OWNERSHIP: [&str; 3] = ["EXTERNAL", "external.table.purge", "TRANSLATED_TO_EXTERNAL"];

/// The parameter that keeps an [`Ownership`] for the rollback.
const BEFORE_MANAGED: &str = "lakeshift.beforeManaged";

pub type Parameters = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    /// Empty, like any other text here, if the entry has none.
    pub table_type: String,
    pub parameters: Parameters,
    /// That of the storage descriptor.
    pub location: String,
    pub serde_parameters: Parameters,
    pub serde_library: String,
    pub input_format: String,
    pub output_format: String,
    /// Each with its name and its type.
    pub columns: Vec<(String, String)>,
    pub partition_columns: Vec<(String, String)>,
    pub owner: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Format {
    Delta,
    Parquet,
    /// Such as `Iceberg`.
    Other(String),
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ownership {
    table_type: String,
    parameters: Parameters,
}

impl Entry {
    /// All three engines take the columns from the log, and expect this stand-in for them.
    pub fn delta(name: &str, root: &Location, owner: &str) -> Result<Self> {
        let location = spell(root)?;
        // The last two keep the metastore from listing the folder for its statistics.
        let parameters = [(PROVIDER, "delta"), ("EXTERNAL", "TRUE"), ("numFiles", "-1"), ("totalSize", "-1")];
        Ok(Self {
            name: name.to_owned(),
            table_type: EXTERNAL_TABLE.into(),
            parameters: parameters.map(|(key, value)| (key.into(), value.into())).into(),
            serde_parameters: [
                ("path".into(), location.clone()),
                ("serialization.format".into(), "1".into()),
            ]
            .into(),
            location,
            serde_library: "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".into(),
            input_format: "org.apache.hadoop.mapred.SequenceFileInputFormat".into(),
            output_format: "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat".into(),
            columns: vec![("col".into(), "array<string>".into())],
            partition_columns: Vec::new(),
            owner: owner.to_owned(),
        })
    }

    /// Hudi, Hive's transactions and manifests all have Parquet's serde, over folders in which not each file counts.
    pub fn format(&self) -> Format {
        let parameter = |key| find(&self.parameters, key).unwrap_or_default().to_lowercase();
        let (provider, table_type) = (parameter(PROVIDER), parameter("table_type"));
        let other = |name: &str| Format::Other(name.to_owned());
        match () {
            () if self.table_type.contains("VIEW") => other("view"),
            () if self.table_type == "GOVERNED" => other("governed by Lake Formation"),
            () if table_type == "iceberg" => other("Iceberg"),
            () if provider == "hudi" || self.input_format.contains("Hoodie") => other("Hudi"),
            () if self.input_format.contains("Symlink") => other("symlink manifest"),
            () if provider == "delta" || table_type == "delta" => Format::Delta,
            () if parameter("transactional") == "true" => other("Hive ACID"),
            () if provider == "parquet" => Format::Parquet,
            () if !["", "hive"].contains(&provider.as_str()) => Format::Other(provider),
            () if !parameter("storage_handler").is_empty() => other(short(&parameter("storage_handler"))),
            () if self.input_format.ends_with("ParquetInputFormat") => Format::Parquet,
            () if self.input_format.is_empty() => other("unknown"),
            () => other(short(&self.input_format).trim_end_matches("InputFormat")),
        }
    }

    pub fn root(&self) -> Result<Location> {
        // Hive's own tables may keep a `path` from before they were moved.
        let is_hives = self.format() == Format::Parquet && !self.parameters.contains_key(PROVIDER);
        parse(find(&self.serde_parameters, "path").filter(|_| !is_hives).unwrap_or(&self.location))
    }

    /// Whether the metastore's partitions, and not the folders, say which files count.
    pub fn lists_partitions(&self) -> bool {
        let is_by_spark =
            find(&self.parameters, PROVIDER).is_some_and(|provider| provider.eq_ignore_ascii_case("parquet"));
        !self.partition_columns.is_empty()
            && (!is_by_spark || find(&self.parameters, "spark.sql.partitionProvider") == Some("catalog"))
    }

    /// Changes each field that names the table's folder. A folder that `is_managed` is not for another engine to delete.
    pub fn point_at(&mut self, to: &Location, is_managed: bool) -> Result<()> {
        let from = self.root()?;
        // The engines that read the entry may know a store by only one of its schemes.
        let same_kind = from.origin().split(':').next() == to.origin().split(':').next();
        let spelled = spell(&if same_kind { to.clone().with_alias(from.alias()) } else { to.clone() })?;
        let paths = self.serde_parameters.iter_mut().filter(|(key, _)| key.eq_ignore_ascii_case("path"));
        for field in
            paths.map(|(_, path)| path).chain(self.parameters.get_mut("location")).chain([&mut self.location])
        {
            if parse(field).is_ok_and(|named| named == from) {
                field.clone_from(&spelled);
            }
        }
        if !is_managed {
            let before =
                self.parameters.remove(BEFORE_MANAGED).and_then(|text| serde_json::from_str(&text).ok());
            before.map(|before| self.replace_ownership(before));
            return Ok(());
        }
        let external = || Ownership {
            table_type: EXTERNAL_TABLE.into(),
            parameters: [("EXTERNAL".into(), "TRUE".into())].into(),
        };
        let before = self.replace_ownership(external());
        if before != external() {
            let text =
                serde_json::to_string(&before).map_err(|e| error!(Internal, "Cannot encode JSON: {e}."))?;
            self.parameters.insert(BEFORE_MANAGED.into(), text);
        }
        Ok(())
    }

    fn replace_ownership(&mut self, new: Ownership) -> Ownership {
        let is_part =
            |key: &String, _: &mut String| OWNERSHIP.iter().any(|part| part.eq_ignore_ascii_case(key));
        let parameters = self.parameters.extract_if(.., is_part).collect();
        self.parameters.extend(new.parameters);
        Ownership { table_type: std::mem::replace(&mut self.table_type, new.table_type), parameters }
    }
}

fn find<'a>(parameters: &'a Parameters, key: &str) -> Option<&'a str> {
    parameters.iter().find(|(known, _)| known.eq_ignore_ascii_case(key)).map(|(_, value)| value.as_str())
}

fn short(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

/// An entry holds a path as Hadoop prints it, which has no escapes.
pub(crate) fn parse(text: &str) -> Result<Location> {
    match text.strip_prefix("file:").unwrap_or(text) {
        path if path.starts_with('/') => Location::from_path(path.as_ref()),
        url if url.contains("://") => Location::parse(url),
        _ => bail!(
            InvalidLocation,
            "The entry has no absolute location. Give it one, with the engine that made it."
        ),
    }
}

/// Refuses a place that the other engines could not find.
pub(crate) fn spell(root: &Location) -> Result<String> {
    if root.origin().starts_with("az:") {
        bail!(
            InvalidLocation,
            "Spark and Trino do not know the scheme of {root}. Write that location as an abfss: URL."
        );
    }
    Ok(format!("{}{root}", if root.is_local() { "file:" } else { "" }))
}
