//! Lowering the MSS that a TCP connection announces, as routers do in front of a narrow link.

use super::{
    checksum,
    layout::{self, Layout, TCP_FLAGS, Transport},
};

const SYN: u8 = 0x02;
const TCP_HEADER_LEN: usize = 20;
const OPTION_END: u8 = 0;
const OPTION_NOP: u8 = 1;
const OPTION_MSS: u8 = 2;
/// MD5 and TCP-AO, which any change would break.
const SIGNATURES: [u8; 2] = [19, 29];

/// A copy of `frame` that announces segments for `mtu`, if it is a SYN that announces larger ones.
/// Unless the frame `has_checksum`, its field holds only the pseudo-header's sum and stays as it is.
#[doc(hidden)] // no part of the API
pub fn clamp_mss(frame: &[u8], mtu: u16, has_checksum: bool) -> Option<Vec<u8>> {
    let layout = Layout::new(frame, Transport::Tcp)?;
    let is_later_fragment = !layout.is_ipv6 && layout::word(frame, layout.ip_at + 6) & 0x1fff != 0;
    if frame[layout.transport_at + TCP_FLAGS] & SYN == 0 || is_later_fragment {
        return None;
    }
    let (mut at, mut mss_at) = (layout.transport_at + TCP_HEADER_LEN, None);
    while let Some(options) = frame.get(at..layout.payload_at) {
        at += match *options {
            [] | [OPTION_END, ..] => break,
            [OPTION_NOP, ..] => 1,
            [OPTION_MSS, 4, _, _, ..] => {
                mss_at = Some(at + 2);
                4
            }
            [kind, len @ (2..), ..] if !SIGNATURES.contains(&kind) => len.into(),
            _ => return None,
        };
    }
    let most = mtu.checked_sub(if layout.is_ipv6 { 60 } else { 40 })?;
    let mss_at = mss_at.filter(|&at| layout::word(frame, at) > most)?;
    let mut clamped = frame.to_vec();
    layout::set_word(&mut clamped, mss_at, most);
    if has_checksum {
        let [old, new] =
            [frame, &clamped].map(|it| checksum::sum(&it[layout.transport_at..layout.payload_at]));
        let sum = checksum::add([!layout::word(frame, layout.checksum_at()), !old, new]);
        layout::set_word(&mut clamped, layout.checksum_at(), !sum);
    }
    Some(clamped)
}
