//! Handles as arguments.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use weft_core::{Error, Result};

use super::traits::{Element, Param, Returned, Role, Store};
use crate::abi::{Abi, Form};
use crate::constants::Constant;
use crate::handle::{HandleClass, Id, Kind, Ref};
use crate::word::Arg;

/// A handle argument that has not been looked up yet.
pub struct Handle<K> {
    word: i64,
    pub arg: Arg,
    kind: PhantomData<fn() -> K>,
}

impl<K: Kind> Handle<K> {
    #[inline(always)]
    pub fn get(&self) -> Result<Ref<K>> {
        let word = self.word;
        match self.id().get() {
            Some(object) => Ok(object),
            None => Err(self.arg.aside(move |arg| K::CLASS.invalid(word, arg))),
        }
    }

    /// `None` for the null handle.
    #[inline]
    pub fn optional(&self) -> Result<Option<Ref<K>>> {
        if self.is_null() { Ok(None) } else { self.get().map(Some) }
    }

    /// The handle itself, which may be invalid.
    #[inline(always)]
    pub fn id(&self) -> Id<K> {
        Id::from_code(K::CLASS.decode(self.word, self.arg.abi))
    }

    #[inline]
    pub fn is(&self, builtin: Constant) -> bool {
        self.word == K::CLASS.word_of(builtin, self.arg.abi)
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        self.is(K::CLASS.null())
    }

    /// As [`Arg::aside`].
    #[inline(always)]
    pub fn aside<R>(&self, other: impl FnOnce(Self) -> R) -> R {
        let word = self.word;
        self.arg.aside(move |arg| other(K::item(word, arg)))
    }

    /// The error "NAME is HANDLE, `reason`", in the class for this kind of handle.
    #[cold]
    #[inline(never)]
    pub fn invalid(self, reason: &str) -> Error {
        Error::new(K::CLASS.error_class(), format!("{} is {self}, {reason}", self.arg))
    }
}

impl<K> Clone for Handle<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Handle<K> {}

impl<K: Kind> fmt::Display for Handle<K> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&K::CLASS.show(self.word, self.arg.abi))
    }
}

impl<K: Kind> Element for K {
    type Width = K::Width;
    type Item = Handle<K>;
    const CLASS: Option<HandleClass> = Some(<K as Kind>::CLASS);

    fn c_type(_: Form) -> &'static str {
        <K as Kind>::CLASS.c_type()
    }

    #[inline]
    fn item(word: i64, arg: Arg) -> Handle<K> {
        Handle { word, arg, kind: PhantomData }
    }
}

macro_rules! handle_params {
    ($($type:ty = |$handle:ident| $convert:expr;)*) => {$(
        impl<K: Kind> Param for $type {
            type Width = K::Width;
            const ROLE: Role = Role::Handle(K::CLASS);

            fn declare(name: &str, _: Form) -> String {
                format!("{} {name}", K::CLASS.c_type())
            }

            #[inline(always)]
            unsafe fn convert(word: i64, arg: Arg) -> Result<Self> {
                let $handle = K::item(word, arg);
                $convert
            }
        }
    )*};
}

handle_params! {
    Handle<K> = |handle| Ok(handle);
    Ref<K> = |handle| handle.get();
    Option<Ref<K>> = |handle| handle.optional();
}

impl<K: Kind> Store<K> for Id<K> {
    #[inline]
    fn into_word(self, arg: Arg) -> Result<i64> {
        Ok(Returned::into_word(self, arg.abi))
    }
}

impl<K: Kind> Store<K> for Constant {
    fn into_word(self, arg: Arg) -> Result<i64> {
        Ok(K::CLASS.word_of(self, arg.abi))
    }
}

/// Gives the object a new handle.
impl<K: Kind> Store<K> for Arc<K> {
    fn into_word(self, arg: Arg) -> Result<i64> {
        Store::into_word(Id::<K>::register(self)?, arg)
    }
}

/// Gives the object a new handle.
impl<K: Kind> Store<K> for K {
    fn into_word(self, arg: Arg) -> Result<i64> {
        Store::into_word(Id::<K>::register(self)?, arg)
    }
}

impl<K: Kind> Returned for Id<K> {
    type Width = K::Width;
    const C_TYPE: &'static str = K::CLASS.c_type();

    #[inline]
    fn into_word(self, abi: Abi) -> i64 {
        K::CLASS.encode(self.code(), abi)
    }
}
