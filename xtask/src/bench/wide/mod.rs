//! `cargo xtask bench --wide`: every family of calls, at sizes that nobody has tuned for.

mod entrant;
mod report;
mod rows;

use std::hash::{BuildHasher, RandomState};

use anyhow::{Result, ensure};

use super::rows::Setting;
use super::{Contender, turns};
use crate::job::Job;
use entrant::{Entrant, Language};
use report::Results;
use rows::Row;

#[derive(clap::Args)]
#[group(id = "of_wide", requires = "wide", multiple = true)]
pub struct Options {
    /// With --wide: draw the sizes from this seed [default: a new one]
    #[arg(long)]
    seed: Option<u64>,
    /// With --wide: how the ranks are joined [default: shm]
    #[arg(long, value_delimiter = ',')]
    on: Vec<Layout>,
    /// With --wide: the languages to measure beside C
    #[arg(long, value_delimiter = ',')]
    languages: Vec<Language>,
    /// With --wide: about how long each row runs [default: 10]
    #[arg(long, value_parser = clap::value_parser!(u32).range(..=10_000))]
    milliseconds: Option<u32>,
    /// With --wide: print the rows, and measure nothing
    #[arg(long)]
    pub list: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Layout {
    /// Two ranks in shared memory
    Shm,
    /// Two ranks over TCP on loopback
    Tcp,
    /// About three ranks for each core, in shared memory
    Oversubscribed,
    /// The same over TCP
    OversubscribedTcp,
}

impl Layout {
    fn setting(self) -> Result<Setting> {
        let crowd = (3 * std::thread::available_parallelism()?.get() as u32).next_multiple_of(2);
        Ok(Setting {
            ranks: if matches!(self, Layout::Shm | Layout::Tcp) { 2 } else { crowd },
            tcp: matches!(self, Layout::Tcp | Layout::OversubscribedTcp),
        })
    }
}

/// The rows that the options choose. This prints the seed.
pub fn choose(weft: &Contender, options: &super::Options) -> Result<Vec<Row>> {
    let seed = options.of_wide.seed.unwrap_or_else(|| RandomState::new().hash_one(()) % 1_000_000);
    let rows = rows::select(&Job::new(&weft.program).arg("list").output()?, seed, &options.only)?;
    println!("The sizes are those of --seed {seed}.");
    for row in rows.iter().filter(|_| options.of_wide.list) {
        println!("{} {}", row.family, row.name());
    }
    Ok(rows)
}

/// The first contender is Weft.
pub fn run(
    rows: &[Row],
    contenders: &[Contender],
    rounds: u32,
    options: &super::Options,
) -> Result<()> {
    let Options { on, milliseconds, .. } = &options.of_wide;
    let layouts = if on.is_empty() { &[Layout::Shm] } else { on.as_slice() };
    let settings = layouts.iter().map(|layout| layout.setting()).collect::<Result<Vec<_>>>()?;
    let seconds = f64::from(milliseconds.unwrap_or(10)) / 1e3;
    let mut entrants = enter(contenders, options)?;
    for round in 0..rounds {
        eprintln!("Round {} of {rounds}", round + 1);
        for &setting in &settings {
            for has_threads in [false, true] {
                let in_job = |row: &&Row| row.runs_on(setting) && row.has_threads() == has_threads;
                for index in turns(round, entrants.len()) {
                    let names = names(rows.iter().filter(in_job), (index == 0).then_some(setting));
                    entrants[index].measure(setting, seconds, &names)?;
                }
            }
        }
    }

    let cores = std::env::var("BENCH_LINE_NS").unwrap_or_else(|_| "not set".to_owned());
    let summary = options.summary;
    println!("{}, in microseconds. BENCH_LINE_NS is {cores}.", summary.title(rounds));
    println!("A lead is the other's time over Weft's, so above 1 Weft is faster.");
    let mut failures = 0;
    for setting in settings {
        let results = Results { rows, entrants: &entrants, setting, summary };
        results.print();
        failures += results.failures();
    }
    ensure!(failures == 0, "Weft has no result for {failures} rows");
    Ok(())
}

/// Weft in C comes first.
fn enter(contenders: &[Contender], options: &super::Options) -> Result<Vec<Entrant>> {
    let mut entrants: Vec<_> = contenders.iter().map(Entrant::in_c).collect();
    for &language in &options.of_wide.languages {
        if entrants.iter().any(|entrant| entrant.language == language) {
            continue;
        }
        entrants.push(Entrant::new(language, &contenders[0], &options.subject)?);
        for other in contenders[1..].iter().filter(|_| language != Language::Rust) {
            match Entrant::new(language, other, &options.subject) {
                Ok(entrant) => entrants.push(entrant),
                Err(error) => {
                    eprintln!("Leaving out {} in {language:?}: {error:#}", other.mpi.name)
                }
            }
        }
    }
    Ok(entrants)
}

/// With a setting, each row is followed by its bare experiment, which no MPI need repeat.
fn names<'a>(rows: impl Iterator<Item = &'a Row>, with_floors: Option<Setting>) -> Vec<String> {
    let mut names = Vec::new();
    for row in rows {
        names.push(row.name());
        let floor = with_floors.and_then(|setting| row.floor(setting));
        names.extend(floor.filter(|floor| !names.contains(floor)));
    }
    names
}
