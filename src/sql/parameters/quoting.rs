//! Writes a value so that it is read back as one literal or one name.

use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use datafusion::scalar::ScalarValue;

use crate::sql::script::Piece;

/// `text` with each part in backticks, so that none is a keyword, if it is one name.
pub(super) fn name(text: &str) -> Option<String> {
    let (mut parts, mut rest) = (Vec::new(), text.trim());
    loop {
        let end = match rest.starts_with('`') {
            // Doubled backticks leave the count even, and have no period between them.
            true => {
                let mut closings = rest.match_indices('`').skip(1).step_by(2).map(|(at, _)| at + 1);
                closings.find(|end| !rest[*end..].starts_with('`'))?
            }
            false => rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()),
        };
        let (part, after) = rest.split_at(end);
        if ["", "``"].contains(&part) || part.contains(char::is_control) {
            return None;
        }
        parts.push(if part.starts_with('`') { part.to_owned() } else { format!("`{part}`") });
        if after.is_empty() {
            return Some(parts.join("."));
        }
        rest = after.strip_prefix('.')?;
    }
}

pub(super) fn string(value: &str) -> String {
    format!("'{}'", escape(value, '\''))
}

/// The text of a value that is no string, and its literal.
pub(super) fn literal(value: &ScalarValue) -> Option<(String, String)> {
    if value.is_null() {
        return Some(("NULL".into(), "NULL".into()));
    }
    let text = array_value_to_string(&value.to_array().ok()?, 0).ok()?;
    let literal = match value.data_type() {
        kind if kind.is_integer() || kind == DataType::Boolean => text.clone(),
        kind if kind.is_binary() => format!("X'{text}'"),
        DataType::Float32 => format!("CAST('{text}' AS FLOAT)"),
        DataType::Float64 => format!("CAST('{text}' AS DOUBLE)"),
        DataType::Decimal128(precision, scale @ 0..) => {
            format!("CAST('{text}' AS DECIMAL({precision}, {scale}))")
        }
        DataType::Date32 => format!("DATE '{text}'"),
        DataType::Timestamp(_, Some(_)) => format!("TIMESTAMP '{text}'"),
        DataType::Timestamp(_, None) => format!("TIMESTAMP_NTZ '{text}'"),
        _ => return None,
    };
    Some((text, literal))
}

/// The result is on one line, and has no `${`, which Spark would replace when it reads stored text.
pub(super) fn escape(value: &str, quote: char) -> String {
    let escaped = value.replace('\\', r"\\").replace(quote, &format!("\\{quote}"));
    escaped.replace('\n', r"\n").replace('\r', r"\r").replace("${", r"$\{")
}

/// Adds the spaces without which `text` could merge with a neighbour, as `-` and `-1` would into a comment.
pub(super) fn push_apart(sql: &mut String, text: &str, next: Option<&Piece<'_>>) {
    if sql.ends_with(|c: char| !c.is_whitespace() && !"(,=.[".contains(c)) && !text.starts_with('.') {
        sql.push(' ');
    }
    sql.push_str(text);
    let is_apart = |c: char| c.is_whitespace() || "(),.;]".contains(c);
    if next.is_some_and(|next| !next.text.starts_with(is_apart)) && !text.ends_with('.') {
        sql.push(' ');
    }
}

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn is_number(text: &str) -> bool {
    text.strip_prefix('-').unwrap_or(text).splitn(2, '.').all(is_digits)
}
