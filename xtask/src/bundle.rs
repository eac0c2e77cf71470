//! `cargo xtask bundle`: a folder that tests and measures Weft on a host with only a C compiler.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use crate::install::Subject;
use crate::job::Job;
use crate::places;

const SOURCES: [&str; 3] = ["tests", "bench", "examples"];

#[derive(clap::Args)]
pub struct Options {
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    subject: Subject,
}

pub fn run(options: &Options) -> Result<()> {
    let folder = places::made(std::path::absolute(&options.folder)?)?;
    ensure!(places::entries(&folder)?.is_empty(), "{} is not empty", folder.display());
    let (tree, xtask) = (folder.join(places::BUNDLED_TREE), folder.join("xtask"));
    let copy = Job::new("cp").arg("-a");
    copy.clone().arg(options.subject.tree()?.prefix).arg(&tree).output()?;
    copy.args(SOURCES.map(|name| places::root().join(name))).arg(&folder).output()?;
    fs::copy(env::current_exe()?, &xtask)?;

    // The libraries keep their symbols, for backtraces.
    Job::new("strip").arg(&xtask).output()?;
    for entry in WalkDir::new(&tree) {
        let entry = entry?;
        if entry.file_type().is_file() && fs::read(entry.path())?.starts_with(b"\x7fELF") {
            Job::new("strip").arg("--strip-debug").arg(entry.path()).output()?;
        }
    }
    println!("Bundled. Copy the folder to a host, and there run `./xtask test --gpu`.");
    Ok(())
}
