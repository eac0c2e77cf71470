//! The counters of one port or interface.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::names::{Kind, kind};

/// By the driver's name for each. It collects only the names that have a [`Kind`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts(BTreeMap<String, u64>);

impl FromIterator<(String, u64)> for Counts {
    fn from_iter<T: IntoIterator<Item = (String, u64)>>(all: T) -> Self {
        Self(all.into_iter().filter(|(name, _)| kind(name).is_some()).collect())
    }
}

impl Counts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, wanted: Kind) -> impl Iterator<Item = (&str, u64)> {
        let named = self.0.iter().filter(move |(name, _)| kind(name) == Some(wanted));
        named.map(|(name, &value)| (name.as_str(), value))
    }

    /// In the busier direction. Several counters may count the same packets, so no sum is taken.
    pub fn packets(&self) -> u64 {
        self.of(Kind::Packets).map(|(_, value)| value).max().unwrap_or(0)
    }

    /// All but the packets and the zeros.
    pub fn events(&self) -> impl Iterator<Item = (Kind, &str, u64)> {
        let all = self.0.iter().filter_map(|(name, &value)| Some((kind(name)?, &**name, value)));
        all.filter(|&(kind, _, value)| kind != Kind::Packets && value > 0)
    }

    /// Those that have grown. One that was reset or has wrapped meanwhile is left out.
    pub fn since(&self, earlier: &Self) -> Self {
        let growth = |(name, value): (&String, &u64)| {
            Some((name.clone(), value.checked_sub(*earlier.0.get(name)?).filter(|&by| by > 0)?))
        };
        Self(self.0.iter().filter_map(growth).collect())
    }
}
