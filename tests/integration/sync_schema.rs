//! `SYNC SCHEMA` among what real lakes hold, on a disk.

use std::os::unix::fs::symlink;

use lakeshift::ErrorClass::{FileNotFound, PermissionDenied};
use serde_json::json;

use crate::fixture::{HandMade, Sandbox, Session, amend, assert_mentions, disk};

const SYNC: &str = "SYNC SCHEMA default FROM '$DIR/lake'";

/// A table with one row, whose name is the table's path.
fn plant(sandbox: &Sandbox, path: &str) -> HandMade {
    let mut table = HandMade::at(sandbox.path(path));
    table.append("a.parquet", json!([[1, path]]));
    table
}

/// Checks that a dry run foretells the real one. Returns each row's name, status and location, and all the messages.
#[track_caller]
fn sync(sandbox: &Sandbox, session: &Session) -> (Vec<String>, String) {
    let names = sandbox.rows("SHOW TABLES");
    let foretold = session.rows(&format!("{SYNC} DRY RUN"));
    assert_eq!(sandbox.rows("SHOW TABLES"), names);
    let rows = session.rows(SYNC);
    assert_eq!(Vec::from_iter(foretold.iter().map(|row| row.replace("WOULD REGISTER", "REGISTERED"))), rows);
    let shorten =
        |row: &String| row.replace(sandbox.path("").to_str().unwrap(), "").replace("main.default.", "");
    let split =
        |row: String| row.rsplit_once('|').map(|(cells, text)| (cells.to_owned(), format!("{text}\n")));
    rows.iter().map(shorten).filter_map(split).unzip()
}

#[test]
fn tables_are_found_at_any_depth_but_not_in_tables_or_hidden_folders_and_none_is_changed() {
    let sandbox = Sandbox::new();
    let paths = [
        "a/b/c/deep",
        "env=prod/orders",
        "day=1",
        "outer",
        "outer/inner",
        "_lakeshift/set-aside/t",
        "o'; `é%41",
    ];
    paths.iter().for_each(|path| _ = plant(&sandbox, &format!("lake/{path}")));
    disk::write(&sandbox.path("lake/a/notes.txt"), "beside a table");
    std::fs::create_dir_all(sandbox.path("lake/empty/_delta_log")).unwrap();
    let before = disk::contents(&sandbox.path("lake"));
    assert_eq!(
        sync(&sandbox, &sandbox).0,
        [
            "deep|REGISTERED|lake/a/b/c/deep",
            "`day=1`|REGISTERED|lake/day=1",
            "orders|REGISTERED|lake/env=prod/orders",
            "`o';_``é%41`|REGISTERED|lake/o'; `é%41",
            "outer|REGISTERED|lake/outer",
        ]
    );
    assert_eq!(disk::contents(&sandbox.path("lake")), before);
    sandbox.assert_rows("orders", &["1|lake/env=prod/orders"]);
    assert_eq!(sandbox.rows("SELECT name FROM `o';_``é%41`"), ["lake/o'; `é%41"]);
}

#[test]
fn a_table_that_cannot_be_registered_fails_alone_and_keeps_its_name_from_a_namesake() {
    let sandbox = Sandbox::new();
    for path in ["lake/backup/orders", "lake/good", "lake/outer/inner", "lake/outer"] {
        plant(&sandbox, path);
    }
    sandbox.run("CREATE TABLE named USING DELTA LOCATION '$DIR/lake/outer/inner'");
    let commit = disk::log_file(&plant(&sandbox, "lake/orders").root, 0, "json");
    disk::write(&commit, "{ torn");
    HandMade::at(sandbox.path("lake/future")).legacy_protocol(9, 9).commit([]);
    disk::write(&sandbox.path("lake/unborn/_delta_log/.0.json.tmp"), "{}");
    let (rows, messages) = sync(&sandbox, &sandbox);
    assert_eq!(
        rows,
        [
            "orders|NAME CLASH|lake/backup/orders",
            "future|FAILED|lake/future",
            "good|REGISTERED|lake/good",
            "orders|FAILED|lake/orders",
            "outer|FAILED|lake/outer",
            "NULL|SKIPPED|lake/unborn",
        ]
    );
    for cause in ["00000000000000000000.json", "overlaps lake/outer/inner", "has no commit"] {
        assert_mentions(&messages, cause);
    }
    let exit =
        sandbox.shell(&["-c", &format!("SYNC SCHEMA default FROM '{}'", sandbox.path("lake").display())]);
    assert_eq!(exit.status, Some(1), "{exit:?}");
    assert_mentions(exit.stderr, "Name clashes and failures: 4");
}

#[test]
fn a_link_counts_only_if_it_leads_to_a_table_that_has_no_other_row() {
    let sandbox = Sandbox::new();
    for path in ["lake/orders", "disk/v2", "disk/more/unseen"] {
        plant(&sandbox, path);
    }
    let links = [
        ("alias", "lake/orders"),
        ("broken", "nowhere"),
        ("circle", "lake"),
        ("events", "disk/v2"),
        ("events_again", "disk/v2"),
        ("itself", "lake/itself"),
        ("more", "disk/more"),
    ];
    links
        .iter()
        .for_each(|(name, target)| symlink(sandbox.path(target), sandbox.path("lake").join(name)).unwrap());
    let (rows, messages) = sync(&sandbox, &sandbox);
    assert_eq!(
        rows,
        [
            "NULL|SKIPPED|lake/alias",
            "NULL|SKIPPED|lake/circle",
            "events|REGISTERED|disk/v2",
            "NULL|SKIPPED|lake/events_again",
            "NULL|SKIPPED|lake/more",
            "orders|REGISTERED|lake/orders",
        ]
    );
    assert_mentions(messages, "a link to disk/more");
    sandbox.assert_rows("events", &["1|disk/v2"]);
    assert_eq!(sync(&sandbox, &sandbox).0[2], "events|ALREADY REGISTERED|disk/v2");
}

#[test]
#[cfg(target_os = "linux")]
fn a_folder_that_no_path_can_name_is_reported() {
    use std::os::unix::ffi::OsStrExt;

    let sandbox = Sandbox::new();
    plant(&sandbox, "lake/orders");
    for name in [&b"new\nline"[..], b"latin\xe9"] {
        std::fs::create_dir(sandbox.path("lake").join(std::ffi::OsStr::from_bytes(name))).unwrap();
    }
    let (rows, messages) = sync(&sandbox, &sandbox);
    assert_eq!(rows, ["NULL|SKIPPED|lake", "NULL|SKIPPED|lake", "orders|REGISTERED|lake/orders"]);
    assert_mentions(messages, r#"the folder "new\nline""#);
}

#[test]
fn no_managed_folder_no_old_location_and_no_unfinished_copy_is_registered() {
    let sandbox = Sandbox::new();
    let other = sandbox.other_warehouse("lake/their_warehouse");
    sandbox.run("CREATE SCHEMA s MANAGED LOCATION '$DIR/lake/vault'");
    for (session, table) in [(&other, "theirs"), (&*sandbox, "s.ours")] {
        session.run(&format!("CREATE TABLE {table} LOCATION '$DIR/lake/{table}' AS SELECT 1 AS id"));
        session.run(&format!("ALTER TABLE {table} SET MANAGED"));
    }
    sandbox.run("CREATE TABLE s.dropped AS SELECT 1 AS id");
    sandbox.run("DROP TABLE s.dropped");
    plant(&sandbox, "lake/moving");
    sandbox.run("CREATE TABLE s.moving USING DELTA LOCATION '$DIR/lake/moving'");
    let check = || {
        let (rows, messages) = sync(&sandbox, &sandbox);
        let statuses = Vec::from_iter(rows.iter().map(|row| row.rsplit_once('|').unwrap().0));
        let known = Vec::from_iter(statuses.iter().copied().filter(|status| *status != "NULL|SKIPPED"));
        assert_eq!(known, ["main.s.moving|ALREADY REGISTERED", "main.s.ours|ALREADY REGISTERED"], "{rows:?}");
        for cause in
            ["old location of main.s.ours", "theirs has moved from here to", "managed folder of a dropped"]
        {
            assert_mentions(&messages, cause);
        }
    };
    sandbox.during_copy("ALTER TABLE s.moving SET MANAGED", check).unwrap();
    assert_eq!(sandbox.rows("SHOW TABLES"), [""; 0]);
    sandbox.run("UNDROP TABLE s.dropped");
}

#[test]
fn the_folder_of_an_interrupted_clone_is_left_to_its_rerun() {
    let sandbox = Sandbox::new();
    let source = plant(&sandbox, "source");
    let clone = "CREATE TABLE copy DEEP CLONE delta.`$DIR/source` LOCATION '$DIR/lake/half'";
    disk::without(&source.root.join("a.parquet"), || sandbox.fails(clone, FileNotFound));
    // As after a crash between the clone's commit and its name.
    disk::copy(&source.root, &sandbox.path("lake/half"));
    let (rows, messages) = sync(&sandbox, &sandbox);
    assert_eq!(rows, ["NULL|SKIPPED|lake/half"]);
    assert_mentions(messages, "run it again");
}

#[test]
fn the_files_that_a_registered_shallow_clone_reads_are_kept() {
    let sandbox = Sandbox::new();
    let source = plant(&sandbox, "lake/source");
    let add = disk::action(&source.root, 0, "add");
    let borrowed = json!({ "path": format!("file://{}/a.parquet", source.root.display()) });
    HandMade::at(sandbox.path("lake/clone")).commit([amend(&json!({ "add": add }), borrowed)]);
    sync(&sandbox, &sandbox);
    sandbox.allow_short_retention();
    sandbox.run("TRUNCATE TABLE source");
    sandbox.run("VACUUM source RETAIN 0 HOURS");
    sandbox.assert_rows("clone", &["1|lake/source"]);
}

#[test]
fn rivals_register_each_table_once_and_neither_fails() {
    let sandbox = Sandbox::new();
    (0..12).for_each(|index| _ = plant(&sandbox, &format!("lake/t{index}")));
    let sessions = [(); 3].map(|()| sandbox.connect(|builder| builder));
    let rows = std::thread::scope(|scope| {
        let rivals = sessions.each_ref().map(|session| scope.spawn(move || session.rows(SYNC)));
        rivals.map(|rival| rival.join().unwrap()).concat()
    });
    let count = |status| rows.iter().filter(|row| row.split('|').nth(1) == Some(status)).count();
    assert_eq!((count("REGISTERED"), count("ALREADY REGISTERED")), (12, 24), "{rows:?}");
}

#[test]
fn a_user_gets_no_table_and_no_name_that_a_grant_keeps_from_them() {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE SCHEMA hr MANAGED LOCATION '$DIR/lake/vault'");
    for table in ["pay", "reviews"] {
        sandbox
            .run(&format!("CREATE TABLE hr.{table} LOCATION '$DIR/lake/{}' AS SELECT 1 AS id", &table[..1]));
    }
    sandbox.run("ALTER TABLE hr.reviews SET MANAGED");
    sandbox.run("CREATE TABLE delta.`$DIR/lake/borrower` SHALLOW CLONE hr.pay");
    plant(&sandbox, "lake/free");
    sandbox.run("GRANT USE CATALOG ON CATALOG main TO ann");
    sandbox.run("GRANT USE SCHEMA, CREATE TABLE ON SCHEMA default TO ann");
    let ann = sandbox.connect(|builder| builder.user("ann"));
    let (rows, messages) = sync(&sandbox, &ann);
    assert_eq!(
        rows,
        [
            "borrower|FAILED|lake/borrower",
            "free|REGISTERED|lake/free",
            "NULL|ALREADY REGISTERED|lake/p",
            "NULL|SKIPPED|lake/r",
            "NULL|SKIPPED|lake/vault",
        ]
    );
    assert!(messages.contains("ann lacks") && !messages.contains("reviews"), "{messages}");
    assert_eq!(ann.rows("SELECT table_name, table_owner FROM information_schema.tables"), ["free|ann"]);
    assert_eq!(sync(&sandbox, &ann).0[1], "free|ALREADY REGISTERED|lake/free");
    sandbox.run("GRANT USE SCHEMA, SELECT ON SCHEMA hr TO ann");
    let (rows, messages) = sync(&sandbox, &ann);
    assert_eq!([&rows[0], &rows[3]], ["borrower|REGISTERED|lake/borrower", "NULL|SKIPPED|lake/r"]);
    assert_mentions(messages, "old location of main.hr.reviews");
    for folder in ["lake/vault", "lake/p/inside", "lake/r/inside", "warehouse/managed"] {
        ann.fails(&format!("SYNC SCHEMA default FROM '$DIR/{folder}' DRY RUN"), PermissionDenied);
    }
}
