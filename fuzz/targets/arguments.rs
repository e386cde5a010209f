//! A command line, given directly or as a response file.
#![no_main]

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Without a slash, no argument can name a response file or an output outside the temporary folder.
    let input: Vec<u8> = input.iter().map(|&byte| if byte == b'/' { b'_' } else { byte }).collect();
    firmld_fuzz::write("input", &input);
    firmld_fuzz::link(match input.len() % 3 {
        0 => vec!["@input".into()],
        1 => vec!["--rsp-quoting=windows".into(), "@input".into()],
        _ => input.split(|byte| b" \n\0".contains(byte)).map(|word| OsString::from_vec(word.to_vec())).collect(),
    });
});
