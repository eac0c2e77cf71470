//! `cargo xtask package`: one install tree, in each kind of package.

mod deb;
mod rpm;
mod stage;
mod wheel;

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;

use crate::install::Subject;
use crate::job::Job;
use crate::places;
use stage::{Contents, Stage};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LICENSE: &str = env!("CARGO_PKG_LICENSE");
const SUMMARY: &str = "MPI for shared memory, TCP and RDMA";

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
    /// Link against this host's glibc. Otherwise --portable is implied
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
    let contents = Contents::of(&subject.tree()?)?;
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
    let file = out.join(format!("{top}-{ARCH}-linux.tar.gz"));
    let tar = Job::new("tar").args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner"]);
    tar.arg("-czf").arg(&file).arg(top).in_folder(stage.root()).output()?;
    Ok(file)
}

/// The text of a file in `packaging/`, with a value in place of each `@NAME@`.
fn template(name: &str, contents: &Contents, own: &[(&str, &str)]) -> Result<String> {
    let glibc = contents.glibc.to_string();
    let common =
        [("VERSION", VERSION), ("LICENSE", LICENSE), ("SUMMARY", SUMMARY), ("GLIBC", &*glibc)];
    let text = places::read(&places::root().join("packaging").join(name))?;
    let fill =
        |text: String, (name, value): &(&str, &str)| text.replace(&format!("@{name}@"), value);
    Ok(common.iter().chain(own).fold(text, fill))
}
