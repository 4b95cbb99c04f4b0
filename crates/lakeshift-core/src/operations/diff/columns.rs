//! Finds each column and field of the new side on the old one, and gives both sides one schema to be read with.
//!
//! A physical name outlives a rename, so it counts first. What only the new side has is null on the old one, and what
//! only the old side has is not read.

use super::Sides;
use crate::delta::data::change_feed::holds_all_of;
use crate::delta::definition::properties::MAX_COLUMN_ID;
use crate::delta::schema::{
    self, ArrayType, CHAR_TYPE, COLUMN_ID, COMMENT, ColumnMapping, DEFAULT, DataType, GENERATED, MapType,
    MetadataValue, PHYSICAL_NAME, StructField, field_text, quote, same_name, struct_of, to_arrow, type_name,
};
use crate::delta::{Definition, TableSchema};
use crate::error::Result;

/// No file has a column of this name.
const ABSENT: &str = "lakeshift absent";

pub(super) struct Alignment {
    /// They have the same columns in the same types, and each finds them in the files of its own side.
    pub schemas: Sides<TableSchema>,
    pub changes: Vec<String>,
    /// Whether a file that both sides have gives both the same rows.
    pub reads_alike: bool,
    /// Names a column of which neither type holds the other's values.
    pub clash: Option<String>,
}

struct Aligner<'a> {
    tables: Sides<&'a TableSchema>,
    /// The old side cannot have dropped a column with a higher id.
    last_old_id: i64,
    changes: Vec<String>,
    reads_alike: bool,
    clash: Option<String>,
}

impl Alignment {
    pub fn of([old, new]: Sides<&Definition>) -> Result<Self> {
        let tables = [&old.schema()?, &new.schema()?];
        let last_old_id = old.properties().number(MAX_COLUMN_ID).unwrap_or(i64::MAX);
        let mut aligner =
            Aligner { tables, last_old_id, changes: Vec::new(), reads_alike: true, clash: None };
        let fields = aligner
            .fields(tables.map(|table| table.columns.iter().map(|column| &column.field).collect()), "")?;

        let partitions = [0, 1].map(|side| {
            let stored =
                tables[side].partitions.iter().map(|index| tables[side].columns[*index].physical.name());
            let renamed = stored.filter_map(|name| {
                fields[side].iter().find(|field| field_text(field, PHYSICAL_NAME) == Some(name))
            });
            Vec::from_iter(renamed.map(|field| field.name.clone()))
        });
        if partitions[0] != partitions[1] || tables[0].partitions.len() != tables[1].partitions.len() {
            aligner.changes.push(format!("partitions by ({})", partitions[1].join(", ")));
        }
        let schema = |side: usize| {
            let mapping = if tables[side].mapping == ColumnMapping::Id {
                ColumnMapping::Id
            } else {
                ColumnMapping::Name
            };
            TableSchema::new(&schema::to_json(&struct_of(fields[side].clone())?)?, &partitions[side], mapping)
        };
        let Aligner { changes, reads_alike, clash, .. } = aligner;
        Ok(Self { schemas: [schema(0)?, schema(1)?], changes, reads_alike, clash })
    }
}

impl Aligner<'_> {
    fn fields(
        &mut self,
        [old, new]: Sides<Vec<&StructField>>,
        parent: &str,
    ) -> Result<Sides<Vec<StructField>>> {
        let (partners, path) =
            (self.partners(&old, &new), |field: &StructField| format!("{parent}{}", quote(&field.name)));
        let dropped = old.iter().enumerate().filter(|(index, _)| !partners.contains(&Some(*index)));
        self.changes.extend(dropped.map(|(_, field)| format!("drops {}", path(field))));

        let mut aligned = [Vec::new(), Vec::new()];
        for (field, partner) in new.into_iter().zip(&partners) {
            let pair = match partner.map(|index| old[index]) {
                Some(before) => {
                    self.note_changes([before, field], [path(before), path(field)]);
                    let [was, is] = self.types([&before.data_type, &field.data_type], &path(field))?;
                    [self.located(0, before, field, was), self.located(1, field, field, is)]
                }
                None => {
                    self.changes.push(format!("adds {} {}", path(field), type_name(&field.data_type)));
                    // If it is one that the old side has dropped, a shared file has values of it.
                    self.reads_alike &= self.tables[0].mapping == ColumnMapping::None
                        || field.column_mapping_id().is_some_and(|id| id > self.last_old_id);
                    let data_type = self.own_type(&field.data_type)?;
                    let mut absent = self.located(1, field, field, data_type.clone());
                    absent.metadata.insert(PHYSICAL_NAME.into(), MetadataValue::String(ABSENT.into()));
                    absent.metadata.insert(COLUMN_ID.into(), MetadataValue::Number(-1));
                    [absent, self.located(1, field, field, data_type)]
                }
            };
            aligned.iter_mut().zip(pair).for_each(|(fields, field)| fields.push(field));
        }
        if !partners.iter().flatten().is_sorted() {
            let whose =
                parent.strip_suffix('.').map_or("the columns".into(), |name| format!("the fields of {name}"));
            self.changes.push(format!("reorders {whose}"));
        }
        Ok(aligned)
    }

    /// For each new field, the index of the old one that it is.
    fn partners(&mut self, old: &[&StructField], new: &[&StructField]) -> Vec<Option<usize>> {
        let [before, after] = self.tables;
        let by_physical_name = |field: &&StructField| {
            old.iter().position(|other| before.physical_name(other) == after.physical_name(field))
        };
        let mut partners = Vec::from_iter(new.iter().map(by_physical_name));
        for (index, field) in new.iter().enumerate() {
            let namesake = || old.iter().position(|other| same_name(&other.name, &field.name));
            if partners[index].is_none()
                && let Some(namesake) = namesake().filter(|found| !partners.contains(&Some(*found)))
            {
                // The tables are unrelated, or the column was dropped and added again.
                (partners[index], self.reads_alike) = (Some(namesake), false);
            }
        }
        partners
    }

    fn note_changes(&mut self, [old, new]: Sides<&StructField>, [was, path]: Sides<String>) {
        if was != path {
            self.changes.push(format!("renames {was} to {path}"));
        }
        if old.nullable != new.nullable {
            self.changes.push(format!("{} NOT NULL on {path}", if new.nullable { "drops" } else { "sets" }));
        }
        for (key, what) in
            [(COMMENT, "comment"), (DEFAULT, "default"), (GENERATED, "expression"), (CHAR_TYPE, "length")]
        {
            if field_text(old, key) != field_text(new, key) {
                self.changes.push(format!("changes the {what} of {path}"));
            }
        }
    }

    fn types(&mut self, sides: Sides<&DataType>, path: &str) -> Result<Sides<DataType>> {
        Ok(match sides {
            [DataType::Struct(old), DataType::Struct(new)] => {
                let [old, new] =
                    self.fields([old, new].map(|fields| fields.fields().collect()), &format!("{path}."))?;
                [struct_of(old)?.into(), struct_of(new)?.into()]
            }
            [DataType::Array(old), DataType::Array(new)] => self
                .types([&old.element_type, &new.element_type], &format!("{path}.element"))?
                .map(|element| ArrayType::new(element, true).into()),
            [DataType::Map(old), DataType::Map(new)] => {
                let keys = self.types([&old.key_type, &new.key_type], &format!("{path}.key"))?;
                let values = self.types([&old.value_type, &new.value_type], &format!("{path}.value"))?;
                [0, 1].map(|side| MapType::new(keys[side].clone(), values[side].clone(), true).into())
            }
            [old, new] if old == new => [old.clone(), new.clone()],
            [old, new] => {
                let ([from, to], was, is) =
                    (sides.map(type_name), to_arrow(old, None)?, to_arrow(new, None)?);
                self.changes.push(format!("changes the type of {path} from {from} to {to}"));
                let narrows = !was.is_nested() && !is.is_nested() && holds_all_of(&was, &is);
                if !narrows && (was.is_nested() || is.is_nested() || !holds_all_of(&is, &was)) {
                    self.clash.get_or_insert(format!("{path} is {from} on one side and {to} on the other"));
                }
                let wider = if narrows { old.clone() } else { self.own_type(new)? };
                [wider.clone(), wider]
            }
        })
    }

    /// A type that only the new side has, with the physical names of its fields.
    fn own_type(&self, data_type: &DataType) -> Result<DataType> {
        let tables = [self.tables[1]; 2];
        let mut alone =
            Aligner { tables, last_old_id: 0, changes: Vec::new(), reads_alike: true, clash: None };
        alone.types([data_type; 2], "").map(|[_, own]| own)
    }

    /// `field` of a side under the name of `new`. It gets a physical name even if its table has none.
    fn located(
        &self,
        side: usize,
        field: &StructField,
        new: &StructField,
        data_type: DataType,
    ) -> StructField {
        let mut metadata = field.metadata.clone();
        metadata.insert(
            PHYSICAL_NAME.into(),
            MetadataValue::String(self.tables[side].physical_name(field).into()),
        );
        metadata.entry(COLUMN_ID.into()).or_insert(MetadataValue::Number(0));
        // It spells out the whole type, which now has the new side's fields.
        if metadata.remove(CHAR_TYPE).is_some() {
            metadata.extend(new.metadata.get(CHAR_TYPE).map(|text| (CHAR_TYPE.to_owned(), text.clone())));
        }
        StructField { name: new.name.clone(), data_type, nullable: true, metadata }
    }
}
