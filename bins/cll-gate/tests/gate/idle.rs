//! An idle gate is invisible.

use cll_lab::gate::wire;

use super::*;

#[tokio::test]
async fn curl_openssl_and_rustls_pass_on_both_versions() {
    let site = Site::start();
    let gate = serve(&site, "");
    for (minor, tls13) in [(2, false), (3, true)] {
        let (version, page) = (format!("TLSv1.{minor}"), format!("TLSv1.{minor} "));
        assert_eq!(curl(&site, &gate, &format!("--tls-max 1.{minor}")), Ok(page.clone()));
        let check = "-brief -CAfile server.crt -verify_return_error";
        let openssl = format!("s_client -connect {} -tls1_{minor} {check}", gate.address);
        assert!(run(&site, "openssl", &openssl).unwrap().contains(&version));
        assert_eq!(TlsClient::with(&site, tls13, |_| {}).page(gate.address).await.unwrap(), page);
    }
    assert_eq!((gate.metric("challenges_total"), site.connections()), (0, 6));
}

#[tokio::test]
async fn a_large_hello_passes_in_small_records() {
    let site = Site::start();
    let gate = serve(&site, "");
    for tls13 in [false, true] {
        let client = TlsClient::with(&site, tls13, |config| {
            config.alpn_protocols = vec![vec![b'x'; 250]; 240];
            config.alpn_protocols.push(b"http/1.1".to_vec());
            config.max_fragment_size = Some(64);
        });
        assert!(client.hello().len() > 60_000);
        client.page(gate.address).await.unwrap();
    }
}

#[test]
fn the_server_sees_nothing_until_the_last_byte_of_a_hello() {
    let site = Site::start();
    let (gate, hello) = (serve(&site, ""), wire::records(&TlsClient::new(&site).hello()[5..], 1));
    let ((last, start), mut stream) = (hello.split_last().unwrap(), send(gate.address, b""));
    stream.set_nodelay(true).unwrap();
    start.iter().for_each(|&byte| stream.write_all(&[byte]).unwrap());
    gate.wait_for_metric("waiting", 1);
    assert_eq!(site.connections(), 0);
    stream.write_all(&[*last]).unwrap();
    assert_eq!(first_byte(&mut stream), 22);
}

#[tokio::test]
async fn a_download_arrives_whole_through_both_proxies_at_a_slow_reader() {
    let site = Site::start();
    let gate = serve(&site, "");
    let (solver, (mut sink, mut drain)) = (connect(&site, &gate, ""), tokio::io::duplex(4096));
    let client = TlsClient::new(&site);
    let download =
        async move { client.get(solver.address, "/bulk", &mut sink).await.map(|_| solver) };
    let mut nowhere = tokio::io::sink();
    let (download, len) = tokio::join!(download, tokio::io::copy(&mut drain, &mut nowhere));
    assert_eq!(download.and(len).unwrap(), Site::BULK_LEN);
}

#[test]
fn nginx_learns_the_clients_address_from_either_proxy_protocol() {
    let site = Site::start();
    for version in ["v1", "v2"] {
        let gate = Proxy::serve(GATE, &site, site.proxied, &format!("--proxy-protocol {version}"));
        assert_eq!(curl(&site, &gate, "--interface 127.0.0.77").unwrap(), "TLSv1.3 127.0.0.77");
    }
}
