//! Writes `mpif.h` and the source of the modules, for the standard ABI.

use super::kinds::WIDENED;
use crate::api::vendor::accelerators::GPU_TYPES;
use crate::constants::names::*;
use crate::constants::{Constant, Section, Spelling, errors, handles, integers, vendor};
use crate::entry::EXTENSIONS;

/// Which compilers a source of the modules is for.
#[derive(Clone, Copy)]
pub enum Dialect {
    /// gfortran, whose descriptors of array sections Weft can read.
    Gnu,
    /// Any other, which passes buffers by address.
    Portable,
}

macro_rules! generated {
    ($name:literal) => {
        include_str!(concat!(env!("OUT_DIR"), "/", $name))
    };
}

/// Every line is valid in both the fixed and the free source form.
pub fn mpif_h() -> String {
    let lines = [integer_constants(), handle_constants(false)].concat();
    fill(include_str!("templates/mpif.h.in"), &[("CONSTANTS", &indented(&lines, 6))])
}

pub fn mpif_ext_h() -> String {
    fill(include_str!("templates/mpif-ext.h.in"), &[])
}

/// A module with the `MPIX_` names of `module`.
fn extensions_of(module: &str) -> String {
    let procedures = EXTENSIONS.iter().flat_map(|it| [it.name.to_owned(), format!("P{}", it.name)]);
    let constants = vendor::fault_tolerance().map(|(name, _)| name);
    let names = procedures.chain(constants.filter(|name| name.starts_with("MPIX_")));
    let uses = Vec::from_iter(names.map(|name| format!("use {module}, only: {name}")));
    let parts = [("MODULE", module), ("USES", &indented(&uses, 2))];
    fill(include_str!("templates/extensions.f90.in"), &parts)
}

pub fn modules(dialect: Dialect) -> String {
    let (interfaces, extras) = match dialect {
        Dialect::Gnu => (generated!("mpi_f08ts.f90"), include_str!("templates/gnu.f90.in")),
        Dialect::Portable => (generated!("mpi_f08.f90"), include_str!("templates/portable.f90.in")),
    };
    let (mut types, mut attribute_callbacks, mut handlers) =
        (String::new(), String::new(), String::new());
    for handle in handles::SECTIONS.iter().filter_map(type_of) {
        let name = &handle["MPI_".len()..];
        let short = if name == "Datatype" { "Type" } else { name };
        let of = |template| fill(template, &[("HANDLE", name), ("SHORT", short)]);
        types += &of(include_str!("templates/handle.f90.in"));
        if matches!(name, "Comm" | "Datatype" | "Win") {
            attribute_callbacks += &of(include_str!("templates/attribute_callbacks.f90.in"));
        }
        if matches!(name, "Comm" | "File" | "Session" | "Win") {
            handlers += &of(include_str!("templates/error_handler.f90.in"));
        }
    }
    let parts = [
        ("DIALECT", extras),
        ("SIZEOF", &sizeof_by_type()),
        ("CONSTANTS", &indented(&integer_constants(), 2)),
        ("TYPES", &types),
        ("INTEGER_HANDLES", &indented(&handle_constants(false), 2)),
        ("TYPED_HANDLES", &indented(&handle_constants(true), 2)),
        ("CALLBACKS", &(attribute_callbacks + &handlers)),
        ("MPI_INTERFACES", generated!("mpi.f90")),
        ("F08_INTERFACES", interfaces),
        ("EXTENSIONS", &["mpi", "mpi_f08"].map(extensions_of).join("\n")),
    ];
    fill(include_str!("templates/modules.f90.in"), &parts)
}

/// Without a descriptor to read, `MPI_Sizeof` needs a procedure for each type.
fn sizeof_by_type() -> String {
    let kinds = [("integer", &[1, 2, 4, 8][..]), ("real", &[4, 8]), ("complex", &[4, 8])];
    let each = kinds.iter().flat_map(|(class, kinds)| kinds.iter().map(move |kind| (class, kind)));
    each.map(|(class, kind)| {
        let (name, spelt) = (format!("{class}{kind}"), format!("{class}({kind})"));
        fill(include_str!("templates/sizeof.f90.in"), &[("NAME", &name), ("TYPE", &spelt)])
    })
    .collect()
}

/// Replaces each `@NAME@`.
fn fill(template: &str, parts: &[(&str, &str)]) -> String {
    let text = template.replace("@VERSION@", env!("CARGO_PKG_VERSION"));
    parts
        .iter()
        .fold(text, |text, (name, part)| text.replace(&format!("@{name}@"), part.trim_end()))
}

fn indented(lines: &[String], by: usize) -> String {
    lines.iter().map(|line| format!("{:by$}{line}\n", "")).collect()
}

/// The kind is spelt out, so that a flag that widens default integers leaves these alone.
fn parameter(name: &str, value: impl std::fmt::Display) -> String {
    let kind = if name == MPI_DISPLACEMENT_CURRENT.name { 8 } else { 4 };
    format!("integer({kind}), parameter :: {name} = {value}")
}

fn integer_constants() -> Vec<String> {
    let own = [
        ("MPI_INTEGER_KIND", 4),
        ("MPI_ADDRESS_KIND", size_of::<isize>() as i32),
        ("MPI_OFFSET_KIND", 8),
        ("MPI_COUNT_KIND", 8),
        ("MPI_STATUS_SIZE", MPI_F_STATUS_SIZE.code()),
        ("MPI_SOURCE", MPI_F_SOURCE.code() + 1),
        ("MPI_TAG", MPI_F_TAG.code() + 1),
        ("MPI_ERROR", MPI_F_ERROR.code() + 1),
    ];
    let sections = integers::SECTIONS.iter().chain(errors::SECTIONS).chain([&handles::KEYVALS]);
    let shared = sections
        .flat_map(|section| section.constants)
        .filter(|constant| {
            !constant.name.starts_with("MPI_T_") && !constant.name.starts_with("MPI_F_")
        })
        // In C the limit on a string counts its final zero.
        .map(|each| (each.name, each.code() - i32::from(each.name.starts_with("MPI_MAX_"))));
    let marks = include_str!("templates/marks.f90.in");
    let numbers =
        own.into_iter().chain(shared).chain(GPU_TYPES).map(|(name, value)| parameter(name, value));
    let faults = vendor::fault_tolerance().map(|(name, value)| parameter(&name, value));
    numbers.chain(faults).chain(marks.lines().map(str::to_owned)).collect()
}

fn type_of(section: &Section) -> Option<&'static str> {
    match section.spelling {
        Spelling::Cast(handle) => Some(handle),
        _ => None,
    }
}

fn handle_constants(are_typed: bool) -> Vec<String> {
    let mut lines = Vec::new();
    for section in handles::SECTIONS {
        let Some(handle) = type_of(section) else { continue };
        lines.extend(section.constants.iter().map(|constant: &Constant| {
            let (name, code) = (constant.name, constant.code());
            let widened = WIDENED.iter().find(|each| each.usual.name == name);
            let mark = widened.and_then(|widened| widened.mark);
            let value = mark.map_or(code.to_string(), |mark| format!("{code} + {mark}"));
            if are_typed {
                format!("type({handle}), parameter :: {name} = {handle}({value})")
            } else {
                parameter(name, value)
            }
        }));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_fits_its_source_form() {
        let modules = modules(Dialect::Gnu) + &modules(Dialect::Portable);
        for (text, limit) in [(mpif_h() + &mpif_ext_h(), 72), (modules, 132)] {
            assert_eq!(text.lines().find(|line| line.len() > limit || line.contains('@')), None);
        }
    }
}
