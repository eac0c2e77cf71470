//! Making info objects, and reading and changing their entries.

use crate::abi::Family;
use crate::prelude::*;

/// Some ABIs count the terminator in `MPI_MAX_INFO_KEY` and some do not. This suits both.
const fn longest_key(abi: Abi) -> usize {
    match abi.family() {
        Family::Standard | Family::Mpich => 255,
        Family::OpenMpi => MPI_MAX_INFO_KEY.value(abi) as usize - 1,
    }
}

/// The keys that a caller can know of. Some of the standard's own are too long for Open MPI.
fn keys(info: &weft_core::info::Info, abi: Abi) -> impl Iterator<Item = &[u8]> {
    info.iter().map(|(key, _)| key).filter(move |key| key.len() <= longest_key(abi))
}

fn checked(key: &Text) -> Result<&[u8]> {
    if key.address.is_null() {
        return Err(error!(InfoKey, "key is a null pointer"));
    }
    let (bytes, longest) = (key.bytes()?, longest_key(key.arg.abi));
    match bytes.len() {
        len if (1..=longest).contains(&len) => Ok(bytes),
        len => Err(error!(InfoKey, "key has {len} characters, but must have 1 to {longest}")),
    }
}

/// Sets `flag`, and passes the value to `found` if there is one.
fn read(
    info: &Info,
    key: Text,
    flag: Out<bool>,
    found: impl FnOnce(&[u8]) -> Result<()>,
) -> Result<()> {
    flag.set(info.lock().get_bytes(checked(&key)?).map(found).transpose()?.is_some())
}

pub fn MPI_Info_create(info: Out<Info>) -> Result<()> {
    info.set(Info::default())
}

pub fn MPI_Info_dup(info: Ref<Info>, newinfo: Out<Info>) -> Result<()> {
    let copy = info.lock().clone();
    newinfo.set(Info::from(copy))
}

pub fn MPI_Info_free(info: InOut<Info>) -> Result<()> {
    info.free().map(drop)
}

pub fn MPI_Info_set(info: Ref<Info>, key: Text, value: Text) -> Result<()> {
    set_value(&info, key, value.bytes().map_err(|_| error!(InfoValue, "value is a null pointer"))?)
}

pub fn set_value(info: &Info, key: Text, value: &[u8]) -> Result<()> {
    let (len, limit) = (value.len(), MPI_MAX_INFO_VAL.value(key.arg.abi) as usize);
    let key = checked(&key)?;
    if len > limit {
        return Err(error!(InfoValue, "value has {len} characters, but the most is {limit}"));
    }
    info.lock().set(key, value);
    Ok(())
}

pub fn MPI_Info_delete(info: Ref<Info>, key: Text) -> Result<()> {
    info.lock().delete(checked(&key)?)
}

pub fn MPI_Info_get_string(
    info: Ref<Info>,
    key: Text,
    buflen: InOut<Int>,
    value: OutText,
    flag: Out<bool>,
) -> Result<()> {
    read(&info, key, flag, |found| value.set_sized(found, &buflen))
}

pub fn MPI_Info_get(
    info: Ref<Info>,
    key: Text,
    valuelen: Int,
    value: OutText,
    flag: Out<bool>,
) -> Result<()> {
    let capacity = valuelen.non_negative(ErrorClass::Arg)? + 1;
    read(&info, key, flag, |found| value.set_within(found, capacity).map(drop))
}

pub fn MPI_Info_get_valuelen(
    info: Ref<Info>,
    key: Text,
    valuelen: Out<Int>,
    flag: Out<bool>,
) -> Result<()> {
    read(&info, key, flag, |found| valuelen.set(found.len()))
}

pub fn MPI_Info_get_nkeys(info: Ref<Info>, nkeys: Out<Int>) -> Result<()> {
    nkeys.set(keys(&info.lock(), nkeys.arg.abi).count())
}

pub fn MPI_Info_get_nthkey(info: Ref<Info>, n: Int, key: OutText) -> Result<()> {
    let (info, abi) = (info.lock(), key.arg.abi);
    let index = n.below(keys(&info, abi).count(), ErrorClass::Arg)?;
    key.set_within(keys(&info, abi).nth(index).unwrap_or_default(), longest_key(abi) + 1).map(drop)
}
