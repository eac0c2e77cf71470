//! Predefined datatypes that are asked for by their properties (MPI 5.0, sections 6.9.4 and 19.1.9).

use std::sync::Mutex;

use weft_core::datatype::{Constructor, TypeClass};

use crate::prelude::*;

/// Equal requests must give equal handles, which are never freed.
static HANDLES: Mutex<Vec<(Datatype, Id<Datatype>)>> = Mutex::new(Vec::new());

pub(super) fn is_unnamed(datatype: &Datatype) -> bool {
    datatype.constructor().is_some_and(Constructor::is_predefined)
}

/// A handle for a type that the library returns: its only one if predefined, and else a new one.
pub fn handle_of(datatype: &Datatype) -> Result<Id<Datatype>> {
    if !is_unnamed(datatype) {
        return Id::register(datatype.clone());
    }
    let mut handles = HANDLES.lock().unwrap();
    let known = handles.iter().find(|(known, _)| known.constructor() == datatype.constructor());
    if let Some(&(_, id)) = known {
        return Ok(id);
    }
    let id = Id::register(datatype.clone())?;
    handles.push((datatype.clone(), id));
    Ok(id)
}

fn defined(number: Int) -> Option<i32> {
    (!number.is(MPI_UNDEFINED)).then(|| number.int())
}

pub fn MPI_Type_create_f90_integer(r: Int, newtype: Out<Datatype>) -> Result<()> {
    let range = defined(r).ok_or_else(|| error!(Arg, "r is MPI_UNDEFINED"))?;
    newtype.set(handle_of(&Datatype::new(Constructor::F90Integer { range })?)?)
}

pub fn MPI_Type_create_f90_real(p: Int, r: Int, newtype: Out<Datatype>) -> Result<()> {
    let constructor = Constructor::F90Real { precision: defined(p), range: defined(r) };
    newtype.set(handle_of(&Datatype::new(constructor)?)?)
}

pub fn MPI_Type_create_f90_complex(p: Int, r: Int, newtype: Out<Datatype>) -> Result<()> {
    let constructor = Constructor::F90Complex { precision: defined(p), range: defined(r) };
    newtype.set(handle_of(&Datatype::new(constructor)?)?)
}

pub fn MPI_Type_match_size(typeclass: Int, size: Int, datatype: Out<Datatype>) -> Result<()> {
    let classes = [
        (MPI_TYPECLASS_INTEGER, TypeClass::Integer),
        (MPI_TYPECLASS_REAL, TypeClass::Real),
        (MPI_TYPECLASS_COMPLEX, TypeClass::Complex),
    ];
    let class = typeclass.choose(ErrorClass::Arg, &classes)?;
    let named = class.match_size(size.non_negative(ErrorClass::Arg)?)?;
    datatype.set(Datatype::predefined(named).clone())
}

pub fn MPI_Type_get_value_index(
    value_type: Ref<Datatype>,
    index_type: Ref<Datatype>,
    pair_type: Out<Datatype>,
    abi: Abi,
) -> Result<()> {
    let pair = || Datatype::value_index(value_type.named()?, index_type.named()?);
    // MPICH offers only the named pairs, and mpi4py's build for it cannot handle any other.
    let pair = pair().filter(|pair| abi != Abi::Mpich || !is_unnamed(pair));
    pair_type.set(pair.map_or(Ok(Id::NULL), |pair| handle_of(&pair))?)
}
