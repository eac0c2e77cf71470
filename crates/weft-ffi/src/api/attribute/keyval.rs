//! Attribute keys and their callbacks, for communicators, datatypes and windows alike.
//!
//! A key that the program has freed keeps its handle until the last attribute under it is gone:
//! callbacks are given that handle and may use it, even to free the key again.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use weft_core::info::{Attributes, Keyval, Owner};

use super::fortran::{self as from_fortran, Callback};
use crate::handle::HandleClass;
use crate::prelude::*;

type CopyFunction =
    unsafe extern "C" fn(RawHandle, c_int, usize, usize, *mut usize, *mut c_int) -> c_int;
type DeleteFunction = unsafe extern "C" fn(RawHandle, c_int, usize, usize) -> c_int;

/// The object behind a keyval.
pub struct Key {
    class: HandleClass,
    keyval: Weak<Keyval>,
    /// The program's own reference, until it frees the key.
    held: Mutex<Option<Arc<Keyval>>>,
}

handle_kind!(Key, Keyval);

/// Which function made a key. In Fortran their callbacks take integers of different kinds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Generation {
    Mpi1,
    Present,
}

/// Shared by a key's two closures, and so dropped with its last user.
struct Callbacks {
    copy: usize,
    delete: usize,
    extra_state: usize,
    class: HandleClass,
    abi: Abi,
    generation: Generation,
    key: OnceLock<Id<Key>>,
}

impl Callbacks {
    fn copy(&self, owner: Owner, value: usize) -> Result<Option<usize>> {
        if self.abi.is_fortran() {
            // SAFETY: the program gave this address as a copy callback.
            let (code, copied) = unsafe { self.in_fortran(owner, value).copy(self.copy) };
            return checked(code, "an attribute's copy callback").map(|()| copied);
        }
        Ok(self.copy_in_c(owner, value)?.inspect(|&copied| from_fortran::retain(copied)))
    }

    fn copy_in_c(&self, owner: Owner, value: usize) -> Result<Option<usize>> {
        // The built-in callbacks of all kinds of object have the same values.
        if MPI_COMM_NULL_COPY_FN.matches(self.copy as i64, self.abi) {
            return Ok(None);
        }
        if MPI_COMM_DUP_FN.matches(self.copy as i64, self.abi) {
            return Ok(Some(value));
        }
        let ((object, key), mut copied, mut flag) = (self.handles(owner), 0, 0);
        // SAFETY: the program gave this address as a copy callback; `usize` passes as `void *` does.
        let code = unsafe {
            let copy = std::mem::transmute::<usize, CopyFunction>(self.copy);
            copy(object, key, self.extra_state, value, &mut copied, &mut flag)
        };
        checked(code, "an attribute's copy callback").map(|()| (flag != 0).then_some(copied))
    }

    fn delete(&self, owner: Owner, value: usize) -> Result<()> {
        let (object, key) = self.handles(owner);
        // SAFETY: the program gave this address as a delete callback, in this language.
        let code = unsafe {
            if self.abi.is_fortran() {
                self.in_fortran(owner, value).delete(self.delete)
            } else if MPI_COMM_NULL_DELETE_FN.matches(self.delete as i64, self.abi) {
                0
            } else {
                let delete = std::mem::transmute::<usize, DeleteFunction>(self.delete);
                delete(object, key, value, self.extra_state)
            }
        };
        checked(code, "an attribute's delete callback").map(|()| from_fortran::release(value))
    }

    fn in_fortran(&self, owner: Owner, attribute: usize) -> Callback {
        let ((object, key), extra_state) = (self.handles(owner), self.extra_state);
        let is_narrow = self.generation == Generation::Mpi1;
        Callback { object: object as c_int, key, extra_state, attribute, is_narrow }
    }

    fn handles(&self, owner: Owner) -> (RawHandle, c_int) {
        let key = self.key.get().copied().unwrap_or(Id::NULL);
        (self.class.encode(owner.0 as i32, self.abi) as RawHandle, key.raw(self.abi) as c_int)
    }
}

impl Drop for Callbacks {
    fn drop(&mut self) {
        self.key.take().and_then(Id::release);
    }
}

fn checked(code: c_int, callback: &str) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(Error::from_callback(code, callback)) }
}

/// Makes a key for objects of kind `K`.
pub fn create<K: Kind>(
    copy: *mut c_void,
    delete: *mut c_void,
    extra_state: Pointer,
    out: Out<Key>,
) -> Result<()> {
    create_as::<K>(Generation::Present, copy, delete, extra_state, out)
}

pub fn create_as<K: Kind>(
    generation: Generation,
    copy: *mut c_void,
    delete: *mut c_void,
    extra_state: Pointer,
    out: Out<Key>,
) -> Result<()> {
    let callbacks = Arc::new(Callbacks {
        copy: copy as usize,
        delete: delete as usize,
        extra_state: extra_state.address as usize,
        class: K::CLASS,
        abi: out.arg.abi,
        generation,
        key: OnceLock::new(),
    });
    let (copier, deleter) = (callbacks.clone(), callbacks.clone());
    let keyval = Keyval::new(
        move |owner, value| copier.copy(owner, value),
        move |owner, value| deleter.delete(owner, value),
    );
    let key = Key { class: K::CLASS, keyval: Arc::downgrade(&keyval), held: Some(keyval).into() };
    let id = Id::register(key)?;
    out.set(*callbacks.key.get_or_init(|| id))
}

pub fn free<K: Kind>(key: InOut<Key>) -> Result<()> {
    // Keeps the handle's object alive until the end of this function.
    let _keyval = look_up::<K>(key.get())?;
    key.object()?.held.lock().unwrap().take();
    key.set(Id::<Key>::NULL)
}

fn look_up<K: Kind>(handle: Handle<Key>) -> Result<Arc<Keyval>> {
    let key = handle.get()?;
    if key.class != K::CLASS {
        let (made_for, noun) = (key.class.noun(), K::CLASS.noun());
        return Err(handle.invalid(&format!("which is a key for a {made_for}, not for a {noun}")));
    }
    key.keyval.upgrade().ok_or_else(|| handle.invalid("which another thread has freed"))
}

/// The attributes of one object that has a handle.
pub struct Cache<'a, K> {
    owner: Owner,
    attributes: &'a Attributes,
    kind: PhantomData<K>,
}

impl<'a, K: Kind> Cache<'a, K> {
    pub fn new(object: Id<K>, attributes: &'a Attributes) -> Self {
        Self { owner: Owner(object.code() as usize), attributes, kind: PhantomData }
    }

    pub fn set(&self, key: Handle<Key>, value: Pointer) -> Result<()> {
        let (keyval, value) = (look_up::<K>(key)?, value.address as usize);
        from_fortran::retain(value);
        self.attributes
            .set(self.owner, &keyval, value)
            .inspect_err(|_| from_fortran::release(value))
    }

    pub fn get(&self, key: Handle<Key>, value: OutPointer, flag: Out<bool>) -> Result<()> {
        let keyval = look_up::<K>(key)?;
        value.non_null()?;
        let found = self.attributes.get(&keyval);
        found.map(|found| value.set(found as *mut c_void)).transpose()?;
        flag.set(found.is_some())
    }

    pub fn delete(&self, key: Handle<Key>) -> Result<()> {
        self.attributes.delete(self.owner, &look_up::<K>(key)?)
    }

    /// Before the object is freed. If this fails, the object must stay.
    pub fn clear(&self) -> Result<()> {
        self.attributes.clear(self.owner)
    }

    /// If this fails, the duplicate must be discarded.
    pub fn copy_to(&self, duplicate: &Cache<K>) -> Result<()> {
        self.attributes.copy_to(self.owner, duplicate.attributes, duplicate.owner)
    }
}
