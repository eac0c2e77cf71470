//! What a function's Rust signature says about its C entry points.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{FnArg, ItemFn, Pat, ReturnType, Visibility};

/// The parameter types that differ between a function and its `_c` twin.
const TWO_FORM_TYPES: &[&str] = &["Count", "Displacement", "Extent"];

/// Beginnings of the names that may be called before MPI starts and after it ends (MPI 5.0, section
/// 11.4.1), and of those that only compute.
const ALWAYS_AVAILABLE: &[&str] = &[
    "MPI_Abi_",
    "MPI_Abort",
    "MPI_Add_error_",
    "MPI_Aint_",
    "MPI_Errhandler_free",
    "MPI_Error_",
    "MPI_Finalized",
    // Open MPI allows it, and Boost.MPI's objects free their memory as Python exits.
    "MPI_Free_mem",
    "MPI_Get_library_version",
    "MPI_Get_version",
    "MPI_Info_",
    "MPI_Init",
    "MPI_Pcontrol",
    "MPI_Remove_error_",
    "MPI_Session_call_errhandler",
    "MPI_Session_create_errhandler",
    "MPI_Session_init",
    "MPI_T_",
    "MPIX_GPU_query_support",
    "MPIX_Info_",
];

#[derive(Clone)]
pub struct Declaration {
    /// The name in C.
    pub name: String,
    /// The name of the Rust function, which differs where one serves several timings.
    pub source: String,
    pub parameters: Vec<Parameter>,
    pub returns: Returns,
    /// Marked `#[inline]`: on the hot path, and so compiled into each exported function.
    pub is_hot: bool,
    mentions_two_form_type: bool,
}

#[derive(Clone)]
pub enum Parameter {
    /// One that C passes.
    Passed { name: String, rust_type: String },
    /// Text that the generated code puts among the arguments: `abi`, `form` or part of a `Timing`.
    Supplied(&'static str),
}

#[derive(Clone, PartialEq)]
pub enum Returns {
    /// A `Result`, which becomes an error code.
    Code,
    Seconds,
    /// An integer or a handle, of this Rust type.
    Value(String),
}

impl Declaration {
    pub fn parse(function: &ItemFn) -> Result<Self, String> {
        let signature = &function.sig;
        let name = signature.ident.to_string();
        if !matches!(function.vis, Visibility::Public(_)) || !signature.generics.params.is_empty() {
            return Err(format!("{name} must be `pub` and not generic"));
        }
        let parameters: Option<_> = signature.inputs.iter().map(Parameter::parse).collect();
        let returns = match &signature.output {
            ReturnType::Default => return Err(format!("{name} must return a `Result`")),
            ReturnType::Type(_, rust_type) => match rust_type.to_token_stream().to_string() {
                text if text.contains("Result") => Returns::Code,
                text if text == "f64" => Returns::Seconds,
                text => Returns::Value(text),
            },
        };
        Ok(Self {
            parameters: parameters.ok_or(format!("every parameter of {name} needs its C name"))?,
            source: name.clone(),
            name,
            returns,
            is_hot: function.attrs.iter().any(|attribute| attribute.path().is_ident("inline")),
            mentions_two_form_type: mentions_two_form_type(signature.inputs.to_token_stream()),
        })
    }

    /// The C functions that this declares: itself or, if its last parameter is a `Timing`, the
    /// blocking, nonblocking and persistent forms of a collective.
    pub fn by_timing(mut self) -> Vec<Self> {
        if self.passed().last().is_none_or(|(_, rust_type)| rust_type != "Timing") {
            return vec![self];
        }
        self.parameters.pop();
        let passed = |name: &str, rust_type: &str| Parameter::Passed {
            name: name.to_owned(),
            rust_type: rust_type.to_owned(),
        };
        let (info, request) =
            (passed("info", "Option<Ref<Info>>"), passed("request", "Out<Request>"));
        let (text, name) = (Parameter::Supplied, &self.name);
        let with = |name: String, more: &[Parameter]| Self {
            // Only the blocking form is quick enough to gain.
            is_hot: self.is_hot && name == self.name,
            name,
            parameters: [&self.parameters, more].concat(),
            ..self.clone()
        };
        vec![
            with(name.clone(), &[text("Timing::Blocking")]),
            with(
                format!("MPI_I{}", name.trim_start_matches("MPI_").to_lowercase()),
                &[text("Timing::Nonblocking("), request.clone(), text(")")],
            ),
            with(format!("{name}_init"), &[text("Timing::Persistent("), info, request, text(")")]),
        ]
    }

    /// Whether a `_c` twin comes from this declaration, given all those in its file.
    pub fn has_large_twin(&self, neighbours: &[Self]) -> bool {
        let twin = format!("{}_c", self.name);
        self.mentions_two_form_type && !neighbours.iter().any(|other| other.name == twin)
    }

    pub fn is_always_available(&self) -> bool {
        self.returns != Returns::Code
            || ALWAYS_AVAILABLE.iter().any(|start| self.name.starts_with(start))
    }

    /// The C name and Rust type of each parameter that C passes.
    pub fn passed(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parameters.iter().filter_map(|parameter| match parameter {
            Parameter::Passed { name, rust_type } => Some((name.as_str(), rust_type.as_str())),
            Parameter::Supplied(_) => None,
        })
    }
}

impl Parameter {
    fn parse(input: &FnArg) -> Option<Self> {
        let FnArg::Typed(input) = input else { return None };
        let Pat::Ident(pattern) = &*input.pat else { return None };
        let name = pattern.ident.unraw().to_string().trim_start_matches('_').to_owned();
        Some(match input.ty.to_token_stream().to_string() {
            text if text == "Abi" => Self::Supplied("abi, "),
            text if text == "Form" => Self::Supplied("form, "),
            rust_type => Self::Passed { name, rust_type },
        })
    }
}

fn mentions_two_form_type(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => TWO_FORM_TYPES.iter().any(|known| name == known),
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(source: &str) -> Result<Declaration, String> {
        Declaration::parse(&syn::parse_str(source).unwrap())
    }

    #[test]
    fn a_count_makes_a_twin_unless_one_is_declared() {
        let small = parse("pub fn MPI_A(n: Out<Count>) -> Result<()> {}").unwrap();
        let large = parse("pub fn MPI_A_c(n: Out<LargeCount>) -> Result<()> {}").unwrap();
        assert!(small.has_large_twin(&[]));
        assert!(!large.has_large_twin(&[]));
        assert!(!small.has_large_twin(&[large]));
    }

    #[test]
    fn supplied_parameters_and_underscores_do_not_reach_c() {
        let declared = parse("pub fn MPI_A(abi: Abi, _hint: Int, r#in: bool) -> f64 {}").unwrap();
        assert_eq!(declared.passed().collect::<Vec<_>>(), [("hint", "Int"), ("in", "bool")]);
    }

    #[test]
    fn a_timing_makes_three_functions() {
        let declared = parse("pub fn MPI_Scan(n: Int, timing: Timing) -> Result<()> {}").unwrap();
        let all = declared.by_timing();
        let shapes: Vec<_> = all.iter().map(|one| (&*one.name, one.passed().count())).collect();
        assert_eq!(shapes, [("MPI_Scan", 1), ("MPI_Iscan", 2), ("MPI_Scan_init", 3)]);
    }

    #[test]
    fn a_declaration_that_cannot_be_exported_is_refused() {
        for source in
            ["fn MPI_A() -> f64 {}", "pub fn MPI_A() {}", "pub fn MPI_A(_: Int) -> f64 {}"]
        {
            assert!(parse(source).is_err_and(|problem| problem.contains("MPI_A")), "{source}");
        }
    }
}
