//! Follows `mod` items through the source files and collects the declarations.

use std::path::Path;

use syn::{Item, Visibility};

use crate::declaration::Declaration;

/// A source file that declares entry points.
pub struct Module {
    /// Its path below `crate::api`.
    pub path: Vec<String>,
    pub declarations: Vec<Declaration>,
}

impl Module {
    /// Whether it has extensions that every ABI has, in Fortran too.
    pub fn has_common_extensions(&self) -> bool {
        self.path == ["vendor", "accelerators"] || self.path == ["vendor", "resilience"]
    }
}

pub fn modules(file: &Path, path: &[String]) -> Result<Vec<Module>, String> {
    let in_file = |problem: String| format!("{}: {problem}", file.display());
    let text = std::fs::read_to_string(file).map_err(|error| in_file(error.to_string()))?;
    // The compiler explains a syntax error far better than this could.
    let Ok(syntax) = syn::parse_file(&text) else { return Ok(Vec::new()) };

    let (mut found, mut declarations) = (Vec::new(), Vec::new());
    for item in &syntax.items {
        match item {
            Item::Fn(function) if function.sig.ident.to_string().starts_with("MPI") => {
                declarations.extend(Declaration::parse(function).map_err(in_file)?.by_timing());
            }
            Item::Mod(module) if module.content.is_none() => {
                let name = module.ident.to_string();
                let leaf = file.with_file_name(format!("{name}.rs"));
                let child =
                    if leaf.exists() { leaf } else { file.with_file_name(&name).join("mod.rs") };
                let below = modules(&child, &[path, std::slice::from_ref(&name)].concat())?;
                if !below.is_empty() && !matches!(module.vis, Visibility::Public(_)) {
                    return Err(in_file(format!(
                        "`mod {name}` has entry points, so it must be `pub`"
                    )));
                }
                found.extend(below);
            }
            _ => {}
        }
    }
    if !declarations.is_empty() {
        found.push(Module { path: path.to_vec(), declarations });
    }
    Ok(found)
}
