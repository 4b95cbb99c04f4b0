//! Identity columns, whose values the writer counts up.
//!
//! A column's high-water mark is the last value that was handed out. It is part of the schema, so of two writers that
//! count on from one mark, only the first can commit.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::delta::schema::{self, DataType, MetadataValue, PHYSICAL_NAME, StructField, same_name};
use crate::delta::{Definition, Metadata};
use crate::error::{Result, bail};

const START: &str = "delta.identity.start";
const STEP: &str = "delta.identity.step";
pub(crate) const MARK: &str = "delta.identity.highWaterMark";
const TAKES_VALUES: &str = "delta.identity.allowExplicitInsert";

/// The sequence of an identity column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub start: i64,
    /// Never 0.
    pub step: i64,
    /// Whether a statement may give values of its own, as with `BY DEFAULT`.
    pub takes_values: bool,
}

pub fn is_identity(column: &StructField) -> bool {
    column.metadata.keys().any(|key| key.starts_with("delta.identity."))
}

impl Identity {
    pub fn of(column: &StructField) -> Option<Self> {
        Some(Self {
            start: number(column, START)?,
            step: number(column, STEP).filter(|step| *step != 0)?,
            takes_values: column.metadata.get(TAKES_VALUES) == Some(&MetadataValue::Boolean(true)),
        })
    }

    /// Makes `column` an identity column.
    pub fn declare(self, column: &mut StructField) -> Result<()> {
        let name = &column.name;
        if column.data_type != DataType::LONG {
            bail!(InvalidArgument, "The identity column {name} has to be a BIGINT.");
        }
        if self.step == 0 {
            bail!(InvalidArgument, "The identity column {name} needs an INCREMENT BY other than 0.");
        }
        if [schema::DEFAULT, schema::GENERATED].iter().any(|key| column.metadata.contains_key(*key)) {
            bail!(InvalidArgument, "The identity column {name} cannot have a default or an expression too.");
        }
        column.metadata.extend([
            (START.into(), MetadataValue::Number(self.start)),
            (STEP.into(), MetadataValue::Number(self.step)),
            (TAKES_VALUES.into(), MetadataValue::Boolean(self.takes_values)),
        ]);
        Ok(())
    }

    /// How far along the sequence a value is. One before the start is negative.
    fn distance(self, value: i64) -> i128 {
        (i128::from(value) - i128::from(self.start)) * i128::from(self.step.signum())
    }

    /// The first value of the sequence at this distance or more, if a BIGINT holds it.
    fn first_from(self, distance: i128) -> Option<i64> {
        let steps = distance.max(0).cast_unsigned().div_ceil(self.step.unsigned_abs().into()).cast_signed();
        i64::try_from(i128::from(self.start) + steps * i128::from(self.step)).ok()
    }

    /// The first value of the sequence that is not before `used`, if `mark` is before that.
    fn advanced(self, mark: Option<i64>, used: i64) -> Option<i64> {
        let needed = self.distance(used);
        let is_behind = needed >= 0 && mark.is_none_or(|mark| self.distance(mark) < needed);
        is_behind.then(|| self.first_from(needed).unwrap_or(used))
    }
}

/// The last value that the column has handed out.
pub(crate) fn mark(column: &StructField) -> Option<i64> {
    number(column, MARK)
}

fn number(column: &StructField, key: &str) -> Option<i64> {
    match column.metadata.get(key)? {
        MetadataValue::Number(number) => Some(*number),
        _ => None,
    }
}

/// Makes sure that the column hands out neither `used` nor a value before it.
pub(super) fn advance_mark(column: &mut StructField, used: i64) {
    if let Some(mark) =
        Identity::of(column).and_then(|identity| identity.advanced(number(column, MARK), used))
    {
        column.metadata.insert(MARK.into(), MetadataValue::Number(mark));
    }
}

/// The last value that a statement has handed out for each identity column. Its query counts, and its commit records.
#[derive(Clone, Debug, Default)]
pub struct Marks(Arc<Mutex<BTreeMap<String, i64>>>);

/// It is the state of one run, and no part of what a statement asks for.
impl PartialEq for Marks {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Marks {
    /// The column's next `count` values.
    pub fn hand_out(&self, column: &StructField, count: usize) -> Result<Vec<i64>> {
        let name = &column.name;
        let Some(identity) = Identity::of(column) else {
            bail!(DamagedLog, "The identity column {name} has no start, or no step other than 0.");
        };
        let mut marks = self.lock();
        let mark = marks.get(name).copied().or(number(column, MARK));
        let first = identity.first_from(mark.map_or(0, |mark| identity.distance(mark) + 1));
        let values: Vec<_> =
            std::iter::successors(first, |value| value.checked_add(identity.step)).take(count).collect();
        if values.len() < count {
            bail!(
                QueryFailed,
                "The identity column {name} has no values left: the next would overflow a BIGINT. Nothing was written."
            );
        }
        marks.extend(values.last().map(|last| (name.clone(), *last)));
        Ok(values)
    }

    /// `definition` with these marks, if any value was handed out.
    pub(crate) fn recorded_in(&self, definition: &Definition) -> Result<Option<Definition>> {
        let marks = self.lock();
        if marks.is_empty() {
            return Ok(None);
        }
        let mut definition = definition.clone();
        definition.edit_struct(&[], |columns| {
            for column in columns {
                if let Some(last) = marks.get(&column.name) {
                    advance_mark(column, *last);
                }
            }
            Ok(())
        })?;
        Ok(Some(definition))
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, i64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Moves the marks of `new` past each value that `current` has handed out, so that none is handed out twice.
pub(crate) fn keep_marks(new: &mut Metadata, current: &Metadata) {
    if !current.schema_string.contains(MARK) {
        return;
    }
    // As plain JSON, since a table can be replaced whose types we do not know.
    let [mut schema, old] =
        [&*new, current].map(|side| serde_json::from_str::<Value>(&side.schema_string).unwrap_or_default());
    let mut changed = false;
    for column in schema.get_mut("fields").and_then(Value::as_array_mut).into_iter().flatten() {
        for old in old["fields"].as_array().into_iter().flatten() {
            if is_same_column(column, old)
                && let Some(mark) = old["metadata"][MARK].as_i64().and_then(|mark| advanced(column, mark))
            {
                column["metadata"][MARK] = mark.into();
                changed = true;
            }
        }
    }
    if changed {
        new.schema_string = schema.to_string();
    }
}

/// A rename keeps the physical name, and a clone of another table may bring a new one under the old name.
fn is_same_column(a: &Value, b: &Value) -> bool {
    fn names(column: &Value) -> [&str; 2] {
        let name = column["name"].as_str().unwrap_or_default();
        [name, column["metadata"][PHYSICAL_NAME].as_str().unwrap_or(name)]
    }
    names(a).into_iter().zip(names(b)).any(|(a, b)| same_name(a, b))
}

/// [`Identity::advanced`] for a column as plain JSON.
fn advanced(column: &Value, used: i64) -> Option<i64> {
    let number = |key: &str| column["metadata"][key].as_i64();
    let (start, step) = (number(START)?, number(STEP).filter(|step| *step != 0)?);
    Identity { start, step, takes_values: false }.advanced(number(MARK), used)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mark_only_moves_on_and_stays_in_its_sequence() {
        for (start, step, mark, used, expected) in [
            (1, 1, Some(1), 5, Some(5)),
            (1, 1, Some(7), 5, None),
            (1, 1, None, 1, Some(1)),
            (100, 1, None, 5, None),
            (1, 10, Some(11), 25, Some(31)),
            (0, -2, Some(-2), -5, Some(-6)),
            (0, -2, Some(-8), -5, None),
            (0, 10, None, i64::MAX, Some(i64::MAX)),
        ] {
            let column = json!({ "metadata": { START: start, STEP: step, MARK: mark } });
            assert_eq!(advanced(&column, used), expected, "{column} after {used}");
        }
    }
}
