//! The server's half: an authoritative answer to any query.

use std::net::IpAddr;

use hickory_proto::{
    op::{Edns, Header, Message, MessageType, Metadata, OpCode, Query, ResponseCode},
    rr::{
        DNSClass, Name, RData, Record, RecordType,
        rdata::{NS, SOA, TXT},
    },
    serialize::binary::{BinDecodable, BinDecoder},
};

use super::DomainName;
use crate::{Offer, Schedule, beacon::RawBeacon, request::RequestKind};

/// Longer answers need TCP whatever the client offers, which limits what a forged query reflects.
const MAX_UDP_LEN: usize = 512;
/// The largest query that is read.
pub(crate) const MAX_QUERY_LEN: usize = 1232;
/// The TTL of the records that never change.
const FIXED_TTL: u32 = 3600;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transport {
    Udp,
    Tcp,
}

#[derive(Debug)]
pub(crate) struct Zone {
    pub(super) name: DomainName,
    nameservers: Vec<Name>,
    /// The addresses of `ns` in the zone, which is the name server unless others are named.
    addresses: Vec<IpAddr>,
    pub(super) ttl: u32,
}

impl Zone {
    pub(crate) fn new(
        name: DomainName,
        schedule: Schedule,
        nameservers: &[DomainName],
        addresses: impl Iterator<Item = IpAddr>,
    ) -> Self {
        let nameservers = match nameservers {
            [] => vec![name.child("ns")],
            named => named.iter().map(|name| name.0.clone()).collect(),
        };
        let mut addresses: Vec<_> = addresses.filter(|ip| !ip.is_unspecified()).collect();
        addresses.sort_unstable();
        addresses.dedup();
        Self { name, nameservers, addresses, ttl: (schedule.period().as_secs() / 2) as u32 }
    }

    /// The response to `query`, if it is a query at all. A paused server has no `offer`.
    pub(crate) fn respond(
        &self,
        query: &[u8],
        offer: Option<&Offer>,
        transport: Transport,
    ) -> Option<Vec<u8>> {
        let asked = Header::from_bytes(query).ok()?.metadata;
        if asked.message_type != MessageType::Query {
            return None;
        }
        let mut response = Message::response(asked.id, asked.op_code);
        response.metadata = Metadata::response_from_request(&asked);
        let outcome = match Message::from_vec(query) {
            Ok(query) => self.fill(query, offer, &mut response),
            Err(_) => {
                let _ = echo_edns(query, &mut response);
                Err(ResponseCode::FormErr)
            }
        };
        response.metadata.response_code = outcome.err().unwrap_or(ResponseCode::NoError);

        let bytes = response.to_vec().ok()?;
        if transport == Transport::Udp && bytes.len() > MAX_UDP_LEN {
            return response.truncate().to_vec().ok();
        }
        Some(bytes)
    }

    fn fill(
        &self,
        query: Message,
        offer: Option<&Offer>,
        response: &mut Message,
    ) -> Result<(), ResponseCode> {
        if let Some(theirs) = &query.edns {
            response.set_edns(edns(theirs.flags().dnssec_ok));
        }
        if query.metadata.op_code != OpCode::Query {
            return Err(ResponseCode::NotImp);
        }
        let [question] = &query.queries[..] else { return Err(ResponseCode::FormErr) };
        response.add_query(question.clone());
        if query.version() != 0 {
            return Err(ResponseCode::BADVERS);
        }
        if question.query_class != DNSClass::IN
            || matches!(question.query_type, RecordType::AXFR | RecordType::IXFR)
            || !self.name.0.zone_of(&question.name)
        {
            return Err(ResponseCode::Refused);
        }

        let found = self.look_up(question, offer.ok_or(ResponseCode::ServFail)?);
        response.metadata.authoritative = true;
        if found.as_ref().is_none_or(Vec::is_empty) {
            response.add_authority(Record::from_rdata(self.name.0.clone(), self.ttl, self.soa()));
        }
        for data in found.ok_or(ResponseCode::NXDomain)? {
            let ttl = if data.record_type() == RecordType::TXT { self.ttl } else { FIXED_TTL };
            response.add_answer(Record::from_rdata(question.name.clone(), ttl, data));
        }
        Ok(())
    }

    /// The records of the type that is asked for, or `None` if there is no such name.
    fn look_up(&self, question: &Query, offer: &Offer) -> Option<Vec<RData>> {
        let kind = question.query_type;
        // RFC 8482 lets one set of records stand for ANY.
        let wants_text = matches!(kind, RecordType::TXT | RecordType::ANY);
        let mut labels = question.name.iter();
        let label = match labels.len() - self.name.0.iter().len() {
            0 => {
                return Some(match kind {
                    _ if wants_text => vec![txt(&beacon_text(offer.beacon().raw))],
                    RecordType::SOA => vec![self.soa()],
                    RecordType::NS => {
                        self.nameservers.iter().map(|name| RData::NS(NS(name.clone()))).collect()
                    }
                    _ => Vec::new(),
                });
            }
            1 => labels.next()?.to_ascii_lowercase(),
            _ => return None,
        };
        let wanted = match &label[..] {
            b"ns" => {
                let addresses = self.addresses.iter().map(|&address| RData::from(address));
                let is_asked = |data: &RData| [data.record_type(), RecordType::ANY].contains(&kind);
                return Some(addresses.filter(is_asked).collect());
            }
            b"certificate" => RequestKind::Certificate,
            b"header" => RequestKind::Header,
            other => RequestKind::Part(hex::FromHex::from_hex(other.strip_prefix(b"part-")?).ok()?),
        };
        let message = offer.message(wanted)?;
        Some(Vec::from_iter(wants_text.then(|| txt(&message_text(message)))))
    }

    /// Nothing transfers this zone, so only the last field matters: the negative caching TTL.
    fn soa(&self) -> RData {
        let (primary, contact) = (self.nameservers[0].clone(), self.name.child("hostmaster"));
        RData::SOA(SOA::new(primary, contact, 1, 3600, 600, 86_400, self.ttl))
    }
}

fn edns(dnssec_ok: bool) -> Edns {
    let mut edns = Edns::new();
    edns.set_max_payload(MAX_QUERY_LEN as u16).set_dnssec_ok(dnssec_ok);
    edns
}

/// If a malformed query has an OPT record, adds one and the question to `response`. Without it a
/// resolver takes FORMERR to mean that EDNS is not supported (RFC 6891, section 7).
fn echo_edns(query: &[u8], response: &mut Message) -> Option<()> {
    let decoder = &mut BinDecoder::new(query);
    let counts = Header::read(decoder).ok()?.counts;
    let questions = (0..counts.queries).map(|_| Query::read(decoder).ok());
    let questions: Vec<_> = questions.collect::<Option<_>>()?;
    for _ in 0..counts.answers.saturating_add(counts.authorities).saturating_add(counts.additionals)
    {
        Name::read(decoder).ok()?;
        // The record's type, class and TTL. An OPT record's TTL holds the DO bit.
        if let [0, 41, _, _, _, _, flags, _] = decoder.read_slice(8).ok()?.unverified() {
            response.add_queries(questions.into_iter().take(1)).set_edns(edns(flags & 0x80 != 0));
            break;
        }
        let len = decoder.read_u16().ok()?.unverified();
        decoder.read_slice(len.into()).ok()?;
    }
    Some(())
}

pub(super) fn beacon_text(RawBeacon { series, index, value }: RawBeacon) -> String {
    format!("v=1 series={} index={index} beacon={}", hex::encode(series), hex::encode(value))
}

/// Leaves out the message's trailing zeros, which the client restores.
fn message_text(message: &[u8]) -> String {
    let len = message.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    format!("v=1 message={}", hex::encode(&message[..len]))
}

fn txt(text: &str) -> RData {
    RData::TXT(TXT::try_new(text.as_bytes().chunks(255)).expect("each string is short enough"))
}
