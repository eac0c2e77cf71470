//! What differs between the Fortran bindings of the three libraries.

use std::cell::UnsafeCell;

use super::copies::Lookup;
use crate::abi::Abi;
use crate::constants::Constant;
use crate::constants::names::*;

/// Through which binding a procedure was called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interface {
    /// `mpif.h` or `use mpi`.
    Mpif,
    /// `use mpi_f08`, with buffers passed by address.
    F08,
    /// `use mpi_f08`, with buffers passed by gfortran's array descriptors.
    F08ts,
}

pub struct Library {
    pub abi: Abi,
    pub mpif: Sentinels,
    pub f08: Sentinels,
    /// The variables that the sentinels are in.
    pub symbols: &'static [Symbol],
}

/// A variable by its exported name.
pub struct Symbol {
    pub name: &'static str,
    /// The definition that the loader has bound Weft to.
    pub original: Sentinel,
    pub len: usize,
}

/// Fortran has no null pointer to pass, so `MPI_IN_PLACE` and its kin are variables, which are
/// recognised by their addresses.
#[derive(Clone, Copy)]
pub struct Sentinels {
    pub bottom: Sentinel,
    pub in_place: Sentinel,
    pub buffer_automatic: Sentinel,
    pub status_ignore: Sentinel,
    pub statuses_ignore: Sentinel,
    pub errcodes_ignore: Sentinel,
    pub unweighted: Sentinel,
    pub weights_empty: Sentinel,
    pub argv_null: Sentinel,
    pub argvs_null: Sentinel,
    /// `MPI_CONVERSION_FN_NULL` and its large-count twin.
    pub no_conversion: [Sentinel; 2],
}

/// Sentinels, each with what C passes in its place.
type Special<const N: usize> = [(Sentinel, Constant); N];

impl Sentinels {
    #[inline(always)]
    pub(super) fn buffers(&self) -> Special<3> {
        [
            (self.in_place, MPI_IN_PLACE),
            (self.bottom, MPI_BOTTOM),
            (self.buffer_automatic, MPI_BUFFER_AUTOMATIC),
        ]
    }

    #[inline(always)]
    pub(super) fn statuses(&self) -> Special<2> {
        [self.status_ignore, self.statuses_ignore].map(|sentinel| (sentinel, MPI_STATUS_IGNORE))
    }

    #[inline(always)]
    pub(super) fn weights(&self) -> Special<2> {
        [(self.unweighted, MPI_UNWEIGHTED), (self.weights_empty, MPI_WEIGHTS_EMPTY)]
    }

    #[inline(always)]
    pub(super) fn error_codes(&self) -> Special<1> {
        [(self.errcodes_ignore, MPI_ERRCODES_IGNORE)]
    }
}

/// The address, or C's value for it if it is special, here or in one of `copies`.
#[inline(always)]
pub(super) fn translate<const N: usize>(
    address: usize,
    abi: Abi,
    special: Special<N>,
    copies: Option<&Lookup>,
) -> i64 {
    let find = |address| special.iter().find(|(sentinel, _)| sentinel.is(address));
    let found = find(address).or_else(|| find(copies?.original(address)?));
    found.map_or(address as i64, |(_, constant)| constant.value(abi).into())
}

/// An address that is only ever compared.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Sentinel(pub *const ());

// SAFETY: nothing is read or written through it.
unsafe impl Sync for Sentinel {}

impl Sentinel {
    /// For a binding that lacks this one. No argument has that address.
    pub const NONE: Self = Self(std::ptr::without_provenance(usize::MAX));

    #[inline]
    pub(super) fn is(self, address: usize) -> bool {
        self.0.addr() == address
    }

    /// The same, in any object's copy of the variable.
    pub(super) fn is_or_is_copied_at(self, address: usize, copies: &Lookup) -> bool {
        self.is(address) || copies.original(address).is_some_and(|original| self.is(original))
    }
}

/// A common block or a module variable of `BYTES` bytes. A program usually has its own copy, to
/// which the loader then binds the exported name.
#[repr(transparent)]
pub struct Variable<const BYTES: usize>(UnsafeCell<[u8; BYTES]>);

// SAFETY: Weft takes only its address.
unsafe impl<const BYTES: usize> Sync for Variable<BYTES> {}

impl<const BYTES: usize> Variable<BYTES> {
    pub const fn zeroed() -> Self {
        Self(UnsafeCell::new([0; BYTES]))
    }

    /// The member at this offset.
    pub const fn at(&'static self, offset: usize) -> Sentinel {
        assert!(offset < BYTES);
        Sentinel(self.0.get().wrapping_byte_add(offset).cast())
    }
}

/// Exports variables, each given as `RUST_NAME = "symbol", size in bytes;`, and lists them in
/// `SYMBOLS`.
#[macro_export]
macro_rules! export_fortran_variables {
    ($($name:ident = $symbol:literal, $bytes:expr;)*) => {
        $(
            #[unsafe(export_name = $symbol)]
            static $name: $crate::fortran::Variable<{ $bytes }> =
                $crate::fortran::Variable::zeroed();
        )*
        const SYMBOLS: &[$crate::fortran::Symbol] =
            &[$($crate::fortran::Symbol { name: $symbol, original: $name.at(0), len: $bytes }),*];
    };
}
