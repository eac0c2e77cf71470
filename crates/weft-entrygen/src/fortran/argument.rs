//! What each parameter type of a declaration means in Fortran.

/// The Fortran type of an argument.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    /// A parameter that only C has.
    Absent,
    Integer,
    /// An integer of the kind with this name.
    Wide(&'static str),
    /// A default integer, and one of this kind in the large-count twin.
    Growing(&'static str),
    Logical,
    Character,
    Handle(&'static str),
    Status,
    /// A buffer of any type and rank.
    Choice,
    /// An address that the call returns.
    Pointer,
    /// The address of a detached buffer, which only `mpi_f08` returns.
    Detached,
    /// A procedure with the interface of this name.
    Callback(&'static str),
}

const ADDRESS_KIND: &str = "MPI_ADDRESS_KIND";
const COUNT_KIND: &str = "MPI_COUNT_KIND";

pub struct Argument {
    pub name: String,
    pub fortran_type: Type,
    /// The bounds of an array; empty for a scalar.
    pub bounds: &'static str,
    /// Empty if none is declared.
    pub intent: &'static str,
    /// The variant of `weft_ffi::fortran::Pass` that converts it.
    pub pass: &'static str,
}

/// Where a parameter is, for the few whose meaning depends on more than their type.
struct Place<'a> {
    function: &'a str,
    chapter: &'a str,
    name: &'a str,
    /// The types of the parameters after it.
    following: Vec<&'a str>,
}

impl Argument {
    pub fn all(
        function: &str,
        chapter: &str,
        passed: &[(&str, &str)],
    ) -> Result<Vec<Self>, String> {
        let types: Vec<_> = passed.iter().map(|(_, spelt)| spelt.replace(' ', "")).collect();
        let each = passed.iter().enumerate().map(|(index, &(name, _))| {
            let following = types[index + 1..].iter().map(String::as_str).collect();
            let (place, rust_type) = (Place { function, chapter, name, following }, &types[index]);
            place.argument(rust_type).ok_or_else(|| {
                format!("{function}: say in {} what `{rust_type}` is in Fortran", file!())
            })
        });
        each.collect()
    }

    pub fn is_choice(&self) -> bool {
        self.fortran_type == Type::Choice
    }

    pub fn grows_in_large_form(&self) -> bool {
        matches!(self.fortran_type, Type::Growing(_))
    }
}

impl Place<'_> {
    fn argument(&self, rust_type: &str) -> Option<Argument> {
        let (fortran_type, bounds, intent, pass) = match (unwrapped(rust_type), self.name) {
            (_, "argc" | "argv") if self.function != "MPI_Comm_spawn" => {
                (Type::Absent, "", "", "Absent")
            }
            (Some(("Out", element)), _) => (scalar(element)?, "", "out", self.output(element)),
            (Some(("InOut", element)), _) => {
                let intent = if self.function == "MPI_Cancel" { "in" } else { "inout" };
                (scalar(element)?, "", intent, self.output(element))
            }
            (Some(("Array", element)), _) => {
                let pass = if self.is_narrowed(element) { "NarrowAddresses" } else { "Reference" };
                (scalar(element)?, "(*)", "in", pass)
            }
            (Some(("OutArray", _)), "array_of_indices") => (Type::Integer, "(*)", "", "Indices"),
            (Some(("OutArray", _)), "array_of_errcodes") => {
                (Type::Integer, "(*)", "", "ErrorCodes")
            }
            (Some(("OutArray", element)), _) => (scalar(element)?, "(*)", "", "Reference"),
            (Some(("Handle" | "Ref" | "Option", element)), _) => {
                let element = unwrapped(element).map_or(element, |(_, inner)| inner);
                (scalar(element)?, "", "in", if element == "Key" { "Key" } else { "Int" })
            }
            (Some(_), _) => return None,
            (None, _) => self.plain(rust_type)?,
        };
        // C avoids the name of its own function `index`.
        let name = if self.name == "indx" { "index" } else { self.name }.to_owned();
        Some(Argument { name, fortran_type, bounds, intent, pass })
    }

    fn is_narrowed(&self, element: &str) -> bool {
        self.chapter == "vendor" && matches!(element, "Aint" | "Extent")
    }

    fn output(&self, element: &str) -> &'static str {
        match (element, self.name) {
            _ if self.is_narrowed(element) => "NarrowAddress",
            ("File", _) => "File",
            ("Int", "index") => "Index",
            ("Int", "buflen" | "pset_len") => "Room",
            ("Request", _) if self.chapter != "collective" => "Reference",
            ("Request", _) if self.function.ends_with("_init") => "PersistentCollective",
            ("Request", _) => "StartedCollective",
            _ => "Reference",
        }
    }

    fn plain(&self, rust_type: &str) -> Option<(Type, &'static str, &'static str, &'static str)> {
        use Type::{Character, Choice, Integer, Logical, Status};
        let (address, is_old) = (Type::Wide(ADDRESS_KIND), has_narrow_attributes(self.function));
        Some(match (rust_type, self.name) {
            ("Pointer", "extra_state") => match self.function {
                "MPI_Grequest_start" => (address, "", "in", "RequestCallbacks"),
                _ if self.chapter == "file" => (address, "", "in", "ConversionCallbacks"),
                _ if is_old => (Integer, "", "in", "Int"),
                _ => (address, "", "in", "Long"),
            },
            ("Pointer", "attribute_val") if is_old => (Integer, "", "in", "NarrowAttribute"),
            ("Pointer", "attribute_val") => (address, "", "in", "Attribute"),
            ("OutPointer", "attribute_val") if is_old => (Integer, "", "", "OutNarrowAttribute"),
            ("OutPointer", "attribute_val") => (address, "", "", "OutAttribute"),
            ("Pointer", "logical_true" | "logical_false") => (Logical, "", "", "Reference"),
            ("OutPointer", "buffer_addr") => (Type::Detached, "", "out", "Detached"),
            ("OutPointer", _) => (Type::Pointer, "", "out", "Reference"),
            ("SendBuffer", _) => {
                let intent = if self.name == "location" { "" } else { "in" };
                (Choice, "", intent, self.buffer("Read"))
            }
            ("RecvBuffer" | "Pointer", _) => (Choice, "", "", self.buffer("Written")),
            ("StatusRef", _) => (Status, "", "in", "Status"),
            ("OutStatus", _) => (Status, "", "", "Status"),
            ("OutStatuses", _) => (Status, "(*)", "", "Status"),
            ("Weights", _) => (Integer, "(*)", "in", "Weights"),
            ("OutWeights", _) => (Integer, "(*)", "", "Weights"),
            ("Ranges", _) => (Integer, "(3, *)", "in", "Reference"),
            ("Text", "comm_name" | "type_name" | "win_name" | "string") => {
                (Character, "", "in", "Name")
            }
            ("Text" | "TextArray", _) => (Character, "", "in", "Text"),
            ("OutText", _) => (Character, "", "", "OutText"),
            ("Strings", "argv") => (Character, "(*)", "in", "Argv"),
            ("Strings", _) => (Character, "(*)", "in", "Commands"),
            ("ArgumentLists", _) => (Character, "(count, *)", "in", "Argvs"),
            ("PartitionLength", _) => (Integer, "", "in", "PartitionLength"),
            _ if let Some(interface) = callback(rust_type) => {
                (Type::Callback(interface), "", "", "Reference")
            }
            _ => match scalar(rust_type)? {
                wide @ Type::Wide(_) if !self.is_narrowed(rust_type) => (wide, "", "in", "Long"),
                growing @ Type::Growing(_) => (growing, "", "in", "Count"),
                other => (other, "", "in", "Int"),
            },
        })
    }

    /// What becomes of an array section. `whole` is for a buffer that holds more than one message.
    fn buffer(&self, whole: &'static str) -> &'static str {
        let is_counted = self.following.starts_with(&["Count", "Handle<Datatype>"]);
        let is_broadcast = self.name == "buffer";
        match self.chapter {
            "collective" if !is_broadcast => whole,
            "op" => whole,
            _ if is_counted => "Message",
            _ if self.name == "location" || self.function.ends_with("_end") => "Location",
            "datatype" => whole,
            _ => "Memory",
        }
    }
}

/// Whether this is one of MPI-1's attribute functions, whose values are default integers.
pub fn has_narrow_attributes(function: &str) -> bool {
    function.starts_with("MPI_Attr_") || function.starts_with("MPI_Keyval_")
}

/// `("Out", "Int")` for `Out<Int>`.
fn unwrapped(rust_type: &str) -> Option<(&str, &str)> {
    rust_type.strip_suffix('>')?.split_once('<')
}

fn scalar(rust_type: &str) -> Option<Type> {
    Some(match rust_type {
        "Int" | "Tag" | "Key" | "LevelAndMore" => Type::Integer,
        "bool" => Type::Logical,
        "Aint" | "Extent" => Type::Wide(ADDRESS_KIND),
        "Offset" => Type::Wide("MPI_OFFSET_KIND"),
        "LargeCount" => Type::Wide(COUNT_KIND),
        "Count" => Type::Growing(COUNT_KIND),
        "Displacement" => Type::Growing(ADDRESS_KIND),
        "Comm" => Type::Handle("MPI_Comm"),
        "Datatype" => Type::Handle("MPI_Datatype"),
        "Errhandler" => Type::Handle("MPI_Errhandler"),
        "File" => Type::Handle("MPI_File"),
        "Group" => Type::Handle("MPI_Group"),
        "Info" => Type::Handle("MPI_Info"),
        "Matched" => Type::Handle("MPI_Message"),
        "Op" => Type::Handle("MPI_Op"),
        "Request" | "RequestHandle" => Type::Handle("MPI_Request"),
        "Session" => Type::Handle("MPI_Session"),
        "Window" => Type::Handle("MPI_Win"),
        _ => return None,
    })
}

fn callback(rust_type: &str) -> Option<&'static str> {
    Some(match rust_type {
        "UserFunction" => "MPI_User_function",
        "LargeUserFunction" => "MPI_User_function_c",
        "CopyFunction" | "OldCopyFunction" => "MPI_Comm_copy_attr_function",
        "DeleteFunction" | "OldDeleteFunction" => "MPI_Comm_delete_attr_function",
        "TypeCopyFunction" => "MPI_Type_copy_attr_function",
        "TypeDeleteFunction" => "MPI_Type_delete_attr_function",
        "WinCopy" => "MPI_Win_copy_attr_function",
        "WinDelete" => "MPI_Win_delete_attr_function",
        "CommHandler" => "MPI_Comm_errhandler_function",
        "FileHandler" => "MPI_File_errhandler_function",
        "SessionHandler" => "MPI_Session_errhandler_function",
        "WinHandler" => "MPI_Win_errhandler_function",
        "QueryFunction" => "MPI_Grequest_query_function",
        "FreeFunction" => "MPI_Grequest_free_function",
        "CancelFunction" => "MPI_Grequest_cancel_function",
        "ConversionFunction" => "MPI_Datarep_conversion_function",
        "LargeConversionFunction" => "MPI_Datarep_conversion_function_c",
        "ExtentFunction" => "MPI_Datarep_extent_function",
        _ => return None,
    })
}
