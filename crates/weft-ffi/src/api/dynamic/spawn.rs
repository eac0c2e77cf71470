//! Starting jobs.

use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;

use weft_core::dynamic::{self, Command};

use super::state::{self, LAUNCHERS};
use crate::api::comm::create::deliver;
use crate::prelude::*;

pointer_param!(
    /// An array of strings.
    Strings,
    "char *{}[]"
);

pointer_param!(
    /// An array of argument lists.
    ArgumentLists,
    "char **{}[]"
);

pub fn MPI_Comm_spawn(
    command: Text,
    argv: Strings,
    maxprocs: Int,
    info: Handle<Info>,
    root: Int,
    comm: Ref<Comm>,
    intercomm: Out<Comm>,
    array_of_errcodes: OutArray<Int>,
) -> Result<()> {
    spawn(root, comm, &intercomm, &array_of_errcodes, || {
        Ok(vec![Command {
            program: OsStr::from_bytes(command.bytes()?).to_owned(),
            // SAFETY: MPI defines `argv` as null, or as C strings that end with a null pointer.
            arguments: unsafe { argument_list(argv.address().cast()) },
            ranks: maxprocs.non_negative(ErrorClass::Arg)? as u32,
            info: hints(info.optional()?),
        }])
    })
}

pub fn MPI_Comm_spawn_multiple(
    count: Int,
    array_of_commands: Strings,
    array_of_argv: ArgumentLists,
    array_of_maxprocs: Array<Int>,
    array_of_info: Array<Info>,
    root: Int,
    comm: Ref<Comm>,
    intercomm: Out<Comm>,
    array_of_errcodes: OutArray<Int>,
) -> Result<()> {
    let command = |index: usize| {
        let programs = array_of_commands.non_null()?.cast::<*const c_char>();
        let lists = array_of_argv.address().cast::<*const *const c_char>();
        // SAFETY: `index` is below `count`, the length of both arrays. `MPI_ARGVS_NULL` is not
        // read.
        let (program, arguments) = unsafe {
            let list = if lists.is_null() { std::ptr::null() } else { *lists.add(index) };
            (string(*programs.add(index)), argument_list(list))
        };
        Ok(Command {
            program: program.ok_or_else(|| array_of_commands.arg.element(index).null())?,
            arguments,
            ranks: array_of_maxprocs.at(index)?.non_negative(ErrorClass::Arg)? as u32,
            info: hints(array_of_info.at(index)?.optional()?),
        })
    };
    spawn(root, comm, &intercomm, &array_of_errcodes, || match count.value() {
        1.. => (0..count.count()?).map(command).collect(),
        _ => Err(count.invalid(ErrorClass::Arg, "which is not positive")),
    })
}

pub fn MPI_Comm_get_parent(parent: Out<Comm>) -> Result<()> {
    parent.set(state::parent())
}

/// Only the root reads `commands`, so after a failure only it knows how many codes there are.
fn spawn(
    root: Int,
    comm: Ref<Comm>,
    intercomm: &Out<Comm>,
    codes: &OutArray<Int>,
    commands: impl FnOnce() -> Result<Vec<Command>>,
) -> Result<()> {
    let root = root.below(comm.size(), ErrorClass::Root)?;
    intercomm.set(Id::<Comm>::NULL)?;
    let mut asked = 0;
    let children = dynamic::spawn(&comm, root, &LAUNCHERS, || {
        commands()
            .inspect(|commands| asked = commands.iter().map(|command| command.ranks as usize).sum())
    });
    if !codes.is_null() {
        match &children {
            Ok(children) => codes.fill(std::iter::repeat_n(0, children.remote_group()?.size()))?,
            Err(_) => codes.fill(std::iter::repeat_n(MPI_ERR_SPAWN, asked))?,
        }
    }
    deliver(comm, Some(children?), intercomm)
}

/// # Safety
/// `text` is null or a C string.
unsafe fn string(text: *const c_char) -> Option<OsString> {
    // SAFETY: it is read only if it is not null, and so is a C string.
    (!text.is_null())
        .then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()).to_owned())
}

/// # Safety
/// `list` is null, or an array of C strings that ends with a null.
unsafe fn argument_list(list: *const *const c_char) -> Vec<OsString> {
    if list.is_null() {
        return Vec::new();
    }
    // SAFETY: each entry is a C string or the final null; nothing after the null is read.
    (0..).map_while(|index| unsafe { string(*list.add(index)) }).collect()
}
