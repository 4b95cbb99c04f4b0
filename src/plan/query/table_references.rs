//! Finds the tables that a piece of SQL reads, and puts a stand-in in the place of each.

use std::collections::{HashMap, VecDeque};
use std::ops::ControlFlow;

use sqlparser::ast::{self, Ident, ObjectName, Query, SelectItem, TableAlias, TableFactor, VisitorMut};

use crate::error::{Error, error};
use crate::sql::{Name, RELATION_PREFIX, Spellings, TableSource};

/// The `WITH` names of one query.
struct CteScope {
    visible: Vec<String>,
    /// Those whose own queries are still to come, and may mean a real table by the same name.
    pending: VecDeque<String>,
}

pub(crate) enum Found {
    Table(Box<TableSource>),
    /// The arguments of `table_changes`.
    Changes(Vec<ast::FunctionArg>),
    /// Those of `table_diff`.
    Diff(Vec<ast::FunctionArg>),
}

pub(crate) struct TableReferences<'a> {
    spellings: &'a Spellings,
    scopes: Vec<CteScope>,
    /// Each table's stand-in, its alias and what it names.
    pub found: Vec<(String, Option<String>, Found)>,
    pub aliases: HashMap<String, String>,
}

impl<'a> TableReferences<'a> {
    pub fn new(spellings: &'a Spellings) -> Self {
        Self { spellings, scopes: Vec::new(), found: Vec::new(), aliases: HashMap::new() }
    }

    fn note_alias(&mut self, alias: &Ident) {
        self.aliases.insert(alias.value.clone(), self.spellings.of(alias));
    }
}

impl VisitorMut for TableReferences<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        tables.clone().flat_map(|cte| &cte.alias.columns).for_each(|column| self.note_alias(&column.name));
        let pending: VecDeque<_> = tables.map(|cte| cte.alias.name.value.clone()).collect();
        let recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        self.scopes
            .push(CteScope { visible: pending.iter().filter(|_| recursive).cloned().collect(), pending });
        ControlFlow::Continue(())
    }

    /// The first queries inside a query are those of its `WITH`, in order.
    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.scopes.pop();
        if let Some(outer) = self.scopes.last_mut() {
            outer.visible.extend(outer.pending.pop_front());
        }
        ControlFlow::Continue(())
    }

    /// DataFusion expands `t.*` only if the table is called exactly `t`, and ours have full names.
    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Error> {
        let unquoted = |part: &ast::ObjectNamePart| part.as_ident().map(|ident| ident.value.clone());
        for item in &mut select.projection {
            let SelectItem::QualifiedWildcard(ast::SelectItemQualifiedWildcardKind::ObjectName(wanted), _) =
                item
            else {
                continue;
            };
            let joined = select.from.iter_mut().flat_map(|from| {
                std::iter::once(&mut from.relation)
                    .chain(from.joins.iter_mut().map(|join| &mut join.relation))
            });
            for factor in joined {
                if let TableFactor::Table { name, alias, args: None, .. } = factor
                    && name.0.iter().rev().zip(wanted.0.iter().rev()).all(|(a, b)| unquoted(a) == unquoted(b))
                    && let Some(last) = name.0.last().and_then(|part| part.as_ident())
                    && alias.as_ref().is_none_or(|alias| alias.name.value == last.value)
                {
                    let name = last.clone();
                    alias.get_or_insert(TableAlias { explicit: true, name, columns: Vec::new(), at: None });
                    *wanted = vec![last.clone()].into();
                    break;
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Error> {
        for item in &select.projection {
            match item {
                SelectItem::ExprWithAlias { alias, .. } => self.note_alias(alias),
                // A struct's field is headed as it was typed.
                SelectItem::UnnamedExpr(ast::Expr::CompoundIdentifier(path)) => {
                    let last = path.last().filter(|last| self.spellings.of(last) != last.value);
                    last.into_iter().for_each(|last| self.note_alias(last));
                }
                _ => {}
            }
        }
        select
            .lateral_views
            .iter()
            .flat_map(|view| &view.lateral_col_alias)
            .for_each(|name| self.note_alias(name));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        let unsupported = |factor: &TableFactor| {
            error!(Unsupported, "lakeshift does not support the clause after the table in: {factor}.")
        };
        if let TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. } = factor
        {
            alias.columns.iter().for_each(|column| self.note_alias(&column.name));
        }
        // DataFusion would ignore all of these without a word.
        let (name, alias, args, version) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                version,
                with_hints,
                with_ordinality: false,
                partitions,
                json_path: None,
                sample: None,
                index_hints,
            } if with_hints.is_empty() && partitions.is_empty() && index_hints.is_empty() => {
                (name, alias, args, version)
            }
            TableFactor::Table { .. } | TableFactor::Derived { sample: Some(_), .. } => {
                return ControlFlow::Break(unsupported(factor));
            }
            _ => return ControlFlow::Continue(()),
        };
        let parts: Vec<_> = name.0.iter().filter_map(|part| part.as_ident()).collect();
        let is_cte = matches!(parts[..], [only] if self.scopes.iter().any(|scope| scope.visible.contains(&only.value)));
        let function: Option<fn(_) -> Found> = match parts[..] {
            [only] if only.value == "table_changes" => Some(Found::Changes),
            [only] if only.value == "table_diff" => Some(Found::Diff),
            _ => None,
        };
        let call = function.filter(|_| version.is_none()).and_then(|function| {
            args.take_if(|args| args.settings.is_none()).map(|arguments| function(arguments.args))
        });
        if (is_cte && call.is_none()) || args.is_some() || parts.is_empty() {
            return match version.is_some() {
                true => ControlFlow::Break(unsupported(factor)),
                false => ControlFlow::Continue(()),
            };
        }
        let spell = |part: &&Ident| {
            if part.value.starts_with(RELATION_PREFIX) { part.value.clone() } else { self.spellings.of(part) }
        };
        let source = match call {
            Some(call) => call,
            None => Found::Table(
                TableSource { name: Name(parts.iter().map(spell).collect()), version: version.take() }.into(),
            ),
        };
        let stand_in = uuid::Uuid::new_v4().simple().to_string();
        *name = ObjectName::from(vec![Ident::with_quote('`', &stand_in)]);
        self.found.push((stand_in, alias.as_ref().map(|alias| alias.name.value.clone()), source));
        ControlFlow::Continue(())
    }
}
