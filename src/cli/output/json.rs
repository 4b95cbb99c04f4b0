//! Rows as JSON objects.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, MapArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Float64Type, Schema};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use lakeshift::Error;

use crate::cli::Failure;

static KEY_FORMAT: FormatOptions<'static> = FormatOptions::new();

pub struct Rows {
    /// Each column's key, with its colon.
    keys: Vec<String>,
    options: EncoderOptions,
    any: bool,
}

impl Rows {
    pub fn start(schema: &Schema, out: &mut impl Write) -> Result<Self, Failure> {
        // A join can give two columns one name, and a parser would keep only the last.
        let mut taken = HashSet::new();
        let keys = schema.fields().iter().map(|field| {
            let mut candidates = std::iter::once(field.name().clone())
                .chain((2..).map(|count| format!("{}_{count}", field.name())));
            format!("{}:", serde_json::Value::from(candidates.find(|key| taken.insert(key.clone()))))
        });
        let options =
            EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(BeyondJson));
        write!(out, "[")?;
        Ok(Self { keys: keys.collect(), options, any: false })
    }

    pub fn write(&mut self, batch: &RecordBatch, out: &mut impl Write) -> Result<(), Failure> {
        super::text::check(batch)?;
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let encoders = columns.map(|(field, column)| make_encoder(field, column, &self.options));
        let mut encoders = encoders.collect::<Result<Vec<_>, _>>().map_err(Error::from)?;
        let mut text = Vec::new();
        for row in 0..batch.num_rows() {
            text.extend(if std::mem::replace(&mut self.any, true) { &b",{"[..] } else { b"{" });
            for (index, (key, encoder)) in self.keys.iter().zip(&mut encoders).enumerate() {
                text.extend((index > 0).then_some(b',').into_iter().chain(key.bytes()));
                encode(encoder, row, &mut text);
            }
            text.push(b'}');
        }
        Ok(out.write_all(&text)?)
    }
}

fn encode(encoder: &mut NullableEncoder<'_>, row: usize, out: &mut Vec<u8>) {
    if encoder.is_null(row) { out.extend(b"null") } else { encoder.encode(row, out) }
}

/// Spells what JSON lacks as strings. Arrow would print NaN as null, and refuse a map whose keys are not text.
#[derive(Debug)]
struct BeyondJson;

impl EncoderFactory for BeyondJson {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            DataType::Float32 | DataType::Float64 => Box::new(Floats {
                values: cast(array, &DataType::Float64)?,
                texts: cast(array, &DataType::Utf8)?,
            }),
            DataType::Map(_, _) => {
                let map = array.as_map();
                let values = make_encoder(&map.entries().fields()[1], map.values(), options)?;
                // A cast would lose binary keys that are not text.
                let keys = ArrayFormatter::try_new(map.keys(), &KEY_FORMAT)?;
                Box::new(Maps { map, keys, values })
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

struct Floats {
    values: ArrayRef,
    texts: ArrayRef,
}

impl Encoder for Floats {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        out.extend(
            match self.values.as_primitive::<Float64Type>().value(row) {
                f64::INFINITY => "\"Infinity\"",
                f64::NEG_INFINITY => "\"-Infinity\"",
                value if value.is_nan() => "\"NaN\"",
                _ => self.texts.as_string::<i32>().value(row),
            }
            .bytes(),
        );
    }
}

struct Maps<'a> {
    map: &'a MapArray,
    keys: ArrayFormatter<'a>,
    values: NullableEncoder<'a>,
}

impl Encoder for Maps<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let (first, end) =
            (self.map.value_offsets()[row] as usize, self.map.value_offsets()[row + 1] as usize);
        out.push(b'{');
        for entry in first..end {
            let key = serde_json::Value::from(self.keys.value(entry).to_string());
            out.extend(format!("{}{key}:", if entry > first { "," } else { "" }).bytes());
            encode(&mut self.values, entry, out);
        }
        out.push(b'}');
    }
}
