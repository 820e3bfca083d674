#![no_main]

libfuzzer_sys::fuzz_target!(|data: &str| backend_xtask::fuzzing::placeholders(data));
