//! `cargo xtask package`: one install tree, in each kind of package.

mod deb;
mod rpm;
mod stage;
mod template;
mod wheel;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;

use crate::install::Subject;
use crate::job::Job;
use crate::places;
use stage::{Contents, Stage};
use template::VERSION;

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Tar,
    Deb,
    Rpm,
    Wheel,
}

#[derive(clap::Args)]
pub struct Options {
    /// The packages to make [default: all]
    kinds: Vec<Kind>,
    /// Where to put them [default: target/xtask/packages]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Link against the C compiler's own glibc. Otherwise --portable is implied
    #[arg(long, conflicts_with_all = ["portable", "installed"])]
    native: bool,
    #[command(flatten)]
    subject: Subject,
}

pub fn run(options: &Options) -> Result<()> {
    let out = match &options.out {
        Some(folder) => places::made(std::path::absolute(folder)?)?,
        None => places::target("packages")?,
    };
    let subject = if options.native { &options.subject } else { &options.subject.portable() };
    let contents = Contents::of(&subject.tree_for_any_processor()?)?;
    for kind in if options.kinds.is_empty() { Kind::value_variants() } else { &options.kinds } {
        let make = match kind {
            Kind::Tar => tarball,
            Kind::Deb => deb::make,
            Kind::Rpm => rpm::make,
            Kind::Wheel => wheel::make,
        };
        println!("{}", make(&contents, &Stage::new()?, &out)?.display());
    }
    Ok(())
}

fn tarball(contents: &Contents, stage: &Stage, out: &Path) -> Result<PathBuf> {
    let top = format!("weft-{VERSION}");
    stage.add_tree(contents, &top)?;
    let file = out.join(format!("{top}-{}-linux.tar.gz", contents.architecture.name()));
    let tar = Job::new("tar").args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner"]);
    tar.arg("-czf").arg(&file).arg(top).in_folder(stage.root()).output()?;
    Ok(file)
}
