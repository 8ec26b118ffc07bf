#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| waypost::test_support::fuzz::entries(input));
