//! Casts, literals, and the functions that tell of a type or of the session.

use arrow::datatypes::DataType::{
    self, Binary, Boolean, Date32, Float32, Float64, Int8, Int16, Int32, Int64, Utf8,
};

use super::Takes::{Any, Optional, Text};
use super::{Call, Function, function};
use crate::error::{Result, bail};
use crate::spark::cast::Caster;
use crate::spark::term::Term;
use crate::spark::{literals, padding, types};

pub(super) const OPERATORS: &[Function] = &[
    // The second argument is a NULL of the new type.
    function("cast", &[Any, Any], convert),
    function("try_cast", &[Any, Any], convert),
    function("number", &[Text], |call| literals::number(text(&call, 0))),
    function("interval", &[Text, Optional, Text, Text], |call| {
        literals::interval(text(&call, 0), (call.args.len() == 3).then(|| (text(&call, 1), text(&call, 2))))
    }),
];

pub(super) const FUNCTIONS: &[Function] = &[
    function("boolean", &[Any], |call| to(call, Boolean)),
    function("tinyint", &[Any], |call| to(call, Int8)),
    function("smallint", &[Any], |call| to(call, Int16)),
    function("int", &[Any], |call| to(call, Int32)),
    function("bigint", &[Any], |call| to(call, Int64)),
    function("float", &[Any], |call| to(call, Float32)),
    function("double", &[Any], |call| to(call, Float64)),
    function("decimal", &[Any], |call| to(call, types::decimal(10, 0))),
    function("string", &[Any], |call| to(call, Utf8)),
    function("binary", &[Any], |call| to(call, Binary)),
    function("date", &[Any], |call| to(call, Date32)),
    function("timestamp", &[Any], |call| to(call, types::instant())),
    function("typeof", &[Any], |call| match types::name(&call.kind(0)) {
        name if name.split([',', '<', '>', ':']).any(|part| part == "interval") => {
            bail!(Unsupported, "typeof cannot tell the fields of this interval.")
        }
        name => Ok(Term::literal(name)),
    }),
    function("current_user, user, session_user", &[], |call| Ok(Term::literal(&*call.binder.session.user))),
    function("current_catalog", &[], |call| Ok(Term::literal(&*call.binder.session.schema.catalog))),
    function("current_schema, current_database", &[], |call| {
        Ok(Term::literal(&*call.binder.session.schema.schema))
    }),
    function("current_timezone", &[], |call| Ok(Term::literal(call.zone().to_string()))),
];

fn text<'a>(call: &'a Call<'_>, index: usize) -> &'a str {
    call.args[index].constant_text().unwrap_or_default()
}

pub(super) fn to(mut call: Call<'_>, kind: DataType) -> Result<Term> {
    let [value] = call.take();
    Caster { zone: call.zone(), lenient: call.is_lenient() }
        .cast(padding::as_string(value, call.binder.columns), &kind)
}

fn convert(call: Call<'_>) -> Result<Term> {
    let kind = call.kind(1);
    to(call, kind)
}
