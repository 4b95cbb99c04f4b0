//! `CLUSTER BY`: the columns by which `OPTIMIZE` groups a table's rows into files.

use serde_json::json;

use crate::delta::definition::features::CLUSTERING;
use crate::delta::schema::paths::{self, spell};
use crate::delta::schema::{DataType, PrimitiveType, StructField, type_name};
use crate::delta::{CLUSTERING_DOMAINS, Definition, Domain, Snapshot, TableSchema};
use crate::error::{Result, bail};

/// Spark's limit.
const MOST_COLUMNS: usize = 4;

/// The path of each clustering column, by the names that users see.
pub fn clustering_columns(snapshot: &Snapshot) -> Result<Vec<Vec<String>>> {
    let schema = snapshot.definition.schema()?;
    let fields = schema.nested_fields();
    let logical = |physical: Vec<String>| {
        let (path, _) = fields
            .iter()
            .find(|(path, _)| path.iter().map(|field| schema.physical_name(field)).eq(&physical))?;
        Some(names(path))
    };
    Ok(snapshot.clustering_columns().into_iter().filter_map(logical).collect())
}

/// Gives `definition` the feature, if it can be clustered by these columns.
pub(super) fn allow(definition: &mut Definition, columns: &[Vec<String>]) -> Result<()> {
    if columns.is_empty() {
        return Ok(());
    }
    if !definition.metadata.partition_columns.is_empty() {
        bail!(
            InvalidArgument,
            "A table is either partitioned or clustered. Make one with CLUSTER BY and no PARTITIONED BY."
        );
    }
    if columns.len() > MOST_COLUMNS {
        bail!(InvalidArgument, "CLUSTER BY takes at most {MOST_COLUMNS} columns, and got {}.", columns.len());
    }
    let schema = definition.schema()?;
    for (index, path) in columns.iter().enumerate() {
        let name = spell(path);
        let Some(field) = schema.fields_along(path).and_then(|mut fields| fields.pop()) else {
            bail!(InvalidArgument, "The clustering column {name} is not a column of the table.");
        };
        if !has_bounds(&field.data_type) {
            bail!(
                InvalidArgument,
                "A table cannot be clustered by {name}, of type {}. It takes numbers, strings, dates and timestamps.",
                type_name(&field.data_type)
            );
        }
        if columns[..index].iter().any(|earlier| paths::starts_with(path, earlier)) {
            bail!(InvalidArgument, "The clustering column {name} is named twice.");
        }
        if !gets_statistics(definition, &schema, path) {
            bail!(
                InvalidArgument,
                "The clustering column {name} gets no statistics. List it in delta.dataSkippingStatsColumns."
            );
        }
    }
    definition.require(CLUSTERING);
    Ok(())
}

/// The action that records these columns, or that a table with the feature has none.
pub(super) fn domain(definition: &Definition, columns: &[Vec<String>]) -> Result<Option<Domain>> {
    if !definition.protocol.has(CLUSTERING) {
        return Ok(None);
    }
    let schema = definition.schema()?;
    let physical = |fields: Vec<&StructField>| {
        json!(fields.iter().map(|field| schema.physical_name(field)).collect::<Vec<_>>())
    };
    let paths: Vec<_> = columns.iter().filter_map(|path| schema.fields_along(path)).map(physical).collect();
    let configuration = json!({ "clusteringColumns": paths }).to_string();
    Ok(Some(Domain { domain: CLUSTERING_DOMAINS[0].into(), configuration, removed: false }))
}

fn has_bounds(data_type: &DataType) -> bool {
    use PrimitiveType::{
        Byte, Date, Decimal, Double, Float, Integer, Long, Short, String, Timestamp, TimestampNtz,
    };

    matches!(
        data_type,
        DataType::Primitive(
            Byte | Short
                | Integer
                | Long
                | Float
                | Double
                | Decimal(_)
                | String
                | Date
                | Timestamp
                | TimestampNtz
        )
    )
}

/// By Spark's rule, which counts each field of a struct as a column.
fn gets_statistics(definition: &Definition, schema: &TableSchema, path: &[String]) -> bool {
    if let Some(listed) = definition.properties().stats_columns() {
        return listed.iter().any(|listed| paths::starts_with(path, listed));
    }
    let fields = schema.nested_fields();
    let leaves = fields.iter().filter(|(_, field)| !matches!(field.data_type, DataType::Struct(_)));
    leaves
        .take(definition.properties().stats_column_count())
        .any(|(leaf, _)| paths::starts_with(&names(leaf), path))
}

fn names(path: &[&StructField]) -> Vec<String> {
    path.iter().map(|field| field.name.clone()).collect()
}
