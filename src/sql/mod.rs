//! Text to statements: sqlparser's grammar, with ours added.

mod alter;
mod alter_columns;
mod bearer_tokens;
mod change_rows;
mod clone;
mod connections;
mod create;
mod describe;
mod dialect;
mod diff;
mod drop;
#[cfg(test)]
mod fuzz;
mod govern;
mod insert;
mod locations;
mod moves;
mod namespaces;
mod optimize;
mod parameters;
mod parser;
mod refresh;
mod repair;
mod restore;
mod retarget;
mod script;
mod settings;
mod show;
mod sync_schema;
mod tokens;
mod types;
mod vacuum;
mod views;

use std::fmt;
use std::sync::Arc;

use datafusion::sql::parser::Statement as DataFusionStatement;
pub(crate) use lakeshift_core::catalog::literal;
use lakeshift_core::catalog::{Window, quote};
use lakeshift_core::clock::Millis;
use lakeshift_core::operations::target::CreateMode;
use sqlparser::ast::{
    Expr, ObjectName, Query, SelectItem, SetExpr, TableFactor, TableVersion, TableWithJoins,
};
use sqlparser::tokenizer::{Token, TokenWithSpan};

pub(crate) use self::alter::{AlterAction, AlterTable};
pub(crate) use self::bearer_tokens::TokenStatement;
pub(crate) use self::change_rows::{Assignments, ChangeRows, Clause, When};
pub(crate) use self::clone::{CloneNamespace, CloneTable, Convert, parse_partitions};
pub(crate) use self::connections::ConnectionStatement;
pub(crate) use self::create::{CreateLike, CreateTable};
pub(crate) use self::describe::{Describe, Subject};
pub(crate) use self::diff::Diff;
pub(crate) use self::govern::{Govern, Object};
pub(crate) use self::insert::Insert;
pub(crate) use self::locations::LocationStatement;
pub(crate) use self::moves::MoveClause;
pub(crate) use self::namespaces::{Namespace, NamespaceAction};
pub use self::parameters::Parameters;
use self::parser::Parser;
pub(crate) use self::retarget::Retargeting;
pub use self::script::Script;
pub(crate) use self::settings::Setting;
pub(crate) use self::show::Show;
pub(crate) use self::sync_schema::SyncSchema;
pub(crate) use self::tokens::{Spellings, has_doubled_quote};
pub(crate) use self::types::delta_type;
pub(crate) use self::views::ViewAction;
use crate::error::{Result, bail};

/// What `(DESCRIBE …)` in a query is replaced by, with its index in [`Parsed::relations`] appended.
pub(crate) const RELATION_PREFIX: &str = "lakeshift relation ";

/// What `(SHOW …)` in a query can go on with.
const SHOWN: [&str; 15] = [
    "catalogs",
    "clones",
    "columns",
    "connections",
    "create",
    "databases",
    "external",
    "grants",
    "moves",
    "schemas",
    "storage",
    "tables",
    "tblproperties",
    "tokens",
    "views",
];

const FIRST_WORDS: &str = "ALTER COMMENT CONVERT COPY CREATE DELETE DESCRIBE DIFF DROP EXPLAIN FSCK GRANT INSERT MERGE \
    OPTIMIZE REFRESH REPLACE RESET RESTORE REVOKE SELECT SET SHOW SYNC TRUNCATE UNDROP UPDATE USE VACUUM VALUES VERIFY WITH";

/// A name of one or more parts, as it was spelled.
#[derive(Clone, Debug)]
pub(crate) struct Name(pub Vec<String>);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|part| quote(part)).collect::<Vec<_>>().join("."))
    }
}

/// A table, and which of its versions is meant.
#[derive(Debug)]
pub(crate) struct TableSource {
    pub name: Name,
    pub version: Option<TableVersion>,
}

/// The table that a statement creates or replaces.
#[derive(Debug)]
pub(crate) struct TableTarget {
    pub mode: CreateMode,
    pub name: Name,
    pub location: Option<String>,
}

#[derive(Debug)]
pub(crate) enum Statement {
    AlterTable(AlterTable),
    Change(Box<ChangeRows>),
    Clone(Box<CloneTable>),
    CloneNamespace(Box<CloneNamespace>),
    Connection(ConnectionStatement),
    Convert(Convert),
    CreateLike(CreateLike),
    CreateTable(Box<CreateTable>),
    Describe(Describe),
    Diff(Diff),
    Explain {
        analyze: bool,
        verbose: bool,
        statement: Box<Statement>,
    },
    Govern(Object, Govern),
    Insert(Insert),
    Location(LocationStatement),
    Namespace(Namespace, NamespaceAction),
    SetWindows(Vec<(Window, Millis)>),
    Show(Show),
    DropTable {
        name: Name,
        if_exists: bool,
        force: bool,
    },
    UndropTable(Name),
    Token(TokenStatement),
    Fsck {
        name: Name,
        dry_run: bool,
    },
    SyncMetadata(Name),
    SyncSchema(SyncSchema),
    Optimize {
        name: Name,
        predicate: Option<Box<(Expr, String)>>,
        zorder_by: Vec<Name>,
        full: bool,
    },
    Restore(Name, Box<TableVersion>),
    Vacuum {
        name: Name,
        retain: Option<Millis>,
        dry_run: bool,
    },
    Refresh(Name),
    Setting(Setting),
    View(Name, ViewAction),
    /// A query, or `COPY`.
    Query(Box<DataFusionStatement>),
    /// A statement for DataFusion's own tables, with its words as they were typed.
    DataFusion(Box<DataFusionStatement>),
}

impl Statement {
    /// Whether it can stand in a query: it runs when that is planned.
    fn only_reports(&self) -> bool {
        match self {
            Self::AlterTable(AlterTable { action: AlterAction::Move(clause), .. })
            | Self::Namespace(_, NamespaceAction::MoveTables(clause)) => clause.dry_run,
            Self::SyncSchema(sync) => sync.dry_run,
            Self::Clone(clone) => clone.dry_run,
            Self::CloneNamespace(clone) => clone.dry_run,
            Self::AlterTable(AlterTable { action: AlterAction::Promote { dry_run }, .. })
            | Self::Namespace(_, NamespaceAction::Promote { dry_run })
            | Self::Fsck { dry_run, .. }
            | Self::Vacuum { dry_run, .. } => *dry_run,
            Self::Describe(_)
            | Self::Diff(_)
            | Self::Show(_)
            | Self::Connection(ConnectionStatement::Show(_))
            | Self::Token(TokenStatement::Show)
            | Self::Location(LocationStatement::Credentials(_) | LocationStatement::Locations(_))
            | Self::Namespace(_, NamespaceAction::Describe { .. })
            | Self::Govern(_, Govern::ShowGrants { .. }) => true,
            _ => false,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Parsed {
    pub statement: Statement,
    pub spellings: Arc<Spellings>,
    /// The statements that a query uses as tables.
    pub relations: Vec<Statement>,
}

pub(crate) fn parse(text: &str) -> Result<Parsed> {
    if let Some(statement) = settings::parse(text)? {
        return Ok(Parsed { statement, spellings: Arc::default(), relations: Vec::new() });
    }
    let (tokens, spellings) = tokens::tokenize(text, true)?;
    let (spellings, mut relations) = (Arc::new(spellings), Vec::new());
    let tokens = extract_relations(tokens, |inner| {
        let mut parser = Parser::new(text, inner, spellings.clone())?;
        let statement = parser.statement(text)?;
        if !statement.only_reports() {
            bail!(Unsupported, "Inside a query, this statement would change things. End it with DRY RUN.");
        }
        relations.push(statement);
        parser.finish().map(|()| relations.len() - 1)
    })?;
    let mut parser = Parser::new(text, tokens, spellings.clone())?;
    let statement = parser.statement(text)?;
    parser.finish()?;
    Ok(Parsed { statement, spellings, relations })
}

/// An expression that a table stores, such as a constraint.
pub(crate) fn parse_expression(text: &str) -> Result<Expr> {
    let (tokens, spellings) = tokens::tokenize(text, true)?;
    let mut parser = Parser::new(text, tokens, spellings.into())?;
    let expression = parser.expression()?;
    parser.finish().map(|()| expression)
}

/// A statement as DataFusion alone would read it, for a table of the app's own.
pub(crate) fn parse_for_datafusion(text: &str) -> Result<DataFusionStatement> {
    let (tokens, spellings) = tokens::tokenize(text, false)?;
    Ok(Parser::new(text, tokens, spellings.into())?.datafusion.parse_statement()?)
}

impl Parser<'_> {
    fn statement(&mut self, text: &str) -> Result<Statement> {
        if self.eat("EXPLAIN") {
            let (analyze, verbose) = (self.eat("ANALYZE"), self.eat("VERBOSE") || self.eat("EXTENDED"));
            self.refuse(&["EXPLAIN", "FORMAT", "FORMATTED", "CODEGEN", "COST"], "EXPLAIN")?;
            return Ok(Statement::Explain { analyze, verbose, statement: self.statement(text)?.into() });
        }
        let ours = [
            Self::location_statement,
            Self::connection_statement,
            Self::alter,
            Self::change,
            Self::comment,
            Self::convert,
            Self::create_table,
            Self::namespace_statement,
            Self::describe,
            Self::diff,
            Self::govern,
            Self::insert,
            Self::show,
            Self::drop_table,
            Self::optimize,
            Self::refresh,
            Self::repair,
            Self::restore,
            Self::sync_schema,
            Self::token_statement,
            Self::vacuum,
            Self::view,
        ];
        for parse in ours {
            if let Some(statement) = parse(self)? {
                return Ok(statement);
            }
        }
        if self.at("COPY INTO") {
            bail!(
                Unsupported,
                "lakeshift does not support COPY INTO. Use INSERT INTO … SELECT * FROM csv.`path`, or another format."
            );
        }
        if self.at_query() || self.at("COPY") {
            self.refuse_change_after_with()?;
            return Ok(Statement::Query(self.datafusion.parse_statement()?.into()));
        }
        if self.at("CREATE EXTERNAL TABLE") || self.at("CREATE OR REPLACE EXTERNAL TABLE") {
            self.datafusion.parse_statement()?;
            return Ok(Statement::DataFusion(parse_for_datafusion(text)?.into()));
        }
        let known = "ALTER ANALYZE BEGIN CACHE COMMENT COMMIT CONVERT CREATE DEALLOCATE DROP EXECUTE GENERATE \
                     DENY MSCK PREPARE REFRESH REORG ROLLBACK SHOW START UNDROP";
        if known.split_whitespace().any(|word| self.at(word)) {
            let count = if self.at("CREATE OR") { 4 } else { 2 };
            let words =
                (0..count).map(|ahead| self.peek(ahead)).take_while(|token| matches!(token, Token::Word(_)));
            let start = words.map(|word| word.to_string().to_uppercase()).collect::<Vec<_>>().join(" ");
            bail!(Unsupported, "lakeshift does not support {start} …. Its manual lists the statements.");
        }
        let first = self.peek(0).to_string().to_uppercase();
        self.expected("a statement").map_err(|error| error.suggest(&first, FIRST_WORDS.split(' ')))
    }
}

/// Replaces each `(DESCRIBE …)`, `(SHOW …)` and `(… DRY RUN)` with a subquery on a stand-in, since sqlparser takes only queries there.
fn extract_relations(
    tokens: Vec<TokenWithSpan>,
    mut extract: impl FnMut(Vec<TokenWithSpan>) -> Result<usize>,
) -> Result<Vec<TokenWithSpan>> {
    let is = |token: Option<&TokenWithSpan>, words: &[&str]| matches!(token.map(|token| &token.token), Some(Token::Word(word)) if word.quote_style.is_none() && words.contains(&word.value.as_str()));
    // Where a column could have such a name too.
    let follows_from = |kept: &[TokenWithSpan]| is(kept.iter().nth_back(1), &["from", "join"]);
    let mut kept: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let after_parenthesis = kept.last().is_some_and(|last| last.token == Token::LParen);
        let starts = (is(Some(&token), &["describe", "desc"])
            && is(
                tokens.peek(),
                &[
                    "history",
                    "detail",
                    "extended",
                    "formatted",
                    "table",
                    "schema",
                    "database",
                    "catalog",
                    "storage",
                    "external",
                    "connection",
                ],
            ))
            || (is(Some(&token), &["show"]) && is(tokens.peek(), &SHOWN))
            || (is(Some(&token), &["verify"]) && is(tokens.peek(), &["table"]))
            || (is(Some(&token), &["alter", "create", "replace"])
                && is(tokens.peek(), &["table", "schema", "database", "catalog"]))
            || (is(Some(&token), &["create"]) && is(tokens.peek(), &["or"]) && follows_from(&kept))
            || (is(Some(&token), &["sync"]) && is(tokens.peek(), &["schema", "database"]))
            || (is(Some(&token), &["diff"])
                && is(tokens.peek(), &["table", "schema", "database"])
                && follows_from(&kept))
            || (is(Some(&token), &["fsck"]) && is(tokens.peek(), &["repair"]))
            || (is(Some(&token), &["vacuum"]) && follows_from(&kept));
        if !(after_parenthesis && starts) {
            kept.push(token);
            continue;
        }
        let span = token.span;
        let mut depth = 0;
        let mut is_inside = |next: &TokenWithSpan| {
            depth += i32::from(next.token == Token::LParen) - i32::from(next.token == Token::RParen);
            depth >= 0
        };
        let inner = std::iter::once(token).chain(std::iter::from_fn(|| tokens.next_if(&mut is_inside)));
        let name = Token::make_word(&format!("{RELATION_PREFIX}{}", extract(inner.collect())?), Some('`'));
        let subquery = [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM"), name];
        kept.extend(subquery.map(|token| TokenWithSpan { token, span }));
    }
    Ok(kept)
}

/// `SELECT expressions [FROM table]`, or `SELECT *` with none. It is put together as a tree, because an expression
/// does not always print as it was typed.
pub(crate) fn select(expressions: Vec<Expr>, table: Option<TableFactor>) -> Result<Box<Query>> {
    let text = "SELECT *";
    let mut query = Parser::new(text, tokens::tokenize(text, true)?.0, Arc::default())?.query()?;
    if let SetExpr::Select(select) = &mut *query.body {
        select.from.extend(table.map(|relation| TableWithJoins { relation, joins: Vec::new() }));
        let item = |(index, expr)| SelectItem::ExprWithAlias {
            expr,
            alias: format!("item {index}").as_str().into(),
        };
        if !expressions.is_empty() {
            select.projection = expressions.into_iter().enumerate().map(item).collect();
        }
    }
    Ok(query)
}

pub(crate) fn table_named(name: ObjectName) -> TableFactor {
    TableFactor::Table {
        name,
        alias: None,
        args: None,
        version: None,
        with_hints: Vec::new(),
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

/// A table's name that was given as a string.
pub(crate) fn parse_name(text: &str) -> Result<Name> {
    bare_path(text).map_or_else(|| parse_text(text, |parser| parser.name()), Ok)
}

/// The same, which may go on with a version.
pub(crate) fn parse_source(text: &str) -> Result<TableSource> {
    match bare_path(text) {
        Some(name) => Ok(TableSource { name, version: None }),
        None => parse_text(text, |parser| parser.table_source()),
    }
}

/// Columns that were given as one string, with commas between them.
pub(crate) fn parse_columns(text: &str) -> Result<Vec<String>> {
    parse_text(text, |parser| {
        let mut columns = vec![parser.identifier()?];
        while parser.eat_token(&Token::Comma) {
            columns.push(parser.identifier()?);
        }
        Ok(columns)
    })
}

fn bare_path(text: &str) -> Option<Name> {
    let is_path = text.starts_with(['/', '~', '.'])
        || text.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('`'));
    is_path.then(|| Name(vec!["delta".into(), text.into()]))
}

fn parse_text<T>(text: &str, parse: fn(&mut Parser<'_>) -> Result<T>) -> Result<T> {
    let (tokens, spellings) = tokens::tokenize(text, true)?;
    let mut parser = Parser::new(text, tokens, spellings.into())?;
    let parsed = parse(&mut parser)?;
    parser.finish().map(|()| parsed)
}
