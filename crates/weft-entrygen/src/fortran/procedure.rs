//! Which procedures Fortran has, and under which names.

use super::argument::{Argument, has_narrow_attributes};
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

/// How a buffer of any type and rank is passed.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Address,
    /// As gfortran describes an assumed-rank array, which may be a section.
    Descriptor,
}

/// An MPI function as Fortran calls it.
pub struct Procedure {
    pub name: String,
    /// The module of its C entry point.
    pub entry: String,
    pub arguments: Vec<Argument>,
    pub returns: Returns,
    /// Whether a large-count form comes from the same declaration, and differs in Fortran.
    has_large_twin: bool,
}

impl Procedure {
    /// `None` for a function that only C has.
    pub fn of(declaration: &Declaration, module: &Module) -> Result<Option<Self>, String> {
        let (name, chapter) = (declaration.name.as_str(), module.path[0].as_str());
        let only_in_c = chapter == "tool" || name.ends_with("_toint") || name.ends_with("_fromint");
        if only_in_c
            || chapter == "vendor" && !REMOVED.contains(&name) && !module.has_common_extensions()
        {
            return Ok(None);
        }
        let arguments = Argument::all(name, chapter, &declaration.passed().collect::<Vec<_>>())?;
        Ok(Some(Self {
            name: name.to_owned(),
            entry: format!("{}::{name}_entry", module.path.join("_")),
            has_large_twin: declaration.has_large_twin(&module.declarations)
                && arguments.iter().any(Argument::grows_in_large_form),
            arguments,
            // MPICH's queries are subroutines, with the answer in the place of `ierror`.
            returns: match module.has_common_extensions() {
                true => Returns::Code,
                false => declaration.returns.clone(),
            },
        }))
    }

    pub fn has_ierror(&self) -> bool {
        self.returns == Returns::Code && self.name != "MPI_Pcontrol"
    }

    pub fn is_removed(&self) -> bool {
        REMOVED.contains(&self.name.as_str())
    }

    /// Only `mpi_f08` has large counts.
    pub fn is_in_mpif(&self) -> bool {
        !self.name.ends_with("_c")
    }

    pub fn is_in_f08(&self) -> bool {
        !self.is_removed() && !has_narrow_attributes(&self.name)
    }

    pub fn has_choice(&self) -> bool {
        self.arguments.iter().any(Argument::is_choice)
    }

    /// Whether the `use mpi` module also takes a `type(C_PTR)` for the address that it returns.
    pub fn has_pointer_twin(&self) -> bool {
        self.arguments.iter().any(|argument| argument.name == "baseptr")
    }

    /// For each form in `mpi_f08`, whether it is the large twin.
    pub fn f08_forms(&self) -> &'static [bool] {
        if self.has_large_twin { &[false, true] } else { &[false] }
    }

    /// The specific name in `mpi_f08` (MPI 5.0, section 19.1.5).
    pub fn f08_name(&self, is_twin: bool, choice: Choice) -> String {
        let form = if is_twin { "_c" } else { "" };
        let described = if choice == Choice::Descriptor && self.has_choice() { "ts" } else { "" };
        format!("{}{form}_f08{described}", self.name)
    }
}
