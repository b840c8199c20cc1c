//! Honest clients, and what they cost the programs that serve them.

use std::{fs, net::SocketAddr, time::Duration};

use cll_lab::{gate::TlsClient, lan::Process};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};

/// When a request began, and how long it took if it succeeded, in seconds.
pub(crate) type Sample = (f64, Option<f64>);

/// Starts requests at a steady rate, however long the earlier ones take.
pub(crate) async fn paced(
    client: &TlsClient,
    to: SocketAddr,
    per_second: u32,
    seconds: u32,
) -> Vec<Sample> {
    let (start, mut requests) = (Instant::now(), JoinSet::new());
    for index in 0..per_second * seconds {
        let (client, offset) = (client.clone(), Duration::from_secs(index.into()) / per_second);
        sleep_until(start + offset).await;
        requests.spawn(async move {
            let page = client.page(to).await;
            (offset.as_secs_f64(), page.ok().map(|_| (start + offset).elapsed().as_secs_f64()))
        });
    }
    requests.join_all().await
}

pub(crate) fn summary(samples: &[Sample]) -> String {
    let delays: Vec<_> = samples.iter().filter_map(|&(_, delay)| delay).collect();
    let [median, p99] = [0.5, 0.99].map(|fraction| 1e3 * quantile(&delays, fraction));
    let (served, all) = (delays.len(), samples.len());
    format!("{served} of {all} served, median {median:.1} ms, 99th percentile {p99:.1} ms")
}

/// What clients that ask again as soon as they are answered achieved.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Throughput {
    pub(crate) requests: f64,
    pub(crate) seconds: f64,
}

pub(crate) async fn saturate(
    client: &TlsClient,
    (to, path): (SocketAddr, &'static str),
    clients: usize,
    duration: Duration,
) -> Throughput {
    let start = Instant::now();
    let each = |client: TlsClient| async move {
        let mut requests = 0.0;
        while start.elapsed() < duration {
            client.get(to, path, &mut tokio::io::sink()).await.unwrap();
            requests += 1.0;
        }
        requests
    };
    let all: JoinSet<f64> = std::iter::repeat_n(client.clone(), clients).map(each).collect();
    Throughput {
        requests: all.join_all().await.iter().sum(),
        seconds: start.elapsed().as_secs_f64(),
    }
}

/// By the nearest rank.
pub(crate) fn quantile(values: &[f64], fraction: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = (sorted.len() as f64 * fraction).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

/// The time that it has run, in the kernel or not.
pub(crate) fn cpu_seconds(process: &Process) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    let ticks = stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap());
    ticks.sum::<f64>() / TICKS_PER_SECOND
}

pub(crate) fn peak_memory_mib(process: &Process) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let kib = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    kib.parse::<f64>().unwrap() / 1024.0
}
