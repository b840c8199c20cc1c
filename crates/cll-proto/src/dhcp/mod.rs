//! DHCP between unmodified clients and servers. Each message is encrypted under the client's key,
//! which is derived from the server's master key. A lease certificate rides on the ACK.

mod client;
pub(crate) mod envelope;
pub(crate) mod lease_signing;
mod lease_table;
mod replay;
mod server;

use std::collections::VecDeque;

use cll_pki::Mac;

pub(crate) use self::{
    client::{Accepted, Client},
    lease_signing::{Job, Outcome},
    lease_table::LeaseRecord,
    server::Server,
};
use crate::{
    DropReason,
    context::Context,
    drops::Result,
    packet::dhcp::Packet,
    policy::Lan,
    revocation::Revocations,
    wire::{Kind, Message},
};

const MAX_JOBS: usize = 1024;

/// Our stack as a DHCP client and as a DHCP server. It may be both.
pub(crate) struct Dhcp {
    client: Client,
    server: Server,
    jobs: VecDeque<Job>,
}

impl Dhcp {
    pub(crate) fn new() -> Self {
        Self { client: Client::default(), server: Server::new(), jobs: VecDeque::new() }
    }

    pub(crate) fn server(&self) -> &Server {
        &self.server
    }

    pub(crate) fn server_mut(&mut self) -> &mut Server {
        &mut self.server
    }

    #[cfg(feature = "fuzzing")]
    pub(crate) fn send_unchecked(&mut self, cx: &mut Context, frame: &[u8]) {
        self.client.send_sealed(cx, frame);
    }

    /// Takes a DHCP message from our stack.
    pub(crate) fn send(&mut self, cx: &mut Context, lan: &Lan, frame: &[u8]) -> Result {
        let packet = Packet::parse(frame)?;
        if packet.is_from_client() {
            return self.client.send(cx, lan, &packet, frame);
        }
        let job = self.server.send(cx, lan, &packet, frame)?;
        self.queue(job)
    }

    /// Takes a FromClient or FromServer message, and the whole frame that holds it.
    pub(crate) fn receive(
        &mut self,
        cx: &mut Context,
        known: (&Lan, &Revocations),
        (source, frame): (Mac, &[u8]),
        message: Message<'_>,
    ) -> Result {
        if message.kind == Kind::FromClient {
            return self.server.receive(cx, known, (source, frame), message);
        }
        let job = self.client.receive(cx, frame, message)?;
        self.queue(job)
    }

    /// Takes DHCP in plaintext, from a sender that the policy has admitted.
    pub(crate) fn receive_plaintext(
        &mut self,
        cx: &mut Context,
        lan: &mut Lan,
        (source, frame): (Mac, &[u8]),
    ) -> Result<Option<Accepted>> {
        let packet = Packet::parse(frame)?;
        match packet.is_from_client() {
            true => self.server.receive_plaintext(cx, lan, source, frame).map(|()| None),
            false => self.client.receive_plaintext(cx, lan, source, frame).map(Some),
        }
    }

    fn queue(&mut self, job: Option<Job>) -> Result {
        if job.is_some() && self.jobs.len() == MAX_JOBS {
            return Err(DropReason::Busy);
        }
        self.jobs.extend(job);
        Ok(())
    }

    pub(crate) fn next_job(&mut self) -> Option<Job> {
        self.jobs.pop_front()
    }

    pub(crate) fn on_outcome(
        &mut self,
        cx: &mut Context,
        (lan, revocations): (&mut Lan, &Revocations),
        outcome: Outcome,
    ) -> Result<Option<Accepted>> {
        match outcome.map_err(|refusal| cx.out.refuse(refusal))? {
            lease_signing::Reply::Signed(to, content) => {
                server::send_sealed(cx, &to, content).map(|()| None)
            }
            lease_signing::Reply::Verified(reply) if revocations.is_revoked(&reply.signer) => {
                Err(DropReason::CertificateRevoked)
            }
            lease_signing::Reply::Verified(reply)
                if reply.generation < cx.local().trusted_generation =>
            {
                Err(DropReason::UntrustedCertificate)
            }
            lease_signing::Reply::Verified(reply) => {
                self.client.on_verified(cx, lan, reply).map(Some)
            }
        }
    }
}
