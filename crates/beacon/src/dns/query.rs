//! The client's half: a question for each request, and the message in its answer.

use hickory_proto::{
    op::{Message, Query, ResponseCode},
    rr::{RData, RecordType},
};

use super::DomainName;
use crate::{MAX_MESSAGE_LEN, Request, beacon::RawBeacon, request::RequestKind};

/// The query's id is not checked, since every answer is verified anyway.
pub(crate) fn question(zone: &DomainName, request: Request) -> Vec<u8> {
    let name = match request.0 {
        RequestKind::Beacon => zone.0.clone(),
        RequestKind::Certificate => zone.child("certificate"),
        RequestKind::Header => zone.child("header"),
        RequestKind::Part(name) => zone.child(&format!("part-{}", hex::encode(name))),
    };
    let mut query = Message::query();
    query.metadata.recursion_desired = true;
    query.add_query(Query::query(name, RecordType::TXT));
    query.to_vec().expect("one question always fits a message")
}

/// The message that a response carries, as if it had been broadcast.
pub(crate) fn message(response: &[u8]) -> Result<Vec<u8>, String> {
    let response = Message::from_vec(response).map_err(|_| "the answer is not DNS")?;
    let code = response.metadata.response_code;
    if code == ResponseCode::ServFail {
        return Err("the DNS server reports a failure; see the beacon server's log".to_owned());
    } else if code != ResponseCode::NoError {
        return Err(format!("the DNS server answers \"{code}\"; check the zone's name"));
    }
    let mut found = response.answers.iter().filter_map(|record| match &record.data {
        RData::TXT(txt) => parse(str::from_utf8(&txt.txt_data.concat()).ok()?),
        _ => None,
    });
    Ok(found.next().ok_or("the answer holds no beacon record; check the zone's name")?)
}

fn parse(text: &str) -> Option<Vec<u8>> {
    let pairs = text.strip_prefix("v=1 ")?.split(' ');
    let field = |key| pairs.clone().find_map(|pair| pair.strip_prefix(key));
    if let Some(digits) = field("message=") {
        let mut message = hex::decode(digits).ok().filter(|it| it.len() <= MAX_MESSAGE_LEN)?;
        message.resize(MAX_MESSAGE_LEN, 0);
        return Some(message);
    }
    let raw = RawBeacon {
        series: hex::FromHex::from_hex(field("series=")?).ok()?,
        index: field("index=")?.parse().ok()?,
        value: hex::FromHex::from_hex(field("beacon=")?).ok()?,
    };
    Some(raw.message())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_is_too_long_is_refused_and_not_cut() {
        let record = |len| parse(&format!("v=1 message={}", "01".repeat(len)));
        assert_eq!(record(MAX_MESSAGE_LEN), Some(vec![1; MAX_MESSAGE_LEN]));
        assert_eq!(record(MAX_MESSAGE_LEN + 1), None);
    }
}
