use super::*;

const MIDNIGHT: u64 = 1_748_736_000_000;
const HOUR: u64 = 3_600_000;
const NOW: UnixMillis = UnixMillis(MIDNIGHT);

#[test]
fn every_form_is_read() {
    for (text, millis) in [
        ("2025-06-01T00:00:00Z", MIDNIGHT),
        ("2025-06-01t02:00:00.25+02:00", MIDNIGHT + 250),
        ("2025-05-31T18:30:00-05:30", MIDNIGHT),
        ("2025-06-01T00:00:00.0001Z", MIDNIGHT + 1),
        ("2025-06-01", MIDNIGHT),
        ("2025-06-01T12:00", MIDNIGHT + 12 * HOUR),
        ("2025-06-01 12:00:00", MIDNIGHT + 12 * HOUR),
        ("1969-07-20", 0),
        ("0", 0),
        ("1748736000000", MIDNIGHT),
        ("500ms", MIDNIGHT - 500),
        ("90s", MIDNIGHT - 90_000),
        ("1h30m", MIDNIGHT - 3 * HOUR / 2),
        ("2h ago", MIDNIGHT - 2 * HOUR),
        ("7d", MIDNIGHT - 7 * 24 * HOUR),
        ("99999d", 0),
    ] {
        assert_eq!(parse_at(text, NOW).unwrap(), UnixMillis(millis), "{text}");
    }
}

#[test]
fn what_is_unclear_is_refused_with_the_forms() {
    let dates = ["2025-02-30", "2025-06", "2025-06-01T25:00", "2025-06-01T12:00[Europe/Paris]"];
    let others = ["", "now", "-5", "+2h", "1.5", "2x", "1mo", "12:00:00", "99999999999999999999d"];
    for text in dates.into_iter().chain(others) {
        assert!(parse_at(text, NOW).unwrap_err().to_string().contains(FORMS), "{text}");
    }
    for text in ["1748736000000000", "99999999999999999999999"] {
        assert!(parse_at(text, NOW).unwrap_err().to_string().contains("year 9999"));
    }
}

#[test]
fn times_are_written_in_utc() {
    assert_eq!(format(NOW), "2025-06-01T00:00:00Z");
    assert_eq!(format(UnixMillis(MIDNIGHT + 1)), "2025-06-01T00:00:00.001Z");
    assert_eq!(format(UnixMillis(u64::MAX)), u64::MAX.to_string());
}
