//! Serving Prometheus metrics.

pub(crate) mod page;

use std::{
    io,
    net::SocketAddr,
    sync::Mutex,
    time::{Duration, Instant},
};

use cll_support::MetricsServer;
use socket2::{Domain, Socket, Type};

use self::page::Report;
use crate::{
    error::Error,
    threads::{Supervisor, lock},
};

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// However many clients there are, the workers are interrupted only this often.
const CACHE_FOR: Duration = Duration::from_millis(500);

/// Listens until it is dropped.
#[derive(Debug)]
pub(crate) struct Server {
    address: SocketAddr,
    server: MetricsServer,
}

impl Server {
    pub(crate) fn bind(address: SocketAddr) -> Result<Self, Error> {
        let listen = || {
            let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
            socket.set_reuse_address(true)?;
            // The address may be one that the TAP has yet to get.
            socket.set_freebind_v4(true)?;
            socket.bind(&address.into())?;
            socket.listen(64)?;
            io::Result::Ok(Self { address, server: MetricsServer::new(socket.into())? })
        };
        listen().map_err(|error| {
            Error::new(format_args!(
                "cannot serve metrics on {address}: {error}; set `metrics` to a free port above 1023"
            ))
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// `report` gives `None` once the daemon has ended.
    pub(crate) fn serve(
        &self,
        supervisor: &Supervisor,
        report: impl Fn() -> Option<Report> + Send + Sync + 'static,
    ) -> Result<(), Error> {
        let cache = Mutex::new(None::<(Instant, String)>);
        let page = move || {
            let mut cached = lock(&cache);
            if cached.as_ref().is_none_or(|(made, _)| made.elapsed() > CACHE_FOR) {
                let text = report()?.render();
                *cached = Some((Instant::now(), text));
            }
            cached.as_ref().map(|(_, text)| text.clone())
        };
        supervisor.spawn("metrics", &[], self.server.accept_loop(CONTENT_TYPE, page)).map(drop)
    }
}
