//! A board file, or the name of a chip.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = firmld_boards::load("input.toml", |_| Ok(input.to_vec()));
    let _ = firmld_boards::load(&*String::from_utf8_lossy(input), |_| Err(std::io::ErrorKind::NotFound.into()));
});
