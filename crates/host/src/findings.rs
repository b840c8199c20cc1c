//! What is wrong with the host. The log, `reload`, `status`, the metrics and `doctor` all report
//! the same [`Finding`]s.

use std::{
    collections::BTreeMap,
    fmt::Display,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use crate::threads::lock;

const MINUTE: Duration = Duration::from_secs(60);
/// A finding that lasts is logged again after this time.
const DAY: Duration = Duration::from_secs(86_400);

/// The result of one check. It serializes as `clld doctor --json` prints it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Received")]
#[non_exhaustive]
pub struct Finding {
    /// What was checked: `config`, `certificate`, `ca`, `revocation`, `key`, `state`, `clock`,
    /// `daemon`, `interface`, `bridge`, `mac`, `mtu`, `guard`, `tap`, `firewall`, `managers`, `lease`, `lan`
    /// or `peer`.
    #[serde(skip_deserializing)]
    pub check: &'static str,
    /// How it went.
    pub verdict: Verdict,
    /// What was found, and unless all is well, the fix.
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) kind: Option<Kind>,
}

/// How a check went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// All is well.
    Ok,
    /// It is worth knowing, and may be as intended.
    Note,
    /// It needs fixing.
    Problem,
}

/// A finding as a command reads it from the daemon.
#[derive(Deserialize)]
struct Received {
    kind: Kind,
    verdict: Verdict,
    message: String,
}

impl From<Received> for Finding {
    fn from(Received { kind, verdict, message }: Received) -> Self {
        Self { verdict, ..kind.problem(message) }
    }
}

macro_rules! kinds {
    ($($check:literal: [$($kind:ident = $name:literal),+ $(,)?]),+ $(,)?) => {
        /// What a finding is about. The names appear in JSON and in the metrics, and never change.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub(crate) enum Kind {
            $($(#[serde(rename = $name)] $kind,)+)+
            /// A newer daemon sent a name that this command does not know.
            #[serde(other, rename = "other")]
            Other,
        }

        impl Kind {
            pub(crate) const NAMED: &[(Self, &str)] = &[$($((Self::$kind, $name),)+)+];

            fn check(self) -> &'static str {
                match self {
                    $($(Self::$kind)|+ => $check,)+
                    Self::Other => "daemon",
                }
            }
        }
    };
}

kinds! {
    "interface": [
        LinkAbsent = "link_absent",
        LinkDown = "link_down",
        NoCarrier = "no_carrier",
        LinkUnusable = "link_unusable",
    ],
    "bridge": [
        BridgeUnusable = "bridge_unusable",
        GuestRefused = "guest_refused",
        GuestUnbound = "guest_unbound",
        GuestUncertified = "guest_uncertified",
    ],
    "mac": [WrongMac = "wrong_mac"],
    "mtu": [Mtu = "mtu"],
    "guard": [
        GuardOpen = "guard_open",
        GuardRestored = "guard_restored",
        LinkConfigured = "link_configured",
        Paused = "paused",
    ],
    "tap": [TapChanged = "tap_changed", TapRepaired = "tap_repaired"],
    "firewall": [StaleRule = "stale_rule", GroupSets = "group_sets", FirewallUnreadable = "firewall_unreadable"],
    "lease": [NoLease = "no_lease"],
    "lan": [NoAnswer = "no_answer", OtherCa = "other_ca", AddressConflict = "address_conflict", PortStolen = "port_stolen"],
    "certificate": [
        CertificateNotYetValid = "certificate_not_yet_valid",
        CertificateEnding = "certificate_ending",
        CertificateExpired = "certificate_expired",
        RenewalFailed = "renewal_failed",
    ],
    "config": [PolicyRefused = "policy_refused"],
    "ca": [CaNotYetValid = "ca_not_yet_valid", CaEnding = "ca_ending", CaExpired = "ca_expired"],
    "revocation": [Revoked = "revoked"],
    "key": [KeyExposed = "key_exposed"],
    "state": [StateNotSaved = "state_not_saved"],
    "daemon": [
        ReloadFailed = "reload_failed",
        MetricsNotServed = "metrics_not_served",
        RollbackPending = "rollback_pending",
    ],
}

impl Kind {
    pub(crate) fn problem(self, message: impl Display) -> Finding {
        Finding { kind: Some(self), ..Finding::new(self.check(), Verdict::Problem, message) }
    }

    pub(crate) fn note(self, message: impl Display) -> Finding {
        Finding { verdict: Verdict::Note, ..self.problem(message) }
    }

    /// The least time between two log entries, so that a loose cable cannot fill the log.
    fn log_interval(self) -> Duration {
        match self {
            // An administrator's action causes each of these.
            Self::ReloadFailed | Self::StaleRule | Self::Paused => Duration::ZERO,
            // Their messages tell the time, and so are always new.
            Self::CertificateNotYetValid
            | Self::CertificateExpired
            | Self::CaNotYetValid
            | Self::CaExpired => DAY,
            _ => MINUTE,
        }
    }
}

impl Finding {
    /// A finding that only `doctor` makes.
    pub(crate) fn new(check: &'static str, verdict: Verdict, message: impl Display) -> Self {
        Self { check, verdict, message: message.to_string(), kind: None }
    }
}

/// A part of the daemon that reports findings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Network,
    Firewall,
    Certificates,
    Keys,
    Reload,
    Metrics,
    StateFolder,
    Groups,
    Guests,
    Renewal,
    Policy,
    PolicyFile,
}

/// The daemon's present findings. Each source bounds its own.
#[derive(Debug, Clone, Default)]
pub(crate) struct Findings(Arc<Mutex<BTreeMap<Source, Reported>>>);

#[derive(Debug, Default)]
struct Reported {
    /// Each with the time at which it was last logged.
    findings: Vec<(Finding, Option<Duration>)>,
    quiet_until: BTreeMap<Option<Kind>, Duration>,
}

impl Findings {
    /// Replaces the findings of `source`, and logs the new ones. The log may block, so a worker
    /// must not call this.
    pub(crate) fn set(&self, source: Source, findings: impl IntoIterator<Item = Finding>) {
        let findings = findings.into_iter().collect();
        let to_log =
            lock(&self.0).entry(source).or_default().set(cll_linux::since_boot(), findings);
        for Finding { verdict, message, .. } in to_log {
            match verdict {
                Verdict::Problem => warn!("{message}"),
                _ => info!("{message}"),
            }
        }
    }

    pub(crate) fn list(&self) -> Vec<Finding> {
        let sources = lock(&self.0);
        sources.values().flat_map(|of| &of.findings).map(|(finding, _)| finding.clone()).collect()
    }
}

impl Reported {
    /// Returns the findings to log.
    fn set(&mut self, now: Duration, findings: Vec<Finding>) -> Vec<Finding> {
        let (earlier, mut to_log) = (std::mem::take(&mut self.findings), Vec::new());
        for finding in findings {
            let mut logged_at =
                earlier.iter().find(|(old, _)| *old == finding).and_then(|old| old.1);
            let is_quiet = self.quiet_until.get(&finding.kind).is_some_and(|&end| now < end);
            if !is_quiet && logged_at.is_none_or(|at| now >= at + DAY) {
                logged_at = Some(now);
                to_log.push(finding.clone());
            }
            self.findings.push((finding, logged_at));
        }
        for kind in to_log.iter().map(|finding| finding.kind) {
            self.quiet_until.insert(kind, now + kind.map_or(MINUTE, Kind::log_interval));
        }
        to_log
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many lines three days give, if `findings` are reported every ten seconds.
    fn lines(findings: impl Fn(u32) -> Option<Finding>) -> usize {
        let mut reported = Reported::default();
        let report = |step| reported.set(MINUTE / 6 * step, Vec::from_iter(findings(step))).len();
        (0..3 * 8640).map(report).sum()
    }

    #[test]
    fn the_log_is_bounded_whether_a_finding_lasts_flaps_or_changes() {
        assert_eq!(lines(|_| Some(Kind::NoCarrier.problem("out"))), 3);
        assert_eq!(lines(|step| (step % 2 == 0).then(|| Kind::NoCarrier.problem("out"))), 3 * 1440);
        assert_eq!(lines(|step| Some(Kind::CaExpired.problem(step))), 3);
    }

    #[test]
    fn a_command_reads_its_daemons_findings_and_those_of_a_newer_one() {
        let sent = Kind::TapRepaired.note("repaired");
        let json = serde_json::to_string(&sent).unwrap();
        assert_eq!(serde_json::from_str::<Finding>(&json).unwrap(), sent);
        let newer: Finding = serde_json::from_str(&json.replace("tap_repaired", "novel")).unwrap();
        assert_eq!((newer.check, newer.kind), ("daemon", Some(Kind::Other)));
    }

    #[test]
    #[cfg(feature = "_checkout")]
    fn every_kind_is_documented() {
        let manual = include_str!("../../../docs/operations.md");
        for (_, name) in Kind::NAMED {
            assert!(manual.contains(&format!("`{name}`")), "{name} is not documented");
        }
    }
}
