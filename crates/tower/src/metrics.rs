//! What a layer counts.

use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{Refusal, scheduler::Load};

#[derive(Debug)]
pub(crate) struct Metrics {
    pub(crate) admitted_idle: Counter,
    pub(crate) admitted_pass: Counter,
    pub(crate) admitted_solved: Counter,
    pub(crate) challenges: Counter,
    refused: [Counter; Refusal::ALL.len()],
    store_failures: Counter,
    /// The running and the queued requests, and the work.
    gauges: [Gauge; 3],
    registry: Registry,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("cll_tower");
        let [admitted_idle, admitted_pass, admitted_solved] = labelled(
            &mut registry,
            ("admitted", "Requests admitted"),
            "by",
            ["idle", "pass", "solution"],
        );
        let reasons = Refusal::ALL.map(Refusal::label);
        let refused = labelled(&mut registry, ("refused", "Requests refused"), "reason", reasons);
        let (challenges, store_failures) = (Counter::default(), Counter::default());
        registry.register("challenges", "Puzzles issued", challenges.clone());
        let help = "Solutions that the replay store was too slow or unable to judge";
        registry.register("replay_store_failures", help, store_failures.clone());
        let gauges = <[Gauge; 3]>::default();
        registry.register("running", "Requests that the routes are working on", gauges[0].clone());
        registry.register("queued", "Requests that wait for their turn", gauges[1].clone());
        registry.register("work", "The work asked of a client in hashes, or 0", gauges[2].clone());
        Self {
            admitted_idle,
            admitted_pass,
            admitted_solved,
            challenges,
            refused,
            store_failures,
            gauges,
            registry,
        }
    }

    pub(crate) fn count_refusal(&self, refusal: Refusal) {
        self.refused[refusal as usize].inc();
    }

    pub(crate) fn render(&self, load: Load, store_failures: u64) -> String {
        let values = [
            load.running as i64,
            load.queued as i64,
            load.work.unwrap_or_default().hashes() as i64,
        ];
        self.gauges.iter().zip(values).for_each(|(gauge, value)| _ = gauge.set(value));
        self.store_failures.inner().fetch_max(store_failures, Relaxed);
        let mut page = String::new();
        text::encode_registry(&mut page, &self.registry).expect("a string takes any text");
        page
    }
}

/// One counter for each of the label's values. Counting through them takes no lock.
fn labelled<const N: usize>(
    registry: &mut Registry,
    (name, help): (&str, &str),
    label: &'static str,
    values: [&'static str; N],
) -> [Counter; N] {
    let family = Family::<[(&str, &str); 1], Counter>::default();
    registry.register(name, help, family.clone());
    values.map(|value| family.get_or_create(&[(label, value)]).clone())
}
