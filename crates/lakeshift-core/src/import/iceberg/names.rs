//! The physical name of each field, chosen so that few bytes have to be rewritten.
//!
//! Delta can go by field ids too, but delta-rs then still goes by names, and reads nulls. So the names have to be right,
//! and a file with another name for a field, or with that name for another field, is rewritten.

use std::cmp::Reverse;
use std::collections::HashMap;

use arrow::datatypes::{DataType, FieldRef, Fields};

use super::schema::id;
use crate::import::rewrite::children;

#[derive(Clone, Default)]
struct Names {
    by_id: HashMap<Option<i64>, String>,
    /// By the id of the struct that the field is in, and its name in lower case.
    owners: HashMap<(Option<i64>, String), Option<i64>>,
}

impl Names {
    /// Says no if the field has another name already, or the name another field.
    fn claim(&mut self, parent: Option<i64>, id: Option<i64>, name: &str) -> bool {
        *self.owners.entry((parent, name.to_lowercase())).or_insert(id) == id
            && (id.is_none() || self.by_id.entry(id).or_insert_with(|| name.to_owned()) == name)
    }
}

/// By field id, from the columns that files have and the bytes of those files. `None` if the current names will do, and no
/// file has a field that a new column could be taken for.
pub(super) fn physical(mut stored: Vec<(&Fields, u64)>, current: &Fields) -> Option<HashMap<i64, String>> {
    stored.sort_by_key(|(_, bytes)| Reverse(*bytes));
    let mut names = Names::default();
    // A file's names count all together, or it would be rewritten all the same.
    for (fields, _) in &stored {
        let (mut with_these, mut fit) = (names.clone(), true);
        visit(fields, None, &mut |parent, field| fit &= with_these.claim(parent, id(field), field.name()));
        if fit {
            names = with_these;
        }
    }
    let (mut chosen, mut is_mapped) = (HashMap::new(), false);
    visit(current, None, &mut |parent, field| {
        let number = id(field).unwrap_or_default();
        if !names.by_id.contains_key(&id(field)) {
            names.claim(parent, id(field), field.name());
        }
        let name = names.by_id.get(&id(field)).cloned().unwrap_or_else(|| format!("col-{number}"));
        is_mapped |= name != *field.name();
        chosen.insert(number, name);
    });
    for (fields, _) in stored {
        visit(fields, None, &mut |_, field| {
            is_mapped |= id(field).is_none_or(|id| !chosen.contains_key(&id))
        });
    }
    is_mapped.then_some(chosen)
}

/// Each field of each struct, with the id of the field that this lies in.
fn visit(fields: &[FieldRef], parent: Option<i64>, each: &mut dyn FnMut(Option<i64>, &FieldRef)) {
    for field in fields {
        each(parent, field);
        let mut inner = vec![field.data_type().clone()];
        while let Some(data_type) = inner.pop() {
            match data_type {
                DataType::Struct(fields) => visit(&fields, id(field), each),
                other => inner.extend(children(&other).iter().map(|child| child.data_type().clone())),
            }
        }
    }
}
