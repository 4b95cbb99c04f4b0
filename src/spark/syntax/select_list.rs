//! The names of a `SELECT`'s columns, and their use in the same `SELECT`.

use std::collections::HashSet;
use std::ops::ControlFlow;

use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, Expr, GroupByExpr, Ident, OrderBy, OrderByKind, Query, Select,
    SelectItem, SetExpr, Visit,
};

use super::calls::{call, name_of};
use super::{each_part, take, text};
use crate::error::{Result, bail};
use crate::spark::binder::{COLUMN_OR, FIELD_AS, ROWS};
use crate::spark::functions::{Kind, kind_of};

/// The most parts of an expression that is copied to where its alias is used.
const LARGEST_ALIASED: usize = 400;

/// The expressions in the list, unless it has a `*`.
pub(super) fn values(items: &[SelectItem]) -> Option<Vec<&Expr>> {
    let value = |item| match item {
        &SelectItem::UnnamedExpr(ref expr) | &SelectItem::ExprWithAlias { ref expr, .. } => Some(expr),
        _ => None,
    };
    items.iter().map(value).collect()
}

/// The name of a column or a field.
pub(super) fn last_name(expression: &Expr) -> Option<&Ident> {
    match expression {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(names) => names.last(),
        _ => None,
    }
}

fn has_part(sql: &impl Visit, mut is_wanted: impl FnMut(&Expr) -> bool) -> bool {
    ast::visit_expressions(sql, |part| {
        if is_wanted(part) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })
    .is_break()
}

fn is_alias(select: &Select, name: &Ident) -> bool {
    select
        .projection
        .iter()
        .any(|item| matches!(item, SelectItem::ExprWithAlias { alias, .. } if alias.value == name.value))
}

/// Whether a key of `ORDER BY` uses a name that an alias has taken over. Inside an aggregate, it is still the column's.
pub(super) fn hides_a_column(select: &Select, key: &Expr) -> bool {
    let is_aggregate = |part: &Expr| matches!(part, Expr::Function(function) if kind_of(name_of(function)) == Some(Kind::Aggregate));
    let mut hides = false;
    each_part(&mut key.clone(), is_aggregate, |part| {
        hides |= matches!(part, Expr::Identifier(name) if is_alias(select, name))
    });
    hides
}

/// Names each expression by its text, as DataFusion's own name would show how we plan it. DataFusion also refuses two
/// columns of one name, so a second is named by its place.
pub(super) fn name_items(select: &mut Select) {
    let has_star = values(&select.projection).is_none();
    let (mut given, mut ends) = (HashSet::new(), Vec::new());
    for item in &select.projection {
        match item {
            SelectItem::ExprWithAlias { alias: name, .. }
            | SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
                given.insert(name.value.clone());
            }
            SelectItem::UnnamedExpr(path) => ends.extend(last_name(path).map(|name| name.value.clone())),
            _ => {}
        }
    }
    let is_free = |name: &&Ident| !has_star && !given.contains(&name.value) && !ends.contains(&name.value);
    let mut seen = HashSet::new();
    for (item, place) in select.projection.iter_mut().zip(1..) {
        let SelectItem::UnnamedExpr(expr) = item else { continue };
        let own = match &*expr {
            Expr::Cast { expr, .. } => last_name(expr),
            Expr::CompoundFieldAccess { access_chain, .. }
                if let Some(AccessExpr::Dot(name)) = access_chain.last() =>
            {
                last_name(name)
            }
            _ => None,
        };
        let has_query = has_part(expr, |part| {
            matches!(part, Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. })
        });
        let heading = match (&*expr, own.filter(is_free)) {
            (_, Some(name)) | (Expr::Identifier(name), _) => name.value.clone(),
            (Expr::Function(function), _) if name_of(function).starts_with("explode") => "col".into(),
            _ if has_query => "subquery".into(),
            _ => expr.to_string(),
        };
        let is_first = seen.insert(heading.clone());
        let alias = match &*expr {
            Expr::Identifier(_) if is_first => continue,
            Expr::CompoundIdentifier(_)
                if let Some(last) =
                    last_name(expr).filter(|last| is_first && !given.contains(&last.value)) =>
            {
                if !has_star && ends.iter().filter(|end| **end == last.value).count() == 1 {
                    *expr = call(FIELD_AS, [text(&last.value), take(expr)]);
                }
                continue;
            }
            _ if is_first && last_name(expr).is_none() && !given.contains(&heading) => heading,
            _ => format!("col{place}"),
        };
        *item = SelectItem::ExprWithAlias { expr: take(expr), alias: Ident::with_quote('`', alias) };
    }
}

fn is_aggregate(part: &Expr) -> bool {
    matches!(part, Expr::Function(function) if name_of(function) == ROWS && function.over.is_none())
}

/// Lets a later item use an alias, and `HAVING` one that is also a column's name.
pub(super) fn resolve_aliases(select: &mut Select) -> Result<()> {
    let (mut earlier, mut generators) = (Vec::<(String, Expr)>::new(), 0);
    for item in &mut select.projection {
        let (value, alias) = match item {
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias)),
            SelectItem::UnnamedExpr(expr) => (expr, None),
            _ => continue,
        };
        each_part(
            value,
            |_| false,
            |part| match part {
                Expr::BinaryOp { op: BinaryOperator::Custom(name), .. } => {
                    generators += usize::from(name.starts_with("explode"))
                }
                Expr::Identifier(name)
                    if let Some((_, value)) = earlier.iter().find(|(alias, _)| *alias == name.value) =>
                {
                    *part = call(COLUMN_OR, [take(part), value.clone()]);
                }
                _ => {}
            },
        );
        let mut parts = 0..LARGEST_ALIASED;
        if let Some(alias) = alias.filter(|_| !has_part(value, |_| parts.next().is_none())) {
            earlier.push((alias.value.clone(), value.clone()));
        }
    }
    if generators > 1 {
        bail!(Unsupported, "A SELECT can have one explode. Use LATERAL VIEW for more.");
    }
    let is_named = |name: &str| {
        let names = |part: &Expr| last_name(part).is_some_and(|last| last.value == name);
        has_part(&select.group_by, names)
            || select
                .projection
                .iter()
                .any(|item| matches!(item, SelectItem::UnnamedExpr(value) if names(value)))
    };
    earlier.retain(|(alias, value)| {
        select.having.is_some() && has_part(value, is_aggregate) && !is_named(alias)
    });
    each_part(&mut select.having, is_aggregate, |part| {
        if let Expr::Identifier(name) = part
            && let Some((_, value)) = earlier.iter().find(|(alias, _)| *alias == name.value)
        {
            *part = value.clone();
        }
    });
    Ok(())
}

/// DataFusion cannot sort by `t.x` if the list has an alias `x`. So such a key joins the list, under one of the names
/// that this gives back.
pub(super) fn list_hidden_keys(query: &mut Query) -> Vec<Ident> {
    let (SetExpr::Select(select), Some(OrderBy { kind: OrderByKind::Expressions(keys), .. })) =
        (&mut *query.body, &mut query.order_by)
    else {
        return Vec::new();
    };
    let mut hidden = Vec::new();
    for key in keys
        .iter_mut()
        .filter(|_| select.distinct.is_none() && !matches!(select.group_by, GroupByExpr::All(_)))
    {
        let names_alias = |part: &Expr| last_name(part).is_some_and(|name| is_alias(select, name));
        let (mut clashes, mut uses_alias) = (false, false);
        each_part(&mut key.expr, is_aggregate, |part| match part {
            Expr::CompoundIdentifier(_) => clashes |= names_alias(part),
            _ => uses_alias |= names_alias(part),
        });
        if clashes && !uses_alias {
            let alias = Ident::with_quote('`', format!("Key {}", hidden.len()));
            hidden.push((std::mem::replace(&mut key.expr, Expr::Identifier(alias.clone())), alias));
        }
    }
    let items = hidden.iter().cloned().map(|(expr, alias)| SelectItem::ExprWithAlias { expr, alias });
    select.projection.extend(items);
    hidden.into_iter().map(|(_, alias)| alias).collect()
}
