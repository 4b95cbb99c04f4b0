//! Runs each page's `sql` blocks, in their order. A block of grammar is marked `sql syntax`, and one that needs a
//! metastore `sql metastore`. Neither is run.

use std::path::Path;

use lakeshift::Script;

use crate::fixture::{Sandbox, disk};

/// What the pages take for granted: two Delta tables by path, a CSV file and a schema.
fn world() -> Sandbox {
    let sandbox = Sandbox::new();
    for path in ["data/orders", "s3/old/orders"] {
        sandbox.run(&format!("CREATE TABLE delta.`$DIR/{path}` (id INT, item STRING) AS VALUES (1, 'tea'), (2, 'rice'), (3, 'salt')"));
    }
    disk::write(&sandbox.path("data/orders.csv"), "id,item\n1,tea\n");
    sandbox.run("CREATE SCHEMA sales");
    sandbox
}

#[test]
fn the_sql_of_every_page_runs() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut pages = disk::contents(&root.join("docs"));
    pages.insert("README.md".into(), std::fs::read(root.join("README.md")).unwrap());
    let mut with_sql = Vec::new();
    for (name, text) in pages {
        let text = String::from_utf8(text).unwrap();
        let blocks: Vec<_> =
            text.split("```sql\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
        if blocks.is_empty() {
            continue;
        }
        let sandbox = world();
        for statement in blocks.iter().flat_map(|block| Script::split(block).all().collect::<Vec<_>>()) {
            // Folders stand in for buckets. An external location needs a real URL, and makes no request.
            let is_for_bucket = statement.contains("EXTERNAL LOCATION");
            let statement =
                if is_for_bucket { statement.replace("s3://", "s3a://") } else { statement.into() };
            let statement = statement.replace("/data/", "$DIR/data/").replace("s3://", "$DIR/s3/");
            let rows =
                sandbox.try_rows(&statement).unwrap_or_else(|error| panic!("{name}: {statement}\n{error}"));
            assert!(!rows.iter().any(|row| row.contains("SQLSTATE")), "{name}: {statement}\n{rows:?}");
        }
        with_sql.push(name);
    }
    for page in [
        "README.md",
        "guides/migrate.md",
        "guides/pull-request.md",
        "guides/replica.md",
        "guides/test-environment.md",
    ] {
        assert!(with_sql.contains(&page.to_owned()), "{page}");
    }
}
