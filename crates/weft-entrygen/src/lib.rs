//! Finds the MPI functions declared in `weft-ffi` and generates their C entry points.
//!
//! It reads only signatures, and leaves what each parameter type means to the compiler, so a new
//! kind of parameter needs no change here.

mod declaration;
mod emit;
mod scan;

use std::collections::HashMap;
use std::path::Path;

/// The generated code for every `pub fn MPI_*` in the module tree whose root is `api/mod.rs`.
pub fn generate(api: &Path) -> Result<String, String> {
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
    Ok(emit::entry_points(&modules))
}
