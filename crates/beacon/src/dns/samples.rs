//! The DNS messages of version 1, which every later version must understand.

use std::{
    fs,
    time::{Duration, UNIX_EPOCH},
};

use super::{
    query,
    zone::{Transport, Zone},
};
use crate::{Emitter, EmitterConfig, Folder, MAX_MESSAGE_LEN, Now, Request, request::RequestKind};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/v1");

#[test]
fn each_query_gets_its_response_and_each_response_holds_its_message() {
    let now = Now::new(Duration::ZERO, UNIX_EPOCH + Duration::from_secs(1_800_000_150));
    let generator =
        Folder::open(format!("{SAMPLES}/folder").as_ref(), now.wall).unwrap().generator().clone();
    let zone =
        Zone::new("beacon.example".parse().unwrap(), generator.schedule(), &[], [].into_iter());
    let config = EmitterConfig { puzzle_bits: 8, ..Default::default() };
    let mut emitter = Emitter::new(generator, config, now).unwrap();
    assert!((0..100_000).any(|_| !emitter.solve(1)));
    emitter.handle_timeout(now).unwrap();

    for name in ["certificate", "header", "part-8", "beacon"] {
        let [mut message, request, asked, response] =
            ["", "-request", "-dns-query", "-dns-response"]
                .map(|kind| fs::read(format!("{SAMPLES}/{name}{kind}.bin")).unwrap());
        // The first two bytes are a random id.
        let question = query::question(&zone.name, Request(RequestKind::parse(&request).unwrap()));
        assert_eq!(question[2..], asked[2..], "{name}");
        let answered = zone.respond(&asked, Some(emitter.offer().unwrap()), Transport::Tcp);
        assert_eq!(answered.as_ref(), Some(&response), "{name}");
        if name != "beacon" {
            message.resize(MAX_MESSAGE_LEN, 0);
        }
        assert_eq!(query::message(&response), Ok(message), "{name}");
    }
}
