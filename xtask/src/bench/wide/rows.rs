//! The wide benchmark's rows: the kernels that bench/c lists, at sizes that are drawn from a seed.

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use crate::bench::rows::Setting;

/// The family of the kernels with no MPI call. They run only beside the rows that name them.
const BARE: &str = "bare";

#[derive(Clone, PartialEq, Debug)]
pub struct Row {
    pub family: String,
    pub kernel: String,
    pub size: u32,
    floor: Option<String>,
    needs_shared_memory: bool,
}

impl Row {
    /// `KERNEL:SIZE`, as the programs and `--only` take it.
    pub fn name(&self) -> String {
        format!("{}:{}", self.kernel, self.size)
    }

    pub fn runs_on(&self, setting: Setting) -> bool {
        !(setting.tcp && self.needs_shared_memory)
    }

    /// Whether it needs a job with `MPI_THREAD_MULTIPLE`.
    pub fn has_threads(&self) -> bool {
        self.family == "thread"
    }

    /// The name of the bare experiment that moves the same data. They all spin, on two ranks.
    pub fn floor(&self, setting: Setting) -> Option<String> {
        let kernel = match (self.floor.as_deref().filter(|_| setting.ranks == 2)?, setting.tcp) {
            ("ring" | "cache_line", true) => "socket",
            ("ring_exchange", true) => "socket_exchange",
            ("copy", true) => return None,
            (kernel, _) => kernel,
        };
        Some(format!("{kernel}:{}", self.size))
    }
}

/// The least and the greatest size that a letter in the list stands for.
fn range_of(letter: char) -> Result<(f64, f64)> {
    Ok(match letter.to_ascii_lowercase() {
        'w' => (8.0, 8.0),
        's' => (8.0, 256.0),
        'm' => (256.0, 16e3),
        'l' => (16e3, 200e3),
        'x' => (200e3, 3e6),
        'h' => (12e6, 20e6),
        // Counts of requests or elements: a few, and many.
        'f' => (8.0, 64.0),
        'n' => (500.0, 2000.0),
        _ => bail!("`{letter}` is no range of sizes"),
    })
}

/// Uniform in the logarithm. A capital letter gives an odd size, and any other a multiple of 8.
/// Each draw has its own hash, so that adding or choosing rows moves no other.
fn draw(seed: u64, kernel: &str, index: usize, letter: char) -> Result<u32> {
    let hash = Sha256::digest(format!("{seed} {kernel} {index}"));
    let fraction = f64::from(u16::from_le_bytes([hash[0], hash[1]])) / 65536.0;
    let (least, most) = range_of(letter)?;
    let size = (least * (most / least).powf(fraction)) as u32;
    Ok(if letter.is_ascii_uppercase() { size | 1 } else { size.next_multiple_of(8) })
}

/// `list` is what `bench list` prints. Each word of `only` is a family, a kernel or `KERNEL:SIZE`.
pub fn select(list: &str, seed: u64, only: &[String]) -> Result<Vec<Row>> {
    let mut all = Vec::new();
    for line in list.lines() {
        let [family, kernel, sizes, floor, transport] = line.split(' ').collect::<Vec<_>>()[..]
        else {
            bail!("the benchmark lists `{line}`, which is no kernel");
        };
        for (index, letter) in sizes.chars().enumerate().filter(|_| family != BARE) {
            all.push(Row {
                family: family.to_owned(),
                kernel: kernel.to_owned(),
                size: draw(seed, kernel, index, letter)?,
                floor: (floor != "-").then(|| floor.to_owned()),
                needs_shared_memory: transport == "shm",
            });
        }
    }
    let mut chosen = if only.is_empty() { all.clone() } else { Vec::new() };
    for word in only {
        chosen.extend(named(&all, word)?);
    }
    let mut seen = std::collections::HashSet::new();
    chosen.retain(|row| seen.insert(row.name()));
    Ok(chosen)
}

fn named(all: &[Row], word: &str) -> Result<Vec<Row>> {
    let (name, size) = word.split_once(':').map_or((word, None), |(name, size)| (name, Some(size)));
    let matches = |row: &&Row| row.kernel == name || (size.is_none() && row.family == name);
    let mut rows: Vec<_> = all.iter().filter(matches).cloned().collect();
    let mut families: Vec<_> = all.iter().map(|row| row.family.as_str()).collect();
    families.dedup();
    ensure!(
        !rows.is_empty(),
        "no family or kernel is called `{name}`. --list shows the rows; the families are {}",
        families.join(", ")
    );
    if let Some(size) = size {
        let is_odd = |size: u32| !size.is_multiple_of(8);
        let takes_any = rows.iter().any(|row| is_odd(row.size));
        let is_valid = |&size: &u32| (8..=1 << 25).contains(&size) && (takes_any || !is_odd(size));
        let steps = if takes_any { "" } else { ", in steps of 8" };
        rows.truncate(1);
        rows[0].size = (size.parse().ok().filter(is_valid))
            .with_context(|| format!("`{word}` needs a size from 8 to {}{steps}", 1 << 25))?;
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = "send ping wsx ring any\nexchange swap LL - shm\nbare ring l - shm\n";

    fn names(seed: u64, only: &[&str]) -> Result<Vec<String>> {
        let only: Vec<_> = only.iter().map(|&word| word.to_owned()).collect();
        Ok(select(LIST, seed, &only)?.iter().map(Row::name).collect())
    }

    #[test]
    fn sizes_stay_in_their_ranges_and_steps() {
        for seed in 0..500 {
            let [word, small, odd] = ['w', 's', 'L'].map(|it| draw(seed, "ping", 0, it).unwrap());
            assert_eq!(word, 8);
            assert!(small % 8 == 0 && (8..=256).contains(&small));
            assert!(odd % 2 == 1 && (16_000..=200_001).contains(&odd));
        }
    }

    #[test]
    fn a_seed_gives_the_same_sizes_whatever_is_chosen() {
        let (all, some) = (names(7, &[]).unwrap(), names(7, &["exchange", "swap"]).unwrap());
        assert!(some.len() == 2 && all.ends_with(&some));
        assert_ne!(all, names(8, &[]).unwrap());
    }

    #[test]
    fn a_row_can_be_given_its_size() {
        assert_eq!(names(1, &["swap:1001", "ping:64"]).unwrap(), ["swap:1001", "ping:64"]);
        for wrong in ["ping:65", "ping:0", "ping:", "swap:99999999", "send:8", "ring", "pong"] {
            assert!(names(1, &[wrong]).is_err(), "{wrong}");
        }
    }
}
