//! The macro that turns rows of `NAME = standard value, MPICH value, Open MPI value` into constants.

use crate::abi::{Abi, Family};

/// One named constant, with its value in every ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constant {
    pub name: &'static str,
    standard: i32,
    mpich: i32,
    open_mpi: i32,
}

impl Constant {
    /// MPICH's handles are written as unsigned numbers, and wrap here as they do in C.
    pub(super) const fn new(name: &'static str, standard: i32, mpich: i64, open_mpi: i32) -> Self {
        Self { name, standard, mpich: mpich as i32, open_mpi }
    }

    /// For a handle of Open MPI this is its number in Fortran. In C it is an address, which
    /// [`HandleClass::word_of`](crate::handle::HandleClass::word_of) gives.
    #[inline]
    pub const fn value(self, abi: Abi) -> i32 {
        match abi.family() {
            Family::Standard => self.standard,
            Family::Mpich => self.mpich,
            Family::OpenMpi => self.open_mpi,
        }
    }

    /// The value in the standard ABI, which is also how Weft numbers things internally.
    #[inline]
    pub const fn code(self) -> i32 {
        self.standard
    }

    /// Whether `word`, as passed by a caller that speaks `abi`, is this constant.
    #[inline]
    pub const fn matches(self, word: i64, abi: Abi) -> bool {
        word == self.value(abi) as i64
    }
}

/// How `mpi.h` writes the constants of a section.
#[derive(Clone, Copy, Debug)]
pub enum Spelling {
    Plain,
    /// Cast to this C type.
    Cast(&'static str),
    /// As the members of an enumeration with this name.
    Enum(&'static str),
}

/// Constants of one type and purpose.
#[derive(Clone, Copy, Debug)]
pub struct Section {
    pub title: &'static str,
    pub spelling: Spelling,
    pub constants: &'static [Constant],
}

impl Section {
    /// The constant with this C name, which must be in this section.
    pub const fn find(&self, name: &str) -> Constant {
        let mut rest = self.constants;
        while let [constant, others @ ..] = rest {
            if constant.name.eq_ignore_ascii_case(name) {
                return *constant;
            }
            rest = others;
        }
        panic!("the section has no constant of that name")
    }
}

macro_rules! constants {
    ($(#[doc = $title:literal] $section:ident: $spelling:ident $(($type:literal))? {
        $($name:ident = $standard:literal, $mpich:literal, $open_mpi:literal;)*
    })*) => {
        pub mod names {
            use $crate::constants::table::Constant;
            $($(pub const $name: Constant =
                Constant::new(stringify!($name), $standard, $mpich, $open_mpi);)*)*
        }

        $(#[doc = $title]
        pub const $section: super::table::Section = super::table::Section {
            title: $title,
            spelling: super::table::Spelling::$spelling $(($type))?,
            constants: &[$(names::$name),*],
        };)*

        pub const SECTIONS: &[super::table::Section] = &[$($section),*];
    };
}
pub(super) use constants;
