//! Finding where a ClientHello ends, without interpreting it.

/// The content type of TLS's handshake records, and so the first byte that a TLS client sends.
pub(crate) const HANDSHAKE: u8 = 22;

const CLIENT_HELLO: u8 = 1;
const RECORD_HEADER_LEN: usize = 5;
const MAX_RECORD_LEN: usize = 1 << 14;
/// The version and the random, then the session, suites, compressions and extensions at their
/// longest, each with its length.
const MAX_BODY_LEN: usize = 2 + 32 + (1 + 32) + (2 + 65_534) + (1 + 255) + (2 + 65_535);

/// The bytes are not the records of one ClientHello.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct NotAHello;

/// Walks the records of a growing buffer, each once.
#[derive(Debug, Default)]
pub(crate) struct Scanner {
    /// Where the next record starts.
    offset: usize,
    /// The handshake message's type and length, which may themselves span records.
    header: [u8; 4],
    /// The bytes of the message so far, with its header.
    seen: usize,
}

impl Scanner {
    /// The length of the ClientHello's records, once `bytes` starts with all of them.
    ///
    /// No record is empty, so that is at most six times the largest ClientHello: 788,400.
    pub(crate) fn scan(&mut self, bytes: &[u8]) -> Result<Option<usize>, NotAHello> {
        while let Some(fragment) = fragment(&bytes[self.offset..])? {
            for (slot, byte) in self.header.iter_mut().skip(self.seen).zip(fragment) {
                *slot = *byte;
            }
            self.offset += RECORD_HEADER_LEN + fragment.len();
            self.seen += fragment.len();

            let [kind, high, middle, low] = self.header;
            let body_len = u32::from_be_bytes([0, high, middle, low]) as usize;
            let len = self.header.len() + body_len;
            if kind != CLIENT_HELLO || body_len > MAX_BODY_LEN || self.seen > len {
                return Err(NotAHello);
            }
            if self.seen == len {
                return Ok(Some(self.offset));
            }
        }
        Ok(None)
    }
}

/// The content of the handshake record that `bytes` starts with, if it is all there.
fn fragment(bytes: &[u8]) -> Result<Option<&[u8]>, NotAHello> {
    match *bytes {
        [HANDSHAKE, 3, _, high, low, ref rest @ ..] => match u16::from_be_bytes([high, low]).into()
        {
            len @ 1..=MAX_RECORD_LEN => Ok(rest.get(..len)),
            _ => Err(NotAHello),
        },
        [] | [HANDSHAKE] | [HANDSHAKE, 3, ..] => Ok(None),
        _ => Err(NotAHello),
    }
}

#[cfg(all(test, feature = "_checkout"))]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn records(body_len: usize, record_len: usize) -> Vec<u8> {
        let mut message = (body_len as u32).to_be_bytes().to_vec();
        message[0] = CLIENT_HELLO;
        message.resize(4 + body_len, 7);
        cll_lab::gate::wire::records(&message, record_len)
    }

    #[test]
    fn the_largest_hello_may_come_a_byte_to_a_record() {
        assert_eq!(Scanner::default().scan(&records(MAX_BODY_LEN, 1)), Ok(Some(788_400)));
    }

    #[test]
    fn what_cannot_become_a_hello_is_refused_at_once() {
        for bytes in [
            &b"G"[..],
            &[22, 2],
            &[22, 3, 1, 0, 0],
            &[22, 3, 1, 0x40, 1],
            &[22, 3, 1, 0, 1, 2],
            &[22, 3, 1, 0, 1, 1, 23],
            &[22, 3, 1, 0, 6, 1, 0, 0, 1, 7, 7],
            &records(MAX_BODY_LEN + 1, 4)[..9],
        ] {
            assert_eq!(Scanner::default().scan(bytes), Err(NotAHello), "{bytes:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_end_is_found_however_the_bytes_arrive(
            body_len in 41..40_000usize,
            record_len in prop_oneof![1..8usize, 1..=MAX_RECORD_LEN],
            step in 1..3000usize,
        ) {
            let mut bytes = records(body_len, record_len);
            let (end, mut scanner) = (bytes.len(), Scanner::default());
            for arrived in (0..end).step_by(step) {
                prop_assert_eq!(scanner.scan(&bytes[..arrived]), Ok(None));
            }
            bytes.extend([20, 3, 3, 0, 1, 1]);
            prop_assert_eq!(scanner.scan(&bytes), Ok(Some(end)));
        }
    }
}
