//! The measurements, with ordinary sockets.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

use super::stage::{Stage, failed};
use crate::error::Error;

const LATER_ROUND_TRIPS: usize = 101;
const STREAM_TIME: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(5);

/// The first round trip, and the median of the later ones.
pub(super) fn round_trips(stage: &Stage) -> Result<(Duration, Duration), Error> {
    let (alice, bob) = (stage.alice.udp_socket()?, stage.bob.udp_socket()?);
    let round_trip = || {
        let (start, mut buffer) = (Instant::now(), [0; 64]);
        alice.send_to(&buffer, bob.local_addr()?)?;
        let (_, sender) = bob.recv_from(&mut buffer)?;
        bob.send_to(&buffer, sender)?;
        alice.recv(&mut buffer).map(|_| start.elapsed())
    };
    let first = round_trip().map_err(failed)?;
    let later = (0..LATER_ROUND_TRIPS).map(|_| round_trip());
    let mut later = later.collect::<io::Result<Vec<_>>>().map_err(failed)?;
    later.sort_unstable();
    Ok((first, later[LATER_ROUND_TRIPS / 2]))
}

/// The bytes that Bob received, and the time that they took.
pub(super) fn stream(stage: &Stage) -> Result<(u64, Duration), Error> {
    let listener =
        stage.bob.namespace.run(|| TcpListener::bind((stage.bob.ip, 0)))?.map_err(failed)?;
    let address = listener.local_addr().map_err(failed)?;
    let alice = stage.alice.namespace.run(|| TcpStream::connect_timeout(&address, PATIENCE))?;
    let (alice, (bob, _)) = (alice.map_err(failed)?, listener.accept().map_err(failed)?);
    let start = Instant::now();
    thread::scope(|scope| {
        let sender = scope.spawn(|| send_until(alice, start + STREAM_TIME));
        let bytes = receive_all(bob)?;
        let time = start.elapsed();
        sender
            .join()
            .unwrap_or_else(|cause| std::panic::resume_unwind(cause))
            .map(|()| (bytes, time))
    })
    .map_err(failed)
}

fn send_until(mut stream: TcpStream, end: Instant) -> io::Result<()> {
    stream.set_write_timeout(Some(PATIENCE))?;
    let block = vec![0; 128 << 10];
    while Instant::now() < end {
        stream.write_all(&block)?;
    }
    Ok(())
}

fn receive_all(mut stream: TcpStream) -> io::Result<u64> {
    stream.set_read_timeout(Some(PATIENCE))?;
    let (mut block, mut total) = (vec![0; 128 << 10], 0);
    while let len @ 1.. = stream.read(&mut block)? {
        total += len as u64;
    }
    Ok(total)
}
