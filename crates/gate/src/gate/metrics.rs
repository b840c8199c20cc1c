//! What a gate counts.

use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use super::{class::Class, scheduler::Load};
use crate::refusal;

/// Counters told apart by one label.
#[derive(Debug, Clone)]
pub(crate) struct LabelledCounter {
    label: &'static str,
    counters: Family<[(&'static str, &'static str); 1], Counter>,
}

impl LabelledCounter {
    /// Every value is there from the start, so that a rate over it is never missing.
    pub(crate) fn register(
        registry: &mut Registry,
        (name, help): (&str, &str),
        label: &'static str,
        values: impl IntoIterator<Item = &'static str>,
    ) -> Self {
        let counters = Family::default();
        values.into_iter().for_each(|value| drop(counters.get_or_create(&[(label, value)])));
        registry.register(name, help, counters.clone());
        Self { label, counters }
    }

    pub(crate) fn count(&self, value: &'static str) {
        self.counters.get_or_create(&[(self.label, value)]).inc();
    }
}

#[derive(Debug)]
pub(super) struct Metrics {
    pub(super) admitted: LabelledCounter,
    pub(super) refused: LabelledCounter,
    pub(super) challenges: Counter,
    pub(super) beacon_misses: Counter,
    committed: Gauge,
    queued: Gauge,
    waiting: Gauge,
    work: Gauge,
    replay_store_failures: Counter,
    registry: Registry,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut registry = registry();
        let admitted = ("admitted", "Connections admitted");
        let admitted = LabelledCounter::register(
            &mut registry,
            admitted,
            "class",
            Class::ALL.map(Class::label),
        );
        let (refused, reasons) =
            (("refused", "Connections refused"), refusal::LABELS.map(|(_, it)| it));
        let refused = LabelledCounter::register(&mut registry, refused, "reason", reasons);
        let [challenges, beacon_misses, replay_store_failures] = [
            ("challenges", "Puzzles issued"),
            ("beacon_misses", "Solutions to a beacon's puzzle that did not suffice"),
            (
                "replay_store_failures",
                "Solutions that the replay store was too slow or unable to judge",
            ),
        ]
        .map(|(name, help)| {
            let counter = Counter::default();
            registry.register(name, help, counter.clone());
            counter
        });
        let [committed, queued, waiting, work] = [
            ("committed", "Handshakes that the server is committed to"),
            ("queued", "Connections that wait for their turn"),
            ("waiting", "Connections not yet admitted, each once for every 16 KiB buffered"),
            ("work", "The work asked of a client in hashes, or 0"),
        ]
        .map(|(name, help)| gauge(&mut registry, name, help));
        Self {
            admitted,
            refused,
            challenges,
            beacon_misses,
            committed,
            queued,
            waiting,
            work,
            replay_store_failures,
            registry,
        }
    }

    /// The metrics, without the `# EOF` line that ends an exposition.
    pub(super) fn render(&self, load: Load, waiting: usize, replay_store_failures: u64) -> String {
        self.replay_store_failures.inner().fetch_max(replay_store_failures, Relaxed);
        self.committed.set(load.committed as i64);
        self.queued.set(load.queued as i64);
        self.waiting.set(waiting as i64);
        self.work.set(load.work.unwrap_or_default().hashes() as i64);
        render(&self.registry)
    }
}

pub(crate) fn registry() -> Registry {
    Registry::with_prefix("cll_gate")
}

pub(crate) fn gauge(registry: &mut Registry, name: &str, help: &str) -> Gauge {
    let gauge = Gauge::default();
    registry.register(name, help, gauge.clone());
    gauge
}

pub(crate) fn render(registry: &Registry) -> String {
    let mut exposition = String::new();
    text::encode_registry(&mut exposition, registry).expect("a string takes any text");
    exposition
}
