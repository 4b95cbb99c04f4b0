//! Statements under a memory limit that their rows exceed.

use lakeshift::{ErrorClass, limited_session};

use crate::fixture::{Sandbox, Session, assert_mentions};

/// `a` and `b` each have 80 MB of text, and share half of their ids.
fn tight(sandbox: &Sandbox) -> Session {
    for (name, first) in [("a", 0), ("b", 40_000)] {
        let rows = format!("SELECT id + {first} AS id, repeat('{name}', 1000) AS text FROM range(80000)");
        sandbox.run(&format!("CREATE TABLE {name} AS {rows}"));
    }
    sandbox.install_into(limited_session(Some("96MB")).unwrap())
}

#[test]
fn a_join_and_a_merge_that_outgrow_the_limit_sort_their_rows() {
    let sandbox = Sandbox::new();
    let session = tight(&sandbox);
    let joined = "SELECT count(*), count(a.text), count(b.text) FROM a FULL JOIN b USING (id)";
    assert_eq!(session.rows(joined), ["120000|80000|80000"]);
    let merge = "MERGE INTO a USING b ON a.id = b.id WHEN MATCHED AND b.id % 2 = 0 THEN DELETE \
                 WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *";
    assert_eq!(session.rows(merge), ["80000|20000|20000|40000"]);
    let totals = "SELECT left(text, 1), count(*), min(id), max(id) FROM a GROUP BY 1 ORDER BY 1";
    assert_eq!(session.rows(totals), ["a|40000|0|39999", "b|60000|40001|119999"]);
}

#[test]
fn what_cannot_spill_fails_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let session = tight(&sandbox);
    let list = "SELECT size(collect_list(text)), 'x' FROM (SELECT text FROM a UNION ALL SELECT text FROM b)";
    assert_mentions(
        session.fails(&format!("INSERT OVERWRITE a {list}"), ErrorClass::LimitExceeded),
        "Raise the memory limit",
    );
    assert_eq!(session.rows("SELECT count(*) FROM a"), ["80000"]);
}

#[test]
fn a_limit_that_is_no_size_or_too_low_is_refused() {
    for (limit, cause) in [("lots", "no memory limit"), ("-1GB", "no memory limit"), ("1000", "too low")] {
        assert_mentions(limited_session(Some(limit)).err().unwrap(), cause);
    }
    assert_eq!(
        Sandbox::new()
            .shell(&["--memory-limit", "1.5 gib", "--format", "csv", "-c", "SELECT 1 AS a"])
            .success(),
        "a\n1\n"
    );
}
