//! The parsers, without the files and sockets around them.

use std::{convert::Infallible, fs, path::Path};

use axum::body::Body;

use crate::{
    Course, Name, Puzzle, Receipt, Report,
    author::{engine::Engine, upload},
    error::Result,
    name,
    proof::Proof,
    server::multipart,
    terms::Terms,
};

/// Reads a proof, and writes it again.
pub fn proof(text: &str) -> Result<String> {
    Proof::from_text(text).map(|proof| proof.to_text())
}

/// The author, the document's hash and the squarings that a proof shows.
pub fn judge(course: &Course, text: &str) -> Result<(Name, String, u64)> {
    let proof = Proof::from_text(text)?;
    let squarings = course.check(&proof)?;
    Ok((proof.claim.author, proof.claim.sha256.to_string(), squarings))
}

/// Resumes from a proof, and writes the next checkpoint with no more work.
pub fn resume(puzzle: &Puzzle, text: &str) -> Result<String> {
    Ok(Engine::resume(puzzle, Proof::from_text(text)?)?.snapshot()?.proof.to_text())
}

/// Reads an assignment's terms, judges a claim by them, and writes them again.
pub fn terms(der: &[u8], squarings: u64) -> Result<(Vec<u8>, Report)> {
    let terms = Terms::from_der(der)?;
    Ok((terms.to_der()?, Report::judge("essay.txt", terms.rules, terms.issued, squarings)))
}

/// Reads a puzzle.
pub fn puzzle(text: &str) -> Result<Puzzle> {
    Puzzle::from_pem(text)
}

/// Reads a receipt, which must be from `puzzle`.
pub fn receipt(text: &str, puzzle: &Puzzle) -> Result<Receipt> {
    let receipt = Receipt::from_text(text)?;
    receipt.check_puzzle(puzzle).map(|()| receipt)
}

/// Reads the server's answer to an upload of `proof`.
pub fn answer(status: u16, body: &[u8], puzzle: &Puzzle, proof: &str) -> Result<Receipt> {
    Ok(upload::read_answer(status, body, puzzle, &Proof::from_text(proof)?.claim)?.0)
}

/// Cleans a file's name.
pub fn file_name(path: &str) -> String {
    name::file_name(path)
}

/// The name, the hash and the content of an upload's document, if it has one.
pub async fn upload(
    media_type: &str,
    chunks: Vec<Vec<u8>>,
    folder: &Path,
    max_size: u64,
) -> Result<Option<(String, [u8; 32], Vec<u8>)>> {
    // As from a socket, the parser gets one chunk at a time.
    let chunks = futures_util::stream::unfold(chunks.into_iter(), async |mut chunks| {
        tokio::task::yield_now().await;
        Some((Ok::<_, Infallible>(chunks.next()?), chunks))
    });
    let mut upload = multipart::Upload::default();
    multipart::read(media_type, Body::from_stream(chunks), folder, max_size, &mut upload).await?;
    let Some((name, document)) = upload.document else { return Ok(None) };
    Ok(Some((name, document.sha256.0, fs::read(&document.path)?)))
}
