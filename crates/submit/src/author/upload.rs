//! One attempt to hand in a proof or a document.

use std::{
    env, fmt,
    io::Cursor,
    path::Path,
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::http::Uri;
use futures_util::StreamExt;
use reqwest::{Body, RequestBuilder, header, redirect::Policy};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    runtime::Runtime,
};
use tokio_util::io::ReaderStream;

use crate::{
    Error, Puzzle, Receipt, disk,
    error::{InFile, Kind, Result, internal, invalid},
    proof::{Claim, Proof},
    sync::lock,
    token, web,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);
const MAX_ANSWER_LEN: usize = 1 << 20;

/// A submission server, and the author's token for it.
#[derive(Clone, PartialEq, Eq)]
pub struct Destination {
    url: String,
    token: Option<String>,
}

impl Destination {
    /// `url` is the address of the server's upload page.
    pub fn new(url: &str, token: Option<&str>) -> Result<Self> {
        let url = url.trim();
        let usable = |uri: Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.authority().is_some_and(|host| !host.as_str().contains('@'))
        };
        if !url.parse().is_ok_and(usable) || url.contains(['?', '#']) {
            return Err(invalid(format!(
                "{url:?} is not a server's address; write it like https://submit.example.edu"
            )));
        }
        let token = token.map(str::trim).filter(|token| !token.is_empty());
        if token.is_some_and(|token| token.len() != 32 || hex::decode(token).is_err()) {
            return Err(invalid("a token has 32 digits and letters from a to f; copy it again"));
        }
        let base = url.trim_end_matches('/').trim_end_matches("/submissions");
        Ok(Self { url: format!("{base}/"), token: token.map(str::to_owned) })
    }

    /// The address of the upload page, which ends in a slash.
    pub(crate) fn address(&self) -> &str {
        &self.url
    }

    /// Whether both have the same scheme, host and port.
    pub(crate) fn has_origin_of(&self, other: &Self) -> bool {
        self.url.split('/').take(3).eq(other.url.split('/').take(3))
    }
}

impl fmt::Debug for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Destination").field("url", &self.url).finish_non_exhaustive()
    }
}

/// Follows the proxy variables as curl does, and else the system's proxy settings.
pub(super) struct Client<'a> {
    http: reqwest::Client,
    runtime: Runtime,
    destination: &'a Destination,
    puzzle: &'a Puzzle,
    /// Breaks off a request as soon as it returns true.
    is_unwanted: &'a dyn Fn() -> bool,
}

/// Trusts the CAs in `SSL_CERT_FILE` or `SSL_CERT_DIR`, or else those that the system trusts.
fn tls_config(destination: &Destination) -> Result<ClientConfig, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(web::tls_provider());
    let builder = builder.with_safe_default_protocol_versions()?;
    let is_set = |name| env::var_os(name).is_some();
    // Plain HTTP must work on a machine without any CAs, where the system's verifier fails.
    if destination.url.starts_with("http:") || is_set("SSL_CERT_FILE") || is_set("SSL_CERT_DIR") {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        return Ok(builder.with_root_certificates(roots).with_no_client_auth());
    }
    Ok(builder.with_platform_verifier()?.with_no_client_auth())
}

/// Names the innermost cause. An untrusted certificate is no outage, and needs the author's eye.
fn unreachable(error: reqwest::Error) -> Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    let causes = Vec::from_iter(causes);
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    let kind =
        if causes.iter().any(|it| is_tls_error(*it)) { Kind::Misdirected } else { Kind::Internal };
    kind.because(format!("cannot reach the server ({cause})"))
}

fn is_tls_error(error: &(dyn std::error::Error + 'static)) -> bool {
    let wrapped = error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
    error.is::<rustls::Error>() || wrapped.is_some_and(|inner| is_tls_error(inner))
}

impl<'a> Client<'a> {
    pub(super) fn new(
        destination: &'a Destination,
        puzzle: &'a Puzzle,
        is_unwanted: &'a dyn Fn() -> bool,
    ) -> Result<Self> {
        let no_tls =
            |cause| invalid(format!("cannot check certificates ({cause}); set SSL_CERT_FILE"));
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls_config(destination).map_err(no_tls)?)
            .user_agent(concat!("osrtlp/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self {
            http: builder.build().map_err(unreachable)?,
            runtime,
            destination,
            puzzle,
            is_unwanted,
        })
    }

    /// Returns the receipt, and the size of the largest document that the server takes.
    pub(super) fn send_proof(&self, proof: &Proof) -> Result<(Receipt, u64)> {
        let text = proof.to_text();
        let len = text.len() as u64;
        self.post(&proof.claim, "proof", Cursor::new(text), len)
    }

    pub(super) fn send_document(&self, claim: &Claim, path: &Path, limit: u64) -> Result<Receipt> {
        let file = disk::open(path)?;
        let len = file.metadata().in_file(path)?.len();
        if len > limit {
            return Err(invalid(format!(
                "the document has {len} bytes and the server takes {limit}; ask the instructor to \
                 raise --max-size"
            )));
        }
        Ok(self.post(claim, "document", tokio::fs::File::from_std(file).take(len), len)?.0)
    }

    fn post(
        &self,
        claim: &Claim,
        field: &str,
        data: impl AsyncRead + Send + 'static,
        len: u64,
    ) -> Result<(Receipt, u64)> {
        let boundary = token::generate()?;
        let part = format!("--{boundary}\r\nContent-Disposition: form-data; name=");
        // Neither name can hold a line break, nor the file's a quote.
        let head = format!(
            "{part}\"author\"\r\n\r\n{}\r\n{part}\"{field}\"; filename=\"{}\"\r\n\r\n",
            claim.author, claim.file
        );
        let tail = format!("\r\n--{boundary}--\r\n");
        let mut request = (self.http.post(format!("{}submissions", self.destination.url)))
            .header(header::CONTENT_TYPE, format!("multipart/form-data; boundary={boundary}"))
            .header(header::CONTENT_LENGTH, len + (head.len() + tail.len()) as u64)
            .header(web::PUZZLE_HEADER, self.puzzle.id().to_string());
        if let Some(token) = &self.destination.token {
            request = request.bearer_auth(token);
        }
        let body = Cursor::new(head).chain(data).chain(Cursor::new(tail));
        let (status, answer) = self.runtime.block_on(self.send(request, body))?;
        read_answer(status, &answer, self.puzzle, claim)
    }

    /// An upload may take any time, as long as it moves.
    async fn send(
        &self,
        request: RequestBuilder,
        body: impl AsyncRead + Send + 'static,
    ) -> Result<(u16, Vec<u8>)> {
        let last_progress = Arc::new(Mutex::new(Instant::now()));
        let progress = last_progress.clone();
        let body = ReaderStream::with_capacity(body, 1 << 16);
        let body = Body::wrap_stream(body.inspect(move |_| *lock(&progress) = Instant::now()));
        let mut exchange = pin!(async {
            let (mut response, mut answer) = (request.body(body).send().await?, Vec::new());
            while answer.len() < MAX_ANSWER_LEN
                && let Some(chunk) = response.chunk().await?
            {
                answer.extend(chunk);
            }
            Ok((response.status().as_u16(), answer))
        });
        while !(self.is_unwanted)() && lock(&last_progress).elapsed() < STALL_TIMEOUT {
            if let Ok(outcome) = tokio::time::timeout(POLL, &mut exchange).await {
                return outcome.map_err(unreachable);
            }
        }
        Err(internal("cannot reach the server (it does not answer)"))
    }
}

/// Explains an answer that is not the submission server's.
fn foreign_answer(status: u16) -> Error {
    let (kind, cause) = match status {
        502..=504 => (Kind::Internal, "the server is down, says the proxy in front of it"),
        408 | 429 | 500..600 => {
            (Kind::Internal, "a proxy on the way to the server is busy or failing")
        }
        413 => (
            Kind::Invalid,
            "a proxy in front of the server refuses an upload of this size; ask the instructor to \
             raise the proxy's limit (client_max_body_size in nginx)",
        ),
        407 => (Kind::Misdirected, "your network's proxy wants a password; put it in https_proxy"),
        401 | 403 => {
            (Kind::Misdirected, "a proxy or a firewall denies access; tell the instructor")
        }
        300..=399 => (
            Kind::Misdirected,
            "the address leads somewhere else; check it and its https, or sign in to your network",
        ),
        _ => (
            Kind::Misdirected,
            "the answer is no receipt; check the address, or sign in to your network",
        ),
    };
    kind.because(format!("{cause} (HTTP {status})"))
}

/// The receipt for `claim`, and the size of the largest document that the server takes.
pub(crate) fn read_answer(
    status: u16,
    body: &[u8],
    puzzle: &Puzzle,
    claim: &Claim,
) -> Result<(Receipt, u64)> {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    let Some(receipt) = answer["receipt"].as_str() else {
        // A full server stays so until someone acts, and each retry sends the whole document.
        let is_refusal = matches!(status, 400..500 | 507) && !matches!(status, 408 | 429);
        return Err(match answer["error"].as_str() {
            Some(reason) if is_refusal => invalid(format!("the server refuses: {reason:.400}")),
            Some(reason) => Kind::Stalled.because(format!("the server says: {reason:.400}")),
            None => foreign_answer(status),
        });
    };
    let receipt = Receipt::from_text(receipt)?;
    receipt.check_puzzle(puzzle)?;
    let author = receipt.report().author.as_deref();
    if !receipt.is_for(claim.sha256) || author != Some(claim.author.as_str()) {
        return Err(invalid("the server's receipt is for another document or author"));
    }
    Ok((receipt, answer["max_size"].as_u64().unwrap_or(u64::MAX)))
}
