//! Copies within a bucket, between buckets, and to and from a disk.

use std::sync::Arc;

use lakeshift_core::copy::{Copied, CopyPlan, Fault, Inventory, Job, Meter, OnFault, Tally, copy_missing};
use lakeshift_core::error::{ErrorClass, Result};
use lakeshift_core::storage::Location;
use object_store::ObjectStoreExt;

use super::{ODD_NAMES, Site, noise};
use crate::test_servers;

on_every_store! {
    copies_arrive_whole_by_every_route,
    a_file_of_several_parts_arrives_in_order,
    a_rerun_copies_only_what_is_absent_or_short,
    an_empty_leftover_is_not_a_copy_of_a_file_of_unknown_size,
    a_missing_or_short_source_is_reported_and_not_copied,
    faults_among_sources_that_are_listed_are_found_too,
}

impl Site {
    pub(super) async fn copy(
        &self,
        from: &Location,
        to: &Location,
        files: &[(&str, usize)],
        on_fault: OnFault,
    ) -> Result<Copied> {
        let (mut plan, inventory) = (CopyPlan::default(), Inventory::take(&self.storage, to).await?);
        for (name, size) in files {
            plan.add(
                &Job { from: from.child(name), to: to.child(name), size: Some(*size as u64) },
                &inventory,
            )?;
        }
        let meter = Meter::default();
        let copied = plan.run(&self.storage, &meter, on_fault).await?;
        let (progress, bytes) = (meter.progress(), files.iter().map(|(_, size)| *size as u64).sum());
        assert_eq!((progress.files_done, progress.bytes_done), (files.len() as u64, bytes));
        Ok(copied)
    }

    /// Passes the files on from the disk to a bucket, within it, to the other bucket, and back to the disk.
    async fn relay(&self, files: &[(&str, usize)]) {
        let (first, local) = (&self.first, &self.local);
        let stops =
            [local.child("a"), first.child("b"), first.child("c"), self.second.clone(), local.child("d")];
        for (name, size) in files {
            self.put(&stops[0].child(name), noise(*size)).await;
        }
        for [from, to] in stops.array_windows() {
            let copied = self.copy(from, to, files, OnFault::Fail).await.unwrap();
            assert_eq!(copied.tally.files, files.len() as u64);
            // A copy must not depend on its source, as a hard link or a pending copy would.
            for (name, size) in files {
                self.put(&from.child(name), "changed").await;
                assert!(self.read(&to.child(name)).await.unwrap() == noise(*size), "{name} in {to}");
            }
            assert_eq!(self.names(to, "").await.len(), files.len());
        }
    }

    /// Says whether the server made the copy, and checks it if so.
    async fn copy_on_server(&self, from: &Location, to: &Location) -> bool {
        let source = self.storage.head(from).await.unwrap().unwrap();
        let copied = self.storage.copy_on_server(&source, to).await.unwrap();
        assert!(self.read(to).await == self.read(from).await.filter(|_| copied), "{to}");
        copied
    }
}

async fn copies_arrive_whole_by_every_route(site: Site) {
    site.relay(&ODD_NAMES.into_iter().zip((0..).step_by(100)).collect::<Vec<_>>()).await;
}

async fn faults_among_sources_that_are_listed_are_found_too(site: Site) {
    let names: Vec<_> = (0..40).map(|number| format!("part={number}/file")).collect();
    for name in &names[1..] {
        site.put(&site.first.child(name), if *name == names[1] { "sh" } else { "whole" }).await;
    }
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), 5)).collect();
    for target in [&site.second, &site.local.child("copies")] {
        let Copied { tally, faults } = site.copy(&site.first, target, &files, OnFault::Report).await.unwrap();
        assert_eq!((tally, faults.len()), (Tally { files: 38, bytes: 190 }, 2));
        assert!(faults.iter().any(|fault| matches!(fault, Fault::WrongSize { found: 2, .. })), "{faults:?}");
        assert_eq!(site.names(target, "").await.len(), 38);
    }
}

async fn a_file_of_several_parts_arrives_in_order(site: Site) {
    site.relay(&[("large", (16 << 20) + 1)]).await;
}

async fn a_rerun_copies_only_what_is_absent_or_short(site: Site) {
    for name in ["done", "short", "absent"] {
        site.put(&site.first.child(name), "source").await;
    }
    site.put(&site.second.child("done"), "copied").await;
    site.put(&site.second.child("short"), "sou").await;

    let files = [("done", 6), ("short", 6), ("absent", 6)];
    let copied = site.copy(&site.first, &site.second, &files, OnFault::Fail).await.unwrap();
    assert_eq!(copied.tally, Tally { files: 2, bytes: 12 });
    for (name, content) in [("done", b"copied"), ("short", b"source"), ("absent", b"source")] {
        assert_eq!(site.read(&site.second.child(name)).await.unwrap(), content);
    }
}

async fn an_empty_leftover_is_not_a_copy_of_a_file_of_unknown_size(site: Site) {
    let job = Job { from: site.first.child("vector.bin"), to: site.first.child("copy.bin"), size: None };
    site.put(&job.from, "source").await;
    site.put(&job.to, "").await;
    for files in [1, 0] {
        let (jobs, meter) = ([job.clone()], Meter::default());
        assert_eq!(
            copy_missing(&site.storage, &jobs, &meter, OnFault::Fail).await.unwrap().tally.files,
            files
        );
    }
    assert_eq!(site.read(&job.to).await.unwrap(), b"source");
}

async fn a_missing_or_short_source_is_reported_and_not_copied(site: Site) {
    site.put(&site.first.child("short"), "sou").await;
    site.put(&site.first.child("whole"), "source").await;
    for to in [&site.second, &site.local] {
        for (name, class) in [("missing", ErrorClass::FileNotFound), ("short", ErrorClass::DamagedFile)] {
            let error = site.copy(&site.first, to, &[(name, 6)], OnFault::Fail).await.unwrap_err();
            assert_eq!(error.class(), class);
        }
        let files = [("missing", 6), ("short", 6), ("whole", 6)];
        let mut faults = site.copy(&site.first, to, &files, OnFault::Report).await.unwrap().faults;
        faults.sort_by_key(|fault| fault.file().clone());
        assert!(matches!(faults[..], [Fault::Missing(_), Fault::WrongSize { expected: 6, found: 3, .. }]));
        assert_eq!(site.names(to, "").await, ["whole"]);
    }
}

#[tokio::test]
async fn s3_copies_on_the_server_within_and_across_buckets() {
    let Some(site) = Site::minio() else { return };
    for name in ODD_NAMES {
        let file = site.first.child(name);
        site.put(&file, name).await;
        assert!(site.copy_on_server(&file, &site.first.child("copy").child(name)).await, "{name}");
        assert!(site.copy_on_server(&file, &site.second.child(name)).await, "{name}");
    }
}

#[tokio::test]
async fn azure_copies_on_the_server_only_within_a_container() {
    let Some(site) = Site::azurite() else { return };
    let file = site.first.child("a");
    site.put(&file, "content").await;
    assert!(site.copy_on_server(&file, &site.first.child("b")).await);
    assert!(!site.copy_on_server(&file, &site.second.child("b")).await);
}

#[tokio::test]
async fn s3_copies_a_large_object_in_parts() {
    let (Some(site), Some(settings)) = (Site::minio(), test_servers::minio()) else { return };
    let file = site.first.child("a b+c");
    site.put(&file, noise((10 << 20) + 1)).await;
    for to in [site.first.child("copy é"), site.second.child("copy é")] {
        let mut store = Site::served("s3", &settings).storage.stores.get(&to, None, None).unwrap();
        let copier = Arc::get_mut(store.s3.as_mut().unwrap()).unwrap();
        // S3 takes no smaller part.
        (copier.largest_single_copy, copier.part_size) = (5 << 20, 5 << 20);
        site.storage.stores.insert(&to, store.clone());

        assert!(site.copy_on_server(&file, &to).await);
        let tag = store.objects.head(&to.object_path().unwrap()).await.unwrap().e_tag.unwrap();
        assert!(tag.ends_with("-3\""), "the tag {tag} counts the parts");
    }
}

#[tokio::test]
async fn an_s3_source_that_vanishes_before_its_copy_is_left_to_the_stream() {
    let Some(site) = Site::minio() else { return };
    let file = site.first.child("a");
    site.put(&file, "content").await;
    let source = site.storage.head(&file).await.unwrap().unwrap();
    site.storage.delete(vec![file]).await.unwrap();
    for to in [site.first.child("b"), site.second.child("b")] {
        assert!(!site.storage.copy_on_server(&source, &to).await.unwrap());
        assert_eq!(site.read(&to).await, None);
    }
}

#[tokio::test]
async fn files_stream_from_s3_to_azure_and_back() {
    let (Some(site), Some(azure)) = (Site::minio(), Site::azurite()) else { return };
    site.storage.register(&azure.first, azure.storage.store(&azure.first).unwrap());
    let files = [("small", 10), ("large", 9 << 20)];
    for (name, size) in files {
        site.put(&site.first.child(name), noise(size)).await;
    }
    site.copy(&site.first, &azure.first, &files, OnFault::Fail).await.unwrap();
    site.copy(&azure.first, &site.second, &files, OnFault::Fail).await.unwrap();
    for (name, size) in files {
        assert!(site.read(&site.second.child(name)).await.unwrap() == noise(size));
    }
}
