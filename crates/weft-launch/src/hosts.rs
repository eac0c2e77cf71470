//! Host lists, from the command line and from hostfiles.

use std::collections::HashMap;
use std::net::Ipv6Addr;
use std::path::Path;

use weft_pmi::printable;
use weft_settings::text_file;

/// A bound that turns a mistyped count into a message instead of an exhausted memory.
pub const MAX_RANKS: u32 = 1 << 22;

/// A host list that cannot be used. The text says where and why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct HostError(String);

impl HostError {
    pub(crate) fn new(text: String) -> Self {
        Self(text)
    }
}

/// Hosts in the order of their first mention, each with its number of slots. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostList(Vec<(String, u32)>);

impl HostList {
    /// Reads `a,b` or `a:2,b:2`.
    pub fn parse(list: &str) -> Result<Self, HostError> {
        let fail =
            |why: String| HostError(format!("in the host list `{}`: {why}", printable(list)));
        let mut entries = Vec::new();
        for entry in list.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let (name, slots) = parse_entry(entry).map_err(fail)?;
            entries.push((name, slots.unwrap_or(1)));
        }
        Self::merge(entries).map_err(fail)
    }

    pub fn read(path: &Path) -> Result<Self, HostError> {
        let fail = |why: String| {
            HostError(format!("hostfile {}: {why}", printable(&path.to_string_lossy())))
        };
        text_file::read(path).and_then(|text| Self::parse_text(&text)).map_err(fail)
    }

    /// Reads the content of a hostfile. The error says which line is wrong, and why.
    pub fn parse_file(bytes: &[u8]) -> Result<Self, String> {
        Self::parse_text(&text_file::decode(bytes))
    }

    pub(crate) fn from_pairs<'a>(
        pairs: impl Iterator<Item = (&'a str, u32)>,
    ) -> Result<Self, String> {
        let checked =
            |(name, slots): (&'a str, u32)| Ok((parse_entry(name)?.0, slots.min(MAX_RANKS)));
        let entries = pairs.map(checked).collect::<Result<_, String>>()?;
        Self::merge(entries)
    }

    /// Both lists as one. The slots of a host that is in both add up.
    pub fn followed_by(&self, other: &Self) -> Self {
        let entries = self.0.iter().chain(&other.0).map(|(name, slots)| (&**name, *slots));
        Self::merge(entries.collect()).expect("neither list is empty")
    }

    pub(crate) fn single(name: String, slots: u32) -> Self {
        Self(vec![(name, slots)])
    }

    /// Each host with its slots.
    pub fn entries(&self) -> &[(String, u32)] {
        &self.0
    }

    fn parse_text(text: &str) -> Result<Self, String> {
        let mut entries = Vec::new();
        for (index, line) in text.lines().enumerate() {
            entries.extend(parse_line(line).map_err(|why| {
                let shown =
                    printable(&line.replace('\t', " ").chars().take(200).collect::<String>());
                format!("line {number}: {why}\n  {number} | {shown}", number = index + 1)
            })?);
        }
        Self::merge(entries)
    }

    /// Schedulers write a host once for each slot, so repeats add up.
    fn merge(entries: Vec<(&str, u32)>) -> Result<Self, String> {
        let mut hosts: Vec<(String, u32)> = Vec::new();
        let mut places = HashMap::new();
        for (name, slots) in entries.into_iter().filter(|&(_, slots)| slots > 0) {
            let place = *places.entry(name).or_insert_with(|| {
                hosts.push((name.to_owned(), 0));
                hosts.len() - 1
            });
            hosts[place].1 = hosts[place].1.saturating_add(slots);
        }
        if hosts.is_empty() {
            Err("there is no host with a slot".to_owned())
        } else {
            Ok(Self(hosts))
        }
    }
}

/// `None` for a line without a host.
fn parse_line(line: &str) -> Result<Option<(&str, u32)>, String> {
    let line = line.split('#').next().unwrap_or_default().trim();
    if line.is_empty() {
        return Ok(None);
    }
    text_file::require_decoded(line)?;
    let (entry, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let (name, mut slots) = parse_entry(entry)?;
    let mut most = None;
    let spaced = rest.replace('=', " = ");
    let words: Vec<&str> = spaced.split_whitespace().collect();
    for option in words.chunks(3) {
        let key = option[0].to_ascii_lowercase().replace('-', "_");
        let (target, value) = match (key.as_str(), &option[1..]) {
            ("slots" | "slot" | "cpu" | "count", ["=", value]) => (&mut slots, value),
            ("max_slots", ["=", value]) => (&mut most, value),
            _ => {
                return Err(format!(
                    "expected slots=N after the host, found `{}`",
                    excerpt(option[0])
                ));
            }
        };
        if target.replace(parse_slots(value)?).is_some() {
            return Err("the number of slots is given twice".to_owned());
        }
    }
    Ok(Some((name, slots.or(most).unwrap_or(1))))
}

/// Reads `host`, `host:N`, a bare IPv6 address or `[address]:N`.
fn parse_entry(entry: &str) -> Result<(&str, Option<u32>), String> {
    let is_ipv6 = |text: &str| {
        let address = text.rsplit('@').next().and_then(|text| text.split('%').next());
        address.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
    };
    let (name, slots) = match entry.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, "")) => (address, None),
        Some((address, rest)) => (address, Some(rest.strip_prefix(':').unwrap_or(entry))),
        None if is_ipv6(entry) => (entry, None),
        None => entry.split_once(':').map_or((entry, None), |(name, slots)| (name, Some(slots))),
    };
    // The name becomes an argument of ssh, where a leading dash would make it an option.
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-@%:".contains(c);
    if name.is_empty() || name.len() > 320 || name.starts_with('-') || !name.chars().all(allowed) {
        return Err(format!("`{}` is not a host name or address", excerpt(entry)));
    }
    Ok((name, slots.map(parse_slots).transpose()?))
}

fn parse_slots(text: &str) -> Result<u32, String> {
    let slots = text.parse().ok().filter(|&slots| slots <= MAX_RANKS);
    slots.ok_or_else(|| format!("`{}` is not a number of slots", excerpt(text)))
}

/// Enough of `text` for a message, with nothing that a terminal would act on.
pub(crate) fn excerpt(text: &str) -> String {
    printable(&text.chars().take(80).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(entries: &[(&str, u32)]) -> HostList {
        HostList(entries.iter().map(|&(name, slots)| (name.to_owned(), slots)).collect())
    }

    #[test]
    fn lists_take_counts_repeats_and_addresses() {
        assert_eq!(HostList::parse("a:2, b,a,").unwrap(), list(&[("a", 3), ("b", 1)]));
        assert_eq!(
            HostList::parse("fd00::2,[fd00::3]:4,[::1],fe80::1%eth0,me@10.0.0.1:2").unwrap(),
            list(&[
                ("fd00::2", 1),
                ("fd00::3", 4),
                ("::1", 1),
                ("fe80::1%eth0", 1),
                ("me@10.0.0.1", 2)
            ])
        );
    }

    #[test]
    fn bad_lists_are_refused() {
        for text in
            ["", ",", "a:0", "a:", "a:x", "a:-1", ":2", "-v", "a b", "a;b", "[::1]2", "[::1"]
        {
            assert!(HostList::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn hostfiles_read_the_same_however_they_were_saved() {
        let plain = "# two hosts\n\na slots=2\nb:1 # first\n\tb\tSlots = 2 max-slots=8 \nc slots=0";
        let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let files = [
            plain.into(),
            format!("\u{feff}{}", plain.replace('\n', "\r\n")).into_bytes(),
            plain.replace('\n', "\r").into_bytes(),
            plain.replace(' ', "\u{a0}").into_bytes(),
            [b"# caf\xe9\n", plain.as_bytes()].concat(),
            utf16,
        ];
        for file in files {
            assert_eq!(HostList::parse_file(&file).unwrap(), list(&[("a", 2), ("b", 3)]));
        }
    }

    #[test]
    fn a_wrong_line_is_shown_with_its_number() {
        assert_eq!(
            HostList::parse_file(b"a\r\n\r\nb slots=two\r\n").unwrap_err(),
            "line 3: `two` is not a number of slots\n  3 | b slots=two"
        );
        for line in ["a b", "a 4", "a,b", "a slots", "a slots=", "a:2 slots=3", "slots=2"] {
            assert!(
                HostList::parse_file(line.as_bytes()).unwrap_err().starts_with("line 1"),
                "{line}"
            );
        }
    }
}
