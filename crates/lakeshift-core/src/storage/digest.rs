//! A fixed-size stand-in for a path.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Stands for a path in a set of millions. At 128 bits, a collision is less likely than a disk error.
/// It may differ between builds, so it is never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest(u64, u64);

impl Digest {
    pub fn of(value: &(impl Hash + ?Sized)) -> Self {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        let first = hasher.finish();
        hasher.write_u8(1);
        Self(first, hasher.finish())
    }
}

impl From<Digest> for u128 {
    fn from(Digest(high, low): Digest) -> Self {
        u128::from(high) << 64 | u128::from(low)
    }
}
