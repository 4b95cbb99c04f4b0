//! Locations: files and folders as people type them, and as URLs.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::error::{Result, bail, error};

const LOCAL: &str = "file://";

/// Catalogs compare URLs as text, and names of copies are derived from them, so this set never changes.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'/').remove(b'=');

/// Other names for a scheme, each with the one that we know it by.
pub(crate) const ALIASES: &[(&str, &str)] = &[("s3a", "s3"), ("s3n", "s3"), ("abfs", "abfss")];

/// How a URL in Azure starts.
pub(crate) const AZURE: [&str; 2] = ["az:", "abfs"];

/// Which of [`ALIASES`] a location was typed with. Hadoop may know the store by that name alone, so it goes into what
/// other engines read. It is the same place all the same, so all values are equal.
#[derive(Clone, Copy, Default)]
struct Alias {
    names: Option<&'static (&'static str, &'static str)>,
}

impl Alias {
    fn of(scheme: &str) -> Self {
        Self { names: ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(scheme)) }
    }
}

impl PartialEq for Alias {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Alias {}

impl PartialOrd for Alias {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Alias {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl Hash for Alias {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// A resolved file or folder: a store, and a key in it that holds no escapes, `.` or `..`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Location {
    origin: Arc<str>,
    key: String,
    alias: Alias,
}

impl Location {
    /// Reads a location as people type it. Only a `file:` URL is percent-decoded: a plain path and an
    /// object's key mean what they say, as they do to Spark and to the stores' own tools.
    pub fn parse(text: &str) -> Result<Self> {
        if text.trim().is_empty() {
            bail!(InvalidLocation, "The location is empty. Give a path or a URL.");
        }
        let Some((scheme, rest)) = split_scheme(text) else {
            return Self::from_path(&expand_home(text)?);
        };
        let (origin, key) = split_origin(scheme, rest)?;
        if &*origin == LOCAL {
            return Self::from_path(Path::new(&*decode(key)?));
        }
        if key.contains('?') {
            bail!(InvalidLocation, "A location cannot hold `?`. Give credentials in environment variables.");
        }
        Self::new(origin, key).map(|location| location.with_alias(Some(scheme)))
    }

    /// Symbolic links are resolved, so that one folder has one location however it is reached.
    pub fn from_path(path: &Path) -> Result<Self> {
        let unusable =
            |cause: &dyn fmt::Display| error!(InvalidLocation, "Cannot use the path {path:?}: {cause}.");
        let mut resolved = PathBuf::new();
        for component in std::path::absolute(path).map_err(|e| unusable(&e))?.components() {
            match component {
                Component::ParentDir => _ = resolved.pop(),
                other => resolved.push(other),
            }
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
        Self::new(LOCAL.into(), resolved.to_str().ok_or_else(|| unusable(&"it is not UTF-8"))?)
    }

    /// The same place, with its symbolic links resolved as they are now.
    pub fn real(&self) -> Self {
        let Some(path) = self.local_path() else { return self.clone() };
        // Most paths have no link, and one call shows that.
        if path.canonicalize().is_ok_and(|real| real == path) {
            return self.clone();
        }
        Self::from_path(&path).unwrap_or_else(|_| self.clone())
    }

    /// The folders above this, the nearest first.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        let up = |place: &Self| (!place.key.is_empty()).then(|| place.parent());
        std::iter::successors(up(self), up)
    }

    /// The inverse of [`Self::url`].
    pub fn from_url(url: &str) -> Result<Self> {
        let Some((scheme, rest)) = split_scheme(url) else {
            bail!(InvalidLocation, "{url:?} is not a URL.");
        };
        let (origin, key) = split_origin(scheme, rest)?;
        Self::new(origin, &decode(key)?).map(|location| location.with_alias(Some(scheme)))
    }

    pub(super) fn local_root() -> Self {
        Self { origin: LOCAL.into(), key: String::new(), alias: Alias::default() }
    }

    fn new(origin: Arc<str>, key: &str) -> Result<Self> {
        Self { origin, key: String::new(), alias: Alias::default() }.walk(key)
    }

    pub(super) fn walk(&self, path: &str) -> Result<Self> {
        if path.bytes().fold(false, |found, byte| found | byte.is_ascii_control()) {
            bail!(InvalidLocation, "The path {path:?} holds a control character. Choose one without.");
        }
        let mut key = String::with_capacity(self.key.len() + path.len() + 1);
        key.push_str(&self.key);
        for segment in path.split('/') {
            match segment {
                "" | "." => {}
                ".." => key.truncate(key.rfind('/').unwrap_or(0)),
                _ if key.is_empty() => key.push_str(segment),
                _ => key.extend(["/", segment]),
            }
        }
        Ok(self.with_key(key))
    }

    /// Something below this folder. `name` is ours or a listing's, so it is plain and normal already.
    pub fn child(&self, name: &str) -> Self {
        self.with_key(if self.key.is_empty() { name.to_owned() } else { format!("{}/{name}", self.key) })
    }

    pub fn parent(&self) -> Self {
        self.with_key(self.key.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned())
    }

    /// Another object of the same store.
    pub fn with_key(&self, key: String) -> Self {
        Self { origin: self.origin.clone(), key, alias: self.alias }
    }

    /// The path within the store, with no slash at either end.
    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn name(&self) -> &str {
        self.key.rsplit('/').next().unwrap_or_default()
    }

    /// The rest of this location, if it lies strictly below `folder`.
    pub fn below(&self, folder: &Self) -> Option<&str> {
        let rest = self.key.strip_prefix(&folder.key).filter(|_| self.origin == folder.origin)?;
        if folder.key.is_empty() {
            Some(rest).filter(|rest| !rest.is_empty())
        } else {
            rest.strip_prefix('/')
        }
    }

    pub fn contains(&self, other: &Self) -> bool {
        self == other || other.below(self).is_some()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.contains(other) || other.contains(self)
    }

    /// Goes up from this folder until it holds `file`, or is the root of its store.
    pub fn widen_to(&mut self, file: &Self) {
        while !self.contains(file) && !self.key.is_empty() {
            *self = self.parent();
        }
    }

    /// The same, allowing for one Azure container having several URLs. It errs on the side of yes.
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        self.overlaps(other)
            || (self.is_azure() && other.is_azure() && self.overlaps(&self.with_key(other.key.clone())))
    }

    pub(super) fn is_azure(&self) -> bool {
        AZURE.iter().any(|scheme| self.origin.starts_with(scheme))
    }

    /// The scheme and the bucket, such as `s3://sales`, or `file://`.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The scheme as it was typed, if that is not the one of [`Self::origin`]: `s3a`, for example.
    pub fn alias(&self) -> Option<&'static str> {
        self.alias.names.map(|&(alias, _)| alias)
    }

    /// The same place, as if typed with `scheme`, provided that this is another name for its own.
    pub(crate) fn with_alias(self, scheme: Option<&str>) -> Self {
        let alias = scheme.map(Alias::of).unwrap_or_default();
        let fits = alias.names.is_some_and(|&(_, own)| self.origin.split(':').next() == Some(own));
        Self { alias: if fits { alias } else { Alias::default() }, ..self }
    }

    pub(super) fn typed_origin(&self) -> Cow<'_, str> {
        match self.alias.names {
            Some(&(alias, own)) => self.origin.replacen(own, alias, 1).into(),
            None => Cow::Borrowed(&self.origin),
        }
    }

    /// One text for one place, however it was typed. A log needs `LogPath::absolute` instead.
    pub fn url(&self) -> String {
        format!("{}/{}", self.origin, escape_all(&self.key))
    }

    /// The same, with the scheme as it was typed.
    pub(crate) fn typed_url(&self) -> String {
        format!("{}/{}", self.typed_origin(), escape_all(&self.key))
    }

    pub fn is_local(&self) -> bool {
        &*self.origin == LOCAL
    }

    pub fn local_path(&self) -> Option<PathBuf> {
        self.is_local().then(|| Path::new("/").join(&self.key))
    }

    pub fn object_path(&self) -> Result<object_store::path::Path> {
        object_store::path::Path::parse(&self.key)
            .map_err(|e| error!(InvalidLocation, "Cannot use {self}: {e}."))
    }
}

/// Prints what [`Location::parse`] reads back.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", if self.is_local() { "".into() } else { self.typed_origin() }, self.key)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Location> for String {
    fn from(location: Location) -> Self {
        location.typed_url()
    }
}

impl TryFrom<String> for Location {
    type Error = crate::error::Error;

    fn try_from(url: String) -> Result<Self> {
        Self::from_url(&url)
    }
}

pub(super) fn escape_all(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, ESCAPED)
}

pub(super) fn decode(text: &str) -> Result<Cow<'_, str>> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map_err(|_| error!(InvalidLocation, "The escapes in the path {text:?} are not UTF-8."))
}

pub(super) fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = text.split_once(':')?;
    let valid = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    (valid && rest.starts_with('/')).then_some((scheme, rest))
}

/// The errors never repeat the authority, which may hold a secret.
fn split_origin<'a>(scheme: &str, rest: &'a str) -> Result<(Arc<str>, &'a str)> {
    let (authority, key) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    let scheme = scheme.to_ascii_lowercase();
    let scheme = match scheme.as_str() {
        "file" if authority.is_empty() || authority == "localhost" => return Ok((LOCAL.into(), key)),
        "file" => {
            bail!(InvalidLocation, "A file URL cannot name a host. Write file:///path, with three slashes.")
        }
        other => Alias::of(other).names.map_or(other, |&(_, own)| own),
    };
    // Azure alone puts something harmless, the container, before an `@`.
    let credentials = authority.contains('@') && scheme != "abfss";
    if credentials || authority.contains([':', '?']) {
        bail!(
            InvalidLocation,
            "A location cannot hold credentials or a port. Give them in environment variables."
        );
    }
    Ok((format!("{scheme}://{authority}").into(), key))
}

fn expand_home(text: &str) -> Result<PathBuf> {
    match text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        None => Ok(text.into()),
        Some(rest) => match std::env::home_dir() {
            Some(home) => Ok(home.join(rest.trim_start_matches('/'))),
            None => bail!(InvalidLocation, "There is no home folder for `~` to mean. Give the full path."),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::LogPath;

    fn at(text: &str) -> Location {
        Location::parse(text).unwrap()
    }

    #[test]
    fn spellings_of_one_place_are_equal() {
        for text in ["/no such/t/", "/no such//x/../t", "file:/no%20such/t", "FILE://localhost/no such/./t"] {
            assert_eq!(at(text), at("/no such/t"), "{text}");
        }
        assert_eq!(at("s3a://bucket/t/"), at("s3://bucket/t"));
        assert_eq!(at("abfs://box@a.dfs.core.windows.net/t"), at("abfss://box@a.dfs.core.windows.net/t"));
        assert_eq!(at("t"), Location::from_path(&std::env::current_dir().unwrap().join("t")).unwrap());
    }

    #[test]
    fn a_typed_scheme_is_kept_everywhere_but_in_the_text_that_is_compared() {
        let file = at("s3a://b/t").resolve(&LogPath::verbatim("/u/é+")).unwrap().parent().child("é+");
        assert_eq!((file.origin(), file.url().as_str()), ("s3://b", "s3://b/u/%C3%A9%2B"));
        let stored: Location = serde_json::from_value(serde_json::json!(file)).unwrap();
        assert_eq!(stored.to_string(), "s3a://b/u/é+");
        assert!(std::collections::HashSet::from([stored]).contains(&at("s3://b/u/é+")));
        assert_eq!(at("gs://b/t").with_alias(Some("s3a")).to_string(), "gs://b/t");
    }

    #[test]
    fn any_name_survives_both_spellings() {
        for root in ["/no such", "s3://bucket", "abfss://box@account.dfs.core.windows.net/x"].map(at) {
            for name in ["a b", "a+b", "a%20b", "a%", "a#1", "x=a:b/é", "s3:/x", "a'b\"c\\"] {
                let file = root.child(name);
                assert_eq!(root.resolve(&LogPath::relative(name)).unwrap(), file);
                assert_eq!(at("/elsewhere").resolve(&LogPath::absolute(&file)).unwrap(), file);
                assert_eq!(at(&file.to_string()), file);
                assert_eq!(file.below(&root), Some(name));
            }
        }
    }

    #[test]
    fn a_path_without_a_scheme_stays_in_the_tables_store() {
        let file = at("s3://bucket/t").resolve(&LogPath::verbatim("/data/a.parquet")).unwrap();
        assert_eq!(file, at("s3://bucket/data/a.parquet"));
    }

    #[test]
    fn a_shared_prefix_is_not_containment() {
        assert!(!at("s3://b/orders").overlaps(&at("s3://b/orders2")));
        assert!(!at("s3://a/t").overlaps(&at("s3://b/t")));
        assert!(at("s3://b").contains(&at("s3://b/t")));
    }

    #[test]
    fn credentials_are_refused_without_being_repeated() {
        for text in ["s3://id:hunter2@bucket/t", "s3://id:hunter2/x@bucket/t", "az://box/t?sig=hunter2"] {
            let message = Location::parse(text).unwrap_err().to_string();
            assert!(message.contains("environment variables") && !message.contains("hunter2"), "{message}");
        }
    }
}
