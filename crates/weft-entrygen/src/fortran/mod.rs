//! Derives the Fortran bindings from the same declarations as C's.

mod argument;
mod exports;
mod interfaces;

use argument::Argument;

use crate::declaration::{Declaration, Returns};
use crate::scan::Module;

/// The functions of MPI-1 that MPI 3.0 removed. Fortran gives them addresses as default integers.
const REMOVED: &[&str] = &[
    "MPI_Address",
    "MPI_Errhandler_create",
    "MPI_Errhandler_get",
    "MPI_Errhandler_set",
    "MPI_Type_extent",
    "MPI_Type_hindexed",
    "MPI_Type_hvector",
    "MPI_Type_lb",
    "MPI_Type_struct",
    "MPI_Type_ub",
];

/// The files that `weft-ffi` includes, each with its name.
pub fn generate(modules: &[Module]) -> Result<Vec<(&'static str, String)>, String> {
    let mut procedures = Vec::new();
    for module in modules {
        for declaration in &module.declarations {
            procedures.extend(Procedure::of(declaration, module)?);
        }
    }
    procedures.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(vec![
        ("fortran.rs", exports::rust(&procedures)),
        ("mpi.f90", interfaces::mpi(&procedures)),
        ("mpi_f08.f90", interfaces::mpi_f08(&procedures, Choice::Address)),
        ("mpi_f08ts.f90", interfaces::mpi_f08(&procedures, Choice::Descriptor)),
    ])
}

/// How a buffer of any type and rank is passed.
#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Address,
    /// As gfortran describes an assumed-rank array, which may be a section.
    Descriptor,
}

/// An MPI function as Fortran calls it.
struct Procedure {
    name: String,
    /// The module of its C entry point.
    entry: String,
    arguments: Vec<Argument>,
    returns: Returns,
    /// Whether a large-count form comes from the same declaration, and differs in Fortran.
    has_large_twin: bool,
}

impl Procedure {
    /// `None` for a function that only C has.
    fn of(declaration: &Declaration, module: &Module) -> Result<Option<Self>, String> {
        let (name, chapter) = (declaration.name.as_str(), module.path[0].as_str());
        let only_in_c = chapter == "tool" || name.ends_with("_toint") || name.ends_with("_fromint");
        if only_in_c || chapter == "vendor" && !REMOVED.contains(&name) {
            return Ok(None);
        }
        let arguments = Argument::all(name, chapter, &declaration.passed().collect::<Vec<_>>())?;
        Ok(Some(Self {
            name: name.to_owned(),
            entry: format!("{}::{name}_entry", module.path.join("_")),
            has_large_twin: declaration.has_large_twin(&module.declarations)
                && arguments.iter().any(Argument::grows_in_large_form),
            arguments,
            returns: declaration.returns.clone(),
        }))
    }

    fn has_ierror(&self) -> bool {
        self.returns == Returns::Code && self.name != "MPI_Pcontrol"
    }

    fn is_removed(&self) -> bool {
        REMOVED.contains(&self.name.as_str())
    }

    /// Only `mpi_f08` has large counts.
    fn is_in_mpif(&self) -> bool {
        !self.name.ends_with("_c")
    }

    fn is_in_f08(&self) -> bool {
        !self.is_removed() && !has_narrow_attributes(&self.name)
    }

    fn has_choice(&self) -> bool {
        self.arguments.iter().any(Argument::is_choice)
    }

    /// Whether the `use mpi` module also takes a `type(C_PTR)` for the address that it returns.
    fn has_pointer_twin(&self) -> bool {
        self.arguments.iter().any(|argument| argument.name == "baseptr")
    }

    /// For each form in `mpi_f08`, whether it is the large twin.
    fn f08_forms(&self) -> &'static [bool] {
        if self.has_large_twin { &[false, true] } else { &[false] }
    }

    /// The specific name in `mpi_f08` (MPI 5.0, section 19.1.5).
    fn f08_name(&self, is_twin: bool, choice: Choice) -> String {
        let form = if is_twin { "_c" } else { "" };
        let described = if choice == Choice::Descriptor && self.has_choice() { "ts" } else { "" };
        format!("{}{form}_f08{described}", self.name)
    }
}

/// Whether this is one of MPI-1's attribute functions, whose values are default integers.
fn has_narrow_attributes(function: &str) -> bool {
    function.starts_with("MPI_Attr_") || function.starts_with("MPI_Keyval_")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn generated(chapter: &str, source: &str) -> Result<String, String> {
        let declarations = Declaration::parse(&syn::parse_str(source).unwrap())?.by_timing();
        let files = generate(&[Module { path: vec![chapter.to_owned()], declarations }])?;
        Ok(files.into_iter().map(|(_, text)| text).collect())
    }

    #[test]
    fn a_twin_that_fortran_could_not_tell_apart_is_left_out() {
        let counted = generated("p2p", "pub fn MPI_A(n: Out<Count>) -> Result<()> {}").unwrap();
        let measured = generated("p2p", "pub fn MPI_A(n: Out<Extent>) -> Result<()> {}").unwrap();
        assert!(counted.contains("subroutine MPI_A_c_f08(n, ierror)"));
        assert!(!measured.contains("MPI_A_c_f08"));
    }

    #[test]
    fn an_unknown_parameter_type_is_refused() {
        let problem = generated("p2p", "pub fn MPI_A(x: Novel) -> Result<()> {}").unwrap_err();
        assert!(problem.contains("MPI_A") && problem.contains("Novel"), "{problem}");
    }
}
