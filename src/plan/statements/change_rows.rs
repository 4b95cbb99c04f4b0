//! `DELETE`, `UPDATE`, `MERGE` and `TRUNCATE`, each as one plain query for the rows that change.
//!
//! DataFusion's own hooks for them are called after the optimizer, which may have turned a predicate into a join or
//! into nothing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue, TableReference};
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, JoinType, LogicalPlan, LogicalPlanBuilder, ident, lit};
use futures::TryFutureExt;
use lakeshift_core::delta::definition::identity::{Marks, is_identity};
use lakeshift_core::delta::schema::same_name;
use lakeshift_core::delta::{Access, Column, Definition, TableSchema};
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::change_rows::{Change, ChangeKind, Counts, Fate, Scanned};
use lakeshift_core::table::Table;
use sqlparser::ast;

use super::insert::{Affected, given_twice, is_default, position, wrong_count};
use super::struct_values::{overlaid, type_at, with_field, with_fields_of};
use crate::error::{Result, bail};
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::plan::identity::check_takes_values;
use crate::plan::projection::project;
use crate::plan::query::{in_lower_case, qualifier, scan_as};
use crate::plan::table_rows::{Checks, Mixed, fills_itself, is_generated};
use crate::provider::DeltaTable;
use crate::spark::{columns, subquery};
use crate::sql::{self, Assignments, ChangeRows, Clause, Name, When};

const IN_SOURCE: &str = "In source";
const CLAUSE: &str = "Clause";

#[derive(Debug, PartialEq)]
pub(super) enum ChangeRequest {
    AllRows(Table, ChangeKind),
    /// The input has the rows that change.
    SomeRows(Table, Box<Change>, Checks),
}

row! {
    struct Merged { num_affected_rows: u64, num_updated_rows: u64, num_deleted_rows: u64, num_inserted_rows: u64 }
}

/// The rows that a statement's expressions can see.
struct Sides<'a> {
    table: &'a Table,
    /// What the rows are written under. With schema evolution, it may have more than `target`.
    definition: Definition,
    schema: TableSchema,
    evolves: bool,
    /// How many of the columns `target` has. New ones come after them.
    old_columns: usize,
    /// What the target's columns may be qualified with.
    label: String,
    target: LogicalPlan,
    source: Option<LogicalPlan>,
    both: LogicalPlan,
}

/// A column, the path of a field in it, and the value unless that is `DEFAULT`.
type Assignment = (usize, Vec<String>, Option<Expr>);

struct PlannedClause {
    fate: Fate,
    applies: Expr,
    has_condition: bool,
    /// A value for each column, or `None` for its default or generated one. Empty for a delete.
    values: Vec<Option<Expr>>,
}

impl Planner<'_> {
    pub(crate) async fn change_rows(&mut self, change: ChangeRows) -> Result<LogicalPlan> {
        let ChangeRows { kind, name, alias, source, predicate, clauses, evolves } = change;
        let table = self.table(&name).await?;
        table.check(Access::WriteRows)?;
        if predicate.is_none() && clauses.iter().all(|clause| clause.values.is_none()) {
            return self.request(ChangeRequest::AllRows(table, kind));
        }

        let (predicate, text) = predicate.unzip();
        let scanned = Arc::new(Scanned::default());
        let qualifier = alias.map_or_else(|| qualifier(&table.reference()), TableReference::bare);
        let label = qualifier.table().to_owned();
        let target = located_rows(&table, &scanned, qualifier)?;
        let mut definition = table.snapshot.definition.clone();
        let old_columns = definition.schema()?.columns.len();
        let source = match source {
            Some(source) if evolves => {
                let spelled = self.query(sql::select(Vec::new(), Some(source))?).await?;
                definition = self.evolved(&table.snapshot, &label, &spelled, &clauses)?;
                Some(in_lower_case(spelled)?)
            }
            Some(source) => Some(self.relation(source).await?),
            None => None,
        };
        let both = self.candidate_rows(&target, source.as_ref(), predicate, &clauses).await?;
        let schema = definition.schema()?;
        let sides =
            Sides { table: &table, definition, schema, evolves, old_columns, label, target, source, both };
        let mut planned = Vec::new();
        for clause in clauses {
            planned.push(self.clause(&sides, clause).await?);
        }
        let marks = Marks::default();
        let (rows, checks) = self.changed_rows(&sides, &planned, &marks)?;

        let removes_rows = planned.iter().any(|clause| clause.fate != Fate::Insert);
        let (evolved, reads_table) =
            (Some(sides.definition).filter(|new| *new != table.snapshot.definition), self.reads(&table));
        let change = Change { kind, predicate: text, removes_rows, reads_table, scanned, evolved, marks };
        let table = table.rewound_to(self.queried.clone());
        self.request_with(ChangeRequest::SomeRows(table, change.into(), checks), Some(rows))
    }

    /// The target's rows that pass `WHERE`, or its join with the source, which keeps what the clauses need.
    async fn candidate_rows(
        &mut self,
        target: &LogicalPlan,
        source: Option<&LogicalPlan>,
        predicate: Option<ast::Expr>,
        clauses: &[Clause],
    ) -> Result<LogicalPlan> {
        let Some(source) = source else {
            return Ok(match self.predicate_over(target, predicate).await? {
                Some(predicate) => LogicalPlanBuilder::from(target.clone())
                    .filter(subquery::in_filter(predicate, target.schema())?)?
                    .build()?,
                None => target.clone(),
            });
        };
        let targets = HashSet::<_>::from_iter(target.schema().columns());
        let mut shared = source.schema().columns().into_iter().filter(|column| targets.contains(column));
        if let Some(name) = shared.find_map(|column| column.relation) {
            bail!(
                InvalidQuery,
                "The source and the target are both called {name}. Give the source another name, with AS."
            );
        }
        // The source is on the left, where DataFusion builds its hash table and learns which files can match.
        let has = |when| clauses.iter().any(|clause| clause.when == when);
        let marked = LogicalPlanBuilder::from(match has(When::NotMatchedBySource) {
            true => project(source.clone(), columns(source).chain([lit(true).alias(IN_SOURCE)]))?,
            false => source.clone(),
        });
        let pairs = marked.clone().cross_join(target.clone())?.build()?;
        let on = self.predicate_over(&pairs, predicate).await?;
        let kind = match (has(When::NotMatched), has(When::NotMatchedBySource)) {
            (false, false) => JoinType::Inner,
            (true, false) => JoinType::Left,
            (false, true) => JoinType::Right,
            (true, true) => JoinType::Full,
        };
        let mut target = LogicalPlanBuilder::from(target.clone());
        // Such a join keeps every row of the target, so the optimizer finds no filter that could skip a file.
        if has(When::NotMatchedBySource) {
            let mut wanted = plain_part(on.as_ref(), target.schema());
            for clause in clauses.iter().filter(|clause| clause.when == When::NotMatchedBySource) {
                let condition = self.predicate_over(target.plan(), clause.condition.clone()).await?;
                wanted = wanted.or(plain_part(condition.as_ref(), target.schema()));
            }
            target = target.filter(wanted)?;
        }
        let on = on.map(|on| subquery::as_value(on, pairs.schema())).transpose()?;
        Ok(marked.join_on(target.build()?, kind, on)?.build()?)
    }

    pub(super) async fn predicate_over(
        &mut self,
        input: &LogicalPlan,
        predicate: Option<ast::Expr>,
    ) -> Result<Option<Expr>> {
        let mut planned = self.expressions_over(input, predicate.into_iter().collect()).await?;
        let Some(predicate) = planned.pop() else { return Ok(None) };
        match predicate.get_type(input.schema())? {
            DataType::Boolean => Ok(Some(predicate)),
            DataType::Null => Ok(Some(lit(false))),
            other => bail!(
                InvalidQuery,
                "A condition has to be true or false, but {predicate} is of type {other}."
            ),
        }
    }

    async fn clause(&mut self, sides: &Sides<'_>, clause: Clause) -> Result<PlannedClause> {
        let Clause { when, condition, values } = clause;
        // Without the mark, every row has a side in the source.
        let is_marked = sides.both.schema().has_column_with_unqualified_name(IN_SOURCE);
        let in_source = if is_marked { ident(IN_SOURCE).is_not_null() } else { lit(true) };
        let (in_target, has_condition) = (sides.locator()[0].clone().is_not_null(), condition.is_some());
        // A clause sees only the sides that have a row, so a name that both have is not ambiguous there.
        let (visible, kind) = match (when, &sides.source) {
            (_, None) => (&sides.target, lit(true)),
            (When::Matched, _) => (&sides.both, in_target.and(in_source)),
            (When::NotMatched, Some(source)) => (source, !in_target),
            (When::NotMatchedBySource, _) => (&sides.target, !in_source),
        };
        let applies = match self.predicate_over(visible, condition).await? {
            // Unlike AND, CASE does not evaluate the condition for the other kinds of row. It gives a number, because
            // the optimizer turns a boolean CASE into AND.
            Some(condition) => {
                let holds = case([(subquery::as_value(condition, visible.schema())?, lit(1))]);
                case([(kind, holds)]).is_not_null()
            }
            None => kind,
        };
        let Some(values) = values else {
            return Ok(PlannedClause { fate: Fate::Delete, applies, has_condition, values: Vec::new() });
        };
        let fate = if when == When::NotMatched { Fate::Insert } else { Fate::Update };

        let kept = |(index, column): (usize, &Column)| {
            (fate == Fate::Update && !is_generated(column)).then(|| self.old_value(sides, index)).transpose()
        };
        let mut row = sides.schema.columns.iter().enumerate().map(kept).collect::<Result<Vec<_>>>()?;
        let mut assigned: Vec<Vec<Vec<String>>> = vec![Vec::new(); row.len()];
        let is_star = matches!(values, Assignments::Star { except: _ });
        for (index, path, value) in self.assignments(sides, visible, values).await? {
            let column = &sides.schema.columns[index];
            if fate == Fate::Update && is_identity(&column.field) {
                bail!(
                    UnsupportedForWrite,
                    "{} is an identity column, whose values never change. Set only other columns.",
                    column.name()
                );
            }
            if value.is_some() {
                check_takes_values(column)?;
            }
            let overlaps = |other: &[String]| other.iter().zip(&path).all(|(a, b)| same_name(a, b));
            if assigned[index].iter().any(|other| overlaps(other)) {
                return Err(given_twice(column.name()));
            }
            let (to, input) = (type_at(column.logical.data_type(), &path), sides.both.schema());
            let value = match (value, to.filter(|_| sides.evolves), &row[index]) {
                (Some(new), Some(to), Some(old)) if is_star => Some(overlaid(old.clone(), new, to, input)?),
                (Some(new), Some(to), _) => Some(with_fields_of(new, to, input)?),
                (value, _, _) => value,
            };
            row[index] = match (value, row[index].take()) {
                (value, _) if path.is_empty() => value,
                (value, Some(old)) => {
                    let value = value.unwrap_or(lit(ScalarValue::Null));
                    Some(with_field(old, column.logical.data_type(), &path, value)?)
                }
                (_, None) => bail!(
                    InvalidQuery,
                    "The column {} takes a whole value here, not one of its fields.",
                    column.name()
                ),
            };
            assigned[index].push(path);
        }
        Ok(PlannedClause { fate, applies, has_condition, values: row })
    }

    /// What a row of the target has in a column, with the fields that the column has gained.
    fn old_value(&self, sides: &Sides<'_>, index: usize) -> Result<Expr> {
        let (column, target) = (&sides.schema.columns[index], sides.target.schema());
        if index >= sides.old_columns {
            return self.store(lit(ScalarValue::Null), column, target);
        }
        let old = Expr::Column(target.qualified_field(index).into());
        if sides.evolves { with_fields_of(old, column.logical.data_type(), target) } else { Ok(old) }
    }

    async fn assignments(
        &mut self,
        sides: &Sides<'_>,
        visible: &LogicalPlan,
        assignments: Assignments,
    ) -> Result<Vec<Assignment>> {
        let Sides { table, schema, .. } = sides;
        let (targets, values): (Vec<_>, Vec<_>) = match assignments {
            Assignments::Star { except } => return sides.by_name(&except),
            Assignments::InOrder(values) if values.len() != sides.old_columns => {
                return Err(wrong_count(schema.columns.iter().take(sides.old_columns), values.len()));
            }
            Assignments::InOrder(values) => {
                ((0..values.len()).map(|index| (index, Vec::new())).collect(), values)
            }
            Assignments::Named(pairs) => {
                let resolve = |(Name(mut parts), value): (Name, ast::Expr)| {
                    if parts.len() > 1
                        && same_name(&parts[0], &sides.label)
                        && schema.position(&parts[1]).is_some()
                    {
                        parts.remove(0);
                    }
                    Ok(((position(schema, &parts.remove(0), table)?, parts), value))
                };
                pairs.into_iter().map(resolve).collect::<Result<Vec<_>>>()?.into_iter().unzip()
            }
        };
        let given = values.iter().filter(|value| !is_default(value)).cloned().collect();
        let mut planned = self.expressions_over(visible, given).await?.into_iter();
        let assignment = |((index, path), value)| {
            let value = if is_default(&value) { None } else { planned.next() };
            Ok((index, path, value.map(|value| subquery::as_value(value, visible.schema())).transpose()?))
        };
        targets.into_iter().zip(values).map(assignment).collect()
    }

    /// The rows that some clause applies to, as the core takes them.
    fn changed_rows(
        &self,
        sides: &Sides<'_>,
        clauses: &[PlannedClause],
        marks: &Marks,
    ) -> Result<(LogicalPlan, Checks)> {
        let number = |index: usize| lit(index as i64);
        let first =
            case(clauses.iter().enumerate().map(|(index, clause)| (clause.applies.clone(), number(index))));
        // An upsert takes the same columns whichever clause applies, so it needs no layer that adds the clause's number.
        let is_column = |value: &Option<Expr>| matches!(value, Some(Expr::Column(_)));
        let is_upsert = clauses.iter().all(|clause| {
            !clause.has_condition && clause.values == clauses[0].values && clause.values.iter().all(is_column)
        });
        let (rows, chosen) = match is_upsert {
            true => (sides.both.clone(), first),
            false => (
                project(sides.both.clone(), columns(&sides.both).chain([first.alias(CLAUSE)]))?,
                ident(CLAUSE),
            ),
        };
        let rows = LogicalPlanBuilder::from(rows).filter(chosen.clone().is_not_null())?.build()?;
        let by_clause = |values: Vec<(usize, Expr)>| {
            if values.len() == clauses.len() && values.iter().all(|(_, value)| *value == values[0].1) {
                return values[0].1.clone();
            }
            case(values.into_iter().map(|(index, value)| (chosen.clone().eq(number(index)), value)))
        };
        let fate = by_clause(clauses.iter().map(|clause| lit(clause.fate as i64)).enumerate().collect());
        let trailer: Vec<_> = [fate.clone()].into_iter().chain(sides.locator()).collect();
        let writers: Vec<_> =
            clauses.iter().enumerate().filter(|(_, clause)| clause.fate != Fate::Delete).collect();
        if writers.is_empty() {
            let named =
                trailer.into_iter().enumerate().map(|(at, column)| column.alias(format!("Trailer {at}")));
            return Ok((LogicalPlanBuilder::from(rows).project(named)?.build()?, Checks::default()));
        }

        let exempt = (writers.len() < clauses.len()).then(|| fate.eq(lit(Fate::Delete as i64)));
        let (mut values, mut mixed) =
            (Vec::new(), Mixed { trailer, exempt, marks: marks.clone(), ..Mixed::default() });
        for (index, column) in sides.schema.columns.iter().enumerate() {
            let value = |(number, clause): &(usize, &PlannedClause)| {
                let value = clause.values[index].clone().map_or_else(|| self.default_value(column), Ok)?;
                Ok((*number, self.store(value, column, rows.schema())?))
            };
            values.push(Some(by_clause(writers.iter().map(value).collect::<Result<_>>()?)));
            if fills_itself(column) {
                let left_out =
                    writers.iter().map(|(number, clause)| (*number, lit(clause.values[index].is_none())));
                mixed.generate_when.insert(index, by_clause(left_out.collect()));
            }
        }
        self.table_rows(&sides.definition, rows, values, mixed)
    }
}

impl Request for ChangeRequest {
    fn describe(&self) -> (&'static str, String) {
        let (table, kind) = match self {
            Self::AllRows(table, kind) => (table, kind),
            Self::SomeRows(table, change, _) => (table, &change.kind),
        };
        let name = match kind {
            ChangeKind::Delete => "Delete",
            ChangeKind::Update => "Update",
            ChangeKind::Merge => "Merge",
            ChangeKind::Truncate => "Truncate",
            ChangeKind::ReplaceWhere => "ReplaceWhere",
        };
        (name, table.to_string())
    }

    fn work<'a>(&'a self, scope: &'a Scope, input: RowStream) -> Work<'a> {
        let (table, change, checks) = match self {
            Self::SomeRows(table, change, checks) => (table, change, checks),
            Self::AllRows(table, kind) => {
                let delete = scope.warehouse.delete_all(table.clone(), *kind);
                return Work::row(async { Ok(Affected { num_affected_rows: delete.await? }) });
            }
        };
        let counts = async {
            let Counts { deleted, updated, inserted } =
                scope.warehouse.change(table.clone(), (**change).clone(), checks.enforce(input)).await?;
            Ok(Merged {
                num_affected_rows: deleted + updated + inserted,
                num_updated_rows: updated,
                num_deleted_rows: deleted,
                num_inserted_rows: inserted,
            })
        };
        match change.kind {
            ChangeKind::Merge => Work::row(counts),
            ChangeKind::ReplaceWhere => {
                Work::row(counts.map_ok(|counts| Affected { num_affected_rows: counts.num_inserted_rows }))
            }
            _ => Work::row(counts.map_ok(|Merged { num_affected_rows, .. }| Affected { num_affected_rows })),
        }
    }

    fn keeps_names(&self) -> bool {
        true
    }
}

impl Sides<'_> {
    /// The target's columns that say where a row is.
    fn locator(&self) -> Vec<Expr> {
        columns(&self.target).skip(self.old_columns).collect()
    }

    /// What `*` assigns. A source need not have the columns that the table can fill in itself, or with schema
    /// evolution any.
    fn by_name(&self, except: &[String]) -> Result<Vec<Assignment>> {
        let mut source = HashMap::<_, Vec<_>>::new();
        for column in self.source.iter().flat_map(|source| source.schema().columns()) {
            source.entry(column.name.to_lowercase()).or_default().push(column);
        }
        let named = |name: &str| source.get(&name.to_lowercase()).map_or(&[][..], Vec::as_slice);
        let stays_out =
            |name: &str| self.evolves && self.schema.position(name).is_none() && !named(name).is_empty();
        let except = except.iter().filter(|name| !stays_out(name));
        let except =
            except.map(|name| position(&self.schema, name, self.table)).collect::<Result<Vec<_>>>()?;
        let mut assignments = Vec::new();
        for (index, column) in
            self.schema.columns.iter().enumerate().filter(|(index, _)| !except.contains(index))
        {
            match named(column.name()) {
                [found] => assignments.push((index, Vec::new(), Some(Expr::Column(found.clone())))),
                [] if self.evolves || fills_itself(column) => {}
                found => bail!(
                    InvalidQuery,
                    "* needs one column {} in the source, which has {}. Name the columns, or use * EXCEPT (…).",
                    column.name(),
                    found.len()
                ),
            }
        }
        Ok(assignments)
    }
}

/// What `condition` demands of `columns` by comparisons alone. Anything else could fail on a row that it is not for.
fn plain_part(condition: Option<&Expr>, columns: &DFSchema) -> Expr {
    let is_risky = |part: &Expr| match part {
        Expr::Column(column) => !columns.has_column(column),
        Expr::BinaryExpr(binary) if binary.op.is_logic_operator() || binary.op.negate().is_some() => false,
        Expr::Between(_) | Expr::InList(_) | Expr::IsNotNull(_) | Expr::IsNull(_) | Expr::Not(_) => false,
        _ => part.any_column_refs() || part.is_volatile() || subquery::subquery_of(part).is_some(),
    };
    let parts = condition.into_iter().flat_map(split_conjunction);
    let plain = parts.filter(|part| matches!(part.exists(|part| Ok(is_risky(part))), Ok(false)));
    plain.cloned().fold(lit(true), Expr::and)
}

/// A table's rows, each followed by where it is. The scan tells `scanned` which files it takes.
pub(super) fn located_rows(
    table: &Table,
    scanned: &Arc<Scanned>,
    qualifier: TableReference,
) -> Result<LogicalPlan> {
    let provider = Arc::new(DeltaTable::located(table.snapshot.clone(), scanned.clone())?);
    in_lower_case(scan_as(&format!("target {table}"), provider, qualifier)?)
}

/// The value of the first condition that holds, else null.
fn case(branches: impl IntoIterator<Item = (Expr, Expr)>) -> Expr {
    let branches = branches.into_iter().map(|(condition, value)| (Box::new(condition), Box::new(value)));
    Expr::Case(Case::new(None, branches.collect(), None))
}
