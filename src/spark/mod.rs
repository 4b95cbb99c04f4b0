//! Gives SQL the meaning that it has in Spark 4.0 with ANSI mode, or refuses it.
//!
//! DataFusion still plans each query, and this module steers it:
//!
//! 1. `syntax` rewrites the text's tree, and refuses what DataFusion would ignore or read otherwise.
//! 2. While DataFusion plans, `binder` gives each call and operator to the table in `functions`, and `relations` plans
//!    set operations, `VALUES` and some joins.
//! 3. [`finish`] makes the subqueries and the keys in the plan exact.
//! 4. After the optimizer, `guards` puts the parts of `AND` and `OR` in turn.

mod binder;
mod calendar;
mod cast;
mod decimal;
mod functions;
mod guards;
mod kernel;
mod limits;
mod lists;
mod literals;
mod padding;
mod relations;
pub(crate) mod subquery;
mod syntax;
mod term;
mod types;
mod value;
mod zeros;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::execution::FunctionRegistry;
use datafusion::execution::session_state::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::SchemaName;
use lakeshift_core::zone::Zone;

pub(crate) use self::cast::{assign, instant_of};
pub(crate) use self::guards::guard;
pub(crate) use self::padding::declared_length;
pub(crate) use self::relations::StandIns;
pub(crate) use self::syntax::{check_generated, check_portable, rewrite, rewrite_stored};
pub(crate) use self::term::columns;
pub(crate) use self::types::name as type_name;
use crate::sql::Spellings;

/// What the meaning of an expression depends on.
#[derive(Debug)]
pub(crate) struct Session {
    pub zone: Zone,
    pub user: String,
    pub schema: SchemaName,
}

/// Makes DataFusion plan what [`rewrite`] has written. [`add_functions`] must follow.
pub(crate) fn add_planners(
    mut builder: SessionStateBuilder,
    session: Session,
    tables: Arc<StandIns>,
    spellings: Arc<Spellings>,
) -> SessionStateBuilder {
    if let Some(config) = builder.config() {
        let parser = &mut config.options_mut().sql_parser;
        parser.enable_ident_normalization = false;
        parser.enable_subquery_sort_elimination = false;
        parser.default_null_ordering = "nulls_min".into();
    }
    let session = Arc::new(session);
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(binder::Calls(session.clone())));
    let relations = builder.relation_planners().get_or_insert_default();
    relations.insert(0, Arc::new(relations::Relations::new(session)));
    relations.insert(0, tables);
    let host = builder.type_planner().take();
    builder.with_type_planner(Arc::new(binder::Types { host, spellings }))
}

pub(crate) fn add_functions(state: &mut SessionState) {
    let (arguments, rows) = binder::carriers();
    _ = state.register_udf(arguments.into());
    _ = state.register_udaf(rows.into());
}

/// Completes a query's plan, except below the nodes that `is_done`: those are tables, or the application's own views.
pub(crate) fn finish(
    plan: LogicalPlan,
    is_done: impl Fn(&LogicalPlan) -> bool,
) -> crate::Result<LogicalPlan> {
    limits::check_repeats(&plan)?;
    let finished = plan.transform_down_with_subqueries(|node| match is_done(&node) {
        true => Ok(Transformed::new(node, false, TreeNodeRecursion::Jump)),
        false => {
            limits::check_condition(&node)?;
            zeros::in_node(node)?.transform_data(subquery::in_node)
        }
    });
    Ok(finished?.data)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use datafusion::execution::SessionStateBuilder;

    use super::functions;

    fn read(path: &str) -> String {
        std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    }

    #[test]
    fn the_manual_lists_exactly_the_functions_in_the_table() {
        let page = read("docs/sql/functions.md");
        let (_, section) = page.split_once("## Functions\n").unwrap();
        let rows =
            section.lines().take_while(|line| !line.starts_with("## ")).filter(|line| line.starts_with('|'));
        let listed: BTreeSet<_> = rows.flat_map(|row| row.split('`').skip(1).step_by(2)).collect();
        assert_eq!(listed, functions::names().collect());
    }

    #[test]
    fn each_function_in_the_table_has_a_recorded_answer() {
        // The tests of the session check these, whose values are not the same twice.
        let varying = "curdate current_catalog current_database current_date current_schema current_timestamp \
            current_user localtimestamp now rand random session_user user uuid";
        let answers = read("tests/spark_oracle/answers.jsonl").to_lowercase();
        let answers: Vec<_> = answers.lines().filter(|line| !line.contains(r#""at":"analysis""#)).collect();
        let is_answered = |name: &str| {
            let starts_word =
                |line: &str, at: usize| !line[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_');
            answers
                .iter()
                .any(|line| line.match_indices(&format!("{name}(")).any(|(at, _)| starts_word(line, at)))
        };
        let missing: BTreeSet<_> = functions::names()
            .filter(|name| !is_answered(name) && !varying.split(' ').any(|other| other == *name))
            .collect();
        assert_eq!(missing, BTreeSet::new());
    }

    #[test]
    fn a_name_that_spark_shares_with_datafusion_is_in_the_table_or_refused() {
        let (spark, state) = (
            read("tests/spark_oracle/functions.txt"),
            SessionStateBuilder::new().with_default_features().build(),
        );
        let is_shared = |name: &&str| {
            state.scalar_functions().contains_key(*name)
                || state.aggregate_functions().contains_key(*name)
                || state.window_functions().contains_key(*name)
                || state.higher_order_functions().contains_key(*name)
        };
        let others: BTreeSet<_> = spark
            .lines()
            .filter(is_shared)
            .filter(|name| functions::names().all(|ours| ours != *name))
            .collect();
        assert_eq!(others, functions::REFUSED.split_whitespace().collect());
        // Spark's parser reads these two itself.
        let is_sparks =
            |name: &&str| spark.lines().chain(["timestampadd", "timestampdiff"]).any(|line| line == *name);
        assert_eq!(functions::names().find(|name| !is_sparks(name)), None);
    }
}
