//! The processors that Weft is built for, and the tools that build for another than this host's.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::job::Job;
use crate::provision::{debian, rust};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Architecture {
    #[value(name = "x86_64", alias = "x86_64-unknown-linux-gnu")]
    X86_64,
    #[value(alias = "aarch64-unknown-linux-gnu")]
    Aarch64,
}

impl Architecture {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// The one that an ELF file is for.
    pub fn of(binary: &Path) -> Result<Self> {
        let mut start = [0; 20];
        let read = File::open(binary).and_then(|mut file| file.read_exact(&mut start));
        read.with_context(|| format!("cannot read {}", binary.display()))?;
        match start {
            [0x7f, b'E', b'L', b'F', .., 62, 0] => Ok(Self::X86_64),
            [0x7f, b'E', b'L', b'F', .., 183, 0] => Ok(Self::Aarch64),
            _ => bail!("{} is a program for neither x86-64 nor aarch64", binary.display()),
        }
    }

    /// As `uname -m`, rpm and pip have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    pub fn debian_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
        }
    }

    pub fn rust_target(self) -> String {
        format!("{}-unknown-linux-gnu", self.name())
    }

    /// The C compiler that also links.
    pub fn compiler(self) -> Result<String> {
        if self == Self::HOST {
            return Ok("cc".to_owned());
        }
        let compiler = format!("{}-linux-gnu-gcc", self.name());
        let gcc = format!("gcc-{}-linux-gnu", self.name().replace('_', "-"));
        provide(&compiler, &[gcc, format!("libc6-dev-{}-cross", self.debian_name())])?;
        Ok(compiler)
    }

    /// Runs one program. The programs that it starts must be the host's.
    pub fn run(self, program: Job) -> Result<Job> {
        if self == Self::HOST {
            return Ok(program);
        }
        Ok(program.through(Job::new(self.qemu()?).assign([self.qemu_root()])))
    }

    pub fn qemu(self) -> Result<String> {
        let qemu = format!("qemu-{}-static", self.name());
        provide(&qemu, &["qemu-user-static".to_owned()])?;
        Ok(qemu)
    }

    /// The variable that leads QEMU to a loader and a libc: by default, the cross compiler's.
    pub fn qemu_root(self) -> String {
        let debian = |_| format!("/usr/{}-linux-gnu", self.name());
        format!("QEMU_LD_PREFIX={}", env::var("QEMU_LD_PREFIX").unwrap_or_else(debian))
    }

    /// What names this processor and its linker to cargo.
    pub fn target_arguments(self) -> Result<[String; 2]> {
        let (target, linker) = (self.rust_target(), self.compiler()?);
        Ok([format!("--target={target}"), format!("--config=target.{target}.linker='{linker}'")])
    }

    /// What makes cargo build for this processor, with `flags` for rustc.
    pub fn cargo_arguments(self, mut flags: Vec<String>) -> Result<Vec<String>> {
        let mut arguments = Vec::new();
        if self != Self::HOST {
            arguments.extend(self.target_arguments()?);
            let sysroot = rust::sysroot(self)?;
            flags.splice(..0, sysroot.map(|folder| format!("--sysroot={}", folder.display())));
        }
        if !flags.is_empty() {
            let flags = format!("target.'cfg(all())'.rustflags={}", serde_json::to_string(&flags)?);
            arguments.extend(["--config".to_owned(), flags]);
        }
        Ok(arguments)
    }
}

/// Installs Debian's packages, unless the command is there already.
fn provide(command: &str, packages: &[String]) -> Result<()> {
    if Job::new(command).arg("--version").output().is_err() {
        debian::install(packages).with_context(|| format!("needs {command}"))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_binary_names_its_processor() {
        let own = env::current_exe().unwrap();
        assert_eq!(Architecture::of(&own).unwrap(), Architecture::HOST);

        let (file, mut header) = (tempfile::NamedTempFile::new().unwrap(), [0; 64]);
        File::open(own).unwrap().read_exact(&mut header).unwrap();
        let mut with_machine = |machine| {
            header[18] = machine;
            fs::write(&file, header).unwrap();
            Architecture::of(file.path()).ok()
        };
        assert_eq!(with_machine(183), Some(Architecture::Aarch64));
        assert_eq!(with_machine(21), None);
    }
}
