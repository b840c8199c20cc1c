//! All the work that counts, as one ZIP archive with a CSV file of the students.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{self, BufWriter, Seek, Write},
    path::{Path, PathBuf},
};

use cll_pki::files::replace_via;
use zip::ZipWriter;

use crate::{
    Course, Overview, Report, archive, disk,
    error::{InFile, Result, zip_error},
    name, proof,
    report::for_excel,
    store::Store,
};

/// What the archive is to hold. It is gathered first, so that writing needs no database.
pub(crate) struct Export {
    overview: Overview,
    csv: String,
    documents: Vec<ExportedDocument>,
}

struct ExportedDocument {
    name: String,
    path: PathBuf,
    proof: Option<String>,
}

#[doc(hidden)] // no part of the API
impl Course {
    /// Writes a ZIP archive with `submissions.csv`, and with a folder for each student or group
    /// that holds the version that counts and its proof. Returns what the CSV file lists.
    pub fn export(&self, out: &Path) -> Result<Overview> {
        let export = Export::of(&Store::open(self)?)?;
        let scratch = disk::with_suffix(out, ".partial");
        let fill = |file: &mut File| {
            export.write(ZipWriter::new(BufWriter::new(file))).map_err(io::Error::other)?.flush()
        };
        replace_via(out, &scratch, false, fill).in_file(out)?;
        Ok(export.overview)
    }
}

impl Export {
    pub(crate) fn of(store: &Store) -> Result<Self> {
        let overview = Overview::of(store)?;
        let (mut documents, mut names, mut folders) = (Vec::new(), HashMap::new(), HashSet::new());
        for row in &overview.rows {
            let Some(work) = row.work.as_ref().filter(|work| !work.awaits_file()) else { continue };
            let (Some(id), Some(sha256)) = (work.submission, &work.sha256) else { continue };
            if names.contains_key(&id) {
                continue;
            }
            let owner = row.group.clone().unwrap_or_else(|| row.person().to_string());
            let mut folder = name::file_name(&owner.replace(['/', '\\'], "_"));
            // Windows and macOS would unpack folders that differ only in case into one.
            while !folders.insert(folder.to_lowercase()) {
                folder = format!("{folder} #{id}");
            }
            let name = format!("{folder}/{}", work.file);
            names.insert(id, name.clone());
            let (path, proof) = (store.document_path(sha256), store.proof(id)?);
            documents.push(ExportedDocument { name, path, proof });
        }
        let path_in_archive = |work: &Report| {
            work.submission.and_then(|id| names.get(&id).cloned()).unwrap_or_default()
        };
        let csv = for_excel(&overview.to_csv_naming_files(path_in_archive));
        Ok(Self { overview, csv, documents })
    }

    pub(crate) fn write<W: Write + Seek>(&self, mut zip: ZipWriter<W>) -> Result<W> {
        let add_text = |zip: &mut ZipWriter<W>, name: &str, text: &str| -> Result {
            zip.start_file(name, archive::entry_options()).map_err(zip_error)?;
            Ok(zip.write_all(text.as_bytes())?)
        };
        add_text(&mut zip, "submissions.csv", &self.csv)?;
        for ExportedDocument { name, path, proof } in &self.documents {
            archive::add_file(&mut zip, name, path)?;
            if let Some(text) = proof {
                add_text(&mut zip, &format!("{name}{}", proof::SUFFIX), text)?;
            }
        }
        zip.finish().map_err(zip_error)
    }
}
