//! The jobs, timers, bursts and events of the host and its guests, which take turns.

use std::time::Duration;

use cll_pki::Mac;

use super::Guests;
use crate::{Endpoint, Event, Job, Now, Outcome, timer::earliest};

/// Guests' jobs wait while this many frames wait for the wire.
const MAX_BACKLOG: usize = 256;

impl Guests {
    /// As [`Endpoint::poll_job`]. The host gets every other turn, since it works for all.
    pub fn poll_job(&mut self, host: &mut Endpoint, now: Now) -> Option<Job> {
        self.turn = self.turn.wrapping_add(1);
        match self.turn.is_multiple_of(2) {
            true => host.poll_job(now).or_else(|| self.poll_guests_job(host, now)),
            false => self.poll_guests_job(host, now).or_else(|| host.poll_job(now)),
        }
    }

    fn poll_guests_job(&mut self, host: &mut Endpoint, now: Now) -> Option<Job> {
        while host.cx.out.backlog() < MAX_BACKLOG {
            let mac = self.with_jobs.pop_front()?;
            let job = self.call(host, now, mac, |guest| guest.poll_job(now)).flatten();
            let Some(guest) = self.guests.get_mut(&mac) else { continue };
            guest.may_have_jobs = job.is_some();
            if let Some(job) = job {
                self.with_jobs.push_back(mac);
                return Some(Job { guest: Some((mac, guest.number)), ..job });
            }
        }
        None
    }

    /// As [`Endpoint::handle_outcome`].
    pub fn handle_outcome(&mut self, host: &mut Endpoint, now: Now, outcome: Outcome) {
        match outcome.guest {
            None => host.handle_outcome(now, outcome),
            Some((mac, number)) if self.guests.get(&mac).is_some_and(|it| it.number == number) => {
                self.call(host, now, mac, |guest| guest.handle_outcome(now, outcome));
            }
            Some(_) => {}
        }
        self.follow(host, now);
    }

    /// As [`Endpoint::poll_timeout`].
    pub fn poll_timeout(&self, host: &Endpoint) -> Option<Duration> {
        earliest([host.poll_timeout(), self.timers.first().map(|&(at, _)| at)])
    }

    /// As [`Endpoint::handle_timeout`]. Call it after any other use of the host's endpoint too, so
    /// that the guests follow a new revocation list or setting at once.
    pub fn handle_timeout(&mut self, host: &mut Endpoint, now: Now) {
        host.handle_timeout(now);
        self.follow(host, now);
        let due: Vec<_> =
            self.timers.extract_if(..=(now.monotonic, Mac::BROADCAST), |_| true).collect();
        for (_, mac) in due {
            self.guests.entry(mac).and_modify(|guest| guest.deadline = None);
            self.lend(host, now, mac, |guest| guest.handle_timeout(now));
        }
    }

    /// As [`Endpoint::poll_flood`].
    pub fn poll_flood(&mut self, host: &mut Endpoint, now: Now) -> Option<Vec<u8>> {
        if self.retrying.is_empty() {
            return host.poll_flood(now);
        }
        self.retrying.retain(|mac| self.guests.contains_key(mac));
        let mut senders: Vec<_> = self.retrying.iter().copied().map(Some).chain([None]).collect();
        self.turn = self.turn.wrapping_add(1);
        let first = self.turn % senders.len();
        senders.rotate_left(first);
        senders.into_iter().find_map(|sender| match sender {
            Some(mac) => self.call(host, now, mac, |guest| guest.poll_flood(now))?,
            None => host.poll_flood(now),
        })
    }

    /// The next event of a guest, with the guest's MAC.
    pub fn poll_event(&mut self) -> Option<(Mac, Event)> {
        self.events.pop_front()
    }
}
