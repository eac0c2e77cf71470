//! `<rdma/rdma_cma.h>`.

use std::ffi::{c_int, c_uint, c_void};

use weft_binding::{constants, library, structures};

use libc::sockaddr;

use super::ibv::{ibv_context, ibv_qp_attr};

library! {
    Cm = "librdmacm.so.1" {
        fn rdma_create_event_channel() -> *mut rdma_event_channel;
        fn rdma_destroy_event_channel(*mut rdma_event_channel);
        fn rdma_get_cm_event(*mut rdma_event_channel, *mut *mut rdma_cm_event) -> c_int;
        fn rdma_ack_cm_event(*mut rdma_cm_event) -> c_int;
        fn rdma_create_id(*mut rdma_event_channel, *mut *mut rdma_cm_id, *mut c_void, c_uint) -> c_int;
        fn rdma_destroy_id(*mut rdma_cm_id) -> c_int;
        fn rdma_set_option(*mut rdma_cm_id, c_int, c_int, *mut c_void, usize) -> c_int;
        fn rdma_bind_addr(*mut rdma_cm_id, *const sockaddr) -> c_int;
        fn rdma_get_src_port(*mut rdma_cm_id) -> u16;
        fn rdma_listen(*mut rdma_cm_id, c_int) -> c_int;
        fn rdma_resolve_addr(*mut rdma_cm_id, *const sockaddr, *const sockaddr, c_int) -> c_int;
        fn rdma_resolve_route(*mut rdma_cm_id, c_int) -> c_int;
        fn rdma_connect(*mut rdma_cm_id, *mut rdma_conn_param) -> c_int;
        fn rdma_accept(*mut rdma_cm_id, *mut rdma_conn_param) -> c_int;
    }
    optional {
        fn rdma_init_qp_attr(*mut rdma_cm_id, *mut ibv_qp_attr, *mut c_int) -> c_int;
        fn rdma_establish(*mut rdma_cm_id) -> c_int;
    }
}

structures! {
    whole rdma_event_channel {
        fd: c_int,
    }
    prefix rdma_cm_id {
        verbs: *mut ibv_context,
    }
    whole rdma_conn_param {
        private_data: *const c_void,
        private_data_len: u8,
        responder_resources: u8,
        initiator_depth: u8,
        flow_control: u8,
        retry_count: u8,
        rnr_retry_count: u8,
        srq: u8,
        qp_num: u32,
    }
    prefix rdma_cm_event {
        id: *mut rdma_cm_id,
        listen_id: *mut rdma_cm_id,
        event: c_uint,
        status: c_int,
        conn = "param.conn": rdma_conn_param,
    }
}

constants! {
    RDMA_OPTION_ID: c_int = 0;
    RDMA_OPTION_ID_TOS: c_int = 0;
    RDMA_PS_TCP: c_uint = 0x0106;
    RDMA_CM_EVENT_ADDR_RESOLVED: c_uint = 0;
    RDMA_CM_EVENT_ADDR_ERROR: c_uint = 1;
    RDMA_CM_EVENT_ROUTE_RESOLVED: c_uint = 2;
    RDMA_CM_EVENT_ROUTE_ERROR: c_uint = 3;
    RDMA_CM_EVENT_CONNECT_REQUEST: c_uint = 4;
    RDMA_CM_EVENT_CONNECT_RESPONSE: c_uint = 5;
    RDMA_CM_EVENT_CONNECT_ERROR: c_uint = 6;
    RDMA_CM_EVENT_UNREACHABLE: c_uint = 7;
    RDMA_CM_EVENT_REJECTED: c_uint = 8;
    RDMA_CM_EVENT_ESTABLISHED: c_uint = 9;
    RDMA_CM_EVENT_DISCONNECTED: c_uint = 10;
    RDMA_CM_EVENT_DEVICE_REMOVAL: c_uint = 11;
}
