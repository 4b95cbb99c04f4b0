//! Rewrites a statement's tree before DataFusion plans it.

mod calls;
mod expressions;
mod portable;
mod queries;
mod select_list;

use std::ops::ControlFlow;

use datafusion::execution::session_state::SessionState;
use sqlparser::ast::{self, Expr, Query, Select, TableFactor, Value, VisitMut, VisitorMut, WindowFrame};

pub(super) use self::calls::call;
pub(crate) use self::portable::{check_generated, check_portable};
pub(super) use self::queries::{derived, has_our_joins, has_shared_keys, join_parts};
use crate::error::{Error, Result};
use crate::sql::Spellings;

/// `host` has the application's functions, which keep their names.
pub(crate) fn rewrite(sql: &mut impl VisitMut, host: &SessionState, spellings: &Spellings) -> Result<()> {
    Rewriter { host, spellings, is_stored: false, frames: Vec::new() }.apply(sql)
}

/// For an expression that a table stores. Spark evaluates that too, so no function of the application's replaces Spark's.
pub(crate) fn rewrite_stored(expression: &mut Expr, host: &SessionState) -> Result<()> {
    Rewriter { host, spellings: &Spellings::default(), is_stored: true, frames: Vec::new() }.apply(expression)
}

struct Rewriter<'a> {
    host: &'a SessionState,
    spellings: &'a Spellings,
    is_stored: bool,
    /// The frames of the calls that the visit is inside. DataFusion reads their bounds only as they were typed.
    frames: Vec<Option<WindowFrame>>,
}

impl Rewriter<'_> {
    fn apply(mut self, sql: &mut impl VisitMut) -> Result<()> {
        sql.visit(&mut self).break_value().map_or(Ok(()), Err)
    }
}

fn flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

fn frame(expression: &mut Expr) -> Option<&mut Option<WindowFrame>> {
    match expression {
        Expr::Function(ast::Function { over: Some(ast::WindowType::WindowSpec(window)), .. }) => {
            Some(&mut window.window_frame)
        }
        _ => None,
    }
}

/// In a frame, DataFusion reads `INTERVAL '1' DAY` but not `INTERVAL 1 DAY`.
fn with_quoted_intervals(mut frame: WindowFrame) -> WindowFrame {
    for bound in std::iter::once(&mut frame.start_bound).chain(&mut frame.end_bound) {
        if let ast::WindowFrameBound::Preceding(Some(offset)) | ast::WindowFrameBound::Following(Some(offset)) =
            bound
            && let Expr::Interval(interval) = &mut **offset
            && let Expr::Value(ast::ValueWithSpan { value: Value::Number(count, _), .. }) = &*interval.value
        {
            *interval.value = text(count);
        }
    }
    frame
}

impl VisitorMut for Rewriter<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(queries::before_query(query))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(queries::after_query(query))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(queries::before_select(select))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(select_list::resolve_aliases(select))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        queries::before_table(factor);
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        self.frames.extend(frame(expression).map(Option::take));
        flow(expressions::before_parts(expression))
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        if let Some(frame) = frame(expression) {
            *frame = self.frames.pop().flatten().map(with_quoted_intervals);
        }
        flow(self.after_parts(take(expression)).map(|rewritten| *expression = rewritten))
    }
}

fn take(expression: &mut Expr) -> Expr {
    std::mem::replace(expression, Expr::value(Value::Null))
}

fn text(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

/// Visits each part of an expression after its own parts. It passes over subqueries, and over the parts that
/// `is_closed`.
pub(super) fn each_part(
    sql: &mut impl VisitMut,
    is_closed: impl Fn(&Expr) -> bool,
    visit: impl FnMut(&mut Expr),
) {
    struct Parts<C, V> {
        is_closed: C,
        visit: V,
        depth: usize,
    }
    impl<C: Fn(&Expr) -> bool, V: FnMut(&mut Expr)> VisitorMut for Parts<C, V> {
        type Break = ();

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
            self.depth += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
            self.depth -= 1;
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, part: &mut Expr) -> ControlFlow<()> {
            self.depth += usize::from((self.is_closed)(part));
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, part: &mut Expr) -> ControlFlow<()> {
            match ((self.is_closed)(part), self.depth) {
                (true, _) => self.depth -= 1,
                (false, 0) => (self.visit)(part),
                (false, _) => {}
            }
            ControlFlow::Continue(())
        }
    }
    _ = sql.visit(&mut Parts { is_closed, visit, depth: 0 });
}
