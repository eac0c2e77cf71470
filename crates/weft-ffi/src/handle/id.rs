//! Typed handles, and typed references to their objects.

use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

use weft_core::Result;

use super::attachment::detach;
use super::class::HandleClass;
use super::table::Table;
use crate::abi::Abi;
use crate::call::{Phase, keep_for_call};
use crate::constants::Constant;
use crate::word::Width;

/// A type whose values C knows by handle. Implement it with [`handle_kind!`](crate::handle_kind).
pub trait Kind: Send + Sync + Sized + 'static {
    const CLASS: HandleClass;
    type Width: Width;

    /// The object of the built-in handle with this code.
    #[inline]
    fn builtin(_code: i32) -> Option<&'static Self> {
        None
    }

    /// The built-in handle of this object, if it must be known by no other.
    fn builtin_handle(&self) -> Option<Constant> {
        None
    }

    /// An owned form of a built-in object. A kind that has any must define this.
    fn share_builtin(&self) -> Option<Arc<Self>> {
        None
    }
}

/// A class's table must hold objects of one type. Each kind claims its class with an `impl`, so that
/// a second claim does not compile.
pub struct Claim<const CLASS: u8>;
pub trait Claimed {}

/// Makes a type a [`Kind`]: `handle_kind!(Window, Win)`. A block of the trait's optional methods
/// may follow.
#[macro_export]
macro_rules! handle_kind {
    (@width Keyval) => { $crate::word::AsInt };
    (@width File) => { $crate::word::AsPointer };
    (@width Cvar) => { $crate::word::AsPointer };
    (@width Pvar) => { $crate::word::AsPointer };
    (@width PvarSession) => { $crate::word::AsPointer };
    (@width ToolEnum) => { $crate::word::AsPointer };
    (@width $class:ident) => { $crate::word::AsHandle };
    ($type:ty, $class:ident $(, { $($methods:tt)* })?) => {
        impl $crate::handle::Kind for $type {
            const CLASS: $crate::handle::HandleClass = $crate::handle::HandleClass::$class;
            type Width = $crate::handle_kind!(@width $class);

            $($($methods)*)?
        }

        impl $crate::handle::Claimed
            for $crate::handle::Claim<{ $crate::handle::HandleClass::$class as u8 }>
        {
        }
    };
}

/// A handle as a C callback takes it by value. MPICH's `int` handles travel in the same register,
/// sign-extended, so one callback type serves every ABI.
pub type RawHandle = isize;

/// A handle in memory, for a C callback that takes a pointer to one.
#[repr(C)]
pub union HandleCell {
    narrow: i32,
    wide: RawHandle,
}

impl HandleCell {
    pub fn new(class: HandleClass, code: i32, abi: Abi) -> Self {
        let word = class.encode(code, abi);
        let mut cell = Self { wide: word as RawHandle };
        if abi.handle_bytes() == size_of::<i32>() && class != HandleClass::File {
            cell.narrow = word as i32;
        }
        cell
    }

    pub fn as_mut_ptr(&mut self) -> *mut c_void {
        (&raw mut *self).cast()
    }
}

/// A handle, in no ABI's terms. It does not keep its object alive.
pub struct Id<K>(i32, PhantomData<fn() -> K>);

impl<K: Kind> Id<K> {
    pub const NULL: Self = Self::builtin(K::CLASS.null());

    pub const fn builtin(handle: Constant) -> Self {
        Self::from_code(handle.code())
    }

    #[inline]
    pub const fn from_code(code: i32) -> Self {
        Self(code, PhantomData)
    }

    /// Gives an object a handle.
    pub fn register(object: impl Into<Arc<K>>) -> Result<Self> {
        let object = object.into();
        if let Some(handle) = object.builtin_handle() {
            return Ok(Self::builtin(handle));
        }
        let code = Table::of(K::CLASS).insert(K::CLASS, Arc::as_ptr(&object).cast())?;
        // The table owns this reference until `release`.
        let _ = Arc::into_raw(object);
        Ok(Self::from_code(code))
    }

    /// Ends the handle and returns its object; `None` for a built-in or stale one. No [`Ref`]
    /// to the object may be used once the result is dropped.
    pub fn release(self) -> Option<Arc<K>> {
        if self.is_builtin() {
            return None;
        }
        let object = Table::of(K::CLASS).remove(self.0)?;
        detach(self.0);
        // SAFETY: `register` left this reference with the table, which gives it up only once.
        Some(unsafe { Arc::from_raw(object.cast().as_ptr()) })
    }

    #[inline(always)]
    pub fn get(self) -> Option<Ref<K>> {
        if self.is_builtin() {
            return K::builtin(self.0).map(|object| Ref { object: object.into(), id: self });
        }
        let found = Ref { object: Table::of(K::CLASS).get(self.0)?.cast(), id: self };
        if Phase::Threaded.is_current() {
            found.keep();
        }
        Some(found)
    }

    /// The first handle made at run time whose object passes `test`, which must make and free none.
    pub fn find(mut test: impl FnMut(&K) -> bool) -> Option<Self> {
        // SAFETY: the table holds only live `K`s, and removes none during the search.
        Table::of(K::CLASS)
            .find(&mut |object| test(unsafe { object.cast().as_ref() }))
            .map(Self::from_code)
    }

    #[inline]
    pub const fn code(self) -> i32 {
        self.0
    }

    #[inline]
    pub const fn is_builtin(self) -> bool {
        self.0 >= 0
    }

    #[inline]
    pub fn raw(self, abi: Abi) -> RawHandle {
        K::CLASS.encode(self.0, abi) as RawHandle
    }

    pub fn cell(self, abi: Abi) -> HandleCell {
        HandleCell::new(K::CLASS, self.0, abi)
    }
}

impl<K> Clone for Id<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Id<K> {}

impl<K> PartialEq for Id<K> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<K> Eq for Id<K> {}

impl<K> fmt::Debug for Id<K> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#x}", self.0)
    }
}

/// The object of a valid handle, for the length of the current call. It is not `Send`, so that it
/// cannot be left in a request or a callback: those take [`Ref::shared`].
pub struct Ref<K> {
    object: NonNull<K>,
    id: Id<K>,
}

impl<K: Kind> Ref<K> {
    #[inline]
    pub fn id(&self) -> Id<K> {
        self.id
    }

    /// The object, to keep beyond this call.
    pub fn shared(&self) -> Arc<K> {
        if self.id.is_builtin() {
            return K::share_builtin(self).expect("a kind with built-in objects can share them");
        }
        // SAFETY: the pointer came from `Arc::into_raw`, and the table still holds that reference.
        unsafe {
            Arc::increment_strong_count(self.object.as_ptr());
            Arc::from_raw(self.object.as_ptr())
        }
    }

    #[inline(never)]
    fn keep(self) {
        keep_for_call(self.shared());
    }

    /// The object, borrowed for as long as the caller chooses.
    ///
    /// # Safety
    /// The borrow must end with the current call.
    #[inline]
    pub unsafe fn borrow_for_call<'a>(self) -> &'a K {
        // SAFETY: the object outlives the call that looked it up.
        unsafe { self.object.as_ref() }
    }
}

impl<K> Clone for Ref<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Ref<K> {}

impl<K> Deref for Ref<K> {
    type Target = K;

    #[inline]
    fn deref(&self) -> &K {
        // SAFETY: a handle is freed only by another call. On another thread that needs
        // `MPI_THREAD_MULTIPLE`, under which `Id::get` keeps the object until this call returns.
        unsafe { self.object.as_ref() }
    }
}
