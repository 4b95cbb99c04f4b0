//! Rows as JSON objects.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, MapArray, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Float64Type, Schema};
use arrow::error::ArrowError;
use arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, JsonArray, NullableEncoder, WriterBuilder, make_encoder,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::{Batches, text};
use crate::cli::Failure;

static KEY_FORMAT: FormatOptions<'static> = FormatOptions::new();

pub async fn write(mut batches: Batches, out: &mut impl Write) -> Result<(), Failure> {
    let builder = WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(BeyondJson));
    let mut writer = builder.build::<_, JsonArray>(&mut *out);
    while let Some(batch) = batches.next().await? {
        text::check(&batch)?;
        writer.write(&with_distinct_names(&batch)?)?;
    }
    writer.finish()?;
    Ok(writeln!(out)?)
}

/// A join can give two columns one name, and a parser would keep only the last.
fn with_distinct_names(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let mut taken = HashSet::new();
    let fields = batch.schema_ref().fields().iter().filter_map(|field| {
        let numbered = (2..).map(|count| format!("{}_{count}", field.name()));
        let name =
            std::iter::once(field.name().clone()).chain(numbered).find(|name| taken.insert(name.clone()));
        Some(field.as_ref().clone().with_name(name?))
    });
    let schema = Schema::new(fields.collect::<Vec<_>>());
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.into(), batch.columns().to_vec(), &options)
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
        let text = match self.values.as_primitive::<Float64Type>().value(row) {
            f64::INFINITY => "\"Infinity\"",
            f64::NEG_INFINITY => "\"-Infinity\"",
            value if value.is_nan() => "\"NaN\"",
            _ => self.texts.as_string::<i32>().value(row),
        };
        out.extend(text.bytes());
    }
}

struct Maps<'a> {
    map: &'a MapArray,
    keys: ArrayFormatter<'a>,
    values: NullableEncoder<'a>,
}

impl Encoder for Maps<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let offsets = self.map.value_offsets();
        let (first, end) = (offsets[row] as usize, offsets[row + 1] as usize);
        out.push(b'{');
        for entry in first..end {
            let key = serde_json::Value::from(self.keys.value(entry).to_string());
            out.extend(format!("{}{key}:", if entry > first { "," } else { "" }).bytes());
            if self.values.is_null(entry) { out.extend(b"null") } else { self.values.encode(entry, out) }
        }
        out.push(b'}');
    }
}
