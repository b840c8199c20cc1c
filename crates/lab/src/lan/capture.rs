use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use cll_linux::PacketSocket;

use crate::packets;

const MAX_FRAMES: usize = 100_000;
const MAX_TIME: Duration = Duration::from_secs(60);

/// Records what a socket hears: up to 100,000 frames, for up to a minute.
#[derive(Debug)]
pub struct Capture {
    is_over: Arc<AtomicBool>,
    recorder: JoinHandle<Vec<Vec<u8>>>,
}

impl Capture {
    /// Starts recording.
    pub fn start(socket: PacketSocket) -> Self {
        let is_over = Arc::new(AtomicBool::new(false));
        let (stop, start) = (Arc::clone(&is_over), Instant::now());
        let recorder = thread::spawn(move || {
            let mut frames = Vec::new();
            while frames.len() < MAX_FRAMES && start.elapsed() < MAX_TIME {
                let is_last = stop.load(Ordering::Relaxed);
                match socket.receive(Duration::from_millis(30)).unwrap() {
                    Some(frame) => frames.push(frame),
                    None if is_last => break,
                    None => {}
                }
            }
            frames
        });
        Self { is_over, recorder }
    }

    /// Waits for a moment of silence, and returns the frames. The sealed frames that came in
    /// datagrams take the place of those.
    pub fn finish(self) -> Vec<Vec<u8>> {
        let unwrap =
            |frame: Vec<u8>| packets::sealed_frames_in(&frame).unwrap_or_else(|| vec![frame]);
        self.finish_as_sent().into_iter().flat_map(unwrap).collect()
    }

    /// Waits for a moment of silence, and returns the frames as they were on the wire.
    pub fn finish_as_sent(self) -> Vec<Vec<u8>> {
        self.is_over.store(true, Ordering::Relaxed);
        self.recorder.join().unwrap()
    }
}
