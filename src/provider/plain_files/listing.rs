//! The files that a location means. None is passed over in silence, and none at all is an error.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::datasource::listing::ListingTableUrl;
use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use lakeshift_core::storage::hive_layout::is_hidden;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use crate::error::{Error, Result, bail};

#[derive(Clone, Debug)]
pub(super) struct PlainFile {
    pub store: Arc<dyn ObjectStore>,
    pub meta: ObjectMeta,
    /// For messages.
    pub name: String,
    /// Each folder below the location that is named `column=value`.
    pub partitions: Vec<(String, String)>,
}

/// In the order of their names. Markers such as `_SUCCESS`, hidden files and empty ones do not count.
pub(super) async fn list(session: &dyn Session, locations: &[ListingTableUrl]) -> Result<Vec<PlainFile>> {
    let mut files = Vec::new();
    for location in locations {
        let (store, origin) = (session.runtime_env().object_store(location)?, location.object_store());
        let failed = |error| Error::from(datafusion::error::DataFusionError::from(error));
        let mut found = match location.is_collection() {
            true => Vec::new(),
            false => match store.head(location.prefix()).await {
                Err(object_store::Error::NotFound { .. }) => Vec::new(),
                file => vec![file.map_err(failed)?],
            },
        };
        if found.is_empty() {
            found = store.list(Some(location.prefix())).try_collect().await.map_err(failed)?;
            found.retain(|file| {
                location.strip_prefix(&file.location).map(Vec::from_iter).is_some_and(|parts| {
                    !is_hidden(&parts.join("/"))
                        && location.get_glob().as_ref().is_none_or(|wildcard| matches(wildcard, &parts))
                })
            });
        }
        let spelled = |path: &object_store::path::Path| {
            format!("{}{path}", origin.as_str().trim_start_matches("file://"))
        };
        if found.is_empty() {
            let wildcard = location.get_glob().as_ref().map(|glob| format!("/{glob}")).unwrap_or_default();
            bail!(
                InvalidFiles,
                "There is no file at {}{wildcard}. Check the path.",
                spelled(location.prefix())
            );
        }
        found.sort_by(|a, b| a.location.cmp(&b.location));
        files.extend(found.into_iter().filter(|file| file.size > 0).map(|meta| {
            let mut parts = Vec::from_iter(location.strip_prefix(&meta.location).into_iter().flatten());
            parts.pop();
            let partitions = parts.iter().filter_map(|folder| folder.split_once('='));
            let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
            let partitions = partitions.map(|(column, value)| (decoded(column), decoded(value))).collect();
            PlainFile { store: store.clone(), name: spelled(&meta.location), partitions, meta }
        }));
    }
    Ok(files)
}

/// As in Spark, a folder that matches brings all its files. As in DataFusion, the folders `column=value` may be left out.
fn matches(wildcard: &Pattern, parts: &[&str]) -> bool {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let plain = Vec::from_iter(parts.iter().copied().filter(|part| !part.contains('=')));
    [parts, &plain]
        .iter()
        .any(|parts| (1..=parts.len()).any(|depth| wildcard.matches_with(&parts[..depth].join("/"), options)))
}
