//! What the mock holds, and the requests that read and change it.

use std::collections::{BTreeMap, HashMap};

use axum::response::{AppendHeaders, IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use http::StatusCode;
use md5::{Digest, Md5};

use super::{Request, decode, listing, refusal};

#[derive(Clone, Debug, Default)]
pub struct Object {
    pub bytes: Bytes,
    pub modified: DateTime<Utc>,
    pub tag: String,
    /// Sent with it, such as a checksum.
    pub headers: Vec<(&'static str, String)>,
    pub is_archived: bool,
    /// So many of its next downloads have a bit flipped.
    pub bad_downloads: u32,
    pub(super) is_folder: bool,
    part_sizes: Vec<usize>,
}

impl Object {
    pub fn new(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { tag: digits(&Md5::digest(&bytes)), bytes, modified: Utc::now(), ..Self::default() }
    }

    pub fn of_parts(parts: &[&[u8]]) -> Self {
        let all = Md5::digest(Vec::from_iter(parts.iter().flat_map(Md5::digest)));
        let part_sizes = parts.iter().map(|part| part.len()).collect();
        Self { tag: format!("{}-{}", digits(&all), parts.len()), part_sizes, ..Self::new(parts.concat()) }
    }

    pub(super) fn date(&self) -> String {
        self.modified.format("%a, %d %b %Y %T GMT").to_string()
    }
}

#[derive(Default)]
pub struct Objects {
    pub by_path: BTreeMap<String, Object>,
    /// As on ADLS Gen2.
    pub has_real_folders: bool,
    /// S3 refuses an upload that does not have the MD5 in its header.
    pub ignores_md5: bool,
    /// Each upload's parts, by the path.
    uploads: HashMap<String, BTreeMap<String, Bytes>>,
}

impl Objects {
    pub fn put(&mut self, path: &str, object: Object) {
        for (end, _) in path.match_indices('/').skip(1).filter(|_| self.has_real_folders) {
            self.by_path.insert(path[..end].into(), Object { is_folder: true, ..Object::new("") });
        }
        self.by_path.insert(path.into(), object);
    }

    pub fn get(&mut self, path: &str) -> &mut Object {
        self.by_path.get_mut(path).expect(path)
    }

    pub(super) fn answer(&mut self, request: &Request) -> Response {
        let (path, has) = (&request.path, |name| request.query.contains_key(name));
        match (request.method.as_str(), request.query.get("comp").map(String::as_str)) {
            ("GET", _) if !path.contains('/') => listing::page(self, request),
            ("GET" | "HEAD", _) => self.read(request),
            ("POST", Some("batch")) => self.delete_blobs(request),
            ("POST", _) if has("delete") => self.delete_keys(request),
            ("POST", _) if has("uploads") => "<Result><UploadId>1</UploadId></Result>".into_response(),
            ("POST", _) => {
                let parts = self.uploads.remove(path).unwrap();
                self.write(request, Object::of_parts(&Vec::from_iter(parts.values().map(|part| &part[..]))))
            }
            ("PUT", None) if has("partNumber") => {
                let number = format!("{:0>5}", request.query["partNumber"]);
                self.uploads.entry(path.clone()).or_default().insert(number, request.body.clone());
                [("etag", "\"part\"")].into_response()
            }
            ("PUT", None) => match request.copy_source().map(|source| self.by_path.get(&source)) {
                None if !self.ignores_md5 && has_wrong_md5(request) => refusal(400, "BadDigest"),
                None => self.write(request, Object::new(request.body.clone())),
                Some(None) => refusal(404, "NoSuchKey"),
                Some(Some(source)) if source.is_archived => archived(request),
                Some(Some(source)) => self.write(request, Object::new(source.bytes.clone())),
            },
            ("DELETE", _) if has("uploadId") => {
                self.uploads.remove(path);
                StatusCode::NO_CONTENT.into_response()
            }
            ("DELETE", _) => self.delete(path).into_response(),
            _ => refusal(501, "NotImplemented"),
        }
    }

    fn read(&mut self, request: &Request) -> Response {
        let Some(object) = self.by_path.get_mut(&request.path) else { return refusal(404, "NoSuchKey") };
        let (mut bytes, mut headers) = (object.bytes.to_vec(), object.headers.clone());
        if request.method == "GET" && object.is_archived {
            return archived(request);
        }
        if request.header("x-amz-checksum-mode").is_empty() {
            headers.retain(|(name, _)| !name.starts_with("x-amz-checksum-"));
        }
        headers.extend([("etag", format!("\"{}\"", object.tag)), ("last-modified", object.date())]);
        headers.extend(object.is_folder.then(|| ("x-ms-meta-hdi_isfolder", "true".into())));
        if request.is_for_azure() {
            headers.push(("x-ms-access-tier", if object.is_archived { "Archive" } else { "Hot" }.into()));
            headers.push(("content-md5", BASE64.encode(Md5::digest(&bytes))));
        } else if object.is_archived {
            headers.push(("x-amz-storage-class", "GLACIER".into()));
        }
        if let Some(number) = request.query.get("partNumber") {
            bytes.truncate(object.part_sizes[number.parse::<usize>().unwrap() - 1]);
        }
        let Some((first, last)) = request.header("range").trim_start_matches("bytes=").split_once('-') else {
            if request.method == "GET" && object.bad_downloads > 0 {
                object.bad_downloads -= 1;
                bytes[object.bytes.len() / 2] ^= 1;
            }
            headers.push(("content-length", bytes.len().to_string()));
            return (AppendHeaders(headers), bytes).into_response();
        };
        let range = match (first.parse(), last.parse::<usize>()) {
            (Ok(first), last) => first..last.map_or(bytes.len(), |last| bytes.len().min(last + 1)),
            (_, length) => bytes.len().saturating_sub(length.unwrap())..bytes.len(),
        };
        headers.push(("content-range", format!("bytes {}-{}/{}", range.start, range.end - 1, bytes.len())));
        (StatusCode::PARTIAL_CONTENT, AppendHeaders(headers), bytes[range].to_vec()).into_response()
    }

    fn write(&mut self, request: &Request, object: Object) -> Response {
        let creates =
            request.header("if-none-match") == "*" || request.header("x-goog-if-generation-match") == "0";
        if creates && self.by_path.contains_key(&request.path) {
            return refusal(412, "PreconditionFailed");
        }
        let tag = format!("\"{}\"", object.tag);
        self.put(&request.path, object);
        ([("etag", tag.clone())], format!("<Result><ETag>{tag}</ETag></Result>")).into_response()
    }

    fn delete(&mut self, path: &str) -> StatusCode {
        let folder = format!("{path}/");
        if self.has_real_folders && self.by_path.keys().any(|other| other.starts_with(&folder)) {
            return StatusCode::CONFLICT;
        }
        self.by_path.remove(path).map_or(StatusCode::NOT_FOUND, |_| StatusCode::NO_CONTENT)
    }

    fn delete_keys(&mut self, request: &Request) -> Response {
        let mut reply = String::new();
        for entry in str::from_utf8(&request.body).unwrap().split("<Key>").skip(1) {
            let key = entry.split("</Key>").next().unwrap();
            self.delete(&format!("{}/{}", request.path, listing::unescape(key)));
            reply += &format!("<Deleted><Key>{key}</Key></Deleted>");
        }
        format!("<DeleteResult>{reply}</DeleteResult>").into_response()
    }

    fn delete_blobs(&mut self, request: &Request) -> Response {
        let mut reply = String::new();
        for (index, line) in str::from_utf8(&request.body).unwrap().split("\r\nDELETE ").skip(1).enumerate() {
            let status = self.delete(&decode(line.split(' ').next().unwrap()));
            reply += &format!("--part\r\nContent-ID: {index}\r\n\r\nHTTP/1.1 {status}\r\n\r\n");
        }
        ([("content-type", "multipart/mixed; boundary=part")], reply + "--part--\r\n").into_response()
    }
}

fn has_wrong_md5(request: &Request) -> bool {
    request.headers.get("content-md5").is_some_and(|md5| *md5 != BASE64.encode(Md5::digest(&request.body)))
}

fn archived(request: &Request) -> Response {
    if request.is_for_azure() { refusal(409, "BlobArchived") } else { refusal(403, "InvalidObjectState") }
}

fn digits(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
