//! Schema evolution: a table takes on the columns, fields and wider types of the rows that are merged into it.

use arrow::datatypes::{DataType as Arrow, Fields};

use super::iceberg_compat::iceberg_widens;
use super::widening::{Widening, widens_unasked};
use crate::delta::schema::paths::{self, spell};
use crate::delta::schema::{self, DataType, StructField, is_variant, user_types};
use crate::delta::{Definition, OldFiles, Version};
use crate::error::{Result, bail};

struct Evolution {
    widening: Option<Widening>,
    for_iceberg: bool,
    /// Where the walk is.
    path: Vec<String>,
    widened: Vec<Vec<String>>,
}

impl Definition {
    /// Makes room for `source`, in the commit that will be `version`. Returns the paths whose types are wider now.
    pub fn evolve(&mut self, source: &Fields, version: Version) -> Result<Vec<Vec<String>>> {
        let before = self.clone();
        let (widening, for_iceberg) = (self.widening(version), self.has_iceberg_compat());
        let mut evolution = Evolution { widening, for_iceberg, path: Vec::new(), widened: Vec::new() };
        self.edit_struct(&[], |columns| evolution.merge_fields(columns, source))?;
        if *self != before {
            self.settle(&before, OldFiles::Kept)?;
            self.check_column_names()?;
        }
        Ok(evolution.widened)
    }
}

impl Evolution {
    fn merge_fields(&mut self, fields: &mut Vec<StructField>, source: &Fields) -> Result<()> {
        for given in source {
            self.path.push(given.name().clone());
            match (paths::find(fields, given.name()), schema::from_arrow(given.data_type())) {
                (Ok(index), _) => self.merge_field(&mut fields[index], given.data_type())?,
                (Err(_), Some(data_type)) => fields.push(StructField::nullable(given.name(), data_type)),
                (Err(_), None) => bail!(
                    InvalidQuery,
                    "Delta has no type for the new column {}, which is {}. Give it one with CAST.",
                    spell(&self.path),
                    given.data_type()
                ),
            }
            self.path.pop();
        }
        Ok(())
    }

    fn merge_field(&mut self, field: &mut StructField, source: &Arrow) -> Result<()> {
        let is_user_type = user_types::is_declared_on(field) || user_types::is_inside(field);
        if is_user_type || field.metadata.contains_key(schema::GENERATED) {
            return Ok(());
        }
        let (mut merged, depth) = (field.data_type.clone(), self.path.len());
        self.merge_type(&mut merged, source, field, depth)?;
        field.data_type = merged;
        Ok(())
    }

    /// `field` is the nearest one around the type, and `depth` the length of its path.
    fn merge_type(
        &mut self,
        current: &mut DataType,
        source: &Arrow,
        field: &mut StructField,
        depth: usize,
    ) -> Result<()> {
        let children = match (current, source) {
            (DataType::Struct(within), Arrow::Struct(source)) if !is_variant(source) => {
                **within = paths::edited(within, &[], |fields| self.merge_fields(fields, source))?;
                return Ok(());
            }
            (
                DataType::Array(array),
                Arrow::List(item) | Arrow::LargeList(item) | Arrow::FixedSizeList(item, _),
            ) => {
                vec![("element", &mut array.element_type, item)]
            }
            (DataType::Map(map), Arrow::Map(entries, _))
                if let Arrow::Struct(pair) = entries.data_type()
                    && let [key, value] = &pair[..] =>
            {
                vec![("key", &mut map.key_type, key), ("value", &mut map.value_type, value)]
            }
            (current, source) => {
                let wider = schema::from_arrow(source).filter(|wider| self.may_widen(current, wider));
                if let Some((widening, wider)) = self.widening.zip(wider) {
                    widening.record(field, &self.path[depth..], current, &wider);
                    self.widened.push(self.path.clone());
                    *current = wider;
                }
                return Ok(());
            }
        };
        for (step, child, source) in children {
            self.path.push(step.to_owned());
            self.merge_type(child, source.data_type(), field, depth)?;
            self.path.pop();
        }
        Ok(())
    }

    fn may_widen(&self, from: &DataType, to: &DataType) -> bool {
        widens_unasked(from, to) && (!self.for_iceberg || iceberg_widens(&from.to_string(), &to.to_string()))
    }
}
