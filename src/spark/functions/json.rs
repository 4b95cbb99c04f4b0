//! JSON as text.

use std::collections::HashMap;

use arrow::datatypes::DataType::{self, Utf8};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lakeshift_core::zone::Zone;
use serde_json::value::RawValue;

use super::Takes::{Any, Text};
use super::call::Prepared;
use super::date_pattern::DatePattern;
use super::{Function, function};
use crate::error::{Result, bail, error};
use crate::spark::calendar::MINUTE;
use crate::spark::cast::spell;
use crate::spark::value::Value;
use crate::spark::{decimal, types};

pub(super) const FUNCTIONS: &[Function] = &[
    function("get_json_object", &[Text, Text], |call| {
        let path = Prepared::new(&call.args[1], steps)?;
        call.rows(Utf8, move |row| {
            let document = document(row[0].text())?;
            path.with(&row[1], |steps| {
                Ok(document.zip(steps.as_ref()).and_then(|(root, steps)| find(root, steps)).into())
            })
        })
    }),
    function("to_json", &[Any], |call| {
        let (kind, zone) = (call.kind(0), call.zone());
        if !kind.is_nested() || spell::speller(&kind, zone).is_none() {
            return Err(call.wrong_types());
        }
        call.rows(Utf8, move |row| write(&row[0], &kind, zone).map(Value::from))
    }),
];

enum Step {
    Key(String),
    Index(usize),
}

/// `None` for what is no path, which finds nothing.
fn steps(path: &str) -> Result<Option<Vec<Step>>> {
    if path.contains('*') || path.contains("..") {
        bail!(Unsupported, "lakeshift does not support wildcards in the JSON path {path:?}.");
    }
    let read = || {
        let (mut steps, mut rest) = (Vec::new(), path.strip_prefix('$')?);
        while !rest.is_empty() {
            let name;
            if let Some(quoted) = rest.strip_prefix("['") {
                (name, rest) = quoted.split_once("']")?;
                steps.push(Step::Key(name.to_owned()));
            } else if let Some(index) = rest.strip_prefix('[') {
                (name, rest) = index.split_once(']')?;
                steps.push(Step::Index(name.parse().ok()?));
            } else {
                let bare = rest.strip_prefix('.')?;
                (name, rest) = bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len()));
                steps.push(Step::Key(Some(name).filter(|name| !name.is_empty())?.to_owned()));
            }
        }
        Some(steps)
    };
    Ok(read())
}

/// The first value in the text.
fn document(text: &str) -> Result<Option<&RawValue>> {
    let first = |text| serde_json::Deserializer::from_str(text).into_iter::<&RawValue>().next()?.ok();
    let found = first(text);
    let straightened = || text.replace('\'', "\"").replace(|c: char| c.is_ascii_control(), " ");
    if found.is_none() && serde_json::from_str::<&RawValue>(&straightened()).is_ok() {
        bail!(Unsupported, "lakeshift does not read JSON with single quotes or bare control characters.");
    }
    Ok(found)
}

fn find(mut value: &RawValue, steps: &[Step]) -> Option<String> {
    for step in steps {
        value = match step {
            Step::Key(key) => serde_json::from_str::<HashMap<String, &RawValue>>(value.get())
                .ok()?
                .remove(key)
                .filter(|found| found.get() != "null")?,
            Step::Index(index) => serde_json::from_str::<Vec<&RawValue>>(value.get()).ok()?.get(*index)?,
        };
    }
    serde_json::from_str(value.get()).ok().or_else(|| respell(value.get()))
}

/// Without spaces, and with strings and fractions as Java writes them.
fn respell(mut json: &str) -> Option<String> {
    let mut compact = String::new();
    while let Some(first) = json.trim_start().chars().next() {
        json = json.trim_start();
        if "{}[],:".contains(first) {
            compact.push(first);
            json = &json[1..];
            continue;
        }
        let mut values = serde_json::Deserializer::from_str(json).into_iter::<&RawValue>();
        let token = values.next()?.ok()?.get();
        json = &json[token.len()..];
        compact += &match token.parse::<f64>() {
            Ok(number) if token.contains(['.', 'e', 'E']) => spell::float(number),
            _ if first == '"' => quoted(&serde_json::from_str::<String>(token).ok()?),
            _ => token.to_owned(),
        };
    }
    Some(compact)
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn write(value: &Value<'_>, kind: &DataType, zone: Zone) -> Result<String> {
    let text = |value: &Value<'_>, kind: &DataType| match spell::speller(kind, zone) {
        Some(spell) => spell(value),
        None => Err(error!(Unsupported, "to_json cannot write the type {}.", types::name(kind))),
    };
    let inner = types::children(kind);
    let object = |members: Vec<String>| format!("{{{}}}", members.join(","));
    let member = |key: &str, value, kind| Ok(format!("{}:{}", quoted(key), write(value, kind, zone)?));
    Ok(match kind {
        _ if value.is_null() => "null".into(),
        DataType::List(_) => {
            let items = value.items().iter().map(|item| write(item, &inner[0], zone));
            format!("[{}]", items.collect::<Result<Vec<_>>>()?.join(","))
        }
        DataType::Struct(fields) => {
            let known = fields.iter().zip(value.items()).filter(|(_, value)| !value.is_null());
            object(
                known
                    .map(|(field, value)| member(field.name(), value, field.data_type()))
                    .collect::<Result<_>>()?,
            )
        }
        DataType::Map(_, _) if inner[0] == Utf8 || inner[0].is_numeric() || inner[0] == DataType::Boolean => {
            let pairs = value.items().iter().map(Value::items);
            object(
                pairs
                    .map(|pair| member(&text(&pair[0], &inner[0])?, &pair[1], &inner[1]))
                    .collect::<Result<_>>()?,
            )
        }
        DataType::Map(_, _) => bail!(Unsupported, "to_json takes maps whose keys are strings or numbers."),
        DataType::Binary => quoted(&STANDARD.encode(value.bytes())),
        DataType::Timestamp(_, Some(_)) if zone.offset(value.int()) % MINUTE != 0 => {
            bail!(Unsupported, "to_json cannot write a time whose zone was not whole minutes from UTC.")
        }
        DataType::Timestamp(_, Some(_)) => {
            quoted(&DatePattern::new("yyyy-MM-dd'T'HH:mm:ss.SSSXXX")?.format(value.int(), zone)?)
        }
        DataType::Timestamp(_, None) => {
            quoted(&DatePattern::new("yyyy-MM-dd'T'HH:mm:ss.SSS")?.format(value.int(), Zone::UTC)?)
        }
        DataType::Decimal128(_, scale) => decimal::java_text(value.digits(), (*scale).into()),
        _ if (kind.is_numeric() && value.float().is_finite()) || *kind == DataType::Boolean => {
            text(value, kind)?
        }
        _ => quoted(&text(value, kind)?),
    })
}
