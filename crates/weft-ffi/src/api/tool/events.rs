//! Events and their sources (MPI 5.0, section 15.3.8).
//!
//! The standard leaves it to each library which events it raises, and Weft raises none, since each
//! would put a test on the message path. So the counts are zero, and no index or handle is valid.

use super::conventions::*;
use super::enumerations::Enumeration;
use crate::prelude::*;
use crate::word::AsInt;

pointer_param!(Registration, "MPI_T_event_registration {}");
pointer_param!(OutRegistration, "MPI_T_event_registration *{}");
pointer_param!(Instance, "MPI_T_event_instance {}");
pointer_param!(OutOrdering, "MPI_T_source_order *{}");
pointer_param!(EventCallback, "MPI_T_event_cb_function {}");
pointer_param!(FreeCallback, "MPI_T_event_free_cb_function {}");
pointer_param!(DroppedCallback, "MPI_T_event_dropped_cb_function {}");

pub enum CSafety {}
pub type Safety = Integer<CSafety>;

impl CInteger for CSafety {
    type Width = AsInt;
    const SMALL: &'static str = "MPI_T_cb_safety";
    const LARGE: &'static str = Self::SMALL;
}

fn no_such_index() -> ToolResult {
    require_initialized().and(Err(MPI_T_ERR_INVALID_INDEX.into()))
}

fn no_such_handle() -> ToolResult {
    require_initialized().and(Err(MPI_T_ERR_INVALID_HANDLE.into()))
}

pub fn MPI_T_source_get_num(num_sources: Out<Int>) -> ToolResult {
    report_count(num_sources, 0)
}

pub fn MPI_T_event_get_num(num_events: Out<Int>) -> ToolResult {
    report_count(num_events, 0)
}

pub fn MPI_T_event_get_index(name: Text, event_index: Out<Int>) -> ToolResult {
    report_index(event_index, std::iter::empty(), name)
}

pub fn MPI_T_source_get_info(
    _source_index: Int,
    _name: OutText,
    _name_len: Option<InOut<Int>>,
    _desc: OutText,
    _desc_len: Option<InOut<Int>>,
    _ordering: OutOrdering,
    _ticks_per_second: Option<Out<LargeCount>>,
    _max_ticks: Option<Out<LargeCount>>,
    _info: Option<Out<Info>>,
) -> ToolResult {
    no_such_index()
}

pub fn MPI_T_source_get_timestamp(
    _source_index: Int,
    _timestamp: Option<Out<LargeCount>>,
) -> ToolResult {
    no_such_index()
}

pub fn MPI_T_event_get_info(
    _event_index: Int,
    _name: OutText,
    _name_len: Option<InOut<Int>>,
    _verbosity: Option<Out<Int>>,
    _array_of_datatypes: OutArray<Datatype>,
    _array_of_displacements: OutArray<Aint>,
    _num_elements: Option<InOut<Int>>,
    _enumtype: Option<Out<Enumeration>>,
    _info: Option<Out<Info>>,
    _desc: OutText,
    _desc_len: Option<InOut<Int>>,
    _bind: Option<Out<Int>>,
) -> ToolResult {
    no_such_index()
}

pub fn MPI_T_event_handle_alloc(
    _event_index: Int,
    _obj_handle: Pointer,
    _info: Handle<Info>,
    _event_registration: OutRegistration,
) -> ToolResult {
    no_such_index()
}

pub fn MPI_T_event_handle_free(
    _event_registration: Registration,
    _user_data: Pointer,
    _free_cb_function: FreeCallback,
) -> ToolResult {
    no_such_handle()
}

pub fn MPI_T_event_handle_get_info(
    _event_registration: Registration,
    _info_used: Option<Out<Info>>,
) -> ToolResult {
    no_such_handle()
}

pub fn MPI_T_event_handle_set_info(
    _event_registration: Registration,
    _info: Handle<Info>,
) -> ToolResult {
    no_such_handle()
}

pub fn MPI_T_event_register_callback(
    _event_registration: Registration,
    _cb_safety: Safety,
    _info: Handle<Info>,
    _user_data: Pointer,
    _event_cb_function: EventCallback,
) -> ToolResult {
    no_such_handle()
}

pub fn MPI_T_event_callback_get_info(
    _event_registration: Registration,
    _cb_safety: Safety,
    _info_used: Option<Out<Info>>,
) -> ToolResult {
    no_such_handle()
}

pub fn MPI_T_event_callback_set_info(
    _event_registration: Registration,
    _cb_safety: Safety,
    _info: Handle<Info>,
) -> ToolResult {
    no_such_handle()
}

pub fn MPI_T_event_set_dropped_handler(
    _event_registration: Registration,
    _dropped_cb_function: DroppedCallback,
) -> ToolResult {
    no_such_handle()
}

pub fn MPI_T_event_read(
    _event_instance: Instance,
    _element_index: Int,
    _buffer: Pointer,
) -> ToolResult {
    no_such_handle()
}

pub fn MPI_T_event_copy(_event_instance: Instance, _buffer: Pointer) -> ToolResult {
    no_such_handle()
}

pub fn MPI_T_event_get_timestamp(
    _event_instance: Instance,
    _event_timestamp: Option<Out<LargeCount>>,
) -> ToolResult {
    no_such_handle()
}

pub fn MPI_T_event_get_source(
    _event_instance: Instance,
    _source_index: Option<Out<Int>>,
) -> ToolResult {
    no_such_handle()
}
