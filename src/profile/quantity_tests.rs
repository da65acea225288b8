use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn sizes_are_binary_however_they_are_written() {
    for text in ["16G", "16 GB", "16gb", " 16GiB ", "16384M", "16\u{a0}GB", "0.015625T"] {
        assert_eq!(text.parse(), Ok(Size(16384)), "{text}");
    }
}

#[test]
fn times_are_read_in_every_schedulers_style() {
    for text in ["4h", "240m", "04:00:00", "4:0:0", "4 hours", "3h 60m", "0-04", "0-04:00"] {
        assert_eq!(text.parse(), Ok(Span(4 * HOUR)), "{text}");
    }
    assert_eq!("7-00:00:00".parse(), Ok(Span(7 * DAY)));
    assert_eq!("1.5h".parse(), Ok(Span(90 * MINUTE)));
}

#[test]
fn ambiguous_values_are_refused_with_both_readings() {
    let error = "10:00".parse::<Span>().unwrap_err();
    assert!(error.contains("10 minutes") && error.contains("10 hours"), "{error}");
    let error = "16".parse::<Size>().unwrap_err();
    assert!(error.contains("`16M` or `16G`"), "{error}");
}

#[test]
fn nonsense_is_refused() {
    for text in ["", "0h", "-4h", "4h30", "1:2:3:4", "h", "1e9h", "99999999999999999999d"] {
        assert!(text.parse::<Span>().is_err(), "{text}");
    }
    for text in ["", "0G", "1,5G", "16G 4M", "-1G", "16 furlongs", "9999999T"] {
        assert!(text.parse::<Size>().is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn what_is_printed_reads_back(n in 1..300_000_000u64) {
        prop_assert_eq!(Size(n).to_string().parse(), Ok(Size(n)));
        prop_assert_eq!(Span(n).to_string().parse(), Ok(Span(n)));
        prop_assert_eq!(Span(n).label().parse(), Ok(Span(n)));
        prop_assert_eq!(Span(n).clock().parse(), Ok(Span(n)));
    }

    #[test]
    fn whatever_is_accepted_is_positive(text in "[0-9:.+ dhmsGMé-]{0,12}") {
        prop_assert!(text.parse::<Span>().map_or(true, |span| span.0 > 0));
        prop_assert!(text.parse::<Size>().map_or(true, |size| size.0 > 0));
    }
}
