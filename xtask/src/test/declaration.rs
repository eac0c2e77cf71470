//! What a test file says about itself, in comment lines such as `// @ranks 2 5`.
//! docs/internals/testing.md describes each word.

use anyhow::{Context, Result, bail, ensure};

use crate::provision::conda::Environment;
use crate::provision::pypi::Wheels;
use crate::route::Route;

const DEFAULT_LIMIT_SECONDS: u64 = 120;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ranks {
    /// Started without `mpirun`.
    Singleton,
    Launched(u32),
}

impl Ranks {
    pub fn count(self) -> u32 {
        match self {
            Ranks::Singleton => 1,
            Ranks::Launched(count) => count,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Status {
    #[default]
    Success,
    AnyFailure,
    Exactly(i32),
}

#[derive(Default)]
pub struct Declaration {
    pub ranks: Vec<Ranks>,
    /// Empty for the default.
    pub routes: Vec<Route>,
    /// Those of the routes that only `--long` takes.
    pub long_routes: Vec<Route>,
    pub env: Vec<String>,
    /// Each entry is the arguments of one run.
    pub arguments: Vec<Vec<String>>,
    pub standard_abi_only: bool,
    pub stand_in_only: bool,
    pub real_gpu_only: bool,
    pub limit_seconds: u64,
    pub status: Status,
    pub prints: Vec<String>,
    /// How many ranks kill themselves, in a job that tolerates it.
    pub deaths: usize,
    pub debian: Vec<String>,
    /// Debian's packages whose files are needed, but not on the system.
    pub unpacked: Vec<String>,
    /// C files and folders, from the top of the repository.
    pub builds: Vec<String>,
    pub wheels: Vec<&'static Wheels>,
    pub environments: Vec<&'static Environment>,
}

impl Declaration {
    pub fn parse(source: &str) -> Result<Declaration> {
        let mut declaration =
            Declaration { limit_seconds: DEFAULT_LIMIT_SECONDS, ..Declaration::default() };
        for line in source.lines() {
            if let Some(text) = line.strip_prefix("// @").or_else(|| line.strip_prefix("# @")) {
                let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
                declaration.add(word, rest.trim()).with_context(|| format!("in `{line}`"))?;
            }
        }
        Ok(declaration)
    }

    fn add(&mut self, word: &str, rest: &str) -> Result<()> {
        ensure!(!rest.is_empty(), "a value is missing");
        let words = rest.split_whitespace();
        match (word, rest) {
            ("ranks", _) => self.ranks = words.map(parse_ranks).collect::<Result<_>>()?,
            ("on", _) => self.routes = words.map(str::parse).collect::<Result<_>>()?,
            ("long", _) => self.long_routes = words.map(str::parse).collect::<Result<_>>()?,
            ("env", _) => {
                ensure!(words.clone().all(|word| word.contains('=')), "expected NAME=VALUE");
                self.env.extend(words.map(String::from));
            }
            ("args", _) => self.arguments.push(words.map(String::from).collect()),
            ("abi", "standard") => self.standard_abi_only = true,
            ("driver", "stand-in") => self.stand_in_only = true,
            ("driver", "real") => self.real_gpu_only = true,
            ("timeout", _) => self.limit_seconds = rest.parse::<std::num::NonZeroU64>()?.get(),
            ("status", "failure") => self.status = Status::AnyFailure,
            ("status", _) => self.status = Status::Exactly(rest.parse()?),
            ("prints", _) => self.prints.push(rest.to_owned()),
            ("deaths", _) => {
                self.deaths = rest.parse()?;
                self.env.push("WEFT_FAULT_TOLERANCE=on".to_owned());
            }
            ("debian", _) => self.debian.extend(words.map(String::from)),
            ("unpack", _) => self.unpacked.extend(words.map(String::from)),
            ("build", _) => self.builds.extend(words.map(String::from)),
            ("pypi", _) => self.wheels = words.map(Wheels::named).collect::<Result<_>>()?,
            ("conda", _) => {
                self.environments = words.map(Environment::named).collect::<Result<_>>()?
            }
            _ => bail!("unknown declaration; docs/internals/testing.md lists them"),
        }
        Ok(())
    }
}

fn parse_ranks(word: &str) -> Result<Ranks> {
    if word == "singleton" {
        return Ok(Ranks::Singleton);
    }
    Ok(Ranks::Launched(word.parse::<std::num::NonZeroU32>()?.get()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::Driver;

    #[test]
    fn reads_declarations_and_passes_over_other_comments() {
        let source = "// About @ranks.\n// @ranks singleton 4\n// @on tcp siw\n# @status 3\n";
        let declaration = Declaration::parse(source).unwrap();
        assert_eq!(declaration.ranks, [Ranks::Singleton, Ranks::Launched(4)]);
        assert_eq!(declaration.routes, [Route::Tcp, Route::Lab(Driver::Siw)]);
        assert_eq!(declaration.status, Status::Exactly(3));
    }

    #[test]
    fn a_misspelt_declaration_is_an_error() {
        for line in ["@rank 2", "@ranks 0", "@ranks", "@on udp", "@env X", "@timeout 0", "@abi x"] {
            assert!(Declaration::parse(&format!("// {line}")).is_err(), "{line}");
        }
    }
}
