//! `CLONE` of a table, a schema and a catalog, and `CONVERT TO DELTA`.

use lakeshift_core::delta::schema::StructField;
use lakeshift_core::operations::clone::Depth;
use lakeshift_core::operations::target::CreateMode;
use sqlparser::ast::TableVersion;

use super::{Name, Namespace, Parser, Statement, TableSource, TableTarget};
use crate::error::{Result, bail};

#[derive(Debug)]
pub(crate) struct CloneTable {
    pub target: TableTarget,
    pub depth: Depth,
    pub source: TableSource,
    /// The types of a Parquet folder's partition columns.
    pub partitioned_by: Vec<StructField>,
    pub with_history: bool,
    pub force: bool,
    pub properties: Vec<(String, String)>,
    pub dry_run: bool,
}

#[derive(Debug)]
pub(crate) struct CloneNamespace {
    pub mode: CreateMode,
    /// Both are schemas, or both catalogs.
    pub target: Namespace,
    pub source: Namespace,
    pub depth: Depth,
    pub time: Option<TableVersion>,
    pub comment: Option<String>,
    pub managed_location: Option<String>,
    pub with_history: bool,
    pub copies_grants: bool,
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
        let (mut location, mut properties, mut partitioned_by, mut history, mut force, mut dry_run) =
            (None, None, None, None, None, None);
        loop {
            self.refuse(&["COPY GRANTS"], "the clone of a table")?;
            if self.eat("WITH HISTORY") {
                Self::once(&mut history, "WITH HISTORY", ())?;
            } else if self.eat("FORCE") {
                Self::once(&mut force, "FORCE", ())?;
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
        let (with_history, force, dry_run) = (history.is_some(), force.is_some(), dry_run.is_some());
        let target = TableTarget { mode, name, location };
        Ok(CloneTable { target, depth, source, partitioned_by, with_history, force, properties, dry_run })
    }

    /// What follows the name of a new schema or catalog, if that is `CLONE`.
    pub(super) fn namespace_clone(
        &mut self,
        mode: CreateMode,
        target: &Namespace,
    ) -> Result<Option<Statement>> {
        let Some(depth) = self.clone_depth() else { return Ok(None) };
        let is_catalog = matches!(target, Namespace::Catalog(_));
        let kind = if is_catalog { "catalog" } else { "schema" };
        let (source, time) = (self.namespace(is_catalog)?, self.version()?);
        if matches!(time, Some(TableVersion::VersionAsOf(_))) {
            bail!(Unsupported, "Each table of a {kind} has versions of its own. Use TIMESTAMP AS OF.");
        }
        let mut flags = [("WITH HISTORY", None), ("COPY GRANTS", None), ("FORCE", None), ("DRY RUN", None)];
        let (mut comment, mut managed_location) = (None, None);
        loop {
            if let Some((words, slot)) = flags.iter_mut().find(|(words, _)| self.eat(words)) {
                Self::once(slot, words, ())?;
            } else if !self.namespace_clause(
                &format!("the clone of a {kind}"),
                &mut comment,
                &mut managed_location,
            )? {
                break;
            }
        }
        let [with_history, copies_grants, force, dry_run] = flags.map(|(_, slot)| slot.is_some());
        if force && mode != CreateMode::CreateOrReplace {
            bail!(
                Syntax,
                "FORCE is for CREATE OR REPLACE {}. No other form overwrites a {kind}.",
                kind.to_uppercase()
            );
        }
        if with_history && depth == Depth::Shallow {
            bail!(
                Unsupported,
                "WITH HISTORY makes independent replicas, so it cannot be SHALLOW. Choose one or the other."
            );
        }
        let target = target.clone();
        let clone = CloneNamespace {
            mode,
            target,
            source,
            depth,
            time,
            comment,
            managed_location,
            with_history,
            copies_grants,
            force,
            dry_run,
        };
        Ok(Some(Statement::CloneNamespace(clone.into())))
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

/// Partition columns as a metastore has them: each a name and a type in Hive's words, which are Spark's.
pub(crate) fn parse_partitions(columns: &[(String, String)]) -> Result<Vec<StructField>> {
    let column = |(name, kind): &(String, String)| {
        let (tokens, spellings) = super::tokens::tokenize(kind, true)?;
        let spellings = std::sync::Arc::new(spellings);
        let mut parser = Parser::new(kind, tokens, spellings.clone())?;
        let data_type = super::delta_type(&parser.sql().parse_data_type()?, &spellings)?;
        parser.finish().map(|()| StructField::nullable(name, data_type))
    };
    columns.iter().map(column).collect()
}
