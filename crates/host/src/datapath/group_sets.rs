//! Keeps an nftables set of each group's addresses, in a table that is named after the TAP.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender},
    time::{Duration, Instant},
};

use cll_linux::{AddressSets, confine::Capability};
use cll_proto::Endpoint;

use crate::{
    error::Error,
    findings::{Findings, Kind, Source},
    threads::Supervisor,
};

/// How often the sets are checked against a reload of the ruleset.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Frames wait this long at most for the kernel to take a change.
const MAX_WAIT: Duration = Duration::from_secs(2);

type Member = (String, IpAddr);

struct Change {
    removed: Vec<Member>,
    added: Vec<Member>,
    /// Dropped when the change has been made.
    _done: SyncSender<()>,
}

/// The workers' end. They lack the capability to change the sets, so a thread does that for them.
#[derive(Debug)]
pub(crate) struct GroupSets {
    groups: BTreeMap<IpAddr, Vec<String>>,
    /// While plaintext passes unchecked, the sets are empty.
    is_suspended: bool,
    changes: Sender<Change>,
}

impl GroupSets {
    /// Returns once the sets hold nothing of an earlier daemon's.
    pub(crate) fn start(
        supervisor: &Supervisor,
        table: &str,
        findings: Findings,
    ) -> Result<Self, Error> {
        let (changes, queue) = mpsc::channel();
        let (sets, wanted) = (AddressSets::open(table), BTreeSet::new());
        let mut keeper = Keeper { sets, wanted, checked: None, findings };
        keeper.check();
        supervisor.spawn("groups", &[Capability::NetAdmin], move || keeper.run(&queue))?;
        Ok(Self { groups: BTreeMap::new(), is_suspended: false, changes })
    }

    /// Brings the sets in line with `endpoint`, and waits for that.
    pub(super) fn follow(&mut self, endpoint: &mut Endpoint, is_suspended: bool) {
        let (mut removed, mut added) = (Vec::new(), Vec::new());
        if is_suspended != self.is_suspended {
            let all =
                self.groups.iter().flat_map(|(&address, groups)| members(address, groups, &[]));
            if is_suspended { &mut removed } else { &mut added }.extend(all);
            self.is_suspended = is_suspended;
            self.send(std::mem::take(&mut removed), std::mem::take(&mut added));
        }
        while let Some((address, groups)) = endpoint.poll_group_change() {
            let new: Vec<String> = groups.iter().map(ToString::to_string).collect();
            let old = self.groups.remove(&address).unwrap_or_default();
            removed.extend(members(address, &old, &new));
            added.extend(members(address, &new, &old));
            self.groups.extend((!new.is_empty()).then_some((address, new)));
        }
        if !is_suspended {
            self.send(removed, added);
        }
    }

    fn send(&self, removed: Vec<Member>, added: Vec<Member>) {
        if !removed.is_empty() || !added.is_empty() {
            let (_done, done) = mpsc::sync_channel(0);
            let _ = self.changes.send(Change { removed, added, _done });
            let _ = done.recv_timeout(MAX_WAIT);
        }
    }
}

fn members(address: IpAddr, groups: &[String], except: &[String]) -> impl Iterator<Item = Member> {
    groups.iter().filter(|group| !except.contains(group)).map(move |group| (group.clone(), address))
}

struct Keeper {
    sets: AddressSets,
    wanted: BTreeSet<Member>,
    /// The generation of the ruleset at which the sets were last found right.
    checked: Option<u32>,
    findings: Findings,
}

impl Keeper {
    fn run(&mut self, changes: &Receiver<Change>) {
        let mut due = Instant::now() + CHECK_INTERVAL;
        loop {
            match changes.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(change) => self.apply(&change),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if Instant::now() >= due {
                self.check();
                due = Instant::now() + CHECK_INTERVAL;
            }
        }
    }

    fn apply(&mut self, Change { removed, added, .. }: &Change) {
        removed.iter().for_each(|member| _ = self.wanted.remove(member));
        self.wanted.extend(added.iter().cloned());
        // This fails for a group's first member, and after a reload of the ruleset.
        if self.sets.change(removed, added).is_err() && self.sets.replace(&self.wanted).is_err() {
            self.checked = None;
        }
    }

    /// Only this reports, since the log may block and no worker waits for a check.
    fn check(&mut self) {
        let generation = self.sets.generation();
        // A kernel without nftables has no sets to empty.
        let is_right =
            generation == self.checked && (generation.is_some() || self.wanted.is_empty());
        let failure = if is_right { None } else { self.sets.replace(&self.wanted).err() };
        self.checked = generation.filter(|_| failure.is_none());
        let finding = failure.map(|error| {
            Kind::GroupSets
                .problem(format_args!("{error}; rules on groups may not match their hosts"))
        });
        self.findings.set(Source::Groups, finding);
    }
}
