//! Moments, which always carry an offset.

use std::{
    cmp::Ordering,
    fmt,
    str::FromStr,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use jiff::{Timestamp, fmt::temporal::Pieces, tz::Offset};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, invalid};

/// The start of the year 9000, which leaves room for any offset.
const LAST_MILLIS: i64 = 221_845_392_000_000;

/// A moment to the millisecond, written in RFC 3339. Comparisons ignore the offset.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Time {
    millis: i64,
    offset: Offset,
}

impl Time {
    /// The system's time, in UTC.
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// `duration` later, but not after the year 9000.
    #[must_use]
    pub fn plus(self, duration: Duration) -> Self {
        Self::from_millis(self.millis.saturating_add(millis(duration))).in_zone_of(self)
    }

    pub(crate) fn minus(self, duration: Duration) -> Self {
        Self::from_millis(self.millis - millis(duration)).in_zone_of(self)
    }

    /// Zero if `earlier` is later.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_millis((self.millis - earlier.millis).try_into().unwrap_or(0))
    }

    pub(crate) fn in_zone_of(self, other: Self) -> Self {
        Self { offset: other.offset, ..self }
    }

    /// Rounds up, so that a late moment never reads like the deadline itself.
    pub(crate) fn whole_seconds(self) -> Self {
        Self { millis: (self.millis + 999) / 1000 * 1000, ..self }
    }

    /// The form for pages, such as `Fri 15 Jan 2027, 23:59:00 +01:00`.
    pub(crate) fn spelled_out(self) -> String {
        let zoned = self.whole_seconds().timestamp().to_zoned(self.offset.to_time_zone());
        zoned.strftime("%a %-d %b %Y, %H:%M:%S %:z").to_string()
    }

    /// A shorter form for tables, without the weekday, the year and the offset.
    pub(crate) fn day_and_time(self) -> String {
        let zoned = self.whole_seconds().timestamp().to_zoned(self.offset.to_time_zone());
        zoned.strftime("%-d %b, %H:%M:%S").to_string()
    }

    pub(crate) fn from_millis(millis: i64) -> Self {
        Self { millis: millis.clamp(0, LAST_MILLIS), offset: Offset::UTC }
    }

    pub(crate) fn millis(self) -> i64 {
        self.millis
    }

    pub(crate) fn system(self) -> SystemTime {
        UNIX_EPOCH + self.since(Self::from_millis(0))
    }

    fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.millis).expect("every constructor clamps")
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

/// Such as `1h 2m 3s`, with tenths of a second below a minute.
pub(crate) fn span(duration: Duration) -> String {
    match duration.as_secs() {
        0..60 => format!("{}s", (duration.as_millis() / 100) as f64 / 10.0),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self::from_millis(millis(time.duration_since(UNIX_EPOCH).unwrap_or_default()))
    }
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |text: &str| {
            let offset = Pieces::parse(text).ok()?.to_numeric_offset()?;
            let millis = text.parse::<Timestamp>().ok()?.as_millisecond();
            let usual = (0..=LAST_MILLIS).contains(&millis) && offset.seconds() % 60 == 0;
            usual.then_some(Self { millis, offset })
        };
        parse(text.trim()).ok_or_else(|| {
            let start: String = text.chars().take(64).collect();
            invalid(format!(
                "{start:?} is not a time with an offset; write it like 2027-01-15T23:59:00+01:00"
            ))
        })
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.timestamp().display_with_offset(self.offset))
    }
}

impl TryFrom<String> for Time {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        time.to_string()
    }
}

impl Ord for Time {
    fn cmp(&self, other: &Self) -> Ordering {
        self.millis.cmp(&other.millis)
    }
}

impl PartialOrd for Time {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Time {
    fn eq(&self, other: &Self) -> bool {
        self.millis == other.millis
    }
}

impl Eq for Time {}
