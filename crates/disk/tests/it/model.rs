use swarmlog_model::store::Slice;

use super::*;

struct Ledger {
    id: LedgerId,
    addresses: Vec<FrameAddress>,
    contents: Vec<Vec<u8>>,
}

#[test]
fn the_store_agrees_with_vectors_across_rolls_and_restarts() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let folder = tempfile::tempdir().unwrap();
        let mut ledgers = Vec::new();
        for _ in 0..4 {
            let mut store = Store::open(folder.path()).unwrap();
            let first_open = ledgers.len();
            for _ in 0..3 {
                let id = store.ledgers.create_ledger().unwrap();
                ledgers.push(Ledger { id, addresses: Vec::new(), contents: Vec::new() });
            }
            for _ in 0..20 {
                append_group(&mut store, &mut ledgers[first_open..], &mut random);
            }
            ledgers.iter().for_each(|ledger| compare(&store, ledger, &mut random));
            if random.bool() {
                store.writer.close().unwrap();
            }
        }
    }
}

fn append_group(store: &mut Store, ledgers: &mut [Ledger], random: &mut fastrand::Rng) {
    let mut group = Vec::new();
    for _ in 0..random.usize(1..6) {
        let index = random.usize(..ledgers.len());
        let largest = [100, 5_000, 200_000][random.usize(..3)];
        let mut content = vec![0; random.usize(1..largest)];
        random.fill(&mut content);
        group.push((index, ledgers[index].contents.len()));
        ledgers[index].contents.push(content);
    }
    let frame = |&(index, at): &(usize, usize)| {
        (ledgers[index].id, at as u64, &*ledgers[index].contents[at])
    };
    let addresses = store.commit(&group.iter().map(frame).collect::<Vec<_>>()).unwrap();
    group
        .iter()
        .zip(addresses)
        .for_each(|((index, _), address)| ledgers[*index].addresses.push(address));
}

fn compare(store: &Store, ledger: &Ledger, random: &mut fastrand::Rng) {
    assert!(store.scan(ledger.id, None).unwrap() == ledger.contents);
    let from = random.usize(..ledger.contents.len());
    assert!(
        store.scan(ledger.id, Some(ledger.addresses[from])).unwrap() == ledger.contents[from..]
    );
    let (mut slices, mut expected) = (Vec::new(), Vec::new());
    for (&frame, content) in ledger.addresses.iter().zip(&ledger.contents) {
        let skip = random.usize(..content.len());
        let length = random.usize(..=content.len() - skip);
        slices.push(Slice { ledger: ledger.id, frame, skip: skip as u32, length: length as u32 });
        expected.push(&content[skip..][..length]);
    }
    assert!(store.ledgers.read(&slices).unwrap() == expected);
}
