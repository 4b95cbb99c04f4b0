//! The main table as a foreign one: a move is killed at each of its calls, those to the metastore among them.

use std::sync::{Arc, Mutex};

use lakeshift_core::catalog::ConnectionEntry;
use lakeshift_core::clock::SECOND;
use lakeshift_core::delta::Direction::{self, ToExternal, ToManaged};
use lakeshift_core::error::{ErrorClass, Result};
use lakeshift_core::foreign::{Change, Connection, Entry, Metastore};
use lakeshift_core::operations::moves::MoveRequest;
use lakeshift_core::storage::{Credential, Location};

use super::audit::audit;
use super::cleanups::maintain;
use super::link::{Call, Cue, Fault, Link};
use super::model::Effect;
use super::operations::{append, full_name, plan};
use super::process::Process;
use super::scenario::{MAIN, found_table};
use super::stories::tell;
use super::world::{World, sleep};

/// It has one entry, and versions that as Glue does.
#[derive(Debug)]
struct Simulated {
    link: Arc<Link>,
    entry: Arc<Mutex<(u64, Entry)>>,
}

impl Simulated {
    async fn call<T: Send + 'static>(
        &self,
        call: Call,
        what: &str,
        effect: impl FnOnce(&mut (u64, Entry)) -> T + Send + 'static,
    ) -> Result<T> {
        let entry = self.entry.clone();
        let answer = self
            .link
            .call(call, format!("metastore {what}"), move |_, _| effect(&mut entry.lock().unwrap()))
            .await;
        answer.ok_or_else(|| ErrorClass::ForeignCatalog.error("The metastore did not answer."))
    }

    fn entry(&self) -> Entry {
        self.entry.lock().unwrap().1.clone()
    }
}

#[async_trait::async_trait]
impl Metastore for Simulated {
    async fn table(&self, _: &str, _: &str) -> Result<Option<Entry>> {
        self.call(Call::Read, "get", |stored| Some(stored.1.clone())).await
    }

    async fn alter(&self, _: &str, _: &str, change: Change<'_>) -> Result<()> {
        loop {
            let (version, mut entry) = self.call(Call::Read, "get", |stored| stored.clone()).await?;
            let store = change(&mut entry)?.then_some(move |stored: &mut (u64, Entry)| {
                (stored.0 == version).then(|| *stored = (version + 1, entry))
            });
            let Some(store) = store else { return Ok(()) };
            if self.call(Call::Decisive, "alter", store).await?.is_some() {
                return Ok(());
            }
        }
    }

    async fn check_may_alter(&self, _: &str, _: &str) -> Result<()> {
        self.call(Call::Read, "check", |_| ()).await
    }

    async fn schemas(&self) -> Result<Vec<String>> {
        unreachable!("a move lists nothing")
    }

    async fn tables(&self, _: &str) -> Result<Vec<Entry>> {
        unreachable!("a move lists nothing")
    }

    async fn partitions(&self, _: &str, _: &str) -> Result<Vec<(Vec<String>, String)>> {
        unreachable!("a move lists nothing")
    }

    async fn create(&self, _: &str, _: &Entry) -> Result<bool> {
        unreachable!("a move keeps the entry")
    }

    async fn drop_table(&self, _: &str, _: &str) -> Result<()> {
        unreachable!("a move keeps the entry")
    }
}

/// The model knows only the catalog `main`, so that is made a foreign one, as no statement could.
async fn found_foreign_table(world: &Arc<World>) -> (Process, Arc<Simulated>) {
    let process = found_table(world).await;
    let (warehouse, connection) = (&process.warehouse, Connection::HiveMetastore { servers: Vec::new() });
    let mut entry = Entry::delta(MAIN, &open_location(&process).unwrap(), "spark").unwrap();
    entry.table_type = "MANAGED_TABLE".into();
    entry.parameters.remove("EXTERNAL");
    let metastore = Arc::new(Simulated { link: process.link.clone(), entry: Arc::new((0, entry).into()) });
    warehouse
        .metastores
        .lock()
        .unwrap()
        .insert((connection.clone(), Credential::default()), metastore.clone());
    let set_up = async {
        let entry = ConnectionEntry {
            name: "hive".into(),
            connection,
            comment: None,
            owner: "admin".into(),
            created_at: 0,
        };
        warehouse.catalog.create_connection(&entry).await?;
        let mut session = warehouse.catalog.database.write().await?;
        session.execute(sqlx::query("INSERT INTO foreign_catalogs VALUES ('main', 'hive')")).await?;
        session.commit().await
    };
    process.link.unobserved(set_up).await.unwrap();
    (process, metastore)
}

fn open_location(process: &Process) -> Option<Location> {
    process.state().model.table(MAIN).open_location()
}

async fn move_table(process: &Process, direction: Direction) -> Result<()> {
    process.declare(MAIN, Effect::Move);
    let request = MoveRequest {
        table: plan(process, MAIN).await?,
        direction,
        truncates_uniform: false,
        force: false,
        copies: false,
    };
    process.warehouse.move_table(&request).await.map(drop)
}

/// What any statement does first. It must never take a move for another table.
async fn look_by_name(process: &Process) {
    let before = plan(process, MAIN).await.unwrap().id;
    process.link.unobserved(process.warehouse.mirror_table(&full_name(MAIN))).await.unwrap();
    assert_eq!(plan(process, MAIN).await.unwrap().id, before);
}

async fn last_phase(process: &Process) -> Option<&'static str> {
    process.link.unobserved(process.warehouse.moves()).await.unwrap().first().map(|status| status.phase)
}

fn kill_at_every_call(direction: Direction, by_upkeep: bool) {
    for call in 0.. {
        let mut was_reached = false;
        tell(async |world| {
            let (process, metastore) = &found_foreign_table(world).await;
            let original = metastore.entry();
            if direction == ToExternal {
                process.must("set managed", move_table(process, ToManaged)).await;
            }
            process.link.plan(Some((Cue::Number(call), Fault::CrashBefore)));
            process.run("killed", move_table(process, direction)).await;
            was_reached = process.state().trace.counts.contains_key("fault: CrashBefore");

            sleep(SECOND).await;
            look_by_name(process).await;
            let (phase, follows) =
                (last_phase(process).await, metastore.entry().root().ok() == open_location(process));
            assert!(follows || phase != Some("DONE"), "SHOW MOVES hides that the entry has not followed");
            match by_upkeep {
                true => process.must("maintain", maintain(process)).await,
                false => process.must("rerun", move_table(process, direction)).await,
            }
            let entry = metastore.entry();
            assert_eq!(entry.root().ok(), open_location(process));
            let is_back = entry.root().ok() == original.root().ok();
            assert!(
                if is_back { entry == original } else { entry.table_type == "EXTERNAL_TABLE" },
                "{entry:?}"
            );
            assert_ne!(last_phase(process).await, Some("REPOINTING"));
            process.must("append", append(process, MAIN)).await;
            audit(process, true).await;
        });
        if !was_reached {
            assert!(call > 50, "{call}");
            return;
        }
    }
}

#[test]
fn the_entry_follows_a_move_that_was_killed_at_any_call_after_a_rerun_or_upkeep() {
    kill_at_every_call(ToManaged, false);
    kill_at_every_call(ToManaged, true);
    kill_at_every_call(ToExternal, true);
}

#[test]
fn a_metastore_that_stops_answering_after_the_fence_leaves_the_move_to_repoint() {
    tell(async |world| {
        let (process, metastore) = &found_foreign_table(world).await;
        process.link.plan(Some((Cue::Text("metastore alter"), Fault::CrashBefore)));
        process.run("killed", move_table(process, ToManaged)).await;
        process.link.plan(Some((Cue::Text("metastore alter"), Fault::Refusal)));
        process.must("append", append(process, MAIN)).await;
        assert_eq!(last_phase(process).await, Some("REPOINTING"));
        look_by_name(process).await;
        process.must("rerun", move_table(process, ToManaged)).await;
        assert_eq!(
            (metastore.entry().root().ok(), last_phase(process).await),
            (open_location(process), Some("DONE"))
        );
    });
}

#[test]
fn an_entry_that_somebody_changes_during_a_move_is_not_overwritten() {
    let elsewhere = Entry::delta(MAIN, &Location::parse("s3://sales/other").unwrap(), "trino").unwrap();
    for (cue, has_moved) in [("put s3://lake/managed", false), ("metastore alter", true)] {
        tell(async |world| {
            let (process, metastore) = &found_foreign_table(world).await;
            let before = open_location(process);
            process.link.plan(Some((Cue::Text(cue), Fault::Delay)));
            let moving = async {
                process.allow(&["ENTRY_CHANGED"]);
                move_table(process, ToManaged).await
            };
            let change = async {
                sleep(20 * SECOND).await;
                *metastore.entry.lock().unwrap() = (9, elsewhere.clone());
            };
            let outcome = futures::join!(process.run("set managed", moving), change).0;
            assert_eq!((outcome.label() == "done", open_location(process) != before), (has_moved, has_moved));
            assert_eq!(metastore.entry(), elsewhere);
        });
    }
}

#[test]
fn a_reader_by_name_meets_the_fence_for_a_few_requests() {
    let trace = World::run(1, async |world| {
        let (process, _) = &found_foreign_table(world).await;
        process.must("set managed", move_table(process, ToManaged)).await;
    });
    let text = trace.render(true);
    let after_fence = text.lines().skip_while(|line| !line.contains("s3://sales/t is SET MANAGED START"));
    let requests = after_fence
        .take_while(|line| !line.contains("metastore alter"))
        .filter(|line| line.contains(" p0   ") && !line.contains("catalog"));
    let requests = Vec::from_iter(requests);
    // Two look at the fence, three open it, and one reads the entry.
    assert_eq!(requests.len(), 6, "{requests:#?}");
}
