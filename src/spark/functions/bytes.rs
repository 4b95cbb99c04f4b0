//! Hashes and encodings.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, Binary, Int32, Int64, Utf8};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::functions::crypto;
use datafusion_spark::function::{hash, math, string};

use super::Takes::{Any, Bytes, Int, Long, More, Text};
use super::{Call, Function, function};
use crate::error::{Result, bail, error};
use crate::spark::term::Term;
use crate::spark::types;
use crate::spark::value::{Value, one_nan, overflow};

pub(super) const FUNCTIONS: &[Function] = &[
    function("md5", &[Bytes], |call| call.library(crypto::md5(), Utf8)),
    function("sha1, sha", &[Bytes], |call| call.library(hash::sha1(), Utf8)),
    function("sha2", &[Bytes, Int], |call| call.library(hash::sha2(), Utf8)),
    function("crc32", &[Bytes], |call| call.library(hash::crc32(), Int64)),
    function("xxhash64", &[Any, More], |call| {
        fn is_long_decimal(kind: &DataType) -> bool {
            matches!(kind, DataType::Decimal128(19.., _)) || types::children(kind).iter().any(is_long_decimal)
        }
        if call.args.iter().any(|argument| is_long_decimal(&argument.kind)) {
            bail!(Unsupported, "xxhash64 takes decimals of up to 18 digits here. Use hash.");
        }
        hashable(call)?.library(hash::xxhash64(), Int64)
    }),
    function("hash", &[Any, More], |call| {
        let kinds: Arc<[_]> = call.args.iter().map(|argument| argument.kind.clone()).collect();
        hashable(call)?.rows_with_nulls(Int32, move |row| Ok((murmur_all(42, row, &kinds) as i32).into()))
    }),
    function("base64", &[Bytes], |call| {
        call.rows(Utf8, |row| {
            // Spark ends a line after 76 characters.
            Ok(row[0]
                .bytes()
                .chunks(57)
                .map(|line| STANDARD.encode(line))
                .collect::<Vec<_>>()
                .join("\r\n")
                .into())
        })
    }),
    function("unbase64", &[Text], |call| call.library(string::unbase64(), Binary)),
    function("hex", &[Any], |call| match call.kind(0) {
        Utf8 | Binary => call.library(math::hex(), Utf8),
        kind if kind.is_numeric() || kind.is_null() => call.cast_all(&Int64)?.library(math::hex(), Utf8),
        _ => Err(call.wrong_types()),
    }),
    function("unhex", &[Text], |call| call.library(math::unhex(), Binary)),
    function("bin", &[Long], |call| call.library(math::bin(), Utf8)),
    function("conv", &[Text, Int, Int], |call| {
        call.rows(Utf8, |row| conv(row[0].text(), row[1].int(), row[2].int()))
    }),
    function("encode", &[Text, Text], |call| {
        call.rows(Binary, |row| only_utf8(&row[1]).map(|()| row[0].bytes().to_vec().into()))
    }),
];

fn only_utf8(name: &Value<'_>) -> Result<()> {
    if !name.text().eq_ignore_ascii_case("utf-8") {
        bail!(
            Unsupported,
            "encode and decode take only the character set 'UTF-8', and not {:?}.",
            name.text()
        );
    }
    Ok(())
}

pub(super) fn decode(call: Call<'_>) -> Result<Term> {
    call.cast(0, &Binary)?.cast(1, &Utf8)?.rows(Utf8, |row| {
        only_utf8(&row[1])?;
        let text = str::from_utf8(row[0].bytes());
        text.map(Value::from).map_err(|_| error!(QueryFailed, "decode met bytes that are not UTF-8."))
    })
}

fn hashable(call: Call<'_>) -> Result<Call<'_>> {
    fn is_known(kind: &DataType) -> bool {
        types::has_order(kind) && !types::is_interval(kind) && types::children(kind).iter().all(is_known)
    }
    if call.args.iter().all(|argument| is_known(&argument.kind)) { Ok(call) } else { Err(call.wrong_types()) }
}

/// Each value's hash is the seed of the next.
fn murmur_all(seed: u32, values: &[Value<'_>], kinds: &[DataType]) -> u32 {
    values.iter().zip(kinds.iter().cycle()).fold(seed, |seed, (value, kind)| match (value, kind) {
        (Value::Null, _) => seed,
        (Value::List(items), _) => murmur_all(seed, items, &types::children(kind)),
        (Value::Bool(value), _) => murmur(seed, &i32::from(*value).to_le_bytes()),
        (Value::Float(value), DataType::Float32) => {
            murmur(seed, &(one_nan(value + 0.0) as f32).to_le_bytes())
        }
        (Value::Float(value), _) => murmur(seed, &one_nan(value + 0.0).to_le_bytes()),
        (Value::Int(value), _) if kind.primitive_width() < Some(8) => {
            murmur(seed, &(*value as i32).to_le_bytes())
        }
        (Value::Digits(digits), DataType::Decimal128(19.., _)) => {
            murmur(seed, &bigdecimal::num_bigint::BigInt::from(*digits).to_signed_bytes_be())
        }
        (Value::Int(_) | Value::Digits(_), _) => murmur(seed, &(value.digits() as i64).to_le_bytes()),
        (Value::Text(_) | Value::Bytes(_), _) => murmur(seed, value.bytes()),
    })
}

/// Murmur3, except that each of the last bytes is mixed in as a word of its own, as Spark does.
fn murmur(seed: u32, bytes: &[u8]) -> u32 {
    let (words, rest) = bytes.as_chunks();
    let words =
        words.iter().map(|word| u32::from_le_bytes(*word)).chain(rest.iter().map(|byte| *byte as i8 as u32));
    let mixed = words.fold(seed, |hash, word| {
        let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    let steps = [(16, 0x85eb_ca6b), (13, 0xc2b2_ae35), (16, 1)];
    steps.iter().fold(mixed ^ bytes.len() as u32, |hash, (shift, factor)| {
        (hash ^ hash >> shift).wrapping_mul(*factor)
    })
}

/// The number has 64 bits and no sign, unless the new base is negative.
fn conv<'a>(text: &str, from: i64, to: i64) -> Result<Value<'a>> {
    let (text, base) = (text.trim_matches(' '), to.unsigned_abs());
    if text.is_empty() || !(2..=36).contains(&from) || !(2..=36).contains(&base) {
        return Ok(Value::Null);
    }
    let mut digits =
        text.strip_prefix('-').unwrap_or(text).chars().map_while(|digit| digit.to_digit(from as u32));
    let number =
        digits.try_fold(0_u64, |number, digit| number.checked_mul(from as u64)?.checked_add(digit.into()));
    let (number, is_negative) = (number.ok_or_else(|| overflow(&Int64))?, text.starts_with('-'));
    let (mut number, sign) = match (to < 0, number as i64) {
        (true, signed) => (signed.unsigned_abs(), if is_negative || signed < 0 { "-" } else { "" }),
        (false, ..0) if is_negative => (u64::MAX, ""),
        (false, _) => (if is_negative { number.wrapping_neg() } else { number }, ""),
    };
    let mut digits = Vec::new();
    while digits.is_empty() || number > 0 {
        digits.extend(char::from_digit((number % base) as u32, base as u32));
        number /= base;
    }
    Ok(format!("{sign}{}", digits.iter().rev().collect::<String>().to_uppercase()).into())
}
