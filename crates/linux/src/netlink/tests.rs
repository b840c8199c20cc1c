//! Reading what other programs have set up, where possible from a real kernel.

use std::process::Command;

use netlink_packet_core::DefaultNla;
use netlink_packet_route::{
    link::{InfoBridge, InfoData, InfoKind, LinkAttribute, LinkInfo, LinkMessage},
    tc::{TcAttribute, TcFilterBpfOption, TcMessage, TcOption},
};
use netlink_sys::SocketAddr;

use super::*;
use crate::sandbox::Namespace;

/// Runs `script`, in which `$odd` is text in Latin-1, and returns what it printed.
fn sh(namespace: &Namespace, script: &str) -> Vec<u8> {
    let script = format!("PATH=$PATH:/usr/sbin:/sbin; odd=$(printf 'B\\374ro'); {script}");
    let output = namespace.run(|| Command::new("sh").args(["-ec", &script]).output());
    let output = output.unwrap().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// A namespace with `eth0` and `eth1`, on which `script` has run.
fn host(script: &str) -> (Namespace, Netlink) {
    let namespace = Namespace::new().unwrap();
    sh(&namespace, "ip link add eth0 up type veth peer name eth1; ip link set eth1 up");
    sh(&namespace, script);
    let netlink = namespace.netlink().unwrap();
    (namespace, netlink)
}

#[test]
fn a_link_whose_name_or_alias_is_not_utf8_is_listed() {
    let (_namespace, mut netlink) = host(
        "ip link add $odd type bridge
         ip link set eth1 master $odd alias $odd
         ip link property add dev eth1 altname x$odd",
    );
    let (bridge, port) = (netlink.link("B\u{fffd}ro").unwrap(), netlink.link("eth1").unwrap());
    assert!(bridge.is_stacked);
    assert_eq!((port.controller, &*port.alias), (Some(bridge.index), "B\u{fffd}ro"));
    assert!(port.mac.is_some() && port.mtu == 1500);
}

#[test]
fn a_label_that_is_not_utf8_is_put_back_as_it_was() {
    let (namespace, mut netlink) = host(
        "ip address add 192.0.2.1/24 dev eth0 label eth0:$odd
         ip address add 198.51.100.1/24 dev eth1 label eth1:$odd",
    );
    let show = || sh(&namespace, "ip -4 -oneline address show dev eth0");
    let (before, link) = (show(), netlink.link("eth0").unwrap());
    let settings = netlink.settings(&link).unwrap();
    netlink.remove_settings(&link, &settings).unwrap();
    assert_eq!(show(), b"");
    assert!(netlink.restore_settings(&link, &settings).is_empty());
    assert_eq!(show(), before);
}

#[test]
fn an_answer_to_another_request_is_not_decoded() {
    let (namespace, mut netlink) = host("");
    let mut stale = [0; 16];
    let mut header = NetlinkBuffer::new(&mut stale);
    header.set_length(16);
    header.set_message_type(libc::RTM_NEWLINK);
    let mut address = SocketAddr::new(0, 0);
    netlink.socket.get_address(&mut address).unwrap();
    namespace.netlink().unwrap().socket.send_to(&stale, &address, 0).unwrap();
    assert!(netlink.link("eth0").is_ok());
}

/// What [`Answer`] makes of `message`.
fn decoded(message: Message) -> Message {
    let mut message = NetlinkMessage::from(message);
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    assert!(NetlinkMessage::<Message>::deserialize(&bytes).is_err(), "it is not odd enough");
    match NetlinkMessage::deserialize(&bytes).unwrap().payload {
        NetlinkPayload::InnerMessage(Answer(message)) => message,
        _ => panic!("not a message"),
    }
}

#[test]
fn a_link_keeps_its_kind_if_its_details_cannot_be_read() {
    let link = |info: &[LinkInfo]| {
        let mut link = LinkMessage::default();
        link.attributes = vec![LinkAttribute::LinkInfo(info.to_vec())];
        Message::NewLink(link)
    };
    let short = InfoBridge::Other(DefaultNla::new(1, vec![0]));
    let info = [LinkInfo::Kind(InfoKind::Bridge), LinkInfo::Data(InfoData::Bridge(vec![short]))];
    let as_bytes = LinkInfo::Data(InfoData::Other(vec![5, 0, 1, 0, 0, 0, 0, 0]));
    assert_eq!(decoded(link(&info)), link(&[info[0].clone(), as_bytes]));
}

#[test]
fn a_filter_whose_name_is_not_utf8_is_listed() {
    const TCA_BPF_NAME: u16 = 7;
    let name = TcFilterBpfOption::Other(DefaultNla::new(TCA_BPF_NAME, b"B\xfcro.o\0".to_vec()));
    let mut filter = TcMessage::with_index(2);
    filter.attributes =
        vec![TcAttribute::Kind("bpf".into()), TcAttribute::Options(vec![TcOption::Bpf(name)])];
    let found = decoded(Message::NewTrafficFilter(filter.clone()));
    filter.attributes.truncate(1);
    assert_eq!(found, Message::NewTrafficFilter(filter));
}

#[test]
fn a_dump_that_a_change_interrupts_is_begun_again() {
    let (namespace, mut netlink) =
        host("for n in $(seq 60); do echo link add br$n type bridge; done | ip -batch -");
    let (mut other, mut doomed) = (namespace.netlink().unwrap(), netlink.link("eth0").ok());
    let index = doomed.as_ref().unwrap().index;
    let listed = netlink.dump(Message::GetLink(LinkMessage::default()), |message| {
        // The first part of the dump has been made by now, and eth0 is in it.
        doomed.take().inspect(|link| other.delete(link).unwrap());
        let Message::NewLink(link) = message else { return None };
        Some(link.header.index)
    });
    let listed = listed.unwrap();
    assert_eq!((listed.len(), listed.contains(&index)), (61, false));
}

#[test]
fn the_guard_is_told_from_a_program_that_took_its_handle() {
    let (namespace, mut netlink) = host("");
    let link = netlink.link("eth0").unwrap();
    netlink.install_guard(&link, 0x88b5).unwrap();
    let accept_all = "bpf da bytecode '1,6 0 0 0'";
    sh(&namespace, &format!("tc filter add dev eth0 ingress chain 7 pref 1 {accept_all}"));
    assert!(netlink.guard(&link).unwrap().is_first, "no frame begins in chain 7");
    sh(
        &namespace,
        &format!("tc filter replace dev eth0 egress pref 1 handle 0x636c6c {accept_all}"),
    );
    let guard = netlink.guard(&link).unwrap();
    assert!(guard.is_on && !guard.is_whole && !guard.is_first);
}

#[test]
fn only_changes_of_the_listed_interfaces_count() {
    let (namespace, mut netlink) = host("sysctl -qw net.ipv6.conf.all.disable_ipv6=1");
    let [eth0, eth1] = ["eth0", "eth1"].map(|name| netlink.link(name).unwrap());
    [&eth0, &eth1].into_iter().for_each(|link| netlink.settle(link).unwrap());
    let changes = namespace.run(LinkChanges::with_routes).unwrap().unwrap();
    sh(&namespace, "ip address add 192.0.2.1/24 dev eth1; ip route add 10.0.0.0/8 dev eth1");
    assert_eq!(changes.take(&[eth0.index]), Some(false));
    sh(&namespace, "ip route add 10.1.0.0/16 dev eth0");
    assert_eq!([(); 2].map(|()| changes.take(&[eth0.index])), [Some(true), None]);
}
