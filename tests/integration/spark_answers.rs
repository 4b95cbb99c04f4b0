//! Each query that Spark has answered gets the same answer, or an error.
//!
//! `tests/spark_oracle` makes the queries and asks Spark. `LAKESHIFT_TEST_SPARK_ANSWERS` names another file than the
//! recorded one.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use lakeshift::datafusion::arrow::array::{Array, AsArray, RecordBatch};
use lakeshift::datafusion::arrow::datatypes::{DataType, IntervalUnit};
use lakeshift::datafusion::arrow::util::display::array_value_to_string;
use lakeshift::datafusion::common::ScalarValue;
use lakeshift::datafusion::prelude::{SessionConfig, SessionContext};
use lakeshift::{ErrorClass, SessionExt, Warehouse};
use serde::Deserialize;
use serde_json::{Value, json};

/// Java's and Rust's libraries differ in the last bits of a logarithm or a sine, and sums in the order of their terms.
const TOLERANCE: f64 = 1e-13;
/// The share of Spark's answers that we may refuse.
const MOST_REFUSED: f64 = 0.08;
/// The share of cases in which Spark may fail on a part that our optimizer drops, as in `CAST('x' AS BOOLEAN) OR true`.
const MOST_MISSED_ERRORS: f64 = 0.0005;

#[derive(Deserialize)]
struct Case {
    sql: String,
    zone: Option<String>,
    #[serde(default)]
    ordered: bool,
    #[serde(default)]
    types: Vec<String>,
    #[serde(default)]
    rows: Vec<Value>,
    error: Option<String>,
    at: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Same,
    BothRefuse,
    Refused,
    /// Spark finds no meaning in the query, so there is none to differ from.
    OnlySparkRefuses,
    /// Spark fails on a value, and we give a result.
    MissedError,
    AnotherType,
    AnotherValue,
    InternalError,
}

/// The capitals stand for any of several of Spark's intervals, which we do not tell apart.
fn type_name(kind: &DataType) -> String {
    match kind {
        DataType::Null => "void".into(),
        DataType::Int8 => "tinyint".into(),
        DataType::Int16 => "smallint".into(),
        DataType::Int32 => "int".into(),
        DataType::Int64 => "bigint".into(),
        DataType::Float32 => "float".into(),
        DataType::Float64 => "double".into(),
        DataType::Utf8 => "string".into(),
        DataType::Date32 => "date".into(),
        DataType::Decimal128(precision, scale) => format!("decimal({precision},{scale})"),
        DataType::Timestamp(_, zone) => if zone.is_some() { "timestamp" } else { "timestamp_ntz" }.into(),
        DataType::Interval(IntervalUnit::YearMonth) => "YEARS AND MONTHS".into(),
        DataType::Interval(IntervalUnit::DayTime) => "interval day".into(),
        DataType::Interval(IntervalUnit::MonthDayNano) => "DAYS TO SECONDS".into(),
        DataType::Duration(_) => "interval day to second".into(),
        DataType::List(item) => format!("array<{}>", type_name(item.data_type())),
        DataType::Map(entries, _) => {
            let DataType::Struct(pair) = entries.data_type() else { panic!("{kind}") };
            format!("map<{},{}>", type_name(pair[0].data_type()), type_name(pair[1].data_type()))
        }
        DataType::Struct(fields) => {
            let fields =
                fields.iter().map(|field| format!("{}:{}", field.name(), type_name(field.data_type())));
            format!("struct<{}>", fields.collect::<Vec<_>>().join(","))
        }
        other => other.to_string().to_lowercase(),
    }
}

fn same_type(ours: &str, sparks: &str) -> bool {
    let pattern = regex::escape(ours)
        .replace("YEARS AND MONTHS", "interval (year|month|year to month)")
        .replace("DAYS TO SECONDS", r"interval (day to \w+|(hour|minute|second)( to \w+)?)");
    ours == sparks || regex::Regex::new(&format!("^{pattern}$")).unwrap().is_match(sparks)
}

/// In the oracle's form, but for floats, which are numbers here so that they can be told from text.
fn value(array: &dyn Array, row: usize) -> Value {
    let all = |items: &dyn Array| (0..items.len()).map(|index| value(items, index)).collect();
    let float = |value: f64| json!({ "float": value.to_string() });
    let micros = |days: i32, rest: i64| (i64::from(days) * 86_400_000_000 + rest).to_string().into();
    match array.data_type() {
        _ if array.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) => return Value::Null,
        DataType::List(_) => return all(&array.as_list::<i32>().value(row)),
        DataType::Map(_, _) => return all(&array.as_map().value(row)),
        DataType::Struct(_) => {
            return array.as_struct().columns().iter().map(|field| value(field, row)).collect();
        }
        _ => {}
    }
    match ScalarValue::try_from_array(array, row).unwrap() {
        ScalarValue::Boolean(truth) => truth.into(),
        ScalarValue::Float32(Some(value)) => json!({ "single": value.to_string() }),
        ScalarValue::Float64(Some(value)) => float(value),
        ScalarValue::Date32(Some(count)) | ScalarValue::IntervalYearMonth(Some(count)) => {
            count.to_string().into()
        }
        ScalarValue::TimestampMicrosecond(Some(count), _) | ScalarValue::DurationMicrosecond(Some(count)) => {
            micros(0, count)
        }
        ScalarValue::IntervalDayTime(Some(span)) => micros(span.days, i64::from(span.milliseconds) * 1000),
        ScalarValue::IntervalMonthDayNano(Some(span)) => micros(span.days, span.nanoseconds / 1000),
        _ => array_value_to_string(array, row).unwrap().into(),
    }
}

fn agrees(ours: &Value, sparks: &Value) -> bool {
    let number = |text: &Value| text.as_str()?.parse::<f64>().ok();
    match (ours, sparks) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| agrees(a, b))
        }
        (Value::Object(float), Value::String(_)) => {
            let (kind, ours) = float.iter().next().unwrap();
            let (Some(a), Some(b)) = (number(ours), number(sparks)) else { return false };
            let is_same = if kind == "single" { a as f32 == b as f32 } else { a == b };
            is_same || (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= TOLERANCE * b.abs())
        }
        // Before version 19, Java gives some large floats more digits than they need.
        (Value::String(a), Value::String(b)) if a.contains('E') && a.len() < b.len() => number(ours)
            .zip(number(sparks))
            .is_some_and(|(x, y)| x == y || (b.len() < 15 && x as f32 == y as f32)),
        _ => ours == sparks,
    }
}

fn same_rows(mut ours: Vec<Value>, case: &Case) -> bool {
    let mut take = |row: &Value| {
        let place = ours.iter().position(|own| agrees(own, row)).filter(|place| !case.ordered || *place == 0);
        place.map(|place| ours.remove(place)).is_some()
    };
    case.rows.iter().all(&mut take) && ours.is_empty()
}

async fn run(session: &SessionContext, sql: &str) -> lakeshift::Result<(Vec<String>, Vec<Value>)> {
    let frame = session.lakeshift_sql(sql).await?;
    let types = frame.schema().fields().iter().map(|field| type_name(field.data_type())).collect();
    let rows = |batch: &RecordBatch| -> Vec<Value> {
        (0..batch.num_rows())
            .map(|row| batch.columns().iter().map(|column| value(column, row)).collect())
            .collect()
    };
    Ok((types, frame.collect().await?.iter().flat_map(rows).collect()))
}

async fn judge(session: SessionContext, case: Case) -> (Verdict, String) {
    let ours = run(&session, &case.sql).await;
    let is_bug = |error: &lakeshift::Error| {
        error.class() == ErrorClass::Internal || error.message().contains("bug in DataFusion")
    };
    let verdict = match (&ours, case.at.as_deref()) {
        (Err(error), _) if is_bug(error) => Verdict::InternalError,
        (Err(_), Some(_)) => Verdict::BothRefuse,
        (Err(_), None) => Verdict::Refused,
        (Ok(_), Some("analysis")) => Verdict::OnlySparkRefuses,
        (Ok(_), Some(_)) => Verdict::MissedError,
        (Ok((types, _)), None) if !same_type(&types.join(";"), &case.types.join(";")) => Verdict::AnotherType,
        (Ok((_, rows)), None) if same_rows(rows.clone(), &case) => Verdict::Same,
        (Ok(_), None) => Verdict::AnotherValue,
    };
    let ours = ours.map_or_else(
        |error| error.message().to_owned(),
        |(types, rows)| format!("{types:?} {}", json!(rows)),
    );
    let sparks = case.error.unwrap_or_else(|| format!("{:?} {}", case.types, json!(case.rows)));
    (
        verdict,
        format!("{} {}\n    here:  {ours}\n    Spark: {sparks}", case.sql, case.zone.unwrap_or_default()),
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn no_query_gets_another_answer_than_sparks() {
    let recorded = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/spark_oracle/answers.jsonl");
    let path = std::env::var("LAKESHIFT_TEST_SPARK_ANSWERS").unwrap_or(recorded.into());
    let text = std::fs::read_to_string(path).unwrap();
    let cases: Vec<Case> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();

    let folder = tempfile::tempdir().unwrap();
    let (warehouse, mut sessions) =
        (Warehouse::open(folder.path().to_str().unwrap()).await.unwrap(), BTreeMap::new());
    for zone in cases.iter().map(|case| case.zone.clone()).collect::<BTreeSet<_>>() {
        let session = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(2));
        session.install_lakeshift(warehouse.clone()).await.unwrap();
        session
            .lakeshift_sql(&format!("SET TIME ZONE '{}'", zone.as_deref().unwrap_or("UTC")))
            .await
            .unwrap();
        sessions.insert(zone, session);
    }
    let count = cases.len();
    let judged = stream::iter(cases).map(|case| {
        let sql = case.sql.clone();
        let task = tokio::spawn(judge(sessions[&case.zone].clone(), case));
        async { task.await.unwrap_or((Verdict::InternalError, sql)) }
    });
    let mut found: BTreeMap<Verdict, Vec<String>> = BTreeMap::new();
    for (verdict, report) in judged.buffered(4).collect::<Vec<_>>().await {
        found.entry(verdict).or_default().push(report);
    }
    for (verdict, reports) in found.range(Verdict::Refused..) {
        reports.iter().for_each(|report| println!("{verdict:?}: {report}"));
    }
    let counts: BTreeMap<_, _> = found.iter().map(|(verdict, reports)| (*verdict, reports.len())).collect();
    println!("{count} cases: {counts:?}");
    assert_eq!(counts.range(Verdict::AnotherType..).count(), 0, "{counts:?}");
    assert!(
        *counts.get(&Verdict::MissedError).unwrap_or(&0) as f64 <= MOST_MISSED_ERRORS * count as f64,
        "{counts:?}"
    );
    let refused = *counts.get(&Verdict::Refused).unwrap_or(&0) as f64;
    assert!(refused <= MOST_REFUSED * (counts[&Verdict::Same] as f64 + refused), "{counts:?}");
}
