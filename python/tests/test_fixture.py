"""The fixture `shallow_clone`, in a pytest of its own."""

TESTS = """
def test_that_fails(shallow_clone):
    lake = shallow_clone("`my-lab`.`a-b`")
    lake.sql("DELETE FROM `t-1`")
    assert lake.sql("SELECT * FROM v").rows() == []
    lake.sql("ALTER TABLE `t-1` RENAME TO other")
    lake.clone("other", "third", shallow=True)
    lake.close()
    raise ZeroDivisionError

def test_gets_a_fresh_clone(shallow_clone):
    assert shallow_clone("`my-lab`.`a-b`").sql("SELECT * FROM v").rows() == [{"id": 1}]
"""


def test_the_clone_goes_with_its_holds_also_after_a_failure(lake, pytester, monkeypatch, tmp_path):
    for statement in (
        "CREATE CATALOG `my-lab`",
        "CREATE SCHEMA `my-lab`.`a-b`",
        "USE `my-lab`.`a-b`",
        "CREATE TABLE `t-1` AS SELECT 1 AS id",
        "CREATE VIEW v AS SELECT * FROM `t-1`",
    ):
        lake.sql(statement)
    schemas = lake.sql("SHOW SCHEMAS").rows()
    monkeypatch.setenv("LAKESHIFT_WAREHOUSE", str(tmp_path / "lake"))
    pytester.makepyfile(TESTS)
    outcome = pytester.runpytest_subprocess()
    outcome.assert_outcomes(passed=1, failed=1, warnings=0)
    outcome.stdout.fnmatch_lines(["E*ZeroDivisionError"])
    assert lake.sql("SHOW SCHEMAS").rows() == schemas
    assert lake.sql("SHOW CLONES OF `t-1`").rows() == []
    assert lake.sql("SELECT * FROM v").rows() == [{"id": 1}]
