//! A session works without its endpoint, and from several threads.

use std::{collections::BTreeSet, thread};

use super::*;
use crate::{DropReason, wire::sealed};

#[test]
fn two_threads_on_one_session_use_each_counter_once_and_open_each_frame_once() {
    let [alice, bob] = connected();
    let (sender, receiver) = (alice.session(mac(2)).unwrap(), bob.session(mac(1)).unwrap());
    drop((alice, bob));
    let in_two_threads = |work: &(dyn Fn() -> Vec<Vec<u8>> + Sync)| {
        thread::scope(|scope| [scope.spawn(work), scope.spawn(work)].map(|it| it.join().unwrap()))
    };
    let counter = |frame: &[u8]| u32::from_be_bytes(frame[22..26].try_into().unwrap());

    let seal = |_| {
        let mut frame = sealed::with_room(&arp_request());
        sender.seal(&mut frame).map(|()| frame).unwrap()
    };
    let frames = in_two_threads(&|| (0..900).map(seal).collect()).concat();
    assert_eq!(frames.iter().map(|frame| counter(frame)).collect::<BTreeSet<_>>().len(), 1800);

    let open = |frame: &Vec<u8>| {
        let mut copy = frame.clone();
        receiver.opener().open(Duration::ZERO, counter(frame), &mut copy).map(<[u8]>::to_vec).ok()
    };
    let opened = in_two_threads(&|| frames.iter().filter_map(open).collect()).concat();
    assert_eq!(opened, vec![arp_request(); 1800]);
}

#[test]
fn a_session_at_its_limit_seals_nothing() {
    let session = connected()[0].session(mac(2)).unwrap();
    session.set_frames_sent((1 << 28) - 1);
    let seal = |()| session.seal(&mut sealed::with_room(&arp_request()));
    assert_eq!([(); 2].map(seal), [Ok(()), Err(DropReason::UnknownKeys)]);
}
