//! What rtnetlink tells any user of an interface: its DCB settings, and its VLAN's priorities.

use std::collections::BTreeMap;

use netlink_packet_core::{
    DefaultMessage, DefaultNla, Emitable, NLM_F_REQUEST, NetlinkHeader, NetlinkMessage,
    NetlinkPayload, Nla, NlasIterator,
};

use super::gather::Kernel;
use super::{Priorities, Qos, Trust};

// linux/dcbnl.h
const RTM_GETDCB: u16 = 78;
const DCB_CMD_IEEE_GET: u8 = 21;
const DCB_ATTR_IFNAME: u16 = 1;
const DCB_ATTR_IEEE: u16 = 13;
const DCB_ATTR_IEEE_PFC: u16 = 2;
const DCB_ATTR_IEEE_APP_TABLE: u16 = 3;
const DCB_ATTR_IEEE_PEER_PFC: u16 = 5;
const DCB_ATTR_IEEE_APP: u16 = 1;
const APP_SEL_ETHERTYPE: u8 = 1;
const APP_SEL_DGRAM: u8 = 3;
const APP_SEL_ANY: u8 = 4;
const APP_SEL_DSCP: u8 = 5;

// linux/if_link.h
const IFLA_VLAN_EGRESS_QOS: u16 = 3;
const IFLA_VLAN_QOS_MAPPING: u16 = 1;

const ROCE_V1_ETHERTYPE: u16 = 0x8915;
const ROCE_V2_UDP_PORT: u16 = 4791;

/// `None` if the driver has no DCB, as that of a virtual function has not.
pub fn dcb(kernel: &impl Kernel, interface: &str, is_roce_v1: bool) -> Option<Qos> {
    let header = [0, DCB_CMD_IEEE_GET, 0, 0];
    let reply = ask(kernel, RTM_GETDCB, &header, DCB_ATTR_IFNAME, interface)?;
    // `pfc_en` is the second byte of `struct ieee_pfc`.
    let pfc = |kind| Some(Priorities(*find(&reply, &[DCB_ATTR_IEEE, kind]).first()?.get(1)?));
    let mut qos = Qos {
        pfc: pfc(DCB_ATTR_IEEE_PFC),
        // A driver gives zeros if the switch has announced nothing.
        switch_pfc: pfc(DCB_ATTR_IEEE_PEER_PFC).filter(|its| !its.is_empty()),
        ..Qos::default()
    };
    for entry in find(&reply, &[DCB_ATTR_IEEE, DCB_ATTR_IEEE_APP_TABLE, DCB_ATTR_IEEE_APP]) {
        let &[selector, priority @ 0..8, a, b] = entry else { continue };
        match (selector, u16::from_ne_bytes([a, b]), is_roce_v1) {
            (APP_SEL_DSCP, dscp @ 0..64, _) => _ = qos.dscp.insert(dscp as u8, priority),
            (APP_SEL_ETHERTYPE, ROCE_V1_ETHERTYPE, true)
            | (APP_SEL_DGRAM | APP_SEL_ANY, ROCE_V2_UDP_PORT, false) => {
                qos.roce_priority = Some(priority)
            }
            _ => {}
        }
    }
    // These drivers have no switch for it. They trust DSCP while it has an entry.
    qos.trust = Some(if qos.dscp.is_empty() { Trust::Pcp } else { Trust::Dscp });
    Some(qos)
}

/// `None` if the interface is no VLAN.
pub fn vlan_egress_map(kernel: &impl Kernel, interface: &str) -> Option<BTreeMap<u32, u8>> {
    let header = [0; size_of::<libc::ifinfomsg>()];
    let reply = ask(kernel, libc::RTM_GETLINK, &header, libc::IFLA_IFNAME, interface)?;
    let mapping = |bytes: &[u8]| {
        let &[from, to] = bytes.as_chunks().0 else { return None };
        Some((u32::from_ne_bytes(from), u32::from_ne_bytes(to) as u8))
    };
    let path =
        [libc::IFLA_LINKINFO, libc::IFLA_INFO_DATA, IFLA_VLAN_EGRESS_QOS, IFLA_VLAN_QOS_MAPPING];
    (find(&reply, &[libc::IFLA_LINKINFO, libc::IFLA_INFO_KIND]) == [b"vlan\0"])
        .then(|| find(&reply, &path).into_iter().filter_map(mapping).collect())
}

/// Returns the attributes of the reply, whose header is like that of the request.
fn ask(
    kernel: &impl Kernel,
    kind: u16,
    header: &[u8],
    name_attribute: u16,
    interface: &str,
) -> Option<Vec<u8>> {
    let (mut payload, mut request) = (header.to_vec(), Vec::new());
    DefaultNla::new(name_attribute, format!("{interface}\0").into()).emit(&mut payload).ok()?;
    let payload = NetlinkPayload::InnerMessage(DefaultMessage::new(kind, payload));
    NetlinkMessage::new(NetlinkHeader::new(NLM_F_REQUEST, 1, 0), payload)
        .emit(&mut request)
        .ok()?;
    match NetlinkMessage::<DefaultMessage>::deserialize(kernel.rtnetlink(&request)?).ok()?.payload {
        NetlinkPayload::InnerMessage(reply) => Some(reply.payload().get(header.len()..)?.to_vec()),
        _ => None,
    }
}

/// The values of all attributes at the end of a path through nested ones.
fn find<'a>(attributes: &'a [u8], path: &[u16]) -> Vec<&'a [u8]> {
    let Some((&kind, rest)) = path.split_first() else { return vec![attributes] };
    let all = NlasIterator::new(attributes).into_iter().flatten();
    all.filter(|it| it.kind_bare() == kind).flat_map(|it| find(it.value(), rest)).collect()
}
