//! Why frames are dropped, and how many were.

use std::fmt;

/// The result of handling a frame. An error is the reason for dropping the frame.
pub(crate) type Result<T = (), E = DropReason> = std::result::Result<T, E>;

macro_rules! drop_reasons {
    ($($(#[$doc:meta])+ $variant:ident = $name:literal,)+) => {
        /// Why a frame was dropped. It displays as a name that will not change.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum DropReason {
            $($(#[$doc])+ $variant,)+
        }

        impl DropReason {
            const ALL: &[Self] = &[$(Self::$variant,)+];

            /// The name in `snake_case`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }
    };
}

drop_reasons! {
    /// A frame from the wire is plaintext, from a host that is not listed as legacy.
    NotCll = "not_cll",
    /// A frame or the packet in it is cut short or contradicts itself.
    Malformed = "malformed",
    /// The bytes after a frame's stated end are not zero.
    BadPadding = "bad_padding",
    /// A version, kind, control message or critical extension that we do not know.
    Unsupported = "unsupported",
    /// The frame is for another host. Handshakes are broadcast, so this is usual.
    NotForUs = "not_for_us",
    /// We hold no keys with that key id for the sender, or they have expired.
    UnknownKeys = "unknown_keys",
    /// A sealed frame or a request has been seen before, or is too old to tell.
    Replay = "replay",
    /// A sealed frame's tag is wrong.
    BadTag = "bad_tag",
    /// A request's or broadcast's timestamp is far from our clock, or from before our start.
    StaleTimestamp = "stale_timestamp",
    /// A reply answers no open request of ours.
    UnexpectedReply = "unexpected_reply",
    /// The sender's last request was answered less than 250 ms ago.
    HandshakeInProgress = "handshake_in_progress",
    /// No trusted CA has certified the sender as a host.
    UntrustedCertificate = "untrusted_certificate",
    /// The sender's certificate or its CA has expired.
    CertificateExpired = "certificate_expired",
    /// The sender's certificate or its CA is not valid yet.
    CertificateNotYetValid = "certificate_not_yet_valid",
    /// A handshake's signature is wrong.
    BadSignature = "bad_signature",
    /// A handshake's key share has a small order, or its ML-KEM key is invalid.
    BadKeyShare = "bad_key_share",
    /// The two hosts accept no cipher in common.
    NoCommonCipher = "no_common_cipher",
    /// The sender used a MAC that is not in its certificate.
    SpoofedMac = "spoofed_mac",
    /// The sender used or claimed an IP address that is not in its certificate.
    SpoofedAddress = "spoofed_address",
    /// DHCP outside its own messages, or something other than IP from a legacy host.
    UnprotectedProtocol = "unprotected_protocol",
    /// A frame of ours has another's source MAC, as from a bridged guest.
    ForeignSource = "foreign_source",
    /// A packet of ours is for an address that the peer may not receive for.
    WrongDestination = "wrong_destination",
    /// A frame of ours has CLL's own EtherType.
    ReservedEthertype = "reserved_ethertype",
    /// A frame of ours would exceed the link's MTU once sealed, or an advertised network is too
    /// wide or one too many.
    TooLarge = "too_large",
    /// A frame of ours waited for a handshake that nobody answered.
    HandshakeTimeout = "handshake_timeout",
    /// A queue of frames is full.
    QueueFull = "queue_full",
    /// Too many handshakes are under way.
    Busy = "busy",
    /// A broadcast handshake is not padded to a full frame, or a unicast one came under a flood.
    ShortHandshake = "short_handshake",
    /// Under a flood, the arbiter picked another handshake, or another copy of this one.
    Outvoted = "outvoted",
    /// Under a flood, a handshake came without a puzzle's solution.
    PuzzleRequired = "puzzle_required",
    /// A puzzle's solution is wrong or too easy.
    BadSolution = "bad_solution",
    /// A solution has not come as often as we demand.
    TooFewCopies = "too_few_copies",
    /// A beacon, or a message of a beacon server, is forged, out of date or cannot be checked.
    BadBeacon = "bad_beacon",
    /// The table of peers is full.
    TooManyPeers = "too_many_peers",
    /// The sender's key is on a revocation list.
    CertificateRevoked = "certificate_revoked",
    /// A peer sent a list that is forged or not new, or asked for one that we lack.
    BadRevocationList = "bad_revocation_list",
    /// An advertisement, redirect or DHCPv6 answer came from a host without the router role.
    NotARouter = "not_a_router",
    /// No manifest lists a broadcast frame: it is forged or replayed, or the manifest was lost.
    UnsignedBroadcast = "unsigned_broadcast",
    /// The sender of a broadcast did not send its certificate when asked.
    UnknownSender = "unknown_sender",
    /// The client has no key for DHCP, or the server does not have that key's master key.
    NoDhcpKey = "no_dhcp_key",
    /// A DHCP message passed a relay, so its sender cannot be checked.
    DhcpRelayed = "dhcp_relayed",
    /// A DHCP RELEASE or DECLINE.
    DhcpRelease = "dhcp_release",
    /// A client sends too many DHCP messages.
    DhcpRateLimit = "dhcp_rate_limit",
    /// A client asks for another address while its lease certificate runs.
    DhcpSecondAddress = "dhcp_second_address",
    /// Another host holds a live lease certificate for the address.
    AddressInUse = "address_in_use",
    /// The address is not in the DHCP server's pool.
    OutsidePool = "outside_pool",
    /// A lease certificate is forged or not trusted, or an address is claimed without one.
    BadLease = "bad_lease",
    /// A lease certificate has ended.
    LeaseExpired = "lease_expired",
    /// Plaintext from or for a host or address that has shown a certificate.
    Downgrade = "downgrade",
    /// The copy of a CLL host's broadcast that is meant for hosts without CLL.
    PlainCopy = "plain_copy",
    /// A compressed frame is damaged, too large or was not agreed on.
    BadCompression = "bad_compression",
    /// The sender offers no post-quantum keys, and we require them.
    NoPostQuantum = "no_post_quantum",
    /// The sender speaks only version 1, and our minimum is version 2.
    OldProtocol = "old_protocol",
    /// The sender signed for a LAN of another name.
    OtherLan = "other_lan",
}

impl fmt::Display for DropReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How many frames were dropped, for each reason.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Drops([u64; DropReason::ALL.len()]);

impl Drops {
    pub(crate) fn new() -> Self {
        Self([0; _])
    }

    pub(crate) fn add(&mut self, reason: DropReason, frames: usize) {
        self.0[reason as usize] += frames as u64;
    }

    pub(crate) fn take_from(&mut self, other: &mut Self) {
        self.0.iter_mut().zip(&mut other.0).for_each(|(own, other)| *own += std::mem::take(other));
    }

    /// The count for one reason.
    pub fn get(&self, reason: DropReason) -> u64 {
        self.0[reason as usize]
    }

    /// Every reason with its count, zero or not.
    pub fn iter(&self) -> impl Iterator<Item = (DropReason, u64)> {
        DropReason::ALL.iter().copied().zip(self.0)
    }
}
