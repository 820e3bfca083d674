#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| backend_xtask::fuzzing::check_file(data));
