//! The `--only` and `--except` options of `test` and `suite`.

#[derive(clap::Args)]
pub struct Filter {
    /// Run only the cases whose names contain every word of FILTER. Repeat it for more cases
    #[arg(long, value_name = "FILTER")]
    only: Vec<String>,
    /// Leave out the cases whose names contain every word of FILTER. It can be repeated too
    #[arg(long, value_name = "FILTER")]
    except: Vec<String>,
}

impl Filter {
    /// Whether no case is asked for by name.
    pub fn is_empty(&self) -> bool {
        self.only.is_empty()
    }

    pub fn admits(&self, name: &str) -> bool {
        let matches = |filter: &String| filter.split_whitespace().all(|word| name.contains(word));
        (self.is_empty() || self.only.iter().any(matches)) && !self.except.iter().any(matches)
    }
}
