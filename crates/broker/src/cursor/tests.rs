use super::*;

/// Straddles the boundary between two of the treemap's 32-bit halves.
const BASE: u64 = (1 << 32) - 70_000;
const RANGE: u32 = 140_000;

fn reencoded(cursor: Cursor) -> Cursor {
    let mut bytes = Vec::new();
    cursor.encode(&mut bytes);
    Cursor::decode(&mut Reader::new(&bytes)).unwrap()
}

#[test]
fn agrees_with_a_vector_of_flags() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut cursor = Cursor::at(Offset(BASE));
        let mut acked = vec![false; 2 * RANGE as usize];
        let longest = [1, 3, 200, 9_000][seed as usize % 4];
        for round in 0..1_500 {
            let floor = (cursor.floor().0 - BASE) as u32;
            let start = if random.u8(..20) == 0 { floor.min(RANGE) } else { random.u32(..RANGE) };
            let count = random.u32(1..=longest);
            cursor.acknowledge(Span::new(Offset(BASE) + start, count));
            acked[start as usize..][..count as usize].fill(true);
            if round % 300 == 0 {
                cursor = reencoded(cursor);
            }

            let from = random.usize(..RANGE as usize);
            let expected = from + acked[from..].iter().position(|acked| !acked).unwrap();
            let probe = Offset(BASE + from as u64);
            assert_eq!(cursor.next_unacked(probe).0, BASE + expected as u64, "seed {seed}");
            let bits = cursor.pending_bits(Span::new(probe, 64));
            let expected = (0..64).fold(0, |word, bit| word | u64::from(!acked[from + bit]) << bit);
            assert_eq!(bits.first().copied().unwrap_or(u64::MAX), expected, "seed {seed}");
        }
        assert_eq!(cursor.floor().0, BASE + acked.iter().position(|acked| !acked).unwrap() as u64);
    }
}

#[test]
fn a_return_count_lasts_until_the_whole_parcel_is_acknowledged() {
    let parcel = Span::new(Offset(10), 3);
    let mut cursor = Cursor::default();
    cursor.count_return(parcel);
    cursor.count_return(parcel);
    cursor.acknowledge(Span::new(Offset(10), 2));
    let mut cursor = reencoded(cursor);
    assert_eq!(cursor.redeliveries(parcel), 2);
    cursor.acknowledge(Span::new(Offset(12), 1));
    assert_eq!(cursor.returns.len(), 0);
}
