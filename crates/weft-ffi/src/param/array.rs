//! Arrays, whose lengths other arguments give. Null is an error only once an element is touched.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::ops::Deref;

use weft_core::Result;

use super::integer::{CInteger, Int, Integer};
use super::traits::{Element, Param, Store};
use crate::abi::Form;
use crate::word::{Arg, AsPointer, Width};

/// `const T name[]`.
pub struct Array<T> {
    address: *mut u8,
    pub arg: Arg,
    element: PhantomData<fn() -> T>,
}

impl<T: Element> Array<T> {
    /// Element `index`, which must be within the length that the standard gives this array.
    #[inline]
    pub fn at(&self, index: usize) -> Result<T::Item> {
        // SAFETY: `start` is this call's array, which is not null. Entry points index it only below
        // the count that goes with it.
        let word = unsafe { T::Width::load(self.start()?, index, self.arg) };
        Ok(T::item(word, self.arg.element(index)))
    }

    pub fn map<U>(&self, len: usize, mut each: impl FnMut(T::Item) -> Result<U>) -> Result<Vec<U>> {
        // A wild length must fail on its first bad element, not in the allocator.
        let mut mapped = Vec::with_capacity(len.min(1 << 16));
        for index in 0..len {
            mapped.push(each(self.at(index)?)?);
        }
        Ok(mapped)
    }

    pub fn is_null(&self) -> bool {
        self.address.is_null()
    }

    #[inline]
    fn start(&self) -> Result<*mut u8> {
        if self.is_null() { Err(self.arg.null()) } else { Ok(self.address) }
    }
}

impl<T: CInteger> Array<Integer<T>> {
    pub fn values(&self, len: usize) -> Result<Vec<i64>> {
        self.map(len, |item| Ok(item.value()))
    }
}

impl Array<Int> {
    pub fn ints(&self, len: usize) -> Result<Vec<c_int>> {
        self.map(len, |item| Ok(item.int()))
    }
}

impl<T> Clone for Array<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Array<T> {}

impl<T: Element> Param for Array<T> {
    type Width = AsPointer;

    fn declare(name: &str, form: Form) -> String {
        format!("const {} {name}[]", T::c_type(form))
    }

    #[inline]
    unsafe fn convert(word: i64, arg: Arg) -> Result<Self> {
        Ok(Self { address: word as *mut u8, arg, element: PhantomData })
    }
}

/// `T name[]`: an [`Array`] that the call may write.
pub struct OutArray<T>(Array<T>);

impl<T: Element> OutArray<T> {
    /// Writes element `index`, which must be within the length that the standard gives this array.
    #[inline]
    pub fn set(&self, index: usize, value: impl Store<T>) -> Result<()> {
        let start = self.start()?;
        let word = value.into_word(self.arg.element(index))?;
        // SAFETY: as in `at`, and the parameter of an `OutArray` is not `const`.
        unsafe { T::Width::store(start, index, self.arg, word) };
        Ok(())
    }

    pub fn fill(&self, values: impl IntoIterator<Item: Store<T>>) -> Result<()> {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.set(index, value))
    }
}

impl<T> Deref for OutArray<T> {
    type Target = Array<T>;

    #[inline]
    fn deref(&self) -> &Array<T> {
        &self.0
    }
}

impl<T: Element> Param for OutArray<T> {
    type Width = AsPointer;

    fn declare(name: &str, form: Form) -> String {
        format!("{} {name}[]", T::c_type(form))
    }

    #[inline]
    unsafe fn convert(word: i64, arg: Arg) -> Result<Self> {
        Ok(Self(Array { address: word as *mut u8, arg, element: PhantomData }))
    }
}
