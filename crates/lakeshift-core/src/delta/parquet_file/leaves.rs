//! Which of a file's leaf columns it takes to read some fields of a struct.

use arrow::datatypes::DataType;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use crate::delta::schema::is_variant;
use crate::delta::schema::reshape::Matching;

/// For each of the file's top-level columns, the indices of its leaves.
pub(crate) fn by_column(footer: &ArrowReaderMetadata) -> Vec<Vec<usize>> {
    let stored = footer.parquet_schema();
    let mut leaves = vec![Vec::new(); stored.root_schema().get_fields().len()];
    (0..stored.num_columns()).for_each(|leaf| leaves[stored.get_column_root_idx(leaf)].push(leaf));
    leaves
}

/// Those of `leaves`, which make up a value of the type `stored`, that one of the type `wanted` needs.
pub(crate) fn needed(
    leaves: &[usize],
    stored: &DataType,
    wanted: &DataType,
    matching: Matching,
) -> Vec<usize> {
    let (DataType::Struct(has), DataType::Struct(wants)) = (stored, wanted) else { return leaves.to_vec() };
    if is_variant(wants) || count(stored) != leaves.len() {
        return leaves.to_vec();
    }
    let mut chosen = Vec::new();
    for (index, field) in wants.iter().filter_map(|field| Some((matching.find(field, 0, has)?, field))) {
        let (start, stored) =
            (has[..index].iter().map(|other| count(other.data_type())).sum(), has[index].data_type());
        chosen.extend(needed(&leaves[start..][..count(stored)], stored, field.data_type(), matching));
    }
    // Only a leaf says whether the struct itself is null.
    if chosen.is_empty() { leaves.to_vec() } else { chosen }
}

fn count(stored: &DataType) -> usize {
    match stored {
        DataType::Struct(fields) => fields.iter().map(|field| count(field.data_type())).sum(),
        DataType::List(inner) | DataType::Map(inner, _) => count(inner.data_type()),
        _ => 1,
    }
}
