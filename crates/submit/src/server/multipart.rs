//! Reads an upload in constant memory, and notes when each part of it was complete.

use std::{
    io::Write,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use axum::body::{Body, Bytes};
use futures_util::StreamExt;
use multer::{Field, Multipart};
use ring::digest::{Context, SHA256};
use tempfile::NamedTempFile;

use crate::{
    Time,
    error::{Error, InFile, Kind, Result, invalid},
    name, proof,
    store::Document,
    web::{blocking, file_text, filled_in, unless_stalled},
};

const MAX_FIELDS: usize = 8;
const MAX_TEXT_LEN: usize = 1024;

/// The parser keeps what it has not understood yet, such as a part's endless header.
const MAX_UNPARSED_LEN: usize = 1 << 20;

/// A field that a browser left empty is `None`.
#[derive(Default)]
pub(crate) struct Upload {
    pub(crate) author: Option<String>,
    pub(crate) token: Option<String>,
    pub(crate) proof: Option<(String, Time)>,
    pub(crate) document: Option<(String, Document)>,
}

/// After an error, `upload` has the fields that came before it.
pub(crate) async fn read(
    media_type: &str,
    body: Body,
    folder: &Path,
    max_size: u64,
    upload: &mut Upload,
) -> Result {
    let boundary = multer::parse_boundary(media_type)
        .map_err(|_| invalid("send multipart/form-data, as `curl -F document=@FILE` does"))?;
    let unparsed = Unparsed::default();
    let counter = unparsed.0.clone();
    let stream = body.into_data_stream().map(move |chunk| match chunk {
        Ok(chunk) if counter.fetch_add(chunk.len(), Relaxed) <= MAX_UNPARSED_LEN => Ok(chunk),
        _ => Err("it broke off, or a header in it has no end"),
    });
    let mut form = Multipart::new(stream, boundary);
    for _ in 0..=MAX_FIELDS {
        let Some(mut field) = unless_stalled(form.next_field()).await?.map_err(malformed)? else {
            return Ok(());
        };
        match field.name().unwrap_or_default() {
            "author" if upload.author.is_none() => {
                upload.author = unparsed.text(field).await?;
            }
            "token" if upload.token.is_none() => {
                upload.token = unparsed.text(field).await?;
            }
            "proof" if upload.proof.is_none() => {
                let text = file_text(&unparsed.bytes(&mut field, proof::MAX_LEN).await?);
                upload.proof = filled_in(text).map(|text| (text, Time::now()));
            }
            "document" if upload.document.is_none() => {
                upload.document = unparsed.document(field, folder, max_size).await?;
            }
            _ => break,
        }
    }
    Err(invalid(
        "send each of the fields author, token, proof and document at most once, and no other",
    ))
}

fn malformed(cause: multer::Error) -> Error {
    invalid(format!("the upload is malformed: {cause:.200}"))
}

/// The bytes that went into the parser since any last came out.
#[derive(Default)]
struct Unparsed(Arc<AtomicUsize>);

impl Unparsed {
    async fn chunk(&self, field: &mut Field<'_>) -> Result<Option<Bytes>> {
        let chunk = unless_stalled(field.chunk()).await?.map_err(malformed)?;
        self.0.store(0, Relaxed);
        Ok(chunk)
    }

    async fn bytes(&self, field: &mut Field<'_>, limit: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk(field).await? {
            if bytes.len() + chunk.len() > limit {
                let name = field.name().unwrap_or_default();
                let cause =
                    format!("the {name} is over {limit} bytes; check that it is the right one");
                return Err(Kind::TooLarge.because(cause));
            }
            bytes.extend(chunk);
        }
        Ok(bytes)
    }

    async fn text(&self, mut field: Field<'_>) -> Result<Option<String>> {
        let bytes = self.bytes(&mut field, MAX_TEXT_LEN).await?;
        let text = String::from_utf8(bytes).map_err(|_| {
            let name = field.name().unwrap_or_default();
            invalid(format!("the {name} is not text in UTF-8; check that it is the right one"))
        })?;
        Ok(filled_in(text))
    }

    async fn document(
        &self,
        mut field: Field<'_>,
        folder: &Path,
        limit: u64,
    ) -> Result<Option<(String, Document)>> {
        // After a failure of the disk the rest is still read, or the client would miss the answer.
        let mut file = NamedTempFile::new_in(folder).in_file(folder);
        let (mut context, mut size) = (Context::new(&SHA256), 0);
        while let Some(chunk) = self.chunk(&mut field).await? {
            size += chunk.len() as u64;
            if size > limit {
                let cause = format!("a document may have {limit} bytes; make it smaller");
                return Err(Kind::TooLarge.because(cause));
            }
            context.update(&chunk);
            // Into the page cache, and so not worth a thread and a second buffer for each upload.
            file = file.and_then(|mut file| file.write_all(&chunk).in_file(folder).map(|()| file));
        }
        // At the last byte: a sender who stalls could still be writing the rest.
        let received = Time::now();
        match (size, field.file_name().unwrap_or_default()) {
            (0, "") => Ok(None),
            (_, label) => {
                // Browsers escape these three in a file's name.
                let escapes = ["%22", "%0D", "%0A"].iter();
                let label = name::file_name(
                    &escapes.fold(label.to_owned(), |it, code| it.replace(code, "_")),
                );
                let (file, path) = file?.into_parts();
                blocking(move || Ok(file.sync_all()?)).await.in_file(&path)?;
                Ok(Some((label, Document { path, sha256: context.into(), size, received })))
            }
        }
    }
}
