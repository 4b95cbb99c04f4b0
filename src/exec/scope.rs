//! What lakeshift keeps in a session.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::SchemaName;
use lakeshift_core::warehouse::Warehouse;
use lakeshift_core::zone::Zone;

use super::settings::{Choices, Settings};

/// Its clones are the same session.
#[derive(Clone, Debug)]
pub(crate) struct Scope {
    pub warehouse: Warehouse,
    /// The session's memory and temporary files.
    pub runtime: Arc<RuntimeEnv>,
    /// The schema that `USE` chose.
    pub current_schema: Arc<Mutex<SchemaName>>,
    choices: Arc<Mutex<Choices>>,
    temporary_views: Arc<Mutex<TemporaryViews>>,
}

/// By their names, in lower case.
type TemporaryViews = BTreeMap<String, Arc<TemporaryView>>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TemporaryView {
    pub name: String,
    /// Each column's name and comment, unless the rows name their own.
    pub columns: Vec<(String, Option<String>)>,
    pub rows: ViewRows,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ViewRows {
    Query(SessionQuery),
    /// The scan of a table that the application gave.
    Given(Arc<LogicalPlan>),
}

/// A query, with what it takes to mean later what it meant when it was typed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SessionQuery {
    pub text: String,
    pub schema: SchemaName,
    pub time_zone: Zone,
    /// The names that temporary views had then. One that is made later does not take the place of a table.
    pub temporary_names: BTreeSet<String>,
}

impl Scope {
    pub fn new(warehouse: Warehouse, runtime: Arc<RuntimeEnv>) -> Self {
        // Other sessions may use the same warehouse, each in a zone of its own.
        let mut warehouse = Warehouse { zone: Arc::default(), ..warehouse };
        if let MemoryLimit::Finite(limit) = runtime.memory_pool.memory_limit() {
            warehouse.memory = limit;
        }
        let (current_schema, choices, temporary_views) = Default::default();
        Self { warehouse, runtime, current_schema, choices, temporary_views }
    }

    pub fn settings(&self) -> Settings {
        lock(&self.choices).settings()
    }

    pub fn choices(&self) -> Choices {
        lock(&self.choices).clone()
    }

    pub fn choose(&self, change: impl FnOnce(&mut Choices)) {
        let mut choices = lock(&self.choices);
        change(&mut choices);
        *self.warehouse.zone.write().unwrap_or_else(PoisonError::into_inner) = choices.settings().time_zone;
    }

    pub fn temporary_views(&self) -> MutexGuard<'_, TemporaryViews> {
        lock(&self.temporary_views)
    }

    pub fn capture(&self, text: String) -> ViewRows {
        let schema = lock(&self.current_schema).clone();
        let temporary_names = self.temporary_views().keys().cloned().collect();
        ViewRows::Query(SessionQuery { text, schema, time_zone: self.settings().time_zone, temporary_names })
    }

    /// The scope of a view's query. Partition timestamps stay in the session's zone, which says who wrote them.
    pub fn for_view(&self, schema: &SchemaName, time_zone: Zone) -> Self {
        Self {
            warehouse: self.warehouse.clone(),
            runtime: self.runtime.clone(),
            current_schema: Arc::new(schema.clone().into()),
            choices: Arc::new(self.choices().in_zone(time_zone).into()),
            temporary_views: self.temporary_views.clone(),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
