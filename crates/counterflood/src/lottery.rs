use crate::Parameters;

/// The baseline to compare an [`Arbiter`](crate::Arbiter) with: *v* packets of each period, drawn
/// at random. It guarantees nothing, and its draws are not secret.
#[derive(Debug)]
pub struct Lottery {
    capacity: usize,
    drawn: Vec<Box<[u8]>>,
    offered: u64,
    random: fastrand::Rng,
}

impl Lottery {
    /// A lottery at the start of a period.
    pub fn new(parameters: &Parameters, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self { capacity: parameters.verifications(), drawn: Vec::new(), offered: 0, random }
    }

    /// Gives one packet the same chance as every other in the period.
    pub fn offer(&mut self, packet: &[u8]) {
        self.offered += 1;
        if self.drawn.len() < self.capacity {
            self.drawn.push(packet.into());
        } else if let Ok(place) = usize::try_from(self.random.u64(..self.offered))
            && let Some(loser) = self.drawn.get_mut(place)
        {
            *loser = packet.into();
        }
    }

    /// Returns the packets drawn, copies and all, and begins the next period.
    pub fn end_period(&mut self) -> Vec<Box<[u8]>> {
        self.offered = 0;
        std::mem::take(&mut self.drawn)
    }

    /// The chance that a packet is drawn if it is `copies` of the `total` in a period.
    pub fn chance(&self, copies: u64, total: u64) -> f64 {
        let others = total.saturating_sub(copies);
        let draws = 0..total.min(self.capacity as u64);
        let each_misses =
            draws.map(|drawn| others.saturating_sub(drawn) as f64 / (total - drawn) as f64);
        1.0 - each_misses.product::<f64>()
    }
}
