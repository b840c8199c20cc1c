//! The thread that tries to hand in, until the server has the document.

use std::{path::Path, time::Duration};

use super::{
    Destination,
    session::{Message, Session},
    upload::Client,
};
use crate::{
    Receipt, Report, Time,
    error::{Kind, Result},
    sync::lock,
    terms::{Rules, YEAR},
};

const RETRY: Duration = Duration::from_secs(2);
const RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(30);

impl Session {
    /// Even a refusal is retried: to stop would throw away the time until the author notices.
    pub(super) fn upload(&self, frozen: &Path) {
        let mut last_complaint = String::new();
        while self.pause(YEAR, || self.controls.destination().is_some()) {
            let Some(destination) = self.controls.destination() else { continue };
            let Err(cause) = self.hand_in(&destination, frozen) else { return self.over.cancel() };
            self.controls.record(&destination, |upload| upload.failure = Some(cause.clone()));
            let complaint = format!("{cause}; solving goes on, and the upload will be retried");
            if self.job.notifies_of_uploads && complaint != last_complaint {
                self.notify(complaint.clone());
                last_complaint = complaint;
            }
            let delay = if cause.kind == Kind::Invalid { RETRY_AFTER_REFUSAL } else { RETRY };
            self.pause(delay, || self.controls.destination().as_ref() != Some(&destination));
        }
    }

    /// The proof goes first, since it is small and fixes the time.
    fn hand_in(&self, destination: &Destination, frozen: &Path) -> Result {
        let is_unwanted = || {
            self.over.is_cancelled() || self.controls.destination().as_ref() != Some(destination)
        };
        let client = Client::new(destination, &self.puzzle, &is_unwanted)?;
        let keep = |receipt: &Receipt| {
            self.controls.record(destination, |upload| {
                upload.verdict = Some(receipt.report().clone());
                // The server is back. A refusal may still hold for the document, which follows.
                upload
                    .failure
                    .take_if(|it| it.kind != Kind::Invalid || !receipt.report().awaits_file());
            });
            self.send(Message::Receipt(Box::new(receipt.clone())));
        };
        let (sent, _) = self.progress();
        let (receipt, max_size) = client.send_proof(&sent.proof)?;
        keep(&receipt);
        if receipt.report().awaits_file() {
            keep(&client.send_document(&sent.proof.claim, frozen, max_size)?);
        }
        // The work since the last checkpoint, or in an unfinished link, may be what is missing.
        let Report { deadline, rate, .. } = *receipt.report();
        let rules = Rules { deadline, rate: rate.max(1), ..self.puzzle.rules() };
        let unproven = rules.credit(self.progress().0.done()) + self.job.checkpoint_every;
        if !receipt.report().on_time && rules.on_time(Time::now(), unproven) {
            self.notify("the proof is not long enough yet; finishing the current step".to_owned());
            if self.pause(YEAR, || lock(&self.latest).0.proven > sent.proven) {
                keep(&client.send_proof(&self.progress().0.proof)?.0);
            }
        }
        Ok(())
    }
}
