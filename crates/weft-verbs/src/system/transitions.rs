//! Takes a queue pair through its states, on InfiniBand and RoCE.

use super::objects::RawQueuePair;
use crate::error::{Error, Result};
use crate::seam::PathAttributes;
use crate::sys::ibv::*;

/// With 7, the largest count, rxe never gives up.
pub const RETRIES: u8 = 6;
/// A shared receive queue may run dry, so a sender waits 0.64 ms and tries again, without limit.
const RNR_TIMER: u8 = 12;
pub const RNR_RETRY_FOR_EVER: u8 = 7;

/// ARP can time out merely because many ranks ask at once.
const RESOLVE_TRIES: usize = 3;

pub fn modify(
    ibv: &Ibv,
    verb: &'static str,
    pair: &RawQueuePair,
    mut to: ibv_qp_attr,
    mask: i32,
) -> Result<()> {
    // SAFETY: the queue pair is alive.
    Error::check(verb, unsafe { (ibv.ibv_modify_qp)(pair.raw, &mut to, IBV_QP_STATE | mask) })
}

/// Takes a queue pair from INIT through RTR to RTS.
pub fn make_ready(ibv: &Ibv, pair: &RawQueuePair, path: &PathAttributes) -> Result<()> {
    let grh = path.grh.map(|(sgid_index, gid)| ibv_global_route {
        dgid: [(gid.to_bits() >> 64) as u64, gid.to_bits() as u64].map(u64::to_be),
        flow_label: 0,
        sgid_index,
        hop_limit: u8::MAX,
        traffic_class: path.traffic_class,
    });
    let ready_to_receive = ibv_qp_attr {
        qp_state: IBV_QPS_RTR,
        ah_attr: ibv_ah_attr {
            grh: grh.unwrap_or_default(),
            is_global: grh.is_some().into(),
            dlid: path.remote_lid,
            sl: path.service_level,
            port_num: path.port,
            ..Default::default()
        },
        path_mtu: (path.mtu / 128).trailing_zeros(),
        dest_qp_num: path.remote_number,
        rq_psn: path.receive_psn,
        max_dest_rd_atomic: path.depths.incoming,
        min_rnr_timer: RNR_TIMER,
        ..Default::default()
    };
    let mask = IBV_QP_AV
        | IBV_QP_PATH_MTU
        | IBV_QP_DEST_QPN
        | IBV_QP_RQ_PSN
        | IBV_QP_MAX_DEST_RD_ATOMIC
        | IBV_QP_MIN_RNR_TIMER;
    let resolve = || modify(ibv, "ibv_modify_qp to RTR", pair, ready_to_receive, mask);
    let is_final =
        |outcome: &Result<()>| !outcome.is_err_and(|error| error.errno == libc::ETIMEDOUT);
    (1..RESOLVE_TRIES).map(|_| resolve()).find(is_final).unwrap_or_else(resolve)?;

    let ready_to_send = ibv_qp_attr {
        qp_state: IBV_QPS_RTS,
        sq_psn: path.send_psn,
        timeout: path.ack_timeout,
        retry_cnt: RETRIES,
        rnr_retry: RNR_RETRY_FOR_EVER,
        max_rd_atomic: path.depths.outgoing,
        ..Default::default()
    };
    let mask = IBV_QP_SQ_PSN
        | IBV_QP_TIMEOUT
        | IBV_QP_RETRY_CNT
        | IBV_QP_RNR_RETRY
        | IBV_QP_MAX_QP_RD_ATOMIC;
    modify(ibv, "ibv_modify_qp to RTS", pair, ready_to_send, mask)
}
