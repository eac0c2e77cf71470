//! Takes a queue pair through its states, on InfiniBand and RoCE.

use super::objects::RawQueuePair;
use crate::error::{Error, Result};
use crate::seam::{AddressAttributes, DatagramBinding, PathAttributes};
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

pub fn address_vector(address: &AddressAttributes) -> ibv_ah_attr {
    let grh = address.grh.map(|(sgid_index, gid)| ibv_global_route {
        dgid: [(gid.to_bits() >> 64) as u64, gid.to_bits() as u64].map(u64::to_be),
        flow_label: 0,
        sgid_index,
        hop_limit: u8::MAX,
        traffic_class: address.traffic_class,
    });
    ibv_ah_attr {
        grh: grh.unwrap_or_default(),
        is_global: grh.is_some().into(),
        dlid: address.remote_lid,
        sl: address.service_level,
        port_num: address.port,
        ..Default::default()
    }
}

/// Repeats a call that looks up a neighbour while it times out.
pub fn resolving<T>(call: impl Fn() -> Result<T>) -> Result<T> {
    let is_final =
        |outcome: &Result<T>| !matches!(outcome, Err(Error { errno: libc::ETIMEDOUT, .. }));
    (1..RESOLVE_TRIES).map(|_| call()).find(is_final).unwrap_or_else(call)
}

/// Takes a datagram queue pair from any state through RESET to RTS.
pub fn start_datagrams(ibv: &Ibv, pair: &RawQueuePair, at: DatagramBinding) -> Result<()> {
    let DatagramBinding { port: port_num, partition_index: pkey_index, q_key: qkey } = at;
    let steps = [
        ("ibv_modify_qp to RESET", IBV_QPS_RESET, 0),
        ("ibv_modify_qp to INIT", IBV_QPS_INIT, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY),
        ("ibv_modify_qp to RTR", IBV_QPS_RTR, 0),
        ("ibv_modify_qp to RTS", IBV_QPS_RTS, IBV_QP_SQ_PSN),
    ];
    let all = ibv_qp_attr { port_num, pkey_index, qkey, ..Default::default() };
    let take =
        |(verb, qp_state, mask)| modify(ibv, verb, pair, ibv_qp_attr { qp_state, ..all }, mask);
    steps.into_iter().try_for_each(take)
}

/// Takes a queue pair from INIT through RTR to RTS.
pub fn make_ready(ibv: &Ibv, pair: &RawQueuePair, path: &PathAttributes) -> Result<()> {
    let ready_to_receive = ibv_qp_attr {
        qp_state: IBV_QPS_RTR,
        ah_attr: address_vector(&path.address),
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
    resolving(|| modify(ibv, "ibv_modify_qp to RTR", pair, ready_to_receive, mask))?;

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
