//! `clld.toml`.

mod cpu;
pub(crate) mod policy;
mod values;

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
    path::Path,
    sync::Arc,
    thread,
};

use cll_proto::{Cipher, Defence, Mode, OVERHEAD, PostQuantum};
use ipnet::IpNet;
use serde::{Deserialize, de};

use self::values::{
    Encapsulation, Ethertype, InterfaceName, LegacyKeys, LinkName, Listen, Parsed, Puzzle, Span,
    Subnet,
};
use super::paths::{CONFIG, Paths};
use crate::{
    address::Address,
    error::{Error, InFile, fail},
};

const VERSION: u32 = 1;
/// The frames that all workers have sealed and not yet sent must fit into a peer's replay window.
const MAX_WORKERS: u8 = 8;
/// The most that a frame's 16-bit length fields leave room for.
pub(crate) const MAX_LINK_MTU: u32 = 65_000;
/// Every IPv4 host must take packets of this size.
const MIN_MTU: u32 = 576;

#[derive(Debug, Clone)]
pub(crate) struct Config {
    pub(crate) addresses: Vec<Address>,
    pub(crate) interface: Option<String>,
    pub(crate) tap: String,
    /// The key, until the daemon has put here the bridge that it serves.
    pub(crate) bridge: Option<String>,
    /// The most that the TAP's MTU may be.
    pub(crate) mtu: Option<u32>,
    /// The MTU to give the raw interface. The one in use is in `protocol`.
    pub(crate) link_mtu: Option<u32>,
    pub(crate) offload: bool,
    pub(crate) encapsulation: Encapsulation,
    pub(crate) copy_dscp: bool,
    /// The value in the file; see [`workers`](Self::workers).
    pub(crate) workers: Option<u8>,
    pub(crate) cpu_percent: u8,
    pub(crate) metrics: Option<SocketAddr>,
    /// Without a value the host renews if an issuer answers, and does not count on that.
    pub(crate) auto_renew: Option<bool>,
    pub(crate) protocol: cll_proto::Config,
    /// The keys of the roots that the site policy has retired.
    pub(crate) retired_roots: Vec<[u8; 32]>,
    /// The file as it was read, so that a new policy does not bring in edits that await a reload.
    text: Arc<str>,
    from_policy: BTreeSet<&'static str>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    #[serde(rename = "version")]
    _version: Option<u32>,
    addresses: Vec<Parsed<Address>>,
    interface: Option<Parsed<LinkName>>,
    tap: Option<Parsed<InterfaceName>>,
    bridge: Option<Parsed<LinkName>>,
    mtu: Option<u32>,
    link_mtu: Option<u32>,
    offload: Option<bool>,
    /// The first release's key, which has no effect.
    #[serde(rename = "xdp")]
    _xdp: Option<bool>,
    encapsulation: Option<Encapsulation>,
    copy_dscp: Option<bool>,
    workers: Option<u8>,
    cipher: Option<Parsed<Cipher>>,
    min_cipher: Option<Parsed<Cipher>>,
    rekey_after: Option<Parsed<Span>>,
    rekey_after_frames: Option<u32>,
    idle_timeout: Option<Parsed<Span>>,
    max_peers: Option<usize>,
    defence: Option<Parsed<Defence>>,
    cpu_percent: Option<u8>,
    puzzle: Option<Puzzle>,
    puzzle_copies: Option<u8>,
    metrics: Option<Parsed<Listen>>,
    mode: Option<Parsed<Mode>>,
    compression: Option<bool>,
    post_quantum: Option<Parsed<PostQuantum>>,
    lan: Option<String>,
    min_protocol: Option<u8>,
    auto_renew: Option<bool>,
    #[serde(default)]
    legacy_subnets: Vec<Parsed<Subnet>>,
    #[serde(default)]
    pass_ethertypes: Vec<Ethertype>,
    #[serde(default)]
    legacy: Vec<LegacyKeys>,
}

/// Read first, so that a newer file is refused for its version and not for a key that it added.
#[derive(Deserialize)]
struct Versioned {
    version: Option<u32>,
}

impl Config {
    pub(crate) fn load(path: &Path) -> Result<Self, Error> {
        Self::parse(&cll_pki::files::read_text(path)?).in_file(path)
    }

    /// The settings of the host with these `paths`. Each `clld@NAME` has a TAP of its own name.
    pub(crate) fn of_host(paths: &Paths) -> Result<Self, Error> {
        let file = paths.config.join(CONFIG);
        let mut config = Self::load(&file)?;
        if let Some(name) = paths.instance().filter(|_| !config.sets("tap")) {
            let tap = format!("cll-{name}").parse::<InterfaceName>();
            config.tap = tap.map_err(|error| format!("{error}; set `tap`")).in_file(&file)?.0;
        }
        Ok(config)
    }

    fn sets(&self, key: &str) -> bool {
        read::<toml::Table>(&self.text).is_ok_and(|table| table.contains_key(key))
    }

    /// The settings of `clld.toml` alone.
    pub(crate) fn without_policy(&self) -> Result<Self, Error> {
        Ok(Self { tap: self.tap.clone(), ..Self::parse(&self.text)? })
    }

    fn parse(text: &str) -> Result<Self, Error> {
        let text = normalise(text);
        if let Some(version) = read::<Versioned>(&text)?.version.filter(|&found| found != VERSION) {
            fail!("version {version} is not known to this clld, which reads {VERSION}; upgrade it");
        }
        let keys: Keys = read(&text)?;
        let addresses: Vec<Address> = keys.addresses.into_iter().map(|address| address.0).collect();

        let mut protocol = cll_proto::Config::default();
        protocol.networks = addresses.iter().map(|address| address.0.trunc()).collect();
        cpu::adapt(&mut protocol, keys.cipher.is_some());
        protocol.cipher = keys.cipher.map_or(protocol.cipher, |cipher| cipher.0);
        protocol.min_cipher = keys.min_cipher.map_or(protocol.min_cipher, |cipher| cipher.0);
        protocol.rekey_after = keys.rekey_after.map_or(protocol.rekey_after, |time| time.0.0);
        protocol.rekey_after_frames =
            keys.rekey_after_frames.unwrap_or(protocol.rekey_after_frames);
        protocol.idle_timeout = keys.idle_timeout.map_or(protocol.idle_timeout, |time| time.0.0);
        protocol.max_peers = keys.max_peers.unwrap_or(protocol.max_peers);
        protocol.defence = keys.defence.map_or(protocol.defence, |defence| defence.0);
        protocol.square_root_puzzles = keys.puzzle != Some(Puzzle::Hash);
        protocol.puzzle_copies = keys.puzzle_copies.unwrap_or(protocol.puzzle_copies);
        protocol.mode = keys.mode.map_or(protocol.mode, |mode| mode.0);
        protocol.compression = keys.compression.unwrap_or(protocol.compression);
        protocol.post_quantum = keys.post_quantum.map_or(protocol.post_quantum, |value| value.0);
        protocol.lan = keys.lan.unwrap_or_default();
        protocol.min_protocol = keys.min_protocol.unwrap_or(protocol.min_protocol);
        protocol.pass_ethertypes = keys.pass_ethertypes.into_iter().map(Into::into).collect();
        protocol.legacy = keys.legacy.into_iter().map(Into::into).collect();
        protocol.legacy_subnets = keys.legacy_subnets.iter().map(|subnet| subnet.0.0).collect();
        let cpu_percent @ 1..=100 = keys.cpu_percent.unwrap_or(25) else {
            fail!("cpu_percent is out of range; use 1 to 100");
        };
        if keys.workers.is_some_and(|workers| !(1..=MAX_WORKERS).contains(&workers)) {
            fail!("workers is out of range; use 1 to {MAX_WORKERS}");
        }
        if keys.workers > Some(1) && keys.offload == Some(false) {
            fail!("`offload = false` allows only one worker; remove `workers`");
        }
        let has_ipv6 = addresses.iter().any(|address| address.ip().is_ipv6());
        let least = if has_ipv6 { 1280 } else { MIN_MTU };
        for (key, mtu, more) in [("mtu", keys.mtu, 0), ("link_mtu", keys.link_mtu, OVERHEAD as u32)]
        {
            let (least, most) = (least + more, MAX_LINK_MTU - OVERHEAD as u32 + more);
            if mtu.is_some_and(|mtu| !(least..=most).contains(&mtu)) {
                fail!("{key} is out of range; use {least} to {most}");
            }
        }
        Ok(Self {
            mtu: keys.mtu,
            link_mtu: keys.link_mtu,
            workers: keys.workers,
            addresses,
            cpu_percent,
            interface: keys.interface.map(|name| name.0.0),
            tap: keys.tap.map_or_else(|| "cll0".to_owned(), |name| name.0.0),
            bridge: keys.bridge.map(|name| name.0.0),
            offload: keys.offload.unwrap_or(true),
            encapsulation: keys.encapsulation.unwrap_or_default(),
            copy_dscp: keys.copy_dscp.unwrap_or(true),
            metrics: keys.metrics.map(|address| address.0.0),
            auto_renew: keys.auto_renew,
            protocol,
            retired_roots: Vec::new(),
            text: text.into(),
            from_policy: BTreeSet::new(),
        })
    }

    /// How many threads are to move frames.
    pub(crate) fn workers(&self) -> u8 {
        let cores = || thread::available_parallelism().map_or(1, usize::from);
        self.workers.unwrap_or_else(|| if self.offload { workers_for(cores()) } else { 1 })
    }

    pub(crate) fn ip_addresses(&self) -> Vec<IpAddr> {
        self.addresses.iter().map(|address| address.ip()).collect()
    }

    /// The addresses, each with its prefix length.
    pub(crate) fn prefixed_addresses(&self) -> Vec<IpNet> {
        self.addresses.iter().map(|address| address.0).collect()
    }
}

/// Most cores are left to the programs that send, and to each worker's send thread.
fn workers_for(cores: usize) -> u8 {
    (1 + cores / 4).min(4) as u8
}

fn normalise(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

fn read<T: de::DeserializeOwned>(text: &str) -> Result<T, Error> {
    toml::from_str(text).map_err(|error| {
        let before =
            error.span().filter(|span| span.end > 0).and_then(|span| text.get(..span.start));
        let Some(before) = before else { return Error::new(error.message()) };
        let number = before.matches('\n').count() + 1;
        let line: String =
            text.lines().nth(number - 1).unwrap_or_default().trim().chars().take(80).collect();
        // TOML counts a line that is appended to the file to the last table.
        let advice = match has_setting_in_legacy_table(text) {
            true => "; other settings go above the first [[legacy]]",
            false => "",
        };
        Error::new(format_args!(
            "line {number} ({}): {}{advice}",
            line.replace(char::is_control, " "),
            error.message()
        ))
    })
}

/// Whether the last `[[legacy]]` table has a key that no such table has.
fn has_setting_in_legacy_table(text: &str) -> bool {
    #[derive(Deserialize)]
    struct Tables {
        legacy: Vec<toml::Table>,
    }
    let last = toml::from_str(text).ok().and_then(|mut tables: Tables| tables.legacy.pop());
    last.is_some_and(|table| table.keys().any(|key| !LegacyKeys::NAMES.contains(&key.as_str())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn initial() -> String {
        cll_ca::initial_config(&["192.0.2.1/24".parse().unwrap()])
    }

    #[test]
    fn the_commented_defaults_are_the_real_ones() {
        let defaults = Config::parse(&initial()).unwrap();
        let spelled =
            Config::parse(&initial().replace("\n# ", "\n## ").replace("\n#", "\n")).unwrap();
        assert_eq!(spelled.interface.as_deref(), Some("eth0"));
        if cll_linux::has_aes_instructions() {
            assert_eq!(spelled.protocol, defaults.protocol);
        }
        assert_eq!((spelled.tap, spelled.offload), (defaults.tap, defaults.offload));
        assert_eq!(spelled.cpu_percent, defaults.cpu_percent);
        assert_eq!(
            (spelled.encapsulation, spelled.copy_dscp),
            (defaults.encapsulation, defaults.copy_dscp)
        );
    }

    #[test]
    fn udp_is_offered_on_fast_and_unknown_links_unless_the_key_decides() {
        let offers = |value: &str| {
            let config =
                Config::parse(&format!("addresses = []\nencapsulation = '{value}'")).unwrap();
            [Some(1000), Some(2500), None].map(|speed| config.encapsulation.offers_udp(speed))
        };
        assert_eq!(
            ["auto", "udp", "ethernet"].map(offers),
            [[false, true, true], [true; 3], [false; 3]]
        );
    }

    #[test]
    fn workers_follow_the_cores_unless_they_are_set() {
        assert_eq!([1, 2, 3, 4, 8, 12, 256].map(workers_for), [1, 1, 1, 2, 3, 4, 4]);
        let workers = |lines| Config::parse(&(initial() + lines)).map(|config| config.workers());
        assert_eq!(["workers = 8", "offload = false"].map(|lines| workers(lines).unwrap()), [8, 1]);
        for lines in ["workers = 0", "workers = 9", "workers = 2\noffload = false"] {
            assert!(workers(lines).unwrap_err().to_string().contains("workers"));
        }
    }

    #[test]
    fn any_line_ending_will_do() {
        for ending in ["\r\n", "\r"] {
            let config = Config::parse(&initial().replace('\n', ending)).unwrap();
            assert_eq!(config.addresses[0].to_string(), "192.0.2.1/24");
        }
    }

    #[test]
    fn plaintext_is_listed_by_name_or_number() {
        let text = initial()
            + "pass_ethertypes = ['LLDP', '802.1X', 0x88b5, '0x88b6']\n\
               [[legacy]]\nip = '192.0.2.9'\nmac = '02-00-00-00-00-09'\n\
               router = true\ndhcp_server = '192.0.2.128/25'";
        let config = Config::parse(&text).unwrap().protocol;
        assert_eq!(config.pass_ethertypes, [0x88cc, 0x888e, 0x88b5, 0x88b6]);
        let [legacy] = &config.legacy[..] else { panic!("{:?}", config.legacy) };
        assert!(legacy.is_router && legacy.dhcp_pool.unwrap().contains([192, 0, 2, 200].into()));
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        let error = |text: &str| Config::parse(text).unwrap_err().to_string();
        for (line, expected) in [
            ("ciper = 'auth-only'", "unknown field `ciper`"),
            ("cipher = 'des'", "\"des\" is not a cipher"),
            ("rekey_after = '15'", "unit"),
            ("idle_timeout = '18446744073709551615s1000ms'", "too long"),
            ("tap = 'a%d'", "cannot name an interface"),
            ("metrics = ':9107'", "like 127.0.0.1:9107"),
            ("mode = 'strict'", "enforce, mixed or observe"),
            ("pass_ethertypes = ['cdp']", "\"lldp\""),
            ("legacy = [{ ip = '192.0.2.9/24', mac = '02:00:00:00:00:09' }]", "with no length"),
            ("legacy = [{ ip = '192.0.2.9' }]", "missing field `mac`"),
            ("offload = 'no'", "expected a boolean"),
        ] {
            let message = error(&format!("addresses = ['192.0.2.1/24']\n\n{line}\n"));
            assert!(message.starts_with(&format!("line 3 ({line})")), "{message}");
            assert!(message.contains(expected), "{message}");
        }
        assert!(error("addresses = []\nmtu = 575").contains("mtu is out of range; use 576 to"));
        assert!(error("addresses = ['2001:db8::1/64']\nlink_mtu = 1309").contains("use 1310 to"));
        assert!(error("addresses = ['192.0.2.1']").contains("192.0.2.1/24"));
        assert!(error("addresses = ['192.0.2.0/24']").contains("whole network"));
        assert!(error("addresses = ['192.0.2.010/24']").contains("not an address"));
        assert!(error("[[legacy]]\nmode = 'mixed'").ends_with("above the first [[legacy]]"));
        assert!(error("").contains("addresses"));
        assert!(error("version = 2\nnovelty = true").contains("upgrade"));
    }
}
