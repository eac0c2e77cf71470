//! `mpicc` and `mpicxx`: the system's compiler, with the flags that find Weft.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use weft_launch::Install;
use weft_settings::Settings;

const LIBRARY: &str = "mpi_abi";

/// With one of these the compiler stops before linking, and clang warns of unused link flags.
const NO_LINKING: [&str; 6] = ["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"];

#[derive(Clone, Copy)]
pub enum Language {
    C,
    Cxx,
}

pub fn run(language: Language, mut arguments: Vec<OsString>) -> Result<u8> {
    let wrapper = Wrapper::new(language)?;
    let query = arguments.iter().enumerate().find_map(|(at, word)| Some((at, query_name(word)?)));
    let Some((at, query)) = query else {
        // Link flags count as input, and would turn `mpicc -v` into a link with no `main`.
        let has_input = arguments.iter().any(|word| {
            !word.as_bytes().starts_with(b"-") || word == "-" || word.as_bytes().starts_with(b"-l")
        });
        let words = wrapper.command(&arguments, has_input);
        let error = Command::new(&words[0]).args(&words[1..]).exec();
        return Err(error).with_context(|| {
            format!(
                "cannot run the compiler {} (WEFT_CC and WEFT_CXX choose it)",
                words[0].display()
            )
        });
    };
    arguments.remove(at);
    let mut line = wrapper.answer(&query, &arguments)?;
    line.push(b'\n');
    std::io::stdout().write_all(&line)?;
    Ok(0)
}

/// The name of a question that build systems put to MPICH's or Open MPI's wrappers.
fn query_name(word: &OsStr) -> Option<String> {
    let word = word.to_str()?;
    let name = word.strip_prefix("--").or(word.strip_prefix('-'))?.replace('_', "-");
    let known =
        ["show", "showme", "compile-info", "link-info", "show-compile-info", "show-link-info"];
    (known.contains(&name.as_str()) || name.starts_with("showme:")).then_some(name)
}

struct Wrapper {
    compiler: Vec<OsString>,
    install: Install,
}

impl Wrapper {
    fn new(language: Language) -> Result<Self> {
        let settings = Settings::from_env()?.launch;
        let compiler = match language {
            Language::C => settings.cc,
            Language::Cxx => settings.cxx,
        };
        let compiler = compiler.split_whitespace().map(OsString::from).collect();
        Ok(Self { compiler, install: Install::find().context("cannot find Weft's install tree")? })
    }

    fn compile_flags(&self) -> Vec<OsString> {
        vec![joined("-I", &self.install.include())]
    }

    fn link_flags(&self) -> Vec<OsString> {
        let lib = self.install.lib();
        let mut flags = vec![joined("-L", &lib)];
        if lib.as_os_str().as_bytes().contains(&b',') {
            flags.extend(["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), lib.into()]);
        } else {
            flags.push(joined("-Wl,-rpath,", &lib));
        }
        // A runpath, unlike an rpath, lets the mpirun of a moved tree supply its own library.
        flags.extend(["-Wl,--enable-new-dtags".into(), format!("-l{LIBRARY}").into()]);
        flags
    }

    /// Weft's `-I` comes first, so that another MPI's `mpi.h` in the user's folders is not taken.
    fn command(&self, arguments: &[OsString], may_link: bool) -> Vec<OsString> {
        let stops_early = arguments.iter().enumerate().any(|(at, word)| {
            NO_LINKING.iter().any(|flag| word == flag)
                && (at == 0 || arguments[at - 1] != "-Xlinker")
        });
        let link_flags = if may_link && !stops_early { self.link_flags() } else { Vec::new() };
        [&self.compiler[..], &self.compile_flags(), arguments, &link_flags].concat()
    }

    fn answer(&self, query: &str, arguments: &[OsString]) -> Result<Vec<u8>> {
        let words = match query {
            "show" | "showme" | "link-info" => self.command(arguments, true),
            "compile-info" => self.command(arguments, false),
            "showme:compile" | "show-compile-info" => self.compile_flags(),
            "showme:link" | "show-link-info" => self.link_flags(),
            "showme:command" => self.compiler.clone(),
            "showme:incdirs" => vec![self.install.include().into()],
            "showme:libdirs" => vec![self.install.lib().into()],
            "showme:libs" => vec![LIBRARY.into()],
            "showme:version" => return Ok(format!("Weft {}", env!("CARGO_PKG_VERSION")).into()),
            // Build systems try queries in turn, and go by the exit status.
            _ => bail!("there is no query -{query}"),
        };
        Ok(words.iter().map(|word| quoted(word.as_bytes())).collect::<Vec<_>>().join(&b' '))
    }
}

fn joined(flag: &str, path: &Path) -> OsString {
    [flag.as_ref(), path.as_os_str()].join(OsStr::new(""))
}

/// Quotes for a shell. CMake only understands double quotes that open after the flag: `-I"/a b"`.
fn quoted(word: &[u8]) -> Vec<u8> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_./,=+:@%".contains(byte);
    if !word.is_empty() && word.iter().all(is_plain) {
        return word.to_vec();
    }
    let flag = ["-I", "-L", "-Wl,"].into_iter().find(|flag| word.starts_with(flag.as_bytes()));
    let (flag, rest) = word.split_at(flag.map_or(0, str::len));
    let mut text = [flag, b"\""].concat();
    for &byte in rest {
        if b"\"\\$`".contains(&byte) {
            text.push(b'\\');
        }
        text.push(byte);
    }
    text.push(b'"');
    text
}
