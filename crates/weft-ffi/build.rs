//! Generates the C and Fortran entry points from the declarations under `src/api`.

use std::path::{Path, PathBuf};

fn main() {
    println!("cargo::rerun-if-changed=src/api");
    match weft_entrygen::generate(Path::new("src/api")) {
        Ok(files) => {
            let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
            for (name, text) in files {
                std::fs::write(out.join(name), text).expect("OUT_DIR is writable");
            }
        }
        Err(problem) => println!("cargo::error={problem}"),
    }
}
