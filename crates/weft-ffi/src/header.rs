//! Writes `mpi.h` for the standard ABI, from the tables of constants and the entry points.

use crate::api::vendor::accelerators::GPU_TYPES;
use crate::constants::{self, Section, Spelling};
use crate::entry::{EXTENSIONS, FUNCTIONS};
use crate::function::Function;

pub fn mpi_h() -> String {
    let constants: Vec<_> = constants::sections().map(section).collect();
    include_str!("mpi.h.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CONSTANTS@\n", &constants.join("\n"))
        .replace("@FUNCTIONS@\n", &prototypes(FUNCTIONS, ""))
        .replace("@PROFILING_FUNCTIONS@\n", &prototypes(FUNCTIONS, "P"))
        .replace("@GPU_TYPES@\n", &defines(GPU_TYPES))
        .replace("@FAULT_TOLERANCE@\n", &defines(constants::vendor::fault_tolerance()))
        .replace("@EXTENSIONS@\n", &["", "P"].map(|it| prototypes(EXTENSIONS, it)).concat())
}

pub fn mpi_ext_h() -> String {
    include_str!("mpi-ext.h.in").replace("@VERSION@", env!("CARGO_PKG_VERSION"))
}

fn defines(rows: impl IntoIterator<Item = (impl std::fmt::Display, i32)>) -> String {
    let define = |(name, value)| match value {
        0.. => format!("#define {name} {value}\n"),
        _ => format!("#define {name} ({value})\n"),
    };
    rows.into_iter().map(define).collect()
}

fn section(section: &Section) -> String {
    let rows = section.constants.iter().map(|constant| (constant.name, constant.code()));
    let body: String = match section.spelling {
        Spelling::Plain => defines(rows),
        Spelling::Cast(c_type) => {
            rows.map(|(name, value)| format!("#define {name} (({c_type}){value})\n")).collect()
        }
        Spelling::Enum(c_type) => {
            let members: Vec<_> =
                rows.map(|(name, value)| format!("    {name} = {value}")).collect();
            format!("typedef enum {c_type} {{\n{}\n}} {c_type};\n", members.join(",\n"))
        }
    };
    format!("/*{} */\n{body}", section.title)
}

fn prototypes(functions: &[&Function], prefix: &str) -> String {
    let mut functions = functions.to_vec();
    functions.sort_by_key(|function| function.name);
    let mut text = String::new();
    for function in functions {
        for &form in function.forms {
            text += &function.prototype(prefix, form);
            text += ";\n";
        }
    }
    text
}
