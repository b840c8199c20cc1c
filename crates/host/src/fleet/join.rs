//! `clld join`.

use std::{
    thread,
    time::{Duration, Instant, SystemTime},
};

use cll_ca::{Address, Token};
use cll_fleet::{Anchor, Ask, Client, Parcel};
use cll_linux::Netlink;
use cll_pki::{
    Certificate, KeyType, Mac, PrivateKey, Role, TrustBundle,
    files::{self, NewFile},
};

use super::wire::LinkWire;
use crate::{
    error::{Error, fail},
    folder::paths::{
        CA_CERTIFICATE, CONFIG, DHCP_SECRET, HOST_CERTIFICATE, HOST_KEY, POLICY, Paths, REVOKED,
        is_present,
    },
    network::{bridge_reconciler::bridge_of, interface},
};

const RETRY_AFTER: Duration = Duration::from_millis(500);

/// Makes a key, has an issuer on `interface` certify it for `token`, and writes a folder that is
/// ready to run. It tries for `patience`.
///
/// The key is written first and is used again, so a join that was cut short can be repeated.
pub fn join(
    paths: &Paths,
    interface: &str,
    token: &Token,
    patience: Duration,
) -> Result<Certificate, Error> {
    for name in [HOST_CERTIFICATE, CA_CERTIFICATE, CONFIG, DHCP_SECRET, REVOKED] {
        let file = paths.config.join(name);
        if is_present(&file)? {
            fail!(
                "{} exists already; move the folder away, or choose another --dir",
                file.display()
            );
        }
    }
    let mut netlink = Netlink::open()?;
    let link = interface::find_link(&mut netlink, interface)?;
    let links = netlink.links()?;
    let bridge = bridge_of(&links, &link);
    interface::check_kind(&links, &link, bridge.map(|bridge| &*bridge.name))?;
    // A port's frames go to its bridge, whose MAC is the one to certify.
    let link = bridge.unwrap_or(&link).clone();
    if !link.is_up {
        netlink.set_up(&link)?;
    }
    let (wire, mac) = (LinkWire::open(&link)?, Mac(link.mac.unwrap_or_default()));
    let (key, anchor) = (load_or_make_key(paths)?, Anchor::Token(token.clone()));

    let (mut client, start) = (Client { wire, mac, key: &key, anchor: &anchor }, Instant::now());
    let parcel = loop {
        match client.ask(&Ask::Join { token: token.to_string() }) {
            Ok(parcel) => break parcel,
            Err(error @ cll_fleet::Error::Refused(_)) => fail!("{error}"),
            Err(error) if start.elapsed() >= patience => fail!("{interface}: {error}"),
            Err(_) => thread::sleep(RETRY_AFTER),
        }
    };
    let certificate = check(&parcel, &key)?;
    write(paths, interface, &parcel).map(|()| certificate)
}

fn load_or_make_key(paths: &Paths) -> Result<PrivateKey, Error> {
    let file = paths.config.join(HOST_KEY);
    if is_present(&file)? {
        return Ok(PrivateKey::load(&file)?);
    }
    let key = PrivateKey::generate(KeyType::Ed25519)?;
    files::create_all(&paths.config, &[NewFile::secret(HOST_KEY, &key.to_pem())])?;
    Ok(key)
}

fn check(parcel: &Parcel, key: &PrivateKey) -> Result<Certificate, Error> {
    let certificate = Certificate::all_from_pem(&parcel.certificates)?.swap_remove(0);
    let trust = TrustBundle::new(Certificate::all_from_pem(&parcel.authorities)?)?;
    trust.verify(&certificate, Role::Host, SystemTime::now()).map_err(Error::new)?;
    if certificate.public_key() != key.public_key() {
        fail!("the issuer has sent a certificate for another key");
    }
    Ok(certificate)
}

fn write(paths: &Paths, interface: &str, parcel: &Parcel) -> Result<(), Error> {
    let addresses = parcel.addresses.iter().map(|address| address.parse());
    let addresses: Vec<Address> = addresses.collect::<Result<_, _>>().map_err(Error::new)?;
    let quoted = |text: &str| serde_json::Value::from(text).to_string(); // also a TOML string
    let config = cll_ca::initial_config(&addresses)
        .replace("#interface = \"eth0\"", &format!("interface = {}", quoted(interface)))
        .replace("#auto_renew = true", "auto_renew = true")
        .replace("#lan = \"\"", &format!("lan = {}", quoted(&parcel.lan)));
    let files = [
        (CA_CERTIFICATE, &parcel.authorities),
        (REVOKED, &parcel.revocations),
        (CONFIG, &config),
        (DHCP_SECRET, &parcel.dhcp_secret),
        (HOST_CERTIFICATE, &parcel.certificates),
    ];
    let files =
        files.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| match name {
            DHCP_SECRET => NewFile::secret(name, text),
            _ => NewFile::public(name, text),
        });
    files::create_all(&paths.config, &files.collect::<Vec<_>>())?;

    // With the policy in its state, the host follows it from its first frame.
    if !parcel.policy.is_empty() && paths.lock()?.is_some() {
        files::replace(&paths.state.join(POLICY), &parcel.policy, true)?;
    }
    Ok(())
}
