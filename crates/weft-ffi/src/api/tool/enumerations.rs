//! Enumerations. No variable of Weft's has named values, so no `MPI_T_enum` is valid.

use super::conventions::{ToolResult, object};
use crate::prelude::*;

pub enum Enumeration {}

handle_kind!(Enumeration, ToolEnum);

pub fn MPI_T_enum_get_info(
    enumtype: Handle<Enumeration>,
    _num: Option<Out<Int>>,
    _name: OutText,
    _name_len: Option<InOut<Int>>,
) -> ToolResult {
    object(enumtype).map(drop)
}

pub fn MPI_T_enum_get_item(
    enumtype: Handle<Enumeration>,
    _index: Int,
    _value: Option<Out<Int>>,
    _name: OutText,
    _name_len: Option<InOut<Int>>,
) -> ToolResult {
    object(enumtype).map(drop)
}
