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

/// Ends a placeholder that stands where the table's folder belongs. Unlike Spark's, it gives way at the next move.
pub const OUR_PLACEHOLDER: &str = "-lakeshift-__PLACEHOLDER__";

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
    Iceberg,
    /// Such as `Hudi`.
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
            columns: stand_in_columns(),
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
            () if table_type == "iceberg" => Format::Iceberg,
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

    /// The current metadata file of an Iceberg table.
    pub fn iceberg_metadata(&self) -> Result<Location> {
        parse(find(&self.parameters, "metadata_location").unwrap_or_default())
    }

    pub fn root(&self) -> Result<Location> {
        parse(self.path().unwrap_or(&self.location))
    }

    /// Where there is one, the storage descriptor's location does not count.
    pub fn path(&self) -> Option<&str> {
        // Hive's own tables may keep a `path` from before they were moved.
        let is_hives = self.format() == Format::Parquet && !self.parameters.contains_key(PROVIDER);
        find(&self.serde_parameters, "path").filter(|path| !is_hives && !path.is_empty())
    }

    /// False where Spark has left a stand-in, for columns that Hive could not describe.
    pub fn lists_columns(&self) -> bool {
        !self.columns.is_empty() && self.columns != stand_in_columns()
    }

    /// Whether Spark's own schema, which it cuts into parts if it is long, has a value for a column that a file lacks.
    pub fn has_backfilled_column(&self) -> bool {
        let whole = find(&self.parameters, "spark.sql.sources.schema");
        let parts =
            (0..).map_while(|part| find(&self.parameters, &format!("spark.sql.sources.schema.part.{part}")));
        String::from_iter(whole.into_iter().chain(parts)).contains("\"EXISTS_DEFAULT\"")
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
            if field.ends_with(OUR_PLACEHOLDER) || parse(field).is_ok_and(|named| named == from) {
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

fn stand_in_columns() -> Vec<(String, String)> {
    vec![("col".into(), "array<string>".into())]
}

fn short(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

/// An entry holds a path as Hadoop prints it, which has no escapes.
pub(crate) fn parse(text: &str) -> Result<Location> {
    match text.split_once(":/") {
        _ if text.starts_with('/') => Location::from_path(text.as_ref()),
        Some((scheme, _)) if scheme.eq_ignore_ascii_case("file") => {
            Location::parse(&text.replace('%', "%25"))
        }
        // Its usual port would get the advice for a URL with settings in it.
        Some(("hdfs", _)) => Location::parse(text).map_err(|_| {
            error!(
                InvalidLocation,
                "lakeshift cannot reach hdfs: locations. Copy the table to an object store."
            )
        }),
        Some(_) => Location::parse(text),
        None => bail!(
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

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "s3a://sales/orders";
    const NEW: &str = "s3a://lake/orders-1";
    const PARQUET: &str = "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat";

    fn pairs(pairs: &[(&str, &str)]) -> Parameters {
        pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }

    fn entry(table_type: &str, parameters: &[(&str, &str)], location: &str, path: Option<&str>) -> Entry {
        Entry {
            table_type: table_type.into(),
            parameters: pairs(parameters),
            location: location.into(),
            serde_parameters: pairs(path.map(|path| ("path", path)).as_slice()),
            ..Entry::default()
        }
    }

    /// Also checks that a rollback gives back the very entry.
    fn converted(original: &Entry) -> Entry {
        let [old, new] = ["s3://sales/orders", "s3://lake/orders-1"].map(|url| Location::parse(url).unwrap());
        assert_eq!((original.format(), original.root().unwrap()), (Format::Delta, old.clone()));
        let mut converted = original.clone();
        converted.point_at(&new, true).unwrap();
        let mut back = converted.clone();
        back.point_at(&old, false).unwrap();
        assert_eq!(back, *original);
        converted.parameters.remove(BEFORE_MANAGED);
        converted
    }

    #[test]
    fn sparks_entry_keeps_its_placeholder() {
        let (parameters, placeholder) =
            ([(PROVIDER, "DELTA"), ("EXTERNAL", "TRUE")], "s3a://sales/db/orders-__PLACEHOLDER__");
        let spark = |path| entry(EXTERNAL_TABLE, &parameters, placeholder, Some(path));
        assert_eq!(converted(&spark(OLD)), spark(NEW));
    }

    #[test]
    fn trinos_managed_entry_follows_in_three_fields_and_becomes_external() {
        let managed = entry("MANAGED_TABLE", &[(PROVIDER, "DELTA"), ("location", OLD)], OLD, Some(OLD));
        let parameters = [(PROVIDER, "DELTA"), ("location", NEW), ("EXTERNAL", "TRUE")];
        assert_eq!(converted(&managed), entry(EXTERNAL_TABLE, &parameters, NEW, Some(NEW)));
    }

    #[test]
    fn athenas_entry_follows_without_a_path() {
        let athena = |at| entry(EXTERNAL_TABLE, &[("table_type", "DELTA"), ("EXTERNAL", "TRUE")], at, None);
        assert_eq!(converted(&athena(OLD)), athena(NEW));
        let with_slash = entry(EXTERNAL_TABLE, &[("table_type", "delta")], "s3://sales/orders/", Some(""));
        assert_eq!(with_slash.root().unwrap(), athena(OLD).root().unwrap());
    }

    #[test]
    fn hive_4_no_longer_purges_a_converted_table() {
        let external = [(PROVIDER, "delta"), ("EXTERNAL", "TRUE")];
        let purged =
            [external, [("external.table.purge", "TRUE"), ("TRANSLATED_TO_EXTERNAL", "TRUE")]].concat();
        assert_eq!(
            converted(&entry(EXTERNAL_TABLE, &purged, OLD, Some(OLD))),
            entry(EXTERNAL_TABLE, &external, NEW, Some(NEW))
        );
    }

    #[test]
    fn a_table_with_parquet_files_is_a_parquet_table_only_if_each_file_counts() {
        let format = |table_type, parameters: &[_], input_format: &str| {
            Entry { input_format: input_format.into(), ..entry(table_type, parameters, OLD, None) }.format()
        };
        for parameters in [&[][..], &[(PROVIDER, "PARQUET")], &[(PROVIDER, "hive")]] {
            assert_eq!(format(EXTERNAL_TABLE, parameters, PARQUET), Format::Parquet);
        }
        assert_eq!(format(EXTERNAL_TABLE, &[("table_type", "ICEBERG")], PARQUET), Format::Iceberg);
        for (name, found) in [
            ("view", format("VIRTUAL_VIEW", &[(PROVIDER, "delta")], "")),
            ("view", format("MATERIALIZED_VIEW", &[], PARQUET)),
            ("governed by Lake Formation", format("GOVERNED", &[], PARQUET)),
            ("Hudi", format(EXTERNAL_TABLE, &[(PROVIDER, "hudi")], PARQUET)),
            ("Hudi", format(EXTERNAL_TABLE, &[], "org.apache.hudi.hadoop.HoodieParquetInputFormat")),
            ("Hive ACID", format("MANAGED_TABLE", &[("transactional", "TRUE")], PARQUET)),
            (
                "symlink manifest",
                format(EXTERNAL_TABLE, &[], "org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat"),
            ),
            ("paimon", format(EXTERNAL_TABLE, &[(PROVIDER, "paimon")], PARQUET)),
            (
                "kudustoragehandler",
                format(EXTERNAL_TABLE, &[("storage_handler", "a.KuduStorageHandler")], PARQUET),
            ),
            ("Orc", format(EXTERNAL_TABLE, &[], "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat")),
            ("unknown", format("", &[], "")),
        ] {
            assert_eq!(found, Format::Other(name.into()));
        }
    }

    #[test]
    fn hives_own_parquet_table_is_not_at_a_path_that_it_has_kept() {
        let moved = Entry { input_format: PARQUET.into(), ..entry(EXTERNAL_TABLE, &[], NEW, Some(OLD)) };
        assert_eq!(moved.root().unwrap().to_string(), NEW);
    }

    #[test]
    fn a_location_has_no_escapes() {
        for prefix in ["", "file:", "FILE:", "file://", "file://localhost"] {
            let root = parse(&format!("{prefix}/nowhere/a%20b c#?")).unwrap();
            assert_eq!(spell(&root).unwrap(), "file:/nowhere/a%20b c#?");
        }
        assert_eq!(spell(&parse("s3a://b/100%").unwrap()).unwrap(), "s3a://b/100%");
    }

    #[test]
    fn a_location_that_cannot_be_used_says_why_and_repeats_no_secret() {
        for (text, cause) in [
            ("", "no absolute location"),
            ("orders", "no absolute location"),
            ("file://server/orders", "cannot name a host"),
            ("hdfs://namenode:8020/orders", "cannot reach hdfs:"),
            ("s3a://key:hunter2@sales/orders", "cannot hold credentials"),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
        assert!(
            spell(&Location::parse("az://sales/orders").unwrap()).unwrap_err().message().contains("abfss:")
        );
    }
}
