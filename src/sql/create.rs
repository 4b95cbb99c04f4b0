//! `CREATE TABLE` and `REPLACE TABLE`, with columns, a query or `CLONE`.

use lakeshift_core::delta::definition::identity::Identity;
use lakeshift_core::delta::schema::{self, MetadataValue, StructField};
use lakeshift_core::operations::target::CreateMode;
use sqlparser::ast::Query;
use sqlparser::tokenizer::Token;

use super::{Name, Parser, Statement, TableTarget, delta_type};
use crate::error::{Result, bail};

#[derive(Debug)]
pub(crate) struct CreateTable {
    pub target: TableTarget,
    /// With the typed columns of `PARTITIONED BY` at the end.
    ///
    /// A column's comment, default, generation expression and identity are in its metadata, as Delta stores them.
    pub columns: Vec<StructField>,
    /// Each `CHECK` constraint's name, if it has one, and its text.
    pub checks: Vec<(Option<String>, String)>,
    pub partitioned_by: Vec<String>,
    pub cluster_by: Vec<Vec<String>>,
    pub comment: Option<String>,
    pub properties: Vec<(String, String)>,
    pub query: Option<Box<Query>>,
}

#[derive(Debug)]
pub(crate) struct CreateLike {
    pub target: TableTarget,
    pub source: Name,
    pub properties: Vec<(String, String)>,
}

impl Parser<'_> {
    pub(super) fn create_table(&mut self) -> Result<Option<Statement>> {
        let external = self.at("CREATE EXTERNAL TABLE") && self.is_delta_ddl();
        let mode = match self.create_mode(if external { "EXTERNAL TABLE" } else { "TABLE" }) {
            Some(mode) => mode,
            None if self.eat("REPLACE TABLE") => CreateMode::Replace,
            None => return Ok(None),
        };
        let name = self.name_to_create()?;
        Ok(Some(if let Some(depth) = self.clone_depth() {
            Statement::Clone(self.clone_of(mode, name, depth)?.into())
        } else if self.eat("LIKE") {
            Statement::CreateLike(self.like(mode, name)?)
        } else {
            Statement::CreateTable(self.table_definition(mode, name)?.into())
        }))
    }

    /// Takes `CREATE [OR REPLACE] kind` or `CREATE kind IF NOT EXISTS`.
    pub(super) fn create_mode(&mut self, kind: &str) -> Option<CreateMode> {
        let forms = [
            (format!("CREATE {kind} IF NOT EXISTS"), CreateMode::IfNotExists),
            (format!("CREATE {kind}"), CreateMode::Create),
            (format!("CREATE OR REPLACE {kind}"), CreateMode::CreateOrReplace),
        ];
        forms.into_iter().find(|(words, _)| self.eat(words)).map(|(_, mode)| mode)
    }

    /// Only after `REPLACE` can an `IF NOT EXISTS` still be there.
    pub(super) fn name_to_create(&mut self) -> Result<Name> {
        if self.at("IF NOT EXISTS") {
            bail!(Syntax, "REPLACE and IF NOT EXISTS contradict each other. Use one of them.");
        }
        self.name()
    }

    /// Databricks and DataFusion both have `CREATE EXTERNAL TABLE`. DataFusion's always says `STORED AS`.
    fn is_delta_ddl(&self) -> bool {
        let tokens = (0..)
            .map(|ahead| &self.datafusion.parser.token_at(ahead).token)
            .take_while(|token| **token != Token::EOF);
        let has = |wanted: &str| {
            tokens.clone().any(|token| matches!(token, Token::Word(word) if word.value == wanted))
        };
        has("location") && !has("stored")
    }

    fn like(&mut self, mode: CreateMode, name: Name) -> Result<CreateLike> {
        if matches!(mode, CreateMode::Replace | CreateMode::CreateOrReplace) {
            bail!(
                Unsupported,
                "LIKE makes a new table only. Drop the old one first, or use CLONE and TRUNCATE."
            );
        }
        let source = self.name()?;
        self.eat("USING DELTA");
        let (mut location, mut properties) = (None, None);
        while self.location_or_properties(&mut location, &mut properties)? {}
        self.refuse(&["WITH HISTORY", "DRY RUN"], "LIKE")?;
        let target = TableTarget { mode, name, location };
        Ok(CreateLike { target, source, properties: properties.unwrap_or_default() })
    }

    /// Takes one of the two clauses, if it comes next.
    pub(super) fn location_or_properties(
        &mut self,
        location: &mut Option<String>,
        properties: &mut Option<Vec<(String, String)>>,
    ) -> Result<bool> {
        if self.eat("LOCATION") {
            Self::once(location, "LOCATION", self.string()?)?;
        } else if self.eat("TBLPROPERTIES") {
            Self::once(properties, "TBLPROPERTIES", self.properties(false)?)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn table_definition(&mut self, mode: CreateMode, name: Name) -> Result<CreateTable> {
        let (mut columns, mut checks) = (Vec::new(), Vec::new());
        if *self.peek(0) == Token::LParen {
            self.list(|parser| {
                if !parser.check_constraint(&mut checks)? {
                    columns.push(parser.column(&mut checks)?);
                }
                Ok(())
            })?;
        }
        let (mut format, mut partitioned_by, mut cluster_by, mut location, mut comment, mut properties) =
            (None, None, None, None, None, None);
        loop {
            self.refuse(&["OPTIONS"], "CREATE TABLE")
                .map_err(|error| error.note("Give a path with LOCATION."))?;
            self.refuse(&["CLUSTERED BY", "STORED AS", "ROW FORMAT", "WITH ROW FILTER"], "CREATE TABLE")?;
            if self.eat("USING") {
                Self::once(&mut format, "USING", self.identifier()?)?;
            } else if self.eat("PARTITIONED BY") {
                let names = self.list(|parser| {
                    if matches!(parser.peek(1), Token::Comma | Token::RParen | Token::LParen) {
                        return parser.identifier();
                    }
                    let column = parser.column(&mut checks)?;
                    columns.push(column.clone());
                    Ok(column.name)
                })?;
                Self::once(&mut partitioned_by, "PARTITIONED BY", names)?;
            } else if self.eat("CLUSTER BY") {
                Self::once(&mut cluster_by, "CLUSTER BY", self.clustering_columns()?)?;
            } else if self.eat("COMMENT") {
                Self::once(&mut comment, "COMMENT", self.string()?)?;
            } else if !self.location_or_properties(&mut location, &mut properties)? {
                break;
            }
        }
        if let Some(format) = format.filter(|format| !format.eq_ignore_ascii_case("delta")) {
            bail!(
                Unsupported,
                "lakeshift keeps Delta tables only, not USING {format}. To read such files, use CREATE EXTERNAL TABLE."
            );
        }
        let query = (self.eat("AS") || self.at("SELECT")).then(|| self.query()).transpose()?;
        let (partitioned_by, cluster_by, properties) = (
            partitioned_by.unwrap_or_default(),
            cluster_by.unwrap_or_default(),
            properties.unwrap_or_default(),
        );
        let target = TableTarget { mode, name, location };
        Ok(CreateTable { target, columns, checks, partitioned_by, cluster_by, comment, properties, query })
    }

    /// What follows `CLUSTER BY`.
    pub(super) fn clustering_columns(&mut self) -> Result<Vec<Vec<String>>> {
        self.refuse(&["AUTO"], "CLUSTER BY")?;
        if self.eat("NONE") { Ok(Vec::new()) } else { self.list(Self::column_path) }
    }

    /// Takes `[CONSTRAINT name] CHECK (…)`, if that comes next.
    pub(super) fn check_constraint(&mut self, checks: &mut Vec<(Option<String>, String)>) -> Result<bool> {
        let name = self.after("CONSTRAINT", Self::identifier)?;
        self.refuse(&["PRIMARY KEY", "FOREIGN KEY", "UNIQUE", "REFERENCES"], "a table")?;
        if name.is_none() && !(self.at("CHECK") && *self.peek(1) == Token::LParen) {
            return Ok(false);
        }
        self.expect("CHECK")?;
        checks.push((name, self.parenthesized(Self::expression_text)?));
        Ok(true)
    }

    pub(super) fn column(&mut self, checks: &mut Vec<(Option<String>, String)>) -> Result<StructField> {
        let name = self.identifier()?;
        let sql_type = self.sql().parse_data_type()?;
        let mut column = StructField::nullable(name, delta_type(&sql_type, &self.spellings)?);
        super::types::lengths(&sql_type)?.declare(&mut column);
        let mut annotate = |key: &str, text: String| match column
            .metadata
            .insert(key.to_owned(), MetadataValue::String(text))
        {
            Some(_) => bail!(Syntax, "The column {} has a clause twice.", column.name),
            None => Ok::<_, crate::Error>(()),
        };
        let mut identity = None;
        loop {
            self.refuse(&["MASK", "COLLATE"], "a column")?;
            if self.eat("NOT NULL") {
                column.nullable = false;
            } else if self.eat("COMMENT") {
                annotate(schema::COMMENT, self.string()?)?;
            } else if self.eat("DEFAULT") {
                annotate(schema::DEFAULT, self.default_text()?)?;
            } else if let Some(sequence) = self.identity()? {
                Self::once(&mut identity, "AS IDENTITY", sequence)?;
            } else if self.eat("GENERATED ALWAYS AS") {
                annotate(schema::GENERATED, self.parenthesized(Self::expression_text)?)?;
            } else if !self.eat("NULL") && !self.check_constraint(checks)? {
                break;
            }
        }
        if let Some(identity) = identity {
            identity.declare(&mut column)?;
        }
        Ok(column)
    }

    /// Takes `GENERATED … AS IDENTITY` and its options, if that comes next.
    fn identity(&mut self) -> Result<Option<Identity>> {
        let takes_values = self.eat("GENERATED BY DEFAULT");
        if takes_values {
            self.expect("AS IDENTITY")?;
        } else if !self.eat("GENERATED ALWAYS AS IDENTITY") {
            return Ok(None);
        }
        let (mut start, mut step) = (None, None);
        if self.eat_token(&Token::LParen) {
            while !self.eat_token(&Token::RParen) {
                if self.eat("START WITH") {
                    Self::once(&mut start, "START WITH", self.bigint()?)?;
                } else if self.eat("INCREMENT BY") {
                    Self::once(&mut step, "INCREMENT BY", self.bigint()?)?;
                } else {
                    return self.expected("START WITH, INCREMENT BY or )");
                }
            }
        }
        Ok(Some(Identity { start: start.unwrap_or(1), step: step.unwrap_or(1), takes_values }))
    }

    fn bigint(&mut self) -> Result<i64> {
        let sign = if self.eat_token(&Token::Minus) { "-" } else { "" };
        if let Token::Number(digits, _) = self.peek(0)
            && let Ok(number) = format!("{sign}{digits}").parse()
        {
            self.sql().advance_token();
            return Ok(number);
        }
        self.expected("a whole number that fits a BIGINT")
    }
}
