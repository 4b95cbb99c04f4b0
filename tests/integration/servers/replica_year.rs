//! A catalog's replica in another account, through a year on a clock that the test moves.
//!
//! The servers keep their own time, so a table without in-commit timestamps looks old to each clean-up of its log. The
//! replica of `events` therefore has to skip ahead again and again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::TryStreamExt;
use lakeshift::datafusion::prelude::SessionContext;
use lakeshift::{ErrorClass, Result, SessionExt, Warehouse};
use lakeshift_core::clock::{DAY, Millis};
use lakeshift_core::storage::stores::Stores;
use lakeshift_core::storage::{FileInfo, Location, Storage};
use lakeshift_core::warehouse::{self, Options};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::Client;
use crate::fixture::{StoppedClock, block_on, lines, sorted};

const ROUND: Millis = 7 * DAY;
const ROUNDS: i64 = 53;
/// Nobody refreshes the replica in these rounds, which is longer than the source keeps its log.
const OUTAGE: std::ops::Range<i64> = 22..29;
const TABLES: [&str; 2] = ["sales.orders", "web.events"];
const REFRESH: &str = "CREATE OR REPLACE CATALOG standby DEEP CLONE prod WITH HISTORY COPY GRANTS";

struct Lake {
    client: Client,
    clock: Arc<StoppedClock>,
    storage: Arc<Storage>,
    warehouse: Warehouse,
    context: SessionContext,
}

impl Lake {
    fn open(client: Client) -> Self {
        let (clock, context) = (Arc::new(StoppedClock::default()), SessionContext::new());
        let root = Some(Location::from_path(client.folder.path()));
        let options = Options { root, clock: Some(clock.clone()), ..Options::default() };
        let mut core = block_on(warehouse::Warehouse::open(options)).unwrap();
        core.storage = Storage::new(Stores::with_environment(client.settings.clone()), Vec::new()).into();
        let (storage, warehouse) = (core.storage.clone(), Warehouse::from(core));
        block_on(context.install_lakeshift(warehouse.clone())).unwrap();
        Self { client, clock, storage, warehouse, context }
    }

    /// The rows of the last statement.
    fn attempt(&self, script: &str) -> Result<Vec<String>> {
        let run = async |sql| Ok(lines(&self.context.lakeshift_sql(sql).await?.collect().await?));
        script.split(';').try_fold(Vec::new(), |_, sql| block_on(run(sql)))
    }

    #[track_caller]
    fn run(&self, script: &str) -> Vec<String> {
        self.attempt(script).expect(script)
    }

    fn maintain(&self) {
        let actions = block_on(self.warehouse.maintain()).unwrap();
        assert!(actions.iter().all(|action| action.outcome.error().is_none()), "{actions:?}");
    }

    fn files(&self, folder: &str) -> Vec<FileInfo> {
        block_on(self.storage.list(&Location::parse(folder).unwrap(), "").try_collect()).unwrap()
    }

    #[track_caller]
    fn assert_ids(&self, relation: &str, ids: &BTreeSet<i64>) {
        assert_eq!(sorted(self.run(&format!("SELECT id FROM {relation}"))), sorted(ids), "{relation}");
    }

    fn statuses(&self) -> Vec<String> {
        self.run("SELECT DISTINCT status FROM system.storage.replicas WHERE replica_name LIKE 'standby.%'")
    }
}

#[test]
fn a_catalogs_replica_lasts_a_year_in_bounded_storage_and_fails_over_and_back() {
    let Some(lake) = Client::with_two_accounts().map(Lake::open) else { return };
    let Client { first, second, .. } = &lake.client;
    lake.run(&format!(
        "CREATE STORAGE CREDENTIAL dr OPTIONS (env_prefix 'DR_');
         CREATE EXTERNAL LOCATION backup URL 's3://backup' WITH (STORAGE CREDENTIAL dr);
         CREATE CATALOG prod MANAGED LOCATION '{first}'; CREATE CATALOG standby MANAGED LOCATION '{second}';
         ALTER CATALOG prod ENABLE PREDICTIVE OPTIMIZATION; CREATE SCHEMA prod.sales; CREATE SCHEMA prod.web;
         CREATE TABLE prod.sales.orders (id BIGINT) TBLPROPERTIES ('delta.checkpointInterval' = '5',
           'delta.enableInCommitTimestamps' = 'true', 'delta.enableChangeDataFeed' = 'true');
         CREATE TABLE prod.web.events (id BIGINT) TBLPROPERTIES ('delta.checkpointInterval' = '5',
           'delta.enableDeletionVectors' = 'true');
         CREATE VIEW prod.web.both AS SELECT id FROM prod.sales.orders INTERSECT SELECT id FROM prod.web.events"
    ));

    let (mut chance, mut ids) = (StdRng::seed_from_u64(15), BTreeSet::new());
    let (mut sizes, mut first_files) = (BTreeMap::new(), Vec::new());
    for round in 0..ROUNDS {
        let (from, erased) = (round * 4, (round * 4 - chance.random_range(4..12)).max(0));
        ids.extend(from..from + 4);
        ids.retain(|id| *id > erased);
        for table in TABLES {
            lake.run(&format!("INSERT INTO prod.{table} SELECT id FROM range({from}, {from} + 4); DELETE FROM prod.{table} WHERE id <= {erased}"));
        }
        if OUTAGE.contains(&round) {
            assert_eq!(lake.statuses(), ["BEHIND"]);
        } else {
            lake.run(REFRESH);
            lake.assert_ids("standby.web.both", &ids);
        }
        lake.clock.pass(ROUND);
        lake.maintain();
        let files = lake.files(second);
        sizes.insert(round, (files.len(), files.iter().map(|file| file.size).sum::<u64>()));
        if round == 3 {
            first_files.extend(
                files.into_iter().map(|file| file.location).filter(|file| file.name().ends_with(".parquet")),
            );
        }
    }
    lake.run(REFRESH);
    assert_eq!(lake.statuses(), ["CURRENT"]);
    let most = |rounds: std::ops::Range<i64>| {
        sizes.range(rounds).fold((0, 0), |most, (_, size)| (size.0.max(most.0), size.1.max(most.1)))
    };
    let (spring, winter) = (most(8..22), most(39..ROUNDS));
    assert!(winter.0 * 4 <= spring.0 * 5 && winter.1 * 4 <= spring.1 * 5, "{sizes:?}");
    assert!(
        !first_files.is_empty()
            && lake.files(second).iter().all(|file| !first_files.contains(&file.location))
    );

    // Production takes one more row and goes down. The replica takes over, and gets rows of its own.
    lake.run("INSERT INTO prod.sales.orders VALUES (1000)");
    ids.insert(2000);
    for table in TABLES {
        lake.run(&format!("INSERT INTO standby.{table} VALUES (2000)"));
        lake.assert_ids(&format!("standby.{table}"), &ids);
    }
    assert_eq!(lake.attempt(REFRESH).unwrap_err().class(), ErrorClass::ReplicaDiverged);
    assert_eq!(lake.statuses(), ["DIVERGED"]);

    lake.clock.pass(ROUND);
    let result = lake.run("CREATE OR REPLACE CATALOG prod DEEP CLONE standby WITH HISTORY FORCE");
    let set_aside =
        result.iter().filter_map(|row| row.split_once("can be read at delta.`")?.1.split('`').next());
    let [set_aside] = Vec::from_iter(set_aside).try_into().unwrap();
    lake.assert_ids("prod.web.both", &ids);
    lake.run(&format!("INSERT INTO prod.sales.orders SELECT * FROM delta.`{set_aside}` EXCEPT SELECT * FROM prod.sales.orders"));
    lake.run(REFRESH);
    assert_eq!(lake.statuses(), ["CURRENT"]);
    for catalog in ["prod", "standby"] {
        lake.assert_ids(&format!("{catalog}.web.events"), &ids);
        lake.assert_ids(&format!("{catalog}.sales.orders"), &ids.iter().copied().chain([1000]).collect());
    }
}
