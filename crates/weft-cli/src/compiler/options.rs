//! The options that are meant for the wrapper, and not for the compiler.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Result, bail};
use weft_settings::foreign::{Entry, Treatment, WRAPPER_OPTIONS};

#[derive(Default)]
pub struct Options {
    /// The option's name, and the command.
    pub compiler: Option<(String, String)>,
    pub abi: Option<String>,
    pub abi_headers: Vec<PathBuf>,
}

impl Options {
    /// Takes them out of `arguments`.
    pub fn take(arguments: &mut Vec<OsString>) -> Result<Self> {
        let (mut options, mut is_value) = (Self::default(), false);
        for word in std::mem::take(arguments) {
            let text = word.to_string_lossy();
            // The word after `-Xlinker` and its kin is another tool's.
            let entry = Entry::find(WRAPPER_OPTIONS, &text).filter(|_| !is_value);
            is_value = text.starts_with("-X") || text == "-o";
            let (name, value) = text.split_once('=').unwrap_or((&text, ""));
            match (entry.map(|entry| entry.2), name) {
                (None, _) => arguments.push(word),
                (Some(Treatment::Refused(advice)), _) => {
                    bail!("Weft does not have {name}; {advice}")
                }
                (Some(Treatment::Needless(_)), _) => {}
                (_, "--abi") => options.abi = Some(value.to_owned()),
                (_, "--abi-include") => options
                    .abi_headers
                    .push(OsStr::from_bytes(&word.as_bytes()[name.len() + 1..]).into()),
                _ => options.compiler = Some((format!("{name}="), value.to_owned())),
            }
        }
        Ok(options)
    }
}
