//! The keys from one handshake. They seal and open through `&self`, so threads can share them.

use std::{
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use ring::aead::{Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use super::replay::ReplayWindow;
use crate::{
    Cipher, DropReason,
    drops::Result,
    identity::PeerIdentity,
    wire::{
        TAG_LEN,
        sealed::{self, CONTENT_AT},
    },
};

/// No key seals more frames, even if a rekey fails. That keeps AES-GCM within its bounds.
const MAX_FRAMES: u32 = 1 << 28;
const NEVER: u64 = u64::MAX;

/// The key for one direction.
pub(crate) struct FrameKey {
    cipher: Cipher,
    id: u32,
    key: LessSafeKey,
    iv: [u8; NONCE_LEN],
}

impl FrameKey {
    pub(crate) fn new(cipher: Cipher, id: u32, key: &[u8], iv: [u8; NONCE_LEN]) -> Self {
        let key =
            UnboundKey::new(cipher.algorithm(), key).expect("the key has the cipher's length");
        Self { cipher, id, key: LessSafeKey::new(key), iv }
    }

    pub(crate) fn cipher(&self) -> Cipher {
        self.cipher
    }

    pub(super) fn id(&self) -> u32 {
        self.id
    }

    fn nonce(&self, counter: u32) -> Nonce {
        let mut nonce = self.iv;
        for (byte, count) in nonce[NONCE_LEN - 4..].iter_mut().zip(counter.to_be_bytes()) {
            *byte ^= count;
        }
        Nonce::assume_unique_for_key(nonce)
    }

    /// Splits a frame into the associated data, and the encrypted part with the tag.
    fn split<'a>(&self, content_at: usize, frame: &'a mut [u8]) -> (Aad<&'a [u8]>, &'a mut [u8]) {
        let at = if self.cipher == Cipher::AuthOnly { frame.len() - TAG_LEN } else { content_at };
        let (clear, rest) = frame.split_at_mut(at);
        (Aad::from(clear), rest)
    }

    /// Encrypts the frame from `content_at` on, and writes the tag into its last bytes.
    pub(super) fn seal(&self, counter: u32, content_at: usize, frame: &mut [u8]) {
        let (clear, rest) = self.split(content_at, frame);
        let (secret, place) = rest.split_at_mut(rest.len() - TAG_LEN);
        let tag = self.key.seal_in_place_separate_tag(self.nonce(counter), clear, secret);
        place.copy_from_slice(tag.expect("a frame is far below the cipher's limit").as_ref());
    }

    pub(super) fn open(&self, counter: u32, content_at: usize, frame: &mut [u8]) -> Result {
        let (clear, rest) = self.split(content_at, frame);
        let opened = self.key.open_in_place(self.nonce(counter), clear, rest);
        opened.map(drop).map_err(|_| DropReason::BadTag)
    }
}

/// What the two hosts agreed on, besides the ciphers.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Options {
    pub(crate) compresses: bool,
    pub(crate) is_post_quantum: bool,
}

/// Both directions' keys. The only lock is that of the replay window.
pub(crate) struct Session {
    key: FrameKey,
    sent: AtomicU32,
    opener: Arc<Opener>,
    is_retired: AtomicBool,
}

impl Session {
    pub(crate) fn new(key: FrameKey, opener: Opener) -> Self {
        Self { key, sent: AtomicU32::new(0), opener: Arc::new(opener), is_retired: false.into() }
    }

    /// Tells the threads that share this session that it has been replaced or has ended.
    pub(super) fn retire(&self) {
        self.is_retired.store(true, Relaxed);
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed)
    }

    /// The receiving half. It outlives a rekey, to open the frames that were on their way.
    pub(crate) fn opener(&self) -> &Arc<Opener> {
        &self.opener
    }

    /// The ciphers for sending and for receiving.
    pub(crate) fn ciphers(&self) -> (Cipher, Cipher) {
        (self.key.cipher, self.opener.key.cipher)
    }

    pub(crate) fn frames_sent(&self) -> u32 {
        self.sent.load(Relaxed)
    }

    #[cfg(test)]
    pub(crate) fn set_frames_sent(&self, frames: u32) {
        self.sent.store(frames, Relaxed);
    }

    pub(crate) fn can_seal(&self, now: Duration) -> bool {
        self.opener.is_live(now) && self.frames_sent() < MAX_FRAMES
    }

    /// Seals a plain frame that lies between the headroom and the tag's place.
    pub(crate) fn seal(&self, frame: &mut [u8]) -> Result {
        self.reserve(1).map(|counters| self.seal_with(counters.start, frame))
    }

    /// Takes up to `count` counters, which nobody else will get.
    pub(crate) fn reserve(&self, count: u32) -> Result<Range<u32>> {
        let end = |sent: u32| sent.saturating_add(count).min(MAX_FRAMES);
        let taken =
            self.sent.fetch_update(Relaxed, Relaxed, |sent| (sent < MAX_FRAMES).then(|| end(sent)));
        taken.map(|first| first..end(first)).map_err(|_| DropReason::UnknownKeys)
    }

    /// `counter` must come from [`reserve`](Self::reserve), and be used only once.
    pub(crate) fn seal_with(&self, counter: u32, frame: &mut [u8]) {
        sealed::Header { key_id: self.key.id, counter }.wrap(frame);
        self.key.seal(counter, CONTENT_AT, frame);
    }
}

pub(crate) struct Opener {
    key: FrameKey,
    window: Mutex<ReplayWindow>,

    /// The peer as it proved itself in this session's handshake.
    identity: Arc<PeerIdentity>,
    options: Options,
    /// Monotonic times, in nanoseconds.
    expires_at: AtomicU64,
    heard_at: AtomicU64,
}

impl Opener {
    pub(crate) fn new(
        key: FrameKey,
        identity: Arc<PeerIdentity>,
        expires_at: Duration,
        options: Options,
    ) -> Self {
        let (expires_at, heard_at) = (nanos(expires_at).into(), NEVER.into());
        Self { key, window: Mutex::default(), identity, options, expires_at, heard_at }
    }

    pub(crate) fn key_id(&self) -> u32 {
        self.key.id
    }

    pub(crate) fn cipher(&self) -> Cipher {
        self.key.cipher
    }

    pub(crate) fn identity(&self) -> &Arc<PeerIdentity> {
        &self.identity
    }

    pub(crate) fn options(&self) -> Options {
        self.options
    }

    pub(crate) fn expires_at(&self) -> Duration {
        Duration::from_nanos(self.expires_at.load(Relaxed))
    }

    pub(crate) fn is_live(&self, now: Duration) -> bool {
        nanos(now) < self.expires_at.load(Relaxed)
    }

    pub(crate) fn expire_by(&self, end: Duration) {
        self.expires_at.fetch_min(nanos(end), Relaxed);
    }

    /// When the last frame was opened. The first frame proves that the peer has these keys.
    pub(crate) fn heard_at(&self) -> Option<Duration> {
        Some(self.heard_at.load(Relaxed)).filter(|&at| at != NEVER).map(Duration::from_nanos)
    }

    /// Opens a frame in place, and returns the plain frame.
    pub(crate) fn open<'a>(
        &self,
        now: Duration,
        counter: u32,
        frame: &'a mut [u8],
    ) -> Result<&'a [u8]> {
        let mut verdict = [self.decrypt(counter, frame)];
        self.refuse_replays(now, &mut verdict);
        verdict[0].map(|_| sealed::unwrap(frame))
    }

    /// The first half of [`open`](Self::open). Returns the counter, which is now authentic.
    pub(crate) fn decrypt(&self, counter: u32, frame: &mut [u8]) -> Result<u32> {
        self.key.open(counter, CONTENT_AT, frame).map(|()| counter)
    }

    /// The second half, for many frames under one lock.
    pub(crate) fn refuse_replays(&self, now: Duration, verdicts: &mut [Result<u32>]) {
        let mut window = self.window.lock().expect("nothing panics while it holds the window");
        for verdict in &mut *verdicts {
            match *verdict {
                Ok(counter) if window.is_fresh(counter) => window.insert(counter),
                Ok(_) => *verdict = Err(DropReason::Replay),
                Err(_) => {}
            }
        }
        if verdicts.iter().any(Result::is_ok) {
            let latest = self.heard_at().map_or(now, |before| before.max(now));
            self.heard_at.store(nanos(latest), Relaxed);
        }
    }
}

pub(super) fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(NEVER - 1)
}
