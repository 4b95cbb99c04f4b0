//! A page of a listing, in the form of S3 and Google or in that of Azure.

use std::collections::BTreeSet;

use axum::response::{IntoResponse, Response};

use super::{Object, Objects, Request};

/// Small, so that most listings have several pages.
const PAGE: usize = 7;

const ENTITIES: [(&str, &str); 5] =
    [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("'", "&apos;"), ("\"", "&quot;")];

pub(super) fn page(objects: &Objects, request: &Request) -> Response {
    let given = |name| request.query.get(name).map_or("", String::as_str);
    let (prefix, after) =
        (given("prefix"), given("start-after").max(given("continuation-token")).max(given("marker")));
    let in_bucket = objects
        .by_path
        .iter()
        .filter_map(|(path, object)| Some((path.strip_prefix(&request.path)?.strip_prefix('/')?, object)));
    let wanted =
        in_bucket.filter(|(key, _)| key.starts_with(prefix) && *key > after && *key >= given("startFrom"));
    let (mut found, mut folders, mut last, mut next) = (Vec::new(), BTreeSet::new(), "", "");
    for (key, object) in wanted {
        let inner = key[prefix.len()..].split_once('/').map(|(name, _)| format!("{prefix}{name}/"));
        let folder =
            inner.or(object.is_folder.then(|| format!("{key}/"))).filter(|_| given("delimiter") == "/");
        let folder = folder.as_deref().map(escape);
        if found.len() + folders.len() == PAGE && !folder.as_ref().is_some_and(|name| folders.contains(name))
        {
            next = last;
            break;
        }
        match folder {
            Some(folder) => _ = folders.insert(folder),
            None => found.push((key, object)),
        }
        last = key;
    }
    let next = escape(next);
    if request.is_for_azure() {
        let folders = folders.iter().map(|name| format!("<BlobPrefix><Name>{name}</Name></BlobPrefix>"));
        let entries = String::from_iter(found.into_iter().map(blob).chain(folders));
        return format!(
            "<EnumerationResults><Blobs>{entries}</Blobs><NextMarker>{next}</NextMarker></EnumerationResults>"
        )
        .into_response();
    }
    let folders =
        folders.iter().map(|name| format!("<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>"));
    let token = (!next.is_empty()).then(|| format!("<NextContinuationToken>{next}</NextContinuationToken>"));
    let entries = String::from_iter(found.into_iter().map(contents).chain(folders).chain(token));
    format!("<ListBucketResult>{entries}</ListBucketResult>").into_response()
}

fn contents((key, object): (&str, &Object)) -> String {
    format!(
        "<Contents><Key>{}</Key><LastModified>{}</LastModified><Size>{}</Size><StorageClass>{}</StorageClass></Contents>",
        escape(key),
        object.modified.to_rfc3339(),
        object.bytes.len(),
        if object.is_archived { "GLACIER" } else { "STANDARD" }
    )
}

fn blob((key, object): (&str, &Object)) -> String {
    format!(
        "<Blob><Name>{}</Name><Properties><Last-Modified>{}</Last-Modified><Content-Length>{}</Content-Length>\
         <Content-Type>application/octet-stream</Content-Type><ResourceType>{}</ResourceType><AccessTier>{}</AccessTier>\
         </Properties></Blob>",
        escape(key),
        object.date(),
        object.bytes.len(),
        if object.is_folder { "directory" } else { "file" },
        if object.is_archived { "Archive" } else { "Hot" }
    )
}

fn escape(text: &str) -> String {
    ENTITIES.iter().fold(text.to_owned(), |text, (plain, entity)| text.replace(plain, entity))
}

pub(super) fn unescape(text: &str) -> String {
    ENTITIES.iter().rfold(text.to_owned(), |text, (plain, entity)| text.replace(entity, plain))
}
