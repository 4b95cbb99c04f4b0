//! `DELETE`, `UPDATE`, `MERGE` and `TRUNCATE`. sqlparser's own lack `INSERT *`, and take much that we would refuse.

use lakeshift_core::operations::change_rows::ChangeKind;
use sqlparser::ast::{Expr, TableFactor};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use super::{Name, Parser, Statement};
use crate::error::{Result, bail};

/// `DELETE` and `UPDATE` are a `MERGE` with no source and one clause.
#[derive(Debug)]
pub(crate) struct ChangeRows {
    pub kind: ChangeKind,
    pub name: Name,
    pub alias: Option<String>,
    pub source: Option<TableFactor>,
    /// `WHERE` or `ON`, with its text.
    pub predicate: Option<(Expr, String)>,
    pub clauses: Vec<Clause>,
    /// `WITH SCHEMA EVOLUTION`
    pub evolves: bool,
}

#[derive(Debug)]
pub(crate) struct Clause {
    pub when: When,
    pub condition: Option<Expr>,
    /// Absent for `DELETE`.
    pub values: Option<Assignments>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum When {
    Matched,
    NotMatched,
    NotMatchedBySource,
}

#[derive(Debug)]
pub(crate) enum Assignments {
    /// `*`: each column but these, from the source's column of the same name.
    Star {
        except: Vec<String>,
    },
    Named(Vec<(Name, Expr)>),
    InOrder(Vec<Expr>),
}

impl Parser<'_> {
    pub(super) fn change(&mut self) -> Result<Option<Statement>> {
        let kinds = [ChangeKind::Update, ChangeKind::Merge, ChangeKind::Truncate];
        let deletes = self.eat("DELETE FROM").then_some(ChangeKind::Delete);
        let Some(kind) = deletes.or_else(|| kinds.into_iter().find(|kind| self.eat(kind.keyword()))) else {
            return if self.eat("DELETE") { self.expected("FROM") } else { Ok(None) };
        };
        let only_clause = |values| vec![Clause { when: When::Matched, condition: None, values }];
        if kind == ChangeKind::Truncate {
            self.eat_before_name("TABLE");
            let name = self.name()?;
            if self.at("PARTITION") {
                bail!(Unsupported, "TRUNCATE takes a whole table. Use DELETE FROM … WHERE for a partition.");
            }
            let clauses = only_clause(None);
            let change = ChangeRows {
                kind,
                name,
                alias: None,
                source: None,
                predicate: None,
                clauses,
                evolves: false,
            };
            return Ok(Some(Statement::Change(change.into())));
        }
        let evolves = kind == ChangeKind::Merge && self.eat("WITH SCHEMA EVOLUTION");
        if kind == ChangeKind::Merge {
            self.expect("INTO")?;
        }

        let name = self.name()?;
        if self.at("VERSION AS OF") || self.at("TIMESTAMP AS OF") {
            bail!(Unsupported, "An earlier version cannot be changed. RESTORE it, or change a clone of it.");
        }
        let bare_alias = matches!(self.peek(0), Token::Word(_))
            && !["WHERE", "SET", "USING"].iter().any(|word| self.at(word));
        let alias = if self.eat("AS") || bare_alias { Some(self.identifier()?.to_lowercase()) } else { None };
        let (source, predicate, clauses) = if kind == ChangeKind::Merge {
            self.expect("USING")?;
            let source = self.sql().parse_table_factor()?;
            self.expect("ON")?;
            (Some(source), Some(self.expression_with_text()?), self.merge_clauses()?)
        } else {
            let values = (kind == ChangeKind::Update)
                .then(|| self.expect("SET").and_then(|()| self.assignments()))
                .transpose()?;
            self.refuse(&["USING", "FROM"], kind.keyword())
                .map_err(|error| error.note("MERGE takes a second table."))?;
            (None, self.after("WHERE", Self::expression_with_text)?, only_clause(values))
        };
        self.refuse(&["LIMIT", "ORDER BY", "RETURNING"], kind.keyword())?;
        Ok(Some(Statement::Change(
            ChangeRows { kind, name, alias, source, predicate, clauses, evolves }.into(),
        )))
    }

    /// sqlparser would take `WITH … INSERT` for a query.
    pub(super) fn refuse_change_after_with(&mut self) -> Result<()> {
        let has_with = self.at("WITH");
        let (parser, mut depth, mut follows_query) = (self.sql(), 0_usize, false);
        for token in (parser.index()..).map(|index| &parser.token_at(index).token).take_while(|_| has_with) {
            match token {
                Token::Whitespace(_) => continue,
                Token::EOF => break,
                Token::LParen => depth += 1,
                Token::RParen => depth = depth.saturating_sub(1),
                Token::Word(word) if depth == 0 && follows_query => match word.keyword {
                    Keyword::INSERT | Keyword::MERGE | Keyword::UPDATE | Keyword::DELETE => bail!(
                        Unsupported,
                        "lakeshift does not support WITH before {}. Put it in the query that needs it, as in INSERT INTO t \
                         WITH … SELECT, or USING (WITH … SELECT …) AS s.",
                        word.value.to_uppercase()
                    ),
                    // The names of a query's columns come before it.
                    Keyword::AS => {}
                    _ => break,
                },
                _ => {}
            }
            follows_query = *token == Token::RParen;
        }
        Ok(())
    }

    fn merge_clauses(&mut self) -> Result<Vec<Clause>> {
        let mut clauses: Vec<Clause> = Vec::new();
        while clauses.is_empty() || self.at("WHEN") {
            let when = if self.eat("WHEN MATCHED") {
                When::Matched
            } else if self.eat("WHEN NOT MATCHED BY SOURCE") {
                When::NotMatchedBySource
            } else if self.eat("WHEN NOT MATCHED BY TARGET") || self.eat("WHEN NOT MATCHED") {
                When::NotMatched
            } else {
                return self.expected("WHEN MATCHED or WHEN NOT MATCHED");
            };
            if clauses.iter().any(|earlier| earlier.when == when && earlier.condition.is_none()) {
                bail!(
                    Syntax,
                    "A WHEN clause follows one of its kind that takes every row. Give the earlier one a condition."
                );
            }
            let condition = self.after("AND", Self::expression)?;
            self.expect("THEN")?;
            let values = match when {
                When::NotMatched => Some(self.expect("INSERT").and_then(|()| self.inserted_values())?),
                _ if self.eat("DELETE") => None,
                _ if !self.eat("UPDATE SET") => return self.expected("UPDATE SET or DELETE"),
                When::Matched if *self.peek(0) == Token::Mul => Some(self.star()?),
                _ => Some(self.assignments()?),
            };
            clauses.push(Clause { when, condition, values });
        }
        Ok(clauses)
    }

    fn inserted_values(&mut self) -> Result<Assignments> {
        if *self.peek(0) == Token::Mul {
            return self.star();
        }
        let columns = (!self.at("VALUES")).then(|| self.list(Self::name)).transpose()?;
        self.expect("VALUES")?;
        match (columns, self.list(Self::expression)?) {
            (None, values) => Ok(Assignments::InOrder(values)),
            (Some(columns), values) if columns.len() == values.len() => {
                Ok(Assignments::Named(columns.into_iter().zip(values).collect()))
            }
            (Some(columns), values) => {
                bail!(Syntax, "INSERT names {} columns, but gives {} values.", columns.len(), values.len())
            }
        }
    }

    fn star(&mut self) -> Result<Assignments> {
        self.eat_token(&Token::Mul);
        let except = self.after("EXCEPT", |parser| parser.list(Self::identifier))?;
        Ok(Assignments::Star { except: except.unwrap_or_default() })
    }

    fn assignments(&mut self) -> Result<Assignments> {
        let assignment = |parser: &mut Self| {
            let column = parser.name()?;
            if !parser.eat_token(&Token::Eq) {
                return parser.expected("=");
            }
            Ok((column, parser.expression()?))
        };
        self.separated(assignment).map(Assignments::Named)
    }
}
