use super::*;

#[test]
fn numbers_round_trip_at_every_width() {
    for number in (0..64).flat_map(|bit| [(1u64 << bit) - 1, 1 << bit]).chain([u64::MAX]) {
        let mut bytes = Vec::new();
        bytes.put_number(number);
        let mut reader = Reader::new(&bytes);
        assert_eq!(reader.number(), Ok(number));
        assert!(reader.rest().is_empty());
    }
}

#[test]
fn a_number_that_is_cut_short_or_over_64_bits_is_refused() {
    let read = |high_bytes, last: &[u8]| {
        Reader::new(&[&vec![0xff; high_bytes], last].concat()).number::<u64>()
    };
    assert_eq!(
        [0, 1, 2, 9].map(|count| read(count, &[])),
        [const { Err(Malformed::Truncated) }; 4]
    );
    assert_eq!([read(9, &[2]), read(10, &[0])], [Err(out_of_range()), Err(out_of_range())]);
}

#[test]
fn a_block_notices_every_flipped_bit() {
    let intact = block(1, |out| out.put_counted(b"agent"));
    assert_eq!(Reader::of_block(&intact, 1).unwrap().text(), Ok("agent"));
    for bit in 0..intact.len() * 8 {
        let mut damaged = intact.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(Reader::of_block(&damaged, 1).err(), Some(Malformed::Checksum));
    }
}

#[test]
fn a_newer_block_is_incompatible_not_damaged() {
    let fault = Reader::of_block(&block(2, |_| ()), 1).err().unwrap();
    assert!(matches!(fault.within("here"), StoreError::Incompatible(_)));
}

#[test]
fn a_huge_count_fails_without_allocating() {
    let mut bytes = Vec::new();
    bytes.put_number(u64::MAX);
    assert_eq!(Reader::new(&bytes).list(Reader::u64_le), Err(Malformed::Truncated));
}

#[test]
fn a_suffix_can_be_taken_out_of_a_checksum() {
    let text = b"agents write, and auditors read";
    for end in 0..=text.len() {
        assert_eq!(checksum_before(checksum(text), &text[end..]), checksum(&text[..end]));
    }
}

#[test]
fn a_checksum_goes_on_over_pieces_of_any_size() {
    let bytes = Vec::from_iter((0..5000u32).map(|number| ((number * number) >> 3) as u8));
    for (front, back) in [0, 1, 1023, 1024, 3977, 5000].map(|cut| bytes.split_at(cut)) {
        assert_eq!(checksum_after(checksum(front), back), crc32c::crc32c(&bytes));
    }
}
