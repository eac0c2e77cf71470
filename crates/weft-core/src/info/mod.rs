//! What users attach to MPI's objects: info hints (MPI 5.0, chapter 10), attributes and names.

mod attributes;
mod memory_kinds;
mod name;
mod program;

pub use attributes::{Attributes, Keyval, Owner};
pub use memory_kinds::{AssertedKinds, MEMORY_KINDS, request_memory_kinds, takes_cuda};
pub(crate) use name::Name;

use crate::{Result, error};

/// Keys with values, in the order in which the keys were first set.
///
/// Both are bytes, since a value may be a path in no particular encoding.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info {
    entries: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Info {
    pub const fn new() -> Self {
        Self { entries: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// A key that is set again keeps its place.
    pub fn set(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let (key, value) = (key.as_ref(), value.as_ref().to_vec());
        match self.position(key) {
            Some(index) => self.entries[index].1 = value,
            None => self.entries.push((key.to_vec(), value)),
        }
    }

    pub fn delete(&mut self, key: impl AsRef<[u8]>) -> Result<()> {
        let key = key.as_ref();
        let index = self.position(key).ok_or_else(|| {
            error!(InfoNoKey, "key is \"{}\", which the info object lacks", key.escape_ascii())
        })?;
        self.entries.remove(index);
        Ok(())
    }

    /// The value exactly as it was set.
    pub fn get_bytes(&self, key: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.position(key.as_ref()).map(|index| &self.entries[index].1[..])
    }

    /// The value as a hint: text, without the spaces around it that the standard allows.
    pub fn get(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.get_bytes(key)?).ok().map(str::trim)
    }

    /// A hint that reads as a `T`, such as a `bool` or an integer. Hints that do not are ignored.
    pub fn parse<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.get(key)?.parse().ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.entries.iter().map(|(key, value)| (&key[..], &value[..]))
    }

    fn position(&self, key: &[u8]) -> Option<usize> {
        self.entries.iter().position(|(known, _)| known == key)
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> Extend<(K, V)> for Info {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(key, value)| self.set(key, value));
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(K, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut info = Self::new();
        info.extend(entries);
        info
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorClass;

    #[test]
    fn keys_keep_their_order() {
        let mut info = Info::from_iter([("b", "1"), ("a", "2"), ("c", "3"), ("b", "4")]);
        info.delete("a").unwrap();
        assert_eq!(info, Info::from_iter([("b", "4"), ("c", "3")]));
        assert_eq!(info.delete("a").unwrap_err().class(), ErrorClass::InfoNoKey);
    }

    #[test]
    fn hints_are_trimmed_but_values_are_kept() {
        let mut info = Info::from_iter([("flag", " true "), ("count", "+12")]);
        info.set("path", b"\xff");
        assert_eq!(info.parse("flag"), Some(true));
        assert_eq!(info.parse("count"), Some(12));
        assert_eq!(info.parse::<u32>("flag"), None);
        assert_eq!(info.get_bytes("flag"), Some(&b" true "[..]));
        assert_eq!(info.get_bytes("path"), Some(&b"\xff"[..]));
    }
}
