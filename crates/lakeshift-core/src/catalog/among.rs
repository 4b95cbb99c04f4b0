//! A set of texts that an index can find in one query: some keys, or each way in which some locations may be stored.

use std::collections::BTreeSet;

use super::Catalog;
use crate::storage::{ALIASES, AZURE, Location};

/// Every character of a stored location comes before this one.
const END: char = '\u{7f}';

/// SQLite limits the parameters of a query, and the depth of its condition.
pub(super) const KEYS_PER_QUERY: usize = 500;
pub(super) const PLACES_PER_QUERY: usize = 32;

#[derive(Default)]
pub(super) struct Among {
    texts: BTreeSet<String>,
    prefixes: BTreeSet<String>,
    is_everything: bool,
}

impl Among {
    pub fn everything() -> Self {
        Self { is_everything: true, ..Self::default() }
    }

    pub fn keys(keys: &[String]) -> Self {
        Self { texts: keys.iter().cloned().collect(), ..Self::default() }
    }

    pub fn at<'a>(catalog: &Catalog, places: impl IntoIterator<Item = &'a Location>) -> Self {
        let texts = places.into_iter().flat_map(|place| spellings(catalog, place)).collect();
        Self { texts, ..Self::default() }
    }

    /// At least each location that [may overlap](Location::may_overlap) one of `places`. The caller decides which do.
    pub fn near(catalog: &Catalog, places: &[Location]) -> Self {
        let is_azure = |place: &Location| AZURE.iter().any(|start| place.origin().starts_with(start));
        let (mut near, mut places) = (Self::default(), places.to_vec());
        if places.iter().any(is_azure) {
            near.prefixes.extend(AZURE.map(String::from));
            // The warehouse's own locations are stored without a scheme.
            if is_azure(&catalog.root) {
                let twins = places.iter().filter(|place| is_azure(place));
                let twins = Vec::from_iter(twins.map(|place| catalog.root.with_key(place.key().to_owned())));
                places.extend(twins);
            }
        }
        for place in &places {
            // Relative locations have no prefix in common.
            if place.contains(&catalog.root) {
                return Self::everything();
            }
            let own = spellings(catalog, place);
            near.prefixes.extend(own.iter().map(|own| format!("{}/", own.strip_suffix('/').unwrap_or(own))));
            near.texts.extend(place.ancestors().flat_map(|above| spellings(catalog, &above)).chain(own));
        }
        near
    }

    /// `sql` with the condition in the place of each `{column}`, and the values of its parameters.
    pub fn fill(&self, sql: &'static str) -> (String, Vec<String>) {
        let mut pieces = sql.split(['{', '}']);
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        while let (Some(column), Some(rest)) = (pieces.next(), pieces.next()) {
            filled.extend(["(", &self.condition(column), ")", rest]);
        }
        let ranges = self.prefixes.iter().flat_map(|start| [start.clone(), format!("{start}{END}")]);
        (filled, self.texts.iter().cloned().chain(ranges).collect())
    }

    fn condition(&self, column: &str) -> String {
        let list = Vec::from_iter((1..=self.texts.len()).map(|number| format!("${number}"))).join(", ");
        let firsts = (self.texts.len() + 1..).step_by(2).take(self.prefixes.len());
        let ranges = firsts.map(|first| format!("{column} BETWEEN ${first} AND ${}", first + 1));
        match self.texts.is_empty() {
            true => self.is_everything.to_string(),
            false => Vec::from_iter([format!("{column} IN ({list})")].into_iter().chain(ranges)).join(" OR "),
        }
    }
}

/// A location in the warehouse is stored by its URL if the warehouse was elsewhere then. A move keeps the scheme that
/// was typed.
fn spellings(catalog: &Catalog, place: &Location) -> BTreeSet<String> {
    let typed = ALIASES.iter().map(|(alias, _)| place.clone().with_alias(Some(alias)).typed_url());
    typed.chain([catalog.encode(place), place.url()]).collect()
}
