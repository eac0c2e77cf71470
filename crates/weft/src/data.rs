//! The types that can be sent.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::RwLock;

use weft_core::datatype::{Constructor, Datatype, Predefined};

/// A type that can be sent, received and stored: a number, or an array or struct of such types.
///
/// ```
/// #[derive(Clone, Copy, weft::Data)]
/// struct Particle {
///     position: [f64; 3],
///     charge: i8,
/// }
/// ```
///
/// Another rank can send any bytes, so every pattern of them must be a value. That rules out `bool`,
/// `char`, enums and references:
///
/// ```compile_fail,E0277
/// #[derive(Clone, Copy, weft::Data)]
/// struct Named {
///     name: &'static str,
/// }
/// ```
///
/// ```compile_fail
/// #[derive(Clone, Copy, weft::Data)]
/// enum Colour {
///     Red,
///     Green,
/// }
/// ```
///
/// # Safety
/// Any bytes must be a value of the type, and its layout must describe nothing outside it. The derive
/// guarantees both.
pub unsafe trait Data: Copy + Send + Sync + 'static {
    /// Where the type's numbers are.
    fn layout() -> Layout;
}

/// The MPI datatype of a type that is [`Data`].
#[derive(Clone, Copy, Debug)]
pub struct Layout(pub(crate) &'static Datatype);

impl Layout {
    /// The layout of `T`, whose `fields` each have an offset in bytes, a number of elements and
    /// their layout. It is built once, and cached.
    ///
    /// # Safety
    /// The fields must be those of `T`.
    pub unsafe fn of<T: 'static>(fields: impl FnOnce() -> Vec<(usize, usize, Layout)>) -> Self {
        static KNOWN: RwLock<BTreeMap<TypeId, Layout>> = RwLock::new(BTreeMap::new());
        if let Some(&layout) = KNOWN.read().unwrap().get(&TypeId::of::<T>()) {
            return layout;
        }
        let fields = fields();
        let structure = Constructor::Struct {
            displacements: fields.iter().map(|&(offset, ..)| offset as isize).collect(),
            lengths: fields.iter().map(|&(_, len, _)| len).collect(),
            types: fields.iter().map(|(.., layout)| layout.0.clone()).collect(),
        };
        let extent = size_of::<T>() as isize;
        let datatype = Datatype::new(structure)
            .and_then(|old| Datatype::new(Constructor::Resized { lower_bound: 0, extent, old }))
            .expect("a type that fits in memory has a datatype");
        datatype.commit();
        let mut known = KNOWN.write().unwrap();
        *known.entry(TypeId::of::<T>()).or_insert_with(|| Self(Box::leak(Box::new(datatype))))
    }
}

macro_rules! numbers {
    ($($number:ty = $predefined:ident),*) => {$(
        // SAFETY: any bytes are a number, and the predefined type has the same size.
        unsafe impl Data for $number {
            #[inline]
            fn layout() -> Layout {
                const { assert!(Predefined::$predefined.size() == size_of::<Self>()) };
                Layout(Datatype::predefined(Predefined::$predefined))
            }
        }
    )*};
}

numbers!(
    i8 = Int8,
    i16 = Int16,
    i32 = Int32,
    i64 = Int64,
    i128 = Integer16,
    isize = Long,
    u8 = Uint8,
    u16 = Uint16,
    u32 = Uint32,
    u64 = Uint64,
    usize = UnsignedLong,
    f32 = Float,
    f64 = Double
);

// SAFETY: an array is nothing but its elements.
unsafe impl<T: Data, const N: usize> Data for [T; N] {
    fn layout() -> Layout {
        // SAFETY: the elements follow each other from the start.
        unsafe { Layout::of::<Self>(|| vec![(0, N, T::layout())]) }
    }
}

pub(crate) fn zeroed<T: Data>(len: usize) -> Vec<T> {
    // SAFETY: any bytes are a `T`.
    vec![unsafe { std::mem::zeroed() }; len]
}
