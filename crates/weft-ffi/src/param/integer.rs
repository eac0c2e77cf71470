//! Integers, flags and tags.

use std::ffi::c_int;
use std::fmt;
use std::marker::PhantomData;

use weft_core::{Error, ErrorClass, Result, error};

use super::traits::{Element, Param, Returned, Store};
use crate::abi::{Abi, Form};
use crate::constants::Constant;
use crate::constants::names::{MPI_ANY_TAG, MPI_UNDEFINED};
use crate::word::{Arg, Width};
use crate::word::{AsAint, AsAintOrLong, AsInt, AsIntOrAint, AsIntOrLong, AsLong};

/// One of C's integer types, or a pair of them for the two forms of a function.
pub trait CInteger {
    type Width: Width;
    const SMALL: &'static str;
    const LARGE: &'static str;
}

macro_rules! integers {
    ($($(#[$doc:meta])* $alias:ident($marker:ident): $width:ty, $small:literal, $large:literal;)*) => {$(
        $(#[$doc])*
        pub type $alias = Integer<$marker>;

        #[derive(Clone, Copy)]
        pub enum $marker {}

        impl CInteger for $marker {
            type Width = $width;
            const SMALL: &'static str = $small;
            const LARGE: &'static str = $large;
        }
    )*};
}

integers! {
    Int(CInt): AsInt, "int", "int";
    Aint(CAint): AsAint, "MPI_Aint", "MPI_Aint";
    Offset(COffset): AsLong, "MPI_Offset", "MPI_Offset";
    /// `MPI_Count` in a function that has one form.
    LargeCount(CLargeCount): AsLong, "MPI_Count", "MPI_Count";
    /// `int`, and `MPI_Count` in the function's `_c` twin.
    Count(CCount): AsIntOrLong, "int", "MPI_Count";
    /// `int`, and `MPI_Aint` in the function's `_c` twin.
    Displacement(CDisplacement): AsIntOrAint, "int", "MPI_Aint";
    /// `MPI_Aint`, and `MPI_Count` in the function's `_c` twin.
    Extent(CExtent): AsAintOrLong, "MPI_Aint", "MPI_Count";
}

/// An integer argument that has not been checked yet.
#[derive(Clone, Copy)]
pub struct Integer<T> {
    value: i64,
    pub arg: Arg,
    c_type: PhantomData<T>,
}

impl<T> Integer<T> {
    #[inline]
    pub fn value(&self) -> i64 {
        self.value
    }

    /// A number of elements.
    #[inline(always)]
    pub fn count(&self) -> Result<usize> {
        self.non_negative(ErrorClass::Count)
    }

    #[inline(always)]
    pub fn non_negative(&self, class: ErrorClass) -> Result<usize> {
        match usize::try_from(self.value) {
            Ok(value) => Ok(value),
            Err(_) => Err(self.invalid(class, "which is negative")),
        }
    }

    /// A rank or an index: at least zero and less than `end`.
    #[inline(always)]
    pub fn below(&self, end: usize, class: ErrorClass) -> Result<usize> {
        if (self.value as u64) < end as u64 {
            return Ok(self.value as usize);
        }
        let value = self.value;
        Err(self.arg.aside(move |arg| out_of_range(value, arg, end, class)))
    }

    #[inline]
    pub fn is(&self, constant: Constant) -> bool {
        constant.matches(self.value, self.arg.abi)
    }

    /// Whether this set of bits includes `flag`.
    pub fn has(&self, flag: Constant) -> bool {
        self.value & i64::from(flag.value(self.arg.abi)) != 0
    }

    /// The meaning of an argument that must be one of several constants.
    pub fn choose<M: Clone>(&self, class: ErrorClass, choices: &[(Constant, M)]) -> Result<M> {
        match choices.iter().find(|(constant, _)| self.is(*constant)) {
            Some((_, meaning)) => Ok(meaning.clone()),
            None => {
                let names: Vec<_> = choices.iter().map(|(constant, _)| constant.name).collect();
                Err(self.invalid(class, &format!("which is not one of {}", names.join(", "))))
            }
        }
    }

    /// The error "NAME is VALUE, `reason`".
    #[inline(always)]
    pub fn invalid(&self, class: ErrorClass, reason: &str) -> Error {
        let value = self.value;
        self.arg.aside(move |arg| invalid(value, arg, class, reason))
    }
}

impl Int {
    #[inline]
    pub fn int(&self) -> c_int {
        self.value as c_int
    }
}

impl<T> fmt::Display for Integer<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(formatter)
    }
}

#[cold]
#[inline(never)]
fn invalid(value: i64, arg: Arg, class: ErrorClass, reason: &str) -> Error {
    Error::new(class, format!("{arg} is {value}, {reason}"))
}

#[cold]
#[inline(never)]
fn out_of_range(value: i64, arg: Arg, end: usize, class: ErrorClass) -> Error {
    let reason = match end.checked_sub(1) {
        Some(last) => format!("but it must be from 0 to {last}"),
        None => "but there are none to choose from".to_owned(),
    };
    invalid(value, arg, class, &reason)
}

impl<T: CInteger> Element for Integer<T> {
    type Width = T::Width;
    type Item = Self;

    fn c_type(form: Form) -> &'static str {
        if form.is_large() { T::LARGE } else { T::SMALL }
    }

    #[inline]
    fn item(value: i64, arg: Arg) -> Self {
        Self { value, arg, c_type: PhantomData }
    }
}

impl Element for bool {
    type Width = AsInt;
    type Item = Self;

    fn c_type(_: Form) -> &'static str {
        "int"
    }

    #[inline]
    fn item(word: i64, _: Arg) -> Self {
        word != 0
    }
}

/// A message's tag. Every `int` from zero up is one.
#[derive(Clone, Copy)]
pub struct Tag(Int);

impl Tag {
    #[inline(always)]
    pub fn get(&self) -> Result<i32> {
        self.0.non_negative(ErrorClass::Tag).map(|tag| tag as i32)
    }

    /// The tag of a receive: `None` for `MPI_ANY_TAG`.
    #[inline(always)]
    pub fn or_any(&self) -> Result<Option<i32>> {
        if self.0.is(MPI_ANY_TAG) { Ok(None) } else { self.get().map(Some) }
    }
}

impl Element for Tag {
    type Width = AsInt;
    type Item = Self;

    fn c_type(_: Form) -> &'static str {
        "int"
    }

    #[inline]
    fn item(word: i64, arg: Arg) -> Self {
        Self(Int::item(word, arg))
    }
}

macro_rules! passed_by_value {
    ($([$($generics:tt)*] $type:ty,)*) => {$(
        impl<$($generics)*> Param for $type {
            type Width = <Self as Element>::Width;

            fn declare(name: &str, form: Form) -> String {
                format!("{} {name}", Self::c_type(form))
            }

            #[inline]
            unsafe fn convert(word: i64, arg: Arg) -> Result<Self> {
                Ok(Self::item(word, arg))
            }
        }
    )*};
}

passed_by_value!([T: CInteger] Integer<T>, [] bool, [] Tag,);

/// `value` as a word, if it fits in `bytes` bytes.
#[inline]
pub(super) fn fit(value: i128, bytes: usize) -> Option<i64> {
    if bytes == 4 { i32::try_from(value).ok().map(i64::from) } else { i64::try_from(value).ok() }
}

#[cold]
fn too_large(value: i128, arg: Arg, c_type: &str) -> Error {
    error!(ValueTooLarge, "{arg} would be {value}, which does not fit in its type, {c_type}")
}

macro_rules! stored_as_integer {
    ($($type:ty),*) => {$(
        impl<T: CInteger> Store<Integer<T>> for $type {
            #[inline]
            fn into_word(self, arg: Arg) -> Result<i64> {
                fit(self as i128, T::Width::bytes(arg))
                    .ok_or_else(|| too_large(self as i128, arg, Integer::<T>::c_type(arg.form)))
            }
        }
    )*};
}

stored_as_integer!(i32, u32, i64, u64, isize, usize);

impl<T: CInteger> Store<Integer<T>> for Constant {
    #[inline]
    fn into_word(self, arg: Arg) -> Result<i64> {
        Ok(self.value(arg.abi).into())
    }
}

/// `None` is `MPI_UNDEFINED`.
impl<T: CInteger> Store<Integer<T>> for Option<usize> {
    #[inline]
    fn into_word(self, arg: Arg) -> Result<i64> {
        match self {
            Some(value) => Store::<Integer<T>>::into_word(value, arg),
            None => Ok(MPI_UNDEFINED.value(arg.abi).into()),
        }
    }
}

impl Store<bool> for bool {
    #[inline]
    fn into_word(self, _: Arg) -> Result<i64> {
        Ok(self.into())
    }
}

impl Returned for c_int {
    type Width = AsInt;
    const C_TYPE: &'static str = "int";

    fn into_word(self, _: Abi) -> i64 {
        self.into()
    }
}

impl Returned for isize {
    type Width = AsAint;
    const C_TYPE: &'static str = "MPI_Aint";

    fn into_word(self, _: Abi) -> i64 {
        self as i64
    }
}
