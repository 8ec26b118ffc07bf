#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| waypost::internals::fuzz::frames(input));
