//! Nearly all queries ask for the beacon. They are answered here without parsing or building a
//! message, which would take a third of the server's time.

use hickory_proto::serialize::binary::BinEncodable;

use super::zone::{MAX_QUERY_LEN, Zone, beacon_text};
use crate::{Beacon, wire};

const HEADER_LEN: usize = 12;
const TXT_IN: [u8; 4] = [0, 16, 0, 1];
/// A pointer to the name in the question.
const SAME_NAME: [u8; 2] = [0xc0, HEADER_LEN as u8];

/// Answers queries for the TXT record of the zone's own name, byte for byte as [`Zone`] does.
#[derive(Debug)]
pub(crate) struct FastPath {
    name: Vec<u8>,
    ttl: u32,
    /// The answer section, and the beacon that it holds.
    record: Option<(Beacon, Vec<u8>)>,
    response: Vec<u8>,
}

impl FastPath {
    pub(crate) fn new(zone: &Zone) -> Self {
        let name = zone.name.0.to_bytes().expect("a zone's name is short enough");
        Self { name, ttl: zone.ttl, record: None, response: Vec::new() }
    }

    /// `None` leaves the query to the zone.
    pub(crate) fn respond(&mut self, query: &[u8], beacon: Beacon) -> Option<&[u8]> {
        let (header, rest) = query.split_first_chunk::<HEADER_LEN>()?;
        let (question, rest) = rest.split_at_checked(self.name.len() + TXT_IN.len())?;
        // A standard query with one question, and at most an OPT record.
        let &[id0, id1, flags @ 0..=7, more_flags, 0, 1, 0, 0, 0, 0, 0, extra] = header else {
            return None;
        };
        if !question.strip_suffix(&TXT_IN)?.eq_ignore_ascii_case(&self.name) {
            return None;
        }
        let edns_flags = match (extra, rest) {
            (0, []) => None,
            (1, [0, 0, 41, _, _, 0, 0, flags, _, 0, len, options @ ..])
                if usize::from(*len) == options.len() && is_at_most_a_cookie(options) =>
            {
                Some(flags & 0x80)
            }
            _ => return None,
        };

        self.record.take_if(|(held, _)| *held != beacon);
        let (_, record) = self.record.get_or_insert_with(|| (beacon, record(beacon, self.ttl)));
        // An authoritative response, which repeats the query's RD and CD bits.
        let header = [id0, id1, 0x84 | flags & 1, more_flags & 0x10, 0, 1, 0, 1, 0, 0, 0, extra];
        self.response.clear();
        for section in [&header[..], question, record] {
            self.response.extend_from_slice(section);
        }
        if let Some(flags) = edns_flags {
            let [high, low] = (MAX_QUERY_LEN as u16).to_be_bytes();
            self.response.extend_from_slice(&[0, 0, 41, high, low, 0, 0, flags, 0, 0, 0]);
        }
        Some(&self.response)
    }
}

fn is_at_most_a_cookie(options: &[u8]) -> bool {
    match options {
        [0, 10, 0, len, cookie @ ..] => usize::from(*len) == cookie.len(),
        other => other.is_empty(),
    }
}

fn record(beacon: Beacon, ttl: u32) -> Vec<u8> {
    let text = beacon_text(beacon.raw);
    let data = wire::length_prefixed(&[&[text.len() as u8], text.as_bytes()].concat());
    [&SAME_NAME[..], &TXT_IN, &ttl.to_be_bytes(), &data].concat()
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::{Emitter, EmitterConfig, Folder, FolderConfig, Now, dns::zone::Transport};

    #[test]
    fn the_fast_path_answers_as_the_zone_does() {
        let (scratch, start) = (tempfile::tempdir().unwrap(), SystemTime::now());
        let config = FolderConfig { span: Duration::from_secs(3600), ..Default::default() };
        let generator = Folder::create(scratch.path(), &config, start).unwrap().generator().clone();
        let zone =
            Zone::new("b.Example".parse().unwrap(), generator.schedule(), &[], [].into_iter());
        let now = |minutes: u32| Now::new(config.period * minutes, start + config.period * minutes);
        let mut emitter = Emitter::new(generator, EmitterConfig::default(), now(0)).unwrap();
        let mut fast_path = FastPath::new(&zone);

        let plain = b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x01B\x07example\0\0\x10\0\x01";
        let with = |edns: &[u8]| [&plain[..11], &[1], &plain[12..], edns].concat();
        let edns = with(b"\0\0\x29\x10\0\0\0\x80\0\0\0");
        let cookie = with(b"\0\0\x29\x04\xd0\0\0\0\0\0\x0c\0\x0a\0\x0812345678");
        for (minute, query) in (0..).zip([plain.to_vec(), edns, cookie]) {
            emitter.handle_timeout(now(minute)).unwrap();
            let offer = emitter.offer().unwrap();
            assert!(fast_path.respond(&query, offer.beacon()).is_some());
            for (at, byte) in (0..query.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte)))
            {
                let mut changed = query.clone();
                changed[at] = byte;
                let slow = zone.respond(&changed, Some(offer), Transport::Udp);
                if let Some(fast) = fast_path.respond(&changed, offer.beacon()) {
                    assert_eq!(Some(fast), slow.as_deref(), "byte {at} is {byte}");
                }
            }
        }
    }
}
