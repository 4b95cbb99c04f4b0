//! Bytes that have the order of an array or a struct. DataFusion's aggregates do not put a `NULL` inside one first.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BinaryArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};

use crate::spark::kernel::Kernel;
use crate::spark::term::Term;

pub(super) fn of(value: Term) -> Term {
    let kind = value.kind.clone();
    let kernel = Kernel::of_arrays("rank", DataType::Binary, move |arrays, _| {
        let rows = RowConverter::new(vec![SortField::new(kind.clone())])?
            .convert_columns(&[cast(&arrays[0], &kind)?])?;
        let ranks = rows.iter().enumerate().map(|(at, row)| arrays[0].is_valid(at).then(|| row.data()));
        Ok(Arc::new(ranks.collect::<BinaryArray>()))
    });
    kernel.harmless().call(vec![value])
}

pub(super) fn value_of(rank: Term, kind: DataType) -> Term {
    let kernel = Kernel::of_arrays("ranked", kind.clone(), move |arrays, _| {
        let converter = RowConverter::new(vec![SortField::new(kind.clone())])?;
        let (null, parser) = (converter.convert_columns(&[new_null_array(&kind, 1)])?, converter.parser());
        let rows = arrays[0]
            .as_binary::<i32>()
            .iter()
            .map(|rank| rank.map_or(null.row(0), |bytes| parser.parse(bytes)));
        Ok(converter.convert_rows(rows)?.remove(0))
    });
    kernel.harmless().call(vec![rank])
}
