use swarmlog_pulsar::proto::MessageMetadata;

use super::*;

fn entry(messages: i32, bytes: usize) -> Packed {
    let metadata = MessageMetadata { num_messages_in_batch: Some(messages), ..Default::default() };
    Packed { metadata, payload: vec![0; bytes].into() }
}

#[test]
fn partitions_share_the_permits_and_get_more_when_half_are_used() {
    let mut window = Window::new(10);
    let refills = [1, 499, 1].map(|messages| window.refill_after(&entry(messages, 0)));
    assert_eq!(refills, [Some(1000), None, Some(500)]);
}

#[test]
fn large_messages_get_few_permits() {
    assert_eq!(Window::new(4).refill_after(&entry(1, 1 << 20)), Some(8));
    assert_eq!(Window::new(100).refill_after(&entry(1, 1 << 20)), Some(1));
}

#[test]
fn a_batch_larger_than_the_window_is_paid_back() {
    assert_eq!(Window::new(10_000).refill_after(&entry(700, 7000)), Some(700));
}
