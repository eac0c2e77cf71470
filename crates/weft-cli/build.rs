//! `cargo install` delivers only programs, so for it this script stages the install tree and lists
//! it for `src/bundle.rs` to embed. In a checkout the list is empty.

use std::error::Error;
use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Set by the checkout's `.cargo/config.toml`.
const WITHOUT_TREE: &str = "BUILD_WEFT_WITHOUT_TREE";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-env-changed={WITHOUT_TREE}");
    order_text();
    // As dynamic symbols, those that debuggers look for outlast `strip`.
    let list = concat!(env!("CARGO_MANIFEST_DIR"), "/../../link/mpir.list");
    println!("cargo::rustc-link-arg-bin=weft=-Wl,--dynamic-list={list}");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo sets OUT_DIR")?);
    let mut list = List::default();
    if env::var_os(WITHOUT_TREE).is_none() {
        let tree = stage(&out)?;
        list.add(&tree, &tree)?;
    }
    let (entries, stamp) = (list.entries, list.hasher.finish());
    let source = format!("Bundle {{ stamp: \"{stamp:016x}\", entries: &[{entries}] }}");
    Ok(fs::write(out.join("bundle.rs"), source)?)
}

include!("../../link/link.rs");

fn stage(out: &Path) -> Result<PathBuf> {
    println!("cargo::rerun-if-changed=../../abi");
    println!("cargo::rerun-if-changed=../../crates");
    println!("cargo::rerun-if-changed=../../link");
    if env::var("TARGET")? != env::var("HOST")? {
        return Err("Weft must be built on the kind of machine that will run it".into());
    }
    let tree = out.join("tree");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["run", "--locked", "--package", "xtask", "--", "install", "--prefix"]).arg(&tree);
    if env::var("PROFILE")? == "debug" {
        cargo.arg("--debug");
    }
    cargo.current_dir("../..").env(WITHOUT_TREE, "1").env("CARGO_TARGET_DIR", out.join("target"));
    if !cargo.status()?.success() {
        return Err("cannot build Weft's libraries".into());
    }
    Ok(tree)
}

#[derive(Default)]
struct List {
    entries: String,
    hasher: DefaultHasher,
}

impl List {
    fn add(&mut self, folder: &Path, tree: &Path) -> Result<()> {
        let mut paths: Vec<_> =
            fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        paths.sort();
        for path in paths {
            let name = path.strip_prefix(tree)?;
            name.hash(&mut self.hasher);
            if let Ok(target) = fs::read_link(&path) {
                write!(self.entries, "({name:?}, Entry::Link({target:?})),")?;
            } else if path.is_dir() {
                self.add(&path, tree)?;
            } else {
                fs::read(&path)?.hash(&mut self.hasher);
                write!(self.entries, "({name:?}, Entry::File(include_bytes!({path:?}))),")?;
            }
        }
        Ok(())
    }
}
