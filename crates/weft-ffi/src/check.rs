//! The part of `mpirun --check` that goes by a function's declaration: its name, whether it is
//! collective, and the handles that it makes.

use std::collections::BTreeMap;
use std::sync::Mutex;

use weft_check::collective::compare_call;
use weft_check::{SiteId, enter_call, here};
use weft_core::file::File;

use crate::api::comm::handle::WORLD;
use crate::api::window::Window;
use crate::function::Function;
use crate::handle::{HandleClass, is_live};
use crate::prelude::*;

/// Where each handle was made, by its code. Those that have been freed are told apart at the end.
static MADE: Mutex<BTreeMap<i32, (HandleClass, SiteId)>> = Mutex::new(BTreeMap::new());

/// The blocking calls that are collective over their first communicator, window or file, other than
/// the chapter on collectives itself.
fn is_collective(name: &str) -> bool {
    let Some(name) = name.strip_prefix("MPI_") else { return false };
    matches!(
        name,
        "Comm_dup"
            | "Comm_dup_with_info"
            | "Comm_create"
            | "Comm_split"
            | "Comm_split_type"
            | "Intercomm_create"
            | "Intercomm_merge"
            | "Cart_create"
            | "Cart_sub"
            | "Graph_create"
            | "Dist_graph_create"
            | "Dist_graph_create_adjacent"
            | "Comm_spawn"
            | "Comm_spawn_multiple"
            | "Comm_accept"
            | "Comm_connect"
            | "Win_create"
            | "Win_allocate"
            | "Win_allocate_shared"
            | "Win_create_dynamic"
            | "Win_fence"
            | "Win_free"
            | "File_open"
            | "File_close"
            | "File_set_view"
            | "File_set_size"
            | "File_preallocate"
            | "File_read_all"
            | "File_read_at_all"
            | "File_read_ordered"
            | "File_write_all"
            | "File_write_at_all"
            | "File_write_ordered"
    )
}

/// The object of a parameter that is a handle, or points to one.
///
/// # Safety
/// `word` is what the caller has passed for it.
unsafe fn object<K: Kind>(role: Role, word: i64, arg: Arg) -> Result<Ref<K>> {
    // SAFETY: the role says which type the parameter has.
    unsafe {
        match role {
            Role::PointerToHandle(_) => InOut::<K>::convert(word, arg)?.object(),
            _ => Ref::convert(word, arg),
        }
    }
}

/// Before the body of a call. A bad handle is left for that to report.
///
/// # Safety
/// `owner` is the argument that [`Function::owner`] names, if there is one.
#[cold]
#[inline(never)]
pub unsafe fn begin(function: &'static Function, abi: Abi, form: Form, owner: i64) {
    enter_call(function.name);
    let Some(index) = function.owner().filter(|_| is_collective(function.name)) else { return };
    let parameter = &function.parameters[index];
    let (role, arg) = (parameter.role, Arg::new(&parameter.name, abi, form));
    let (Role::Handle(class) | Role::PointerToHandle(class)) = role else { return };
    // SAFETY: the word is this parameter's.
    let _ = unsafe {
        match class {
            HandleClass::Comm => object::<Comm>(role, owner, arg).map(|it| compare_call(it.team())),
            HandleClass::Win => {
                object::<Window>(role, owner, arg).map(|it| compare_call(it.core.team()))
            }
            _ => object::<File>(role, owner, arg).map(|it| compare_call(it.team())),
        }
    };
}

/// After a call that has succeeded, for each handle that it has written.
#[cold]
#[inline(never)]
pub fn made<K: Kind>(name: &'static str, handle: Result<Out<K>>) {
    // The program does not free what these give.
    let is_predefined = name.starts_with("MPI_Type_create_f90_")
        || matches!(name, "MPI_Comm_get_parent" | "MPI_Type_get_value_index");
    if let Some(id) =
        handle.ok().map(|it| it.get().id()).filter(|id| !id.is_builtin() && !is_predefined)
    {
        enter_call(name);
        let site = here();
        MADE.lock().unwrap().insert(id.code(), (K::CLASS, site));
    }
}

/// The same for a request, which it replaces.
#[cold]
#[inline(never)]
pub fn made_request(name: &'static str, request: Result<Out<Request>>) -> Result<()> {
    let request = request?;
    // The program itself completes a generalized request.
    if let Some(made) = request.get().optional()?.filter(|_| !name.contains("_Grequest_")) {
        enter_call(name);
        request
            .set(weft_check::follow(made, name.ends_with("_init") || name.ends_with("_init_c")))?;
    }
    Ok(())
}

/// For the last thing that the process does with MPI. `in_world` says that this is `MPI_Finalize`.
pub fn finalize(in_world: bool) {
    if !weft_check::is_on() {
        return;
    }
    let (mut messages, mut handles) = (Vec::new(), Vec::new());
    for (code, (class, site)) in std::mem::take(&mut *MADE.lock().unwrap()) {
        match class {
            _ if !is_live(class, code) => {}
            HandleClass::Message => messages.push(site),
            _ => handles.push((class.noun(), site)),
        }
    }
    let world = WORLD.get().filter(|_| in_world);
    weft_check::finalize(world.as_ref().map(|world| world.team()), messages, handles);
}
