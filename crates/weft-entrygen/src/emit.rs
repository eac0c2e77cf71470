//! Writes the generated code: for each declaration one function that converts, calls and reports,
//! and a macro with which each ABI's crate exports it.
//!
//! The output is text with an item to a line, so that the compiler's messages about it are short.

use crate::declaration::{Declaration, Parameter, Returns};
use crate::scan::Module;

pub fn entry_points(modules: &[Module]) -> String {
    let (mut code, mut list, mut exports) = (String::new(), String::new(), String::new());
    let (mut vendor_exports, mut mpich_exports) = (String::new(), String::new());
    let mut extensions = String::new();
    for module in modules {
        let is_standard = module.path[0] != "vendor";
        let is_mpich = !is_standard && module.path[1] == "mpich";
        let (name, source) = (module.path.join("_"), module.path.join("::"));
        code += &format!(
            "pub mod {name} {{
use std::ffi::c_int;
use crate::{{prelude::*, api::{chapter}::*, api::{source}::*}};
use crate::api::{source} as source;\n",
            chapter = module.path[0],
        );
        for declaration in &module.declarations {
            let has_twin =
                (is_standard || is_mpich) && declaration.has_large_twin(&module.declarations);
            let forms: &[&str] = if has_twin { &["Small", "Large"] } else { &["Small"] };
            let path = format!("{name}::{}_entry", declaration.name);
            code += &entry(declaration, forms);
            let definitions = forms.iter().map(|form| export(declaration, &path, form));
            if is_standard {
                list += &format!("&{path}::FUNCTION,\n");
                exports.extend(definitions);
            } else if module.has_common_extensions() {
                extensions += &format!("&{path}::FUNCTION,\n");
                exports.extend(definitions);
            } else if is_mpich {
                mpich_exports.extend(definitions);
            } else {
                vendor_exports.extend(definitions);
            }
        }
        code += "}\n";
    }
    format!(
        "{code}
pub static FUNCTIONS: &[&crate::function::Function] = &[\n{list}];

/// The extensions that every ABI has.
pub static EXTENSIONS: &[&crate::function::Function] = &[\n{extensions}];

/// Exports every entry point under its `MPI_` and `PMPI_` names, given an `Abi` and its handle type.
#[macro_export]
macro_rules! export_entry_points {{ ($abi:expr, $handle:ty) => {{\n{exports}}} }}

/// Likewise for the other functions in `api::vendor`, which are not the standard's.
#[macro_export]
macro_rules! export_vendor_entry_points {{ ($abi:expr, $handle:ty) => {{\n{vendor_exports}}} }}

/// Likewise for those in `api::vendor::mpich`.
#[macro_export]
macro_rules! export_mpich_entry_points {{ ($abi:expr, $handle:ty) => {{\n{mpich_exports}}} }}
"
    )
}

fn entry(declaration: &Declaration, forms: &[&str]) -> String {
    let name = &declaration.name;
    let (mut widths, mut described, mut words) = (String::new(), String::new(), String::new());
    for (index, (c_name, rust_type)) in declaration.passed().enumerate() {
        widths += &format!("pub type Width{index} = <{rust_type} as Param>::Width;\n");
        described += &format!("Parameter::of::<{rust_type}>({c_name:?}), ");
        words += &format!("word{index}, ");
    }
    let signature = format!("abi: Abi, form: Form, {}", words.replace(',', ": i64,"));
    let forms: String = forms.iter().map(|form| format!("Form::{form}, ")).collect();
    let call = format!("source::{}({})", declaration.source, arguments(declaration));
    let begin = match declaration.is_always_available() {
        true => format!("begin_any_time(&{name:?})"),
        false => format!("begin(&{name:?})?"),
    };
    let raise = if name.starts_with("MPI_T_") { "raise_in_tool" } else { "raise" };

    let (c_type, result, success, failure) = match &declaration.returns {
        Returns::Code => ("\"int\"".to_owned(), "i64", format!("{call}?; Ok(0)"), "code.into()"),
        Returns::Seconds => ("\"double\"".to_owned(), "f64", format!("Ok({call})"), "0.0"),
        Returns::Value(rust_type) => {
            widths += &format!("pub type ResultWidth = <{rust_type} as Returned>::Width;\n");
            let success = format!("Ok(Returned::into_word({call}, abi))");
            (format!("<{rust_type} as Returned>::C_TYPE"), "i64", success, "0")
        }
    };
    let (before, after) = checks(declaration, &words);
    let nulls = null_handles(declaration);
    let fast_call = fast_call(declaration, &signature, &words, result);
    format!(
        "pub mod {name}_entry {{
use super::*;
use crate::{{call::Call, function::{{Function, Parameter}}, param::{{Param, Returned}}}};
{widths}pub const FUNCTION: Function = Function {{
    name: {name:?}, returns: {c_type}, forms: &[{forms}],
    parameters: &[{described}],
}};
#[inline(always)]
unsafe fn run({signature}) -> Outcome {{
    unsafe {{ {success} }}
}}
type Outcome = std::result::Result<{result}, crate::error::Failure>;
#[inline(always)]
fn report(outcome: Outcome, {signature}) -> {result} {{
    outcome.unwrap_or_else(|failure| {{
        let owner = [{words} 0][const {{ FUNCTION.owner_or_len() }}];
        let code = crate::error::{raise}(&FUNCTION, abi, form, owner, failure);
        {failure}
    }})
}}
#[inline(never)]
pub unsafe fn call_in_any_phase({signature}) -> {result} {{
    let whole = || {{
        let _call = Call::{begin};
        {before}
        let outcome = unsafe {{ run(abi, form, {words}) }};
        {after}
        {nulls}
        outcome
    }};
    report(whole(), abi, form, {words})
}}
{fast_call}
}}
"
    )
}

/// The argument at `index`, for a parameter whose conversion has no effect.
fn converted(index: usize, c_name: &str) -> String {
    format!("unsafe {{ Param::convert(word{index}, Arg::new(&{c_name:?}, abi, form)) }}")
}

/// The `T` of an `Out<T>`.
fn output(rust_type: &str) -> Option<&str> {
    Some(rust_type.strip_prefix("Out <")?.strip_suffix('>')?.trim())
}

/// Has a collective constructor that a death or a revocation stops give a null handle.
fn null_handles(declaration: &Declaration) -> String {
    let each = declaration.passed().enumerate().filter_map(|(index, (c_name, rust_type))| {
        let kind = output(rust_type).filter(|kind| matches!(*kind, "Comm" | "File" | "Window"))?;
        let out = converted(index, c_name);
        Some(format!("if let Err(failure) = &outcome {{ failure.clear::<{kind}>({out}) }}"))
    });
    each.collect()
}

/// The handles that `--check` expects a program to free.
const FOLLOWED: &[&str] = &["Comm", "Datatype", "File", "Group", "Matched", "Op", "Window"];

/// What `--check` does before and after a call's body. It keeps every call off the fast way in.
fn checks(declaration: &Declaration, words: &str) -> (String, String) {
    if declaration.is_always_available() {
        return Default::default();
    }
    let (name, mut made) = (&declaration.name, String::new());
    for (index, (c_name, rust_type)) in declaration.passed().enumerate() {
        let out = converted(index, c_name);
        match output(rust_type) {
            Some("Request") => made += &format!("crate::check::made_request({name:?}, {out})?; "),
            Some(kind) if FOLLOWED.contains(&kind) => {
                made += &format!("crate::check::made::<{kind}>({name:?}, {out}); ");
            }
            _ => {}
        }
    }
    let owner = format!("[{words} 0][const {{ FUNCTION.owner_or_len() }}]");
    (
        format!(
            "if weft_check::is_on() {{ unsafe {{ crate::check::begin(&FUNCTION, abi, form, {owner}) }} }}"
        ),
        format!(
            "if weft_check::is_on() {{ if outcome.is_ok() {{ {made}}} weft_check::show_findings() }}"
        ),
    )
}

/// The hot calls that never wait. They are spared the store that names a call in a hang's report.
const UNNAMED: &[&str] = &[
    "MPI_Isend",
    "MPI_Irecv",
    "MPI_Comm_rank",
    "MPI_Comm_size",
    "MPI_Type_size",
    "MPI_Type_get_extent",
];

/// What the exports call. A hot function gets a copy of its body for the usual phase, in which
/// nothing has to be undone at the end.
fn fast_call(declaration: &Declaration, signature: &str, words: &str, result: &str) -> String {
    if !declaration.is_hot {
        return "pub use call_in_any_phase as call;".to_owned();
    }
    let name = declaration.name.as_str();
    let note = match UNNAMED.contains(&name) {
        true => String::new(),
        false => format!("weft_core::process::note_call(&{name:?});"),
    };
    format!(
        "#[inline(always)]
pub unsafe fn call({signature}) -> {result} {{
    if !crate::call::Phase::Running.is_current() {{
        std::hint::cold_path();
        return unsafe {{ call_in_any_phase(abi, form, {words}) }};
    }}
    {note}
    report(unsafe {{ run(abi, form, {words}) }}, abi, form, {words})
}}"
    )
}

fn arguments(declaration: &Declaration) -> String {
    let mut words = 0..;
    let each = declaration.parameters.iter().map(|parameter| match parameter {
        Parameter::Supplied(text) => (*text).to_owned(),
        Parameter::Passed { name, .. } => {
            let index = words.next().unwrap_or_default();
            format!("\n        Param::convert(word{index}, Arg::new(&{name:?}, abi, form))?, ")
        }
    });
    each.collect()
}

/// Two plain functions and no alias: that is all that works with every linker, and the optimiser
/// merges the bodies. An error handler may throw a C++ exception through them.
fn export(declaration: &Declaration, path: &str, form: &str) -> String {
    let path = format!("$crate::entry::{path}");
    let machine_type =
        |width: &str| format!("<{path}::{width} as $crate::word::Width>::{form}<$handle>");
    let (mut parameters, mut words) = (String::new(), String::new());
    for index in 0..declaration.passed().count() {
        parameters += &format!("word{index}: {}, ", machine_type(&format!("Width{index}")));
        words += &format!("word{index} as i64, ");
    }
    let result = match declaration.returns {
        Returns::Code => "std::ffi::c_int".to_owned(),
        Returns::Seconds => "f64".to_owned(),
        Returns::Value(_) => machine_type("ResultWidth"),
    };
    let name = format!("{}{}", declaration.name, if form == "Large" { "_c" } else { "" });
    let definition = |prefix| {
        format!(
            "#[unsafe(no_mangle)] unsafe extern \"C-unwind\" fn {prefix}{name}({parameters}) -> {result} {{
    // SAFETY: the standard makes the C caller answerable for the arguments.
    unsafe {{ {path}::call($abi, $crate::abi::Form::{form}, {words}) as _ }}
}}\n"
        )
    };
    definition("") + &definition("P")
}
