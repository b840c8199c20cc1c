//! The file through which an issuer reaches the daemon on its own host, whose frames it never hears.

use std::{
    fs::File,
    io::{BufReader, Read},
};

use cll_fleet::Parcel;

use crate::{
    error::{Error, InFile},
    folder::paths::{Paths, is_present},
};

const NAME: &str = "issuer.json";
const MAX_LEN: u64 = 32 << 20;

pub(crate) fn read(paths: &Paths) -> Result<Option<Parcel>, Error> {
    let path = paths.runtime.join(NAME);
    if !is_present(&path)? {
        return Ok(None);
    }
    let file = File::open(&path).in_file(&path)?;
    serde_json::from_reader(BufReader::new(file.take(MAX_LEN))).in_file(&path)
}

pub(super) fn write(paths: &Paths, parcel: &Parcel) -> Result<(), Error> {
    let path = paths.runtime.join(NAME);
    Ok(cll_pki::files::replace(&path, serde_json::to_vec(parcel).in_file(&path)?, true)?)
}
