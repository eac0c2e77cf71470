//! Decoding a datatype into its constructor's arguments (MPI 5.0, section 5.1.13).

use weft_core::datatype::{Constructor, Distribution, Order};

use super::unnamed::handle_of;
use crate::prelude::*;

/// The arguments, sorted into the standard's four arrays.
struct Contents {
    combiner: Constant,
    integers: Vec<i64>,
    addresses: Vec<i64>,
    large_counts: Vec<i64>,
    datatypes: Vec<Datatype>,
    /// A large-count constructor's counts and addresses all go in `large_counts`.
    large: bool,
    abi: Abi,
}

fn numbers(counts: impl IntoIterator<Item = usize>) -> impl Iterator<Item = i64> {
    counts.into_iter().map(|count| count as i64)
}

fn signed(displacements: &[isize]) -> impl Iterator<Item = i64> {
    displacements.iter().map(|&displacement| displacement as i64)
}

impl Contents {
    fn of(datatype: &Datatype, abi: Abi) -> Self {
        let mut contents = Self {
            combiner: MPI_COMBINER_NAMED,
            integers: Vec::new(),
            addresses: Vec::new(),
            large_counts: Vec::new(),
            datatypes: Vec::new(),
            large: datatype.has_large_counts(),
            abi,
        };
        if let Some(constructor) = datatype.constructor() {
            contents.datatypes = constructor.old_types().to_vec();
            contents.combiner = contents.sort(constructor);
        }
        contents
    }

    /// For the functions that have no array of large counts.
    fn of_small(datatype: Handle<Datatype>, abi: Abi) -> Result<Self> {
        let object = datatype.get()?;
        if object.has_large_counts() {
            return Err(
                datatype.invalid("which was made with large counts and needs the _c function")
            );
        }
        Ok(Self::of(&object, abi))
    }

    fn counts(&mut self, counts: impl Iterator<Item = i64>) {
        if self.large { &mut self.large_counts } else { &mut self.integers }.extend(counts);
    }

    fn bytes(&mut self, bytes: &[isize]) {
        if self.large { &mut self.large_counts } else { &mut self.addresses }.extend(signed(bytes));
    }

    fn lengths(&mut self, lengths: &[usize]) {
        self.counts(numbers([lengths.len()]).chain(numbers(lengths.iter().copied())));
    }

    /// An `int` argument, for which `None` stands for a constant.
    fn integer_or(&mut self, integer: Option<impl Into<i64>>, constant: Constant) {
        self.integers.push(integer.map_or(constant.value(self.abi).into(), Into::into));
    }

    fn constant(&mut self, constant: Constant) {
        self.integers.push(constant.value(self.abi).into());
    }

    fn order(&mut self, order: Order) {
        self.constant(if order == Order::C { MPI_ORDER_C } else { MPI_ORDER_FORTRAN });
    }

    fn distributions(&mut self, distributions: impl Iterator<Item = Distribution>) {
        let arguments = distributions.map(|distribution| match distribution {
            Distribution::Block(block) => (MPI_DISTRIBUTE_BLOCK, block.map(|block| block as i64)),
            Distribution::Cyclic(block) => (MPI_DISTRIBUTE_CYCLIC, block.map(|block| block as i64)),
            Distribution::Whole(block) => (MPI_DISTRIBUTE_NONE, block.map(i64::from)),
        });
        let (kinds, blocks): (Vec<_>, Vec<_>) = arguments.unzip();
        kinds.into_iter().for_each(|kind| self.constant(kind));
        blocks.into_iter().for_each(|block| self.integer_or(block, MPI_DISTRIBUTE_DFLT_DARG));
    }

    /// Fills the arrays of numbers, and returns the combiner.
    fn sort(&mut self, constructor: &Constructor<Datatype>) -> Constant {
        match *constructor {
            Constructor::Dup { .. } => MPI_COMBINER_DUP,
            Constructor::Contiguous { count, .. } => {
                self.counts(numbers([count]));
                MPI_COMBINER_CONTIGUOUS
            }
            Constructor::Vector { count, length, stride, .. } => {
                self.counts(numbers([count, length]).chain(signed(&[stride])));
                MPI_COMBINER_VECTOR
            }
            Constructor::Hvector { count, length, stride, .. } => {
                self.counts(numbers([count, length]));
                self.bytes(&[stride]);
                MPI_COMBINER_HVECTOR
            }
            Constructor::Indexed { ref lengths, ref displacements, .. } => {
                self.lengths(lengths);
                self.counts(signed(displacements));
                MPI_COMBINER_INDEXED
            }
            Constructor::Hindexed { ref lengths, ref displacements, .. } => {
                self.lengths(lengths);
                self.bytes(displacements);
                MPI_COMBINER_HINDEXED
            }
            Constructor::IndexedBlock { length, ref displacements, .. } => {
                self.counts(numbers([displacements.len(), length]).chain(signed(displacements)));
                MPI_COMBINER_INDEXED_BLOCK
            }
            Constructor::HindexedBlock { length, ref displacements, .. } => {
                self.counts(numbers([displacements.len(), length]));
                self.bytes(displacements);
                MPI_COMBINER_HINDEXED_BLOCK
            }
            Constructor::Struct { ref lengths, ref displacements, .. } => {
                self.lengths(lengths);
                self.bytes(displacements);
                MPI_COMBINER_STRUCT
            }
            Constructor::Subarray { ref dimensions, order, .. } => {
                self.integers.extend(numbers([dimensions.len()]));
                self.counts(numbers(dimensions.iter().map(|dimension| dimension.size)));
                self.counts(numbers(dimensions.iter().map(|dimension| dimension.subsize)));
                self.counts(numbers(dimensions.iter().map(|dimension| dimension.start)));
                self.order(order);
                MPI_COMBINER_SUBARRAY
            }
            Constructor::Darray { size, rank, ref dimensions, order, .. } => {
                self.integers.extend(numbers([size, rank, dimensions.len()]));
                self.counts(numbers(dimensions.iter().map(|dimension| dimension.size)));
                self.distributions(dimensions.iter().map(|dimension| dimension.distribution));
                self.integers
                    .extend(numbers(dimensions.iter().map(|dimension| dimension.processes)));
                self.order(order);
                MPI_COMBINER_DARRAY
            }
            Constructor::Resized { lower_bound, extent, .. } => {
                self.bytes(&[lower_bound, extent]);
                MPI_COMBINER_RESIZED
            }
            Constructor::F90Integer { range } => {
                self.integers.push(range.into());
                MPI_COMBINER_F90_INTEGER
            }
            Constructor::F90Real { precision, range } => {
                [precision, range]
                    .into_iter()
                    .for_each(|each| self.integer_or(each, MPI_UNDEFINED));
                MPI_COMBINER_F90_REAL
            }
            Constructor::F90Complex { precision, range } => {
                [precision, range]
                    .into_iter()
                    .for_each(|each| self.integer_or(each, MPI_UNDEFINED));
                MPI_COMBINER_F90_COMPLEX
            }
            Constructor::ValueIndex { value, index } => {
                self.datatypes
                    .extend([value, index].map(|named| Datatype::predefined(named).clone()));
                MPI_COMBINER_VALUE_INDEX
            }
        }
    }

    /// Checks the room for the three arrays that both forms have, and then fills them.
    fn give<T>(
        self,
        [max_integers, max_addresses, max_datatypes]: [Integer<T>; 3],
        integers: OutArray<Int>,
        addresses: OutArray<Aint>,
        datatypes: OutArray<Datatype>,
    ) -> Result<()> {
        if self.combiner == MPI_COMBINER_NAMED {
            return Err(error!(Type, "datatype is a named type, which has no contents"));
        }
        require_room(max_integers, self.integers.len())?;
        require_room(max_addresses, self.addresses.len())?;
        require_room(max_datatypes, self.datatypes.len())?;
        integers.fill(self.integers)?;
        addresses.fill(self.addresses)?;
        self.datatypes
            .iter()
            .enumerate()
            .try_for_each(|(at, old)| datatypes.set(at, handle_of(old)?))
    }
}

fn require_room<T>(room: Integer<T>, needed: usize) -> Result<()> {
    if room.value() < needed as i64 {
        return Err(room.invalid(ErrorClass::Arg, &format!("but the datatype has {needed}")));
    }
    Ok(())
}

pub fn MPI_Type_get_envelope(
    datatype: Handle<Datatype>,
    num_integers: Out<Int>,
    num_addresses: Out<Int>,
    num_datatypes: Out<Int>,
    combiner: Out<Int>,
    abi: Abi,
) -> Result<()> {
    let contents = Contents::of_small(datatype, abi)?;
    num_integers.set(contents.integers.len())?;
    num_addresses.set(contents.addresses.len())?;
    num_datatypes.set(contents.datatypes.len())?;
    combiner.set(contents.combiner)
}

pub fn MPI_Type_get_envelope_c(
    datatype: Ref<Datatype>,
    num_integers: Out<LargeCount>,
    num_addresses: Out<LargeCount>,
    num_large_counts: Out<LargeCount>,
    num_datatypes: Out<LargeCount>,
    combiner: Out<Int>,
    abi: Abi,
) -> Result<()> {
    let contents = Contents::of(&datatype, abi);
    num_integers.set(contents.integers.len())?;
    num_addresses.set(contents.addresses.len())?;
    num_large_counts.set(contents.large_counts.len())?;
    num_datatypes.set(contents.datatypes.len())?;
    combiner.set(contents.combiner)
}

pub fn MPI_Type_get_contents(
    datatype: Handle<Datatype>,
    max_integers: Int,
    max_addresses: Int,
    max_datatypes: Int,
    array_of_integers: OutArray<Int>,
    array_of_addresses: OutArray<Aint>,
    array_of_datatypes: OutArray<Datatype>,
    abi: Abi,
) -> Result<()> {
    let room = [max_integers, max_addresses, max_datatypes];
    Contents::of_small(datatype, abi)?.give(
        room,
        array_of_integers,
        array_of_addresses,
        array_of_datatypes,
    )
}

pub fn MPI_Type_get_contents_c(
    datatype: Ref<Datatype>,
    max_integers: LargeCount,
    max_addresses: LargeCount,
    max_large_counts: LargeCount,
    max_datatypes: LargeCount,
    array_of_integers: OutArray<Int>,
    array_of_addresses: OutArray<Aint>,
    array_of_large_counts: OutArray<LargeCount>,
    array_of_datatypes: OutArray<Datatype>,
    abi: Abi,
) -> Result<()> {
    let contents = Contents::of(&datatype, abi);
    require_room(max_large_counts, contents.large_counts.len())?;
    array_of_large_counts.fill(contents.large_counts.iter().copied())?;
    let room = [max_integers, max_addresses, max_datatypes];
    contents.give(room, array_of_integers, array_of_addresses, array_of_datatypes)
}
