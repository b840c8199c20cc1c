//! The programs that the instructor offers on the upload page.

use std::path::{Path, PathBuf};

use axum::{
    extract::{self, State},
    response::Response,
};

use super::{Service, Shared};
use crate::{
    course::ADMIN_TOKEN,
    disk,
    error::{InFile, Kind, Result, invalid},
    roster,
    web::{self, Failure},
};

const MAX_FILES: usize = 50;

pub(super) struct Download {
    pub(super) name: String,
    pub(super) size: u64,
    path: PathBuf,
}

impl Download {
    /// The system that the file's name points to.
    pub(super) fn system(&self) -> Option<&'static str> {
        let name = self.name.to_lowercase();
        let marks =
            [(".exe", "Windows"), ("linux", "Linux"), ("macos", "macOS"), ("darwin", "macOS")];
        marks.into_iter().find(|(mark, _)| name.contains(mark)).map(|(_, system)| system)
    }
}

/// The files directly in `folder`, but for hidden ones. Refuses a folder with a course's secrets.
pub(super) fn list(folder: &Path) -> Result<Vec<Download>> {
    let mut files = Vec::new();
    for entry in disk::list(folder)? {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if [ADMIN_TOKEN, roster::FILE].contains(&name.as_str()) || name.ends_with(".key") {
            let cause = format!(
                "anyone could download its {name}; give the programs a folder of their own"
            );
            return Err(invalid(cause)).in_file(folder);
        }
        if let Ok(file) = path.metadata()
            && file.is_file()
            && !name.starts_with('.')
        {
            files.push(Download { name, size: file.len(), path });
        }
    }
    if files.len() > MAX_FILES {
        return Err(invalid(format!("it has over {MAX_FILES} files to offer"))).in_file(folder);
    }
    Ok(files)
}

/// A fault of the folder does not take the upload page down.
pub(super) fn offered(service: &Service) -> Vec<Download> {
    let files = service.options.downloads.as_deref().map(list).transpose();
    files.inspect_err(|error| tracing::warn!("{error}")).ok().flatten().unwrap_or_default()
}

pub(super) async fn send(
    State(service): Shared,
    extract::Path(name): extract::Path<String>,
) -> Result<Response, Failure> {
    let file = offered(&service).into_iter().find(|file| file.name == name);
    let file = file.ok_or_else(|| Kind::NotFound.because("there is no such download"))?;
    Ok(web::attachment(&file.name, web::stream_file(&file.path).await?))
}
