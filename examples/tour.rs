//! A tour of the main job: `cargo run --example tour`.
//!
//! It works in a temporary folder, which it removes at the end.

use std::error::Error;

use lakeshift::datafusion::arrow::util::pretty::pretty_format_batches;
use lakeshift::datafusion::prelude::{DataFrame, SessionContext, col, lit};
use lakeshift::{SessionExt, Warehouse};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const CLONED: &[&str] = &["source_num_of_files", "num_copied_files", "num_removed_files"];
const MOVED: &[&str] = &["message", "version", "num_copied_files"];

#[tokio::main]
async fn main() -> Result<()> {
    let temporary = tempfile::tempdir()?;
    let folder = temporary.path().canonicalize()?;
    let tour = Tour(SessionContext::new());
    tour.0.install_lakeshift(Warehouse::open(folder.join("warehouse")).await?).await?;
    let path = folder.join("orders").display().to_string();
    let by_path = format!("delta.`{path}`");

    println!("-- A Delta table in a folder, as any engine might have written it.");
    tour.run(&format!("CREATE TABLE {by_path} (id INT, item STRING)")).await?;
    tour.run(&format!("INSERT INTO {by_path} VALUES (1, 'tea'), (2, 'rice')")).await?;
    tour.run(&format!("INSERT INTO {by_path} VALUES (3, 'salt')")).await?;
    tour.run(&format!("CREATE TABLE orders USING DELTA LOCATION '{path}'")).await?;

    println!("\n-- A shallow clone copies no data, and a deep clone copies all of it.");
    tour.show("CREATE TABLE dev SHALLOW CLONE orders", CLONED).await?;
    tour.show("CREATE TABLE backup DEEP CLONE orders", CLONED).await?;

    println!("\n-- REPLACE copies only what changed.");
    tour.run("INSERT INTO orders VALUES (4, 'figs')").await?;
    tour.show("REPLACE TABLE backup DEEP CLONE orders", CLONED).await?;

    println!("\n-- The table moves into managed storage, with every version and its time.");
    tour.show("ALTER TABLE orders SET MANAGED", MOVED).await?;
    tour.describe("orders").await?;
    tour.show("DESCRIBE HISTORY orders", &["version", "timestamp", "operation"]).await?;

    println!("\n-- A job that still uses the old path gets an error, and never stale rows.");
    match tour.run(&format!("SELECT * FROM {by_path}")).await {
        Err(error) => println!("{error}"),
        Ok(()) => return Err("the old path can still be read".into()),
    }

    println!("\n-- A rollback keeps the rows that were written since.");
    tour.run("INSERT INTO orders VALUES (5, 'oats')").await?;
    tour.show("ALTER TABLE orders UNSET MANAGED", MOVED).await?;
    tour.show(&format!("SELECT * FROM {by_path} ORDER BY id"), &["id", "item"]).await
}

struct Tour(SessionContext);

impl Tour {
    async fn run(&self, sql: &str) -> Result<()> {
        self.start(sql).await.map(drop)
    }

    /// Prints some columns of the result.
    async fn show(&self, sql: &str, columns: &[&str]) -> Result<()> {
        print(self.start(sql).await?.select_columns(columns)?).await
    }

    /// Prints the rows that say where a table is.
    async fn describe(&self, table: &str) -> Result<()> {
        let facts = self.start(&format!("DESCRIBE EXTENDED {table}")).await?;
        let wanted = col("col_name").in_list(vec![lit("Type"), lit("Location")], false);
        print(facts.filter(wanted)?.select_columns(&["col_name", "data_type"])?).await
    }

    async fn start(&self, sql: &str) -> Result<DataFrame> {
        println!("{sql};");
        Ok(self.0.lakeshift_sql(sql).await?)
    }
}

async fn print(frame: DataFrame) -> Result<()> {
    println!("{}", pretty_format_batches(&frame.collect().await?)?);
    Ok(())
}
