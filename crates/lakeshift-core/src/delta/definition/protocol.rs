//! The protocol action: which table features a client must know.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::features::{self, COLUMN_MAPPING};

const READER_FEATURES: u32 = 3;
const WRITER_FEATURES: u32 = 7;

/// The features that each legacy writer version adds to the one before.
const LEGACY: [(u32, &str); 7] = [
    (2, "appendOnly"),
    (2, "invariants"),
    (3, "checkConstraints"),
    (4, "changeDataFeed"),
    (4, "generatedColumns"),
    (5, COLUMN_MAPPING),
    (6, "identityColumns"),
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    pub min_reader_version: u32,
    pub min_writer_version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<BTreeSet<String>>,
}

/// What every Delta client can read and write.
impl Default for Protocol {
    fn default() -> Self {
        Self::legacy(1, 2)
    }
}

impl Protocol {
    pub fn legacy(min_reader_version: u32, min_writer_version: u32) -> Self {
        Self { min_reader_version, min_writer_version, reader_features: None, writer_features: None }
    }

    /// The features that a reader needs, listed or implied by a legacy version.
    pub fn for_readers(&self) -> BTreeSet<&str> {
        match self.min_reader_version {
            ..2 => BTreeSet::new(),
            2 => [COLUMN_MAPPING].into(),
            _ => self.reader_features.iter().flatten().map(String::as_str).collect(),
        }
    }

    /// All features, listed or implied.
    pub fn features(&self) -> BTreeSet<&str> {
        let mut features = self.for_readers();
        if self.min_writer_version >= WRITER_FEATURES {
            features.extend(self.writer_features.iter().flatten().map(String::as_str));
        } else {
            // Column mapping counts only if readers are held to it too, and then it is there already.
            let implied = LEGACY
                .iter()
                .filter(|(since, name)| *since <= self.min_writer_version && *name != COLUMN_MAPPING);
            features.extend(implied.map(|(_, name)| name));
        }
        features
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features().contains(feature)
    }

    /// The least protocol that adds `feature` to this one. A legacy protocol stays legacy if it can, for the
    /// sake of old clients, and otherwise lists what it implied.
    pub fn with(&self, feature: &str) -> Self {
        if self.has(feature) {
            return self.clone();
        }
        let reader = if feature == COLUMN_MAPPING { 2 } else { 1 };
        match LEGACY.iter().find(|(_, name)| *name == feature) {
            Some((writer, _)) if self.min_writer_version < WRITER_FEATURES => self.at_least(reader, *writer),
            _ => {
                let for_readers = feature != COLUMN_MAPPING && features::binds_readers(feature);
                let mut raised =
                    self.at_least(if for_readers { READER_FEATURES } else { reader }, WRITER_FEATURES);
                raised.writer_features.get_or_insert_default().insert(feature.to_owned());
                if let Some(listed) =
                    raised.reader_features.as_mut().filter(|_| features::binds_readers(feature))
                {
                    listed.insert(feature.to_owned());
                }
                raised
            }
        }
    }

    /// Raises the version numbers and keeps every feature.
    pub(crate) fn at_least(&self, reader: u32, writer: u32) -> Self {
        let min_reader_version = self.min_reader_version.max(reader);
        let min_writer_version = match min_reader_version {
            READER_FEATURES.. => self.min_writer_version.max(WRITER_FEATURES),
            2 => self.min_writer_version.max(writer).max(5),
            _ => self.min_writer_version.max(writer),
        };
        let owned =
            |features: BTreeSet<&str>| features.into_iter().map(str::to_owned).collect::<BTreeSet<_>>();
        let mut all = owned(self.features());
        all.extend((min_reader_version == 2).then(|| COLUMN_MAPPING.to_owned()));
        Self {
            min_reader_version,
            min_writer_version,
            reader_features: (min_reader_version >= READER_FEATURES).then(|| owned(self.for_readers())),
            writer_features: (min_writer_version >= WRITER_FEATURES).then_some(all),
        }
    }

    /// The least protocol that is lower than neither.
    pub(crate) fn union(&self, other: &Self) -> Self {
        let raised = self.at_least(other.min_reader_version, other.min_writer_version);
        other.features().into_iter().fold(raised, |protocol, feature| protocol.with(feature))
    }

    /// Drops a feature that binds writers alone, and goes back to a legacy version if one implies exactly the rest.
    pub fn without(&self, feature: &str) -> Self {
        let mut lowered = self.clone();
        if !lowered.writer_features.as_mut().is_some_and(|listed| listed.remove(feature)) {
            return lowered;
        }
        let reader = lowered.min_reader_version;
        let mut legacy = (1..WRITER_FEATURES).map(|writer| Self::legacy(reader, 1).at_least(reader, writer));
        let same = legacy.find(|legacy| reader < READER_FEATURES && legacy.features() == lowered.features());
        same.unwrap_or(lowered)
    }

    /// Whether the version numbers are ones that exist today.
    pub fn is_known(&self) -> (bool, bool) {
        (self.min_reader_version <= READER_FEATURES, self.min_writer_version <= WRITER_FEATURES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::delta::definition::features::IN_COMMIT_TIMESTAMP;

    #[test]
    fn raising_a_legacy_protocol_lists_what_it_implied() {
        let raised = Protocol::legacy(2, 5).with("deletionVectors");
        assert_eq!(raised.for_readers(), ["columnMapping", "deletionVectors"].into());
        assert_eq!(raised.writer_features.unwrap().len(), 7);
    }

    #[test]
    fn dropping_an_added_feature_restores_each_legacy_protocol() {
        for (reader, writer) in [(1, 1), (1, 2), (1, 3), (1, 4), (2, 5), (2, 6), (1, 6)] {
            let legacy = Protocol::legacy(reader, writer);
            assert_eq!(legacy.with(IN_COMMIT_TIMESTAMP).without(IN_COMMIT_TIMESTAMP), legacy);
        }
    }

    #[test]
    fn a_union_is_lower_than_neither_side() {
        let protocols = [
            Protocol::legacy(1, 1),
            Protocol::legacy(1, 4),
            Protocol::legacy(2, 5),
            Protocol::default().with(IN_COMMIT_TIMESTAMP),
            Protocol::legacy(1, 1).with("timestampNtz"),
        ];
        for a in &protocols {
            for b in &protocols {
                let union = a.union(b);
                for side in [a, b] {
                    assert!(union.features().is_superset(&side.features()), "{a:?} {b:?}");
                    assert!(union.for_readers().is_superset(&side.for_readers()), "{a:?} {b:?}");
                    assert!(union.min_writer_version >= side.min_writer_version);
                }
                assert_eq!(union.reader_features.is_some(), union.min_reader_version == 3);
            }
        }
    }
}
