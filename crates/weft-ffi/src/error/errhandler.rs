//! Error handlers, and which object has which.

use std::any::Any;
use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering};

use weft_core::{Result, error};
use weft_settings::InitialErrhandler;

use crate::abi::Abi;
use crate::constants::names::*;
use crate::handle::{self, HandleClass, Id, Kind};
use crate::handle_kind;

/// A handler may leave by `longjmp` or a C++ exception, so nothing is locked or half done while it runs.
#[cfg(panic = "unwind")]
pub type HandlerFunction = unsafe extern "C-unwind" fn(object: *mut c_void, code: *mut c_int, ...);
/// Here `"C-unwind"` would add a guard that aborts. No frame has any cleanup, so an exception passes.
#[cfg(not(panic = "unwind"))]
pub type HandlerFunction = unsafe extern "C" fn(object: *mut c_void, code: *mut c_int, ...);

pub enum Errhandler {
    Fatal,
    Abort,
    Return,
    User(UserHandler),
}

pub struct UserHandler {
    pub function: HandlerFunction,
    /// How the function takes a handle, whichever language the error arises in.
    pub abi: Abi,
    /// The class of the objects that it was made for.
    class: HandleClass,
    /// Its one handle: `get_errhandler` must return the handle that was set.
    code: AtomicI32,
    /// One for each object that has it, and for each copy of the handle not yet freed.
    references: AtomicUsize,
}

handle_kind!(Errhandler, Errhandler, {
    fn builtin(code: i32) -> Option<&'static Self> {
        static BUILTIN: [Errhandler; 3] =
            [Errhandler::Fatal, Errhandler::Abort, Errhandler::Return];
        BUILTIN.iter().find(|handler| handler.handle().code() == code)
    }

    fn share_builtin(&self) -> Option<Arc<Self>> {
        match self {
            Self::Fatal => Some(Arc::new(Self::Fatal)),
            Self::Abort => Some(Arc::new(Self::Abort)),
            Self::Return => Some(Arc::new(Self::Return)),
            Self::User(_) => None,
        }
    }
});

impl Errhandler {
    /// Makes a handler for objects of `class`. The handle counts as one reference.
    pub fn create(class: HandleClass, function: HandlerFunction, abi: Abi) -> Result<Id<Self>> {
        let (code, references) = (AtomicI32::new(0), AtomicUsize::new(1));
        let handler = Arc::new(Self::User(UserHandler { function, abi, class, code, references }));
        let id = Id::register(handler.clone())?;
        if let Self::User(user) = &*handler {
            user.code.store(id.code(), Ordering::Release);
        }
        Ok(id)
    }

    fn handle(&self) -> Id<Self> {
        match self {
            Self::Fatal => Id::builtin(MPI_ERRORS_ARE_FATAL),
            Self::Abort => Id::builtin(MPI_ERRORS_ABORT),
            Self::Return => Id::builtin(MPI_ERRORS_RETURN),
            Self::User(user) => Id::from_code(user.code.load(Ordering::Acquire)),
        }
    }

    /// Takes one more reference.
    pub fn retain(&self) -> Id<Self> {
        if let Self::User(user) = self {
            user.references.fetch_add(1, Ordering::Relaxed);
        }
        self.handle()
    }

    /// Gives up one reference. The last one ends the handle.
    pub fn let_go(self: Arc<Self>) {
        if let Self::User(user) = &*self
            && user.references.fetch_sub(1, Ordering::AcqRel) == 1
        {
            self.handle().release();
        }
    }

    /// Checks that objects of `class` can have this handler.
    pub fn check_for(&self, class: HandleClass) -> Result<()> {
        match self {
            Self::User(user) if user.class != class => Err(error!(
                Arg,
                "errhandler is {:?}, which was made for a {} and not for a {}",
                self.handle(),
                user.class.noun(),
                class.noun()
            )),
            _ => Ok(()),
        }
    }
}

/// An object's reference to its handler.
struct Held(Arc<Errhandler>);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.clone().let_go();
    }
}

/// Makes `handler` the error handler of `object`.
pub fn assign<K: Kind>(object: Id<K>, handler: &Errhandler) -> Result<()> {
    handler.check_for(K::CLASS)?;
    let freed = || error!(Errhandler, "errhandler has been freed by another thread");
    let handler = handler.retain().get().ok_or_else(freed)?.shared();
    handle::attach(object.code(), Arc::new(Held(handler)));
    Ok(())
}

/// The error handler that an object had, for another that is yet to be made.
pub struct Inherited(Option<Arc<dyn Any + Send + Sync>>);

impl Inherited {
    pub fn from<K: Kind>(parent: Id<K>) -> Self {
        Self(handle::attachment(parent.code()))
    }

    pub fn give_to<K: Kind>(self, child: Id<K>) {
        if let Some(held) = self.0.filter(|_| child != Id::NULL) {
            handle::attach(child.code(), held);
        }
    }
}

/// Gives `child` the error handler that `parent` has now.
pub fn inherit<K: Kind>(parent: Id<K>, child: Id<K>) {
    Inherited::from(parent).give_to(child);
}

/// The handler that the program has given this object, if it has.
pub fn assigned(code: i32) -> Option<Arc<Errhandler>> {
    Some(handle::attachment(code)?.downcast_ref::<Held>()?.0.clone())
}

/// The handler of an object, whether given or default.
pub fn of(class: HandleClass, code: i32) -> Arc<Errhandler> {
    assigned(code).unwrap_or_else(|| {
        Arc::new(match (class, initial()) {
            (HandleClass::File, _) | (HandleClass::Comm, Some(InitialErrhandler::Return)) => {
                Errhandler::Return
            }
            (HandleClass::Comm, Some(InitialErrhandler::Abort)) => Errhandler::Abort,
            _ => Errhandler::Fatal,
        })
    })
}

/// What the launcher was asked for (MPI 5.0, section 11.8.4).
pub fn initial() -> Option<InitialErrhandler> {
    crate::runtime::settings().ok()?.general.initial_errhandler
}
