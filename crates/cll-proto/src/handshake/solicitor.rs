//! Finds the owners of addresses cheaply: a short, unsigned broadcast for many addresses at once.

use std::{collections::VecDeque, net::IpAddr, time::Duration};

use crate::{
    context::Context,
    timer::{RateLimit, Timer},
    wire::{Kind, solicitation},
};

const INTERVAL: Duration = Duration::from_millis(10);
/// For each of the two queues. The oldest address gives way.
const MAX_QUEUED: usize = 512;

pub(super) struct Solicitor {
    /// Urgent addresses, and the others.
    queues: [VecDeque<IpAddr>; 2],
    rate: RateLimit,
    timer: Timer,
}

impl Solicitor {
    pub(super) fn new() -> Self {
        Self {
            queues: Default::default(),
            rate: RateLimit::new(INTERVAL, 2),
            timer: Timer::default(),
        }
    }

    pub(super) fn solicit(&mut self, cx: &mut Context, address: IpAddr, is_urgent: bool) {
        let queue = &mut self.queues[usize::from(!is_urgent)];
        if queue.len() == MAX_QUEUED {
            queue.pop_front();
        }
        queue.push_back(address);
        if self.timer.deadline().is_none() {
            self.send(cx);
        }
    }

    fn send(&mut self, cx: &mut Context) {
        if self.rate.allows(cx.now()) {
            let (mut addresses, mut room) = (Vec::new(), solicitation::MAX_BODY_LEN);
            for queue in &mut self.queues {
                while let Some(address) =
                    queue.pop_front_if(|address| solicitation::encoded_len(*address) <= room)
                {
                    room -= solicitation::encoded_len(address);
                    addresses.push(address);
                }
            }
            cx.broadcast(&solicitation::emit(Kind::Solicitation, &addresses));
        }
        if self.queues.iter().any(|queue| !queue.is_empty()) {
            self.timer.no_later_than(cx.now() + INTERVAL);
        }
    }

    pub(super) fn clear(&mut self) {
        self.queues.iter_mut().for_each(VecDeque::clear);
        self.timer = Timer::default();
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        self.timer.deadline()
    }

    pub(super) fn on_timeout(&mut self, cx: &mut Context) {
        if self.timer.take_due(cx.now()) {
            self.send(cx);
        }
    }
}
