//! `SHOW CREATE TABLE`: the statement that makes a table or a view like this one.

use lakeshift_core::catalog::{TableKind, ViewEntry, quote};
use lakeshift_core::delta::definition::identity::Identity;
use lakeshift_core::delta::definition::properties;
use lakeshift_core::delta::schema::paths;
use lakeshift_core::operations::clustering::clustering_columns;
use lakeshift_core::table::Table;

use crate::error::Result;
use crate::plan::column_facts::ColumnFacts;
use crate::sql::literal;

pub(crate) fn of_table(table: &Table) -> Result<String> {
    let definition = &table.snapshot.definition;
    let column = |column: ColumnFacts| {
        let ColumnFacts {
            name,
            data_type,
            nullable,
            comment,
            default,
            generated,
            identity,
            partition_index: _,
        } = column;
        let clauses = [
            (!nullable).then(|| " NOT NULL".to_owned()),
            generated.map(|expression| format!(" GENERATED ALWAYS AS ({expression})")),
            identity.map(|Identity { start, step, takes_values }| {
                let when = if takes_values { "BY DEFAULT" } else { "ALWAYS" };
                format!(" GENERATED {when} AS IDENTITY (START WITH {start} INCREMENT BY {step})")
            }),
            default.map(|expression| format!(" DEFAULT {expression}")),
            comment.map(|comment| format!(" COMMENT {}", literal(&comment))),
        ];
        format!("{} {data_type}{}", quote(&name), clauses.into_iter().flatten().collect::<String>())
    };
    let columns = ColumnFacts::of_table(definition)?.into_iter().map(column);
    let partitions: Vec<_> = definition.metadata.partition_columns.iter().map(|name| quote(name)).collect();
    let clustering: Vec<_> =
        clustering_columns(&table.snapshot)?.iter().map(|path| paths::spell(path)).collect();
    let settable = definition.properties().iter().filter(|(key, _)| !properties::is_internal(key));
    let settable: Vec<_> =
        settable.map(|(key, value)| format!("{} = {}", literal(key), literal(value))).collect();
    let is_external = table.entry.as_ref().is_some_and(|entry| entry.kind == TableKind::External);
    let clauses = [
        Some(format!("CREATE TABLE {table} {}", block(columns.collect()))),
        Some("USING delta".to_owned()),
        (!partitions.is_empty()).then(|| format!("PARTITIONED BY ({})", partitions.join(", "))),
        (!clustering.is_empty()).then(|| format!("CLUSTER BY ({})", clustering.join(", "))),
        definition.metadata.description.as_deref().map(|comment| format!("COMMENT {}", literal(comment))),
        is_external.then(|| format!("LOCATION {}", literal(&table.snapshot.root().to_string()))),
        (!settable.is_empty()).then(|| format!("TBLPROPERTIES {}", block(settable))),
    ];
    Ok(clauses.into_iter().flatten().collect::<Vec<_>>().join("\n"))
}

pub(crate) fn of_view(view: &ViewEntry) -> String {
    let comment = |text: &Option<String>| {
        text.as_deref().map(|text| format!(" COMMENT {}", literal(text))).unwrap_or_default()
    };
    let columns: Vec<_> =
        view.columns.iter().map(|(name, text)| format!("{}{}", quote(name), comment(text))).collect();
    let columns = if columns.is_empty() { String::new() } else { format!(" {}", block(columns)) };
    format!("CREATE VIEW {}{columns}{}\nAS {}", view.name, comment(&view.comment), view.query)
}

fn block(items: Vec<String>) -> String {
    format!("(\n  {})", items.join(",\n  "))
}
