//! Decides whose function a name means: the application's, Spark's, DataFusion's, or none.

use std::any::{Any, TypeId};
use std::sync::LazyLock;

use datafusion::execution::session_state::{SessionState, SessionStateBuilder};
use sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArgumentList, FunctionArguments, Ident, Value,
};

use super::Rewriter;
use crate::error::{Result, bail, error};
use crate::spark::binder::{ARGUMENTS, ROWS, WITH_LAMBDA};
use crate::spark::functions::{self, Kind, LAMBDAS, REFUSED};

/// A call of a function or an operator in the table, in the form that the binder takes.
pub(crate) fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args =
        arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    let carrier = Function {
        name: Ident::new(ARGUMENTS).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    };
    bound(name, carrier)
}

fn bound(name: &str, carrier: Function) -> Expr {
    let (left, right) = (Expr::Function(carrier).into(), Expr::value(Value::Null).into());
    Expr::BinaryOp { left, op: BinaryOperator::Custom(name.to_owned()), right }
}

pub(super) fn name_of(function: &Function) -> &str {
    match &function.name.0[..] {
        [only] => only.as_ident().map_or("", |name| &name.value),
        _ => "",
    }
}

/// The arguments, unless one of them is named or a `*`.
pub(super) fn arguments(function: &mut Function) -> Option<Vec<&mut Expr>> {
    match &mut function.args {
        FunctionArguments::None => Some(Vec::new()),
        FunctionArguments::Subquery(_) => None,
        FunctionArguments::List(list) => {
            let plain = list.args.iter_mut().map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
                _ => None,
            });
            plain.collect()
        }
    }
}

/// Whether the session's function of this name is another than DataFusion's own.
fn is_applications(host: &SessionState, name: &str) -> bool {
    static PLAIN: LazyLock<SessionState> =
        LazyLock::new(|| SessionStateBuilder::new().with_default_features().build());
    let implementations = |state: &SessionState| -> [Option<TypeId>; 3] {
        [
            state.scalar_functions().get(name).map(|function| (&**function.inner() as &dyn Any).type_id()),
            state.aggregate_functions().get(name).map(|function| (&**function.inner() as &dyn Any).type_id()),
            state.window_functions().get(name).map(|function| (&**function.inner() as &dyn Any).type_id()),
        ]
    };
    implementations(host)
        .iter()
        .zip(implementations(&PLAIN))
        .any(|(own, plain)| own.is_some() && *own != plain)
}

impl Rewriter<'_> {
    pub(super) fn function(&self, mut function: Function) -> Result<Expr> {
        let name = name_of(&function).to_owned();
        if name == ARGUMENTS {
            return Ok(Expr::Function(function));
        }
        let is_sparks = self.is_stored || !is_applications(self.host, &name);
        let kind = functions::kind_of(&name).filter(|_| is_sparks);
        let takes_rows = match kind {
            Some(kind) => kind != Kind::Scalar,
            None => {
                !self.host.scalar_functions().contains_key(&name)
                    && LAMBDAS.iter().all(|(spark, _)| *spark != name)
            }
        };
        let list = if let FunctionArguments::List(list) = &function.args { Some(list) } else { None };
        let has_clause = function.filter.is_some()
            || function.over.is_some()
            || function.null_treatment.is_some()
            || !function.within_group.is_empty()
            || list.is_some_and(|list| list.duplicate_treatment.is_some() || !list.clauses.is_empty());
        if has_clause && !takes_rows {
            bail!(InvalidQuery, "{name} is no aggregate, so it takes no DISTINCT, FILTER, OVER or the like.");
        }
        if is_sparks && REFUSED.split_whitespace().any(|refused| refused == name) {
            bail!(
                Unsupported,
                "lakeshift does not offer {name}, since it could give another result than Spark's. The manual lists the functions."
            );
        }
        if let Some((_, own)) = LAMBDAS.iter().find(|(spark, _)| is_sparks && *spark == name) {
            function.name = Ident::new(*own).into();
            return Ok(call(WITH_LAMBDA, [Expr::Function(function)]));
        }
        if kind.is_none() {
            return self.check_known(&function).map(|()| Expr::Function(function));
        }

        if let FunctionArguments::List(list) = &mut function.args {
            if ["listagg", "string_agg"].contains(&name.as_str()) && !function.within_group.is_empty() {
                list.clauses
                    .push(FunctionArgumentClause::OrderBy(std::mem::take(&mut function.within_group)));
            }
            let is_known = |clause: &FunctionArgumentClause| {
                matches!(
                    clause,
                    FunctionArgumentClause::IgnoreOrRespectNulls(_) | FunctionArgumentClause::OrderBy(_)
                )
            };
            if let Some(clause) = list.clauses.iter().find(|clause| !is_known(clause)) {
                bail!(Unsupported, "lakeshift does not support {clause} in {name}.");
            }
            if let ("count", [FunctionArg::Unnamed(all @ FunctionArgExpr::Wildcard)], None) =
                (name.as_str(), &mut list.args[..], list.duplicate_treatment)
            {
                *all = FunctionArgExpr::Expr(Expr::value(Value::Number("1".into(), false)));
            }
        }
        let is_plain = function.within_group.is_empty() && function.parameters == FunctionArguments::None;
        let Some(given) = arguments(&mut function).filter(|_| is_plain) else {
            bail!(Unsupported, "{name} takes only a list of values here, with no *, names or WITHIN GROUP.");
        };
        if name == "struct" {
            return Ok(self.struct_of(given.into_iter().map(super::take).collect()));
        }
        function.name = Ident::new(if takes_rows { ROWS } else { ARGUMENTS }).into();
        Ok(bound(&name, function))
    }

    /// DataFusion would suggest one of its own functions, which may be one that we refuse.
    fn check_known(&self, function: &Function) -> Result<()> {
        let (host, name) = (self.host, name_of(function));
        let is_known = host.scalar_functions().contains_key(name)
            || host.aggregate_functions().contains_key(name)
            || host.window_functions().contains_key(name)
            || host.higher_order_functions().contains_key(name)
            || ["", "make_map", "unnest", "unnest_outer"].contains(&name);
        if is_known || function.args == FunctionArguments::None {
            return Ok(());
        }
        Err(error!(Unsupported, "lakeshift has no function {name}. The manual lists its functions.")
            .suggest(name, functions::names()))
    }

    /// A field is named by its alias, else by its column, else by its place.
    pub(super) fn struct_of(&self, values: Vec<Expr>) -> Expr {
        let fields = values.into_iter().zip(1..).flat_map(|(value, place)| match value {
            Expr::Named { expr, name } => [super::text(self.spellings.of(&name)), *expr],
            value => {
                let name = super::select_list::last_name(&value).map(|name| self.spellings.of(name));
                [super::text(name.unwrap_or_else(|| format!("col{place}"))), value]
            }
        });
        call("named_struct", fields)
    }
}
