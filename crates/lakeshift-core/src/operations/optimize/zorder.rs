//! Orders rows along a Z-curve, so that each file covers a narrow range of every one of several columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use arrow::row::{OwnedRow, RowConverter, SortField};
use futures::{StreamExt, TryStreamExt};

use super::Sorter;
use crate::delta::schema::{paths, same_name};
use crate::delta::{Output, TableSchema};
use crate::error::{Result, error};
use crate::operations::RowStream;

/// The sample is halved whenever it reaches this size.
const LARGEST_SAMPLE: usize = 1 << 15;

/// A column to order by, or a field of a struct in it.
#[derive(Clone)]
pub(super) struct Key {
    pub column: usize,
    fields: Vec<usize>,
}

impl Key {
    pub fn at(schema: &TableSchema, path: &[String]) -> Result<Self> {
        let find = || {
            let column = schema.position(path.first()?)?;
            let (mut data_type, mut fields) = (schema.columns[column].logical.data_type(), Vec::new());
            for name in &path[1..] {
                let DataType::Struct(children) = data_type else { return None };
                let index = children.iter().position(|child| same_name(child.name(), name))?;
                data_type = children[index].data_type();
                fields.push(index);
            }
            Some(Self { column, fields })
        };
        find()
            .ok_or_else(|| error!(InvalidArgument, "There is no column {} to order by.", paths::spell(path)))
    }

    fn values<'a>(&self, column: &'a ArrayRef) -> &'a ArrayRef {
        self.fields.iter().fold(column, |values, index| values.as_struct().column(*index))
    }
}

pub(super) struct Curve {
    axes: Vec<Axis>,
}

/// A value's coordinate is its rank in a sample, so that skewed columns and strings spread as evenly as any.
struct Axis {
    key: Key,
    converter: RowConverter,
    sample: Vec<OwnedRow>,
}

impl Curve {
    /// `columns` has the column of each key, for all the rows that will be sorted.
    pub async fn fit(keys: &[Key], mut columns: RowStream) -> Result<Self> {
        let (mut axes, mut seen, mut stride) = (Vec::<Axis>::new(), 0_u64, 1);
        while let Some(batch) = columns.try_next().await? {
            for (key, column) in keys.iter().zip(batch.columns()).skip(axes.len()) {
                let converter =
                    RowConverter::new(vec![SortField::new(key.values(column).data_type().clone())])?;
                axes.push(Axis { key: key.clone(), converter, sample: Vec::new() });
            }
            // Scrambled, so that a column with a period does not show the sample only one of its values.
            let chosen = |row: &u32| {
                ((seen + u64::from(*row)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % stride == 0
            };
            let rows: UInt32Array = (0..batch.num_rows() as u32).filter(chosen).collect();
            for (axis, column) in axes.iter_mut().zip(batch.columns()) {
                let sampled =
                    axis.converter.convert_columns(&[take(axis.key.values(column), &rows, None)?])?;
                axis.sample.extend(sampled.iter().map(|row| row.owned()));
            }
            seen += batch.num_rows() as u64;
            if axes.first().is_some_and(|axis| axis.sample.len() >= LARGEST_SAMPLE) {
                stride *= 2;
                for Axis { sample, .. } in &mut axes {
                    sample.sort();
                    *sample = std::mem::take(sample).into_iter().step_by(2).collect();
                }
            }
        }
        axes.iter_mut().for_each(|axis| axis.sample.sort());
        Ok(Self { axes })
    }

    /// `rows`, whose columns are `outputs`, in the order of the curve.
    pub fn sort(self, outputs: &[Output], rows: RowStream, sorter: &Sorter) -> Result<RowStream> {
        let fields =
            outputs.iter().map(Output::field).chain([Field::new("", DataType::Binary, false).into()]);
        let (schema, width) = (Arc::new(Schema::new(fields.collect::<Fields>())), outputs.len());
        let keyed = schema.clone();
        let rows = rows.map(move |batch| {
            let batch = batch?;
            Ok(RecordBatch::try_new(keyed.clone(), [batch.columns(), &[self.positions(&batch)?]].concat())?)
        });
        Ok(sorter(schema, rows.boxed())?
            .map(move |batch| Ok(batch?.project(&(0..width).collect::<Vec<_>>())?))
            .boxed())
    }

    /// Each row's coordinates with their bits interleaved, the highest first.
    fn positions(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let width = self.axes.len() * 2;
        let mut bits = vec![0_u8; batch.num_rows() * width];
        for (index, Axis { key, converter, sample }) in self.axes.iter().enumerate() {
            let values = converter.convert_columns(&[key.values(batch.column(key.column)).clone()])?;
            for (value, position) in values.iter().zip(bits.chunks_mut(width)) {
                let rank = sample.partition_point(|other| other.row() < value);
                let coordinate = ((rank << 16) / sample.len().max(1)).min(0xffff);
                for bit in (0..16).filter(|bit| coordinate & (0x8000 >> bit) != 0) {
                    let at = bit * self.axes.len() + index;
                    position[at / 8] |= 0x80 >> (at % 8);
                }
            }
        }
        Ok(Arc::new(BinaryArray::from_iter_values(bits.chunks(width.max(1)))))
    }
}
