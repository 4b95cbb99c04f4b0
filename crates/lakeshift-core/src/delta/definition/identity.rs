//! Identity columns. We make no values for one, but keep its high-water mark, from which Spark makes the next.

use serde_json::Value;

use crate::delta::Metadata;
use crate::delta::schema::{PHYSICAL_NAME, StructField, same_name};

const START: &str = "delta.identity.start";
const STEP: &str = "delta.identity.step";
const MARK: &str = "delta.identity.highWaterMark";

pub fn is_identity(column: &StructField) -> bool {
    column.metadata.keys().any(|key| key.starts_with("delta.identity."))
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

/// The first value of the column's sequence that is not before `used`, if its own mark is before that.
fn advanced(column: &Value, used: i64) -> Option<i64> {
    let number = |key: &str| column["metadata"][key].as_i64().map(i128::from);
    let (start, step) = (number(START)?, number(STEP).filter(|step| *step != 0)?);
    let distance = |value: i128| (value - start) * step.signum();
    let needed = u128::try_from(distance(used.into())).ok()?;
    if number(MARK).is_some_and(|mark| distance(mark) >= needed.cast_signed()) {
        return None;
    }
    let steps = needed.div_ceil(step.unsigned_abs()).cast_signed();
    Some(i64::try_from(start + steps * step).unwrap_or(used))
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
