//! Binds each call to its function, once DataFusion has planned the arguments.
//!
//! DataFusion tells a planner the types of the columns only for a binary operator. So `syntax` writes `f(a, b)` as
//! `arguments(a, b) <f> NULL`, where `arguments` only carries them here and `<f>` is an operator of our own.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Column, DFSchema, TableReference, internal_err};
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::logical_expr::expr::{AggregateFunctionParams, WindowFunctionParams};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, TypePlanner};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ScalarUDF, Signature, Volatility, create_udf,
};
use lakeshift_core::delta::schema::to_arrow;
use sqlparser::ast::{self, BinaryOperator};

use super::functions::{self, Binder, Clauses, Window};
use super::term::Term;
use super::{Session, subquery};
use crate::error::Result;
use crate::sql::{Spellings, delta_type};

pub(super) const ARGUMENTS: &str = "arguments of";
/// The same for an aggregate or a window function, with its clauses.
pub(super) const ROWS: &str = "rows of";

/// Takes a name and what it stands for if no column has that name.
pub(super) const COLUMN_OR: &str = "column or";
/// Takes a name and a path, and gives the path that name if it leads into a struct.
pub(super) const FIELD_AS: &str = "field as";
pub(super) const IN_SUBQUERY: &str = "in subquery";
/// Takes a call of one of DataFusion's functions with a lambda.
pub(super) const WITH_LAMBDA: &str = "with lambda";

type Planned<T> = datafusion::error::Result<PlannerResult<T>>;

#[derive(Debug)]
pub(super) struct Calls(pub Arc<Session>);

impl ExprPlanner for Calls {
    fn plan_binary_op(&self, raw: RawBinaryExpr, columns: &DFSchema) -> Planned<RawBinaryExpr> {
        let binder = Binder { session: &self.0, columns };
        Ok(PlannerResult::Planned(match (&raw.op, operator(&raw.op)) {
            (BinaryOperator::Custom(name), _) => carried(binder, name, raw.left)?,
            (_, Some(name)) => binder.call(name, binder.terms([raw.left, raw.right])?)?.expr,
            (_, None) => return Ok(PlannerResult::Original(raw)),
        }))
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        table: Option<&TableReference>,
        path: &[String],
    ) -> Planned<Vec<Expr>> {
        let columns = DFSchema::new_with_metadata(vec![(table.cloned(), field.clone().into())], [].into())?;
        let binder = Binder { session: &self.0, columns: &columns };
        let mut value = Term::of(Expr::Column(Column::from((table, field))), &columns)?;
        for name in path {
            value = match binder.call("[]", vec![value.clone(), Term::literal(name.as_str())]) {
                Ok(inner) => inner,
                // DataFusion drops an error from here. It reports the missing field itself when it meets this.
                Err(_) => return Ok(PlannerResult::Planned(value.expr.field(name.as_str()))),
            };
        }
        Ok(PlannerResult::Planned(value.expr))
    }
}

/// An operator's name in the table of functions, if Spark has it.
pub(super) fn operator(operator: &BinaryOperator) -> Option<&'static str> {
    use BinaryOperator::*;
    Some(match operator {
        Plus => "+",
        Minus => "-",
        Multiply => "*",
        Divide => "/",
        Modulo => "mod",
        MyIntegerDivide => "div",
        StringConcat => "concat",
        Eq => "=",
        NotEq => "<>",
        Lt => "<",
        LtEq => "<=",
        Gt => ">",
        GtEq => ">=",
        Spaceship => "equal_null",
        And => "and",
        Or => "or",
        BitwiseAnd => "&",
        BitwiseOr => "|",
        BitwiseXor => "^",
        PGBitwiseShiftLeft => "shiftleft",
        PGBitwiseShiftRight => "shiftright",
        _ => return None,
    })
}

fn carried(binder: Binder<'_>, name: &str, carrier: Expr) -> Result<Expr> {
    let (mut arguments, clauses) = match carrier {
        Expr::ScalarFunction(call) => (call.args, Clauses::default()),
        Expr::AggregateFunction(call) => {
            let AggregateFunctionParams { args, distinct, filter, order_by, null_treatment } = call.params;
            (args, Clauses { distinct, filter, order_by, null_treatment, window: None })
        }
        Expr::WindowFunction(call) => {
            let WindowFunctionParams {
                args,
                partition_by,
                order_by,
                window_frame,
                filter,
                null_treatment,
                distinct,
            } = call.params;
            let window = Some(Window { partition_by, order_by, frame: window_frame });
            (args, Clauses { distinct, filter, order_by: Vec::new(), null_treatment, window })
        }
        other => (vec![other], Clauses::default()),
    };
    Ok(match (name, &mut arguments[..]) {
        (COLUMN_OR, [Expr::Column(column), other]) if !has_name(binder.columns, column) => {
            Term::of(std::mem::take(other), binder.columns)?.again("An alias")?.expr
        }
        (COLUMN_OR, [Expr::OuterReferenceColumn(_, _), chosen] | [chosen, _]) => std::mem::take(chosen),
        (FIELD_AS, [Expr::Literal(name, _), path]) => match path {
            Expr::Column(_) => std::mem::take(path),
            _ => std::mem::take(path).alias(name.to_string()),
        },
        (IN_SUBQUERY, [Expr::InSubquery(test)]) => subquery::in_one_type(binder, test.clone())?,
        (WITH_LAMBDA, [call]) => functions::with_lambda(binder, std::mem::take(call))?,
        _ => binder.call_with(name, binder.terms(arguments)?, clauses)?.expr,
    })
}

fn has_name(columns: &DFSchema, column: &Column) -> bool {
    columns.has_column_with_unqualified_name(&column.name)
}

pub(super) fn carriers() -> (ScalarUDF, AggregateUDF) {
    let unbound = Arc::new(|_: &[_]| internal_err!("A call was not bound"));
    let arguments = create_udf(ARGUMENTS, Vec::new(), DataType::Null, Volatility::Immutable, unbound);
    (arguments, Rows(Signature::variadic_any(Volatility::Immutable)).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Rows(Signature);

impl AggregateUDFImpl for Rows {
    fn name(&self) -> &str {
        ROWS
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(DataType::Null)
    }

    fn accumulator(&self, _: AccumulatorArgs<'_>) -> datafusion::error::Result<Box<dyn Accumulator>> {
        internal_err!("An aggregate was not bound")
    }

    fn supports_null_handling_clause(&self) -> bool {
        true
    }
}

/// Gives Spark's type names their Arrow types.
#[derive(Debug)]
pub(super) struct Types {
    pub host: Option<Arc<dyn TypePlanner>>,
    pub spellings: Arc<Spellings>,
}

impl TypePlanner for Types {
    fn plan_type_field(&self, sql: &ast::DataType) -> datafusion::error::Result<Option<FieldRef>> {
        if let Some(field) = self.host.as_ref().map(|host| host.plan_type_field(sql)).transpose()?.flatten() {
            return Ok(Some(field));
        }
        // A type that Delta lacks may still be one of DataFusion's.
        let delta = delta_type(sql, &self.spellings);
        let data_type = delta.and_then(|delta| Ok(to_arrow(&delta, None)?));
        Ok(data_type.ok().map(|data_type| Field::new("", data_type, true).into()))
    }
}
