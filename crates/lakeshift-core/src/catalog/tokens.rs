//! The bearer tokens with which principals call the server.

use sha2::{Digest, Sha256};

use super::database::Row;
use super::{Catalog, EVERYONE, check_principal, name, quote, same_principal};
use crate::clock::Millis;
use crate::error::{Result, bail};

/// Lets a scanner for leaked secrets know one of ours.
const PREFIX: &str = "lakeshift_";
const BYTES: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct TokenEntry {
    pub name: String,
    pub principal: String,
    pub comment: Option<String>,
    pub created_at: Millis,
    pub expires_at: Option<Millis>,
}

impl Catalog {
    /// Returns the token, which nothing can tell again.
    pub async fn create_token(&self, entry: &TokenEntry) -> Result<String> {
        let TokenEntry { name, principal, comment, created_at, expires_at } = entry;
        name::check_new(name)?;
        check_principal(principal)?;
        if same_principal(principal, EVERYONE) {
            bail!(InvalidArgument, "{EVERYONE:?} stands for everybody. Make the token for one principal.");
        }
        let token = format!("{PREFIX}{}", hex::encode(rand::random::<[u8; BYTES]>()));
        let insert = "INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (name) DO NOTHING";
        if self.change(insert, &[name, &digest(&token), principal, comment, created_at, expires_at]).await?
            == 0
        {
            bail!(
                ObjectAlreadyExists,
                "The token {} exists already. Choose another name, or run DROP TOKEN first.",
                quote(name)
            );
        }
        Ok(token)
    }

    pub async fn drop_token(&self, name: &str) -> Result<()> {
        if self.change("DELETE FROM tokens WHERE name = $1", &[&name]).await? == 0 {
            // The name is not repeated, since somebody may have given the token itself.
            bail!(ObjectNotFound, "There is no token of that name. SHOW TOKENS lists their names.");
        }
        Ok(())
    }

    /// In the order of their names, with those that have expired.
    pub async fn tokens(&self) -> Result<Vec<TokenEntry>> {
        let mut tokens = self.read().await?.select("SELECT * FROM tokens", &[], token_entry).await?;
        tokens.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tokens)
    }

    /// The record of a token that a client has sent, even if it has expired.
    pub async fn find_token(&self, token: &str) -> Result<Option<TokenEntry>> {
        let select = "SELECT * FROM tokens WHERE digest = $1";
        Ok(self.read().await?.select(select, &[&digest(token)], token_entry).await?.pop())
    }
}

/// Whether a token stands anywhere in `text`.
pub fn holds_token(text: &str) -> bool {
    text.split(PREFIX).skip(1).any(|rest| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= 2 * BYTES)
}

/// A token is 256 random bits, so it needs neither the salt nor the slow hash that a password would.
fn digest(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

fn token_entry(_: &Catalog, row: &Row) -> Result<TokenEntry> {
    Ok(TokenEntry {
        name: row.text("name")?,
        principal: row.text("principal")?,
        comment: row.optional_text("comment")?,
        created_at: row.number("created_at")?,
        expires_at: row.optional_number("expires_at")?,
    })
}
