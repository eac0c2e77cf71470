//! Host lists, from the command line and from hostfiles.

use std::collections::HashMap;
use std::net::Ipv6Addr;
use std::path::Path;

use weft_pmi::printable;
use weft_settings::text_file;

use crate::host_ranges::{self, MAX_HOSTS};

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
pub struct HostList {
    entries: Vec<(String, u32)>,
    /// The slots in the order in which they were written, with their hosts' places in `entries`.
    mentions: Vec<(usize, u32)>,
    options: Vec<(String, HostOptions)>,
}

/// What Hydra's hostfiles may say of a host besides its slots.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostOptions {
    /// `binding=`, which takes the values of `--bind-to`.
    pub binding: Option<String>,
    /// `ifhn=`, the name or address of the interface to use.
    pub interface_address: Option<String>,
}

impl HostList {
    /// Reads `a,b`, `a:2,b:2` or `node[01-64]:2`.
    pub fn parse(list: &str) -> Result<Self, HostError> {
        let fail =
            |why: String| HostError(format!("in the host list `{}`: {why}", printable(list)));
        let mut entries = Vec::new();
        for entry in host_ranges::split(list).map(str::trim).filter(|entry| !entry.is_empty()) {
            let (names, slots) = parse_entry(entry, entries.len()).map_err(fail)?;
            entries.extend(names.into_iter().map(|name| (name, slots.unwrap_or(1))));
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
        let mut entries = Vec::new();
        for (entry, slots) in pairs {
            let (names, _) = parse_entry(entry, entries.len())?;
            entries.extend(names.into_iter().map(|name| (name, slots.min(MAX_RANKS))));
        }
        Self::merge(entries)
    }

    /// Both lists as one. The slots of a host that is in both add up, at its first place.
    pub fn followed_by(&self, other: &Self) -> Self {
        let both = Self::merge([&self.entries[..], &other.entries].concat());
        both.and_then(|both| Self::merge(both.entries)).expect("neither list is empty")
    }

    /// These hosts as `file` describes them. They keep their own slots only if `keeps_slots`.
    pub fn chosen_from(&self, file: Self, keeps_slots: bool) -> Result<Self, HostError> {
        let listed: HashMap<_, _> = file.entries.into_iter().collect();
        let entry = |(name, own): &(String, u32)| match listed.get(name) {
            Some(&slots) => Ok((name.clone(), if keeps_slots { *own } else { slots })),
            None => Err(HostError(format!("-host names {name}, which is not in the hostfile"))),
        };
        let chosen = Self::merge(self.entries.iter().map(entry).collect::<Result<_, _>>()?);
        Ok(Self { options: file.options, ..chosen.map_err(HostError)? })
    }

    /// The hosts that have any.
    pub fn options(&self) -> &[(String, HostOptions)] {
        &self.options
    }

    pub(crate) fn single(name: String, slots: u32) -> Self {
        Self { entries: vec![(name, slots)], mentions: vec![(0, slots)], options: Vec::new() }
    }

    /// Each host with its slots.
    pub fn entries(&self) -> &[(String, u32)] {
        &self.entries
    }

    /// The same, but a host that is named again after another comes again, as under Hydra.
    pub(crate) fn mentions(&self) -> impl Iterator<Item = (&str, u32)> {
        self.mentions.iter().map(|&(place, slots)| (&*self.entries[place].0, slots))
    }

    fn parse_text(text: &str) -> Result<Self, String> {
        let (mut entries, mut all_options) = (Vec::new(), Vec::new());
        parse_lines(text, |line| {
            let (names, slots, options) = parse_line(line, entries.len())?;
            if options != HostOptions::default() {
                all_options.extend(names.iter().map(|name| (name.clone(), options.clone())));
            }
            entries.extend(names.into_iter().map(|name| (name, slots)));
            Ok(())
        })?;
        Ok(Self { options: all_options, ..Self::merge(entries)? })
    }

    /// Schedulers write a host once for each slot, so repeats add up.
    fn merge(entries: Vec<(String, u32)>) -> Result<Self, String> {
        let mut hosts: Vec<(String, u32)> = Vec::new();
        let (mut places, mut mentions) = (HashMap::new(), Vec::<(usize, u32)>::new());
        for (name, slots) in entries.into_iter().filter(|&(_, slots)| slots > 0) {
            let place = *places.entry(name).or_insert_with_key(|name| {
                hosts.push((name.clone(), 0));
                hosts.len() - 1
            });
            hosts[place].1 = hosts[place].1.saturating_add(slots);
            match mentions.last_mut() {
                Some((last, sum)) if *last == place => *sum = sum.saturating_add(slots),
                _ => mentions.push((place, slots)),
            }
        }
        if hosts.is_empty() {
            Err("there is no host with a slot".to_owned())
        } else {
            Ok(Self { entries: hosts, mentions, options: Vec::new() })
        }
    }
}

/// Gives `parse` each line that is more than a comment. An error shows the line with its number.
pub(crate) fn parse_lines(
    text: &str,
    mut parse: impl FnMut(&str) -> Result<(), String>,
) -> Result<(), String> {
    for (line, number) in text.lines().zip(1..) {
        let content = line.split('#').next().unwrap_or_default().trim();
        if content.is_empty() {
            continue;
        }
        text_file::require_decoded(content).and_then(|()| parse(content)).map_err(|why| {
            let shown = printable(&line.replace('\t', " ").chars().take(200).collect::<String>());
            format!("line {number}: {why}\n  {number} | {shown}")
        })?;
    }
    Ok(())
}

/// The line's hosts, which follow `earlier` others, with the slots and the options of each.
fn parse_line(line: &str, earlier: usize) -> Result<(Vec<String>, u32, HostOptions), String> {
    let (entry, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let (mut names, mut slots) = parse_entry(entry, earlier)?;
    let (mut most, mut options) = (None, HostOptions::default());
    let is_bare_count = rest.trim_start().starts_with(|first: char| first.is_ascii_digit());
    let spaced = format!("{}{rest}", if is_bare_count { "slots=" } else { "" }).replace('=', " = ");
    let words: Vec<&str> = spaced.split_whitespace().collect();
    let count = |target: &mut Option<u32>, value| match target.replace(parse_slots(value)?) {
        Some(_) => Err("the number of slots is given twice".to_owned()),
        None => Ok(()),
    };
    for option in words.chunks(3) {
        let key = option[0].to_ascii_lowercase().replace('-', "_");
        match (key.as_str(), &option[1..]) {
            ("slots" | "slot" | "cpu" | "count", &["=", value]) => count(&mut slots, value)?,
            ("max_slots", &["=", value]) => count(&mut most, value)?,
            ("binding", &["=", value]) => options.binding = Some(value.to_owned()),
            ("ifhn", &["=", value]) => options.interface_address = Some(value.to_owned()),
            ("user" | "username", &["=", user]) => {
                names.iter_mut().for_each(|name| *name = format!("{user}@{name}"));
                if !names.iter().all(|name| is_host_name(name)) {
                    return Err(format!("`{}` is not a user's name", excerpt(user)));
                }
            }
            _ => {
                return Err(format!(
                    "expected slots=N after the host, found `{}`",
                    excerpt(option[0])
                ));
            }
        }
    }
    Ok((names, slots.or(most).unwrap_or(1), options))
}

/// The name becomes an argument of ssh, where a leading dash would make it an option.
fn is_host_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-@%:".contains(c);
    (1..=320).contains(&name.len()) && !name.starts_with('-') && name.chars().all(allowed)
}

/// Reads `host`, `host:N`, a bare IPv6 address or `[address]:N`. A host may have ranges.
fn parse_entry(entry: &str, earlier: usize) -> Result<(Vec<String>, Option<u32>), String> {
    let is_ipv6 = |text: &str| {
        let address = text.rsplit('@').next().and_then(|text| text.split('%').next());
        address.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
    };
    let (pattern, slots) = match entry.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, "")) => (address, None),
        Some((address, rest)) => (address, Some(rest.strip_prefix(':').unwrap_or(entry))),
        None if is_ipv6(entry) => (entry, None),
        None => entry.split_once(':').map_or((entry, None), |(name, slots)| (name, Some(slots))),
    };
    let names = host_ranges::expand(pattern, MAX_HOSTS.saturating_sub(earlier))?;
    if !names.iter().all(|name| is_host_name(name)) {
        return Err(format!("`{}` is not a host name or address", excerpt(entry)));
    }
    Ok((names, slots.map(parse_slots).transpose()?))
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
        HostList {
            entries: entries.iter().map(|&(name, slots)| (name.to_owned(), slots)).collect(),
            mentions: entries.iter().map(|entry| entry.1).enumerate().collect(),
            options: Vec::new(),
        }
    }

    #[test]
    fn lists_take_counts_repeats_and_addresses() {
        let repeated = HostList::parse("a,a, b,a,").unwrap();
        assert_eq!(repeated.entries(), list(&[("a", 3), ("b", 1)]).entries());
        assert_eq!(Vec::from_iter(repeated.mentions()), [("a", 2), ("b", 1), ("a", 1)]);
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
    fn ranges_stand_for_their_hosts_in_lists_and_files() {
        let expected = list(&[("n09", 2), ("n10", 2), ("n3", 2), ("me@10.0.0.1", 1), ("::1", 4)]);
        assert_eq!(HostList::parse("n[09-10,3]:2,me@10.0.0.[1],[::1]:4").unwrap(), expected);
        let file = b"n[09-10,3] slots=2\nme@10.0.0.[1-1]\n[::1]:4";
        assert_eq!(HostList::parse_file(file).unwrap(), expected);
    }

    #[test]
    fn a_range_that_is_wrong_or_too_long_says_which() {
        for (text, words) in [
            ("n[2-1]", "not a range of hosts"),
            ("n[1-2", "not a range of hosts"),
            ("n[a-c]", "not a range of hosts"),
            ("n[1-2];x", "not a host name"),
            ("n[0-4294967295]", "longer than 1048576 hosts"),
            ("r[1-2000]n[1-2000]", "longer than 1048576 hosts"),
            ("a,n[1-1048576]", "longer than 1048576 hosts"),
        ] {
            let in_file = HostList::parse_file(text.replace(',', "\n").as_bytes()).unwrap_err();
            for error in [HostList::parse(text).unwrap_err().to_string(), in_file] {
                assert!(error.contains(words), "{error}");
            }
        }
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
    fn a_line_may_have_a_bare_count_and_hydras_options() {
        let hosts = HostList::parse_file(b"a 2\nb:3 user=me binding=user:0,1 ifhn=b-ib").unwrap();
        assert_eq!(hosts.entries(), list(&[("a", 2), ("me@b", 3)]).entries());
        let options = HostOptions {
            binding: Some("user:0,1".into()),
            interface_address: Some("b-ib".into()),
        };
        assert_eq!(hosts.options(), [("me@b".to_owned(), options)]);
    }

    #[test]
    fn a_wrong_line_is_shown_with_its_number() {
        assert_eq!(
            HostList::parse_file(b"a\r\n\r\nb slots=two\r\n").unwrap_err(),
            "line 3: `two` is not a number of slots\n  3 | b slots=two"
        );
        for line in
            ["a b", "a 4 4", "a user=-v", "a,b", "a slots", "a slots=", "a:2 slots=3", "slots=2"]
        {
            assert!(
                HostList::parse_file(line.as_bytes()).unwrap_err().starts_with("line 1"),
                "{line}"
            );
        }
    }
}
