//! Reads the help text of `mpirun`, which is where its options are defined for people.

#[derive(Debug, Default, PartialEq)]
pub struct Help<'a> {
    pub about: &'a str,
    pub usage: &'a str,
    /// Each heading, with its options.
    pub sections: Vec<(&'a str, Vec<Flag<'a>>)>,
}

#[derive(Debug, PartialEq)]
pub struct Flag<'a> {
    /// With their dashes.
    pub names: Vec<&'a str>,
    /// Such as `NAME VALUE`. Empty if it takes none.
    pub values: String,
    pub meaning: String,
}

impl<'a> Help<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut lines = text.lines().filter(|line| !line.is_empty());
        let mut help = Self { about: lines.next().unwrap_or_default(), ..Self::default() };
        for line in lines {
            if let Some(usage) = line.strip_prefix("Usage: mpirun ") {
                help.usage = usage;
            } else if !line.starts_with(' ') {
                help.sections.push((line.trim_end_matches(':'), Vec::new()));
            } else if let Some((_, flags)) = help.sections.last_mut() {
                if line.starts_with("  -") {
                    flags.push(Flag::parse(line.trim()));
                } else if let Some(Flag { meaning, .. }) = flags.last_mut() {
                    *meaning = format!("{meaning} {}", line.trim()).trim().to_owned();
                }
            }
        }
        help
    }

    pub fn flags(&self) -> impl Iterator<Item = &Flag<'a>> {
        self.sections.iter().flat_map(|(_, flags)| flags)
    }
}

impl<'a> Flag<'a> {
    fn parse(line: &'a str) -> Self {
        let (form, meaning) = line.split_once("  ").unwrap_or((line, ""));
        let words = form.split(' ').map(|word| word.trim_end_matches(','));
        let (names, values): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with('-'));
        Self { names, values: values.join(" "), meaning: meaning.trim().to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_option_of_mpirun_has_its_names_and_a_meaning() {
        let help = Help::parse(crate::mpirun::HELP);
        assert!(help.usage.starts_with("[OPTIONS] PROGRAM"));
        let ranks = help.flags().next().unwrap();
        assert_eq!((&ranks.names[..], &*ranks.values), (&["-np", "-n"][..], "N"));
        for flag in help.flags() {
            assert!(!flag.names.is_empty() && !flag.meaning.is_empty(), "{flag:?}");
        }
    }
}
