//! The metrics server, over loopback.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    thread::{self, JoinHandle},
};

use cll_support::MetricsServer;

fn start(page: Option<&'static str>) -> (MetricsServer, JoinHandle<()>) {
    let server = MetricsServer::new(TcpListener::bind("127.0.0.1:0").unwrap()).unwrap();
    let thread = thread::spawn(server.accept_loop("text/plain", move || page.map(String::from)));
    (server, thread)
}

fn status(server: &MetricsServer, request: &[u8]) -> String {
    let (mut stream, mut start) = (TcpStream::connect(server.local_addr()).unwrap(), [0; 12]);
    stream.write_all(request).unwrap();
    let _ = stream.shutdown(Shutdown::Write); // the server may have answered and closed already
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).into_owned()
}

#[test]
fn only_a_whole_request_within_the_limit_is_served() {
    let padded = |len: usize| {
        let start = b"GET /metrics HTTP/1.1\r\nUser-Agent: ";
        [start, &vec![0xe9; len - start.len() - 4][..], b"\r\n\r\n"].concat()
    };
    let (server, _) = start(Some("up 1\n"));
    for (request, expected) in [
        (&padded(8192)[..], "200"),
        (&padded(8193), "400"),
        (b"GET /metrics?x=1 HTTP/1.0\n\n", "200"),
        (b"GET /metrics HTTP/1.1\r\n", "400"),
        (b"GET /metricsx HTTP/1.1\r\n\r\n", "404"),
    ] {
        assert_eq!(status(&server, request), expected);
    }
    assert_eq!(status(&start(None).0, &padded(100)), "503");
}

#[test]
fn idle_clients_keep_nobody_out_and_dropping_ends_the_loop() {
    let (server, thread) = start(Some("up 1\n"));
    let idle: Vec<_> = (0..50).map(|_| TcpStream::connect(server.local_addr()).unwrap()).collect();
    assert_eq!(status(&server, b"GET /metrics HTTP/1.1\r\n\r\n"), "200");
    assert_eq!((&idle[0]).read(&mut [0]).unwrap(), 0);
    drop(server);
    thread.join().unwrap();
}
