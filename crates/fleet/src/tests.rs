//! Hosts, issuers and impostors on a wire in memory.

#[cfg(feature = "_checkout")]
mod samples;

use std::{
    collections::VecDeque,
    io,
    path::PathBuf,
    thread,
    time::{Duration, Instant, SystemTime},
};

use cll_ca::{Ca, Host, Invitation, Registrar, Selection, Token, Trust};
use cll_pki::{
    Authority, Certificate, KeyType, Mac, PrivateKey, Role, Template,
    dhcp::{ClientKey, MasterKey},
};
use serde_json::json;
use tempfile::TempDir;

use crate::{
    Anchor, Ask, Client, Error, Issuer, Parcel, Wire,
    frame::{Frame, Ticket, Type},
    messages::to_line,
    sessions::HANDSHAKES_PER_SECOND,
    tls::{self, Tunnel},
};

const DAY: Duration = Duration::from_secs(86_400);
const SECOND: Duration = Duration::from_secs(1);

fn mac(n: u8) -> Mac {
    Mac([2, 0, 0, 0, 0, n])
}

fn new_key() -> PrivateKey {
    PrivateKey::generate(KeyType::Ed25519).unwrap()
}

/// Issuer `n` has the MAC `200 + n`.
struct Lan<'a> {
    issuers: Vec<&'a mut Issuer>,
    answers: VecDeque<Vec<u8>>,
    /// Every answer with such a number is lost.
    loses_every: usize,
    count: usize,
}

impl<'a> Lan<'a> {
    fn new(issuers: Vec<&'a mut Issuer>) -> Self {
        Self { issuers, answers: VecDeque::new(), loses_every: usize::MAX, count: 0 }
    }
}

impl Wire for Lan<'_> {
    fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        for (issuer, n) in self.issuers.iter_mut().zip(200..) {
            let answer = issuer.handle(Instant::now(), mac(n), frame);
            self.count += 1;
            self.answers.extend(answer.filter(|_| !self.count.is_multiple_of(self.loses_every)));
        }
        Ok(())
    }

    fn receive(&mut self, _: Duration) -> io::Result<Option<Vec<u8>>> {
        Ok(self.answers.pop_front())
    }
}

struct Site {
    issuer: Issuer,
    scratch: TempDir,
}

impl Site {
    fn new(grace: Duration) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("ca");
        cll_ca::create_ca(&folder, "lab", KeyType::Ed25519, 365 * DAY).unwrap();
        let registrar = Registrar::new(Ca::open(&folder).unwrap(), 30 * DAY, grace).unwrap();
        Self { issuer: Issuer::new(registrar, "office").unwrap(), scratch }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn ca(&self) -> Ca {
        Ca::open(&self.path("ca")).unwrap()
    }

    fn anchor(&self) -> Anchor {
        Anchor::Bundle(Trust::load(&self.path("ca")).unwrap().bundle().clone(), Vec::new())
    }

    fn invite(
        &self,
        name: &str,
        lifetime: Duration,
        change: impl FnOnce(&mut Invitation),
    ) -> Token {
        let mut invitation = Invitation::default();
        (invitation.name, invitation.is_dhcp_client) = (name.to_owned(), true);
        change(&mut invitation);
        self.ca().invite(&[invitation], lifetime).unwrap().0.remove(0)
    }

    /// Issues a folder that lasts a second, and returns its key.
    fn issue(&self, n: u8, change: impl FnOnce(&mut Host)) -> PrivateKey {
        let (name, address) = (format!("host{n}"), format!("192.0.2.{n}/24").parse().unwrap());
        let mut host = Host::new(&name, mac(n), vec![address]);
        host.valid_for = SECOND;
        change(&mut host);
        self.ca().issue(&host, &self.path(&name)).unwrap();
        PrivateKey::load(&self.path(&name).join("host.key")).unwrap()
    }

    fn join(&mut self, n: u8, key: &PrivateKey, token: &Token) -> Result<Parcel, Error> {
        let (wire, anchor) = (Lan::new(vec![&mut self.issuer]), &Anchor::Token(token.clone()));
        Client { wire, mac: mac(n), key, anchor }.ask(&Ask::Join { token: token.to_string() })
    }

    fn renew(&mut self, key: &PrivateKey) -> Result<Parcel, Error> {
        let anchor = &self.anchor();
        let wire = Lan::new(vec![&mut self.issuer]);
        Client { wire, mac: mac(99), key, anchor }.ask(&Ask::Renew { policy: None })
    }
}

fn certificate(parcel: &Parcel) -> Certificate {
    Certificate::all_from_pem(&parcel.certificates).unwrap().remove(0)
}

#[track_caller]
fn assert_refused(outcome: Result<Parcel, Error>, reason: &str) {
    assert!(matches!(&outcome, Err(Error::Refused(text)) if text.contains(reason)), "{outcome:?}");
}

#[test]
fn a_token_gives_what_was_invited_once_and_the_same_key_may_ask_again() {
    let (mut site, key) = (Site::new(DAY), new_key());
    let token = site.invite("laptop", DAY, |it| it.groups = vec!["staff".parse().unwrap()]);
    let parcel = site.join(1, &key, &token).unwrap();
    let got = certificate(&parcel);
    assert_eq!((got.name(), got.mac(), got.lifetime()), ("laptop", Some(mac(1)), 30 * DAY));
    assert_eq!(
        (got.roles(), got.groups()[0].as_str()),
        (&[Role::Host, Role::DhcpClient][..], "staff")
    );
    assert_eq!(ClientKey::from_pem(&parcel.dhcp_secret).unwrap().client_id().mac, mac(1));
    assert_eq!(parcel.lan, "office");

    assert_eq!(site.join(1, &key, &token).unwrap(), parcel);
    assert_refused(site.join(1, &new_key(), &token), "has been used");
}

#[test]
fn each_bad_join_is_refused_with_its_reason_and_costs_no_token() {
    let mut site = Site::new(DAY);
    let (taken, brief) = (site.issue(7, |_| {}), site.invite("late", SECOND, |_| {}));
    let token = site.invite("laptop", DAY, |_| {});
    let mut wrong = token.to_string();
    wrong.replace_range(4..12, "aaaaaaaa");
    assert_refused(site.join(1, &new_key(), &wrong.parse().unwrap()), "not known");
    assert_refused(site.join(1, &taken, &token), "certified for \"host7\" already");
    assert_refused(site.join(7, &new_key(), &token), "is certified for \"host7\"");
    let pinned = site.invite("desk", DAY, |it| it.mac = Some(mac(5)));
    assert_refused(site.join(6, &new_key(), &pinned), "is for the MAC");
    assert_refused(site.join(5, &new_key(), &token), "is held for the invited host \"desk\"");
    thread::sleep(SECOND);
    assert_refused(site.join(1, &new_key(), &brief), "expired");
    site.join(1, &new_key(), &token).unwrap();
    site.join(5, &new_key(), &pinned).unwrap();
}

#[test]
fn a_request_cannot_name_another_hosts_key_nor_ask_for_a_role() {
    let mut site = Site::new(DAY);
    let (victim, own, anchor) = (site.issue(1, |_| {}), site.issue(2, |_| {}), site.anchor());
    let mut send = |named: &PrivateKey, ask: serde_json::Value| {
        let wire = Lan::new(vec![&mut site.issuer]);
        Client { wire, mac: mac(2), key: &own, anchor: &anchor }.ask_with(|challenge| {
            let proof = hex::encode(own.sign(challenge).unwrap());
            Ok(to_line(&json!({"ask": ask, "key": named.public_key().to_pem(), "proof": proof})))
        })
    };
    assert_refused(send(&victim, json!({"renew": {"policy": null}})), "not signed by the key");
    assert_refused(send(&own, json!({"renew": {"policy": null, "roles": ["router"]}})), "`roles`");
    let renewed = certificate(&send(&own, json!({"renew": {"policy": null}})).unwrap());
    assert_eq!((renewed.name(), renewed.roles()), ("host2", &[Role::Host][..]));
}

#[test]
fn a_proof_is_good_for_one_connection_only() {
    let mut site = Site::new(DAY);
    let (key, anchor, first) = (site.issue(1, |_| {}), site.anchor(), std::cell::OnceCell::new());
    let mut send = || {
        let wire = Lan::new(vec![&mut site.issuer]);
        Client { wire, mac: mac(1), key: &key, anchor: &anchor }.ask_with(|challenge| {
            let proof = first.get_or_init(|| hex::encode(key.sign(challenge).unwrap()));
            let ask = json!({"renew": {"policy": null}});
            Ok(to_line(&json!({"ask": ask, "key": key.public_key().to_pem(), "proof": proof})))
        })
    };
    send().unwrap();
    assert_refused(send(), "not signed by the key");
}

#[test]
fn no_request_goes_to_an_insider_or_another_ca_and_the_true_issuer_is_still_found() {
    let (mut site, mut other, mut insider) = (Site::new(DAY), Site::new(DAY), Site::new(DAY));
    let (ca, key) =
        (Authority::load(&site.path("ca/ca.crt"), &site.path("ca/ca.key")).unwrap(), new_key());
    let host =
        ca.issue(&Template::host("eve", mac(200), []), key.public_key(), SystemTime::now(), DAY);
    insider.issuer.tls = tls::server_config(&key, [&host.unwrap(), ca.certificate()]).unwrap();
    // This one shows the true CA beside a certificate that another has signed.
    let mut pretender = Site::new(DAY);
    let (key, foreign) = pretender.issuer.registrar().certify_issuer(DAY).unwrap();
    pretender.issuer.tls = tls::server_config(&key, [&foreign, ca.certificate()]).unwrap();

    let (token, key) = (site.invite("laptop", DAY, |_| {}), new_key());
    for anchor in [&Anchor::Token(token.clone()), &site.anchor()] {
        for false_issuer in [&mut insider, &mut other, &mut pretender] {
            let wire = Lan::new(vec![&mut false_issuer.issuer]);
            let outcome =
                Client { wire, mac: mac(1), key: &key, anchor }.ask_with(|_| panic!("it asked"));
            assert!(matches!(outcome, Err(Error::Failed(..))), "{outcome:?}");
        }
    }
    let wire = Lan::new(vec![&mut insider.issuer, &mut other.issuer, &mut site.issuer]);
    let mut client = Client { wire, mac: mac(1), key: &key, anchor: &Anchor::Token(token.clone()) };
    client.ask(&Ask::Join { token: token.to_string() }).unwrap();
}

#[test]
fn an_expired_host_renews_within_the_grace_and_a_revoked_or_unknown_one_never() {
    let (mut site, mut strict) = (Site::new(DAY), Site::new(Duration::ZERO));
    let server = site.issue(1, |host| host.dhcp_pool = Some("192.0.2.128/25".parse().unwrap()));
    let (stolen, lapsed) = (site.issue(2, |_| {}), strict.issue(3, |_| {}));
    let mut selection = Selection::default();
    selection.names.push("host2".to_owned());
    site.ca().revoke(&selection).unwrap();
    thread::sleep(SECOND);

    let parcel = site.renew(&server).unwrap();
    let [host, lease] = &Certificate::all_from_pem(&parcel.certificates).unwrap()[..] else {
        panic!()
    };
    assert_eq!(
        (host.lifetime(), lease.lifetime(), lease.pool().is_some()),
        (30 * DAY, 30 * DAY, true)
    );
    assert_eq!(
        MasterKey::all_from_pem(&parcel.dhcp_secret).unwrap(),
        MasterKey::load_all(&site.path("ca/dhcp.secret")).unwrap()
    );
    assert_refused(site.renew(&stolen), "revoked");
    assert_refused(site.renew(&new_key()), "no record");
    assert_refused(
        site.renew(&PrivateKey::load(&site.path("host1/dhcp.key")).unwrap()),
        "no record",
    );
    assert_refused(strict.renew(&lapsed), "too long ago");
}

#[test]
fn lost_frames_are_sent_again_and_a_busy_ca_is_no_refusal() {
    let (mut site, key) = (Site::new(DAY), new_key());
    let token = site.invite("laptop", DAY, |_| {});
    let open = site.ca();
    assert!(
        matches!(site.join(1, &key, &token), Err(Error::Failed(_, text)) if text.contains("try again"))
    );
    drop(open);
    let wire = Lan { loses_every: 2, ..Lan::new(vec![&mut site.issuer]) };
    let mut client = Client { wire, mac: mac(1), key: &key, anchor: &Anchor::Token(token.clone()) };
    client.ask(&Ask::Join { token: token.to_string() }).unwrap();
}

#[test]
fn a_flood_begins_no_handshake_without_a_cookie_and_only_so_many_with_one() {
    let (mut site, now) = (Site::new(DAY), Instant::now());
    let hello = Tunnel::client(&site.anchor(), 0).unwrap().next_data();
    let mut begun = [0; 2];
    for n in 0..1000_u16 {
        let ([high, low], ticket) = (n.to_be_bytes(), Ticket { id: [0; 8], cookie: [0; 8] });
        let (destination, source) = (mac(200), Mac([2, 1, 0, 0, high, low]));
        let discover =
            Frame { destination, source, kind: Type::Discover, ticket, step: 0, data: &[] };
        let offer = site.issuer.handle(now, destination, &discover.emit()).unwrap();
        for (count, ticket) in begun.iter_mut().zip([ticket, Frame::parse(&offer).unwrap().ticket])
        {
            let first = Frame { kind: Type::ToIssuer, ticket, data: &hello, ..discover };
            *count += u32::from(site.issuer.handle(now, destination, &first.emit()).is_some());
        }
    }
    assert_eq!((begun, site.issuer.sessions.len()), ([0, HANDSHAKES_PER_SECOND], 256));
    site.issuer.tick(now + 11 * SECOND).unwrap();
    assert_eq!(site.issuer.sessions.len(), 0);
}
