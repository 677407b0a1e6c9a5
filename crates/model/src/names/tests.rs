use super::*;

fn topic(text: &str) -> TopicName {
    TopicName::parse(text).unwrap()
}

#[test]
fn short_names_are_completed() {
    for text in ["t1:t1", "public/default/t1:t1", "persistent://public/default/t1:t1"] {
        assert_eq!(topic(text).as_str(), "persistent://public/default/t1:t1");
        assert_eq!(topic(text).namespace(), "public/default");
    }
}

#[test]
fn malformed_names_are_refused() {
    let long = "x".repeat(NAME_BYTES_MAX + 1);
    for text in ["", " ", "a/b", "a/b/c/d", "a//c", "a/b/", "a b/c/d", "x\ny", "ftp://a/b/c", &long]
    {
        assert_eq!(TopicName::parse(text).unwrap_err().kind, RefusalKind::InvalidName, "{text:?}");
    }
    assert_eq!(SubscriptionName::parse("a\0b").unwrap_err().kind, RefusalKind::NotAllowed);
}

#[test]
fn only_canonical_suffixes_name_a_partition() {
    assert_eq!(topic("t-partition-12").as_partition(), Some(("persistent://public/default/t", 12)));
    for text in ["t", "t-partition-", "t-partition-01", "t-partition-+1", "t-partition-1-DLQ"] {
        assert_eq!(topic(text).as_partition(), None, "{text}");
    }
}

#[test]
fn partitions_spread_evenly_over_the_ring() {
    let mut quarters = [0; 4];
    for index in 0..16 {
        quarters[(topic("t").partition(index).unwrap().ring_position() >> 30) as usize] += 1;
    }
    assert_eq!(quarters, [4; 4]);
}
