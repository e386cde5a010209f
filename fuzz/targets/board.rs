//! A board file, or the name of a chip.
#![no_main]

use firmld_linker::board::{self, Runtime};

const LINKS: &[&str] = &[
    "--board=input.toml arm.o --gc-sections --report=report --unresolved-symbols=ignore-all",
    "-flavor gnu --board=input.toml arm.o --oformat=uf2",
    "--board=input.toml rv32.o -Map=map",
    "-flavor gnu --board=input.toml rv64.o --stack-guard",
    "--board=input.toml arm.o --partition=app",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    firmld_fuzz::write("input.toml", input);
    firmld_fuzz::link_one_of(LINKS, input);
    if let Ok(board) = firmld_boards::load("input.toml", |_| Ok(input.to_vec())) {
        board::script(&board, Runtime::CORTEX_M_RT);
    }
    let _ = firmld_boards::load(&*String::from_utf8_lossy(input), |_| Err(std::io::ErrorKind::NotFound.into()));
});
