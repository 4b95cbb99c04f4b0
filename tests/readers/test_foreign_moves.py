"""A table's entry in a metastore follows its move, whatever happens at each request to that metastore."""

import itertools
import signal

import pytest

from binary import PATIENCE_SECONDS
from metastores import by_trino, hadoop
from readers import delta_rs, ids
from relay import HANG_UP


@pytest.fixture
def orders(store, metastore, prod):
    metastore.create("orders", by_trino(store.append(store.location("orders"), 1, 2)))
    return f"{prod}.orders"


def phases(lake):
    return [move["phase"] for move in lake.sql("SHOW MOVES")]


def at_alter(metastore, relay, number, action):
    """The first two of a move are its checks, and the third is the change."""
    alter = metastore.alter_request
    relay.reset()
    relay.before = lambda name: action() if name == alter and relay.requests.count(alter) >= number else None


def kill_at(lake, relay, statement, step):
    """Steps lie before each request, and between a change and its answer. Says whether that one was reached."""
    steps = itertools.count()

    def pass_or_kill(_):
        if next(steps) != step:
            return None
        process.kill()
        return HANG_UP

    relay.reset()
    relay.before = pass_or_kill
    relay.after = lambda name: None if name.lower().startswith("get") else pass_or_kill(name)
    process = lake.start(statement)
    status = process.wait(PATIENCE_SECONDS)
    relay.reset()
    assert status in (0, -signal.SIGKILL)
    return status != 0


@pytest.mark.parametrize("finish", ["rerun", "upkeep"])
@pytest.mark.parametrize("verb", ["SET", "UNSET"])
def test_a_move_that_is_killed_at_any_request_is_finished(lake, store, metastore, relay, prod, verb, finish):
    ends = set()
    for step in itertools.count():
        name, source = f"t{step}", store.append(store.location(f"t{step}"), 1, 2)
        metastore.create(name, by_trino(source))
        original, move = metastore.whole(name), f"ALTER TABLE {prod}.{name} {verb} MANAGED"
        if verb == "UNSET":
            lake.sql(f"ALTER TABLE {prod}.{name} SET MANAGED")
        if not kill_at(lake, relay, move, step):
            break
        if finish == "rerun":
            lake.sql(move)
        else:
            lake.maintain()

        # No statement of ours has come between, so the entry owes nothing to one.
        entry = metastore.entry(name)
        store.append(entry.root, 3)
        assert lake.ids(f"{prod}.{name}") == [1, 2, 3], step
        if entry.root == source:
            assert metastore.whole(name) == original, step
        else:
            assert (entry.table_type, entry.parameters["location"]) == ("EXTERNAL_TABLE", hadoop(entry.root))
        ends.add("moved" if (entry.root == source) == (verb == "UNSET") else "stayed")
    assert not {"FENCING", "REPOINTING"} & set(phases(lake))
    # Upkeep leaves a move that has no fence yet to its owner.
    assert ends == ({"moved"} if finish == "rerun" else {"moved", "stayed"})


@pytest.mark.parametrize("finish", ["rerun", "rerun for the schema", "upkeep"])
def test_a_metastore_that_fails_after_the_fence_leaves_the_move_repointing(
    lake, store, metastore, relay, prod, orders, finish
):
    at_alter(metastore, relay, 3, lambda: HANG_UP)
    assert "Run the statement again, or upkeep" in lake.refusal(f"ALTER TABLE {orders} SET MANAGED")
    lake.sql(f"INSERT INTO {orders} VALUES (3)")
    assert (phases(lake), metastore.entry("orders").root) == (["REPOINTING"], store.location("orders"))
    assert "TABLE_BUSY" in lake.refusal("DROP CATALOG prod")

    relay.reset()
    if finish == "upkeep":
        assert "REPOINT ENTRY" in [action["operation"] for action in lake.maintain()]
    else:
        lake.sql(f"ALTER {f'TABLE {orders}' if finish == 'rerun' else f'SCHEMA {prod}'} SET MANAGED")
    assert (phases(lake), delta_rs(store, metastore.entry("orders").root)) == (["DONE"], ids(1, 2, 3))


def test_a_rollback_of_a_move_that_was_never_repointed_leaves_the_entry_as_it_was(
    lake, metastore, relay, orders
):
    before = metastore.whole("orders")
    at_alter(metastore, relay, 3, lambda: HANG_UP)
    lake.refusal(f"ALTER TABLE {orders} SET MANAGED")
    relay.reset()
    lake.sql(f"ALTER TABLE {orders} UNSET MANAGED")
    assert (metastore.whole("orders"), phases(lake), lake.ids(orders)) == (before, ["DONE"] * 2, [1, 2])


def test_upkeep_keeps_the_files_of_the_old_location_until_the_entry_has_left_it(
    lake, store, metastore, relay, orders
):
    at_alter(metastore, relay, 3, metastore.denial)
    lake.refusal(f"ALTER TABLE {orders} SET MANAGED")
    lake.sql("ALTER METASTORE SET PROPERTIES (rollback_window = '0 days')")
    lake.maintain(fails=True)
    assert store.data_files(store.location("orders"))
    relay.reset()
    lake.maintain()
    assert not store.data_files(store.location("orders"))


def test_a_dry_run_changes_nothing_and_a_denied_alter_stops_a_move_before_the_fence(
    lake, store, metastore, relay, orders
):
    before, move = (metastore.whole("orders"), store.sizes(store.root)), f"ALTER TABLE {orders} SET MANAGED"
    assert lake.sql(f"{move} DRY RUN")[0]["blockers"] == []
    at_alter(metastore, relay, 1, metastore.denial)
    [blocker] = lake.faults(f"{move} DRY RUN")[0]["blockers"]
    for message in (blocker, lake.refusal(move)):
        assert "Permission denied" in message and "SET MANAGED COPY" in message
    assert (metastore.whole("orders"), store.sizes(store.root), phases(lake)) == (*before, [])
    assert lake.sql(f"{move} COPY")[0]["changed"]


def test_a_right_that_is_lost_during_the_copy_stops_the_move_before_the_fence(
    lake, store, metastore, relay, orders
):
    at_alter(metastore, relay, 2, metastore.denial)
    assert "Permission denied" in lake.refusal(f"ALTER TABLE {orders} SET MANAGED")
    store.append(store.location("orders"), 3)
    lake.sql(f"ALTER TABLE {orders} CANCEL MOVE")
    assert (lake.ids(orders), store.data_files(store.location("prod"))) == ([1, 2, 3], [])


def test_an_entry_that_is_replaced_after_the_fence_is_not_overwritten(lake, store, metastore, relay, orders):
    other = by_trino(store.append(store.location("other"), 9))

    def replace_once_fenced(_):
        is_fenced = "_delta_log/00000000000000000001.json" in store.sizes(store.location("orders"))
        if is_fenced and metastore.names() == ["orders"]:
            metastore.rename("orders", "renamed")
            metastore.create("orders", other)

    relay.before = replace_once_fenced
    [moved] = lake.sql(f"ALTER TABLE {orders} SET MANAGED")
    assert "no name leads to" in moved["message"]
    assert (metastore.entry("orders"), lake.ids(orders)) == (other, [9])
    assert delta_rs(store, moved["location"]) == ids(1, 2)


def test_an_entry_that_an_engine_writes_back_is_repointed_again(lake, store, metastore, orders):
    [moved] = lake.sql(f"ALTER TABLE {orders} SET MANAGED")
    metastore.drop("orders")
    metastore.create("orders", by_trino(store.location("orders")))
    assert (lake.ids(orders), phases(lake)) == ([1, 2], ["REPOINTING"])
    lake.maintain()
    assert (metastore.entry("orders").root, phases(lake)) == (moved["location"], ["DONE"])


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_an_entry_keeps_the_scheme_that_its_engines_know(lake, store, metastore, prod, tmp_path):
    source = store.append(store.location("orders"), 1).replace("s3:", "s3a:")
    metastore.create("orders", by_trino(source)._replace(location=hadoop(str(tmp_path / "placeholder"))))
    [moved] = lake.sql(f"ALTER TABLE {prod}.orders SET MANAGED")
    assert metastore.entry("orders").root == moved["location"].replace("s3:", "s3a:")
    lake.sql(f"ALTER TABLE {prod}.orders UNSET MANAGED")
    assert metastore.entry("orders").root == source


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_a_table_moves_to_a_store_that_the_metastore_cannot_open_and_back(
    lake, store, metastore, prod, tmp_path
):
    source = str(tmp_path / "orders")
    lake.sql(f"CREATE TABLE delta.`{source}` AS SELECT 1 AS id")
    metastore.create("orders", by_trino(source))
    before = metastore.whole("orders")
    lake.sql(f"ALTER TABLE {prod}.orders SET MANAGED")
    assert delta_rs(store, metastore.entry("orders").root) == ids(1)
    lake.sql(f"ALTER TABLE {prod}.orders UNSET MANAGED")
    assert metastore.whole("orders") == before
