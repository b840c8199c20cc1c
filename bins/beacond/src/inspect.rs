//! `inspect`, and what `init` prints.

use std::{path::Path, time::SystemTime};

use cll_beacon::{Error, Folder, Package};
use cll_pki::TrustBundle;
use cll_support::print;
use humantime::format_duration;
use serde_json::json;

use crate::{Result, cli::Inspect, timestamp};

/// Describes any package that is intact, and then fails if a host would refuse it.
pub(crate) fn show(Inspect { file, dir, trust, json }: Inspect) -> Result {
    let path = file.or(dir.as_deref().map(Folder::package_file)).expect("clap demands one");
    let trust = trust.or(dir.as_deref().map(Folder::trust_file));
    let trust = trust.as_deref().map(TrustBundle::load).transpose()?;
    let (package, now) = (Package::load(&path)?, SystemTime::now());

    let verdict = match &trust {
        Some(trust) => package.verify(trust, now).map(|_| Some(true)),
        None if package.ends() <= now => Err(Error::Expired { ended: package.ends(), now }),
        None => Ok(None),
    };
    let printed = describe(&path, &package, *verdict.as_ref().unwrap_or(&Some(false)), json);
    // The verdict comes first, since a closed pipe counts as success.
    verdict.map_err(|error| error.in_file(&path))?;
    printed
}

pub(crate) fn describe_new(dir: &Path, json: bool) -> Result {
    let path = Folder::package_file(dir);
    describe(&path, &Package::load(&path)?, Some(true), json)?;
    if !json {
        print(format_args!("Give hosts {}.", Folder::trust_file(dir).display()))?;
    }
    Ok(())
}

fn describe(path: &Path, package: &Package, valid: Option<bool>, json: bool) -> Result {
    let (certificate, schedule) = (package.certificate(), package.schedule());
    let (first, last) = package.indices().into_inner();
    let [start, begins, ends, expires] =
        [schedule.start(), package.begins(), package.ends(), certificate.not_after()]
            .map(timestamp);
    if json {
        return print(json!({
            "server": certificate.name(),
            "issuer": certificate.issuer(),
            "certificate_expires": expires,
            "start": start,
            "period_seconds": schedule.period().as_secs_f64(),
            "first_index": first,
            "last_index": last,
            "begins": begins,
            "ends": ends,
            "valid": valid,
        }));
    }
    let verdict = match valid {
        Some(true) => "valid",
        Some(false) => "not valid",
        None => "intact; give --trust to check who signed it",
    };
    print(format_args!(
        "{}: {verdict}\n  \
         server    {}, certified by {} until {expires}\n  \
         schedule  a beacon every {} from {start}\n  \
         beacons   {first} to {last}, from {begins} to {ends}",
        path.display(),
        certificate.name(),
        certificate.issuer(),
        format_duration(schedule.period()),
    ))
}
