//! On a clock that only waits move.

use std::future::{pending, ready};
use std::io;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::*;

const SHARE: usize = 1 << 20;
const HOUR: Duration = Duration::from_secs(3600);

async fn after(millis: u64, bytes: usize) -> io::Result<usize> {
    sleep(Duration::from_millis(millis)).await;
    Ok(bytes)
}

#[tokio::test(start_paused = true)]
async fn a_frame_that_stands_still_loses_its_room_only_to_one_that_waits() {
    let buffers = Buffers::new(SHARE);
    let (mut stalled, mut next) = (Arrival::new(buffers.clone()), Arrival::new(buffers));
    assert!(timeout(HOUR, stalled.read(SHARE, pending())).await.is_err());
    let (ended, read) = tokio::join!(
        async move { stalled.read(SHARE, pending()).await },
        next.read(SHARE, ready(Ok(7)))
    );
    assert!(ended.unwrap_err().to_string().contains("stopped coming"));
    assert_eq!(read.unwrap(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_waits_only_so_long_and_takes_nothing_from_the_proven() {
    let buffers = Buffers::new(SHARE);
    let [mut proven, mut slow, mut late] = [(); 3].map(|()| Arrival::new(buffers.clone()));
    proven.read(SHARE, ready(Ok(SHARE))).await.unwrap();
    proven.arrived();
    let keep_coming = async {
        for _ in 0..20 {
            slow.read(SHARE, after(500, SHARE / 8)).await.unwrap();
        }
    };
    let (_, refused, read) = tokio::join!(biased; keep_coming, late.read(SHARE, ready(Ok(1))), proven.read(SHARE, ready(Ok(2))));
    assert!(refused.unwrap_err().to_string().contains("no room"));
    assert_eq!(read.unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_small_frame_earns_no_trust_for_a_large_one() {
    let buffers = Buffers::new(SHARE);
    let [mut modest, mut proven] = [(); 2].map(|()| Arrival::new(buffers.clone()));
    for (arrival, bytes) in [(&mut modest, LARGE_FRAME_BYTES), (&mut proven, SHARE)] {
        arrival.read(bytes, ready(Ok(bytes))).await.unwrap();
        arrival.arrived();
    }
    assert!(timeout(HOUR, modest.read(SHARE, pending())).await.is_err());
    assert!(timeout(HOUR, proven.read(SHARE, ready(Ok(1)))).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_full_socket_is_given_up_the_sooner_the_more_all_hold() {
    for (bytes, seconds) in [(SHARE, None), (SHARE + 1, Some(10)), (2 * SHARE + 1, Some(2))] {
        let (buffers, start) = (Buffers::new(SHARE), Instant::now());
        let mut backlog = Backlog::new(buffers.clone());
        let ended = timeout(HOUR, backlog.write(bytes, pending::<io::Result<()>>())).await;
        assert_eq!(ended.ok().map(|_| start.elapsed().as_secs()), seconds);
        assert_eq!(buffers.is_crowded(), seconds.is_some());
        drop(backlog);
        assert!(!buffers.is_crowded());
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_socket_is_never_given_up() {
    let buffers = Buffers::new(SHARE);
    let mut backlog = Backlog::new(buffers.clone());
    for _ in 0..100 {
        backlog.write(9 * SHARE, after(1900, 1)).await.unwrap();
    }
    assert!(buffers.is_crowded());
    backlog.shrink_to(0);
    assert!(!buffers.is_crowded());
}
