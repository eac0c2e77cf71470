//! Finds the MPI functions declared in `weft-ffi` and generates their C entry points.
//!
//! It reads only signatures, and leaves what each parameter type means to the compiler, so a new
//! kind of parameter needs no change here.

mod declaration;
mod emit;
mod scan;

use std::path::Path;

/// The generated code for every `pub fn MPI_*` in the module tree whose root is `api/mod.rs`.
pub fn generate(api: &Path) -> Result<String, String> {
    let modules = scan::modules(&api.join("mod.rs"), &[])?;
    Ok(emit::entry_points(&modules))
}
