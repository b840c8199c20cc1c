//! Lease certificates and replies that a thief of the DHCP server's keys could sign.

use cll_pki::dhcp::{ClientId, MasterKey};

use super::*;
use crate::{
    DropReason,
    dhcp::{
        self,
        envelope::{self, Envelope},
    },
    identity::{PeerLease, ValidationTime},
    time,
    wire::{
        ETHERNET_LEN, Message,
        dhcp::{FromClient, FromServer},
        lease::Lease,
    },
};

const NOVEL: &[u8] = &[0x00, 9, 0, 1, 7];
const CRITICAL: &[u8] = &[0x80, 9, 0, 1, 7];
const CUT_SHORT: &[u8] = &[0x00, 9, 0, 2, 7];

fn key(n: u8) -> PrivateKey {
    PrivateKey::from_ed25519_seed(&[n; 32]).unwrap()
}

/// The verdict on host 1's showing a lease that was signed for host `holder`.
fn verdict(signer: &Template, address: u8, holder: (u8, u8), seconds: u64) -> Option<DropReason> {
    verdict_with(signer, address, holder, seconds, [&[]; 2])
}

/// The same, if it was signed with the first of these extensions and is shown with the second.
fn verdict_with(
    signer: &Template,
    address: u8,
    holder: (u8, u8),
    seconds: u64,
    [extensions, shown]: [&[u8]; 2],
) -> Option<DropReason> {
    let year = Duration::from_secs(365 * 86_400);
    let ca = Authority::create("lab", key(0xca), now().wall, year).unwrap();
    let certificate = ca.issue(signer, key(7).public_key(), now().wall, year).unwrap();
    let (address, not_after) = ([192, 0, 2, address].into(), time::unix(now().wall) + seconds);
    let lease = Lease { address, not_after, extensions, signature: &[], signer: certificate.der() };
    let signed = lease.signed_bytes(mac(holder.0), &key(holder.1).public_key().fingerprint());
    let lease =
        Lease { extensions: shown, signature: &key(7).sign(&signed).unwrap(), ..lease }.emit();

    let (shower, time) = (
        key(1).public_key().fingerprint(),
        ValidationTime { at: now().wall, is_lower_bound: false },
    );
    let verdict = PeerLease::verify(&lease, (mac(1), &shower), &credentials(2).trust, time);
    verdict.err().map(|refusal| refusal.reason)
}

#[test]
fn a_lease_counts_only_inside_the_pool_for_its_holder_and_for_its_time() {
    let server = Template::dhcp_server("leases", "192.0.2.128-192.0.2.199".parse().unwrap());
    for address in [128, 199] {
        assert_eq!(verdict(&server, address, (1, 1), 1), None);
    }
    for address in [2, 127, 200] {
        assert_eq!(verdict(&server, address, (1, 1), 1), Some(DropReason::OutsidePool));
    }
    for holder in [(3, 1), (1, 3)] {
        assert_eq!(verdict(&server, 128, holder, 1), Some(DropReason::BadLease));
    }
    assert_eq!(verdict(&server, 128, (1, 1), 0), Some(DropReason::LeaseExpired));
}

#[test]
fn a_mere_host_cannot_sign_a_lease() {
    let host = Template::host("host", mac(7), [128, 199].map(|n| [192, 0, 2, n].into()));
    assert_eq!(verdict(&host, 130, (1, 1), 1), Some(DropReason::OutsidePool));
}

#[test]
fn a_reply_counts_only_if_the_lease_key_signed_it_for_this_client() {
    let year = Duration::from_secs(365 * 86_400);
    let ca = Authority::create("lab", key(0xca), now().wall, year).unwrap();
    let server = Template::dhcp_server("leases", "192.0.2.128/25".parse().unwrap());
    let certificate = ca.issue(&server, key(7).public_key(), now().wall, year).unwrap();
    let genuine = FromServer {
        signer: certificate.der(),
        extensions: &[0, 8, 0, 0],
        plain: b"true",
        ..FromServer::correction([1; 16], 1)
    };
    let is_taken = |sent: FromServer<'_>, signer, client| {
        let signature = key(signer).sign(&genuine.signed_bytes(mac(client))).unwrap();
        let opened = FromServer { signature: &signature, ..sent }.emit();
        let time = ValidationTime { at: now().wall, is_lower_bound: false };
        dhcp::Job::Verify(opened, time)
            .run(&LocalIdentity::new(credentials(1), &Config::default(), 0))
            .is_ok()
    };
    assert!(is_taken(genuine, 7, 1));
    assert!(!is_taken(genuine, 8, 1) && !is_taken(genuine, 7, 2));
    assert!(!is_taken(FromServer { plain: b"false", ..genuine }, 7, 1));
    assert!(!is_taken(FromServer { extensions: NOVEL, ..genuine }, 7, 1));
    assert!(!is_taken(FromServer { answers: [2; 16], ..genuine }, 7, 1));
}

#[test]
fn a_leases_extensions_are_signed_and_passed_over_unless_critical() {
    let server = Template::dhcp_server("leases", "192.0.2.128/25".parse().unwrap());
    let verdict = |extensions| verdict_with(&server, 128, (1, 1), 1, extensions);
    assert_eq!(verdict([NOVEL; 2]), None);
    for extensions in [[NOVEL, &[]], [&[], NOVEL], [CRITICAL; 2], [CUT_SHORT; 2]] {
        assert_eq!(verdict(extensions), Some(DropReason::BadLease));
    }
}

#[test]
fn a_dhcp_messages_extensions_are_passed_over_unless_critical() {
    let client = ClientId::of(&credentials(1).certificate).unwrap();
    let (key, content) = (MasterKey::from_bytes([0; 32]).client_key(&client), &b"frame"[..]);
    for (extensions, expected) in [
        (NOVEL, Ok(content)),
        (CRITICAL, Err(DropReason::Unsupported)),
        (CUT_SHORT, Err(DropReason::Malformed)),
    ] {
        let request = FromClient { timestamp: 1, extensions, content }.emit();
        let frame = envelope::seal_from_client(request, &key, mac(2), &[1; 16]);
        let message = Message::parse(&frame[ETHERNET_LEN..]).unwrap();
        let opened = Envelope::of_client(&frame, mac(1), message).unwrap().2.open(&key).unwrap();
        assert_eq!(FromClient::parse(&opened).map(|request| request.content), expected);

        let reply = FromServer { extensions, plain: content, ..FromServer::correction([1; 16], 1) };
        assert_eq!(FromServer::parse(&reply.emit()).map(|reply| reply.plain), expected);
    }
}
