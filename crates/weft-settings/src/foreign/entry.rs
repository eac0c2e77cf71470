//! The rows of the [table](super::table), and how to find one.

use std::borrow::Cow;
use std::ffi::OsString;

use crate::environment::{Environment, MCA_PREFIX};

/// Open MPI 5 has this in place of [`MCA_PREFIX`] for the parameters of its launcher.
pub(super) const PRTE_PREFIX: &str = "PRTE_MCA_";

/// How the table's variables begin. It spares each process a search for all of its others.
const FAMILIES: [&str; 11] = [
    "OMPI_",
    PRTE_PREFIX,
    "I_MPI_",
    "HYDRA_",
    "MPIC",
    "MPIE",
    "MPIF",
    "MPIR",
    "MV2_",
    "UCX_",
    "FI_",
];

/// Its names, the values that follow an option, and what becomes of it. The first two are split at
/// spaces.
#[derive(Debug)]
pub struct Entry(pub &'static str, pub &'static str, pub Treatment);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Code of its own does this.
    Followed(&'static str),
    /// It stands for this option of `mpirun`, with its value in place of `{}`. A variable with no
    /// such place is a switch.
    Means(&'static str),
    /// A variable whose value means the same to this setting. Of several, the last name wins.
    Sets(&'static str),
    /// For this reason.
    Needless(&'static str),
    /// With what to do instead. An option is an error. A variable gets a note, since a module that
    /// the user has no say in may have set it.
    Refused(&'static str),
}

impl Entry {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.0.split(' ')
    }

    /// The first of its names, without dashes.
    pub fn name(&self) -> &'static str {
        self.names().next().unwrap_or_default().trim_start_matches('-')
    }

    /// The place of `word` among its names.
    fn place_of(&self, word: &str) -> Option<usize> {
        self.names().position(|name| {
            name.strip_suffix('*').map_or(name == word, |start| word.starts_with(start))
        })
    }

    /// The row of `table` for a word that is spelled exactly as there.
    pub fn find(table: &'static [Self], word: &str) -> Option<&'static Self> {
        table.iter().find(|entry| entry.place_of(word).is_some())
    }
}

/// A variable that is set, and its row.
#[derive(Debug)]
pub struct Found {
    pub name: String,
    pub text: String,
    pub treatment: Treatment,
}

impl Found {
    /// Those of `variables` that `table` has, in its order. Of two with one name, the later counts.
    pub fn among(
        table: &[Entry],
        variables: impl Iterator<Item = (OsString, OsString)>,
    ) -> Vec<Self> {
        let text = |word: OsString| word.to_string_lossy().into_owned();
        let is_foreign =
            |(name, _): &(OsString, OsString)| name.to_str().is_some_and(is_of_a_family);
        let variables = variables.filter(is_foreign).map(|(name, value)| (text(name), text(value)));
        Self::in_environment(table, &Environment::new(variables))
    }

    pub(crate) fn in_environment(table: &[Entry], environment: &Environment) -> Vec<Self> {
        // Every rank runs this, and a map orders them without paging in a sort.
        let mut found = std::collections::BTreeMap::new();
        for name in environment.names().filter(|name| is_of_a_family(name)) {
            let usual = usual_name(name);
            let mut rows = table.iter().enumerate();
            if let Some((row, place)) = rows.find_map(|(row, it)| Some((row, it.place_of(&usual)?)))
            {
                let text = environment.text(name).unwrap_or_default().to_owned();
                found.insert(
                    (row, place, name),
                    Self { name: name.to_owned(), text, treatment: table[row].2 },
                );
            }
        }
        found.into_values().collect()
    }

    /// Whether a switch is on, in any vendor's words.
    pub fn is_on(&self) -> bool {
        !is_off(&self.text)
    }

    /// What the user is told, if it is refused.
    pub fn note(&self) -> Option<String> {
        let Treatment::Refused(advice) = self.treatment else { return None };
        Some(format!("{} is not followed; {advice}", self.name))
    }
}

pub(super) fn is_off(text: &str) -> bool {
    ["0", "off", "no", "false", "disable", "disabled"]
        .iter()
        .any(|off| text.eq_ignore_ascii_case(off))
}

fn is_of_a_family(name: &str) -> bool {
    // Launchers give every rank several of the latter.
    FAMILIES.iter().any(|start| name.starts_with(start)) && !name.contains("_COMM_WORLD_")
}

/// As the table spells it.
pub(super) fn usual_name(name: &str) -> Cow<'_, str> {
    name.strip_prefix(PRTE_PREFIX).map_or(name.into(), |rest| format!("{MCA_PREFIX}{rest}").into())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::foreign::table::*;
    use crate::{Settings, variable_name};

    #[test]
    fn every_variable_is_found_once_and_sets_a_real_setting() {
        let mut seen = HashSet::new();
        for entry in [LAUNCH_VARIABLES, NETWORK_VARIABLES, COMPILER_VARIABLES].into_iter().flatten()
        {
            for name in entry.names() {
                assert!(is_of_a_family(name) && seen.insert(name), "{name}");
            }
            if let Treatment::Sets(setting) = entry.2 {
                assert!(Settings::names().contains(&variable_name(setting)), "{setting}");
            }
        }
    }
}
