//! Honest load and floods against a simulated server. The clock is tokio's, paused.

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use tokio::{
    sync::Semaphore,
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use super::*;

const SECOND: Duration = Duration::from_secs(1);
/// The handshakes that each simulated server can answer in a second.
const CAPACITY: u32 = 200;
/// A server that is short of CPU, one in between, and one that needs all 40 places.
const WORKERS: [u32; 3] = [1, 10, 40];

/// A gate with its default limits, in front of a server.
#[derive(Clone)]
struct Service {
    gate: Gate,
    workers: Arc<Semaphore>,
    handshake: Duration,
    start: Instant,
}

/// When a client came, and how long it took to be answered if it was.
type Outcome = (Duration, Option<Duration>);

impl Service {
    fn new(workers: u32, max_waiting: usize) -> Self {
        let gate = gate(|config| {
            (config.puzzles, config.max_waiting) = (Puzzles::Auto, max_waiting);
            (config.load.min_work, config.load.max_work) =
                (Work::from_hashes(16), Work::from_hashes(1024));
        });
        let (handshake, start) = (workers * SECOND / CAPACITY, Instant::now());
        Self { gate, workers: Arc::new(Semaphore::new(workers as usize)), handshake, start }
    }

    /// Starts `count` clients, evenly spread over `span` from `first` on.
    fn clients(
        &self,
        (first, span): (Duration, Duration),
        count: u32,
        source: impl Fn(u32) -> u32,
        solves: bool,
    ) -> JoinSet<Outcome> {
        let client = |index| {
            let (service, peer) = (self.clone(), Ipv4Addr::from_bits(source(index)));
            let arrival = first + span * index / count;
            async move {
                sleep_until(service.start + arrival).await;
                let is_served = service.serve(peer, solves).await;
                (arrival, is_served.then(|| service.start.elapsed() - arrival))
            }
        };
        (0..count).map(client).collect()
    }

    async fn serve(&self, peer: Ipv4Addr, solves: bool) -> bool {
        let verdict = match solves {
            true => pass(&self.gate, &connector(|_| {}), &hello(1)).await,
            false => TestClient::from(peer, &self.gate, &[&hello(1)]).await.verdict().await,
        };
        let Ok(_admitted) = verdict else { return false };
        let _worker = self.workers.acquire().await;
        sleep(self.handshake).await;
        true
    }
}

fn median_delay(outcomes: &[Outcome]) -> Duration {
    let mut delays: Vec<_> =
        outcomes.iter().map(|(_, delay)| delay.expect("all are served")).collect();
    delays.sort();
    delays[delays.len() / 2]
}

#[tokio::test(start_paused = true)]
async fn after_a_burst_nobody_was_refused_and_the_gate_is_back_to_normal() {
    for workers in WORKERS {
        for percent in [10, 50, 95] {
            for solves in [false, true] {
                let (service, rate) = (Service::new(workers, 4096), CAPACITY * percent / 100);
                // As many as the spare capacity can clear in 0.9 s, or else just more than fit.
                let burst = ((CAPACITY - rate) * 9 / 10).max(if workers == 40 { 0 } else { 45 });
                let cleared = SECOND + SECOND * burst / (CAPACITY - rate);
                let span = (cleared + 3 * SECOND).as_secs() as u32;
                let steady =
                    service.clients((Duration::ZERO, span * SECOND), span * rate, |n| n, solves);
                let burst = service.clients((SECOND, Duration::ZERO), burst, |n| !n, solves);
                let case = format!("{workers} workers at {percent}%, solving: {solves}");

                sleep_until(service.start + cleared + 2 * SECOND).await;
                assert_eq!(service.gate.demand(), None, "{case}");
                for (arrival, delay) in [steady.join_all().await, burst.join_all().await].concat() {
                    let delay = delay.expect(&case);
                    let is_normal = delay <= service.handshake + SECOND / 50;
                    assert!(is_normal || arrival < cleared + SECOND / 2, "{case}: {delay:?}");
                }
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_that_overflows_the_queue_does_not_leave_the_gate_refusing() {
    for workers in WORKERS {
        let service = Service::new(workers, 512);
        let steady =
            service.clients((Duration::ZERO, 8 * SECOND), 8 * CAPACITY * 95 / 100, |n| n, false);
        let burst = service.clients((SECOND, SECOND), 1000, |n| !n, false);
        assert!(burst.join_all().await.iter().any(|(_, delay)| delay.is_none()));
        let refused = steady.join_all().await.into_iter().filter(|(_, delay)| delay.is_none());
        let last = refused.map(|(arrival, _)| arrival).max();
        assert!(last < Some(4 * SECOND), "{workers} workers: {last:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_gets_the_places_that_add_throughput_and_no_others() {
    for workers in [1, 40] {
        let service = Service::new(workers, 512);
        let flood = service.clients((Duration::ZERO, 8 * SECOND), 8 * 4 * CAPACITY, |_| 1, false);
        let solvers = service.clients((SECOND, 6 * SECOND), 60, |n| n, true);
        let stock = service.clients((SECOND, 6 * SECOND), 30, |n| n + 2, false);

        // Behind 40 handshakes at the one worker, each would take 200 ms.
        let limit = if workers == 1 { SECOND / 14 } else { 2 * service.handshake };
        for clients in [solvers, stock] {
            let delay = median_delay(&clients.join_all().await);
            assert!(delay < limit, "{workers} workers: {delay:?}");
        }
        assert_eq!(service.gate.demand(), Some(Work::from_hashes(16)));
        let served = flood.join_all().await.iter().filter(|(_, delay)| delay.is_some()).count();
        assert!(served as u32 > 8 * CAPACITY * 3 / 4, "{workers} workers: {served}");
    }
}
