//! The real binary with real DHCP programs, legacy hosts and the three modes.

mod abuse;
mod guests;
mod leases;
mod legacy;
mod modes;
mod pairs;
mod programs;
mod site;
mod traffic;
mod whole;

use std::{net::Ipv4Addr, time::Duration};

use cll_lab::{
    contains,
    dhcp::{Kind, Message},
    ip,
    lan::{Capture, Host, Process, wait_until},
    mac, packets,
};

use crate::{programs::*, site::*, traffic::*};

const PATIENCE: Duration = Duration::from_secs(20);

/// The number of a host that serves DHCP.
const SERVER: u8 = 1;
const POOL: &str = "192.0.2.128/25";
/// What the DHCP programs give out.
const RANGE: [u8; 2] = [130, 189];

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} not in: {text}");
}
