//! Finds the MPI functions declared in `weft-ffi` and generates their C and Fortran entry points.
//!
//! It reads only signatures. What a parameter type means in C it leaves to the compiler; what it
//! means in Fortran is listed in `fortran/argument.rs`.

mod declaration;
mod emit;
mod fortran;
mod scan;

use std::collections::HashMap;
use std::path::Path;

/// The name and text of each file that is generated from every `pub fn MPI_*` in the module tree
/// whose root is `api/mod.rs`.
pub fn generate(api: &Path) -> Result<Vec<(&'static str, String)>, String> {
    let modules = scan::modules(&api.join("mod.rs"), &[])?;
    let mut homes = HashMap::new();
    for module in &modules {
        let home = module.path.join("::");
        for name in module.declarations.iter().map(|declaration| &declaration.name) {
            if let Some(other) = homes.insert(name, home.clone()) {
                return Err(format!("{name} is declared in both {other} and {home}"));
            }
        }
    }
    let mut files = fortran::generate(&modules)?;
    files.push(("entry.rs", emit::entry_points(&modules)));
    Ok(files)
}
