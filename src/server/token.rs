//! The bearer token that a server is started with.

use std::fmt;

use subtle::ConstantTimeEq;

use crate::error::{Result, bail};

/// Proxies refuse much longer headers.
const LONGEST: usize = 4096;

pub(super) struct Token(String);

impl Token {
    pub fn new(text: &str) -> Result<Self> {
        if text.is_empty() {
            bail!(InvalidArgument, "The server needs a token. `openssl rand -hex 32` makes one.");
        }
        if text.len() > LONGEST || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            bail!(
                InvalidArgument,
                "No client could send this token. One has at most {LONGEST} visible ASCII characters, and no \
                 space or line break. `openssl rand -hex 32` makes one."
            );
        }
        Ok(Self(text.into()))
    }

    /// The time that this takes does not depend on how much of a guess is right.
    pub fn matches(&self, offered: &str) -> bool {
        self.0.as_bytes().ct_eq(offered.as_bytes()).into()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(hidden)")
    }
}
