//! Honest load with a burst, from a tenth of the server's capacity to nearly all of it.
//!
//! The server answers any ClientHello after 100 ms, and works on 40 at once, as many as the gate
//! gives it. Every place that the gate leaves empty is therefore capacity that it has lost.

use std::{net::SocketAddr, time::Duration};

use cll_lab::gate::{Proxy, Site, TlsClient};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use crate::{GATE, measure::quantile};

const HANDSHAKE: Duration = Duration::from_millis(100);
const CAPACITY: u32 = 400;
const BURST_AT: Duration = Duration::from_secs(1);
const SECONDS: u32 = 6;

pub(crate) async fn run(site: &Site) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (backend, hello) = (listener.local_addr().unwrap(), TlsClient::new(site).hello());
    let server = tokio::spawn(serve(listener));
    for (percent, burst) in [(10, 300), (50, 200), (80, 100), (95, 20)] {
        for puzzles in ["never", "auto"] {
            let gate = Proxy::serve(GATE, site, backend, &format!("--puzzles {puzzles}"));
            let (rate, start) = (CAPACITY * percent / 100, Instant::now());
            let steady = (0..SECONDS * rate).map(|index| Duration::from_secs(index.into()) / rate);
            let arrivals = steady.chain((0..burst).map(|_| BURST_AT));
            let client = |(index, arrival)| {
                let (hello, gate) = (hello.clone(), gate.address);
                async move {
                    sleep_until(start + arrival).await;
                    let is_served =
                        request(index, gate, &hello).await.is_ok_and(|byte| byte == hello[0]);
                    (arrival, is_served.then(|| (start + arrival).elapsed()))
                }
            };
            let outcomes = (0..).zip(arrivals).map(client).collect::<JoinSet<_>>().join_all().await;

            let refused = outcomes.iter().filter(|(_, delay)| delay.is_none()).count();
            let median_in_second = |second| {
                let during = outcomes.iter().filter(|(arrival, _)| arrival.as_secs() == second);
                let delays: Vec<_> =
                    during.filter_map(|(_, delay)| Some(1e3 * (*delay)?.as_secs_f64())).collect();
                quantile(&delays, 0.5)
            };
            println!(
                "{percent}% and a burst of {burst}, --puzzles {puzzles}: {refused} of {} refused; median \
                 {:.0} ms before the burst, {:.0} ms from 2 to 3 s after it",
                outcomes.len(),
                median_in_second(0),
                median_in_second(BURST_AT.as_secs() + 2),
            );
        }
    }
    server.abort();
}

async fn serve(listener: TcpListener) {
    while let Ok((mut stream, _)) = listener.accept().await {
        tokio::spawn(async move {
            let mut hello = Vec::with_capacity(4 << 10);
            stream.read_buf(&mut hello).await?;
            sleep(HANDSHAKE).await;
            stream.write_all(&hello[..hello.len().min(1)]).await
        });
    }
}

/// The first byte of the answer. Each client has an address of its own.
async fn request(index: u16, gate: SocketAddr, hello: &[u8]) -> std::io::Result<u8> {
    let ([high, low], socket) = (index.to_be_bytes(), TcpSocket::new_v4()?);
    socket.bind(([127, 1, high, low], 0).into())?;
    let mut stream = socket.connect(gate).await?;
    stream.write_all(hello).await?;
    stream.read_u8().await
}
