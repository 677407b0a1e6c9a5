use super::*;

#[test]
fn nothing_is_awaited_that_has_expired_or_been_passed() {
    let at = |entry| Position { ledger: 7, entry };
    let has_more = |last: Option<i64>, passed: Option<i64>| {
        Progress { last: last.map(at), passed: passed.map(at) }.has_more_through(at(10))
    };
    assert!(has_more(Some(10), None));
    assert!(has_more(Some(10), Some(-1)));
    assert!(has_more(Some(30), Some(9)));
    assert!(!has_more(Some(10), Some(10)));
    assert!(!has_more(Some(30), Some(19)));
    assert!(!has_more(Some(5), Some(5)));
    assert!(!has_more(None, Some(-1)));
}
