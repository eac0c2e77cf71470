//! Making datatypes (MPI 5.0, sections 5.1.2 to 5.1.9).

use weft_core::datatype::{Constructor, DarrayDimension, Distribution, Order, SubarrayDimension};

use crate::prelude::*;

fn make(newtype: Out<Datatype>, constructor: Constructor<Datatype>) -> Result<()> {
    newtype.set(Datatype::from_call(constructor, newtype.arg.form.is_large())?)
}

fn length<T>(length: Integer<T>) -> Result<usize> {
    length.non_negative(ErrorClass::Arg)
}

fn signed<T>(integer: Integer<T>) -> Result<isize> {
    Ok(integer.value() as isize)
}

fn positive<T>(integer: Integer<T>) -> Result<usize> {
    match integer.value() {
        value @ 1.. => Ok(value as usize),
        _ => Err(integer.invalid(ErrorClass::Arg, "which is not positive")),
    }
}

fn storage_order(order: Int) -> Result<Order> {
    order.choose(ErrorClass::Arg, &[(MPI_ORDER_C, Order::C), (MPI_ORDER_FORTRAN, Order::Fortran)])
}

pub fn MPI_Type_contiguous(
    count: Count,
    oldtype: Ref<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    make(newtype, Constructor::Contiguous { count: count.count()?, old: (*oldtype).clone() })
}

pub fn MPI_Type_vector(
    count: Count,
    blocklength: Count,
    stride: Count,
    oldtype: Ref<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let (count, length, stride) = (count.count()?, length(blocklength)?, signed(stride)?);
    make(newtype, Constructor::Vector { count, length, stride, old: (*oldtype).clone() })
}

pub fn MPI_Type_create_hvector(
    count: Count,
    blocklength: Count,
    stride: Extent,
    oldtype: Ref<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let (count, length, stride) = (count.count()?, length(blocklength)?, signed(stride)?);
    make(newtype, Constructor::Hvector { count, length, stride, old: (*oldtype).clone() })
}

pub fn MPI_Type_indexed(
    count: Count,
    array_of_blocklengths: Array<Count>,
    array_of_displacements: Array<Count>,
    oldtype: Ref<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let lengths = array_of_blocklengths.map(count.count()?, length)?;
    let displacements = array_of_displacements.map(lengths.len(), signed)?;
    make(newtype, Constructor::Indexed { lengths, displacements, old: (*oldtype).clone() })
}

pub fn MPI_Type_create_hindexed(
    count: Count,
    array_of_blocklengths: Array<Count>,
    array_of_displacements: Array<Extent>,
    oldtype: Ref<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let lengths = array_of_blocklengths.map(count.count()?, length)?;
    let displacements = array_of_displacements.map(lengths.len(), signed)?;
    make(newtype, Constructor::Hindexed { lengths, displacements, old: (*oldtype).clone() })
}

pub fn MPI_Type_create_indexed_block(
    count: Count,
    blocklength: Count,
    array_of_displacements: Array<Count>,
    oldtype: Ref<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let displacements = array_of_displacements.map(count.count()?, signed)?;
    let (length, old) = (length(blocklength)?, (*oldtype).clone());
    make(newtype, Constructor::IndexedBlock { length, displacements, old })
}

pub fn MPI_Type_create_hindexed_block(
    count: Count,
    blocklength: Count,
    array_of_displacements: Array<Extent>,
    oldtype: Ref<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let displacements = array_of_displacements.map(count.count()?, signed)?;
    let (length, old) = (length(blocklength)?, (*oldtype).clone());
    make(newtype, Constructor::HindexedBlock { length, displacements, old })
}

pub fn MPI_Type_create_struct(
    count: Count,
    array_of_blocklengths: Array<Count>,
    array_of_displacements: Array<Extent>,
    array_of_types: Array<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let lengths = array_of_blocklengths.map(count.count()?, length)?;
    let displacements = array_of_displacements.map(lengths.len(), signed)?;
    let types = array_of_types.map(lengths.len(), |old| Ok((*old.get()?).clone()))?;
    make(newtype, Constructor::Struct { lengths, displacements, types })
}

pub fn MPI_Type_create_subarray(
    ndims: Int,
    array_of_sizes: Array<Count>,
    array_of_subsizes: Array<Count>,
    array_of_starts: Array<Count>,
    order: Int,
    oldtype: Ref<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let dimension = |axis| {
        Ok(SubarrayDimension {
            size: length(array_of_sizes.at(axis)?)?,
            subsize: length(array_of_subsizes.at(axis)?)?,
            start: length(array_of_starts.at(axis)?)?,
        })
    };
    let dimensions = (0..positive(ndims)?).map(dimension).collect::<Result<_>>()?;
    let (order, old) = (storage_order(order)?, (*oldtype).clone());
    make(newtype, Constructor::Subarray { dimensions, order, old })
}

fn distribution(distrib: Int, darg: Int) -> Result<Distribution> {
    let given = (!darg.is(MPI_DISTRIBUTE_DFLT_DARG)).then_some(darg);
    let block = given.map(positive).transpose();
    let choices = [
        (MPI_DISTRIBUTE_BLOCK, block.clone().map(Distribution::Block)),
        (MPI_DISTRIBUTE_CYCLIC, block.map(Distribution::Cyclic)),
        (MPI_DISTRIBUTE_NONE, Ok(Distribution::Whole(given.map(|darg| darg.int())))),
    ];
    distrib.choose(ErrorClass::Arg, &choices)?
}

pub fn MPI_Type_create_darray(
    size: Int,
    rank: Int,
    ndims: Int,
    array_of_gsizes: Array<Count>,
    array_of_distribs: Array<Int>,
    array_of_dargs: Array<Int>,
    array_of_psizes: Array<Int>,
    order: Int,
    oldtype: Ref<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let dimension = |axis| {
        Ok(DarrayDimension {
            size: length(array_of_gsizes.at(axis)?)?,
            distribution: distribution(array_of_distribs.at(axis)?, array_of_dargs.at(axis)?)?,
            processes: positive(array_of_psizes.at(axis)?)?,
        })
    };
    let size = positive(size)?;
    let rank = rank.below(size, ErrorClass::Rank)?;
    let dimensions = (0..positive(ndims)?).map(dimension).collect::<Result<_>>()?;
    let (order, old) = (storage_order(order)?, (*oldtype).clone());
    make(newtype, Constructor::Darray { size, rank, dimensions, order, old })
}

pub fn MPI_Type_create_resized(
    oldtype: Ref<Datatype>,
    lb: Extent,
    extent: Extent,
    newtype: Out<Datatype>,
) -> Result<()> {
    let (lower_bound, extent) = (signed(lb)?, signed(extent)?);
    make(newtype, Constructor::Resized { lower_bound, extent, old: (*oldtype).clone() })
}

pub fn MPI_Type_commit(datatype: InOut<Datatype>) -> Result<()> {
    datatype.object()?.commit();
    Ok(())
}
