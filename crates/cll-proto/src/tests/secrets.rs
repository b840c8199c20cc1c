//! What a handshake leaves on the heap.

use std::{fs, os::unix::fs::FileExt};

use super::*;

/// The second half of every X25519 secret and of ML-KEM's seed. The allocator writes over a freed block's first.
fn marker() -> [u8; 16] {
    std::array::from_fn(|index| 0xa7 ^ (29 * index) as u8)
}

fn marked_endpoint(n: u8) -> Endpoint {
    let fill = move |out: &mut [u8]| {
        out.fill(n);
        if out.len() >= 32 {
            out[16..32].copy_from_slice(&marker());
        }
    };
    Endpoint::with_entropy(now(), Config::default(), credentials(n), fill).unwrap()
}

/// How often the marker is in the mapping that holds `address`, freed parts included.
fn copies_around(address: usize) -> usize {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let mut mappings = maps.lines().map(|line| {
        let mut bounds = line.split(['-', ' ']).map(|hex| usize::from_str_radix(hex, 16).unwrap());
        bounds.next().unwrap()..bounds.next().unwrap()
    });
    let heap = mappings.find(|mapping| mapping.contains(&address)).unwrap();
    let (memory, marker) = (fs::File::open("/proc/self/mem").unwrap(), marker());
    let mut page = [0; 4096 + 15];
    let in_page = |start: usize| {
        let len = page.len().min(heap.end - start);
        // Another thread may have given the heap's end back.
        let len = memory.read_at(&mut page[..len], start as u64).unwrap_or(0);
        page[..len].windows(16).filter(|window| *window == marker).count()
    };
    heap.clone().step_by(4096).map(in_page).sum()
}

#[test]
fn no_key_share_outlives_its_endpoint_on_the_heap() {
    let [mut alice, mut bob] = [1, 2].map(marked_endpoint);
    let first = send(&mut alice, &arp_request());
    let frames = converse([&mut alice, &mut bob], first);
    assert!(alice.peers(now()).all(|peer| peer.is_post_quantum) && frames.len() > 6);
    let heap = frames[0].as_ptr().addr();
    assert!(copies_around(heap) > 0, "the shares that were made ahead");
    drop((alice, bob));
    assert_eq!(copies_around(heap), 0);
}
