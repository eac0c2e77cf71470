//! A datatype's name and attributes, and the calls that copy and delete them.

use std::sync::{Arc, Mutex};

use weft_core::datatype::{Constructor, Predefined};
use weft_core::info::Attributes;

use super::unnamed::is_unnamed;
pub use crate::api::attribute::keyval::Key;
use crate::api::attribute::keyval::{self, Cache};
use crate::handle::{attach, attachment};
use crate::prelude::*;

pointer_param!(TypeCopyFunction, "MPI_Type_copy_attr_function *{}");
pointer_param!(TypeDeleteFunction, "MPI_Type_delete_attr_function *{}");

/// What belongs to a handle and not to its type. Most handles never get one.
#[derive(Default)]
struct Notes {
    name: Mutex<Option<Vec<u8>>>,
    attributes: Attributes,
}

impl Notes {
    fn find(id: Id<Datatype>) -> Option<Arc<Self>> {
        attachment(id.code())?.downcast().ok()
    }

    fn of(id: Id<Datatype>) -> Arc<Self> {
        static MAKING: Mutex<()> = Mutex::new(());
        let _alone = MAKING.lock().unwrap();
        Self::find(id).unwrap_or_else(|| {
            let notes = Arc::<Self>::default();
            attach(id.code(), notes.clone());
            notes
        })
    }

    fn cache(&self, id: Id<Datatype>) -> Cache<'_, Datatype> {
        Cache::new(id, &self.attributes)
    }
}

pub fn MPI_Type_dup(oldtype: Ref<Datatype>, newtype: Out<Datatype>) -> Result<()> {
    let new = Id::register(Datatype::new(Constructor::Dup { old: (*oldtype).clone() })?)?;
    if let Some(notes) = Notes::find(oldtype.id())
        && let Err(error) = notes.cache(oldtype.id()).copy_to(&Notes::of(new).cache(new))
    {
        new.release();
        newtype.set(Id::NULL)?;
        return Err(error);
    }
    newtype.set(new)
}

pub fn MPI_Type_free(datatype: InOut<Datatype>) -> Result<()> {
    let object = datatype.freeable()?;
    if is_unnamed(&object) {
        return Err(datatype.get().invalid("which is predefined and cannot be freed"));
    }
    if let Some(notes) = Notes::find(object.id()) {
        notes.cache(object.id()).clear()?;
    }
    datatype.free().map(drop)
}

pub fn MPI_Type_set_name(datatype: Ref<Datatype>, type_name: Text) -> Result<()> {
    let name = type_name.bytes()?.trim_ascii_end().to_vec();
    *Notes::of(datatype.id()).name.lock().unwrap() = Some(name);
    Ok(())
}

pub fn MPI_Type_get_name(
    datatype: Option<Ref<Datatype>>,
    type_name: OutText,
    resultlen: Out<Int>,
) -> Result<()> {
    let given =
        datatype.and_then(|datatype| Notes::find(datatype.id())?.name.lock().unwrap().clone());
    let default = datatype
        .map_or("MPI_DATATYPE_NULL", |datatype| datatype.named().map_or("", Predefined::name));
    resultlen
        .set(type_name.set(given.as_deref().unwrap_or(default.as_bytes()), MPI_MAX_OBJECT_NAME)?)
}

pub fn MPI_Type_create_keyval(
    type_copy_attr_fn: TypeCopyFunction,
    type_delete_attr_fn: TypeDeleteFunction,
    type_keyval: Out<Key>,
    extra_state: Pointer,
) -> Result<()> {
    let (copy, delete) = (type_copy_attr_fn.address, type_delete_attr_fn.address);
    keyval::create::<Datatype>(copy, delete, extra_state, type_keyval)
}

pub fn MPI_Type_free_keyval(type_keyval: InOut<Key>) -> Result<()> {
    keyval::free::<Datatype>(type_keyval)
}

pub fn MPI_Type_set_attr(
    datatype: Ref<Datatype>,
    type_keyval: Handle<Key>,
    attribute_val: Pointer,
) -> Result<()> {
    Notes::of(datatype.id()).cache(datatype.id()).set(type_keyval, attribute_val)
}

pub fn MPI_Type_get_attr(
    datatype: Ref<Datatype>,
    type_keyval: Handle<Key>,
    attribute_val: OutPointer,
    flag: Out<bool>,
) -> Result<()> {
    Notes::of(datatype.id()).cache(datatype.id()).get(type_keyval, attribute_val, flag)
}

pub fn MPI_Type_delete_attr(datatype: Ref<Datatype>, type_keyval: Handle<Key>) -> Result<()> {
    Notes::of(datatype.id()).cache(datatype.id()).delete(type_keyval)
}
