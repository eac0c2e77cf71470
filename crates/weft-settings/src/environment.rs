//! A process's variables, and which of them stand for flags.

use std::collections::BTreeMap;

use crate::source::{Given, Source};

pub(crate) const MCA_PREFIX: &str = "OMPI_MCA_";

/// Lists the variables that stand for flags, so that every rank gives them a flag's weight.
pub(crate) const SET_BY_FLAG: &str = "WEFT_SET_BY_FLAG";

/// The variables that are set. An empty one is not, because that is how job scripts clear one.
pub(crate) struct Environment(BTreeMap<String, String>);

impl Environment {
    /// Of two variables with one name, the later counts.
    pub fn new(variables: impl Iterator<Item = (String, String)>) -> Self {
        // Every rank runs this, and `collect` would page in a sort.
        let mut all = BTreeMap::new();
        all.extend(variables);
        Self(all)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    pub fn get(&self, name: &str) -> Option<Given> {
        let text = self.text(name)?.to_owned();
        let is_flag = self.text(SET_BY_FLAG).is_some_and(|all| all.split(',').any(|n| n == name));
        let source = match is_flag {
            true => Source::Flag(flag_of(name)),
            false => Source::Variable(name.to_owned()),
        };
        Some(Given { text, source })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, text)| !text.trim().is_empty()).map(|(name, _)| &**name)
    }
}

/// The flag that `variable` stands for.
fn flag_of(variable: &str) -> String {
    variable.strip_prefix(MCA_PREFIX).map_or("--set".to_owned(), |name| format!("--mca {name}"))
}
