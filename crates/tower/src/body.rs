//! Reading the start of a request's body, without taking it from the route.

use std::{
    future::poll_fn,
    mem,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use axum::body::{Body, Bytes, HttpBody};
use http_body::{Frame, SizeHint};
use tokio::time::{Instant, timeout_at};

use crate::{Refusal, SOLUTION_FIELD};

/// A solution in a form must end within this many bytes of the body's start.
const MAX_FORM_PREFIX: usize = 16 << 10;

type FrameResult = Result<Frame<Bytes>, axum::Error>;

/// A body that yields what has been read from it, and then the rest.
pub(crate) struct ReadAhead {
    buffer: Vec<u8>,
    /// The trailers or the error that ended the reading.
    last_frame: Option<FrameResult>,
    /// What has not been read, unless the body has ended.
    rest: Option<Body>,
    timeout: Duration,
    deadline: Option<Instant>,
}

impl ReadAhead {
    /// All reading ahead must end within `timeout` of the first read.
    pub(crate) fn new(body: Body, timeout: Duration) -> Self {
        let rest = Some(body).filter(|body| !body.is_end_stream());
        Self { buffer: Vec::new(), last_frame: None, rest, timeout, deadline: None }
    }

    /// Reads a URL-encoded form as far as its solution, and returns that.
    pub(crate) async fn find_solution(&mut self) -> Result<Option<String>, Refusal> {
        let mut parsed = 0;
        while self.buffer.len() <= MAX_FORM_PREFIX {
            let seen = self.buffer.len();
            self.read_frame().await?;
            let prefix = &self.buffer[..self.buffer.len().min(MAX_FORM_PREFIX + 1)];
            // The last field may be cut short, unless the body has ended.
            let whole = match self.rest.is_none() && prefix.len() <= MAX_FORM_PREFIX {
                true => prefix.len(),
                false => prefix[seen..]
                    .iter()
                    .rposition(|&byte| byte == b'&')
                    .map_or(parsed, |at| seen + at),
            };
            let solution = solution_field(&prefix[parsed..whole]);
            if solution.is_some() || self.rest.is_none() {
                return Ok(solution);
            }
            parsed = whole;
        }
        Ok(None)
    }

    /// Reads until the body ends or is longer than `limit`.
    pub(crate) async fn fill(&mut self, limit: usize) -> Result<(), Refusal> {
        while limit > 0 && self.rest.is_some() && self.buffer.len() <= limit {
            self.read_frame().await?;
        }
        Ok(())
    }

    pub(crate) fn into_body(self) -> Body {
        if self.deadline.is_none() { self.rest.unwrap_or_default() } else { Body::new(self) }
    }

    async fn read_frame(&mut self) -> Result<(), Refusal> {
        let Some(rest) = &mut self.rest else { return Ok(()) };
        let deadline = *self.deadline.get_or_insert_with(|| Instant::now() + self.timeout);
        let frame = timeout_at(deadline, poll_fn(|cx| Pin::new(&mut *rest).poll_frame(cx))).await;
        match frame.map_err(|_| Refusal::TimedOut)? {
            Some(Ok(frame)) if frame.is_data() => {
                self.buffer.extend_from_slice(&frame.into_data().unwrap_or_default());
            }
            last_frame => (self.last_frame, self.rest) = (last_frame, None),
        }
        Ok(())
    }
}

/// The first solution among URL-encoded fields. An empty field is none.
pub(crate) fn solution_field(fields: &[u8]) -> Option<String> {
    form_urlencoded::parse(fields)
        .find(|(name, value)| name == SOLUTION_FIELD && !value.is_empty())
        .map(|(_, value)| value.into_owned())
}

impl HttpBody for ReadAhead {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<FrameResult>> {
        if !self.buffer.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(mem::take(&mut self.buffer).into()))));
        }
        match &mut self.rest {
            Some(rest) => Pin::new(rest).poll_frame(cx),
            None => Poll::Ready(self.last_frame.take()),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.buffer.is_empty()
            && self.last_frame.is_none()
            && self.rest.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint);
        let (buffered, mut hint) = (self.buffer.len() as u64, SizeHint::new());
        hint.set_lower(rest.lower().saturating_add(buffered));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(buffered));
        }
        hint
    }
}
