//! Error handlers for each kind of object that has one (MPI 5.0, section 9.3).

pub use crate::api::session::Session;
use crate::error::errhandler::HandlerFunction;
use crate::error::{Owner, code};
use crate::handle::HandleClass;
use crate::prelude::*;

pointer_param!(CommHandler, "MPI_Comm_errhandler_function *{}");
pointer_param!(FileHandler, "MPI_File_errhandler_function *{}");
pointer_param!(SessionHandler, "MPI_Session_errhandler_function *{}");
pointer_param!(WinHandler, "MPI_Win_errhandler_function *{}");

fn create(class: HandleClass, function: *mut std::ffi::c_void, out: Out<Errhandler>) -> Result<()> {
    // SAFETY: each entry point has refused null, and declares a function that starts with these two
    // parameters.
    let function = unsafe { std::mem::transmute::<*mut _, HandlerFunction>(function) };
    out.set(Errhandler::create(class, function, out.arg.abi)?)
}

pub fn get<K: Kind>(object: Id<K>) -> Id<Errhandler> {
    errhandler::of(K::CLASS, object.code()).retain()
}

pub fn call<K: Kind>(object: Id<K>, errorcode: Int) -> Result<()> {
    let (code, abi) = (errorcode.int(), errorcode.arg.abi);
    let text = code::explain(code, abi).map(|(_, text)| text).unwrap_or_default();
    let message = format!("the program raised error {code}: {}", String::from_utf8_lossy(&text));
    Owner::new(K::CLASS, object.code()).handle(code, &message, abi);
    Ok(())
}

pub fn MPI_Errhandler_free(errhandler: InOut<Errhandler>) -> Result<()> {
    errhandler.object()?.shared().let_go();
    errhandler.set(MPI_ERRHANDLER_NULL)
}

pub fn MPI_Comm_create_errhandler(
    comm_errhandler_fn: CommHandler,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    create(HandleClass::Comm, comm_errhandler_fn.non_null()?, errhandler)
}

pub fn MPI_File_create_errhandler(
    file_errhandler_fn: FileHandler,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    create(HandleClass::File, file_errhandler_fn.non_null()?, errhandler)
}

pub fn MPI_Session_create_errhandler(
    session_errhandler_fn: SessionHandler,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    create(HandleClass::Session, session_errhandler_fn.non_null()?, errhandler)
}

pub fn MPI_Win_create_errhandler(
    win_errhandler_fn: WinHandler,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    create(HandleClass::Win, win_errhandler_fn.non_null()?, errhandler)
}

pub fn MPI_Comm_set_errhandler(comm: Ref<Comm>, errhandler: Ref<Errhandler>) -> Result<()> {
    errhandler::assign(comm.id(), &errhandler)
}

pub fn MPI_Comm_get_errhandler(comm: Ref<Comm>, errhandler: Out<Errhandler>) -> Result<()> {
    errhandler.set(get(comm.id()))
}

pub fn MPI_Comm_call_errhandler(comm: Ref<Comm>, errorcode: Int) -> Result<()> {
    call(comm.id(), errorcode)
}

pub fn MPI_Session_set_errhandler(
    session: Ref<Session>,
    errhandler: Ref<Errhandler>,
) -> Result<()> {
    errhandler::assign(session.id(), &errhandler)
}

pub fn MPI_Session_get_errhandler(
    session: Ref<Session>,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    errhandler.set(get(session.id()))
}

pub fn MPI_Session_call_errhandler(session: Ref<Session>, errorcode: Int) -> Result<()> {
    call(session.id(), errorcode)
}
