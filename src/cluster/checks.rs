//! The client's own look at what executors report.
//!
//! One location may be two places: a local path on two machines, or a bucket at two endpoints. Believing an
//! executor would then commit files that nobody can read, or leave behind one that it took for vacuumed.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt};
use lakeshift_core::copy::{Fault, Inventory, Job};
use lakeshift_core::storage::{CONCURRENCY, Digest, Location, SpooledList, Storage};

use crate::error::{Error, ErrorClass, Result, error};

/// Confirms each fault of a task and one of its copies, so that a wrong set-up fails long before the copy ends.
pub(super) async fn check_task(storage: &Storage, jobs: &[Job], faults: &[Fault]) -> Result<()> {
    let confirm = |index: usize| async move {
        let fault = &faults[index];
        let file = fault.file();
        let seen = match fault {
            Fault::Archived(_) => storage.head_readable(file).await,
            _ => storage.head(file).await,
        };
        if seen.as_ref().is_err_and(|error| error.class() == ErrorClass::FileArchived) {
            return Ok(());
        }
        match (fault, seen?) {
            (Fault::Missing(_), None) => Ok(()),
            (Fault::WrongSize { found, .. }, Some(seen)) if seen.size == *found => Ok(()),
            _ => Err(elsewhere(format_args!("An executor does not see {file} as this machine does"))),
        }
    };
    let confirmations = futures::stream::iter(0..faults.len()).map(confirm);
    confirmations.buffer_unordered(CONCURRENCY).try_collect::<()>().await?;

    let faulty: HashSet<_> = faults.iter().map(Fault::file).collect();
    match jobs.iter().find(|job| !faulty.contains(&job.from)) {
        Some(job) => check_copy(job, storage.head(&job.to).await?.map(|file| file.size)),
        None => Ok(()),
    }
}

/// Finds every copy in one listing, but for those whose source is in `faults`.
pub(super) async fn check_all(storage: &Storage, jobs: &SpooledList<Job>, faults: &[Fault]) -> Result<()> {
    let mut common_folder: Option<Location> = None;
    let widen = |job: Job| {
        common_folder.get_or_insert_with(|| job.to.parent()).widen_to(&job.to);
        Ok(())
    };
    each(jobs, widen).await?;
    let Some(folder) = common_folder else { return Ok(()) };
    let inventory = Inventory::take(storage, &folder).await?;
    let faulty: HashSet<_> = faults.iter().map(|fault| Digest::of(fault.file())).collect();
    each(jobs, |job| match faulty.contains(&Digest::of(&job.from)) {
        true => Ok(()),
        false => check_copy(&job, inventory.size(&job.to)),
    })
    .await
}

fn check_copy(Job { to, size, .. }: &Job, found: Option<u64>) -> Result<()> {
    if found.is_some_and(|found| size.is_none_or(|size| size == found)) {
        return Ok(());
    }
    Err(elsewhere(format_args!("An executor wrote {to}, but this machine does not find that copy there")))
}

fn elsewhere(finding: std::fmt::Arguments<'_>) -> Error {
    error!(
        Cluster,
        "{finding}. Executors need the same endpoints as the client, and the same mounts for local paths."
    )
}

/// A million jobs take seconds to read, and a move's heartbeat runs in the same task.
async fn each(jobs: &SpooledList<Job>, mut visit: impl FnMut(Job) -> Result<()>) -> Result<()> {
    for job in jobs.iter() {
        visit(job?)?;
        tokio::task::coop::consume_budget().await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Site {
        root: Location,
        storage: Storage,
        folder: tempfile::TempDir,
    }

    impl Site {
        fn with(files: &[(&str, &str)]) -> Self {
            let folder = tempfile::tempdir().unwrap();
            let site = Self {
                root: Location::from_path(folder.path()).unwrap(),
                storage: Storage::default(),
                folder,
            };
            files.iter().for_each(|(name, content)| site.write(name, content));
            site
        }

        fn write(&self, name: &str, content: &str) {
            let path = self.folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }

        fn job(&self, name: &str, size: Option<u64>) -> Job {
            Job { from: self.root.child("from").child(name), to: self.root.child("to").child(name), size }
        }
    }

    #[tokio::test]
    async fn the_listing_misses_no_absent_or_short_copy_in_any_folder() {
        let site = Site::with(&[("to/p=1/a", "abc"), ("to/vector", "any size")]);
        let (mut jobs, gone) = (SpooledList::default(), site.job("gone", Some(3)));
        for job in
            [site.job("p=1/a", Some(3)), site.job("vector", None), gone.clone(), site.job("p=2/b", Some(3))]
        {
            jobs.push(&job).unwrap();
        }
        let faults = [Fault::Missing(gone.from)];
        for next in ["ab", "abc"] {
            let error = check_all(&site.storage, &jobs, &faults).await.unwrap_err();
            assert!(error.class() == ErrorClass::Cluster && error.message().contains("to/p=2/b"), "{error}");
            site.write("to/p=2/b", next);
        }
        check_all(&site.storage, &jobs, &faults).await.unwrap();
    }

    #[tokio::test]
    async fn a_fault_stands_only_if_the_client_sees_it_too() {
        let site = Site::with(&[("from/a", "abc")]);
        let (there, gone) = (site.job("a", Some(5)), site.job("gone", Some(5)));
        let sized = |job: &Job, found| Fault::WrongSize { file: job.from.clone(), expected: 5, found };
        for (job, fault, stands) in [
            (&gone, Fault::Missing(gone.from.clone()), true),
            (&there, sized(&there, 3), true),
            (&there, Fault::Missing(there.from.clone()), false),
            (&there, sized(&there, 4), false),
            (&gone, sized(&gone, 3), false),
        ] {
            let faults = [fault];
            let outcome = check_task(&site.storage, std::slice::from_ref(job), &faults).await;
            assert_eq!(outcome.is_ok(), stands, "{faults:?}");
        }
    }
}
