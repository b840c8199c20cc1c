//! The choice of kernel for long runs of modular squarings.

use std::sync::LazyLock;
use std::time::Duration;

use num_bigint::BigUint;

use super::Backend;
#[cfg(target_arch = "x86_64")]
use super::avx2::Folding;
#[cfg(feature = "gmp")]
use super::gmp::ModularPower;
use super::montgomery::Montgomery;
use crate::clock::Instant;

/// The race takes a few milliseconds.
const TURNS: usize = 9;
const SQUARINGS_PER_TURN: u64 = 256;
/// An unoptimised build gets fewer turns.
const MAX_RACE_TIME: Duration = Duration::from_millis(100);

/// No feature flag tells how fast a core's vector multiplier is, so the kernels race once.
static WINNER: LazyLock<&str> = LazyLock::new(|| {
    let modulus = (BigUint::from(1u8) << 2048u16) - 1557u16;
    let mut runners: Vec<_> = Squarer::available(&modulus).map(|it| (Duration::MAX, it)).collect();
    let (base, start) = (&modulus / 3u8, Instant::now());
    for _ in (0..TURNS).take_while(|_| start.elapsed() < MAX_RACE_TIME) {
        for (best, squarer) in &mut runners {
            let turn = Instant::now();
            std::hint::black_box(squarer.square_repeatedly(&base, SQUARINGS_PER_TURN));
            *best = turn.elapsed().min(*best);
        }
    }
    runners.iter().min_by_key(|(best, _)| *best).map_or("", |(_, squarer)| squarer.name())
});

/// Squares modulo one public odd number. Every kernel gives the same results.
#[derive(Clone, Debug)]
pub(crate) enum Squarer {
    #[cfg(target_arch = "x86_64")]
    Folding(Folding),
    #[cfg(feature = "gmp")]
    Gmp(ModularPower),
    Montgomery(Montgomery),
}

impl Squarer {
    pub(crate) fn fastest(modulus: &BigUint) -> Self {
        let winner = Self::available(modulus).find(|squarer| squarer.name() == *WINNER);
        winner.unwrap_or_else(|| Self::on(Backend::fastest(), modulus))
    }

    fn on(backend: Backend, modulus: &BigUint) -> Self {
        match backend {
            #[cfg(feature = "gmp")]
            Backend::Gmp => Self::Gmp(ModularPower::new(modulus)),
            _ => Self::Montgomery(Montgomery::new(backend, modulus)),
        }
    }

    /// The name of the kernel that [`Self::fastest`] picks.
    pub(crate) fn fastest_name() -> &'static str {
        *WINNER
    }

    /// What this build and CPU can run for `modulus`.
    pub(crate) fn available(modulus: &BigUint) -> impl Iterator<Item = Self> {
        let all = Backend::available().map(|backend| Self::on(backend, modulus));
        #[cfg(target_arch = "x86_64")]
        let all = Folding::new(modulus).map(Self::Folding).into_iter().chain(all);
        all
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Folding(_) => "avx2",
            #[cfg(feature = "gmp")]
            Self::Gmp(_) => Backend::Gmp.name(),
            Self::Montgomery(montgomery) => montgomery.backend.name(),
        }
    }

    /// `base` to the power 2^`count`, for a `base` below the modulus.
    pub(crate) fn square_repeatedly(&self, base: &BigUint, count: u64) -> BigUint {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Folding(folding) => folding.square_repeatedly(base, count),
            #[cfg(feature = "gmp")]
            Self::Gmp(power) => power.square_repeatedly(base, count),
            Self::Montgomery(montgomery) => montgomery.square_repeatedly(base, count),
        }
    }
}
