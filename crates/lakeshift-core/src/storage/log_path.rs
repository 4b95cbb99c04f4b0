//! Paths as a Delta log spells them.
//!
//! The protocol allows any escapes, but Spark's `VACUUM` compares the log's text with the text that Hadoop's `Path`
//! gives a listed file, and deletes the file if they differ. So we escape exactly what Hadoop does.

use std::borrow::Cow;

use percent_encoding::{percent_decode_str, percent_encode_byte};
use serde::{Deserialize, Serialize};

use super::location::{Location, decode, escape_all, split_scheme};
use crate::error::Result;

/// A path exactly as a Delta log spells it: percent-encoded, and relative to the table's root or absolute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LogPath(String);

impl LogPath {
    /// Text that comes from a log, and so is encoded already.
    pub fn verbatim(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn relative(name: &str) -> Self {
        // Before the first slash, a colon would end a scheme.
        let (first, rest) = name.split_at(name.find('/').unwrap_or(name.len()));
        let mut text = String::with_capacity(name.len());
        escape(first, |c| c != ':' && hadoop_leaves(c), &mut text);
        escape(rest, hadoop_leaves, &mut text);
        Self(text)
    }

    /// With the scheme as it was typed, and with one slash if there is no bucket: `s3a://b/x` or `file:/x`.
    pub fn absolute(location: &Location) -> Self {
        let origin = location.typed_origin();
        let mut text = String::with_capacity(origin.len() + 1 + location.key().len());
        text.extend([origin.strip_suffix("//").unwrap_or(&origin), "/"]);
        escape(location.key(), hadoop_leaves, &mut text);
        Self(text)
    }

    /// With every escape that [`Location::url`] has. Not for a path that Spark may compare.
    pub(crate) fn fully_escaped(name: &str) -> Self {
        Self(escape_all(name).to_string())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_absolute(&self) -> bool {
        self.0.starts_with('/') || self.has_scheme()
    }

    pub(crate) fn has_scheme(&self) -> bool {
        split_scheme(&self.0).is_some()
    }

    /// Text that is equal for two spellings of one path. A relative path never equals an absolute one,
    /// because other readers replay them as two files.
    pub fn identity(&self) -> Cow<'_, str> {
        if self.is_absolute()
            && let Ok(location) = Location::local_root().resolve(self)
        {
            return Cow::Owned(format!("{}/{}", location.origin(), location.key()));
        }
        percent_decode_str(&self.0).decode_utf8_lossy()
    }

    /// The same path as Hadoop spells it, if that is another text.
    pub(crate) fn respelled(&self) -> Option<Self> {
        if !self.0.contains(':') && self.0.chars().all(hadoop_leaves) {
            return None;
        }
        let respelled = if self.has_scheme() {
            Self::absolute(&Location::from_url(&self.0).ok()?)
        } else {
            Self::relative(&percent_decode_str(&self.0).decode_utf8().ok()?)
        };
        // To Spark's replay, `%7b` and `%7B` are one path, which a commit cannot both remove and add.
        let differs = !respelled.0.eq_ignore_ascii_case(&self.0);
        (differs && respelled.is_absolute() == self.is_absolute()).then_some(respelled)
    }

    /// Whether this is `file:///x` and `other` is `file:/x`.
    pub(crate) fn differs_only_in_slashes(&self, other: &Self) -> bool {
        self.0.split_once(":///").is_some_and(|parts| Some(parts) == other.0.split_once(":/"))
    }

    /// The same path with each byte of the file's name escaped, which no replay takes for a usual spelling.
    pub(crate) fn disguised(&self) -> Self {
        let (folder, name) = self.0.split_at(self.0.rfind('/').map_or(0, |slash| slash + 1));
        let mut text = folder.to_owned();
        text.extend(percent_decode_str(name).map(percent_encode_byte));
        Self(text)
    }
}

/// What `java.net.URI`, on which Hadoop's `Path` rests, does not escape in a path.
fn hadoop_leaves(c: char) -> bool {
    match c {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '/' | '-' | '_' | '.' | '=' => true,
        '!' | '$' | '&' | '\'' | '(' | ')' | '*' | '+' | ',' | ':' | ';' | '@' | '~' => true,
        _ => !(c.is_ascii() || c.is_control() || c.is_whitespace()),
    }
}

fn escape(text: &str, leaves: impl Fn(char) -> bool, into: &mut String) {
    for c in text.chars() {
        if leaves(c) {
            into.push(c);
        } else {
            into.extend(c.encode_utf8(&mut [0; 4]).bytes().map(percent_encode_byte));
        }
    }
}

impl Location {
    /// The file that a log means by `path`, when this is the table's root.
    pub fn resolve(&self, path: &LogPath) -> Result<Self> {
        match path.as_str() {
            url if path.has_scheme() => Self::from_url(url),
            rooted if rooted.starts_with('/') => self.with_key(String::new()).walk(&decode(rooted)?),
            relative => self.walk(&decode(relative)?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn respelled(text: &str) -> Option<String> {
        LogPath::verbatim(text).respelled().map(|path| path.0)
    }

    #[test]
    fn a_name_is_escaped_as_hadoop_escapes_it() {
        for (name, spelling) in [
            ("city=München/日本😀.parquet", "city=München/日本😀.parquet"),
            ("a/!$&'()*+,:;=@~", "a/!$&'()*+,:;=@~"),
            ("a/ \"#%<>?[\\]^`{|}", "a/%20%22%23%25%3C%3E%3F%5B%5C%5D%5E%60%7B%7C%7D"),
            ("t=10%3A30/a", "t=10%253A30/a"),
            ("\u{85}\u{a0}\u{2028}\u{3000}\u{200b}", "%C2%85%C2%A0%E2%80%A8%E3%80%80\u{200b}"),
            ("s3:/a:b", "s3%3A/a:b"),
        ] {
            assert_eq!(LogPath::relative(name).as_str(), spelling);
            assert_eq!(respelled(spelling), None);
        }
    }

    #[test]
    fn a_url_has_the_scheme_that_was_typed_and_a_local_one_has_one_slash() {
        for (typed, spelling) in [
            ("file:///no%20such/AT&T", "file:/no%20such/AT&T/é"),
            ("S3A://b/t", "s3a://b/t/é"),
            ("s3://b/t", "s3://b/t/é"),
            ("abfs://c@a.net/t", "abfs://c@a.net/t/é"),
            ("dbfs:/mnt/t", "dbfs:/mnt/t/é"),
        ] {
            assert_eq!(LogPath::absolute(&Location::parse(typed).unwrap().child("é")).as_str(), spelling);
            assert_eq!(respelled(spelling), None);
        }
    }

    #[test]
    fn another_spelling_is_mended_and_means_the_same_file() {
        for (old, new) in [
            ("c=M%C3%BCnchen/C%2B%2B", "c=München/C++"),
            ("/data/AT%26T", "/data/AT&T"),
            ("file:///data/a", "file:/data/a"),
            ("file:/data/%61%2E%20", "file:/data/a.%20"),
            ("s3a://b/%C3%A9", "s3a://b/é"),
        ] {
            assert_eq!(respelled(old).as_deref(), Some(new));
            let (old, new) = (LogPath::verbatim(old), LogPath::verbatim(new));
            assert_eq!(old.identity(), new.identity());
            assert_eq!(new.disguised().respelled(), Some(new));
        }
    }

    #[test]
    fn a_path_that_cannot_be_mended_safely_is_left_alone() {
        for text in ["a%7b", "%FF", "%2Fa", "file://host/a"] {
            assert_eq!(respelled(text), None, "{text}");
        }
    }
}
