//! An expression with its type.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, cast, lit};

use super::kernel::Kernel;
use super::types;
use crate::error::{Result, bail};

/// The most parts of an expression that is copied. Nested copies would otherwise double the plan at each level.
pub(crate) const LARGEST_COPY: usize = 300;

#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub expr: Expr,
    /// Always [canonical](types::canonical).
    pub kind: DataType,
}

impl Term {
    pub fn of(expr: Expr, columns: &DFSchema) -> Result<Self> {
        let kind = type_of(&expr, columns)?;
        Ok(Self::typed(expr, kind))
    }

    pub fn typed(expr: Expr, kind: DataType) -> Self {
        let canonical = types::canonical(&kind);
        Self { expr, kind }.plainly_as(&canonical)
    }

    pub fn condition(expr: Expr) -> Self {
        Self { expr, kind: DataType::Boolean }
    }

    pub fn literal(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        Self { kind: value.data_type(), expr: lit(value) }
    }

    /// A constant that was not typed as such. The cast keeps it apart from a literal, which Spark gives fewer digits,
    /// and which DataFusion takes for a position in `GROUP BY`.
    pub fn computed(value: ScalarValue) -> Self {
        let Self { expr, kind } = Self::literal(value);
        Self { expr: if kind.is_integer() { cast(expr, kind.clone()) } else { expr }, kind }
    }

    pub fn null(kind: &DataType) -> Result<Self> {
        Ok(Self::computed(ScalarValue::try_new_null(kind)?))
    }

    /// For a conversion that Arrow does as Spark would.
    pub fn plainly_as(self, to: &DataType) -> Self {
        match self.kind == *to {
            true => self,
            false => Kernel::plain_cast(to).call(vec![self]),
        }
    }

    pub fn constant(&self) -> Option<&ScalarValue> {
        let inner = if let Expr::Cast(cast) = &self.expr { &cast.expr } else { &self.expr };
        inner.as_literal().filter(|value| value.data_type() == self.kind)
    }

    pub fn constant_text(&self) -> Option<&str> {
        self.constant()?.try_as_str()?
    }

    /// The type that it has beside a decimal, where a whole literal has only its own digits.
    pub fn kind_beside(&self, other: &Self) -> DataType {
        let value = match self.expr.as_literal().filter(|_| other.kind.is_decimal()) {
            Some(ScalarValue::Int16(Some(value))) => i64::from(*value),
            Some(ScalarValue::Int32(Some(value))) => i64::from(*value),
            Some(ScalarValue::Int64(Some(value))) => *value,
            _ => return self.kind.clone(),
        };
        types::decimal(value.unsigned_abs().to_string().len() as i32, 0)
    }

    /// A copy for a second place in the same expression, where it is computed again.
    pub fn again(&self, function: &str) -> Result<Self> {
        if size(&self.expr) > LARGEST_COPY {
            bail!(
                LimitExceeded,
                "An argument of {function} is too large to compute twice. Name it in a subquery or with WITH."
            );
        }
        if self.expr.is_volatile() {
            bail!(Unsupported, "{function} would compute a random value twice. Name it in a subquery first.");
        }
        Ok(self.clone())
    }
}

/// Counts up to just past [`LARGEST_COPY`]. A subquery counts for much, since it may hold copies of its own.
pub(crate) fn size(expression: &Expr) -> usize {
    let mut parts = 0;
    _ = expression.apply(|part| {
        parts += super::subquery::subquery_of(part).map_or(1, |inner| plan_size(&inner.subquery));
        Ok(if parts > LARGEST_COPY { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    parts
}

fn plan_size(plan: &datafusion::logical_expr::LogicalPlan) -> usize {
    let mut steps = 0;
    _ = plan.apply_with_subqueries(|_| {
        steps += 1;
        Ok(if steps > LARGEST_COPY { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    steps
}

/// DataFusion walks the whole of an expression for its type, and this is asked at each level of it.
fn type_of(expression: &Expr, columns: &DFSchema) -> Result<DataType> {
    Ok(match expression {
        _ if let Some(kernel) = Kernel::of(expression) => kernel.kind.clone(),
        Expr::BinaryExpr(binary) if binary.op.is_logic_operator() || binary.op.negate().is_some() => {
            DataType::Boolean
        }
        Expr::Case(case) if let Some((_, first)) = case.when_then_expr.first() => type_of(first, columns)?,
        _ => expression.get_type(columns)?,
    })
}

pub(crate) fn columns(plan: &LogicalPlan) -> impl Iterator<Item = Expr> + use<> {
    plan.schema().columns().into_iter().map(Expr::Column)
}
