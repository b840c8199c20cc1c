use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::Error;

const MAX_LEN: usize = 64;
const MAX_DIGITS: usize = 10;

/// Reads a duration such as `90s` or `1h 30m`, as CLL's flags and files have them.
///
/// The text has at most 64 bytes, and each number in it at most 10 digits.
pub fn parse_duration(text: &str) -> Result<Duration, Error> {
    // humantime panics on a sum of exactly 2^64 seconds. These limits keep it below 2^61.
    let is_modest = |term: &str| term.bytes().filter(u8::is_ascii_digit).count() <= MAX_DIGITS;
    if text.len() > MAX_LEN || !text.split(char::is_alphabetic).all(is_modest) {
        return Err(Error::DurationTooLong);
    }
    humantime::parse_duration(text).map_err(|cause| Error::DurationSyntax(cause.to_string()))
}

/// Formats `time` in UTC to the second, as in `2027-01-15T23:59:00Z`.
///
/// A broken clock can show anything, so a time outside the years 1970 to 9999 is clamped.
pub fn rfc3339(time: SystemTime) -> String {
    let end_of_9999 = UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(time.clamp(UNIX_EPOCH, end_of_9999)).to_string()
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    #[test]
    fn a_sum_that_would_overflow_is_refused() {
        let in_small_terms = "9999999999y".repeat(58) + "4542046148y 19767615s 1000ms";
        for text in
            ["18446744073709551615s1000ms", "1844674407 3709551615s 1000ms", &in_small_terms]
        {
            assert!(matches!(parse_duration(text), Err(Error::DurationTooLong)), "{text}");
        }
    }

    #[test]
    fn the_longest_can_be_added_to_a_time() {
        let longest = parse_duration(&("9999999999y".repeat(5) + "99999999y")).unwrap();
        assert!(SystemTime::now().checked_add(longest).is_some());
        assert!(Instant::now().checked_add(longest).is_some());
    }

    #[test]
    fn what_is_printed_is_read_back() {
        let duration = Duration::new(100 * 31_557_600 - 1, 999_999_999);
        let text = humantime::format_duration(duration).to_string();
        assert_eq!(parse_duration(&text).unwrap(), duration);
        assert!(parse_duration("15").unwrap_err().to_string().contains("unit"));
    }
}
