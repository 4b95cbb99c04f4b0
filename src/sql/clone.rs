//! `CLONE` of a table and of a schema, and `CONVERT TO DELTA`.

use lakeshift_core::delta::schema::StructField;
use lakeshift_core::operations::clone::Depth;
use lakeshift_core::operations::target::CreateMode;
use sqlparser::ast::TableVersion;

use super::{Name, Parser, Statement, TableSource, TableTarget};
use crate::error::{Result, bail};

#[derive(Debug)]
pub(crate) struct CloneTable {
    pub target: TableTarget,
    pub depth: Depth,
    pub source: TableSource,
    /// The types of a Parquet folder's partition columns.
    pub partitioned_by: Vec<StructField>,
    pub with_history: bool,
    pub properties: Vec<(String, String)>,
    pub dry_run: bool,
}

#[derive(Debug)]
pub(crate) struct CloneSchema {
    pub mode: CreateMode,
    pub name: Name,
    pub depth: Depth,
    pub source: Name,
    pub time: Option<TableVersion>,
    pub comment: Option<String>,
    pub managed_location: Option<String>,
    pub force: bool,
    pub dry_run: bool,
}

#[derive(Debug)]
pub(crate) struct Convert {
    pub name: Name,
    pub partitioned_by: Vec<StructField>,
    pub with_statistics: bool,
}

impl Parser<'_> {
    pub(super) fn clone_depth(&mut self) -> Option<Depth> {
        let forms = [("SHALLOW CLONE", Depth::Shallow), ("DEEP CLONE", Depth::Deep), ("CLONE", Depth::Deep)];
        forms.into_iter().find(|(words, _)| self.eat(words)).map(|(_, depth)| depth)
    }

    pub(super) fn clone_of(&mut self, mode: CreateMode, name: Name, depth: Depth) -> Result<CloneTable> {
        let source = self.table_source()?;
        let (mut location, mut properties, mut partitioned_by, mut history, mut dry_run) =
            (None, None, None, None, None);
        loop {
            if self.eat("WITH HISTORY") {
                Self::once(&mut history, "WITH HISTORY", ())?;
            } else if self.eat("DRY RUN") {
                Self::once(&mut dry_run, "DRY RUN", ())?;
            } else if self.eat("PARTITIONED BY") {
                Self::once(&mut partitioned_by, "PARTITIONED BY", self.typed_partitions()?)?;
            } else if !self.location_or_properties(&mut location, &mut properties)? {
                break;
            }
        }
        let (partitioned_by, properties) =
            (partitioned_by.unwrap_or_default(), properties.unwrap_or_default());
        let (with_history, dry_run) = (history.is_some(), dry_run.is_some());
        let target = TableTarget { mode, name, location };
        Ok(CloneTable { target, depth, source, partitioned_by, with_history, properties, dry_run })
    }

    /// What follows the name of a new schema, if that is `CLONE`.
    pub(super) fn schema_clone(&mut self, mode: CreateMode, name: &Name) -> Result<Option<Statement>> {
        let Some(depth) = self.clone_depth() else { return Ok(None) };
        let TableSource { name: source, version: time } = self.table_source()?;
        if matches!(time, Some(TableVersion::VersionAsOf(_))) {
            bail!(Unsupported, "Each table of a schema has versions of its own. Use TIMESTAMP AS OF.");
        }
        let (comment, managed_location) = self.namespace_clauses("the clone of a schema")?;
        let (name, force, dry_run) = (name.clone(), self.eat("FORCE"), self.eat("DRY RUN"));
        if force && mode != CreateMode::CreateOrReplace {
            bail!(Syntax, "FORCE is for CREATE OR REPLACE SCHEMA. No other form overwrites a schema.");
        }
        let clone =
            CloneSchema { mode, name, depth, source, time, comment, managed_location, force, dry_run };
        Ok(Some(Statement::CloneSchema(clone.into())))
    }

    pub(super) fn convert(&mut self) -> Result<Option<Statement>> {
        if !self.eat("CONVERT TO DELTA") {
            return Ok(None);
        }
        let (name, with_statistics) = (self.name()?, !self.eat("NO STATISTICS"));
        let partitioned_by = self.after("PARTITIONED BY", Self::typed_partitions)?.unwrap_or_default();
        self.refuse(&["DRY RUN"], "CONVERT TO DELTA")?;
        Ok(Some(Statement::Convert(Convert { name, partitioned_by, with_statistics })))
    }

    fn typed_partitions(&mut self) -> Result<Vec<StructField>> {
        self.list(|parser| {
            let mut checks = Vec::new();
            let column = parser.column(&mut checks)?;
            if !checks.is_empty() || !column.nullable || !column.metadata.is_empty() {
                bail!(
                    Unsupported,
                    "The partition column {} takes only a plain type here. Add constraints and comments afterwards, with ALTER TABLE.",
                    column.name
                );
            }
            Ok(column)
        })
    }
}
