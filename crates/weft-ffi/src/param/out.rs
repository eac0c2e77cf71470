//! Pointers to one value that the call writes.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

use weft_core::Result;

use super::integer::{CInteger, Integer, fit};
use super::traits::{Element, Param, Role, Store};
use crate::abi::Form;
use crate::constants::names::MPI_UNDEFINED;
use crate::handle::{Id, Kind, Ref};
use crate::word::{Arg, AsPointer, Width};

/// `T *`, known not to be null. `Option<Out<T>>` allows null.
pub struct Out<T> {
    address: NonNull<u8>,
    pub arg: Arg,
    element: PhantomData<fn() -> T>,
}

/// An [`Out`] that the call reads first.
pub type InOut<T> = Out<T>;

impl<T: Element> Out<T> {
    #[inline]
    pub fn get(&self) -> T::Item {
        // SAFETY: `convert` took `address` from a `T *` parameter of this call and refused null.
        // `Width` accesses a `T` of this ABI, unaligned.
        T::item(unsafe { T::Width::load(self.address.as_ptr(), 0, self.arg) }, self.arg)
    }

    #[inline]
    pub fn set(&self, value: impl Store<T>) -> Result<()> {
        let word = value.into_word(self.arg)?;
        // SAFETY: `convert` took `address` from a `T *` parameter of this call and refused null.
        // `Width` accesses a `T` of this ABI, unaligned.
        unsafe { T::Width::store(self.address.as_ptr(), 0, self.arg, word) };
        Ok(())
    }
}

impl<T: CInteger> Out<Integer<T>> {
    /// Writes `value`, or `MPI_UNDEFINED` if it does not fit.
    #[inline]
    pub fn set_or_undefined(&self, value: impl TryInto<i64>) -> Result<()> {
        let bytes = T::Width::bytes(self.arg);
        match value.try_into().ok().and_then(|value| fit(value.into(), bytes)) {
            Some(value) => self.set(value),
            None => self.set(MPI_UNDEFINED),
        }
    }
}

impl<K: Kind> Out<K> {
    /// The object of the handle that is there now.
    pub fn object(&self) -> Result<Ref<K>> {
        self.get().get()
    }

    /// Like [`Self::object`], for a call that will free it: a built-in handle is an error.
    pub fn freeable(&self) -> Result<Ref<K>> {
        let object = self.object()?;
        if object.id().is_builtin() {
            return Err(self.get().invalid("which is built in and cannot be freed"));
        }
        Ok(object)
    }

    /// Ends the handle, leaves the null handle in its place and returns its object.
    pub fn free(&self) -> Result<Arc<K>> {
        let released = self.freeable()?.id().release();
        let object =
            released.ok_or_else(|| self.get().invalid("which another thread has freed"))?;
        self.set(Id::<K>::NULL)?;
        Ok(object)
    }
}

impl<T: Element> Param for Option<Out<T>> {
    type Width = AsPointer;

    fn declare(name: &str, form: Form) -> String {
        format!("{} *{name}", T::c_type(form))
    }

    #[inline]
    unsafe fn convert(word: i64, arg: Arg) -> Result<Self> {
        Ok(NonNull::new(word as *mut u8).map(|address| Out { address, arg, element: PhantomData }))
    }
}

impl<T: Element> Param for Out<T> {
    type Width = AsPointer;
    const ROLE: Role = match T::CLASS {
        Some(class) => Role::PointerToHandle(class),
        None => Role::Data,
    };

    fn declare(name: &str, form: Form) -> String {
        Option::<Self>::declare(name, form)
    }

    #[inline]
    unsafe fn convert(word: i64, arg: Arg) -> Result<Self> {
        match NonNull::new(word as *mut u8) {
            Some(address) => Ok(Self { address, arg, element: PhantomData }),
            None => Err(arg.null()),
        }
    }
}
