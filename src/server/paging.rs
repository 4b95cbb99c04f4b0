//! Pages of a list.
//!
//! A page token holds the last name that was sent, and not a position. So whatever is made or dropped between two
//! pages, each name that lasts is sent once.

use serde::Deserialize;

use super::failure::{Code, Failure};

#[derive(Deserialize)]
pub(super) struct Paging {
    max_results: Option<i64>,
    page_token: Option<String>,
}

pub(super) struct Page<T> {
    pub items: Vec<T>,
    /// Absent on the last page.
    pub next_token: Option<String>,
}

impl Paging {
    /// The page that was asked for, in the order of the names.
    pub fn cut<T>(&self, mut items: Vec<T>, name: impl Fn(&T) -> &str) -> Result<Page<T>, Failure> {
        let length = match self.max_results {
            // DuckDB asks for no length and never for a second page, so any default would hide tables from it.
            None | Some(0) => usize::MAX,
            Some(length) => usize::try_from(length).map_err(|_| {
                Code::InvalidArgument
                    .failure(format!("max_results is {length}. Give 1 or more, or 0 for all."))
            })?,
        };
        let after = hex::decode(self.page_token.as_deref().unwrap_or_default());
        let Ok(Ok(after)) = after.map(String::from_utf8) else {
            return Err(Code::InvalidArgument
                .failure("The page_token is not from this server. Send a next_page_token as it came."));
        };
        items.retain(|item| name(item) > after.as_str());
        items.sort_by(|a, b| name(a).cmp(name(b)));
        let has_more = items.len() > length;
        items.truncate(length);
        // Hexadecimal survives a client that puts it in a URL unescaped.
        let next_token = items.last().filter(|_| has_more).map(|last| hex::encode(name(last)));
        Ok(Page { items, next_token })
    }
}
