//! Makes a client's error into ours: without secrets, on one line, and with a way out where one is known.

use std::io;
use std::io::ErrorKind::{
    InvalidFilename, IsADirectory, NotADirectory, QuotaExceeded, ReadOnlyFilesystem, StorageFull,
};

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

/// A disk stays this way until somebody does something about it.
const LASTING: &[io::ErrorKind] =
    &[IsADirectory, NotADirectory, InvalidFilename, QuotaExceeded, ReadOnlyFilesystem, StorageFull];

pub fn failure(verb: &str, location: &Location, cause: impl Into<Cause>) -> Error {
    let cause = cause.into();
    let text = redact(&cause.to_string());
    let shown = text.trim_end_matches(['.', ':', ' ']);
    keep_cause(error!(Storage, "Cannot {verb} {location}: {shown}.{}", advice(&text)), cause)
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
    } else if cause.downcast_ref::<io::Error>().is_some_and(|cause| LASTING.contains(&cause.kind())) {
        error = error.refused(Refusal::Other);
    }
    match redact(&text) {
        redacted if redacted != text || redact(&details) != details => error.caused_by(redacted),
        _ => error.caused_by(cause),
    }
}

/// Takes secrets out of a client's message, which may quote a signed URL or the server's echo of a key.
pub fn redact(message: &str) -> String {
    let is_secret = |name: &str| {
        ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|prefix| name.starts_with(prefix))
            && ["KEY", "SECRET", "TOKEN"].iter().any(|word| name.contains(word))
    };
    let secrets = settings::environment().into_iter().filter(|(name, _)| is_secret(name));
    hide(&summarize_reply(message), secrets.map(|(_, value)| value))
}

/// A sentence to add to an error, or nothing.
fn advice(message: &str) -> &'static str {
    if message.contains("169.254.169.254") {
        " Without credentials in its environment variables, lakeshift asks the machine's metadata service. \
         It reads no profile files."
    } else if message.contains("403 Forbidden") || message.contains("401 Unauthorized") {
        " Check the credentials in the environment, and what they are allowed to do."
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
