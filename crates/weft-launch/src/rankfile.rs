//! Open MPI's rankfiles, which give each rank its host and its cores.

use std::collections::BTreeMap;
use std::path::Path;

use weft_pmi::printable;
use weft_settings::text_file;

use crate::hosts::{HostError, HostList, excerpt, parse_lines};
use crate::pinning::{CpuList, Pinning};

/// Where a rankfile puts a rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RankHost {
    Named(String),
    /// `+n2`: the third of the job's hosts.
    Nth(usize),
}

/// The host of each rank, and its cores.
pub fn read_rankfile(path: &Path) -> Result<(Vec<RankHost>, Pinning), HostError> {
    text_file::read(path).and_then(|text| parse(&text)).map_err(|why| {
        HostError::new(format!("rankfile {}: {why}", printable(&path.to_string_lossy())))
    })
}

fn parse(text: &str) -> Result<(Vec<RankHost>, Pinning), String> {
    let mut ranks = BTreeMap::new();
    parse_lines(text, |line| {
        let (rank, host, cores) = parse_line(line)?;
        match ranks.insert(rank, (host, cores)) {
            Some(_) => Err(format!("rank {rank} is given twice")),
            None => Ok(()),
        }
    })?;
    if let Some(missing) = (0..ranks.len().max(1)).find(|rank| !ranks.contains_key(rank)) {
        return Err(format!("there is no line for rank {missing}"));
    }
    let (hosts, cores) = ranks.into_values().unzip();
    Ok((hosts, Pinning::ByRank(cores)))
}

fn parse_line(line: &str) -> Result<(usize, RankHost, CpuList), String> {
    let spaced = line.replace('=', " = ");
    let words: Vec<_> = spaced.split_whitespace().collect();
    let is = |word: &str, key: &str| word.eq_ignore_ascii_case(key);
    let (rank, host, cores) = match words[..] {
        [key, rank, "=", host, slot, "=", ref cores @ ..]
            if is(key, "rank") && (is(slot, "slot") || is(slot, "slots")) =>
        {
            (rank, host, cores.join(" "))
        }
        _ => return Err("expected `rank N=HOST slot=CORES`".to_owned()),
    };
    let rank = rank.parse().map_err(|_| format!("`{}` is not a rank", excerpt(rank)))?;
    let host = match host.strip_prefix("+n").and_then(|number| number.parse().ok()) {
        Some(number) => RankHost::Nth(number),
        None => match HostList::parse(host).as_ref().map(HostList::entries) {
            Ok([(name, 1)]) => RankHost::Named(name.clone()),
            _ => return Err(format!("`{}` is not one host's name or address", excerpt(host))),
        },
    };
    Ok((rank, host, CpuList::parse_slots(&cores)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_may_come_in_any_order_and_spacing() {
        let (hosts, cores) =
            parse("# two\nRank 1 = +n2\tslot = 0, 1 # b\n\nrank 0=a slot=1:0").unwrap();
        assert_eq!(hosts, [RankHost::Named("a".into()), RankHost::Nth(2)]);
        let lists = ["1:0", "0-0,1"].map(|text| CpuList::parse_slots(text).unwrap());
        assert_eq!(cores, Pinning::ByRank(lists.into()));
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, words) in [
            ("", "no line for rank 0"),
            ("rank 0=a slot=0\nrank 2=a slot=1", "no line for rank 1"),
            ("rank 0=a slot=0\nrank 0=b slot=1", "line 2: rank 0 is given twice"),
            ("rank 0=a", "line 1: expected `rank N=HOST slot=CORES`"),
            ("rank x=a slot=0", "`x` is not a rank"),
            ("rank 0=-oX slot=0", "not one host's name"),
            ("rank 0=a slot=1 2", "`1 2` is not a list"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(words), "{text}: {error}");
        }
    }
}
