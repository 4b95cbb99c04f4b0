//! lakeshift inside an app's own DataFusion session: `cargo run --example embedded`.

use std::error::Error;
use std::sync::Arc;

use lakeshift::datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use lakeshift::datafusion::arrow::datatypes::{DataType, Int64Type};
use lakeshift::datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility};
use lakeshift::datafusion::prelude::{SessionContext, create_udf};
use lakeshift::{ErrorClass, SessionExt, Warehouse};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    // The app sets up its session first, and keeps all of it.
    let context = SessionContext::new();
    context.register_batch("customers", customers()?)?;
    context.register_udf(with_tax());

    let folder = tempfile::tempdir()?;
    context.install_lakeshift(Warehouse::open(&folder).await?).await?;
    for statement in [
        "CREATE TABLE orders (customer BIGINT, cents BIGINT)",
        "INSERT INTO orders VALUES (1, 1000), (2, 250), (1, 500)",
        "CREATE TABLE month_end DEEP CLONE orders",
        "INSERT INTO orders VALUES (2, 9000)",
    ] {
        context.lakeshift_sql(statement).await?;
    }

    println!("The app's table and function, joined with the clone:");
    let totals = "SELECT name, with_tax(sum(cents)) AS cents FROM month_end JOIN customers ON customer = id \
                  GROUP BY name ORDER BY name";
    context.lakeshift_sql(totals).await?.show().await?;

    // DataFusion's own calls reach the warehouse's tables by their full names.
    for table in ["main.default.orders", "main.default.month_end"] {
        println!("{table} has {} rows.", context.table(table).await?.count().await?);
    }

    // An error has a class to match on.
    match context.lakeshift_sql("CREATE TABLE month_end DEEP CLONE orders").await {
        Err(error) if error.class() == ErrorClass::TableAlreadyExists => println!("As expected: {error}"),
        other => _ = other?,
    }
    Ok(())
}

fn customers() -> Result<RecordBatch, Box<dyn Error>> {
    let ids: ArrayRef = Arc::new(Int64Array::from(vec![1, 2]));
    let names: ArrayRef = Arc::new(StringArray::from(vec!["bakery", "florist"]));
    Ok(RecordBatch::try_from_iter([("id", ids), ("name", names)])?)
}

/// Adds 20% to an amount in cents.
fn with_tax() -> ScalarUDF {
    let add_tax = |arguments: &[ColumnarValue]| {
        let amounts = ColumnarValue::values_to_arrays(arguments)?;
        let taxed: Int64Array = amounts[0].as_primitive::<Int64Type>().unary(|cents| cents + cents / 5);
        Ok(ColumnarValue::Array(Arc::new(taxed)))
    };
    create_udf("with_tax", vec![DataType::Int64], DataType::Int64, Volatility::Immutable, Arc::new(add_tax))
}
