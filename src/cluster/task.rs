//! What travels: a task to an executor, and its report back.
//!
//! A task holds locations, sizes, and the names under which an executor finds its own secrets. It holds no secret and
//! no endpoint.

use lakeshift_core::copy::{Copied, CopyPlan, Inventory, Job, Meter, OnFault, Tally};
use lakeshift_core::error::Refusal;
use lakeshift_core::storage::{Route, Routes, Storage};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{ErrorClass, Result, error};

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Task {
    pub jobs: Vec<Job>,
    pub routes: Vec<Route>,
}

/// An error is a report too, because Ballista would flatten it to text.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Report {
    Done(Copied),
    Failed { class: ErrorClass, message: String, is_retryable: bool },
}

impl Task {
    pub fn tally(&self) -> Tally {
        let mut tally = Tally::default();
        self.jobs.iter().for_each(|job| tally.count(job.size.unwrap_or(0)));
        tally
    }

    /// Safe to repeat, also at the same time: a copy gets its name only when it is whole.
    pub async fn run(encoded: &[u8], storage: &Storage) -> Report {
        let copy = async {
            let (mut plan, nothing) = (CopyPlan::default(), Inventory::default());
            let Self { jobs, routes } = decode(encoded)?;
            // The client has checked the rights.
            let storage = &storage.with_routes(Routes { all: routes, guard: None });
            for job in &jobs {
                plan.add(job, &nothing)?;
            }
            // Whether a fault matters is for the client to say.
            plan.run(storage, &Meter::default(), OnFault::Report).await
        };
        match copy.await {
            Ok(copied) => Report::Done(copied),
            Err(error) => Report::Failed {
                class: error.class(),
                message: error.message().into(),
                is_retryable: error.is_retryable(),
            },
        }
    }
}

impl Report {
    pub fn read(encoded: &[u8]) -> Result<Copied> {
        match decode(encoded)? {
            Self::Done(copied) => Ok(copied),
            Self::Failed { class, message, is_retryable: true } => Err(class.error(message).into()),
            Self::Failed { class, message, .. } => Err(class.error(message).refused(Refusal::Other).into()),
        }
    }
}

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|e| error!(Internal, "Cannot encode JSON: {e}."))
}

fn decode<T: DeserializeOwned>(encoded: &[u8]) -> Result<T> {
    serde_json::from_slice(encoded).map_err(|e| {
        error!(
            Cluster,
            "Cannot read a message of the cluster: {e}. Run one version of lakeshift on all machines."
        )
    })
}

#[cfg(test)]
mod tests {
    use lakeshift_core::copy::Fault;
    use lakeshift_core::storage::Location;

    use super::*;

    async fn round_trip(task: &[u8]) -> Result<Copied> {
        Report::read(&encode(&Task::run(task, &Storage::default()).await)?)
    }

    #[tokio::test]
    async fn a_task_gives_the_same_report_however_often_it_runs() {
        let folder = tempfile::tempdir().unwrap();
        let root = Location::from_path(folder.path()).unwrap();
        std::fs::write(folder.path().join("a é%20"), "whole").unwrap();
        std::fs::write(folder.path().join("short"), "ab").unwrap();
        let job = |name| Job { from: root.child(name), to: root.child("to").child(name), size: Some(5) };
        let task =
            encode(&Task { jobs: ["a é%20", "gone", "short"].map(job).into(), routes: Vec::new() }).unwrap();
        let expected = [
            Fault::Missing(root.child("gone")),
            Fault::WrongSize { file: root.child("short"), expected: 5, found: 2 },
        ];
        for copied in futures::future::join_all([round_trip(&task), round_trip(&task)]).await {
            let Copied { tally, mut faults } = copied.unwrap();
            faults.sort_by_key(|fault| fault.file().clone());
            assert_eq!((tally, &faults[..]), (Tally { files: 1, bytes: 5 }, &expected[..]));
        }
        assert_eq!(std::fs::read(folder.path().join("to/a é%20")).unwrap(), b"whole");
        assert_eq!(folder.path().join("to").read_dir().unwrap().count(), 1);
    }

    #[tokio::test]
    async fn an_error_keeps_its_class_and_a_foreign_task_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let file = Location::from_path(&folder.path().join("file")).unwrap();
        std::fs::write(folder.path().join("file"), "a").unwrap();
        let task = Task {
            jobs: vec![Job { to: file.child("below"), from: file, size: Some(1) }],
            routes: Vec::new(),
        };
        assert_eq!(round_trip(&encode(&task).unwrap()).await.unwrap_err().class(), ErrorClass::Storage);
        assert_eq!(round_trip(br#"{"jobs":[],"new":1}"#).await.unwrap_err().class(), ErrorClass::Cluster);
    }
}
