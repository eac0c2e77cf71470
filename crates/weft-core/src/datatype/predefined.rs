//! The named datatypes of MPI 5.0 and how the machine represents each.

use std::ffi::{c_char, c_long};

/// How the bits of one number are to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Signed,
    Unsigned,
    /// IEEE 754 binary16, binary32, binary64 or binary128, by size.
    Ieee,
    /// The 80 bits of an x87 register, padded to 16 bytes.
    X87,
    /// The upper half of a binary32.
    Bfloat,
}

/// The groups of types that decide which operations apply (MPI 5.0, section 6.9.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Integer(Format),
    Real(Format),
    /// Two reals, each of half the size.
    Complex(Format),
    Logical,
    Byte,
    /// Data on which nothing can be computed.
    Opaque,
    /// A value and an index, laid out as a C struct.
    Pair(Predefined, Predefined),
}

const SIGNED: Class = Class::Integer(Format::Signed);
const UNSIGNED: Class = Class::Integer(Format::Unsigned);
const REAL: Class = Class::Real(Format::Ieee);
const COMPLEX: Class = Class::Complex(Format::Ieee);
/// The standard allows no arithmetic on characters, but programs rely on it and other MPIs agree.
const CHAR: Class = if c_char::MIN == 0 { UNSIGNED } else { SIGNED };
const LONG: usize = size_of::<c_long>();
const LONG_DOUBLE: Format = if cfg!(target_arch = "x86_64") { Format::X87 } else { Format::Ieee };

macro_rules! predefined {
    (
        scalars { $($scalar:ident $name:literal $class:expr, $size:expr, $external:literal;)* }
        pairs { $($pair:ident $pair_name:literal $value:ident, $index:ident;)* }
    ) => {
        /// A named datatype. `Predefined::ALL[p as usize] == p`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Predefined {
            $($scalar,)*
            $($pair,)*
        }

        impl Predefined {
            pub const ALL: &[Predefined] = &[$(Self::$scalar,)* $(Self::$pair,)*];

            /// The constant's name in C.
            pub const fn name(self) -> &'static str {
                // The vendors' additions to the standard's types.
                match self {
                    Self::CFloat16 => return "MPIX_C_FLOAT16",
                    Self::Bfloat16 => return "MPIX_BFLOAT16",
                    _ => {}
                }
                match self {
                    $(Self::$scalar => concat!("MPI_", $name),)*
                    $(Self::$pair => concat!("MPI_", $pair_name),)*
                }
            }

            pub const fn class(self) -> Class {
                match self {
                    $(Self::$scalar => $class,)*
                    $(Self::$pair => Class::Pair(Self::$value, Self::$index),)*
                }
            }

            /// Bytes of data, without a pair's padding.
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$scalar => $size,)*
                    $(Self::$pair => Self::$value.size() + Self::$index.size(),)*
                }
            }

            /// Bytes in the external32 representation (MPI 5.0, section 14.5.2).
            pub const fn external_size(self) -> usize {
                match self {
                    $(Self::$scalar => $external,)*
                    $(Self::$pair => Self::$value.external_size() + Self::$index.external_size(),)*
                }
            }
        }
    };
}

predefined! {
    scalars {
        Byte "BYTE" Class::Byte, 1, 1;
        Packed "PACKED" Class::Opaque, 1, 1;
        Char "CHAR" CHAR, 1, 1;
        SignedChar "SIGNED_CHAR" SIGNED, 1, 1;
        UnsignedChar "UNSIGNED_CHAR" UNSIGNED, 1, 1;
        Wchar "WCHAR" Class::Opaque, 4, 2;
        Short "SHORT" SIGNED, 2, 2;
        UnsignedShort "UNSIGNED_SHORT" UNSIGNED, 2, 2;
        Int "INT" SIGNED, 4, 4;
        Unsigned "UNSIGNED" UNSIGNED, 4, 4;
        Long "LONG" SIGNED, LONG, 4;
        UnsignedLong "UNSIGNED_LONG" UNSIGNED, LONG, 4;
        LongLong "LONG_LONG_INT" SIGNED, 8, 8;
        UnsignedLongLong "UNSIGNED_LONG_LONG" UNSIGNED, 8, 8;
        Int8 "INT8_T" SIGNED, 1, 1;
        Int16 "INT16_T" SIGNED, 2, 2;
        Int32 "INT32_T" SIGNED, 4, 4;
        Int64 "INT64_T" SIGNED, 8, 8;
        Uint8 "UINT8_T" UNSIGNED, 1, 1;
        Uint16 "UINT16_T" UNSIGNED, 2, 2;
        Uint32 "UINT32_T" UNSIGNED, 4, 4;
        Uint64 "UINT64_T" UNSIGNED, 8, 8;
        Aint "AINT" SIGNED, size_of::<isize>(), 8;
        Count "COUNT" SIGNED, 8, 8;
        Offset "OFFSET" SIGNED, 8, 8;
        Float "FLOAT" REAL, 4, 4;
        Double "DOUBLE" REAL, 8, 8;
        LongDouble "LONG_DOUBLE" Class::Real(LONG_DOUBLE), 16, 16;
        CBool "C_BOOL" Class::Logical, 1, 1;
        CFloatComplex "C_COMPLEX" COMPLEX, 8, 8;
        CDoubleComplex "C_DOUBLE_COMPLEX" COMPLEX, 16, 16;
        CLongDoubleComplex "C_LONG_DOUBLE_COMPLEX" Class::Complex(LONG_DOUBLE), 32, 32;
        CxxBool "CXX_BOOL" Class::Logical, 1, 1;
        CxxFloatComplex "CXX_FLOAT_COMPLEX" COMPLEX, 8, 8;
        CxxDoubleComplex "CXX_DOUBLE_COMPLEX" COMPLEX, 16, 16;
        CxxLongDoubleComplex "CXX_LONG_DOUBLE_COMPLEX" Class::Complex(LONG_DOUBLE), 32, 32;
        Character "CHARACTER" CHAR, 1, 1;
        Logical "LOGICAL" Class::Logical, 4, 4;
        Integer "INTEGER" SIGNED, 4, 4;
        Real "REAL" REAL, 4, 4;
        DoublePrecision "DOUBLE_PRECISION" REAL, 8, 8;
        Complex "COMPLEX" COMPLEX, 8, 8;
        DoubleComplex "DOUBLE_COMPLEX" COMPLEX, 16, 16;
        Logical1 "LOGICAL1" Class::Logical, 1, 1;
        Logical2 "LOGICAL2" Class::Logical, 2, 2;
        Logical4 "LOGICAL4" Class::Logical, 4, 4;
        Logical8 "LOGICAL8" Class::Logical, 8, 8;
        Logical16 "LOGICAL16" Class::Logical, 16, 16;
        Integer1 "INTEGER1" SIGNED, 1, 1;
        Integer2 "INTEGER2" SIGNED, 2, 2;
        Integer4 "INTEGER4" SIGNED, 4, 4;
        Integer8 "INTEGER8" SIGNED, 8, 8;
        Integer16 "INTEGER16" SIGNED, 16, 16;
        Real2 "REAL2" REAL, 2, 2;
        Real4 "REAL4" REAL, 4, 4;
        Real8 "REAL8" REAL, 8, 8;
        Real16 "REAL16" REAL, 16, 16;
        Complex4 "COMPLEX4" COMPLEX, 4, 4;
        Complex8 "COMPLEX8" COMPLEX, 8, 8;
        Complex16 "COMPLEX16" COMPLEX, 16, 16;
        Complex32 "COMPLEX32" COMPLEX, 32, 32;
        CFloat16 "C_FLOAT16" REAL, 2, 2;
        Bfloat16 "BFLOAT16" Class::Real(Format::Bfloat), 2, 2;
    }
    pairs {
        FloatInt "FLOAT_INT" Float, Int;
        DoubleInt "DOUBLE_INT" Double, Int;
        LongInt "LONG_INT" Long, Int;
        TwoInt "2INT" Int, Int;
        ShortInt "SHORT_INT" Short, Int;
        LongDoubleInt "LONG_DOUBLE_INT" LongDouble, Int;
        TwoReal "2REAL" Real, Real;
        TwoDoublePrecision "2DOUBLE_PRECISION" DoublePrecision, DoublePrecision;
        TwoInteger "2INTEGER" Integer, Integer;
    }
}

impl Predefined {
    /// The alignment that a C compiler gives the type inside a struct.
    pub const fn alignment(self) -> usize {
        match self.class() {
            Class::Complex(_) => self.size() / 2,
            Class::Pair(value, index) if value.size() > index.size() => value.size(),
            Class::Pair(_, index) => index.size(),
            _ => self.size(),
        }
    }
}

/// The unit on which a built-in operation works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Named(Predefined),
    /// A pair from `MPI_Type_get_value_index` that has no name.
    Pair {
        value: Predefined,
        index: Predefined,
    },
}

impl Element {
    /// Packed bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Named(named) => named.size(),
            Self::Pair { value, index } => value.size() + index.size(),
        }
    }

    pub const fn class(self) -> Class {
        match self {
            Self::Named(named) => named.class(),
            Self::Pair { value, index } => Class::Pair(value, index),
        }
    }
}

impl std::fmt::Display for Element {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Named(named) => formatter.write_str(named.name()),
            Self::Pair { value, index } => {
                write!(formatter, "the pair of {} and {}", value.name(), index.name())
            }
        }
    }
}
