//! Writes the Rust side: for each procedure one function that lists how its arguments are passed,
//! and for each library a macro that exports them under the names that its programs call.

use super::argument::Type;
use super::procedure::{Choice, Procedure};
use crate::declaration::Returns;

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Standard,
    Mpich,
    OpenMpi,
}

pub fn rust(procedures: &[Procedure]) -> String {
    let mut code: String = procedures.iter().map(shared).collect();
    let families =
        [("standard", Family::Standard), ("mpich", Family::Mpich), ("openmpi", Family::OpenMpi)];
    for (name, family) in families {
        let exports: String = procedures.iter().map(|each| exports(each, family)).collect();
        code += &format!(
            "/// Exports this family's Fortran procedures, given the name of a static `Library`.
#[macro_export]
macro_rules! export_{name}_fortran {{ ($library:ident) => {{ mod procedures {{
use super::$library;
use $crate::abi::Form::*;
use $crate::fortran::{{Interface::*, procedures as shared}};
{exports}}} }} }}\n"
        );
    }
    code
}

fn shared(procedure: &Procedure) -> String {
    let Procedure { name, entry, arguments, .. } = procedure;
    let (result, body) = if procedure.returns == Returns::Seconds {
        ("f64", "entry::call(library.abi, form)".to_owned())
    } else {
        let passes: Vec<_> = arguments.iter().map(|argument| argument.pass).collect();
        let words: String = (0..passes.len()).map(|index| format!(", words[{index}]")).collect();
        let call = format!(
            "call(library, interface, form, given, &entry::FUNCTION, &[{}],
        |abi, form, words| entry::call(abi, form{words}))",
            passes.join(", ")
        );
        ("i64", call)
    };
    format!(
        "#[inline(never)]
pub unsafe fn {name}(library: &Library, interface: Interface, form: Form, given: &[usize]) -> {result} {{
    use crate::entry::{entry} as entry;
    unsafe {{ {body} }}
}}\n"
    )
}

/// Every compiler on Linux links a procedure by its name in lower case, with an underscore.
fn exports(procedure: &Procedure, family: Family) -> String {
    let mut code = String::new();
    let mut add = |name: &str, profiling: &str, interface: &str, is_twin: bool| {
        let name = name["MPI".len()..].to_lowercase();
        // MPICH's `mpi_f08` gives `MPI_Pcontrol` one too, though the standard does not.
        let has_ierror = procedure.has_ierror()
            || family == Family::Mpich && interface != "Mpif" && procedure.name == "MPI_Pcontrol";
        for prefix in ["mpi", profiling] {
            let symbol = format!("{prefix}{name}_").replace("pmpirx", "pmpixr");
            code += &export(procedure, &symbol, interface, is_twin, has_ierror);
        }
    };
    if procedure.is_in_mpif() {
        add(&procedure.name, "pmpi", "Mpif", false);
    }
    if procedure.has_pointer_twin() {
        add(&format!("{}_cptr", procedure.name), "pmpi", "Mpif", false);
    }
    for &is_twin in procedure.f08_forms().iter().filter(|_| procedure.is_in_f08()) {
        let by_address = procedure.f08_name(is_twin, Choice::Address);
        let described = procedure.f08_name(is_twin, Choice::Descriptor);
        match family {
            Family::Standard => {
                add(&by_address, "pmpi", "F08", is_twin);
                if procedure.has_choice() {
                    add(&described, "pmpi", "F08ts", is_twin);
                }
            }
            Family::Mpich => {
                add(&described, "pmpir", "F08ts", is_twin);
                // MPICH 4.0 has its own name for the large-count forms.
                if let Some((start, end)) = described.split_once("_c_f08") {
                    add(&format!("{start}_f08{end}_large"), "pmpir", "F08ts", is_twin);
                }
            }
            Family::OpenMpi if is_twin || !procedure.is_in_mpif() => {}
            // Open MPI 5.0 declares these without their `info`, so their arguments cannot be trusted.
            Family::OpenMpi if matches!(&*procedure.name, "MPI_Psend_init" | "MPI_Precv_init") => {}
            Family::OpenMpi => add(&by_address, "pmpi", "F08", false),
        }
    }
    code
}

/// Fortran passes the address of each argument, then `ierror`, then the length of each string.
fn export(
    procedure: &Procedure,
    symbol: &str,
    interface: &str,
    is_twin: bool,
    has_ierror: bool,
) -> String {
    let types = || procedure.arguments.iter().map(|argument| argument.fortran_type);
    let is_passed = types()
        .map(|each| each != Type::Absent)
        .chain([has_ierror])
        .chain(types().filter(|&each| each == Type::Character).map(|_| true));
    let (mut parameters, mut given) = (String::new(), String::new());
    for (index, is_passed) in is_passed.enumerate() {
        if is_passed {
            parameters += &format!("a{index}: usize, ");
            given += &format!("a{index}, ");
        } else {
            given += "0, ";
        }
    }
    let (result, end) = match procedure.returns {
        Returns::Code => ("", ";"),
        Returns::Seconds => ("-> f64", ""),
        Returns::Value(_) => ("-> i64", ""),
    };
    let (name, form) = (&procedure.name, if is_twin { "Large" } else { "Small" });
    format!(
        "#[unsafe(no_mangle)] unsafe extern \"C\" fn {symbol}({parameters}) {result} {{
    // SAFETY: the standard makes the Fortran caller answerable for the arguments.
    unsafe {{ shared::{name}(&$library, {interface}, {form}, &[{given}]){end} }}
}}\n"
    )
}
