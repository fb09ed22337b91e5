use super::{TypeMatch::*, *};
use proptest::prelude::*;

const INT: &str = "MPI_INT";
const DOUBLE: &str = "MPI_DOUBLE";
const FLOAT: &str = "MPI_FLOAT";

fn of(runs: &[(&'static str, u64)]) -> Signature {
    Signature::joined(runs.iter().map(|&(name, count)| Signature::basic(name, count)))
}

fn read(entries: &[(&str, u64)]) -> postcard::Result<Signature> {
    postcard::from_bytes(&postcard::to_extend(entries, Vec::new()).unwrap())
}

fn stored(signature: &Signature) -> Vec<u8> {
    postcard::to_extend(signature, Vec::new()).unwrap()
}

#[test]
fn a_message_fits_a_receive_whose_types_begin_with_its_own() {
    let room = of(&[(INT, 1), (INT, 1), (DOUBLE, 1), (INT, 2)]);
    for sent in [&[][..], &[(INT, 1)], &[(INT, 2), (DOUBLE, 1), (INT, 1)], &[("MPI_PACKED", 9)]] {
        assert_eq!(of(sent).compare_with_room(&room), Equal, "{sent:?}");
    }
    for sent in [&[(INT, 3)][..], &[(FLOAT, 1)], &[(INT, 1), (DOUBLE, 1)], &[(FLOAT, 1), ("MPI_BYTE", 8)]] {
        assert_eq!(of(sent).compare_with_room(&room), Different, "{sent:?}");
    }
    for sent in [&[("MPI_BYTE", 8)][..], &[(INT, 2), ("MPI_BYTE", 8)]] {
        assert_eq!(of(sent).compare_with_room(&room), BytesAgainstTyped, "{sent:?}");
    }
}

#[test]
fn in_a_collective_only_packed_data_matches_other_types() {
    assert_eq!(of(&[("MPI_BYTE", 8)]).compare(&of(&[("MPI_PACKED", 8)])), Equal);
    assert_eq!(of(&[(INT, 2)]).compare(&of(&[("MPI_BYTE", 8)])), BytesAgainstTyped);
    assert_eq!(of(&[(INT, 2)]).compare(&of(&[(FLOAT, 2)])), Different);
    assert_eq!(of(&[(INT, 2)]).compare(&of(&[(INT, 3)])), Different);
    assert_eq!(of(&[(INT, 2)]).compare(&of(&[])), Equal);
}

#[test]
fn the_last_of_very_many_items_is_compared() {
    let times = 1 << 50;
    let pairs = of(&[(INT, 1), (DOUBLE, 1)]).repeated(times + 1);
    let shifted = |last| {
        Signature::joined([of(&[(INT, 1)]), of(&[(DOUBLE, 1), (INT, 1)]).repeated(times), of(&[(last, 1)])])
    };
    assert_eq!(pairs, shifted(DOUBLE));
    let difference = TypeDifference { index: 2 * times + 1, types: [DOUBLE, FLOAT] };
    assert_eq!(pairs.first_difference(&shifted(FLOAT)), Some(difference));
}

#[test]
fn a_list_that_occurs_in_many_places_is_stored_once() {
    let doubled = |inner: Signature, _| Signature::joined([inner.clone(), of(&[(FLOAT, 1)]), inner]);
    let signature = (0..50).fold(of(&[(INT, 1), (DOUBLE, 1)]), doubled);
    let bytes = stored(&signature);
    assert!(bytes.len() < 1500, "{}", bytes.len());
    assert_eq!(postcard::from_bytes(&bytes), Ok(signature));
}

#[test]
fn plain_runs_are_read_and_malformed_lists_are_refused() {
    assert_eq!(read(&[(INT, 3), (DOUBLE, 1)]), Ok(of(&[(INT, 3), (DOUBLE, 1)])));
    let too_deep = [[("(", 0)].repeat(3000), [(INT, 1), (FLOAT, 1), (")", 2)].repeat(3000)].concat();
    for malformed in [&[("(", 0)][..], &[(")", 1)], &[("#0", 1)], &too_deep] {
        assert!(read(malformed).is_err());
    }
}

#[test]
fn a_long_signature_is_shown_in_part() {
    let pair = of(&[(INT, 1), (DOUBLE, 2)]);
    assert_eq!(pair.repeated(3).to_string(), "3 × (1 MPI_INT, 2 MPI_DOUBLE)");
    let long = of(&[(INT, 1), (DOUBLE, 1)].repeat(3));
    assert_eq!(long.to_string(), "1 MPI_INT, 1 MPI_DOUBLE, 1 MPI_INT, 1 MPI_DOUBLE, ...");
}

/// A signature, and the sequence that it spells.
fn spelled() -> impl Strategy<Value = (Signature, Vec<&'static str>)> {
    let run = (prop::sample::select(&[INT, INT, DOUBLE][..]), 0..3usize)
        .prop_map(|(name, count)| (Signature::basic(name, count as u64), vec![name; count]));
    run.prop_recursive(3, 16, 3, |inner| {
        (prop::collection::vec(inner, 0..4), 1..4usize).prop_map(|(parts, times)| {
            let (parts, sequences): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
            (Signature::joined(parts).repeated(times as u64), sequences.concat().repeat(times))
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn signatures_compare_as_their_sequences_do((a, spelled_a) in spelled(), (b, spelled_b) in spelled()) {
        let expected = spelled_a.iter().zip(&spelled_b).position(|(a, b)| a != b);
        prop_assert_eq!(a.first_difference(&b).map(|difference| difference.index as usize), expected);
        prop_assert_eq!(a == b, spelled_a == spelled_b);
        prop_assert_eq!(postcard::from_bytes(&stored(&a)), Ok(a));
    }
}
