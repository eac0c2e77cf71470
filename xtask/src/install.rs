//! Builds Weft and lays out the install tree. Tests, benchmarks and every package get it from here.

mod build;
pub mod glibc;
pub mod layout;
pub mod manifest;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::architecture::Architecture;
use crate::job::Job;
use crate::places;
pub use build::Profile;
pub use layout::PROGRAM;

/// An installed Weft.
#[derive(Clone)]
pub struct Tree {
    pub prefix: PathBuf,
}

impl Tree {
    pub fn at(prefix: &Path) -> Result<Tree> {
        ensure!(prefix.join(PROGRAM).exists(), "{} has no {PROGRAM}", prefix.display());
        Ok(Tree { prefix: prefix.canonicalize()? })
    }

    pub fn bin(&self) -> PathBuf {
        self.prefix.join("bin")
    }

    pub fn architecture(&self) -> Result<Architecture> {
        Architecture::of(&self.prefix.join(PROGRAM))
    }

    /// A folder for programs that are built with this tree. They name it, so each tree has its own.
    pub fn programs(&self, name: &str) -> Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        self.prefix.hash(&mut hasher);
        places::target(&format!("{name}-{:08x}", hasher.finish() as u32))
    }
}

/// Which Weft a task runs.
#[derive(clap::Args)]
pub struct Subject {
    #[command(flatten)]
    profile: Profile,
    /// Use the Weft that is installed under DIR, instead of building one
    #[arg(long, value_name = "DIR", conflicts_with_all = ["debug", "portable", "target"])]
    installed: Option<PathBuf>,
}

impl Subject {
    /// The same, as if `--portable` had been given.
    pub fn portable(&self) -> Self {
        let profile = Profile { portable: true, ..self.profile };
        Self { profile, installed: self.installed.clone() }
    }

    /// The same, as if `--target` had been given.
    pub fn built_for(&self, architecture: Architecture) -> Self {
        let profile = Profile { target: Some(architecture), ..self.profile };
        Self { profile, installed: self.installed.clone() }
    }

    /// One that this host can run.
    /// Cargo's profile.
    pub fn profile_name(&self) -> &'static str {
        self.profile.name()
    }

    pub fn tree(&self) -> Result<Tree> {
        let advice = "that Weft is for another processor; `cargo xtask suite aarch64` emulates one";
        ensure!(self.profile.architecture() == Architecture::HOST, advice);
        let tree = self.tree_for_any_processor()?;
        ensure!(tree.architecture()? == Architecture::HOST, advice);
        Ok(tree)
    }

    pub fn tree_for_any_processor(&self) -> Result<Tree> {
        let folder = match self.profile.architecture() {
            Architecture::HOST => "weft".to_owned(),
            other => format!("weft-{}", other.name()),
        };
        match &self.installed {
            Some(prefix) => Tree::at(prefix),
            None if places::is_bundle() => Tree::at(&places::root().join(places::BUNDLED_TREE)),
            None => install(&places::target(self.profile.name())?.join(folder), self.profile),
        }
    }
}

pub fn install(prefix: &Path, profile: Profile) -> Result<Tree> {
    let prefix = std::path::absolute(prefix).context("the prefix is empty")?;
    layout::refuse_to_replace_another_mpi(&prefix)?;
    let products = build::build(profile)?;
    if profile.portable {
        glibc::require_oldest(&products.binaries())?;
    }
    let manual = tempfile::tempdir()?;
    let write_manual = Job::new(&products.program).arg("write-manual").arg(manual.path());
    profile.architecture().run(write_manual)?.output()?;
    layout::lay_out(&products, manual.path(), &prefix)?;
    let tree = Tree { prefix };
    // Spares each user who cannot write to the tree from compiling the modules.
    if profile.architecture() == Architecture::HOST
        && Job::new("gfortran").arg("--version").output().is_ok()
    {
        let query = Job::new(tree.bin().join("mpifort")).arg("-showme:compile");
        query.env("WEFT_FC", "gfortran").output()?;
    }
    Ok(tree)
}
