//! A closure as a function of DataFusion's.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast,
};

use super::term::Term;
use super::types;
use super::value::{Value, build, reader};
use crate::error::{Error, ErrorClass, Result};

/// The time that DataFusion takes to plan nested calls grows with the cube of their depth.
const DEEPEST_CHAIN: usize = 10;

/// Whether Spark fails there too, so that a lenient function gives `NULL`. What only we cannot do stays an error.
pub(crate) fn is_sparks_too(failure: &Error) -> bool {
    failure.class() == ErrorClass::QueryFailed
}

/// Takes an array for each argument. That of a constant has one row, and the others have the given number.
type Body = dyn Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync;

/// Two kernels are the same if their names and types are. So the name must tell all that the closure captures, unless
/// that follows from the arguments.
pub(crate) struct Kernel {
    name: String,
    takes: Vec<DataType>,
    pub kind: DataType,
    body: Arc<Body>,
    /// How many kernels lead down to a value by their first arguments, as in `a + b + c`.
    depth: usize,
    pub cannot_fail: bool,
    pub is_plain_cast: bool,
    signature: Signature,
}

impl Kernel {
    pub fn of_arrays(
        name: &str,
        kind: DataType,
        body: impl Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let (name, signature) = (name.to_owned(), Signature::user_defined(Volatility::Immutable));
        Self {
            name,
            takes: Vec::new(),
            kind,
            body: Arc::new(body),
            depth: 1,
            cannot_fail: false,
            is_plain_cast: false,
            signature,
        }
    }

    /// A result out of its type's range is an error. With `lenient`, a row's error is `NULL`.
    pub fn of_rows(
        name: &str,
        kind: DataType,
        lenient: bool,
        function: impl for<'a> Fn(&[Value<'a>]) -> Result<Value<'a>> + Send + Sync + 'static,
    ) -> Self {
        Self::of_arrays(name, kind.clone(), move |arrays, rows| {
            let readers = arrays.iter().map(|array| reader(array)).collect::<Result<Vec<_>>>()?;
            let (mut arguments, mut results) = (vec![Value::Null; arrays.len()], Vec::with_capacity(rows));
            for row in 0..rows {
                for (index, read) in readers.iter().enumerate() {
                    if row < arrays[index].len() {
                        arguments[index] = read(row);
                    }
                }
                results.push(match function(&arguments).and_then(|value| value.fit(&kind)) {
                    Err(cause) if lenient && is_sparks_too(&cause) => Value::Null,
                    result => result?,
                });
            }
            build(&kind, &results.iter().collect::<Vec<_>>())
        })
    }

    /// A cast that Arrow gets right. It becomes DataFusion's own in the optimizer, so that files can be skipped by it.
    /// Before that it must not be one: DataFusion gives a cast its operand's name, and tells expressions apart by name.
    pub fn plain_cast(to: &DataType) -> Self {
        let to = to.clone();
        let strict = arrow::compute::CastOptions { safe: false, ..Default::default() };
        let kernel = Self::of_arrays(&format!("as {}", types::name(&to)), to.clone(), move |arrays, _| {
            Ok(arrow::compute::cast_with_options(&arrays[0], &to, &strict)?)
        });
        Self { is_plain_cast: !kernel.kind.is_nested(), ..kernel.harmless() }
    }

    /// Says that no row can make it fail.
    pub fn harmless(self) -> Self {
        Self { cannot_fail: true, ..self }
    }

    /// A call of constants is computed at once. If that fails, the error waits for a row that reaches it.
    pub fn call(mut self, arguments: Vec<Term>) -> Term {
        let constants = arguments.iter().map(|argument| argument.constant()?.to_array().ok());
        let computed = constants.collect::<Option<Vec<_>>>().and_then(|arrays| self.run(&arrays, 1).ok());
        if let Some(value) = computed.and_then(|array| ScalarValue::try_from_array(&array, 0).ok()) {
            return Term::computed(value);
        }
        let expressions;
        let arguments = self.absorb_first(arguments);
        (self.takes, expressions) = arguments.into_iter().map(|Term { expr, kind }| (kind, expr)).unzip();
        Term { kind: self.kind.clone(), expr: ScalarUDF::from(self).call(expressions) }
    }

    /// Makes a deep first argument part of this kernel, and gives the arguments that it then takes.
    fn absorb_first(&mut self, mut arguments: Vec<Term>) -> Vec<Term> {
        let Some(inner) = arguments.first().and_then(|first| Self::of(&first.expr)) else { return arguments };
        self.depth = inner.depth + 1;
        if inner.depth < DEEPEST_CHAIN {
            return arguments;
        }
        let (first, own, kinds) = (inner.body.clone(), self.body.clone(), inner.takes.clone());
        let count = kinds.len();
        self.name = format!("{} {count} {}", inner.name, self.name);
        (self.cannot_fail, self.is_plain_cast) = (self.cannot_fail && inner.cannot_fail, false);
        self.body = Arc::new(move |arrays, rows| {
            let (inner, rest) = arrays.split_at(count);
            let value = first(inner, inner.iter().map(|array| array.len()).max().unwrap_or(1))?;
            own(&[&[value], rest].concat(), rows)
        });
        let Expr::ScalarFunction(call) = arguments.remove(0).expr else { return arguments };
        call.args.into_iter().zip(kinds).map(|(expr, kind)| Term { expr, kind }).chain(arguments).collect()
    }

    pub fn run(&self, arrays: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        (self.body)(arrays, rows)
    }

    pub fn of(expression: &Expr) -> Option<&Self> {
        let Expr::ScalarFunction(call) = expression else { return None };
        call.func.inner().downcast_ref()
    }

    fn identity(&self) -> (&str, &[DataType], &DataType) {
        (&self.name, &self.takes, &self.kind)
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, _: &[DataType]) -> datafusion::error::Result<Vec<DataType>> {
        Ok(self.takes.clone())
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.kind.clone())
    }

    fn simplify(
        &self,
        mut arguments: Vec<Expr>,
        _: &SimplifyContext,
    ) -> datafusion::error::Result<ExprSimplifyResult> {
        Ok(match self.is_plain_cast {
            true => ExprSimplifyResult::Simplified(cast(arguments.remove(0), self.kind.clone())),
            false => ExprSimplifyResult::Original(arguments),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        let is_constant = call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        let arrays = call.args.into_iter().map(|argument| argument.into_array(1));
        let arrays = arrays.collect::<Result<Vec<_>, _>>()?;
        Ok(match (is_constant, call.number_rows) {
            (_, 0) => ColumnarValue::Array(arrow::array::new_empty_array(&self.kind)),
            (true, _) => ColumnarValue::Scalar(ScalarValue::try_from_array(&self.run(&arrays, 1)?, 0)?),
            (false, rows) => ColumnarValue::Array(self.run(&arrays, rows)?),
        })
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.identity().fmt(f)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
