//! `mpicc`, `mpicxx` and `mpifort`: the system's compiler, with the flags that find Weft.

mod abi;
mod options;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use weft_launch::Install;
use weft_settings::foreign::{COMPILER_VARIABLES, Found};
use weft_settings::{Settings, Source};

use crate::fortran_modules::{self, kinds};
use abi::VendorAbi;
use options::Options;

const LIBRARY: &str = "mpi_abi";

/// With one of these the compiler stops before linking, and clang warns of unused link flags.
const NO_LINKING: [&str; 6] = ["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"];

/// The spellings of each query, and its answer, for the man page.
pub const QUERIES: [(&str, &str); 9] = [
    ("-show, -showme, -link-info", "The whole command"),
    ("-compile-info", "The command, without the flags for linking"),
    ("-showme:compile, -show-compile-info", "The flags for compiling"),
    ("-showme:link, -show-link-info", "The flags for linking"),
    ("-showme:command", "The compiler"),
    ("-showme:incdirs", "The folders of the headers and modules"),
    ("-showme:libdirs", "The folders of the libraries"),
    ("-showme:libs", "The names of the libraries"),
    ("-showme:version", "The version of Weft"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

pub fn run(language: Language, mut arguments: Vec<OsString>) -> Result<u8> {
    let mut wrapper = Wrapper::new(language, Options::take(&mut arguments)?)?;
    let query = arguments.iter().enumerate().find_map(|(at, word)| Some((at, query_name(word)?)));
    // Link flags count as input, and would turn `mpicc -v` into a link with no `main`.
    let has_input = arguments.iter().any(|word| {
        !word.as_bytes().starts_with(b"-") || word == "-" || word.as_bytes().starts_with(b"-l")
    });
    if language == Language::Fortran
        && wrapper.vendor_abi.is_none()
        && (has_input || query.is_some())
    {
        wrapper.prepare_for_fortran(&arguments)?;
    }
    let Some((at, query)) = query else {
        let words = wrapper.command(&arguments, has_input);
        let error = Command::new(&words[0]).args(&words[1..]).exec();
        return Err(error).with_context(|| wrapper.cannot_run());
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
    /// The variable or option that chooses the compiler.
    setting: String,
    vendor_abi: Option<VendorAbi>,
    install: Install,
    /// The folder of the Fortran modules.
    modules: Option<PathBuf>,
}

impl Wrapper {
    fn new(language: Language, options: Options) -> Result<Self> {
        let Settings { launch: settings, sources, .. } = Settings::from_env()?;
        for variable in Found::among(COMPILER_VARIABLES, std::env::vars_os()) {
            variable.note().into_iter().for_each(|note| crate::say("note", &note));
        }
        let (compiler, setting) = match language {
            Language::C => (settings.cc, "WEFT_CC"),
            Language::Cxx => (settings.cxx, "WEFT_CXX"),
            Language::Fortran => (settings.fc, "WEFT_FC"),
        };
        let (setting, compiler) = match (options.compiler, sources.get(setting)) {
            (Some(by_option), _) => by_option,
            (None, Some(Source::Variable(name))) => (name.clone(), compiler),
            (None, _) => (setting.to_owned(), compiler),
        };
        let compiler: Vec<_> = compiler.split_whitespace().map(OsString::from).collect();
        ensure!(!compiler.is_empty(), "{setting} names no compiler");
        let install = Install::find().context("cannot find Weft's install tree")?;
        let abi = options.abi.as_deref().unwrap_or("standard");
        let vendor_abi = VendorAbi::find(abi, options.abi_headers, language, &install)?;
        Ok(Self { compiler, setting, vendor_abi, install, modules: None })
    }

    fn cannot_run(&self) -> String {
        format!(
            "cannot run the compiler {} ({} chooses it)",
            self.compiler[0].display(),
            self.setting
        )
    }

    fn prepare_for_fortran(&mut self, arguments: &[OsString]) -> Result<()> {
        let flags = kinds::flags(arguments);
        let words = [&self.compiler[..], &flags].concat();
        kinds::check(&kinds::flags(&words), arguments)?;
        let compiler =
            fortran_modules::Compiler::identify(&words).with_context(|| self.cannot_run())?;
        match compiler.modules(&self.install) {
            Ok(folder) => self.modules = Some(folder),
            // A compiler that is too old for the modules can still build programs that use mpif.h.
            Err(error) => crate::say(
                "warning",
                &format!("`use mpi` and `use mpi_f08` will not work: {error:#}"),
            ),
        }
        Ok(())
    }

    fn include_folders(&self) -> Vec<PathBuf> {
        if let Some(abi) = &self.vendor_abi {
            return abi.headers.clone();
        }
        // The modules may come with an `mpif.h` of their own.
        self.modules.clone().into_iter().chain([self.install.include()]).collect()
    }

    fn library_folder(&self) -> PathBuf {
        self.vendor_abi
            .as_ref()
            .map_or_else(|| self.install.lib(), |abi| abi.library_folder.clone())
    }

    fn library_folders(&self) -> Vec<PathBuf> {
        [self.library_folder()].into_iter().chain(self.modules.clone()).collect()
    }

    fn libraries(&self) -> impl Iterator<Item = &'static str> {
        let library = self.vendor_abi.as_ref().map_or(LIBRARY, |abi| abi.library);
        self.modules.as_ref().map(|_| fortran_modules::LIBRARY).into_iter().chain([library])
    }

    fn compile_flags(&self) -> Vec<OsString> {
        let macros =
            self.vendor_abi.iter().flat_map(|_| abi::WITHOUT_CXX_BINDINGS).map(OsString::from);
        self.include_folders().iter().map(|folder| joined("-I", folder)).chain(macros).collect()
    }

    fn link_flags(&self) -> Vec<OsString> {
        let lib = self.library_folder();
        let mut flags: Vec<_> =
            self.library_folders().iter().map(|folder| joined("-L", folder)).collect();
        if lib.as_os_str().as_bytes().contains(&b',') {
            flags.extend(["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), lib.into()]);
        } else {
            flags.push(joined("-Wl,-rpath,", &lib));
        }
        // A runpath, unlike an rpath, lets the mpirun of a moved tree supply its own library.
        flags.push("-Wl,--enable-new-dtags".into());
        flags.extend(self.libraries().map(|name| format!("-l{name}").into()));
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
            "showme:incdirs" => self.include_folders().into_iter().map(Into::into).collect(),
            "showme:libdirs" => self.library_folders().into_iter().map(Into::into).collect(),
            "showme:libs" => self.libraries().map(Into::into).collect(),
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

/// Quotes as CMake's FindMPI parses: double quotes that open after the flag, as in `-I"/a b"`. A
/// general shell quoter would also quote `-Wl,...`, which breaks `cc $(mpicc -showme:link)`.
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
