//! The clauses of a query.

use std::ops::ControlFlow;

use datafusion::logical_expr::JoinType;
use sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, GroupByWithModifier,
    JoinConstraint, JoinOperator, NamedWindowExpr, OrderByKind, Query, Select, SetExpr, TableFactor,
    TableWithJoins, Value, ValueWithSpan, WindowType,
};

use super::calls::{arguments, call, name_of};
use super::expressions::sign_number;
use super::select_list::{self, values};
use super::{each_part, take, text};
use crate::error::{Result, bail};
use crate::sql;

/// Leaves a whole number to DataFusion, which takes it for a position or a `BIGINT`. Tokens never have this flag.
fn keep_number(expression: &mut Expr) {
    if let Expr::Value(ValueWithSpan { value: Value::Number(digits, is_kept), .. }) = expression {
        *is_kept = digits.parse::<i32>().is_ok();
    }
}

pub(super) fn before_query(query: &mut Query) -> Result<()> {
    let Query {
        with: _,
        body,
        order_by,
        limit_clause: _,
        fetch: _,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators: _,
    } = query;
    if !locks.is_empty() || for_clause.is_some() || settings.is_some() || format_clause.is_some() {
        bail!(Unsupported, "lakeshift does not support FOR, SETTINGS or FORMAT at the end of a query.");
    }
    if let Some(ast::OrderBy { kind, interpolate: _ }) = order_by
        && let OrderByKind::All(options) = *kind
    {
        let listed = if let SetExpr::Select(select) = &**body { values(&select.projection) } else { None };
        let Some(listed) = listed else {
            bail!(Unsupported, "ORDER BY ALL needs a SELECT that lists its columns here.")
        };
        let key = |place: usize| ast::OrderByExpr {
            expr: Expr::value(Value::Number(place.to_string(), false)),
            options,
            with_fill: None,
        };
        *kind = OrderByKind::Expressions((1..=listed.len()).map(key).collect());
    }
    let Some(ast::OrderBy { kind: OrderByKind::Expressions(keys), interpolate: _ }) = order_by else {
        return Ok(());
    };
    for key in keys {
        // DataFusion does not find a key again in the list once that has a name for it.
        if let SetExpr::Select(select) = &**body
            && !matches!(key.expr, Expr::Value(_) | Expr::Identifier(_) | Expr::CompoundIdentifier(_))
            && !select_list::hides_a_column(select, &key.expr)
            && let Some(index) = values(&select.projection)
                .and_then(|values| values.iter().position(|value| **value == key.expr))
        {
            key.expr = Expr::value(Value::Number((index + 1).to_string(), false));
        }
        sign_number(&mut key.expr);
        keep_number(&mut key.expr);
    }
    Ok(())
}

/// A planner of ours is asked only about a table, so what it must plan becomes a subquery.
pub(super) fn after_query(query: &mut Query) -> Result<()> {
    for table in query.with.iter_mut().filter(|with| with.recursive).flat_map(|with| &mut with.cte_tables) {
        // DataFusion must see the UNION of a query that reads itself.
        let is_own = |name: &ast::ObjectName| *name == table.alias.name.clone().into();
        let reads = ast::visit_relations(&table.query, |name| {
            if is_own(name) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        if let SetExpr::Select(select) = &*table.query.body
            && let [TableWithJoins { relation: TableFactor::Derived { subquery, .. }, .. }] = &select.from[..]
            && matches!(*subquery.body, SetExpr::SetOperation { .. })
            && reads.is_break()
        {
            table.query.body = subquery.body.clone();
        }
    }
    let hidden = select_list::list_hidden_keys(query);
    let order_by = match &*query.body {
        SetExpr::SetOperation { .. } | SetExpr::Values(_) => None,
        SetExpr::Select(select) if !hidden.is_empty() || has_our_joins(select) => query.order_by.take(),
        _ => return Ok(()),
    };
    let mut inner = sql::select(Vec::new(), None)?;
    inner.order_by = order_by;
    std::mem::swap(&mut inner.body, &mut query.body);
    let relation = TableFactor::Derived { lateral: false, subquery: inner, alias: None, sample: None };
    query.body = sql::select(Vec::new(), Some(relation))?.body;
    if let (SetExpr::Select(select), [first, others @ ..]) = (&mut *query.body, &hidden[..])
        && let [ast::SelectItem::Wildcard(options)] = &mut select.projection[..]
    {
        options.opt_except = Some(ast::ExceptSelectItem {
            first_element: first.clone(),
            additional_elements: others.to_vec(),
        });
    }
    Ok(())
}

pub(crate) fn derived(body: SetExpr) -> Result<TableFactor> {
    let mut subquery = sql::select(Vec::new(), None)?;
    *subquery.body = body;
    Ok(TableFactor::Derived { lateral: false, subquery, alias: None, sample: None })
}

/// The kind and the condition of a join that Spark has.
pub(crate) fn join_parts(operator: &mut JoinOperator) -> Option<(JoinType, &mut JoinConstraint)> {
    Some(match operator {
        JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => {
            (JoinType::Inner, on)
        }
        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinType::Left, on),
        JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinType::Right, on),
        JoinOperator::FullOuter(on) => (JoinType::Full, on),
        JoinOperator::LeftSemi(on) => (JoinType::LeftSemi, on),
        JoinOperator::LeftAnti(on) => (JoinType::LeftAnti, on),
        _ => return None,
    })
}

/// Whether its `FROM` has a part that we plan in DataFusion's place.
pub(crate) fn has_our_joins(select: &Select) -> bool {
    !select.lateral_views.is_empty() || select.from.iter().any(has_shared_keys)
}

/// Whether it has a join with `USING` or `NATURAL`.
pub(crate) fn has_shared_keys(tables: &TableWithJoins) -> bool {
    let is_shared = |join: &ast::Join| {
        let mut operator = join.join_operator.clone();
        matches!(join_parts(&mut operator), Some((_, JoinConstraint::Using(_) | JoinConstraint::Natural)))
    };
    let mut factors = tables.joins.iter().map(|join| &join.relation).chain([&tables.relation]);
    tables.joins.iter().any(is_shared)
        || factors.any(|factor| matches!(factor, TableFactor::NestedJoin { table_with_joins, .. } if has_shared_keys(table_with_joins)))
}

pub(super) fn before_table(factor: &mut TableFactor) {
    match factor {
        TableFactor::Table { args: Some(ast::TableFunctionArgs { args, .. }), .. }
        | TableFactor::Function { args, .. } => {
            for argument in args {
                if let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument {
                    sign_number(value);
                    keep_number(value);
                }
            }
        }
        TableFactor::NestedJoin { table_with_joins, .. } => name_join_sides(table_with_joins),
        _ => {}
    }
}

fn name_join_sides(tables: &mut TableWithJoins) {
    for join in &mut tables.joins {
        join.join_operator = match std::mem::replace(&mut join.join_operator, JoinOperator::CrossApply) {
            JoinOperator::Semi(constraint) => JoinOperator::LeftSemi(constraint),
            JoinOperator::Anti(constraint) => JoinOperator::LeftAnti(constraint),
            other => other,
        };
    }
}

pub(super) fn before_select(select: &mut Select) -> Result<()> {
    // DataFusion would pass over these without a word.
    let ignored = [
        ("a modifier after SELECT", select.select_modifiers.is_some() || select.value_table_mode.is_some()),
        ("EXCLUDE", select.exclude.is_some()),
        ("PREWHERE", select.prewhere.is_some()),
        ("CONNECT BY", !select.connect_by.is_empty()),
    ];
    if let Some((clause, _)) = ignored.iter().find(|(_, is_there)| *is_there) {
        bail!(Unsupported, "lakeshift does not support {clause}.");
    }
    select.from.iter_mut().for_each(name_join_sides);
    select_list::name_items(select);
    write_out_windows(select);
    group(select)?;
    for view in &mut select.lateral_views {
        let Expr::Function(generator) = &mut view.lateral_view else {
            bail!(Syntax, "LATERAL VIEW takes a call such as explode(list).");
        };
        let name = format!(
            "{}{}",
            name_of(generator).trim_end_matches("_outer"),
            if view.outer || name_of(generator).ends_with("_outer") { "_outer" } else { "" }
        );
        let given = arguments(generator).unwrap_or_default().into_iter().map(take);
        view.lateral_view = call("lateral view", [text(name)].into_iter().chain(given));
    }
    Ok(())
}

/// Puts each window of a `WINDOW` clause where it is used.
fn write_out_windows(select: &mut Select) {
    let windows = std::mem::take(&mut select.named_window);
    let mut write_out = |part: &mut Expr| {
        let Expr::Function(ast::Function { over: Some(over), .. }) = part else { return };
        // One window may name another, and they may even form a circle.
        for _ in &windows {
            let WindowType::NamedWindow(name) = over else { return };
            *over = match windows
                .iter()
                .find(|window| window.0.value == name.value)
                .map(|window| window.1.clone())
            {
                Some(NamedWindowExpr::WindowSpec(window)) => WindowType::WindowSpec(window),
                Some(NamedWindowExpr::NamedWindow(other)) => WindowType::NamedWindow(other),
                None => return,
            };
        }
    };
    each_part(&mut select.projection, |_| false, &mut write_out);
    each_part(&mut select.qualify, |_| false, &mut write_out);
}

/// DataFusion ignores what follows the list of `GROUP BY`, and takes a position only outside of `ROLLUP` and its kin.
fn group(select: &mut Select) -> Result<()> {
    let (keys, modifiers) = match &mut select.group_by {
        GroupByExpr::All(modifiers) if modifiers.is_empty() => return Ok(()),
        GroupByExpr::All(_) => {
            bail!(Unsupported, "GROUP BY ALL takes no WITH or GROUPING SETS. List the keys.")
        }
        GroupByExpr::Expressions(keys, modifiers) => (keys, modifiers),
    };
    for modifier in std::mem::take(modifiers) {
        let singly = |keys: &mut Vec<Expr>| keys.drain(..).map(|key| vec![key]).collect();
        *keys = vec![match modifier {
            GroupByWithModifier::Rollup => Expr::Rollup(singly(keys)),
            GroupByWithModifier::Cube => Expr::Cube(singly(keys)),
            GroupByWithModifier::GroupingSets(Expr::GroupingSets(sets))
                if is_same_set(keys, &sets.concat()) =>
            {
                Expr::GroupingSets(sets)
            }
            other => bail!(
                Unsupported,
                "lakeshift does not support {other} after these keys. List the same ones in both."
            ),
        }];
    }
    let (mut all, mut has_sets) = (Vec::new(), false);
    for key in keys {
        let (Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets)) = key else {
            all.push(key.clone());
            keep_number(key);
            continue;
        };
        has_sets = true;
        for key in sets.iter_mut().flatten() {
            if let Ok(position) = key.to_string().parse::<usize>() {
                let Some(value) = values(&select.projection)
                    .and_then(|values| values.get(position.checked_sub(1)?).copied())
                else {
                    bail!(InvalidQuery, "GROUP BY has no position {position} here. Write the key itself.");
                };
                *key = value.clone();
            }
            if !all.contains(key) {
                all.push(key.clone());
            }
        }
    }
    let mut fill = |part: &mut Expr| {
        if let Expr::Function(function) = part
            && name_of(function) == "grouping_id"
            && let FunctionArguments::List(list) = &mut function.args
            && list.args.is_empty()
        {
            list.args =
                all.iter().map(|key| FunctionArg::Unnamed(FunctionArgExpr::Expr(key.clone()))).collect();
        }
    };
    each_part(&mut select.projection, |_| false, &mut fill);
    each_part(&mut select.having, |_| false, &mut fill);
    // Of no rows, Spark makes no grand total either.
    if has_sets {
        let has_rows = sql::parse_expression("count(*) > 0")?;
        select.having =
            Some(call("and", [has_rows, select.having.take().unwrap_or(Expr::value(Value::Boolean(true)))]));
    }
    Ok(())
}

fn is_same_set(a: &[Expr], b: &[Expr]) -> bool {
    a.iter().all(|key| b.contains(key)) && b.iter().all(|key| a.contains(key))
}
