//! Takes entries out of a page of a listing before the client parses it.
//!
//! The client fails a whole listing at one key that is no path, and drops the slash that shows a folder's marker.

use std::sync::{Arc, Mutex, PoisonError};

use object_store::path::Path;

use crate::storage::failure::element;

/// S3's listing does not say which objects of Intelligent-Tiering are archived.
const MAY_BE_ARCHIVED: [&str; 4] = ["GLACIER", "DEEP_ARCHIVE", "INTELLIGENT_TIERING", "Archive"];

/// As an extension of a request for a page, it has the page sifted.
#[derive(Clone, Default)]
pub struct Sieve {
    drops_archived: bool,
    /// The first key of an object with content that no path can name.
    unreachable: Arc<Mutex<Option<String>>>,
}

impl Sieve {
    /// It also drops each object that may be archived.
    pub fn without_archived() -> Self {
        Self { drops_archived: true, ..Self::default() }
    }

    pub fn unreachable(&self) -> Option<String> {
        self.unreachable.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn sift(&self, page: &str) -> String {
        // Google answers in S3's form, and Azure in one of its own.
        let [start, end, key, size, class] = match page.contains("<EnumerationResults") {
            true => ["<Blob>", "</Blob>", "Name", "Content-Length", "AccessTier"],
            false => ["<Contents>", "</Contents>", "Key", "Size", "StorageClass"],
        };
        let mut parts = page.split(start);
        let mut kept = String::with_capacity(page.len());
        kept.extend(parts.next());
        for part in parts {
            let Some((entry, rest)) = part.split_once(end) else { return page.to_owned() };
            let key = element(entry, key).and_then(|key| quick_xml::escape::unescape(key).ok());
            let is_path = |key: &str| Path::parse(key).is_ok_and(|path| path.as_ref() == key);
            match key.filter(|key| !is_path(key)) {
                Some(key) if element(entry, size) != Some("0") => {
                    self.unreachable
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .get_or_insert(key.into_owned());
                }
                Some(_) => {}
                None if self.drops_archived
                    && element(entry, class).is_some_and(|class| MAY_BE_ARCHIVED.contains(&class)) => {}
                None => kept.extend([start, entry, end]),
            }
            kept.push_str(rest);
        }
        kept
    }
}
