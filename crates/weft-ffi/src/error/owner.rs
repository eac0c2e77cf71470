//! Choosing an error's handler, and calling it (MPI 5.0, section 9.3).

use std::ffi::c_int;
use std::sync::Arc;

use weft_core::comm::Comm;

use super::code;
use super::errhandler::{self, Errhandler};
use crate::abi::{Abi, Form};
use crate::constants::names::*;
use crate::function::Function;
use crate::handle::{self, HandleCell, HandleClass, Id};
use crate::param::Role;
use crate::word::{Arg, AsHandle, AsPointer, Width};

/// An object, or the stand-in for one, together with its error handler.
pub struct Owner {
    class: HandleClass,
    code: i32,
    handler: Arc<Errhandler>,
    /// The program has given it no handler, and neither has it inherited one.
    has_default: bool,
}

impl Owner {
    /// A valid object.
    pub fn new(class: HandleClass, code: i32) -> Self {
        let has_default = errhandler::assigned(code).is_none();
        Self { class, code, handler: errhandler::of(class, code), has_default }
    }

    pub(super) fn without_object(class: HandleClass, handler: Arc<Errhandler>) -> Self {
        Self { class, code: class.null().code(), handler, has_default: false }
    }

    /// For errors that concern no valid object. Since MPI 4.0 they belong to `MPI_COMM_SELF`. Older
    /// programs expect `MPI_COMM_WORLD`, so its handler serves until `MPI_COMM_SELF` is given one.
    fn nobody() -> Self {
        let (own, world) = (MPI_COMM_SELF.code(), MPI_COMM_WORLD.code());
        let old_style = errhandler::assigned(own).is_none();
        Self::new(HandleClass::Comm, if old_style { world } else { own })
    }

    /// The owner that `word`, the function's [`owner`](Function::owner) argument, names.
    pub(super) fn named_by(function: &Function, word: i64, abi: Abi) -> Self {
        let handle = match function.owner().map(|index| function.parameters[index].role) {
            Some(Role::Handle(class)) => Some((class, word)),
            Some(Role::PointerToHandle(class)) if word != 0 => {
                let (address, arg) = (word as *const u8, Arg::new(&"", abi, Form::Small));
                let load =
                    if class == HandleClass::File { AsPointer::load } else { AsHandle::load };
                // SAFETY: the parameter's role says that it points to a handle of this class.
                Some((class, unsafe { load(address, 0, arg) }))
            }
            _ => None,
        };
        match handle.map(|(class, word)| (class, class.decode(word, abi))) {
            Some((HandleClass::File, code)) if handle::is_live(HandleClass::File, code) => {
                Self::new(HandleClass::File, code)
            }
            _ if function.is_about_files() => Self::new(HandleClass::File, MPI_FILE_NULL.code()),
            Some((HandleClass::Errhandler, code)) => Self::yet_to_be_made(function, code),
            Some((class, code)) if handle::is_live(class, code) => Self::new(class, code),
            _ => Self::nobody(),
        }
    }

    /// For a function that makes an object and takes its error handler as an argument.
    fn yet_to_be_made(function: &Function, handler: i32) -> Self {
        let class = if function.name == "MPI_Session_init" {
            HandleClass::Session
        } else {
            HandleClass::Comm
        };
        match Id::<Errhandler>::from_code(handler).get() {
            Some(handler) if handler.check_for(class).is_ok() => {
                Self::without_object(class, handler.shared())
            }
            _ => Self::nobody(),
        }
    }

    /// In MPICH, a communicator or window without a handler uses the one that `MPI_COMM_WORLD` has
    /// at the time of the error. Programs that were built for it may rely on that.
    fn follows_world(&self) -> bool {
        self.has_default
            && matches!(self.class, HandleClass::Comm | HandleClass::Win)
            && errhandler::assigned(MPI_COMM_WORLD.code()).is_some()
    }

    /// Calls the handler. `message` is what the user reads if that ends the job. Returns the code,
    /// which the program's handler may have changed.
    pub fn handle(&self, mut code: c_int, message: &str, abi: Abi) -> c_int {
        if abi.in_c() == Abi::Mpich && self.follows_world() {
            return Self::new(HandleClass::Comm, MPI_COMM_WORLD.code()).handle(code, message, abi);
        }
        match &*self.handler {
            Errhandler::Return => {}
            Errhandler::Fatal | Errhandler::Abort => {
                let class = code::explain(code, abi).map(|(class, _)| class);
                let status = class.filter(|class| (1..128).contains(class)).unwrap_or(1);
                if matches!(*self.handler, Errhandler::Abort)
                    && self.class == HandleClass::Comm
                    && let Some(comm) = Id::<Comm>::from_code(self.code).get()
                {
                    comm.abort(status, message)
                }
                abort(status, message)
            }
            Errhandler::User(user) => {
                let mut object = HandleCell::new(self.class, self.code, user.abi);
                // SAFETY: the program registered this function for objects of this class.
                unsafe { (user.function)(object.as_mut_ptr(), &mut code) };
            }
        }
        code
    }
}

/// Ends the job.
pub fn abort(status: c_int, message: &str) -> ! {
    if let Some(process) = crate::runtime::started() {
        process.abort(status, message)
    }
    // SAFETY: a null stream asks for all to be flushed, so that the program's last words are seen.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    eprintln!("error: {message}");
    // SAFETY: `_exit` touches no memory of the process. Exit handlers are skipped because they may
    // call MPI.
    unsafe { libc::_exit(status) }
}
