//! ifupdown. No file can override a stanza, so the interface's stanzas are commented out where they
//! are, and new ones follow: the interface with the method `manual`, and the TAP with the rest.

use std::{net::IpAddr, ops::Range, path::PathBuf};

use ipnet::IpNet;

use super::plan::{Handover, Interface, PauseSteps, Step};
use crate::{Error, error::fail};

const DISABLED: &str = "#clld-setup# ";
const BEGIN: &str = "# Begin of `clld setup`. `clld setup --undo` removes this part.";
const END: &str = "# End of `clld setup`.";

const KEYWORDS: [&str; 8] = [
    "iface",
    "mapping",
    "auto",
    "source",
    "source-directory",
    "rename",
    "no-auto-down",
    "no-scripts",
];
/// The options that say a fixed address and its gateway.
const ADDRESS_OPTIONS: [&str; 6] =
    ["address", "netmask", "gateway", "broadcast", "network", "scope"];
/// The other options of the IP methods, apart from `dns-*`.
const IP_OPTIONS: [&str; 12] = [
    "metric",
    "hostname",
    "leasehours",
    "leasetime",
    "vendor",
    "client",
    "accept_ra",
    "autoconf",
    "dhcp",
    "request_prefix",
    "ll-attempts",
    "ll-interval",
];

/// A line, joined with those that continue it.
#[derive(Debug)]
struct Line {
    /// The lines of the file that it spans, counted from 0.
    span: Range<usize>,
    key: String,
    value: String,
}

#[derive(Debug)]
struct Stanza<'a> {
    heading: &'a Line,
    options: &'a [Line],
}

impl Stanza<'_> {
    fn words(&self) -> Vec<&str> {
        self.heading.value.split_whitespace().collect()
    }

    fn option(&self, key: &str) -> Option<&str> {
        self.options.iter().find(|option| option.key == key).map(|option| &*option.value)
    }

    fn span(&self) -> Range<usize> {
        self.heading.span.start..self.options.last().unwrap_or(self.heading).span.end
    }

    fn defines(&self, name: &str) -> bool {
        self.heading.key == "iface" && self.words().first() == Some(&name)
    }
}

fn lines(text: &str) -> Vec<Line> {
    let (mut lines, mut joined, mut start) = (Vec::new(), String::new(), 0);
    for (number, line) in text.lines().map(str::trim).enumerate() {
        if joined.is_empty() {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            start = number;
        }
        joined += line.strip_suffix('\\').unwrap_or(line);
        if !line.ends_with('\\') {
            let (key, value) = joined.split_once(char::is_whitespace).unwrap_or((&joined, ""));
            let (key, value) = (key.to_owned(), value.trim().to_owned());
            lines.push(Line { span: start..number + 1, key, value });
            joined.clear();
        }
    }
    lines
}

fn stanzas(lines: &[Line]) -> impl Iterator<Item = Stanza<'_>> {
    let is_option =
        |line: &Line| !KEYWORDS.contains(&&*line.key) && !line.key.starts_with("allow-");
    let chunks = lines.chunk_by(move |_, next| is_option(next));
    chunks.map(|chunk| Stanza { heading: &chunk[0], options: &chunk[1..] })
}

/// The patterns of the files that `text` includes, each with whether it is a `source-directory`'s.
pub(super) fn includes(text: &str) -> Vec<(String, bool)> {
    let patterns = |line: &Line| {
        let suffix = match &*line.key {
            "source" => "",
            "source-directory" => "/*",
            _ => return Vec::new(),
        };
        line.value
            .split_whitespace()
            .map(|word| (format!("{word}{suffix}"), !suffix.is_empty()))
            .collect()
    };
    lines(text).iter().flat_map(patterns).collect()
}

pub(super) fn defines(text: &str, name: &str) -> bool {
    stanzas(&lines(text)).any(|stanza| stanza.defines(name))
}

/// `files` are `/etc/network/interfaces` and all that it includes, each with its text.
pub(super) fn plan(interface: &Interface, files: &[(PathBuf, String)]) -> Result<Handover, Error> {
    let Interface { name, tap, .. } = interface;
    let mut new = NewStanzas::default();
    let mut disabled = Vec::new();
    for (path, text) in files {
        let (lines, mut spans) = (lines(text), Vec::new());
        for stanza in stanzas(&lines) {
            if let Err(error) = new.take_from(interface, &stanza) {
                fail!("{}: line {}: {error}", path.display(), stanza.heading.span.start + 1);
            }
            spans.extend(stanza.defines(name).then(|| stanza.span()));
        }
        if !spans.is_empty() {
            disabled.push((path, text, spans));
        }
    }

    let (mut edits, mut reverts, mut added) = (Vec::new(), Vec::new(), Some(new.text(interface)));
    for (path, text, spans) in disabled {
        edits.push(Step::Edit { path: path.clone(), text: edit(text, &spans, added.take()) });
        reverts.push(Step::RevertEdit(path.clone()));
    }
    let down = |name: &str| Step::attempt(&["ifdown", "--ignore-errors", name]);
    let up = |name: &str| Step::run(&["ifup", name]);
    Ok(Handover {
        addresses: new.addresses,
        uses_dhcp: new.uses_dhcp,
        release: [vec![down(name)], edits, vec![up(name)]].concat(),
        activate: vec![up(tap)],
        // The link stays up until the daemon has stopped, which tells its peers.
        deactivate: vec![down(tap)],
        // An adapter that is unplugged is brought up when it returns.
        restore: [vec![down(name)], reverts, vec![Step::attempt(&["ifup", name])]].concat(),
        pause: PauseSteps {
            before_pause: vec![down(tap)],
            after_pause: vec![up(&format!("{tap}={tap}-paused"))],
            after_resume: vec![down(tap), up(tap)],
        },
    })
}

/// It leaves out the scripts, which would delete the bridge.
pub(super) fn restart_dhcp(bridge: &str) -> Handover {
    let commands =
        ["ifdown", "ifup"].map(|program| [program, "--no-scripts", "--ignore-errors", bridge]);
    Handover {
        activate: commands.map(|command| Step::run(&command)).to_vec(),
        // A dhclient that got no lease through the daemon would wait minutes to ask again.
        restore: commands.map(|command| Step::attempt(&command)).to_vec(),
        ..Handover::default()
    }
}

#[derive(Debug, Default)]
struct NewStanzas {
    link_options: Vec<String>,
    /// Each with its heading.
    tap_stanzas: Vec<Vec<String>>,
    is_auto: bool,
    addresses: Vec<IpAddr>,
    uses_dhcp: bool,
}

impl NewStanzas {
    fn take_from(&mut self, interface: &Interface, stanza: &Stanza<'_>) -> Result<(), Error> {
        let Interface { name, tap, .. } = interface;
        let words = stanza.words();
        if ["auto", "allow-auto"].contains(&&*stanza.heading.key) {
            self.is_auto |= words.contains(&&**name);
        }
        let ("iface", [defined, rest @ ..]) = (&*stanza.heading.key, &words[..]) else {
            return Ok(());
        };
        match defined.strip_prefix(&**name).map(|suffix| suffix.chars().next()) {
            _ if defined == tap => fail!("{tap} has a stanza already; remove it"),
            Some(None) => {}
            Some(Some(':')) => fail!("{defined} is an alias; make it a further stanza for {name}"),
            Some(Some('.')) => fail!("{defined} is a VLAN, which closing {name} would cut off"),
            _ => return Ok(()),
        }

        let mut lines = match *rest {
            // The daemon may have added the address already, which the method `static` fails on.
            [family @ ("inet" | "inet6"), "static"] => {
                [vec![format!("iface {tap} {family} manual")], self.fix_address(tap, stanza)?]
                    .concat()
            }
            [family @ "inet", method @ ("dhcp" | "manual")]
            | [family @ "inet6", method @ ("auto" | "dhcp" | "manual")] => {
                self.uses_dhcp |= [family, method] == ["inet", "dhcp"];
                vec![format!("iface {tap} {family} {method}")]
            }
            _ => fail!("`{}` cannot be carried over; use static or dhcp", rest.join(" ")),
        };
        for Line { key, value, .. } in stanza.options {
            let key_name = key.replace('_', "-");
            // Peers refuse the addresses that `privext` makes.
            if ADDRESS_OPTIONS.contains(&&**key) || key == "privext" {
                continue;
            } else if key == "pointopoint" {
                fail!("`pointopoint` cannot be carried over; use a netmask and a gateway");
            } else if IP_OPTIONS.contains(&&**key) || key_name.starts_with("dns-") {
                lines.push(format!("{key} {value}"));
            } else if is_ip_command(key, value) {
                lines.push(format!("{key} {}", interface.renamed_in(value)));
            } else if !self.link_options.contains(&format!("{key} {value}")) {
                self.link_options.push(format!("{key} {value}"));
            }
        }
        self.tap_stanzas.push(lines);
        Ok(())
    }

    /// The commands that do what a `static` stanza does.
    fn fix_address(&mut self, tap: &str, stanza: &Stanza<'_>) -> Result<Vec<String>, Error> {
        let Some(address) = stanza.option("address").and_then(|address| {
            let mask = stanza.option("netmask").filter(|_| !address.contains('/'));
            match mask.map(|mask| (mask, mask.parse::<IpAddr>())) {
                None => address.parse::<IpNet>().ok(),
                Some((_, Ok(mask))) => IpNet::with_netmask(address.parse().ok()?, mask).ok(),
                Some((length, Err(_))) => format!("{address}/{length}").parse().ok(),
            }
        }) else {
            fail!("the stanza needs an address with its netmask, like `address 192.0.2.1/24`");
        };
        self.addresses.push(address.addr());
        let broadcast = if address.addr().is_ipv4() { " broadcast +" } else { "" };
        let mut commands = vec![format!("up ip address replace {address}{broadcast} dev {tap}")];
        if let Some(gateway) = stanza.option("gateway") {
            let metric = stanza.option("metric").map(|metric| format!(" metric {metric}"));
            let metric = metric.unwrap_or_default();
            commands.push(format!(
                "up ip route replace default via {gateway} dev {tap}{metric} onlink"
            ));
        }
        Ok(commands)
    }

    fn text(&self, interface: &Interface) -> String {
        let Interface { name, tap, .. } = interface;
        let mut link = [&[format!("iface {name} inet manual")], &self.link_options[..]].concat();
        if !link.iter().any(|option| option.starts_with("mtu ")) {
            link.extend(interface.unusual_mtu().map(|mtu| format!("mtu {mtu}")));
        }
        // A DHCP client overwrites a resolv.conf that is a plain file, and never puts it back.
        let saved = format!("/etc/resolv.conf.{tap}");
        let paused = vec![
            format!("iface {tap}-paused inet dhcp"),
            format!("pre-up [ -L /etc/resolv.conf ] || cp -n /etc/resolv.conf {saved} || true"),
            format!("post-down [ ! -e {saved} ] || mv {saved} /etc/resolv.conf"),
        ];
        let mut tap_stanzas = self.tap_stanzas.clone();
        if let Some(first) = tap_stanzas.first_mut() {
            first.push(format!("pre-up [ ! -e {saved} ] || mv {saved} /etc/resolv.conf"));
        }
        let start = vec![format!("{} {tap}", if self.is_auto { "auto" } else { "allow-hotplug" })];
        let stanzas = [vec![link, start], tap_stanzas, vec![paused]].concat();
        stanzas.iter().map(|lines| lines.join("\n    ") + "\n").collect()
    }
}

/// Whether an option is a command that sets addresses, routes or neighbours.
fn is_ip_command(key: &str, value: &str) -> bool {
    let mut words = value.split_whitespace().filter(|word| !word.starts_with('-'));
    ["up", "post-up", "down", "pre-down"].contains(&key)
        && match words.next().and_then(|program| program.rsplit('/').next()) {
            Some("ip") => words.next().is_some_and(|object| object.starts_with(['a', 'r', 'n'])),
            program => matches!(program, Some("route" | "arp")),
        }
}

/// Comments out the lines of `spans`, and puts `added` before the first of them.
fn edit(text: &str, spans: &[Range<usize>], mut added: Option<String>) -> String {
    let mut edited = String::new();
    for (number, line) in text.split_inclusive('\n').enumerate() {
        if spans.iter().any(|span| span.contains(&number)) {
            edited.extend(added.take().map(|added| format!("{BEGIN}\n{added}{END}\n")));
            edited += DISABLED;
        }
        edited += line;
    }
    edited
}

/// Each line, with whether [`edit`] added it.
fn with_origin(text: &str) -> impl Iterator<Item = (&str, bool)> {
    text.split_inclusive('\n').scan(false, |is_inside, line| {
        let is_added = *is_inside || line.trim_end() == BEGIN;
        *is_inside = is_added && line.trim_end() != END;
        Some((line, is_added))
    })
}

pub(super) fn changed_lines(text: &str) -> Vec<&str> {
    let changed =
        with_origin(text).filter(|(line, is_added)| *is_added || line.starts_with(DISABLED));
    changed.map(|(line, _)| line.trim_end()).collect()
}

pub(super) fn revert_edit(text: &str) -> Result<String, Error> {
    let count = |mark| text.lines().filter(|line| line.trim_end() == mark).count();
    if count(BEGIN) != count(END) {
        fail!("one of the lines \"{BEGIN}\" and \"{END}\" is missing; put it back");
    }
    let kept = with_origin(text).filter(|(_, is_added)| !is_added);
    Ok(kept.map(|(line, _)| line.strip_prefix(DISABLED).unwrap_or(line)).collect())
}
