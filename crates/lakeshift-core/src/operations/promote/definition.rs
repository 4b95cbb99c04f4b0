//! Gives the source's definition the changes that the clone has made to its own since the base.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::{DataType, Fields};
use serde_json::Value;

use super::branch::Versions;
use crate::delta::data::change_feed::holds_all_of;
use crate::delta::definition::features::{CLUSTERING, COLUMN_MAPPING};
use crate::delta::definition::identity::{self, MARK};
use crate::delta::definition::properties::{self, MAPPING_MODE, MAX_COLUMN_ID, TIMESTAMPS, TYPE_WIDENING};
use crate::delta::schema::nested_ids::NESTED_IDS;
use crate::delta::schema::{
    self, CHAR_TYPE, COLUMN_ID, ColumnMapping, GENERATED, INVARIANT, PHYSICAL_NAME, StructField, field_text,
};
use crate::delta::{CLUSTERING_DOMAINS, Definition, OldFiles, Snapshot, TableSchema};
use crate::error::{Result, bail};

/// A part of a definition that changes as a whole. The protocol is none: it is raised only as far as the rest needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Columns,
    Clustering,
    Comment,
    Property(String),
}

/// The source as it is to be, but for its files.
pub(super) fn merge(versions: &Versions) -> Result<Snapshot> {
    let Versions { base, clone, source, original, undone: _ } = versions;
    let unlike = differences(source, clone)?;
    let (ours, mut theirs) = (&differences(base, clone)? & &unlike, &differences(base, source)? & &unlike);
    if let Some(original) = original {
        let changed = differences(original, source)?;
        theirs.retain(|part| *part == Part::Columns || changed.contains(part));
    }
    if !ours.is_empty() && !theirs.is_empty() {
        bail!(
            PromoteConflict,
            "Both have changed the table's definition: the clone {}, and the source {}.",
            list(&ours),
            list(&theirs)
        );
    }
    refuse_reissued(versions)?;

    let mut merged = source.clone();
    let (new, old) = (&mut merged.definition, &clone.definition);
    for part in &ours {
        match part {
            Part::Columns => {}
            Part::Clustering => {
                merged.domains.retain(|name, _| !CLUSTERING_DOMAINS.contains(&name.as_str()));
                let domains = CLUSTERING_DOMAINS.iter().filter_map(|name| clone.domains.get_key_value(*name));
                merged.domains.extend(domains.map(|(name, domain)| (name.clone(), domain.clone())));
                new.require(CLUSTERING);
            }
            Part::Comment => new.metadata.description.clone_from(&old.metadata.description),
            Part::Property(key) => new.metadata.configuration.adopt(key, old.properties()),
        }
    }
    let mut before = source.definition.clone();
    if ours.contains(&Part::Columns) || ours.contains(&Part::Property(MAPPING_MODE.into())) {
        adopt_columns(new, versions)?;
        // The columns have their physical names already.
        before.metadata.configuration.adopt(MAPPING_MODE, new.properties());
        before.protocol = new.protocol.clone();
    }
    if !ours.is_empty() {
        let keeps_files = keeps_files(&source.definition, new)?;
        let settled = new.settle(&before, if keeps_files { OldFiles::Kept } else { OldFiles::Readded });
        settled
            .map_err(|error| error.note("So the source cannot take the clone's change of its definition."))?;
    }
    for side in [source, clone] {
        identity::keep_marks(&mut new.metadata, &side.definition.metadata);
    }
    Ok(merged)
}

fn differences(a: &Snapshot, b: &Snapshot) -> Result<BTreeSet<Part>> {
    let ([ours, theirs], mut parts) = ([a, b].map(settings), BTreeSet::new());
    parts.extend(ours.keys().chain(theirs.keys()).filter(|part| ours.get(part) != theirs.get(part)).cloned());
    // Switching the mapping on changes no column.
    let are_mapped = is_mapped(&a.definition)? && is_mapped(&b.definition)?;
    let columns = |side: &Snapshot| -> Result<_> {
        Ok((
            comparable_columns(&side.definition, are_mapped)?,
            side.definition.metadata.partition_columns.clone(),
        ))
    };
    parts.extend((columns(a)? != columns(b)?).then_some(Part::Columns));
    Ok(parts)
}

/// Every part but the columns. How commits are timed is a matter of each table's log, and a move changes it.
fn settings(table: &Snapshot) -> BTreeMap<Part, String> {
    let mut definition = table.definition.clone();
    definition.resume_uniform();
    let chosen =
        definition.properties().iter().filter(|(key, _)| !properties::is_internal(key) && *key != TIMESTAMPS);
    chosen
        .map(|(key, value)| (Part::Property(key.clone()), value.clone()))
        .chain(definition.metadata.description.clone().map(|comment| (Part::Comment, comment)))
        .chain([(Part::Clustering, format!("{:?}", table.clustering_columns()))])
        .collect()
}

fn list(parts: &BTreeSet<Part>) -> String {
    let names = parts.iter().map(|part| match part {
        Part::Columns => "its columns".to_owned(),
        Part::Clustering => "its clustering".to_owned(),
        Part::Comment => "its comment".to_owned(),
        Part::Property(name) => name.clone(),
    });
    Vec::from_iter(names).join(" and ")
}

fn is_mapped(definition: &Definition) -> Result<bool> {
    Ok(definition.mapping()? != ColumnMapping::None)
}

fn comparable_columns(definition: &Definition, with_mapping: bool) -> Result<Value> {
    let mut columns = columns_json(definition)?;
    edit_fields(&mut columns, &|_, metadata| {
        metadata.retain(|key, _| key != MARK && !NESTED_IDS.contains(&key.as_str()))
    });
    if !with_mapping {
        strip_mapping(&mut columns);
    }
    Ok(columns)
}

/// In our own spelling, whichever engine wrote them.
fn columns_json(definition: &Definition) -> Result<Value> {
    Ok(serde_json::json!(schema::from_json(&definition.metadata.schema_string)?))
}

/// It leaves the physical names that a table without column mapping could not have.
fn strip_mapping(columns: &mut Value) {
    edit_fields(columns, &|name, metadata| {
        metadata.retain(|key, value| {
            key != COLUMN_ID && !NESTED_IDS.contains(&key.as_str()) && (key != PHYSICAL_NAME || value != name)
        })
    });
}

fn edit_fields(data_type: &mut Value, edit: &dyn Fn(&Value, &mut serde_json::Map<String, Value>)) {
    for field in data_type.get_mut("fields").and_then(Value::as_array_mut).into_iter().flatten() {
        let name = field["name"].clone();
        field["metadata"].as_object_mut().into_iter().for_each(|metadata| edit(&name, metadata));
        edit_fields(&mut field["type"], edit);
    }
    for inner in ["elementType", "keyType", "valueType"] {
        data_type.get_mut(inner).into_iter().for_each(|inner| edit_fields(inner, edit));
    }
}

fn adopt_columns(new: &mut Definition, versions: &Versions) -> Result<()> {
    let (clone, source) = (&versions.clone.definition, &versions.source.definition);
    let refuse = |key: &str| {
        bail!(
            Unsupported,
            "The clone's columns need {key}, which the clone alone was given, and which not every engine can read. Nothing \
             was changed. To go on, set it on the source as it is on the clone."
        )
    };
    new.metadata.schema_string.clone_from(&clone.metadata.schema_string);
    new.metadata.partition_columns.clone_from(&clone.metadata.partition_columns);
    if is_mapped(clone)? && new.properties().text(MAPPING_MODE) != clone.properties().text(MAPPING_MODE) {
        let mut columns = columns_json(clone)?;
        strip_mapping(&mut columns);
        new.metadata.schema_string = columns.to_string();
        if new.metadata.schema_string.contains(PHYSICAL_NAME) || !keeps_files(source, new)? {
            return refuse(MAPPING_MODE);
        }
    } else if is_mapped(clone)? {
        // A column that the source has added and dropped again may still be in its files, under its id.
        let last = |side: &Snapshot| side.properties().number(MAX_COLUMN_ID);
        let known = last(&versions.base).max(versions.undone.as_ref().and_then(last));
        if last(&versions.source) > known && last(&versions.clone) > last(&versions.base) {
            bail!(PromoteConflict, "Both have given ids to new columns.");
        }
        new.require(COLUMN_MAPPING);
        if last(&versions.clone) > last(&versions.source) {
            new.metadata.configuration.adopt(MAX_COLUMN_ID, clone.properties());
        }
    }
    // No property shows these two.
    let gained = &clone.protocol.features() - &versions.base.definition.protocol.features();
    for feature in gained {
        if feature == "invariants" || (feature.starts_with("typeWidening") && new.has_widened_types()) {
            new.require(feature);
        }
    }
    if new.has_widened_types() && !new.may_widen_types() && !new.properties().is_true(TYPE_WIDENING) {
        return refuse(TYPE_WIDENING);
    }
    Ok(())
}

/// Both sides count on from the base, so they have handed out the same values.
fn refuse_reissued(Versions { base, clone, source, original, undone }: &Versions) -> Result<()> {
    let mark = |side: &Snapshot, physical: &str| -> Result<_> {
        let columns = side.definition.schema()?.columns;
        Ok(columns
            .iter()
            .find(|column| column.physical.name() == physical)
            .and_then(|column| identity::mark(&column.field)))
    };
    for column in
        clone.definition.schema()?.columns.iter().filter(|column| identity::mark(&column.field).is_some())
    {
        let physical = column.physical.name();
        let known = [base].into_iter().chain(original).chain(undone).map(|side| mark(side, physical));
        if mark(clone, physical)? != mark(base, physical)?
            && !known.collect::<Result<Vec<_>>>()?.contains(&mark(source, physical)?)
        {
            bail!(PromoteConflict, "Both have handed out values of the identity column {}.", column.name());
        }
    }
    Ok(())
}

/// Whether the files of a table can stay when its definition goes from `old` to `new`.
pub(super) fn keeps_files(old: &Definition, new: &Definition) -> Result<bool> {
    Ok(reads_files(old, new)? && (is_mapped(new)? || !is_mapped(old)?))
}

/// Whether `new` reads from a file the values that `old` does, in the columns that it has not dropped.
pub(super) fn reads_files(old: &Definition, new: &Definition) -> Result<bool> {
    let sides = [old.schema()?, new.schema()?];
    let partitions = |side: &TableSchema| {
        Vec::from_iter(side.partitions.iter().map(|index| side.columns[*index].physical.name().clone()))
    };
    let fields =
        |side: &TableSchema| Fields::from_iter(side.columns.iter().map(|column| column.physical.clone()));
    let leeway = Leeway { drops: is_mapped(new)?, widens: new.has_widened_types() };
    // A `REPLACE` gives every mapped column a new physical name.
    let has_survivor = fields(&sides[0]).iter().any(|old| fields(&sides[1]).find(old.name()).is_some());
    Ok(has_survivor
        && partitions(&sides[0]) == partitions(&sides[1])
        && (sides[0].mapping == ColumnMapping::Id) == (sides[1].mapping == ColumnMapping::Id)
        && leeway.reads(&DataType::Struct(fields(&sides[0])), &DataType::Struct(fields(&sides[1]))))
}

struct Leeway {
    drops: bool,
    widens: bool,
}

impl Leeway {
    fn reads(&self, old: &DataType, new: &DataType) -> bool {
        match (old, new) {
            (DataType::Struct(old), DataType::Struct(new)) => old.iter().all(|old| {
                new.find(old.name())
                    .map_or(self.drops, |(_, new)| self.reads(old.data_type(), new.data_type()))
            }),
            (DataType::List(old), DataType::List(new)) | (DataType::Map(old, _), DataType::Map(new, _)) => {
                self.reads(old.data_type(), new.data_type())
            }
            _ => old == new || old.is_null() || (self.widens && holds_all_of(new, old)),
        }
    }
}

/// Whether `new` may refuse a row that `old` has let in.
pub(super) fn asks_more(old: &Definition, new: &Definition) -> Result<bool> {
    let rules = |definition: &Definition| -> Result<Vec<Value>> {
        let demands = ["\"nullable\":false", "ontainsNull\":false", CHAR_TYPE, GENERATED, INVARIANT];
        let mut columns = comparable_columns(definition, false)?;
        let columns = columns["fields"].as_array_mut().map(std::mem::take).unwrap_or_default();
        let strict = columns
            .into_iter()
            .filter(|column| demands.iter().any(|demand| column.to_string().contains(demand)));
        Ok(strict.chain(definition.properties().constraints().map(|(_, text)| text.into())).collect())
    };
    let old = rules(old)?;
    Ok(rules(new)?.iter().any(|rule| !old.contains(rule)))
}

/// Only a `REPLACE` makes a column a generated one, and the other side's rows have no value that follows from it.
pub(super) fn refuse_new_expressions(old: &Definition, new: &Definition) -> Result<()> {
    let old = old.schema()?.columns;
    for column in new.schema()?.columns {
        let expression = field_text(&column.field, GENERATED);
        let before = old.iter().find(|old| old.physical.name() == column.physical.name());
        if expression.is_some() && before.and_then(|old| field_text(&old.field, GENERATED)) != expression {
            bail!(
                PromoteConflict,
                "One has made {} a generated column, and the other has added rows.",
                column.name()
            );
        }
    }
    Ok(())
}

/// The name of each column and field at any depth, by the physical names that lead to it.
pub(super) fn stored_fields(definition: &Definition) -> Result<BTreeMap<Vec<String>, String>> {
    fn collect(
        table: &TableSchema,
        field: &StructField,
        parent: &[String],
        found: &mut BTreeMap<Vec<String>, String>,
    ) {
        let path = [parent, &[table.physical_name(field).to_owned()]].concat();
        let mut inner = vec![&field.data_type];
        while let Some(data_type) = inner.pop() {
            match data_type {
                schema::DataType::Struct(fields) => {
                    fields.fields().for_each(|child| collect(table, child, &path, found))
                }
                schema::DataType::Array(array) => inner.push(&array.element_type),
                schema::DataType::Map(map) => inner.extend([&map.key_type, &map.value_type]),
                schema::DataType::Primitive(_) | schema::DataType::Variant(_) => {}
            }
        }
        found.insert(path, field.name.clone());
    }
    let (table, mut found) = (definition.schema()?, BTreeMap::new());
    table.columns.iter().for_each(|column| collect(&table, &column.field, &[], &mut found));
    Ok(found)
}
