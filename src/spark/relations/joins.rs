//! `USING`, `NATURAL` and `LATERAL VIEW`, which need the columns of their tables before the rest of the query is planned.
//!
//! A shared key comes first in `*`, and its bare name means the side that has the row. DataFusion's own takes the left.

use arrow::datatypes::DataType;
use datafusion::common::{Column, TableReference, UnnestOptions};
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::logical_expr::{self as logical, JoinType, LogicalPlan, LogicalPlanBuilder};
use sqlparser::ast::{
    BinaryOperator, Expr, GroupByExpr, Ident, JoinConstraint, LateralView, OrderBy, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, TableFactor, TableWithJoins, VisitMut,
    WildcardAdditionalOptions,
};

use super::{Context, Relations};
use crate::error::{Result, bail};
use crate::spark::syntax::{call, derived, each_part, has_shared_keys, join_parts};
use crate::spark::term::Term;
use crate::spark::types;
use crate::sql;

/// One of the columns that `*` stands for.
#[derive(Clone)]
struct Visible {
    name: String,
    value: Expr,
    is_shared_key: bool,
    /// The columns of tables that it is made of.
    sides: Vec<Expr>,
}

impl Relations {
    /// Leaves a `SELECT` that DataFusion can plan.
    pub(super) fn plan_tables(
        &self,
        select: &mut Select,
        order_by: &mut Option<OrderBy>,
        context: Context<'_>,
    ) -> Result<()> {
        let mut visible = Vec::new();
        if select.from.iter().any(has_shared_keys) {
            for tables in &mut select.from {
                visible.extend(self.joined(tables, context)?);
            }
            name_keys(&mut select.lateral_views, &visible, &[]);
        }
        if !select.lateral_views.is_empty() {
            let mut all = sql::select(Vec::new(), None)?.body;
            if let SetExpr::Select(all) = &mut *all {
                all.from = std::mem::take(&mut select.from);
            }
            let mut rows = context.plan(derived(*all)?)?;
            let own = rows.schema().fields().len();
            for view in select.lateral_views.drain(..) {
                rows = generated(rows, view, context)?;
            }
            visible.extend(columns(&rows).into_iter().skip(own));
            select.from = vec![TableWithJoins { relation: self.planned.table_for(rows), joins: Vec::new() }];
        }
        if visible.iter().any(|column| column.is_shared_key) {
            write_out(select, order_by, &visible)?;
        }
        Ok(())
    }

    fn table(&self, factor: &mut TableFactor, context: Context<'_>) -> Result<Vec<Visible>> {
        match factor {
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.joined(table_with_joins, context);
            }
            TableFactor::NestedJoin { table_with_joins, alias: Some(_) }
                if has_shared_keys(table_with_joins) =>
            {
                bail!(Unsupported, "A join with USING or NATURAL takes no alias here. Put it in a subquery.")
            }
            _ => {}
        }
        let mut rows =
            context.plan(std::mem::replace(factor, sql::table_named(Vec::<Ident>::new().into())))?;
        if rows.schema().iter().any(|(table, _)| table.is_none()) {
            let name = TableReference::bare(format!("Table {}", self.planned.plans().len()));
            rows = LogicalPlanBuilder::from(rows).alias(name)?.build()?;
        }
        let visible = columns(&rows);
        *factor = self.planned.table_for(rows);
        Ok(visible)
    }

    /// Gives each join an `ON` in the place of its shared keys.
    fn joined(&self, tables: &mut TableWithJoins, context: Context<'_>) -> Result<Vec<Visible>> {
        let mut left = self.table(&mut tables.relation, context)?;
        for join in &mut tables.joins {
            let mut right = self.table(&mut join.relation, context)?;
            let Some((kind, constraint)) = join_parts(&mut join.join_operator) else {
                bail!(Unsupported, "lakeshift does not support this kind of join beside USING or NATURAL.");
            };
            let names: Vec<String> = match constraint {
                JoinConstraint::Using(names) => {
                    names.iter().map(|name| name.to_string().trim_matches('`').to_owned()).collect()
                }
                JoinConstraint::Natural => {
                    let names = left.iter().map(|column| column.name.clone());
                    names.filter(|name| right.iter().any(|column| column.name == *name)).collect()
                }
                JoinConstraint::On(condition) => {
                    name_keys(condition, left.iter().chain(&right), &[]);
                    Vec::new()
                }
                JoinConstraint::None => Vec::new(),
            };
            let (mut keys, mut tests) = (Vec::new(), Vec::new());
            for name in names {
                let (ours, theirs) = (take_key(&mut left, &name)?, take_key(&mut right, &name)?);
                let sides = [ours.sides, theirs.sides].concat();
                let (ours, theirs) = (ours.value, theirs.value);
                tests.push(call("=", [ours.clone(), theirs.clone()]));
                let value = match kind {
                    JoinType::Right => theirs,
                    JoinType::Full => call("coalesce", [ours, theirs]),
                    _ => ours,
                };
                keys.push(Visible { name, value, is_shared_key: true, sides });
            }
            if matches!(constraint, JoinConstraint::Using(_) | JoinConstraint::Natural) {
                let both = |a: Expr, b: Expr| Expr::BinaryOp {
                    left: a.into(),
                    op: BinaryOperator::And,
                    right: b.into(),
                };
                *constraint = tests.into_iter().reduce(both).map_or(JoinConstraint::None, JoinConstraint::On);
            }
            right.retain(|_| !matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti));
            left = keys.into_iter().chain(left).chain(right).collect();
        }
        Ok(left)
    }
}

fn columns(rows: &LogicalPlan) -> Vec<Visible> {
    let visible = |Column { relation, name, .. }| {
        let path = relation.iter().flat_map(TableReference::to_vec).chain([name.clone()]);
        let value = Expr::CompoundIdentifier(path.map(|part| Ident::with_quote('`', part)).collect());
        Visible { name, sides: vec![value.clone()], value, is_shared_key: false }
    };
    rows.schema().columns().into_iter().map(visible).collect()
}

fn take_key(side: &mut Vec<Visible>, name: &str) -> Result<Visible> {
    match &mut side.extract_if(.., |column| column.name == name).collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        found => {
            bail!(InvalidQuery, "Each side of the join needs one column {name}, but one has {}.", found.len())
        }
    }
}

/// Replaces each bare name of a shared key, other than those in `kept`.
fn name_keys<'v>(
    sql: &mut impl VisitMut,
    visible: impl IntoIterator<Item = &'v Visible> + Clone,
    kept: &[String],
) {
    let key = |name: &Ident| {
        let mut found = visible.clone().into_iter().filter(|column| column.name == name.value);
        found
            .next()
            .filter(|column| column.is_shared_key && found.next().is_none() && !kept.contains(&column.name))
    };
    let hides_a_key = |part: &Expr| matches!(part, Expr::Lambda(lambda) if lambda.params.iter().any(|own| key(&own.name).is_some()));
    each_part(sql, hides_a_key, |part| {
        if let Expr::Identifier(name) = part
            && let Some(column) = key(name)
        {
            *part = column.value.clone();
        }
    });
}

fn write_out(select: &mut Select, order_by: &mut Option<OrderBy>, visible: &[Visible]) -> Result<()> {
    let item = |column: &Visible| match column.value {
        Expr::CompoundIdentifier(_) => SelectItem::UnnamedExpr(column.value.clone()),
        _ => SelectItem::ExprWithAlias {
            expr: column.value.clone(),
            alias: Ident::with_quote('`', &column.name),
        },
    };
    let (mut items, mut headings) = (Vec::new(), Vec::new());
    for mut given in select.projection.drain(..) {
        match &mut given {
            SelectItem::Wildcard(options) => {
                let except = options.opt_except.take().into_iter();
                let except: Vec<_> = except
                    .flat_map(|names| names.additional_elements.into_iter().chain([names.first_element]))
                    .collect();
                let is_unknown = |name: &Ident| visible.iter().all(|column| column.name != name.value);
                if *options != WildcardAdditionalOptions::default() || except.iter().any(is_unknown) {
                    bail!(
                        InvalidQuery,
                        "Beside USING or NATURAL, * takes only EXCEPT, with names of its columns."
                    );
                }
                items.extend(
                    visible
                        .iter()
                        .filter(|column| except.iter().all(|name| name.value != column.name))
                        .map(item),
                );
                continue;
            }
            // Here too, the keys come first.
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                let wanted: Vec<_> =
                    table.0.iter().filter_map(|part| Some(&part.as_ident()?.value)).collect();
                let is_wanted = |side: &&Expr| matches!(side, Expr::CompoundIdentifier(path) if path.iter().rev().skip(1).map(|part| &part.value).take(wanted.len()).eq(wanted.iter().rev().copied()));
                let own: Vec<_> =
                    visible.iter().flat_map(|column| &column.sides).filter(is_wanted).cloned().collect();
                if own.is_empty() || *options != WildcardAdditionalOptions::default() {
                    bail!(
                        InvalidQuery,
                        "Beside USING or NATURAL, {table}.* must name one of the tables, with no EXCEPT."
                    );
                }
                items.extend(own.into_iter().map(SelectItem::UnnamedExpr));
                continue;
            }
            SelectItem::UnnamedExpr(Expr::Identifier(name))
                if visible.iter().any(|column| column.is_shared_key && column.name == name.value) =>
            {
                given =
                    SelectItem::ExprWithAlias { expr: Expr::Identifier(name.clone()), alias: name.clone() };
            }
            _ => {}
        }
        if let SelectItem::ExprWithAlias { alias, .. } = &given {
            headings.push(alias.value.clone());
        }
        name_keys(&mut given, visible, &[]);
        items.push(given);
    }
    select.projection = items;
    if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
        name_keys(keys, visible, &[]);
    }
    for condition in [&mut select.selection, &mut select.having, &mut select.qualify] {
        name_keys(condition, visible, &[]);
    }
    name_keys(order_by, visible, &headings);
    Ok(())
}

/// The view's call has become an array of structs, each of which is one row to add.
fn generated(rows: LogicalPlan, view: LateralView, context: Context<'_>) -> Result<LogicalPlan> {
    let LateralView { lateral_view, lateral_view_name, lateral_col_alias, outer: _ } = view;
    let list = Term::of(context.sql_to_expr(lateral_view, rows.schema())?, rows.schema())?;
    let Some(DataType::Struct(fields)) = types::children(&list.kind).pop() else {
        bail!(Internal, "A lateral view was planned as something else.");
    };
    let names: Vec<_> = match lateral_col_alias.len() {
        0 => fields.iter().map(|field| field.name().to_lowercase()).collect(),
        count if count == fields.len() => lateral_col_alias.into_iter().map(|name| name.value).collect(),
        count => bail!(
            InvalidQuery,
            "The view {lateral_view_name} has {} columns, and {count} names.",
            fields.len()
        ),
    };
    let table = TableReference::bare(lateral_view_name.to_string().trim_matches('`'));
    let (own, name) = (rows.schema().columns().into_iter().map(logical::Expr::Column), "Generated row");
    let added = fields.iter().zip(names).map(|(field, alias)| {
        logical::ident(name).field(field.name().as_str()).alias_qualified(Some(table.clone()), alias)
    });
    let rows = LogicalPlanBuilder::from(rows).project(own.clone().chain([list.expr.alias(name)]))?;
    let rows = rows.unnest_column_with_options(
        Column::from_name(name),
        UnnestOptions::new().with_preserve_nulls(false),
    )?;
    Ok(rows.project(own.chain(added))?.build()?)
}
