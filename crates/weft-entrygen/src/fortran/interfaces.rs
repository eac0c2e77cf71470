//! Writes the interface blocks of the `mpi` and `mpi_f08` modules.
//!
//! Every kind is spelt out, so that a flag that changes the default ones cannot change these.

use super::argument::{Argument, Type};
use super::procedure::{Choice, Procedure};
use crate::declaration::Returns;

/// Each compiler's way to take a buffer of any type and rank by its address. To the others these
/// lines are comments.
const IGNORE_TYPE_AND_RANK: [&str; 3] =
    ["!GCC$ ATTRIBUTES NO_ARG_CHECK ::", "!DEC$ ATTRIBUTES NO_ARG_CHECK ::", "!DIR$ IGNORE_TKR"];

/// What decides how an argument is declared.
#[derive(Clone, Copy)]
struct Style {
    is_f08: bool,
    is_large: bool,
    returns_c_ptr: bool,
    choice: Choice,
}

pub fn mpi(procedures: &[Procedure]) -> String {
    let style =
        Style { is_f08: false, is_large: false, returns_c_ptr: false, choice: Choice::Address };
    let mut text = String::new();
    for procedure in procedures.iter().filter(|each| each.is_in_mpif() && !each.is_removed()) {
        let name = &procedure.name;
        if !procedure.has_pointer_twin() {
            text += &block("", &body(procedure, name, style));
            text += &format!("  procedure({name}) :: P{name}\n");
            continue;
        }
        for name in [name.clone(), format!("P{name}")] {
            let with_c_ptr = Style { returns_c_ptr: true, ..style };
            let twin = body(procedure, &format!("{name}_cptr"), with_c_ptr);
            text += &block(&name, &(body(procedure, &name, style) + &twin));
        }
    }
    text
}

pub fn mpi_f08(procedures: &[Procedure], choice: Choice) -> String {
    let mut text = String::new();
    for procedure in procedures.iter().filter(|each| each.is_in_f08()) {
        // A generic name cannot tell two procedures apart by the interfaces of their callbacks.
        let takes_callback =
            procedure.arguments.iter().any(|each| matches!(each.fortran_type, Type::Callback(_)));
        let generic = match procedure.name.strip_suffix("_c") {
            Some(small) if !takes_callback => small,
            _ => &procedure.name,
        };
        for &is_large in procedure.f08_forms() {
            let name = procedure.f08_name(is_large, choice);
            let style = Style { is_f08: true, is_large, returns_c_ptr: true, choice };
            text += &block(generic, &body(procedure, &name, style));
            text += &format!("  procedure({name}) :: P{name}\n");
            text += &block(&format!("P{generic}"), &format!("    procedure P{name}\n"));
        }
    }
    text
}

fn block(generic: &str, contents: &str) -> String {
    format!("{}\n{contents}  end interface\n", format!("  interface {generic}").trim_end())
}

fn body(procedure: &Procedure, name: &str, style: Style) -> String {
    let arguments = || procedure.arguments.iter().filter(|each| each.fortran_type != Type::Absent);
    let mut names: Vec<_> = arguments().map(|argument| argument.name.as_str()).collect();
    let mut lines = vec!["import".to_owned(), "implicit none".to_owned()];
    lines.extend(arguments().flat_map(|argument| declaration(argument, style)));
    if procedure.has_ierror() {
        names.push("ierror");
        let optional = if style.is_f08 { "optional, " } else { "" };
        lines.push(format!("integer(4), {optional}intent(out) :: ierror"));
    }
    let (unit, result) = match procedure.returns {
        Returns::Code => ("subroutine", None),
        Returns::Seconds => ("function", Some("real(8)")),
        Returns::Value(_) => ("function", Some("integer(MPI_ADDRESS_KIND)")),
    };
    lines.extend(result.map(|result| format!("{result} :: {name}")));
    // A line has at most 132 characters.
    let rows: Vec<_> = names.chunks(4).map(|row| row.join(", ")).collect();
    let (names, lines) = (rows.join(", &\n        "), lines.join("\n      "));
    format!("    {unit} {name}({names})\n      {lines}\n    end {unit}\n")
}

fn declaration(argument: &Argument, style: Style) -> Vec<String> {
    let Argument { name, bounds, intent, .. } = argument;
    let intent = if intent.is_empty() { String::new() } else { format!(", intent({intent})") };
    let by_address = |attributes: &str| {
        let directives = IGNORE_TYPE_AND_RANK.iter().map(|start| format!("{start} {name}"));
        directives.chain([format!("type(*){attributes} :: {name}(*)")]).collect()
    };
    let type_name = match argument.fortran_type {
        // With `target`, a compiler must assume that later calls, such as MPI_Wait, use the buffer.
        Type::Choice if style.choice == Choice::Descriptor => {
            return vec![format!("type(*), target, asynchronous{intent} :: {name}(..)")];
        }
        Type::Choice => return by_address(&format!(", target{intent}")),
        Type::Detached if !style.is_f08 => return by_address(""),
        Type::Status if !style.is_f08 => {
            let more = if bounds.is_empty() { "" } else { ", *" };
            return vec![format!("integer(4){intent} :: {name}(MPI_STATUS_SIZE{more})")];
        }
        Type::Status => "type(MPI_Status)".to_owned(),
        Type::Callback(interface) if style.is_f08 => format!("procedure({interface})"),
        Type::Callback(_) => "external".to_owned(),
        Type::Handle(handle) if style.is_f08 => format!("type({handle})"),
        Type::Pointer | Type::Detached if style.returns_c_ptr => "type(c_ptr)".to_owned(),
        Type::Pointer | Type::Detached => "integer(MPI_ADDRESS_KIND)".to_owned(),
        Type::Growing(kind) if style.is_large => format!("integer({kind})"),
        Type::Wide(kind) => format!("integer({kind})"),
        Type::Integer | Type::Growing(_) | Type::Handle(_) | Type::Absent => {
            "integer(4)".to_owned()
        }
        Type::Logical => "logical(4)".to_owned(),
        Type::Character => "character(len=*)".to_owned(),
    };
    vec![format!("{type_name}{intent} :: {name}{bounds}")]
}
