//! Ledgers while ZooKeeper or a bookie is not well.

use std::time::{Duration, Instant};

use swarmlog_bookkeeper::{BookieOptions, BookieStore};
use swarmlog_model::store::{LedgerId, LedgerStore, StoreError};
use swarmlog_rig::Relay;
use swarmlog_zookeeper::Keeper;

use crate::stage::{PATIENCE, Stage, append, options, scan, wait_until};

pub fn open_and_known_ledgers_need_no_zookeeper(stage: &mut Stage) {
    let relay = Relay::start(stage.rig.zookeeper.port());
    let keeper = Keeper::connect(&relay.address(), PATIENCE).unwrap();
    let runtime = stage.runtime.handle().clone();
    let store = BookieStore::open(keeper, options([3, 3, 2]), runtime).unwrap();
    let (closed, open) = (store.create_ledger().unwrap(), store.create_ledger().unwrap());
    append(&store, closed, 0..5).unwrap();
    store.seal(closed).unwrap();

    relay.cut();
    append(&store, open, 0..20).unwrap();
    assert_eq!((scan(&store, closed), scan(&store, open)), (Ok(5), Ok(20)));
    relay.disconnect();
    relay.mend();
    store.seal(open).unwrap();
}

pub fn a_frozen_bookie_holds_nothing_up(stage: &mut Stage) {
    let victim = stage.bookies().remove(0);
    let hasty = BookieOptions { add_timeout: Duration::from_secs(2), ..options([2, 2, 2]) };
    let (hasty, store) = (stage.open(hasty).unwrap(), stage.store([3, 3, 2]));
    let [needy, lagging] = [&hasty, &store].map(|store| stage.ledger_on(store, &victim));
    // A reader prefers one bookie for each ledger, so take enough to meet the frozen one.
    let taken = [(); 6].map(|()| stage.ledger_on(&store, &victim));
    taken.iter().for_each(|&ledger| append(&store, ledger, 0..20).unwrap());
    append(&hasty, needy, 0..5).unwrap();

    let (other, start) = (stage.store([3, 3, 2]), Instant::now());
    stage.rig.bookie(&victim.address).freeze();
    append(&hasty, needy, 5..60).unwrap();
    assert!(hasty.counters().ensemble_changes >= 1);
    for ledger in taken {
        other.seal(ledger).unwrap();
        assert_eq!(scan(&other, ledger), Ok(20));
    }
    // What piles up for it reaches its bound long before the timeout.
    let mut frames = 0;
    while store.counters().ensemble_changes == 0 {
        assert!(frames < 6000);
        append(&store, lagging, frames..frames + 200).unwrap();
        frames += 200;
    }
    assert!(start.elapsed() < PATIENCE);
    stage.rig.bookie(&victim.address).resume();

    other.seal(needy).unwrap();
    assert_eq!(scan(&other, needy), Ok(60));
    store.delete_ledgers(&[lagging]).unwrap();
    wait_until("it is listed again", || stage.bookies().contains(&victim));
}

pub fn a_lost_bookie_is_replaced_and_its_copies_are_restored(stage: &mut Stage) {
    let victim = stage.bookies().remove(0);
    let stores = [[2, 2, 2], [4, 4, 3], [4, 4, 4], [1, 1, 1]].map(|quorums| stage.store(quorums));
    let [pair, wide, strict, lone] = stores.each_ref().map(|store| {
        let ledger = stage.ledger_on(store, &victim);
        append(store, ledger, 0..10).unwrap();
        (&**store, ledger)
    });
    let partner =
        stage.bookies().into_iter().find(|one| *one != victim && stage.names(pair.1, one));
    let partner = partner.unwrap();
    lone.0.seal(lone.1).unwrap();

    stage.rig.bookie(&victim.address).stop();
    append(pair.0, pair.1, 10..20).unwrap();
    assert_eq!(pair.0.counters().ensemble_changes, 1);
    append(wide.0, wide.1, 10..20).unwrap();
    let error = append(strict.0, strict.1, 10..20).unwrap_err();
    assert!(matches!(&error, StoreError::Io(words) if words.contains("no spare")), "{error}");
    assert!(matches!(scan(lone.0, lone.1), Err(StoreError::Io(_))));

    // AutoRecovery would spend its time on the other scenes' ledgers.
    let all = stage.children("/ledgers/00/0000");
    let all = all.iter().map(|name| LedgerId(name[1..].parse().unwrap()));
    lone.0.delete_ledgers(&all.filter(|&ledger| ledger != pair.1).collect::<Vec<_>>()).unwrap();
    let auto_recovery = stage.rig.start_auto_recovery();
    wait_until("the copies are restored", || !stage.names(pair.1, &victim));
    drop(auto_recovery);

    // Only the restored copies are left, and the writer's metadata does not show them.
    stage.rig.bookie(&partner.address).kill();
    assert_eq!(scan(pair.0, pair.1), Ok(20));
    append(pair.0, pair.1, 20..30).unwrap();
    pair.0.seal(pair.1).unwrap();
    assert_eq!(scan(lone.0, pair.1), Ok(30));
}
