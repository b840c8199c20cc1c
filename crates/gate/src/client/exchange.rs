//! One ClientHello's way through a gate.

use std::{
    sync::{Arc, MutexGuard, PoisonError},
    time::Duration,
};

use cll_puzzles::{Binding, Control, Puzzle, fvds::SignedSolution};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    task::spawn_blocking,
    time::{Instant, timeout},
};

use super::{Connector, Shared};
use crate::{
    ConnectError, Refusal,
    wire::{self, Demand, HEADER_LEN, Header, Message, Proof},
};

pub(crate) struct Exchange<'a> {
    connector: &'a Shared,
    hello: &'a [u8],
    budget_left: Duration,
}

impl<'a> Exchange<'a> {
    pub(crate) fn new(connector: &'a Connector, hello: &'a [u8]) -> Self {
        Self { connector: &connector.0, hello, budget_left: connector.config().budget }
    }

    /// Runs the whole exchange on one stream.
    pub(crate) async fn run<S>(mut self, stream: &mut S) -> Result<(), ConnectError>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let opening = self.opening().await;
        match self.open(stream, &opening).await? {
            Some(answer) => self.conclude(stream, &answer).await,
            None => Ok(()),
        }
    }

    /// The solution of a beacon's puzzle if one can help, and otherwise an offer.
    pub(crate) async fn opening(&mut self) -> Message {
        let config = &self.connector.config;
        let has_key = config.key.is_some();
        let beacon = config.beacons.as_ref().and_then(|source| source.status().beacon());
        let demand = self.demand().or(has_key.then_some(Demand::NOTHING));
        let puzzle = demand.and_then(|demand| demand.difficulty().and_then(Puzzle::new).ok());
        if let (Some(beacon), Some(puzzle)) = (beacon, puzzle) {
            let beacon = beacon.to_bytes();
            let binding = wire::beacon_binding(&config.name, &beacon, self.hello);
            match self.prove(puzzle, binding, has_key).await {
                Ok(proof) => return Message::BeaconAnswer { beacon, proof },
                // Else one absurd demand would fail every later connection too.
                Err(_) => *self.demand() = None,
            }
        }
        Message::Offer { has_key }
    }

    /// Sends the first flight. If the gate challenges it, returns the answer to conclude with.
    pub(crate) async fn open<S>(
        &mut self,
        stream: &mut S,
        opening: &Message,
    ) -> Result<Option<Message>, ConnectError>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        match self.ask(stream, &[&opening.to_bytes(), self.hello].concat()).await? {
            Message::Challenge { sign, puzzle } => {
                let binding = wire::issued_binding(&self.connector.config.name, sign, self.hello);
                Ok(Some(Message::Answer(self.prove(puzzle, binding, sign).await?)))
            }
            verdict => self.take(verdict).map(|()| None),
        }
    }

    pub(crate) async fn conclude<S>(
        &self,
        stream: &mut S,
        answer: &Message,
    ) -> Result<(), ConnectError>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        self.take(self.ask(stream, &answer.to_bytes()).await?)
    }

    fn take(&self, verdict: Message) -> Result<(), ConnectError> {
        match verdict {
            Message::Admitted { demand } => {
                *self.demand() = demand;
                Ok(())
            }
            Message::Refused { code } => Err(Refusal::from_code(code)
                .map_or(ConnectError::UnknownRefusal(code), ConnectError::Refused)),
            _ => Err(ConnectError::NotAGate),
        }
    }

    /// Reads no byte beyond the reply, since the server's own may follow it.
    async fn ask<S>(&self, stream: &mut S, request: &[u8]) -> Result<Message, ConnectError>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let round_trip = async {
            stream.write_all(request).await?;
            stream.flush().await?;
            let mut header = [0; HEADER_LEN];
            // A server's TLS alert is shorter than a header.
            header[0] = stream.read_u8().await?;
            if header[0] != wire::MAGIC[0] {
                return Err(ConnectError::NotAGate);
            }
            stream.read_exact(&mut header[1..]).await?;
            let header = Header::parse(&header).map_err(|_| ConnectError::NotAGate)?;
            let mut body = vec![0; header.body_len];
            stream.read_exact(&mut body).await?;
            Message::parse(header, &body).ok_or(ConnectError::NotAGate)
        };
        timeout(self.connector.config.timeout, round_trip)
            .await
            .map_err(|_| ConnectError::TimedOut)?
    }

    async fn prove(
        &mut self,
        puzzle: Puzzle,
        binding: Binding,
        sign: bool,
    ) -> Result<Proof, ConnectError> {
        let Shared { config, solvers, .. } = self.connector;
        let key = config.key.as_ref().filter(|_| sign).map(Arc::clone);
        let work = async {
            let _core = solvers.acquire().await;
            let solution = puzzle.solve_async(&binding, &Control::new()).await?;
            let Some(key) = key else { return Ok(Proof::Unsigned(solution)) };
            let signed =
                spawn_blocking(move || SignedSolution::new(&puzzle, solution, &binding, &key));
            signed.await.unwrap_or(Err(cll_puzzles::Error::Cancelled)).map(Proof::Signed)
        };
        let start = Instant::now();
        let proof = timeout(self.budget_left, work).await;
        self.budget_left = self.budget_left.saturating_sub(start.elapsed());
        proof
            .map_err(|_| ConnectError::OverBudget(config.budget))?
            .map_err(ConnectError::Unsolvable)
    }

    fn demand(&self) -> MutexGuard<'_, Option<Demand>> {
        self.connector.demand.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
