//! Two endpoints talk over a pair of channels, which stand in for an Ethernet cable.

use std::time::{Duration, SystemTime};

use cll_proto::{Config, Credentials, driver::Driver, pki::*};
use futures::{SinkExt, StreamExt, channel::mpsc};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (now, day) = (SystemTime::now(), Duration::from_secs(86_400));
    let ca = Authority::create("lab", PrivateKey::generate(KeyType::Ed25519)?, now, day)?;
    let host = |name, n| -> Result<Driver, Box<dyn std::error::Error>> {
        let key = PrivateKey::generate(KeyType::Ed25519)?;
        let template = Template::host(name, Mac([2, 0, 0, 0, 0, n]), [[192, 0, 2, n].into()]);
        let certificate = ca.issue(&template, key.public_key(), now, day)?;
        let trust = TrustBundle::new([ca.certificate().clone()])?;
        Ok(Driver::new(Config::default(), Credentials::new(certificate, key, trust)?)?)
    };

    let ((to_bob, from_alice), (to_alice, from_bob)) = (mpsc::channel(64), mpsc::channel(64));
    let (mut alice, mut events) = host("alice", 1)?.spawn(from_bob.map(Ok), to_bob);
    let (mut bob, _) = host("bob", 2)?.spawn(from_alice.map(Ok), to_alice);

    // Bob's MAC, Alice's MAC, an EtherType and a payload. The frame waits for the handshake.
    alice.send(b"\x02\0\0\0\0\x02\x02\0\0\0\0\x01\x88\xb5hello".to_vec()).await?;
    let frame = bob.next().await.ok_or("the link has ended")?;
    println!("alice: {}", events.next().await.ok_or("the link has ended")?);
    println!("bob: received {:?}", str::from_utf8(&frame[14..])?);
    Ok(())
}
