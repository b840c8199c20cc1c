use std::time::Duration;

const MAX_VERIFICATIONS: f64 = 65_536.0;
const MAX_PERIOD_SECS: f64 = 60.0;

/// The attack to withstand, and the CPU to spend on it. All hosts of a LAN should agree on these.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Assumptions {
    /// *g*: the most ports that attack at once. Default: 3.
    pub attackers: u32,
    /// *h*: the most hosts that counter-flood at once. Default: 2.
    pub senders: u32,
    /// *u*: the least part of its fair share of the link that a sender gets. Default: 0.4.
    pub unbalance: f64,
    /// The part of one core to spend on verifying. Default: 0.25.
    pub cpu_share: f64,
    /// How many packets a whole core verifies in a second, certificates included.
    pub verifications_per_second: f64,
}

impl Assumptions {
    /// The defaults, for a core of this speed.
    pub fn new(verifications_per_second: f64) -> Self {
        Self { attackers: 3, senders: 2, unbalance: 0.4, cpu_share: 0.25, verifications_per_second }
    }
}

/// An assumption that no parameters can meet.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(&'static str);

/// What follows from the [`Assumptions`]. None of it depends on the link's speed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Parameters {
    link_share: f64,
    verifications: usize,
    period: Duration,
}

impl Parameters {
    /// Fails unless every assumption is in range, *v* is at most 65,536 and *t* at most a minute.
    pub fn new(assumed: &Assumptions) -> Result<Self, Error> {
        let require = |holds: bool, message| holds.then_some(()).ok_or(Error(message));
        let is_share = |value: f64| value > 0.0 && value <= 1.0;
        require(
            assumed.attackers > 0 && assumed.senders > 0,
            "attackers and senders must be at least 1",
        )?;
        require(is_share(assumed.unbalance), "the unbalance must be above 0 and at most 1")?;
        require(is_share(assumed.cpu_share), "the CPU share must be above 0 and at most 1")?;

        let link_share =
            assumed.unbalance / (f64::from(assumed.attackers) + f64::from(assumed.senders));
        // Four times the least v that works leaves room to double the burst twice. The epsilon keeps
        // a whole quotient from being rounded up.
        let verifications = (4.0 / link_share - 1e-9).ceil();
        require(
            verifications <= MAX_VERIFICATIONS,
            "too many attackers and senders for this unbalance",
        )?;
        let seconds = verifications / (assumed.cpu_share * assumed.verifications_per_second);
        require(
            (1e-6..=MAX_PERIOD_SECS).contains(&seconds),
            "the CPU share and speed give no usable period",
        )?;
        Ok(Self {
            link_share,
            verifications: verifications as usize,
            period: Duration::from_secs_f64(seconds),
        })
    }

    /// *k*: the least part of the victim's link that a counter-flooding sender gets.
    pub fn link_share(&self) -> f64 {
        self.link_share
    }

    /// *v*: how many packets are verified in each period.
    pub fn verifications(&self) -> usize {
        self.verifications
    }

    /// *t*: how long the arbiter collects.
    pub fn period(&self) -> Duration {
        self.period
    }

    /// *p*: for how long, within one period, a sender's copies must arrive.
    pub fn presence(&self) -> Duration {
        self.period.div_f64(self.link_share * self.verifications as f64)
    }

    /// 2*p*: a burst this long has *p* inside one period, whenever it starts.
    pub fn burst(&self) -> Duration {
        2 * self.presence()
    }

    /// *p* + 2*t*: the longest time from the start of a burst until its packet is verified.
    pub fn worst_delay(&self) -> Duration {
        self.presence() + 2 * self.period
    }
}
