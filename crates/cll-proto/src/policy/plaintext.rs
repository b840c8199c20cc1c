//! Where plaintext is allowed. No other code looks at the [`Mode`].

use crate::{Config, DropReason, Mode, context::Context, drops::Result};

/// A situation in which something unprotected could pass.
///
/// A *legacy* host is listed in the settings, itself or by its subnet. A *certified* host, or address, has shown a
/// certificate at some time. Any other host is *unknown*.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Case {
    /// A frame to or from a legacy host.
    LegacyHost,
    /// A frame to or from an unknown host.
    UnknownHost,
    /// A frame to or from a certified host.
    CertifiedHost,
    /// A certified host's broadcast that has no signed twin.
    UnsignedBroadcast,
    /// A plain copy of our signed broadcast, for unknown hosts.
    BroadcastCopy,
    /// A frame, in plaintext or not, that failed any other check.
    FailedCheck,
    /// DHCP with a server that is not a legacy host, until we have had a signed lease.
    UnknownDhcpServer,
    /// The same after a signed lease. A host is never talked down to an unsigned lease.
    DhcpDowngrade,
    /// Our DHCP server's reply to an unknown client.
    UnknownDhcpClient,
    /// A DHCP request from a client that has used its key before.
    CertifiedDhcpClient,
    /// A peer's use of an address that no lease certificate and no legacy server's pool covers.
    UnsignedLease,
    /// An IGMP or MLD query from anyone, while legacy hosts are listed. A snooping switch stops
    /// their multicast, neighbour discovery included, unless we answer.
    MembershipQuery,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rule {
    Allow,
    /// Allow, and count a frame that `enforce` would have dropped.
    Count,
    Deny,
}

#[rustfmt::skip]
fn table(case: Case, mode: Mode) -> Rule {
    use Rule::{Allow, Count, Deny};
    let [enforce, mixed, observe] = match case {
        //                            enforce mixed  observe
        Case::LegacyHost          => [Allow,  Allow, Allow],
        Case::UnknownHost         => [Deny,   Allow, Count],
        Case::CertifiedHost       => [Deny,   Deny,  Count],
        Case::UnsignedBroadcast   => [Deny,   Deny,  Allow],
        Case::BroadcastCopy       => [Deny,   Allow, Allow],
        Case::FailedCheck         => [Deny,   Deny,  Count],
        Case::UnknownDhcpServer   => [Deny,   Allow, Allow],
        Case::DhcpDowngrade       => [Deny,   Deny,  Allow],
        Case::UnknownDhcpClient   => [Deny,   Allow, Allow],
        Case::CertifiedDhcpClient => [Deny,   Deny,  Allow],
        Case::UnsignedLease       => [Deny,   Allow, Allow],
        Case::MembershipQuery     => [Allow,  Allow, Allow],
    };
    match mode {
        Mode::Enforce => enforce,
        Mode::Mixed => mixed,
        Mode::Observe => observe,
    }
}

impl Case {
    pub(crate) fn rule(self, config: &Config) -> Rule {
        table(self, config.mode)
    }

    pub(crate) fn is_allowed(self, config: &Config) -> bool {
        self.rule(config) != Rule::Deny
    }

    /// Applies the rule to one frame, which is dropped or counted for `reason`.
    pub(crate) fn apply(self, cx: &mut Context, reason: DropReason) -> Result {
        match self.rule(cx.config()) {
            Rule::Allow => {}
            Rule::Count => cx.out.tolerated.add(reason, 1),
            Rule::Deny => return Err(reason),
        }
        Ok(())
    }
}

/// The EtherTypes in the settings pass in every mode, to and from anyone.
pub(crate) fn is_exempt(config: &Config, ethertype: u16) -> bool {
    config.pass_ethertypes.contains(&ethertype)
}

impl Config {
    /// Whether the driver must bring the endpoint frames that are not CLL's, and send such frames.
    pub fn has_plaintext(&self) -> bool {
        Case::UnknownHost.is_allowed(self)
            || self.has_legacy_hosts()
            || !self.pass_ethertypes.is_empty()
    }
}
