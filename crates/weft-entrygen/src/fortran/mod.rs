//! Derives the Fortran bindings from the same declarations as C's.

mod argument;
mod exports;
mod interfaces;
mod procedure;

use procedure::{Choice, Procedure};

use crate::scan::Module;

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::declaration::Declaration;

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
