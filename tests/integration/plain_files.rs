//! CSV and JSON files as people save them give their own values, or an error that names the cause and the option.

use lakeshift::ErrorClass::{InvalidFiles, LocationOverlap, NonEmptyLocation, PermissionDenied};

use crate::fixture::{Sandbox, assert_mentions, disk, sorted};

const ROWS: [&str; 2] = ["1|tea|1.5", "2|rice|20.0"];

fn with_files(files: &[(&str, &[u8])]) -> Sandbox {
    let sandbox = Sandbox::new();
    files.iter().for_each(|(name, bytes)| disk::write(&sandbox.path("in").join(name), bytes));
    sandbox
}

fn load(sandbox: &Sandbox, columns: &str, options: &str) -> lakeshift::Result<Vec<String>> {
    let options = if options.is_empty() { String::new() } else { format!("OPTIONS ({options})") };
    sandbox.try_rows(&format!(
        "CREATE OR REPLACE EXTERNAL TABLE raw {columns} STORED AS CSV LOCATION '$DIR/in/' {options}"
    ))?;
    sandbox.try_rows("SELECT * FROM raw").map(sorted)
}

fn types(sandbox: &Sandbox, relation: &str) -> String {
    sandbox.run(&format!("CREATE OR REPLACE TABLE typed AS SELECT * FROM {relation}"));
    sandbox.rows("SELECT data_type FROM (DESCRIBE TABLE typed)").join(" ")
}

#[test]
fn a_file_as_a_spreadsheet_saves_it_gives_the_rows_of_a_clean_one() {
    for text in [
        "id,item,price\n1,tea,1.5\n2,rice,20",
        "\u{feff}id,item,price\r\n1,tea,1.5\r\n2,rice,20\r\n\r\n",
        "\"id\", item ,price\r\"1\",\"tea\",1.5\r2,rice,20\r",
    ] {
        let sandbox = with_files(&[("a.csv", text.as_bytes())]);
        assert_eq!(sorted(sandbox.rows("SELECT id, item, price FROM csv.`$DIR/in/a.csv`")), ROWS, "{text:?}");
    }
}

#[test]
fn each_other_dialect_is_refused_with_the_option_that_reads_it() {
    const COMMA: &str = "'format.decimal_separator' ','";
    for (text, columns, options) in [
        ("id;item;price\n1;tea;1.5\n2;rice;20\n", "", &["'format.delimiter' ';'"][..]),
        ("id\titem\tprice\n1\ttea\t1.5\n2\trice\t20\n", "", &["'format.delimiter' '\\t'"]),
        ("id;item;price\n1;tea;1,5\n2;rice;20\n", "", &["'format.delimiter' ';'", COMMA]),
        ("id,item,price\n1,tea,\"1,5\"\n2,rice,20\n", "(id INT, item VARCHAR, price DOUBLE)", &[COMMA]),
        ("Prices\nid,item,price\n1,tea,1.5\n2,rice,20\n", "", &["'format.skip_rows' '1'"]),
        ("Prices,,\nid,item,price\n1,tea,1.5\n2,rice,20\n", "", &["'format.skip_rows' '1'"]),
        ("1,tea,1.5\n2,rice,20\n", "(id INT, item VARCHAR, price DOUBLE)", &["'format.has_header' 'false'"]),
        (
            "a,b,c\n1,tea,1.5\n2,rice,20\n",
            "(id INT, item VARCHAR, price DOUBLE)",
            &["'format.has_header' 'true'"],
        ),
        ("id,item,2024\n1,tea,1.5\n2,rice,20\n", "", &["'format.has_header' 'true'"]),
    ] {
        let sandbox = with_files(&[("a.csv", text.as_bytes())]);
        for (count, option) in options.iter().enumerate() {
            let error = load(&sandbox, columns, &options[..count].join(", ")).unwrap_err();
            assert_eq!(error.class(), InvalidFiles, "{text:?}: {error}");
            assert_mentions(
                &error,
                if option.contains("has_header") { "'format.has_header'" } else { option },
            );
        }
        assert_eq!(load(&sandbox, columns, &options.join(", ")).unwrap(), ROWS, "{text:?}");
    }
}

#[test]
fn what_no_option_can_read_is_named() {
    for (bytes, cause) in [
        (&b"id,item\n1,caf\xe9\n"[..], "not UTF-8"),
        (b"\xff\xfei\0d\0\n\x001\0\n\0", "not UTF-8"),
        (b"id,price\n1,1,5\n", "line 2"),
        (b"id,ID\n1,2\n", "ID twice"),
        (b"", "are empty"),
    ] {
        assert_mentions(load(&with_files(&[("a.csv", bytes)]), "", "").unwrap_err(), cause);
    }
}

#[test]
fn every_file_of_a_folder_counts_and_is_read_by_its_own_heading() {
    let sandbox = with_files(&[
        ("day=1/a.csv", b"debit,credit\n1,100\n"),
        ("day=2/more/B.CSV", b"Credit,Debit\n200,2\n"),
        ("day=2/empty.csv", b""),
        ("_SUCCESS", b"done"),
        ("day=2/c.csv._COPYING_", b"debit,credit\n9,9"),
        ("day=2/c.csv.crc", b"crc"),
    ]);
    sandbox.run("COPY (SELECT 3 AS debit, 300 AS credit) TO '$DIR/in/day=3/c.csv.gz' STORED AS CSV OPTIONS ('format.compression' 'gzip')");
    assert_eq!(load(&sandbox, "", "").unwrap(), ["1|100|1", "2|200|2", "3|300|3"]);
    assert_eq!(load(&sandbox, "(credit INT)", "").unwrap(), ["100", "200", "300"]);
    assert_eq!(sandbox.rows("SELECT count(*) FROM csv.`$DIR/in/*.csv`"), ["1"]);
    disk::write(&sandbox.path("in/day=4/notes.txt"), "Sent on Monday\n");
    assert_mentions(load(&sandbox, "", "").unwrap_err(), "notes.txt has the columns (Sent on Monday)");
}

#[test]
fn a_type_is_inferred_from_all_rows_and_changes_no_value() {
    let rows = "7,7,7,2024-01-01,true,\n".repeat(10_000);
    let text =
        format!("zip,n,big,at,ok,none\n{rows}01234,0.5,12345678901234567890,2024-01-01 10:00:00,FALSE,\n");
    let sandbox = with_files(&[("a.csv", text.as_bytes())]);
    sandbox.run("SET TIME ZONE 'Europe/Berlin'");
    assert_eq!(types(&sandbox, "csv.`$DIR/in`"), "string double string timestamp boolean string");
    assert_eq!(
        sandbox.rows("SELECT zip, big, CAST(at AS STRING) FROM typed WHERE NOT ok"),
        ["01234|12345678901234567890|2024-01-01 10:00:00"]
    );
}

#[test]
fn a_value_that_arrives_after_the_type_was_inferred_is_not_changed_either() {
    let sandbox = with_files(&[("a.csv", b"zip\n12345\n")]);
    load(&sandbox, "", "").unwrap();
    disk::write(&sandbox.path("in/b.csv"), "zip\n01234\n");
    assert_mentions(sandbox.fails("SELECT * FROM raw", InvalidFiles), "b.csv has \"01234\"");
}

#[test]
fn a_mistyped_or_emptied_folder_overwrites_nothing() {
    let sandbox = with_files(&[("a.csv", b"id\n1\n")]);
    load(&sandbox, "(id INT)", "").unwrap();
    sandbox.run("CREATE TABLE t AS SELECT * FROM raw");
    std::fs::remove_dir_all(sandbox.path("in")).unwrap();
    for source in ["raw", "csv.`$DIR/in/`", "json.`$DIR/in`"] {
        sandbox.fails(&format!("INSERT OVERWRITE t SELECT * FROM {source}"), InvalidFiles);
    }
    for format in ["CSV", "JSON", "PARQUET"] {
        sandbox.fails(
            &format!("CREATE EXTERNAL TABLE typo (id INT) STORED AS {format} LOCATION '$DIR/typo/'"),
            InvalidFiles,
        );
    }
    sandbox.assert_rows("t", &["1"]);
}

#[test]
fn json_loses_no_late_key_and_no_file() {
    let text = format!("{}{{\"id\": 2, \"late\": \"x\"}}\n", "{\"id\": 1}\n".repeat(2000));
    let sandbox = with_files(&[("a.json", text.as_bytes())]);
    assert_eq!(sandbox.rows("SELECT count(*), max(late) FROM json.`$DIR/in`"), ["2001|x"]);
    disk::write(&sandbox.path("in/b.jsonl"), "{\"id\": 3}\n");
    assert_mentions(
        sandbox.fails("SELECT * FROM json.`$DIR/in`", InvalidFiles),
        "b.jsonl would be passed over",
    );
    assert_eq!(sandbox.rows("SELECT count(*) FROM json.`$DIR/in/*`"), ["2002"]);
    sandbox.run("CREATE EXTERNAL TABLE e STORED AS JSON LOCATION '$DIR/in/*'");
    disk::write(&sandbox.path("in/c.json"), "{\"id\": 4}\n");
    assert_eq!(sandbox.rows("SELECT count(*) FROM e"), ["2003"]);
}

#[test]
fn a_second_copy_into_a_folder_has_to_say_that_it_appends() {
    let sandbox = Sandbox::new();
    let copy = "COPY (SELECT * FROM VALUES (1, 5), (2, NULL) AS t(id, n)) TO '$DIR/out/' STORED AS PARQUET PARTITIONED BY (n)";
    sandbox.run(copy);
    sandbox.fails(copy, NonEmptyLocation);
    assert_eq!(sorted(sandbox.rows("SELECT * FROM parquet.`$DIR/out`")), ["1|5", "2|NULL"]);
    sandbox.run(&format!("{copy} OPTIONS ('append' 'true')"));
    assert_eq!(sandbox.rows("SELECT count(*) FROM parquet.`$DIR/out`"), ["4"]);
}

#[test]
fn a_path_in_a_query_takes_the_rights_of_the_table_that_it_lies_in() {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t LOCATION '$DIR/t' AS SELECT 1 AS id");
    let (ann, file) =
        (sandbox.connect(|builder| builder.user("ann")), disk::data_files(&sandbox.path("t")).remove(0));
    for source in [
        format!("parquet.`$DIR/t/{file}`"),
        "json.`$DIR/t/_delta_log`".into(),
        "csv.`$DIR/*/_delta_log/*`".into(),
    ] {
        ann.fails(&format!("SELECT * FROM {source}"), PermissionDenied);
    }
    assert_eq!(sandbox.rows(&format!("SELECT * FROM parquet.`$DIR/t/{file}`")), ["1"]);
}

#[test]
fn a_copy_that_fails_leaves_the_old_file_and_no_new_one() {
    let sandbox = with_files(&[("a.csv", b"id\n7\n")]);
    // The second writes more than one part of an upload before it fails.
    for (rows, width) in [(3, 1), (30_000, 1000)] {
        let query = format!(
            "SELECT repeat('x', {width}) AS text, 1 / (id - {rows} + 1) AS n, id % 2 AS p FROM range({rows})"
        );
        for target in ["'$DIR/in/a.csv'", "'$DIR/in/new/' STORED AS JSON PARTITIONED BY (p)"] {
            assert_mentions(sandbox.try_rows(&format!("COPY ({query}) TO {target}")).unwrap_err(), "zero");
            assert_eq!(sandbox.rows("SELECT * FROM csv.`$DIR/in`"), ["7"]);
        }
    }
    sandbox.run("COPY (SELECT repeat('x', 1000) AS text FROM range(30000)) TO '$DIR/in/a.csv'");
    assert_eq!(sandbox.rows("SELECT count(*) FROM csv.`$DIR/in`"), ["30000"]);
}

#[test]
fn what_copy_wrote_reads_back() {
    let sandbox = Sandbox::new();
    sandbox.run("COPY (SELECT 1 AS id) TO '$DIR/a.csv.gz'");
    assert_eq!(sandbox.rows("SELECT * FROM csv.`$DIR/a.csv.gz`"), ["1"]);
    sandbox.run("COPY (SELECT * FROM VALUES (1, 5, 'NULL'), (2, NULL, NULL) AS t(id, n, s)) TO '$DIR/out/' STORED AS CSV PARTITIONED BY (n, s)");
    assert_eq!(
        sorted(sandbox.rows("SELECT id, n IS NULL, s IS NULL FROM csv.`$DIR/out`")),
        ["1|false|false", "2|true|true"]
    );
}

#[test]
fn copy_replaces_no_file_that_a_clone_reads() {
    let sandbox = Sandbox::new();
    sandbox.run("COPY (SELECT 1 AS id) TO '$DIR/in/a.parquet'");
    sandbox.run("CREATE TABLE c SHALLOW CLONE parquet.`$DIR/in`");
    sandbox.fails("COPY (SELECT 2 AS id) TO '$DIR/in/a.parquet'", LocationOverlap);
    sandbox.run("COPY (SELECT 2 AS id) TO '$DIR/in/b.parquet'");
    assert_eq!(sandbox.rows("SELECT * FROM c"), ["1"]);
}

#[test]
fn a_stray_quote_swallows_no_row() {
    for (text, fault) in [
        ("a,b\n1,\"x\n2,y\n", "has no closing quote"),
        ("a,b\n1,\"x\n2,y\n3,\"z\"\n", "has text after"),
        ("a,b\n1,\"say \\\"hi\\\"\"\n", "has text after"),
    ] {
        let error = load(&with_files(&[("a.csv", text.as_bytes())]), "", "").unwrap_err().to_string();
        assert!(error.contains("line 2") && error.contains(fault), "{error}");
    }
    let sandbox =
        with_files(&[("a.csv", "\u{feff}\"a\",b\r\n6\" nail,\"x\"\"\ny\"\r\n\"\",\"\\\"\"".as_bytes())]);
    assert_eq!(load(&sandbox, "", "'format.escape' '\\\\'").unwrap(), ["6\" nail|x\"\ny", "NULL|\""]);
}

#[test]
fn a_wildcard_takes_what_it_matches_at_any_depth() {
    let files = [("r1.csv", "n\n1"), ("r[1].csv", "n\n2"), ("2024/b.csv", "n\n4"), ("2024/01/c.csv", "n\n8")];
    let sandbox = with_files(&files.map(|(name, text)| (name, text.as_bytes())));
    for (path, sum) in [
        ("**/*.csv", "15"),
        ("*.csv", "3"),
        ("*/*.csv", "4"),
        ("20*", "12"),
        ("r[1].csv", "2"),
        ("r[12].csv", "1"),
    ] {
        assert_eq!(sandbox.rows(&format!("SELECT sum(n) FROM csv.`$DIR/in/{path}`")), [sum], "{path}");
    }
}

#[test]
fn a_declared_type_cuts_no_value_and_no_folder_is_overlooked() {
    let sandbox =
        with_files(&[("a.csv", b"x,d,s\n1.239,2024-01-01 10:00:00,NAME\n1.200,2024-01-01 00:00:00,NA\n")]);
    assert_mentions(load(&sandbox, "(x DECIMAL(5, 2))", "").unwrap_err(), "1.239");
    assert_mentions(load(&sandbox, "(d DATE)", "").unwrap_err(), "10:00:00");
    assert_eq!(
        load(&sandbox, "(x DECIMAL(5, 3), s VARCHAR)", "'format.null_regex' 'NA'").unwrap(),
        ["1.200|NULL", "1.239|NAME"]
    );
    disk::write(&sandbox.path("in/z=1/a.csv"), "x,d,s\n");
    assert_mentions(load(&sandbox, "", "").unwrap_err(), "no folder z=");
}

#[test]
fn json_is_read_in_any_case_and_without_hidden_files() {
    let sandbox = with_files(&[("a.json", br#"{"Name": "x", "userId": 1}"#)]);
    sandbox.run("CREATE EXTERNAL TABLE e (Name VARCHAR, userid INT) STORED AS JSON LOCATION '$DIR/in/'");
    assert_eq!(sandbox.rows("SELECT name, userid FROM e"), ["x|1"]);
    disk::write(&sandbox.path("in/.a.json"), r#"{"Name": "x"}"#);
    assert_mentions(sandbox.fails("SELECT * FROM json.`$DIR/in`", InvalidFiles), "hidden file");
    disk::write(&sandbox.path("list.json"), "[1, 2]");
    assert_mentions(sandbox.fails("SELECT * FROM json.`$DIR/list.json`", InvalidFiles), "one object");
}
