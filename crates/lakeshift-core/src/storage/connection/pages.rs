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
    /// The same for folders, which only a listing with a delimiter has.
    unreachable_folders: Arc<Mutex<Vec<String>>>,
}

impl Sieve {
    /// It also drops each object that may be archived.
    pub fn without_archived() -> Self {
        Self { drops_archived: true, ..Self::default() }
    }

    pub fn unreachable(&self) -> Option<String> {
        self.unreachable.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn unreachable_folders(&self) -> Vec<String> {
        self.unreachable_folders.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn sift(&self, page: &str) -> String {
        // Google answers in S3's form, and Azure in one of its own.
        let [object, key, size, class, folder, prefix] = match page.contains("<EnumerationResults") {
            true => ["Blob", "Name", "Content-Length", "AccessTier", "BlobPrefix", "Name"],
            false => ["Contents", "Key", "Size", "StorageClass", "CommonPrefixes", "Prefix"],
        };
        let page = retain(page, object, |entry| match text_of(entry, key).filter(|key| !is_path(key)) {
            Some(key) if element(entry, size) != Some("0") => {
                self.unreachable.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(key);
                false
            }
            Some(_) => false,
            None => {
                !(self.drops_archived
                    && element(entry, class).is_some_and(|class| MAY_BE_ARCHIVED.contains(&class)))
            }
        });
        retain(&page, folder, |entry| {
            let is_folder = |key: &str| key != "/" && is_path(key.strip_suffix('/').unwrap_or(key));
            let Some(key) = text_of(entry, prefix).filter(|key| !is_folder(key)) else { return true };
            self.unreachable_folders.lock().unwrap_or_else(PoisonError::into_inner).push(key);
            false
        })
    }
}

/// The page with only those of its elements called `name` that `keeps` accepts.
fn retain(page: &str, name: &str, keeps: impl Fn(&str) -> bool) -> String {
    let (start, end) = (format!("<{name}>"), format!("</{name}>"));
    let mut parts = page.split(&start);
    let mut kept = String::with_capacity(page.len());
    kept.extend(parts.next());
    for part in parts {
        let Some((entry, rest)) = part.split_once(&end) else { return page.to_owned() };
        if keeps(entry) {
            kept.extend([&start, entry, &end]);
        }
        kept.push_str(rest);
    }
    kept
}

fn text_of(entry: &str, name: &str) -> Option<String> {
    quick_xml::escape::unescape(element(entry, name)?).ok().map(String::from)
}

fn is_path(key: &str) -> bool {
    Path::parse(key).is_ok_and(|path| path.as_ref() == key)
}
