//! Just enough HTTP for a metrics scraper.

use std::{io, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

pub(super) const MAX_SCRAPERS: usize = 32;

const MAX_REQUEST_LEN: u64 = 8 << 10;
const TIMEOUT: Duration = Duration::from_secs(5);
const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn answer(mut stream: TcpStream, metrics: impl FnOnce() -> String) {
    let exchange = async {
        let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_LEN)).lines();
        let request = lines.next_line().await?.unwrap_or_default();
        while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}

        let (status, content_type, body) =
            match request.split([' ', '?']).take(2).eq(["GET", "/metrics"]) {
                true => ("200 OK", CONTENT_TYPE, metrics() + "# EOF\n"),
                false => ("404 Not Found", "text/plain", "Try GET /metrics\n".to_owned()),
            };
        let response = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\
             Connection: close\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(response.as_bytes()).await
    };
    let _: Result<io::Result<()>, _> = timeout(TIMEOUT, exchange).await;
}
