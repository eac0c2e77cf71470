//! The C interface of libfabric, as of release 1.9. Later releases add fields only at the ends.
//!
//! Most calls are inline functions in C, which go through tables in each object.
#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_void};

use libc::iovec;
use weft_binding::{constants, library, structures};

/// An entry of an object's table.
macro_rules! call {
    (($($argument:ty),*) -> $result:ty) => { Option<unsafe extern "C" fn($($argument),*) -> $result> };
}

type Any = *mut c_void;

library! {
    Functions = "libfabric.so.1" {
        fn fi_version() -> u32;
        fn fi_getinfo(u32, *const c_char, *const c_char, u64, *const fi_info, *mut *mut fi_info) -> c_int;
        fn fi_dupinfo(*const fi_info) -> *mut fi_info;
        fn fi_freeinfo(*mut fi_info);
        fn fi_fabric(*mut fi_fabric_attr, *mut *mut fid_fabric, Any) -> c_int;
        fn fi_strerror(c_int) -> *const c_char;
    }
    optional {}
}

structures! {
    prefix fi_info {
        next: *mut fi_info,
        caps: u64,
        mode: u64,
        addr_format: u32,
        src_addrlen: usize,
        _dest_addrlen: usize,
        src_addr: Any,
        _between: [usize; 2],
        tx_attr: *mut fi_tx_attr,
        rx_attr: *mut fi_rx_attr,
        ep_attr: *mut fi_ep_attr,
        domain_attr: *mut fi_domain_attr,
        fabric_attr: *mut fi_fabric_attr,
    }
    prefix fi_tx_attr {
        _caps: u64,
        mode: u64,
        op_flags: u64,
        _orders: [u64; 2],
        inject_size: usize,
        size: usize,
    }
    prefix fi_rx_attr {
        _caps: u64,
        mode: u64,
        op_flags: u64,
        _between: [u64; 3],
        size: usize,
    }
    prefix fi_ep_attr {
        kind = "type": c_int,
        protocol: u32,
        _protocol_version: u32,
        max_msg_size: usize,
    }
    prefix fi_domain_attr {
        _domain: Any,
        name: *mut c_char,
        threading: c_int,
        _control_progress: c_int,
        data_progress: c_int,
        resource_mgmt: c_int,
        av_type: c_int,
        mr_mode: c_int,
        mr_key_size: usize,
    }
    prefix fi_fabric_attr {
        _fabric: Any,
        name: *mut c_char,
        prov_name: *mut c_char,
    }

    whole fid {
        _class_and_context: [usize; 2],
        ops: *const fi_ops,
    }
    prefix fi_ops {
        _size: usize,
        close: call!((*mut fid) -> c_int),
        bind: call!((*mut fid, *mut fid, u64) -> c_int),
        control: call!((*mut fid, c_int, Any) -> c_int),
    }
    prefix fid_fabric {
        fid: fid,
        ops: *const fi_ops_fabric,
    }
    prefix fi_ops_fabric {
        _size: usize,
        domain: call!((*mut fid_fabric, *mut fi_info, *mut *mut fid_domain, Any) -> c_int),
        _passive_ep: usize,
        eq_open: call!((*mut fid_fabric, *mut fi_eq_attr, *mut *mut fid, Any) -> c_int),
        _wait_open: usize,
        trywait: call!((*mut fid_fabric, *mut *mut fid, c_int) -> c_int),
    }
    prefix fi_eq_attr {
        size: usize,
        _later: [usize; 8],
    }
    prefix fid_domain {
        fid: fid,
        ops: *const fi_ops_domain,
        mr: *const fi_ops_mr,
    }
    prefix fi_ops_domain {
        _size: usize,
        av_open: call!((*mut fid_domain, *mut fi_av_attr, *mut *mut fid_av, Any) -> c_int),
        cq_open: call!((*mut fid_domain, *mut fi_cq_attr, *mut *mut fid_cq, Any) -> c_int),
        endpoint: call!((*mut fid_domain, *mut fi_info, *mut *mut fid_ep, Any) -> c_int),
    }

    prefix fi_ops_mr {
        _before: [usize; 3],
        regattr: call!((*mut fid, *const fi_mr_attr, u64, *mut *mut fid_mr) -> c_int),
    }
    prefix fi_mr_attr {
        mr_iov: *const iovec,
        iov_count: usize,
        access: u64,
        _offset: u64,
        requested_key: u64,
        _between: [usize; 3],
        iface: c_int,
        _padding: c_int,
        cuda = "device.cuda": c_int,
        _later: [usize; 12],
    }
    whole fid_mr {
        fid: fid,
        mem_desc: Any,
        key: u64,
    }

    prefix fi_av_attr {
        kind = "type": c_int,
        _rx_ctx_bits: c_int,
        count: usize,
        _later: [usize; 8],
    }
    prefix fid_av {
        fid: fid,
        ops: *const fi_ops_av,
    }
    prefix fi_ops_av {
        _size: usize,
        insert: call!((*mut fid_av, *const c_void, usize, *mut u64, u64, Any) -> c_int),
    }

    prefix fi_cq_attr {
        size: usize,
        _flags: u64,
        format: c_int,
        wait_obj: c_int,
        _later: [usize; 8],
    }
    prefix fid_cq {
        fid: fid,
        ops: *const fi_ops_cq,
    }
    prefix fi_ops_cq {
        _size: usize,
        read: call!((*mut fid_cq, Any, usize) -> isize),
        _readfrom: usize,
        readerr: call!((*mut fid_cq, *mut fi_cq_err_entry, u64) -> isize),
        _between: [usize; 3],
        strerror: call!((*mut fid_cq, c_int, *const c_void, *mut c_char, usize) -> *const c_char),
    }
    whole fi_cq_data_entry {
        op_context: Any,
        flags: u64,
        len: usize,
        buf: Any,
        _data: u64,
    }
    prefix fi_cq_err_entry {
        op_context: Any,
        flags: u64,
        _between: [u64; 5],
        err: c_int,
        prov_errno: c_int,
        err_data: Any,
        _later: [usize; 8],
    }

    prefix fid_ep {
        fid: fid,
        ops: *const fi_ops_ep,
        cm: *const fi_ops_cm,
        msg: *const fi_ops_msg,
        rma: *const fi_ops_rma,
    }
    prefix fi_ops_ep {
        _before: [usize; 3],
        setopt: call!((*mut fid, c_int, c_int, *const c_void, usize) -> c_int),
    }
    prefix fi_ops_cm {
        _before: [usize; 2],
        getname: call!((*mut fid, Any, *mut usize) -> c_int),
    }
    prefix fi_ops_msg {
        _before: [usize; 3],
        recvmsg: call!((*mut fid_ep, *const fi_msg, u64) -> isize),
        send: call!((*mut fid_ep, *const c_void, usize, Any, u64, Any) -> isize),
        _between: [usize; 2],
        inject: call!((*mut fid_ep, *const c_void, usize, u64) -> isize),
    }
    whole fi_msg {
        msg_iov: *const iovec,
        desc: *mut Any,
        iov_count: usize,
        addr: u64,
        context: Any,
        _data: u64,
    }
    prefix fi_ops_rma {
        _before: [usize; 3],
        readmsg: call!((*mut fid_ep, *const fi_msg_rma, u64) -> isize),
        _between: [usize; 2],
        writemsg: call!((*mut fid_ep, *const fi_msg_rma, u64) -> isize),
    }
    whole fi_rma_iov {
        addr: u64,
        len: usize,
        key: u64,
    }
    whole fi_msg_rma {
        msg_iov: *const iovec,
        desc: *mut Any,
        iov_count: usize,
        addr: u64,
        rma_iov: *const fi_rma_iov,
        rma_iov_count: usize,
        context: Any,
        _data: u64,
    }
}

constants! {
    FI_MSG: u64 = 1 << 1;
    FI_RMA: u64 = 1 << 2;
    FI_READ: u64 = 1 << 8;
    FI_WRITE: u64 = 1 << 9;
    FI_RECV: u64 = 1 << 10;
    FI_SEND: u64 = 1 << 11;
    FI_REMOTE_READ: u64 = 1 << 12;
    FI_REMOTE_WRITE: u64 = 1 << 13;
    FI_MULTI_RECV: u64 = 1 << 16;
    FI_COMPLETION: u64 = 1 << 24;
    FI_DELIVERY_COMPLETE: u64 = 1 << 28;
    FI_HMEM: u64 = 1 << 47;

    FI_CONTEXT2: u64 = 1 << 52;
    FI_ASYNC_IOV: u64 = 1 << 57;
    FI_CONTEXT: u64 = 1 << 59;

    FI_MR_LOCAL: c_int = 1 << 2;
    FI_MR_VIRT_ADDR: c_int = 1 << 4;
    FI_MR_ALLOCATED: c_int = 1 << 5;
    FI_MR_PROV_KEY: c_int = 1 << 6;
    FI_MR_ENDPOINT: c_int = 1 << 9;
    FI_MR_HMEM: c_int = 1 << 10;

    FI_SOCKADDR: u32 = 1;
    FI_SOCKADDR_IN: u32 = 2;
    FI_SOCKADDR_IN6: u32 = 3;
    FI_ADDR_UNSPEC: u64 = u64::MAX;
    FI_ADDR_NOTAVAIL: u64 = u64::MAX;
    FI_KEY_NOTAVAIL: u64 = u64::MAX;

    FI_EP_RDM: c_int = 3;
    FI_THREAD_DOMAIN: c_int = 3;
    FI_PROGRESS_MANUAL: c_int = 2;
    FI_RM_ENABLED: c_int = 2;
    FI_CQ_FORMAT_DATA: c_int = 3;
    FI_WAIT_NONE: c_int = 0;
    FI_WAIT_FD: c_int = 3;
    FI_HMEM_CUDA: c_int = 1;
    FI_GETWAIT: c_int = 5;
    FI_ENABLE: c_int = 6;
    FI_OPT_ENDPOINT: c_int = 0;
    FI_OPT_MIN_MULTI_RECV: c_int = 0;

    FI_EAGAIN: c_int = libc::EAGAIN;
    FI_ENOSYS: c_int = libc::ENOSYS;
    FI_ENODATA: c_int = libc::ENODATA;
    FI_EAVAIL: c_int = 259;
}

/// Calls an entry of an object's table, as the inline function of the same name does.
macro_rules! invoke {
    ($object:expr, $table:ident.$entry:ident($($argument:expr),*)) => {
        match (*(*$object).$table).$entry {
            Some(function) => function($($argument),*) as isize,
            None => -$crate::sys::FI_ENOSYS as isize,
        }
    };
}
pub(crate) use invoke;
