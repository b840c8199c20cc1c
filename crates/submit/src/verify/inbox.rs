//! Finds the documents and proofs in a folder or a ZIP archive. Nothing is unpacked or written.

use std::{
    fs,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use zip::ZipArchive;

use crate::{
    Time,
    author::WORK_SUFFIX,
    disk::{self, Digest},
    error::{InFile, Result, invalid, zip_error},
    name,
    proof::{self, Claim, Proof},
    receipt, web,
    wrong_file::WrongFile,
};

const MAX_ENTRIES: usize = 50_000;
const MAX_DEPTH: usize = 8;
/// The bytes of all files of an archive together, once they are inflated.
const MAX_UNPACKED_LEN: u64 = 50_000_000_000;

/// Checks the work in a proof, and returns the squarings that it proves.
pub(super) type Verifier<'a> = dyn FnMut(&Proof) -> Result<u64> + 'a;

/// A document or a proof of the inbox.
pub(super) struct Found<T> {
    /// The path that reports show.
    pub(super) label: String,
    /// The path within the inbox, with `/` between its parts.
    pub(super) path: String,
    pub(super) modified: Option<Time>,
    pub(super) content: Result<T>,
}

pub(super) struct Document {
    pub(super) sha256: Digest,
    pub(super) size: u64,
    pub(super) wrong_file: Option<WrongFile>,
}

pub(super) struct CheckedProof {
    pub(super) claim: Claim,
    pub(super) squarings: Result<u64>,
}

#[derive(Default)]
pub(super) struct Inbox {
    pub(super) documents: Vec<Found<Document>>,
    pub(super) proofs: Vec<Found<CheckedProof>>,
}

/// Hidden files, the solver's own folders and what archivers add.
fn is_clutter(name: &str) -> bool {
    (name.starts_with('.') && name != "." && name != "..")
        || name.ends_with(receipt::SUFFIX)
        || name == "__MACOSX"
        || crate::archive::is_folder_metadata(name)
}

impl Inbox {
    /// One document, with the proof in the file `proof` if that exists.
    pub(super) fn of_document(path: &Path, proof: &Path, verify: &mut Verifier<'_>) -> Self {
        let content = disk::open(path).and_then(|file| Ok(read(file).in_file(path)?.0));
        let document =
            Found { path: name::file_name(&path.to_string_lossy()), ..found(path, content) };
        let mut inbox = Self::default();
        if proof.exists() {
            let content = Proof::load(proof).map(|proof| {
                // Verifying can take hours, so first see that the proof is for this document.
                let fits = document.content.as_ref().map_err(Clone::clone);
                let fits = fits.and_then(|document| proof.claim.check_document(document.sha256));
                CheckedProof { squarings: fits.and_then(|()| verify(&proof)), claim: proof.claim }
            });
            let path = format!("{}{}", document.path, proof::SUFFIX);
            inbox.proofs.push(Found { path, ..found(proof, content) });
        }
        inbox.documents.push(document);
        inbox
    }

    /// Every file in and below `folder`, but for the file `sheet`.
    pub(super) fn of_folder(
        folder: &Path,
        sheet: Option<&Path>,
        verify: &mut Verifier<'_>,
    ) -> Result<Self> {
        let (mut files, mut inbox) = (Vec::new(), Self::default());
        collect(folder, 0, &mut 0, &mut files)?;
        let sheet = sheet.and_then(|sheet| fs::canonicalize(sheet).ok());
        for file in files.iter().filter(|it| sheet.is_none() || fs::canonicalize(it).ok() != sheet)
        {
            let parts = file.strip_prefix(folder).unwrap_or(file).iter();
            let path = Vec::from_iter(parts.map(|part| part.to_string_lossy())).join("/");
            let content = disk::open(file).and_then(|opened| read(opened).in_file(file));
            inbox.add(Found { path, ..found(file, content) }, verify);
        }
        Ok(inbox)
    }

    pub(super) fn of_archive(archive: &Path, verify: &mut Verifier<'_>) -> Result<Self> {
        let mut zip = open_archive(archive)?;
        let too_large = || {
            let limit = MAX_UNPACKED_LEN / 1_000_000_000;
            let cause =
                format!("over {MAX_ENTRIES} files or {limit} GB unpacked; verify it in parts");
            Err(invalid(cause)).in_file(archive)
        };
        if zip.len() > MAX_ENTRIES || zip.decompressed_size() > Some(MAX_UNPACKED_LEN.into()) {
            return too_large();
        }
        let (mut inbox, mut budget) = (Self::default(), MAX_UNPACKED_LEN);
        for index in 0..zip.len() {
            let path = zip.name_for_index(index).transpose().map_err(zip_error).in_file(archive)?;
            let path = path.unwrap_or_default().replace('\\', "/");
            let in_work_folder = path.contains(&format!("{WORK_SUFFIX}/"));
            if path.ends_with('/') || in_work_folder || path.split('/').any(is_clutter) {
                continue;
            }
            // The sizes that an archive states may be false, so count what really comes out.
            let content = zip.by_index(index).map_err(zip_error).and_then(|entry| {
                let mut entry = entry.take(budget);
                let content = read(&mut entry);
                budget = entry.limit();
                Ok(content?)
            });
            if budget == 0 {
                return too_large();
            }
            let label = format!("{}/{path}", archive.display());
            inbox.add(Found { label, path, modified: None, content }, verify);
        }
        inbox.documents.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(inbox)
    }

    /// An LMS may change a file's extension, so a proof is also known by its content.
    fn add(&mut self, file: Found<(Document, Vec<u8>)>, verify: &mut Verifier<'_>) {
        let Found { label, path, modified, content } = file;
        let kind = content.as_ref().ok().and_then(|(document, _)| document.wrong_file);
        if kind == Some(WrongFile::Proof) || path.ends_with(proof::SUFFIX) {
            let parse = |(_, start): (_, Vec<u8>)| Proof::from_text(&web::file_text(&start));
            let content = content.and_then(parse).in_file(Path::new(&label));
            let content =
                content.map(|it| CheckedProof { squarings: verify(&it), claim: it.claim });
            self.proofs.push(Found { label, path, modified, content });
        } else if kind != Some(WrongFile::Receipt) {
            let content = content.map(|(document, _)| document);
            self.documents.push(Found { label, path, modified, content });
        }
    }
}

fn found<T>(path: &Path, content: Result<T>) -> Found<T> {
    let modified = fs::metadata(path).and_then(|file| file.modified()).ok().map(Time::from);
    Found { label: path.to_string_lossy().into_owned(), path: String::new(), modified, content }
}

/// Hashes a file, and also returns as much of its start as a proof can fill.
fn read(mut file: impl Read) -> io::Result<(Document, Vec<u8>)> {
    let mut start = Vec::new();
    file.by_ref().take(proof::MAX_LEN as u64).read_to_end(&mut start)?;
    let mut whole = start.as_slice().chain(file).take(u64::MAX);
    let sha256 = disk::copy(&mut whole, io::sink())?;
    let size = u64::MAX - whole.limit();
    Ok((Document { sha256, size, wrong_file: WrongFile::of(&start) }, start))
}

fn open_archive(path: &Path) -> Result<ZipArchive<BufReader<fs::File>>> {
    let unreadable = |cause| invalid(format!("{cause}; download it again"));
    ZipArchive::new(BufReader::new(disk::open(path)?)).map_err(unreadable).in_file(path)
}

pub(super) fn archive_has_proofs(path: &Path) -> bool {
    let has_proofs =
        |zip: ZipArchive<_>| zip.file_names().flatten().any(|name| name.ends_with(proof::SUFFIX));
    open_archive(path).is_ok_and(has_proofs)
}

fn collect(folder: &Path, depth: usize, seen: &mut usize, files: &mut Vec<PathBuf>) -> Result {
    for entry in disk::list(folder)? {
        *seen += 1;
        if *seen > MAX_ENTRIES || depth > MAX_DEPTH {
            let cause =
                format!("over {MAX_ENTRIES} files or {MAX_DEPTH} levels; verify it in parts");
            return Err(invalid(cause)).in_file(folder);
        }
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if is_clutter(&name) {
            continue;
        }
        if !entry.file_type().in_file(&path)?.is_dir() {
            files.push(path);
        } else if !name.ends_with(WORK_SUFFIX) {
            collect(&path, depth + 1, seen, files)?;
        }
    }
    Ok(())
}
