use super::*;

/// Takes each message's publish time and the clock when it comes up. All is in milliseconds.
fn pauses(pace: Pace, messages: &[(u64, u64)]) -> Vec<u128> {
    let (mut pacer, start) = (Pacer::new(pace), Instant::now());
    let pause = |&(published, clock)| {
        let now = start + Duration::from_millis(clock);
        pacer.pause_before(UnixMillis(published), now).unwrap_or_default().as_millis()
    };
    messages.iter().map(pause).collect()
}

#[test]
fn speed_divides_the_gaps_between_publish_times() {
    let messages = [(5000, 0), (5000, 0), (7000, 0), (15_000, 300)];
    assert_eq!(pauses(Pace::Speed(1.0), &messages), [0, 0, 2000, 9700]);
    assert_eq!(pauses(Pace::Speed(10.0), &messages), [0, 0, 200, 700]);
    assert_eq!(pauses(Pace::Speed(0.5), &messages), [0, 0, 4000, 19_700]);
}

#[test]
fn an_earlier_publish_time_goes_at_once_and_shifts_nothing() {
    let messages = [(5000, 0), (9000, 0), (0, 4000), (10_000, 4000)];
    assert_eq!(pauses(Pace::Speed(1.0), &messages), [0, 4000, 0, 1000]);
}

#[test]
fn a_rate_ignores_publish_times_and_makes_up_for_late_timers() {
    let messages = [(0, 0), (9000, 0), (1, 260), (2, 800), (3, 800)];
    assert_eq!(pauses(Pace::Rate(4.0), &messages), [0, 250, 240, 0, 200]);
}

#[test]
fn only_a_second_of_a_stall_is_made_up_for() {
    let messages = [(0, 0), (0, 60_000), (0, 60_000), (0, 60_000), (0, 60_000)];
    assert_eq!(pauses(Pace::Rate(2.0), &messages), [0, 0, 0, 0, 500]);
}

#[test]
fn extremes_saturate() {
    let messages = [(0, 0), (u64::MAX, 0)];
    for slowest in [Pace::Speed, Pace::Rate].map(|pace| pace(f64::MIN_POSITIVE)) {
        assert_eq!(pauses(slowest, &messages), [0, Duration::MAX.as_millis()]);
    }
    assert_eq!(pauses(Pace::Speed(f64::MAX), &messages), [0, 0]);
}
