//! `beacond.toml`: the schedule and the span.

use std::time::Duration;

use cll_pki::parse_duration;
use humantime::format_duration;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{Error, Schedule};

/// Read first, since another version may have other keys.
#[derive(Deserialize)]
struct Version {
    version: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(rename = "version")]
    _version: u32,
    start: String,
    period: String,
    span: String,
}

pub(super) fn text(schedule: Schedule, span: Duration) -> String {
    format!(
        "version = 1\n\
         # Changing the start or the period changes every beacon and voids every package.\n\
         start = \"{}\"\nperiod = \"{}\"\nspan = \"{}\"\n",
        cll_pki::rfc3339(schedule.start()),
        format_duration(schedule.period()),
        format_duration(span)
    )
}

pub(super) fn parse(text: &str) -> Result<(Schedule, Duration), Error> {
    let Version { version } = from_toml(text)?;
    if version != 1 {
        return Err(Error::Version(version));
    }
    let Settings { start, period, span, .. } = from_toml(text)?;
    let wrong = |key, value, example| {
        Error::Setting(format!("{key} = {value:?} cannot be read; write it like {example:?}"))
    };
    let start = humantime::parse_rfc3339(&start)
        .map_err(|_| wrong("start", &start, "2027-01-15T12:00:00Z"))?;
    let period = parse_duration(&period).map_err(|_| wrong("period", &period, "60s"))?;
    let span = parse_duration(&span).map_err(|_| wrong("span", &span, "30d"))?;
    Ok((Schedule::new(start, period)?, span))
}

fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    toml::from_str(text).map_err(|error| Error::Setting(error.to_string().trim_end().to_owned()))
}
