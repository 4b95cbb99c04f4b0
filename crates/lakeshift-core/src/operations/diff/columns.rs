//! Finds each column and field of the new side on the old one, so that the rows of both get one shape.
//!
//! A physical name outlives a rename, so it counts first. What only the new side has is null on the old one, and what
//! only the old side has is not read.

use arrow::datatypes::SchemaRef;

use super::Sides;
use crate::delta::data::change_feed::holds_all_of;
use crate::delta::definition::properties::MAX_COLUMN_ID;
use crate::delta::schema::{
    self, ArrayType, CHAR_TYPE, COLUMN_ID, COMMENT, ColumnMapping, DEFAULT, DataType, GENERATED, MapType,
    MetadataValue, PHYSICAL_NAME, StructField, field_text, quote, same_name, struct_of, to_arrow, type_name,
};
use crate::delta::{Definition, Lengths, TableSchema};
use crate::error::Result;

/// No file has a column of this name.
const ABSENT: &str = "lakeshift absent";

/// As the old side stores it, as the new side does, and as the two are compared.
type Forms<T> = [T; 3];

pub(super) struct Alignment {
    /// They have the same columns and fields. Each finds them in the files of its own side, and has that side's types.
    pub schemas: Sides<TableSchema>,
    /// The same, with the wider of each two types.
    pub common: SchemaRef,
    pub changes: Vec<String>,
    /// Whether a file that both sides have gives both the same rows.
    pub reads_alike: bool,
    /// Names a column of which neither type holds the other's values.
    pub clash: Option<String>,
}

struct Aligner<'a> {
    tables: Sides<&'a TableSchema>,
    are_related: bool,
    last_old_id: i64,
    changes: Vec<String>,
    reads_alike: bool,
    clash: Option<String>,
}

impl Alignment {
    /// Tables `are_related` if their columns have a past in common.
    pub fn of([old, new]: Sides<&Definition>, are_related: bool) -> Result<Self> {
        let (tables, mut columns) = ([&old.schema()?, &new.schema()?], [Vec::new(), Vec::new()]);
        for (table, fields) in tables.iter().zip(&mut columns) {
            fields.extend(table.columns.iter().map(|column| column.field.clone()));
            fields.iter_mut().try_for_each(Lengths::spread)?;
        }
        let last_old_id = old.properties().number(MAX_COLUMN_ID).unwrap_or(i64::MAX);
        let mut aligner = Aligner { are_related, last_old_id, ..Aligner::new(tables) };
        let fields = aligner.fields(columns.each_ref().map(|fields| fields.iter().collect()), "")?;
        let Aligner { mut changes, mut reads_alike, clash, .. } = aligner;

        let partitions = [0, 1].map(|side| {
            let stored =
                tables[side].partitions.iter().map(|index| tables[side].columns[*index].physical.name());
            Vec::from_iter(stored.filter_map(|name| {
                fields[side].iter().position(|field| field_text(field, PHYSICAL_NAME) == Some(name))
            }))
        });
        let names = |side: usize| {
            Vec::from_iter(partitions[side].iter().map(|index| fields[side][*index].name.clone()))
        };
        if partitions[0] != partitions[1] || tables[0].partitions.len() != tables[1].partitions.len() {
            changes.push(format!("partitions by ({})", names(1).join(", ")));
        }
        // The log has a partition's value as text, and 0.1 is another number as a float than as a double.
        reads_alike &=
            partitions[1].iter().all(|index| fields[0][*index].data_type == fields[1][*index].data_type);

        let json = |form: usize| schema::to_json(&struct_of(fields[form].clone())?);
        let schema = |side: usize| {
            let is_by_id = tables[side].mapping == ColumnMapping::Id;
            TableSchema::new(
                &json(side)?,
                &names(side),
                if is_by_id { ColumnMapping::Id } else { ColumnMapping::Name },
            )
        };
        let common = TableSchema::new(&json(2)?, &[], ColumnMapping::None)?.arrow();
        Ok(Self { schemas: [schema(0)?, schema(1)?], common, changes, reads_alike, clash })
    }
}

impl<'a> Aligner<'a> {
    fn new(tables: Sides<&'a TableSchema>) -> Self {
        Self {
            tables,
            are_related: true,
            last_old_id: 0,
            changes: Vec::new(),
            reads_alike: true,
            clash: None,
        }
    }

    fn fields(
        &mut self,
        [old, new]: Sides<Vec<&StructField>>,
        parent: &str,
    ) -> Result<Forms<Vec<StructField>>> {
        let (partners, path) =
            (self.partners(&old, &new), |field: &StructField| format!("{parent}{}", quote(&field.name)));
        let dropped = old.iter().enumerate().filter(|(index, _)| !partners.contains(&Some(*index)));
        self.changes.extend(dropped.map(|(_, field)| format!("drops {}", path(field))));

        let mut aligned = Forms::<Vec<_>>::default();
        for (field, partner) in new.into_iter().zip(&partners) {
            let forms = match partner.map(|index| old[index]) {
                Some(before) => {
                    self.note_changes([before, field], [path(before), path(field)]);
                    let [was, is, common] =
                        self.types([&before.data_type, &field.data_type], &path(field))?;
                    let was = StructField { name: field.name.clone(), ..self.located(0, before, was) };
                    [was, self.located(1, field, is), self.located(1, field, common)]
                }
                None => {
                    self.changes.push(format!("adds {} {}", path(field), type_name(&field.data_type)));
                    self.reads_alike &= !self.may_have_dropped(field);
                    let added = self.located(1, field, self.own_type(1, &field.data_type)?);
                    let mut absent = added.clone();
                    absent.metadata.insert(PHYSICAL_NAME.into(), MetadataValue::String(ABSENT.into()));
                    absent.metadata.insert(COLUMN_ID.into(), MetadataValue::Number(-1));
                    [absent, added.clone(), added]
                }
            };
            aligned.iter_mut().zip(forms).for_each(|(fields, field)| fields.push(field));
        }
        if !partners.iter().flatten().is_sorted() {
            let whose =
                parent.strip_suffix('.').map_or("the columns".into(), |name| format!("the fields of {name}"));
            self.changes.push(format!("reorders {whose}"));
        }
        Ok(aligned)
    }

    /// For each new field, the index of the old one that it is.
    fn partners(&self, old: &[&StructField], new: &[&StructField]) -> Vec<Option<usize>> {
        let by_physical_name = |field: &&StructField| {
            let name = Some(self.tables[1].physical_name(field))
                .filter(|name| self.are_related || is_random(name))?;
            old.iter().position(|other| self.tables[0].physical_name(other) == name)
        };
        let mut partners = Vec::from_iter(new.iter().map(by_physical_name));
        for (index, field) in new.iter().enumerate() {
            if partners[index].is_none() {
                let namesake = old.iter().position(|other| same_name(&other.name, &field.name));
                partners[index] = namesake.filter(|found| !partners.contains(&Some(*found)));
            }
        }
        partners
    }

    /// Whether the old side may have had this field of the new side, so that a shared file has values of it. Ids tell
    /// only for a random name: two clones that switch mapping on give their older columns ids of their own.
    fn may_have_dropped(&self, field: &StructField) -> bool {
        let is_later = is_random(self.tables[1].physical_name(field))
            && field.column_mapping_id().is_some_and(|id| id > self.last_old_id);
        self.tables[0].mapping != ColumnMapping::None && !is_later
    }

    fn note_changes(&mut self, [old, new]: Sides<&StructField>, [was, path]: Sides<String>) {
        if was != path {
            self.changes.push(format!("renames {was} to {path}"));
        }
        if self.are_related && self.tables[0].physical_name(old) != self.tables[1].physical_name(new) {
            self.changes.push(format!("drops {path} and adds it anew"));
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
        // A CHAR is padded as it is read.
        let [was, is] = [old, new].map(|field| {
            field_text(field, CHAR_TYPE).filter(|text| text.replace("varchar(", "").contains("char("))
        });
        self.reads_alike &=
            was == is && self.tables[0].physical_name(old) == self.tables[1].physical_name(new);
    }

    fn types(&mut self, sides: Sides<&DataType>, path: &str) -> Result<Forms<DataType>> {
        Ok(match sides {
            [DataType::Struct(old), DataType::Struct(new)] => {
                let [old, new, common] =
                    self.fields([old, new].map(|fields| fields.fields().collect()), &format!("{path}."))?;
                [struct_of(old)?.into(), struct_of(new)?.into(), struct_of(common)?.into()]
            }
            [DataType::Array(old), DataType::Array(new)] => self
                .types([&old.element_type, &new.element_type], &format!("{path}.element"))?
                .map(|element| ArrayType::new(element, true).into()),
            [DataType::Map(old), DataType::Map(new)] => {
                let keys = self.types([&old.key_type, &new.key_type], &format!("{path}.key"))?;
                let values = self.types([&old.value_type, &new.value_type], &format!("{path}.value"))?;
                [0, 1, 2].map(|form| MapType::new(keys[form].clone(), values[form].clone(), true).into())
            }
            [old, new] if old == new => [old.clone(), new.clone(), new.clone()],
            [old, new] => {
                let ([from, to], was, is) =
                    (sides.map(type_name), to_arrow(old, None)?, to_arrow(new, None)?);
                self.changes.push(format!("changes the type of {path} from {from} to {to}"));
                let holds = |wide, narrow: &arrow::datatypes::DataType| {
                    !narrow.is_nested() && holds_all_of(wide, narrow)
                };
                if !holds(&was, &is) && !holds(&is, &was) {
                    self.clash.get_or_insert(format!("{path} is {from} on one side and {to} on the other"));
                }
                [
                    self.own_type(0, old)?,
                    self.own_type(1, new)?,
                    if holds(&is, &was) { new } else { old }.clone(),
                ]
            }
        })
    }

    /// A type that only one side has, with the physical names of its fields.
    fn own_type(&self, side: usize, data_type: &DataType) -> Result<DataType> {
        Aligner::new([self.tables[side]; 2]).types([data_type; 2], "").map(|[own, _, _]| own)
    }

    /// It gets a physical name even if its table has none, so that it can have another logical one.
    fn located(&self, side: usize, field: &StructField, data_type: DataType) -> StructField {
        let mut metadata = field.metadata.clone();
        metadata.insert(
            PHYSICAL_NAME.into(),
            MetadataValue::String(self.tables[side].physical_name(field).into()),
        );
        metadata.entry(COLUMN_ID.into()).or_insert(MetadataValue::Number(0));
        StructField { name: field.name.clone(), data_type, nullable: true, metadata }
    }
}

/// Any other physical name is the one that the column had when mapping was switched on, which any table may have.
fn is_random(physical_name: &str) -> bool {
    physical_name.strip_prefix("col-").is_some_and(|id| uuid::Uuid::try_parse(id).is_ok())
}
