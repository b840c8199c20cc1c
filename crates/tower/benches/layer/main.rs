//! The layer over HTTP on loopback. Name `idle` or `flood` to run only one.

mod flood;
mod idle;

use std::{net::SocketAddr, thread};

use axum::{
    Router,
    body::to_bytes,
    http::{Request, Response},
    serve::ListenerExt,
};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime,
    sync::oneshot,
};

type Error = Box<dyn std::error::Error + Send + Sync>;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    // `cargo test --all-targets` runs this too, without the flag.
    let (flags, names): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|it| it.starts_with('-'));
    let is_wanted =
        |name| flags.iter().any(|it| it == "--bench") && names.iter().all(|it| it == name);
    if is_wanted("idle") {
        idle::run().await;
    }
    if is_wanted("flood") {
        flood::run().await;
    }
}

/// Serves on a thread of its own, until it is dropped.
struct Server {
    address: SocketAddr,
    _stop: oneshot::Sender<()>,
}

impl Server {
    async fn start(app: Router) -> Self {
        let ((bound, address), (_stop, stopped)) = (oneshot::channel(), oneshot::channel());
        thread::spawn(move || {
            // Beyond one thread for each core, a route's blocking work only queues in the kernel.
            let cores = thread::available_parallelism().unwrap().get();
            let runtime = runtime::Builder::new_current_thread()
                .max_blocking_threads(cores)
                .enable_all()
                .build();
            runtime.unwrap().block_on(async {
                let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
                bound.send(listener.local_addr().unwrap()).unwrap();
                let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
                tokio::spawn(axum::serve(listener, app).into_future());
                _ = stopped.await;
            });
        });
        Self { address: address.await.unwrap(), _stop }
    }
}

async fn connect(address: SocketAddr) -> Result<SendRequest<String>, Error> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

/// Reads the whole response, so that the connection can be used again.
async fn exchange(
    connection: &mut SendRequest<String>,
    request: Request<String>,
) -> Result<Response<()>, Error> {
    connection.ready().await?;
    let (head, body) = connection.send_request(request).await?.into_parts();
    to_bytes(axum::body::Body::new(body), 1 << 10).await?;
    Ok(Response::from_parts(head, ()))
}

fn request() -> Request<String> {
    Request::get("/").header("host", "localhost").body(String::new()).unwrap()
}

/// By the nearest rank.
fn quantile(mut values: Vec<f64>, fraction: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let rank = (values.len() as f64 * fraction).ceil() as usize;
    values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}
