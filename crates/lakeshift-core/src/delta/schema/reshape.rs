//! Gives an array another Arrow type: renames, reorders and widens, at any depth.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StringArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Fields, Float32Type, Float64Type};
use arrow::error::ArrowError;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet_variant_compute::{VariantArray, unshred_variant};

use super::{is_variant, same_name};

type Result<T> = std::result::Result<T, ArrowError>;

/// How the fields of a struct find their counterparts. One that finds none becomes null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matching {
    Name,
    FieldId,
    Position,
    /// For a value that a user stores: by name if the names are the same, else by position. No field may be lost.
    Assignment,
}

impl Matching {
    pub fn find(self, wanted: &Field, position: usize, among: &Fields) -> Option<usize> {
        let id = |field: &Field| field.metadata().get(PARQUET_FIELD_ID_META_KEY).cloned();
        match self {
            Self::Position => Some(position).filter(|position| *position < among.len()),
            Self::FieldId if id(wanted).is_some() => among.iter().position(|field| id(field) == id(wanted)),
            _ => among
                .iter()
                .position(|field| field.name() == wanted.name())
                .or_else(|| among.iter().position(|field| same_name(field.name(), wanted.name()))),
        }
    }
}

/// A value that does not fit is an error, never a null.
pub fn reshape(array: &ArrayRef, to: &DataType, matching: Matching) -> Result<ArrayRef> {
    let strict = |array: &dyn Array, to: &DataType| {
        cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
    };
    Ok(match (array.data_type(), to) {
        (from, to) if from == to => array.clone(),
        (DataType::Null, _) | (_, DataType::Null) => new_null_array(to, array.len()),
        (DataType::Dictionary(_, values), _) => reshape(&strict(array, values)?, to, matching)?,
        (DataType::Struct(from), DataType::Struct(to))
            if is_variant(to) && from.find("typed_value").is_some() =>
        {
            let whole = unshred_variant(&VariantArray::try_new(array)?)?.into_inner();
            Arc::new(reshape_struct(&whole, to, matching)?)
        }
        (DataType::Struct(from), DataType::Struct(to))
            if is_variant(to) && !is_variant(from) && matching == Matching::Assignment =>
        {
            return Err(ArrowError::CastError("only a variant can be stored as a variant".into()));
        }
        (DataType::Struct(_), DataType::Struct(to)) => {
            Arc::new(reshape_struct(array.as_struct(), to, matching)?)
        }
        (DataType::LargeList(item) | DataType::FixedSizeList(item, _), DataType::List(_)) => {
            reshape(&strict(array, &DataType::List(item.clone()))?, to, matching)?
        }
        (DataType::List(_), DataType::List(item)) => {
            let list = array.as_list::<i32>();
            let values = reshape(list.values(), item.data_type(), matching)?;
            Arc::new(ListArray::try_new(item.clone(), list.offsets().clone(), values, list.nulls().cloned())?)
        }
        (DataType::Map(_, _), DataType::Map(entries, sorted)) => {
            let (map, DataType::Struct(pair)) = (array.as_map(), entries.data_type()) else {
                return Err(ArrowError::CastError("a map must hold pairs".into()));
            };
            let sides = [map.keys(), map.values()].into_iter().zip(pair);
            let sides = sides.map(|(side, field)| reshape(side, field.data_type(), matching));
            let pairs = StructArray::try_new(pair.clone(), sides.collect::<Result<_>>()?, None)?;
            let nulls = map.nulls().cloned();
            Arc::new(MapArray::try_new(entries.clone(), map.offsets().clone(), pairs, nulls, *sorted)?)
        }
        // Arrow would take a number for days or microseconds.
        (from, to)
            if from.is_nested()
                || to.is_nested()
                || (matching == Matching::Assignment
                    && [(from, to), (to, from)].iter().any(|(a, b)| a.is_numeric() && b.is_temporal())) =>
        {
            return Err(ArrowError::CastError(format!("cannot convert {from} to {to}")));
        }
        // By way of its shortest text, as in Spark, 1.1 stays 1.1 and does not become 1.100000000000000128.
        (DataType::Float32 | DataType::Float64, DataType::Decimal128(_, _)) => {
            let text: StringArray = match array.as_primitive_opt::<Float32Type>() {
                Some(floats) => floats.iter().map(|x| Some(x?.to_string())).collect(),
                None => array.as_primitive::<Float64Type>().iter().map(|x| Some(x?.to_string())).collect(),
            };
            strict(&text, to)?
        }
        (DataType::Decimal128(_, _), DataType::Float32 | DataType::Float64) => {
            strict(&strict(array, &DataType::Utf8)?, to)?
        }
        _ => strict(array, to)?,
    })
}

/// Replaces each field of a struct, the elements of a list, or a map's keys and values. Any other array stays.
pub(crate) fn map_children(
    array: &ArrayRef,
    change: impl Fn(usize, &ArrayRef) -> crate::error::Result<ArrayRef>,
) -> crate::error::Result<ArrayRef> {
    let retyped =
        |field: &Field, values: &dyn Array| field.clone().with_data_type(values.data_type().clone());
    let of_struct = |parent: &StructArray| -> crate::error::Result<StructArray> {
        let children = parent.columns().iter().enumerate().map(|(index, child)| change(index, child));
        let children = children.collect::<crate::error::Result<Vec<_>>>()?;
        let fields =
            parent.fields().iter().zip(&children).map(|(field, child)| retyped(field, child)).collect();
        Ok(StructArray::try_new_with_length(fields, children, parent.nulls().cloned(), parent.len())?)
    };
    let nulls = array.nulls().cloned();
    Ok(match array.data_type() {
        DataType::Struct(_) => Arc::new(of_struct(array.as_struct())?),
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            let values = change(0, list.values())?;
            let item = retyped(item, &values).into();
            Arc::new(ListArray::try_new(item, list.offsets().clone(), values, nulls)?)
        }
        DataType::Map(entries, sorted) => {
            let map = array.as_map();
            let pairs = of_struct(map.entries())?;
            let entries = retyped(entries, &pairs).into();
            Arc::new(MapArray::try_new(entries, map.offsets().clone(), pairs, nulls, *sorted)?)
        }
        _ => array.clone(),
    })
}

fn reshape_struct(array: &StructArray, to: &Fields, matching: Matching) -> Result<StructArray> {
    let from = array.fields();
    let here = match matching {
        Matching::Assignment if from.len() != to.len() => {
            let message = format!("a struct of {} fields cannot fill {}", from.len(), to.len());
            return Err(ArrowError::CastError(message));
        }
        Matching::Assignment if to.iter().any(|field| matching.find(field, 0, from).is_none()) => {
            Matching::Position
        }
        other => other,
    };
    let children = to.iter().enumerate().map(|(position, field)| match here.find(field, position, from) {
        Some(index) => reshape(array.column(index), field.data_type(), matching),
        None => Ok(new_null_array(field.data_type(), array.len())),
    });
    let children = children.collect::<Result<_>>()?;
    StructArray::try_new_with_length(to.clone(), children, array.nulls().cloned(), array.len())
}
