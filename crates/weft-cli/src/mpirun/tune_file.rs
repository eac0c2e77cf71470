//! The files of `--tune` and `-am`, whose lines hold `--mca` and `-x` options, or `NAME = VALUE`.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, anyhow};
use weft_settings::text_file;

#[derive(Debug, Default, PartialEq)]
pub struct Tuning {
    pub parameters: Vec<(String, String)>,
    /// What follows each `-x`.
    pub variables: Vec<OsString>,
}

impl Tuning {
    pub fn read(&mut self, path: &Path) -> Result<()> {
        let text = text_file::read(path).map_err(|why| anyhow!("{}: {why}", path.display()))?;
        for (line, number) in text.lines().zip(1..) {
            // A shell would not split at a no-break space, which text pasted from a page has.
            self.read_line(line.replace('\u{a0}', " ").trim())
                .map_err(|why| anyhow!("{}, line {number}: {why}", path.display()))?;
        }
        Ok(())
    }

    fn read_line(&mut self, line: &str) -> Result<(), String> {
        let words = shlex::split(line).ok_or("a quote is not closed")?;
        words.iter().try_for_each(|word| text_file::require_decoded(word))?;
        if let Some((name, value)) =
            words.join(" ").split_once('=').filter(|_| !line.starts_with('-'))
        {
            self.parameters.push((name.trim().to_owned(), value.trim().to_owned()));
            return Ok(());
        }
        let mut rest = &words[..];
        loop {
            rest = match rest {
                [] => return Ok(()),
                [option, variable, rest @ ..] if matches!(&**option, "-x" | "--x") => {
                    self.variables.push(variable.into());
                    rest
                }
                [option, name, value, rest @ ..]
                    if option.starts_with('-') && option.ends_with("mca") =>
                {
                    self.parameters.push((name.clone(), value.clone()));
                    rest
                }
                [word, ..] => {
                    return Err(format!(
                        "expected `--mca NAME VALUE`, `-x NAME[=VALUE]` or `NAME = VALUE`, found `{word:.80}`"
                    ));
                }
            };
        }
    }
}
