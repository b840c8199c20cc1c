use super::slots::{MAC_AT, SNAPLEN_AT, Slots};

/// The receiving half of a [`PacketRing`](crate::PacketRing).
#[derive(Debug)]
pub struct Receiver {
    slots: Slots,
    next: usize,
}

impl Receiver {
    pub(super) fn new(slots: Slots) -> Self {
        Self { slots, next: 0 }
    }

    /// Lends the next frame to `handle` and then frees its slot. False if none is waiting.
    pub fn receive(&mut self, handle: impl FnOnce(&mut [u8])) -> bool {
        if self.slots.status(self.next) & libc::TP_STATUS_USER == 0 {
            return false;
        }
        // SAFETY: the slot is ours until its status is set below.
        let body = unsafe { self.slots.body(self.next) };
        let len = u32::from_ne_bytes(std::array::from_fn(|i| body[SNAPLEN_AT + i])) as usize;
        let start = Slots::body_offset(u16::from_ne_bytes([body[MAC_AT], body[MAC_AT + 1]]).into());
        handle(body.get_mut(start..start + len).unwrap_or_default());
        self.slots.set_status(self.next, libc::TP_STATUS_KERNEL);
        self.next = self.slots.after(self.next);
        true
    }
}
