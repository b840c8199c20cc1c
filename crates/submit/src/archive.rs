//! Packs a folder or several files into one ZIP archive, which is then the document.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Seek, Write},
    path::{Path, PathBuf},
};

use cll_pki::files::replace_via;
use zip::{CompressionMethod, DateTime, System, ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::{
    author::WORK_SUFFIX,
    disk,
    error::{InFile, Result, invalid, zip_error},
    proof, receipt,
};

pub(crate) const MAX_FILES: usize = 50_000;
const MAX_DEPTH: usize = 64;

/// Marks an archive as ours, and so as one that may be replaced.
const COMMENT: &str = "Packed by osrtlp";

/// Packs `sources`, which are files and folders, and returns the archive's path.
///
/// That path is `archive`, or else the first source's with the extension `.zip`. The same files
/// always give the same bytes, so packing again does not end a proof. No other file is replaced.
pub fn pack(sources: &[PathBuf], archive: Option<&Path>) -> Result<PathBuf> {
    let named = |source: &PathBuf| match source.file_name() {
        Some(_) => Ok(source.components().collect()),
        None => fs::canonicalize(source).in_file(source),
    };
    let sources = sources.iter().map(named).collect::<Result<Vec<PathBuf>>>()?;
    let archive = match (archive, sources.first()) {
        (_, None) => return Err(invalid("there is nothing to pack; name a file or a folder")),
        (Some(archive), _) => archive.to_owned(),
        (None, Some(first)) if first.is_dir() => disk::with_suffix(first, ".zip"),
        (None, Some(first)) => first.with_extension("zip"),
    };
    let is_ours = |file| ZipArchive::new(file).is_ok_and(|it| it.comment() == COMMENT.as_bytes());
    if archive.exists() && !is_ours(disk::open(&archive)?) {
        return Err(invalid("it exists already; choose another name with --archive"))
            .in_file(&archive);
    }
    let scratch = disk::with_suffix(&archive, ".partial");
    let own = ["", ".partial", proof::SUFFIX, receipt::SUFFIX, WORK_SUFFIX];
    let own = own.map(|suffix| fs::canonicalize(disk::with_suffix(&archive, suffix)).ok());
    let mut files = Vec::new();
    for source in &sources {
        let name = source.file_name().unwrap_or_default().to_string_lossy();
        collect(source, name.into_owned(), &own, &mut files)?;
    }
    let fill = |file: &mut File| write(files, file).map_err(io::Error::other);
    replace_via(&archive, &scratch, false, fill).in_file(&archive).map(|()| archive)
}

/// File managers rewrite these files when a folder is merely looked at.
pub(crate) fn is_folder_metadata(name: &str) -> bool {
    [".DS_Store", "Thumbs.db", "desktop.ini"].contains(&name)
}

/// Leaves out the paths in `own`, which are the archive and its proof if they lie in a source.
fn collect(
    path: &Path,
    name: String,
    own: &[Option<PathBuf>],
    files: &mut Vec<(String, PathBuf)>,
) -> Result {
    if own.contains(&Some(fs::canonicalize(path).in_file(path)?)) {
        return Ok(());
    }
    if files.len() >= MAX_FILES || name.matches('/').count() > MAX_DEPTH {
        let cause = format!("over {MAX_FILES} files or {MAX_DEPTH} levels; hand in fewer");
        return Err(invalid(cause)).in_file(path);
    }
    if !path.is_dir() {
        files.push((name, path.to_owned()));
        return Ok(());
    }
    if path.is_symlink() && name.contains('/') {
        return Err(invalid("a link to a folder cannot be packed; remove it")).in_file(path);
    }
    for entry in disk::list(path)? {
        if !is_folder_metadata(&entry.file_name().to_string_lossy()) {
            let name = format!("{name}/{}", entry.file_name().to_string_lossy());
            collect(&entry.path(), name, own, files)?;
        }
    }
    Ok(())
}

/// Writes an archive of the files, each under its name, that depends only on names and contents.
pub(crate) fn write(mut files: Vec<(String, PathBuf)>, to: &mut File) -> Result {
    files.sort();
    if files.is_empty() {
        return Err(invalid("there are no files to pack; check the folder"));
    }
    if let Some(pair) = files.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(invalid(format!("two files are named \"{}\"; rename one", pair[0].0)));
    }
    let mut zip = ZipWriter::new(BufWriter::new(to));
    zip.set_comment(COMMENT).map_err(zip_error)?;
    for (name, path) in files {
        add_file(&mut zip, &name, &path)?;
    }
    Ok(zip.finish().map_err(zip_error)?.flush()?)
}

/// An entry has no compression and no date, whose bytes would differ between machines and runs.
pub(crate) fn entry_options() -> SimpleFileOptions {
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    options.last_modified_time(DateTime::default()).system(System::Unix).unix_permissions(0o644)
}

pub(crate) fn add_file(zip: &mut ZipWriter<impl Write + Seek>, name: &str, path: &Path) -> Result {
    let mut file = disk::open(path)?;
    let is_large = file.metadata().in_file(path)?.len() >= u64::from(u32::MAX);
    zip.start_file(name, entry_options().large_file(is_large)).map_err(zip_error)?;
    Ok(io::copy(&mut file, zip).map(drop)?)
}
