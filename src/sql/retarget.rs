//! Points a view's query at the clone of a schema or a catalog. Only the names change, and the rest stays as it was typed.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::parser::Statement as DataFusionStatement;
use lakeshift_core::catalog::{SchemaName, Securable, TableName, ViewEntry};
use lakeshift_core::storage::Location as Path;
use lakeshift_core::table::TableRef;
use sqlparser::ast::visit_relations;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::parser::offset;
use super::{Name, Statement, TableSource, literal, parse, parse_name, parse_source, tokens};
use crate::error::Result;

/// The words after which a statement in parentheses has its table.
const BEFORE_TABLE: [&str; 7] =
    ["history", "detail", "extended", "formatted", "table", "of", "tblproperties"];

pub(crate) struct Retargeting {
    /// Both are schemas, or both catalogs.
    source: Securable,
    target: Securable,
    /// The schema and the name of each table and view in the source.
    members: HashSet<(String, String)>,
    /// Any other clone's history starts anew, so time travel and the change feed go on reading the source.
    with_history: bool,
}

impl Retargeting {
    /// `names` include those of all tables and views in `source`.
    pub fn new<'a>(
        names: impl Iterator<Item = &'a TableName>,
        source: &Securable,
        target: &Securable,
        with_history: bool,
    ) -> Self {
        let names = names.filter(|name| holds(source, &name.schema));
        let members = names.map(|name| (name.schema.schema.clone(), name.table.clone())).collect();
        Self { source: source.clone(), target: target.clone(), members, with_history }
    }

    pub fn is_in_clone(&self, schema: &SchemaName) -> bool {
        holds(&self.target, schema)
    }

    /// The clone of a schema, or else that schema itself.
    fn follow(&self, schema: &SchemaName) -> SchemaName {
        match &self.target {
            Securable::Schema(clone) if holds(&self.source, schema) => clone.clone(),
            Securable::Catalog(clone) if holds(&self.source, schema) => {
                SchemaName::new(clone, &schema.schema)
            }
            _ => schema.clone(),
        }
    }

    /// `view` as a member of the clone, reading there whatever it read in the source, and the names that it then reads.
    pub fn apply(&self, view: &ViewEntry) -> Result<(ViewEntry, Vec<TableRef>)> {
        let (text, context, mut reads) = (&view.query, self.follow(&view.context), Vec::new());
        // The schema that has to take the place of the parts before a table's name, unless they are still right.
        let mut replacement = |prefix: &[String], table: &str, travels: bool| {
            let meant = |context: &SchemaName| match prefix {
                [] => Some(context.clone()),
                [schema]
                    if !["delta", "parquet"].contains(&&*schema.to_lowercase())
                        && !table.contains(['/', '.']) =>
                {
                    Some(SchemaName::new(&context.catalog, schema))
                }
                [catalog, schema] => Some(SchemaName::new(catalog, schema)),
                _ => None,
            };
            let stays = travels && !self.with_history;
            let wanted = meant(&view.context).map(|old| if stays { old } else { self.follow(&old) });
            reads.extend(match &wanted {
                Some(schema) => Some(TableRef::Name(schema.table(table))),
                None => Path::parse(table).ok().filter(|_| prefix.len() == 1).map(TableRef::Path),
            });
            wanted.filter(|wanted| Some(wanted) != meant(&context).as_ref())
        };
        let (tokens, relations, mut edits) =
            (tokens::tokenize(text, true)?.0, relation_starts(text)?, Vec::new());
        let word_before =
            |index: usize, back: usize| match index.checked_sub(back).map(|index| &tokens[index].token) {
                Some(Token::Word(word)) => word.value.as_str(),
                _ => "",
            };
        for (index, TokenWithSpan { token, span }) in tokens.iter().enumerate() {
            match token {
                Token::Word(_) if index == 0 || tokens[index - 1].token != Token::Period => {
                    let parts = dotted_name(&tokens[index..]);
                    let is_table =
                        relations.contains(&span.start) || BEFORE_TABLE.contains(&word_before(index, 1));
                    // A column may be qualified with its table's full name.
                    let table = match is_table {
                        true => Some(parts.len() - 1),
                        false => (1..parts.len().saturating_sub(1).min(3))
                            .rfind(|at| self.members.contains(&(parts[at - 1].clone(), parts[*at].clone()))),
                    };
                    let end = index + 2 * parts.len() - 1;
                    let after =
                        |ahead: usize| tokens.get(end + ahead).map(ToString::to_string).unwrap_or_default();
                    let travels = is_table && [after(1), after(2)].join(" ").eq_ignore_ascii_case("as of");
                    if let Some(table) = table
                        && let Some(schema) = replacement(&parts[..table], &parts[table], travels)
                    {
                        edits.push(match table {
                            0 => (span.start, span.start, format!("{schema}.")),
                            _ => (span.start, tokens[index + 2 * (table - 1)].span.end, schema.to_string()),
                        });
                    }
                }
                Token::SingleQuotedString(name) if word_before(index, 2) == "table_changes" => {
                    if let Ok(Name(parts)) = parse_name(name)
                        && let Some((table, prefix)) = parts.split_last()
                        && let Some(schema) = replacement(prefix, table, true)
                    {
                        edits.push((span.start, span.end, literal(&schema.table(table).to_string())));
                    }
                }
                Token::SingleQuotedString(side)
                    if [2, 4].iter().any(|back| word_before(index, *back) == "table_diff") =>
                {
                    if let Ok(TableSource { name: Name(parts), version }) = parse_source(side)
                        && let Some((table, prefix)) = parts.split_last()
                        && let Some(schema) = replacement(prefix, table, version.is_some())
                    {
                        let version = version.map(|version| format!(" {version}")).unwrap_or_default();
                        edits.push((
                            span.start,
                            span.end,
                            literal(&format!("{}{version}", schema.table(table))),
                        ));
                    }
                }
                _ => {}
            }
        }
        let mut query = text.clone();
        for (start, end, name) in edits.into_iter().rev() {
            query.replace_range(offset(text, start)..offset(text, end), &name);
        }
        let name = self.follow(&view.name.schema).table(&view.name.table);
        Ok((ViewEntry { name, query, context, ..view.clone() }, reads))
    }
}

fn holds(namespace: &Securable, schema: &SchemaName) -> bool {
    Securable::Schema(schema.clone()).lineage().any(|level| level == *namespace)
}

fn relation_starts(text: &str) -> Result<HashSet<Location>> {
    let mut starts = HashSet::new();
    if let Statement::Query(query) = parse(text)?.statement
        && let DataFusionStatement::Statement(query) = *query
    {
        _ = visit_relations(&query, |name| {
            starts.extend(name.0.first().and_then(|part| part.as_ident()).map(|first| first.span.start));
            ControlFlow::<()>::Continue(())
        });
    }
    Ok(starts)
}

/// The parts of the name that `tokens` start with. The last may be `*`.
fn dotted_name(tokens: &[TokenWithSpan]) -> Vec<String> {
    let mut parts = Vec::new();
    for pair in tokens.chunks(2) {
        parts.push(match &pair[0].token {
            Token::Word(word) => word.value.clone(),
            _ => pair[0].to_string(),
        });
        if pair.get(1).is_none_or(|next| next.token != Token::Period) {
            break;
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn retargeted(query: &str, context: &str, to: (&str, &str)) -> String {
        let from = SchemaName::new("main", "a");
        let view = ViewEntry {
            id: String::new(),
            name: from.table("v"),
            query: query.into(),
            context: SchemaName::new("main", context),
            time_zone: Default::default(),
            columns: Vec::new(),
            comment: None,
            owner: String::new(),
            created_at: 0,
        };
        let (names, to) =
            ([from.table("t"), from.table("a")], Securable::Schema(SchemaName::new(to.0, to.1)));
        let retargeting = Retargeting::new(names.iter(), &Securable::Schema(from), &to, false);
        retargeting.apply(&view).unwrap().0.query
    }

    #[test]
    fn only_names_in_the_cloned_schema_change() {
        for (query, expected) in [
            ("SELECT 'é a.t' FROM A.t, t, o.t -- a.t", "SELECT 'é a.t' FROM main.b.t, t, o.t -- a.t"),
            ("SELECT main.a.t.id, a.t.* FROM main.`a`.t", "SELECT main.b.t.id, main.b.t.* FROM main.b.t"),
            ("SELECT a.t FROM a.a", "SELECT a.t FROM main.b.a"),
            ("SELECT * FROM (DESCRIBE HISTORY a.t)", "SELECT * FROM (DESCRIBE HISTORY main.b.t)"),
        ] {
            assert_eq!(retargeted(query, "default", ("main", "b")), expected);
        }
    }

    #[test]
    fn time_travel_and_the_change_feed_keep_reading_the_source() {
        assert_eq!(
            retargeted(
                "SELECT * FROM t, t@v1, a.t FOR VERSION AS OF 2, table_changes('t', 0)",
                "a",
                ("main", "b")
            ),
            "SELECT * FROM t, main.a.t@v1, a.t FOR VERSION AS OF 2, table_changes('main.a.t', 0)"
        );
    }

    #[test]
    fn a_clone_in_another_catalog_keeps_reading_the_other_schemas_of_the_old_one() {
        assert_eq!(
            retargeted("SELECT * FROM t, a.t x, o.t y, delta.`/p`", "a", ("dev", "a")),
            "SELECT * FROM t, a.t x, main.o.t y, delta.`/p`"
        );
    }
}
