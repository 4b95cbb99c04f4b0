//! Makes a client's error into ours: without secrets, on one line, and with a way out where one is known.

use std::io;
use std::io::ErrorKind::{
    InvalidFilename, IsADirectory, NotADirectory, QuotaExceeded, ReadOnlyFilesystem, StorageFull,
};

use super::aws::NO_CREDENTIALS;
use super::{Location, settings};
use crate::error::{Error, Refusal, error};

type Cause = Box<dyn std::error::Error + Send + Sync>;

const DENIALS: &[&str] = &[
    "403 Forbidden",
    "401 Unauthorized",
    "AccessDenied",
    "lacked the necessary privileges",
    "Permission denied",
];

const ARCHIVED: &[&str] = &["InvalidObjectState", "ObjectNotInActiveTierError", "BlobArchived"];

/// Codes of status 400 that blame the way that one request took, and not the request.
const PASSING: &[&str] = &["RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch"];

/// A disk stays this way until somebody does something about it.
const LASTING: &[io::ErrorKind] =
    &[IsADirectory, NotADirectory, InvalidFilename, QuotaExceeded, ReadOnlyFilesystem, StorageFull];

pub fn failure(verb: &str, location: &Location, cause: impl Into<Cause>) -> Error {
    let cause = cause.into();
    let text = redact(&cause.to_string());
    if ARCHIVED.iter().any(|code| text.contains(code)) {
        return archived(location).caused_by(text);
    }
    let shown = text.trim_end_matches(['.', ':', ' ']);
    keep_cause(error!(Storage, "Cannot {verb} {location}: {shown}.{}", advice(&text)), cause)
}

pub fn archived(file: &Location) -> Error {
    error!(
        FileArchived,
        "The file {file} is archived, and cannot be read until it is restored. Restore it with the store's own tools, \
         such as `aws s3api restore-object` or `az storage blob set-tier`."
    )
}

/// The messages of an error and of its causes.
pub(super) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let mut messages = Vec::from_iter(
        causes.map(|cause| cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ")),
    );
    messages.dedup();
    messages.join(": ")
}

/// Notes whether `cause` is a refusal, and makes it the source. One that quotes a secret gives way to its redacted text.
pub fn keep_cause(mut error: Error, cause: Cause) -> Error {
    let (text, details) = (cause.to_string(), format!("{cause:?}"));
    // object_store has the status and the code of most replies only in its text.
    let says = |answers: &[&str]| answers.iter().any(|answer| text.contains(answer));
    if says(DENIALS) {
        error = error.refused(Refusal::Denied);
    } else if says(&["NoSuchBucket", "ContainerNotFound"]) {
        error = error.refused(Refusal::NoBucket);
    } else if cause.downcast_ref::<io::Error>().is_some_and(|cause| LASTING.contains(&cause.kind()))
        || says(&[NO_CREDENTIALS])
        || (status(&text).is_some_and(is_lasting) && !says(PASSING))
    {
        error = error.refused(Refusal::Other);
    }
    match redact(&text) {
        redacted if redacted != text || redact(&details) != details => error.caused_by(redacted),
        _ => error.caused_by(cause),
    }
}

fn status(message: &str) -> Option<u16> {
    message.split_once("status code: ")?.1.get(..3)?.parse().ok()
}

/// The exceptions are a timeout, a throttle, and what a rival's write can cause.
fn is_lasting(status: u16) -> bool {
    matches!(status, 400..=499 | 501 | 505 | 507) && !matches!(status, 404 | 408 | 409 | 412 | 416 | 429)
}

/// Takes secrets out of a client's message, which may quote a signed URL or the server's echo of a key.
pub fn redact(message: &str) -> String {
    let is_secret = |name: &str| {
        ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|cloud| name.contains(cloud))
            && ["KEY", "SECRET", "TOKEN"].iter().any(|word| name.contains(word))
    };
    let secrets = settings::environment().into_iter().filter(|(name, _)| is_secret(name));
    hide(&summarize_reply(message), secrets.map(|(_, value)| value))
}

/// A sentence to add to an error, or nothing.
fn advice(message: &str) -> &'static str {
    if message.contains("169.254.169.254") {
        " Without credentials in its environment variables, lakeshift asks the machine's metadata service."
    } else if message.contains("403 Forbidden") || message.contains("401 Unauthorized") {
        " Check the credentials for this location, and what they are allowed to do."
    } else if matches!(status(message), Some(429 | 503)) {
        " The store has been too busy for minutes. Run the statement again later."
    } else if message.contains("No space left on device") {
        " Free some space there."
    } else {
        ""
    }
}

/// Keeps the code and the message of a server's XML reply. The rest may echo the signed request.
fn summarize_reply(message: &str) -> String {
    let Some((request, reply)) = message.split_once("<?xml") else { return message.to_owned() };
    match (element(reply, "Code"), element(reply, "Message").and_then(|text| text.lines().next())) {
        (Some(code), Some(text)) => format!("{}{code}: {text}", request.trim_end_matches('\u{feff}')),
        _ => message.to_owned(),
    }
}

/// The text of the first XML element with this name.
pub(super) fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0)
}

fn hide(message: &str, secrets: impl Iterator<Item = String>) -> String {
    let without_query = |word: &str| match word.split_once('?') {
        Some((url, _)) if url.contains("://") => url.to_owned(),
        _ => word.to_owned(),
    };
    let message = message.split(' ').map(without_query).collect::<Vec<_>>().join(" ");
    secrets
        .filter(|secret| secret.len() >= 6)
        .fold(message, |message, secret| message.replace(&secret, "***"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn signed_urls_and_echoed_keys_leave_a_message() {
        let message = "GET https://a.example/t?sig=abc failed: <Key>AKIAEXAMPLE</Key>";
        let hidden = super::hide(message, ["AKIAEXAMPLE".to_owned()].into_iter());
        assert_eq!(hidden, "GET https://a.example/t failed: <Key>***</Key>");
    }

    #[test]
    fn only_the_code_and_message_of_a_reply_are_kept() {
        let message = "403: <?xml version=\"1.0\"?>\n<Error><Code>Denied</Code><Message>No.\nTime:1</Message>\
                       <CanonicalRequest>x-amz-security-token:hunter2</CanonicalRequest></Error>";
        assert_eq!(super::redact(message), "403: Denied: No.");
    }
}
