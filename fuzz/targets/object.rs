//! An object or an archive.
#![no_main]

const LINKS: &[&str] = &[
    "--whole-archive input -T link.ld -Map=map --cref --unresolved-symbols=ignore-all",
    "-flavor gnu -u main -u _start -u f input -T link.ld --gc-sections --eh-frame-hdr --report=report",
    "--whole-archive input --emit-relocs --build-id --warn-unresolved-symbols",
    "-r --whole-archive input",
    "-flavor gnu input input -T link.ld --icf=all --oformat=ihex",
    "arm.o input -T link.ld --cmse-implib --out-implib=library",
    "rv32.o input -T link.ld -z muldefs --compress-debug-sections=zlib",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    firmld_fuzz::write("input", input);
    firmld_fuzz::link_one_of(LINKS, input);
});
