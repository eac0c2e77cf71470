//! Slurm's short form for many hosts, such as `gpu[08-10,12],rack[1-2]n[1-4]`.

use crate::hosts::excerpt;

/// The most names that the ranges of one list may stand for.
pub const MAX_HOSTS: usize = 1 << 20;

const MAX_LIST_LEN: usize = 1 << 20;
const MAX_NAME_LEN: usize = 255;

pub fn expand_names(list: &str) -> Result<Vec<String>, String> {
    if list.len() > MAX_LIST_LEN {
        return Err("the list is longer than 1 MiB".to_owned());
    }
    let mut names = Vec::new();
    for pattern in split(list.trim()) {
        names.extend(expand(pattern, MAX_HOSTS.saturating_sub(names.len()))?);
    }
    Ok(names)
}

/// At the commas outside brackets.
pub fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    list.split(move |c: char| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ',' && depth == 0
    })
}

/// Refuses ranges that stand for more than `room` names, before it makes them.
pub fn expand(pattern: &str, room: usize) -> Result<Vec<String>, String> {
    let refusal = |why: &str| format!("`{}` {why}", excerpt(pattern));
    let malformed = || refusal("is not a range of hosts, such as node[01-16,20]");
    let mut pieces = pattern.split('[');
    let mut names = Vec::from_iter(pieces.next().map(str::to_owned));
    for piece in pieces {
        let (ranges, after) = piece.split_once(']').ok_or_else(malformed)?;
        let mut numbers = Vec::new();
        for range in ranges.split(',') {
            let (width, low, high) = bounds(range).ok_or_else(malformed)?;
            if names[0].len() + width + after.len() > MAX_NAME_LEN {
                return Err(refusal("gives names that are too long"));
            }
            if (numbers.len() + (high - low) as usize + 1).saturating_mul(names.len()) > room {
                return Err(refusal(&format!("makes the list longer than {MAX_HOSTS} hosts")));
            }
            numbers.extend((low..=high).map(|number| format!("{number:0width$}")));
        }
        let longer = |name| numbers.iter().map(move |number| format!("{name}{number}{after}"));
        names = names.iter().flat_map(longer).collect();
    }
    Ok(names)
}

/// The digits that every number is padded to, the first number and the last.
fn bounds(range: &str) -> Option<(usize, u32, u32)> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let (low, high) = (first.parse().ok()?, last.parse().ok()?);
    (low <= high).then_some((first.len(), low, high))
}
