//! The stages between a new connection and its turn at the server.

use std::time::SystemTime;

use cll_puzzles::{KeyId, Work};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::sleep,
};

use super::{
    Shared,
    class::Class,
    now,
    pending::{PendingConnection, within},
    scheduler::{Commitment, Turn},
    verifier::Verified,
};
use crate::{
    Refusal, hello,
    wire::{self, Message},
};

/// Permission for a connection to go on to the server.
#[derive(Default)]
pub(super) struct Grant {
    pub(super) commitment: Option<Commitment>,
    pub(super) client: Option<KeyId>,
}

/// A place in a queue, and the key that earned it.
type QueueEntry = (Turn, Option<KeyId>);

pub(super) struct Admission<'a, S> {
    pub(super) gate: &'a Shared,
    pub(super) connection: &'a mut PendingConnection<S>,
    pub(super) listed: bool,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Admission<'_, S> {
    pub(super) async fn run(mut self) -> Result<Grant, Refusal> {
        let Shared { config, scheduler, verifier, .. } = self.gate;
        let opening = within(config.hello_timeout, self.read_first_flight()).await?;
        if self.connection.hello().is_empty() {
            return Ok(Grant::default());
        }

        let (turn, client) = self.join_queue(opening).await?;
        let commitment = tokio::select! {
            biased;
            granted = turn => granted.map_err(|_| Refusal::Busy)?,
            refusal = self.connection.hang_up() => return Err(refusal),
            () = sleep(config.queue_timeout) => return Err(Refusal::Busy),
        };
        if self.connection.speaks_protocol {
            let work = config.beacons.as_ref().and_then(|_| scheduler.load(now()).work);
            let demand = work.map(|work| verifier.beacon_demand(work));
            self.connection.send(&Message::Admitted { demand }.to_bytes()).await?;
        }
        Ok(Grant { commitment: Some(commitment), client })
    }

    /// Reads the opening message if there is one, and the ClientHello. A listed network's health
    /// check may send something else, and then nothing is read.
    async fn read_first_flight(&mut self) -> Result<Option<Message>, Refusal> {
        let [first] = self.connection.peek().await?;
        self.connection.speaks_protocol =
            first == wire::MAGIC[0] && self.connection.peek().await? == wire::MAGIC;
        let opening = match self.connection.speaks_protocol {
            true => Some(self.connection.read_message().await?),
            false if self.listed && first != hello::HANDSHAKE => return Ok(None),
            false => None,
        };
        self.connection.read_hello().await?;
        Ok(opening)
    }

    async fn join_queue(&mut self, opening: Option<Message>) -> Result<QueueEntry, Refusal> {
        let Shared { config, scheduler, verifier, metrics, .. } = self.gate;
        let hello = self.connection.hello();
        match opening {
            _ if self.listed => Ok((scheduler.join(now(), Class::Listed, Work::default()), None)),
            None if config.authenticated_only => Err(Refusal::KeyRequired),
            None => {
                Ok((scheduler.join_unproven(now(), self.connection.permit.source_weight())?, None))
            }
            Some(Message::Offer { has_key }) => self.answer_offer(has_key).await,
            Some(Message::Answer(proof)) => {
                Self::join_verified(self.gate, verifier.redeem(SystemTime::now(), &proof, hello)?)
                    .await
            }
            Some(Message::BeaconAnswer { beacon, proof }) => {
                let asked = scheduler.load(now()).work;
                if let Some(verified) = verifier.redeem_for_beacon(&beacon, &proof, hello, asked)? {
                    return Self::join_verified(self.gate, verified).await;
                }
                metrics.beacon_misses.inc();
                self.answer_offer(proof.is_signed()).await
            }
            Some(_) => Err(Refusal::Malformed),
        }
    }

    /// Challenges a client that can solve, unless there is nothing to ask of it.
    async fn answer_offer(&mut self, has_key: bool) -> Result<QueueEntry, Refusal> {
        let Shared { config, scheduler, verifier, metrics, .. } = self.gate;
        let sign = has_key && verifier.checks_keys();
        let work = match sign {
            true => scheduler.load(now()).work,
            false if config.authenticated_only => return Err(Refusal::KeyRequired),
            false => match scheduler.offer(now(), self.connection.permit.source_weight()) {
                Ok(turn) => return Ok((turn, None)),
                Err(work) => Some(work),
            },
        };

        let challenge =
            verifier.challenge(SystemTime::now(), work, sign, self.connection.hello())?.to_bytes();
        metrics.challenges.inc();
        self.connection.send(&challenge).await?;
        match within(config.solve_timeout, self.connection.read_message()).await? {
            Message::Answer(proof) => {
                let verified =
                    verifier.redeem(SystemTime::now(), &proof, self.connection.hello())?;
                Self::join_verified(self.gate, verified).await
            }
            _ => Err(Refusal::Malformed),
        }
    }

    async fn join_verified(gate: &Shared, verified: Verified) -> Result<QueueEntry, Refusal> {
        gate.verifier.check_replay_store(&verified).await?;
        let Verified { work, client, .. } = verified;
        let class = if client.is_some() { Class::Authenticated } else { Class::Solved };
        Ok((gate.scheduler.join(now(), class, work), client))
    }
}
