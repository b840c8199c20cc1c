//! The frames. The client finds issuers with a broadcast, and then sends one frame for each frame
//! that it gets back. So the issuer has no timers, and answers only a host that hears it.

use cll_pki::Mac;
use cll_proto::{ENROLMENT_PREFIX, ETHERTYPE, MAX_ENROLMENT_LEN};

/// After the CLL header: the type, the ticket and the step.
const FIXED_LEN: usize = 1 + 16 + 2;
pub(crate) const MAX_DATA_LEN: usize = MAX_ENROLMENT_LEN - 4 - FIXED_LEN;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Type {
    Discover = 1,
    Offer = 2,
    ToIssuer = 3,
    ToHost = 4,
}

/// Names one exchange.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ticket {
    /// The client's random number.
    pub(crate) id: [u8; 8],
    /// The issuer's tag over the client's MAC and `id`. It is zero in a Discover.
    pub(crate) cookie: [u8; 8],
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub(crate) destination: Mac,
    pub(crate) source: Mac,
    pub(crate) kind: Type,
    pub(crate) ticket: Ticket,
    pub(crate) step: u16,
    /// The next bytes of the TLS stream.
    pub(crate) data: &'a [u8],
}

impl<'a> Frame<'a> {
    pub(crate) fn parse(mut rest: &'a [u8]) -> Option<Self> {
        fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
            rest.split_off(..N)?.try_into().ok()
        }
        let (destination, source) = (Mac(take(&mut rest)?), Mac(take(&mut rest)?));
        if take(&mut rest)? != ETHERTYPE.to_be_bytes() || take(&mut rest)? != ENROLMENT_PREFIX {
            return None;
        }
        let data_len = usize::from(u16::from_be_bytes(take(&mut rest)?)).checked_sub(FIXED_LEN)?;
        let [number] = take(&mut rest)?;
        let kinds = [Type::Discover, Type::Offer, Type::ToIssuer, Type::ToHost];
        let kind = kinds.into_iter().find(|&kind| kind as u8 == number)?;
        let ticket = Ticket { id: take(&mut rest)?, cookie: take(&mut rest)? };
        let (step, data) = (u16::from_be_bytes(take(&mut rest)?), rest.get(..data_len)?);
        let is_valid = source.is_unicast() && data_len <= MAX_DATA_LEN;
        is_valid.then_some(Self { destination, source, kind, ticket, step, data })
    }

    pub(crate) fn emit(self) -> Vec<u8> {
        let len = (FIXED_LEN + self.data.len()) as u16;
        let fields: [&[u8]; 10] = [
            &self.destination.0,
            &self.source.0,
            &ETHERTYPE.to_be_bytes(),
            &ENROLMENT_PREFIX,
            &len.to_be_bytes(),
            &[self.kind as u8],
            &self.ticket.id,
            &self.ticket.cookie,
            &self.step.to_be_bytes(),
            self.data,
        ];
        fields.concat()
    }
}
