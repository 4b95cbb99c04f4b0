//! lakeshift inside an app's own `SessionContext`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::DataType;
use async_trait::async_trait;
use lakeshift::datafusion::catalog::Session;
use lakeshift::datafusion::error::Result;
use lakeshift::datafusion::execution::SessionStateBuilder;
use lakeshift::datafusion::execution::context::QueryPlanner;
use lakeshift::datafusion::logical_expr::{ColumnarValue, LogicalPlan, Volatility};
use lakeshift::datafusion::physical_plan::ExecutionPlan;
use lakeshift::datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use lakeshift::datafusion::prelude::{SessionConfig, SessionContext, col, create_udf, lit};
use lakeshift::{Error, ErrorClass, Position, SessionExt, Warehouse};

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{Sandbox, block_on, disk, kernel, lines};

/// A session with the table `wanted`, whose `id` is 1 and 3, and the function `twice`.
fn app() -> SessionContext {
    let context = SessionContext::new_with_config(SessionConfig::new().with_batch_size(77));
    let ids: ArrayRef = Arc::new(Int64Array::from(vec![1, 3]));
    context.register_batch("wanted", RecordBatch::try_from_iter([("id", ids)]).unwrap()).unwrap();
    let twice = Arc::new(|arguments: &[ColumnarValue]| {
        let values = arguments[0].to_array(1)?;
        Ok(arrow::compute::kernels::numeric::add(&values, &values)?.into())
    });
    context.register_udf(create_udf(
        "twice",
        vec![DataType::Int64],
        DataType::Int64,
        Volatility::Volatile,
        twice,
    ));
    context
}

fn plain_sql(context: &SessionContext, sql: &str) -> Vec<String> {
    lines(&block_on(async { context.sql(sql).await?.collect().await }).unwrap())
}

#[test]
fn the_apps_tables_functions_and_settings_survive_and_join_with_delta_tables() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let context = app();
    let (id, earlier_handle) = (context.session_id(), context.clone());
    let session = sandbox.install_into(context);
    session
        .run("CREATE TABLE joined AS SELECT twice(t.id) AS id, name FROM t JOIN wanted ON t.id = wanted.id");
    sandbox.assert_rows("joined", &["2|a", "6|c"]);
    assert_eq!(plain_sql(&earlier_handle, "SELECT twice(id) FROM wanted"), ["2", "6"]);
    let state = earlier_handle.state();
    assert_eq!((state.session_id(), state.config().batch_size()), (id.as_str(), 77));
}

#[test]
fn the_apps_own_table_hides_a_delta_table_of_its_name_and_takes_inserts() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "wanted");
    let session = sandbox.install_into(app());
    session.run("INSERT INTO wanted VALUES (5)");
    assert_eq!(session.rows("SELECT * FROM wanted ORDER BY id"), ["1", "3", "5"]);
    session.assert_rows("main.default.wanted", ROWS);
    session.fails("CREATE TABLE c CLONE wanted", ErrorClass::CloneUnsupportedSource);
}

#[derive(Debug, Default)]
struct CountingPlanner(AtomicUsize);

#[async_trait]
impl QueryPlanner for CountingPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.0.fetch_add(1, Ordering::Relaxed);
        DefaultPhysicalPlanner::default().create_physical_plan(plan, session).await
    }
}

#[test]
fn the_apps_query_planner_still_plans_queries_and_the_rows_of_an_insert() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let planner = Arc::new(CountingPlanner::default());
    let state =
        SessionStateBuilder::new().with_default_features().with_query_planner(planner.clone()).build();
    let session = sandbox.install_into(SessionContext::new_with_state(state));
    for statement in ["SELECT * FROM t", "INSERT INTO t SELECT * FROM t"] {
        session.plan(statement)().unwrap();
        assert_eq!(planner.0.swap(0, Ordering::Relaxed), 1, "{statement}");
    }
    sandbox.assert_rows("t", &[ROWS, ROWS].concat());
}

#[test]
fn a_long_lived_context_sees_each_move_and_each_new_row_through_plain_datafusion_calls() {
    let sandbox = Sandbox::new();
    let session = sandbox.install_into(app());
    samples::plain(&sandbox, "t");
    for (id, direction) in [(4, "SET"), (5, "UNSET"), (6, "SET")] {
        let old = sandbox.location("t");
        sandbox.run(&format!("ALTER TABLE t {direction} MANAGED"));
        sandbox.run(&format!("INSERT INTO t VALUES ({id}, 'x')"));
        disk::without(&old, || {
            assert_eq!(plain_sql(&session.context, "SELECT count(*) FROM main.default.t"), [id.to_string()]);
            let newest = block_on(async {
                session.context.table("main.default.t").await?.filter(col("id").eq(lit(id)))?.collect().await
            });
            assert_eq!(lines(&newest.unwrap()), [format!("{id}|x")]);
        });
    }
}

#[test]
fn a_query_that_began_before_a_move_ends_with_the_rows_of_its_version() {
    let sandbox = Sandbox::new();
    samples::with_vector(&sandbox, "t");
    let query = sandbox.plan("SELECT * FROM t ORDER BY id");
    sandbox.run("ALTER TABLE t SET MANAGED");
    let later_query = sandbox.plan("SELECT * FROM t ORDER BY id");
    sandbox.run("ALTER TABLE t UNSET MANAGED");
    sandbox.run("INSERT OVERWRITE t VALUES (9, 'z')");
    assert_eq!(query().unwrap(), ROWS);
    assert_eq!(later_query().unwrap(), ROWS);
}

#[test]
fn a_writer_reads_each_of_its_own_rows_while_another_session_moves_the_table_back_and_forth() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let (writer, moving) = (sandbox.install_into(app()), AtomicBool::new(true));
    std::thread::scope(|scope| {
        let writes = scope.spawn(|| {
            let mut count = ROWS.len();
            while moving.load(Ordering::Relaxed) && count < 100 {
                count += 1;
                writer.run(&format!("INSERT INTO t VALUES ({count}, 'x')"));
                assert_eq!(
                    writer.rows("SELECT count(*), count(DISTINCT id) FROM t"),
                    [format!("{count}|{count}")]
                );
            }
            count
        });
        ["SET", "UNSET"]
            .repeat(3)
            .iter()
            .for_each(|way| sandbox.run(&format!("ALTER TABLE t {way} MANAGED")));
        moving.store(false, Ordering::Relaxed);
        let count = writes.join().unwrap();
        assert_eq!(kernel::rows(&sandbox.path("t"), None).unwrap().len(), count);
    });
}

#[test]
fn planning_changes_nothing_and_a_plan_runs_once() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let plan = block_on(sandbox.context.lakeshift_plan("INSERT INTO t VALUES (4, 'd')")).unwrap();
    sandbox.assert_rows("t", ROWS);
    let run =
        || block_on(async { sandbox.context.execute_logical_plan(plan.clone()).await?.collect().await });
    assert_eq!(lines(&run().unwrap()), ["1"]);
    assert_eq!(Error::from(run().unwrap_err()).class(), ErrorClass::InvalidQuery);
    sandbox.assert_rows("t", &[ROWS, &["4|d"]].concat());
}

#[test]
fn two_plans_are_equal_if_they_ask_for_the_same() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let plan = |sql| block_on(sandbox.context.lakeshift_plan(sql)).unwrap();
    let statements = [
        "CREATE TABLE c DEEP CLONE t",
        "CREATE TABLE c DEEP CLONE t DRY RUN",
        "CREATE TABLE c DEEP CLONE t TBLPROPERTIES (a = 'b')",
        "ALTER TABLE t SET MANAGED",
        "INSERT INTO t VALUES (4, 'd')",
        "INSERT INTO t VALUES (5, 'd')",
        "VACUUM t",
        "VACUUM t RETAIN 200 HOURS",
        "GRANT SELECT ON t TO reader",
    ];
    let before = statements.map(plan);
    for (index, sql) in statements.into_iter().enumerate() {
        let again = plan(sql);
        assert_eq!(
            Vec::from_iter((0..before.len()).filter(|other| before[*other] == again)),
            [index],
            "{sql}"
        );
    }
    sandbox.run("INSERT INTO t VALUES (4, 'd')");
    assert_ne!(before[6], plan("VACUUM t"), "it was planned on an earlier version");
}

#[test]
fn an_error_tells_its_position_its_source_and_whether_a_retry_can_help() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    for (sql, position) in [
        ("CREATE TABLE é\n DEEP CLON t", Some(Position::At { line: 2, column: 2 })),
        ("SELECT 'at Line: 7, Column: 7'\nFROM t WHERE )", Some(Position::At { line: 2, column: 14 })),
        ("SELECT 'é', 'open", Some(Position::At { line: 1, column: 13 })),
        ("VACUUM t RETAIN", Some(Position::End)),
        ("SELECT 1 +", Some(Position::End)),
        ("SELECT * FROM absent", None),
    ] {
        let error = sandbox.error(sql);
        assert_eq!((error.position(), error.is_retryable()), (position, false), "{error}");
    }

    let late = sandbox.plan("DELETE FROM t WHERE id = 1");
    sandbox.run("DELETE FROM t WHERE id = 2");
    assert!(late().unwrap_err().is_retryable());

    disk::write(&sandbox.path("file"), "");
    let error = block_on(Warehouse::open(sandbox.path("file/warehouse"))).unwrap_err();
    let source = std::error::Error::source(&error).and_then(|source| source.downcast_ref::<std::io::Error>());
    assert_eq!(source.map(std::io::Error::kind), Some(std::io::ErrorKind::NotADirectory), "{error}");
    assert!(!error.is_retryable());
}

#[test]
fn a_statement_takes_effect_once_however_often_its_result_is_collected() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let context = sandbox.context.clone();
    // Spawning it shows that an app can run a statement on any thread.
    let insert = async move { context.lakeshift_sql("INSERT INTO t VALUES (4, 'd')").await };
    let result = block_on(async { tokio::spawn(insert).await }).unwrap().unwrap();
    for _ in 0..2 {
        sandbox.assert_rows("t", &[ROWS, &["4|d"]].concat());
        assert_eq!(lines(&block_on(result.clone().collect()).unwrap()), ["1"]);
    }
}

#[tokio::test(flavor = "current_thread")]
async fn a_clone_works_on_a_runtime_with_one_thread() {
    let (folder, context) = (tempfile::tempdir().unwrap(), app());
    context.install_lakeshift(Warehouse::open(&folder).await.unwrap()).await.unwrap();
    context.lakeshift_sql("CREATE TABLE t AS SELECT * FROM wanted").await.unwrap();
    context.lakeshift_sql("CREATE TABLE c CLONE t").await.unwrap();
    let rows = context.lakeshift_sql("SELECT * FROM c").await.unwrap().collect().await.unwrap();
    assert_eq!(lines(&rows), ["1", "3"]);
}

#[test]
fn mistakes_in_setting_up_are_errors() {
    let sandbox = Sandbox::new();
    let class = |result: Result<(), Error>| result.unwrap_err().class();
    block_on(async {
        let warehouse = Warehouse::open(sandbox.path("warehouse")).await.unwrap();
        assert_eq!(class(sandbox.context.install_lakeshift(warehouse).await), ErrorClass::InvalidArgument);
        assert_eq!(class(app().lakeshift_sql("SELECT 1").await.map(drop)), ErrorClass::InvalidArgument);
        assert_eq!(class(Warehouse::builder().open().await.map(drop)), ErrorClass::InvalidArgument);
        disk::write(&sandbox.path("broken/catalog.db"), "This is not an SQLite file. ".repeat(100));
        assert_eq!(class(Warehouse::open(sandbox.path("broken")).await.map(drop)), ErrorClass::Catalog);
    });
}

#[test]
fn a_move_whose_future_was_dropped_can_be_run_again_at_once() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let copying = Arc::new(tokio::sync::Notify::new());
    let signal = copying.clone();
    let session = sandbox.connect(|builder| builder.on_progress(move |_| signal.notify_one()));
    let convert = "ALTER TABLE t SET MANAGED";
    block_on(async {
        tokio::select! {
            biased;
            () = copying.notified() => {}
            _ = session.context.lakeshift_sql(convert) => panic!("the move ended before its copy began"),
        }
    });
    assert_eq!(session.cells("SHOW MOVES", "phase, running"), "COPYING|false");
    session.run(convert);
    disk::without(&sandbox.path("t"), || session.assert_rows("t", ROWS));
}
