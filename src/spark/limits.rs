//! Refuses the short queries that DataFusion would make huge, since it copies a name's definition to each use.

use std::collections::HashSet;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::error::{Result, bail};

const MOST_REPEATED_STEPS: usize = 1000;
/// Of the columns that a condition reads, once each is replaced by its definition.
const MOST_COPIED_COLUMNS: usize = 1000;

/// A `WITH` table is computed again wherever it is used.
pub(super) fn check_repeats(plan: &LogicalPlan) -> Result<()> {
    let (mut seen, mut repeats, mut is_random) = (HashSet::new(), 0, false);
    plan.apply_with_subqueries(|step| {
        for input in step.inputs().into_iter().filter(|input| !seen.insert(std::ptr::from_ref(*input))) {
            repeats += 1;
            is_random |= input.expressions().iter().any(Expr::is_volatile);
        }
        Ok(if repeats > MOST_REPEATED_STEPS { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    if is_random {
        bail!(
            Unsupported,
            "A WITH table with rand or uuid would get new values at each use. Store it as a table."
        );
    }
    if repeats > MOST_REPEATED_STEPS {
        bail!(
            LimitExceeded,
            "A WITH table is computed each time it is used, and a query can repeat {MOST_REPEATED_STEPS} steps that way. \
             Store a part as a table."
        );
    }
    Ok(())
}

/// The optimizer moves a condition down to the tables, through each step that defines one of its columns.
pub(super) fn check_condition(step: &LogicalPlan) -> Result<()> {
    if !matches!(step, LogicalPlan::Filter(_) | LogicalPlan::Join(_)) {
        return Ok(());
    }
    for input in step.inputs() {
        let (weights, conditions) = (weights(input), step.expressions());
        let columns = conditions
            .iter()
            .flat_map(Expr::column_refs)
            .filter_map(|column| input.schema().maybe_index_of_column(column));
        if columns.filter_map(|index| weights.get(index)).any(|weight| *weight > MOST_COPIED_COLUMNS) {
            bail!(
                LimitExceeded,
                "A condition reads a column whose definition, written out through every WITH table and view, uses more \
                 than {MOST_COPIED_COLUMNS} columns. Store a part as a table."
            );
        }
    }
    Ok(())
}

/// For each column, how many stored columns its definition uses. A column past the end of the list has no definition.
fn weights(rows: &LogicalPlan) -> Vec<usize> {
    let defined = |values: &[Expr], input: &LogicalPlan| {
        let weights = weights(input);
        values.iter().map(|value| weight(value, input.schema(), &weights)).collect()
    };
    let padded = |input: &LogicalPlan| {
        weights(input).into_iter().chain(std::iter::repeat(1)).take(input.schema().fields().len())
    };
    match rows {
        LogicalPlan::Projection(projection) => defined(&projection.expr, &projection.input),
        LogicalPlan::Aggregate(all) => defined(&all.group_expr, &all.input),
        LogicalPlan::Limit(_) => Vec::new(),
        LogicalPlan::Union(union) => {
            let larger = |a: Vec<usize>, b: Vec<usize>| a.into_iter().zip(b).map(|(a, b)| a.max(b)).collect();
            union.inputs.iter().map(|input| padded(input).collect()).reduce(larger).unwrap_or_default()
        }
        _ => rows.inputs().into_iter().flat_map(padded).collect(),
    }
}

fn weight(value: &Expr, columns: &DFSchema, weights: &[usize]) -> usize {
    let mut total = 0_usize;
    _ = value.apply(|part| {
        if let Expr::Column(column) = part {
            let own = columns.maybe_index_of_column(column).and_then(|index| weights.get(index));
            total = total.saturating_add(own.map_or(1, |own| *own));
        }
        Ok(TreeNodeRecursion::Continue)
    });
    total
}
