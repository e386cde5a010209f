//! A linker script.
#![no_main]

const LINKS: &[&str] = &[
    "-T input arm.o -Map=map",
    "-flavor gnu -T input arm.o --gc-sections --report=report",
    "-T input rv32.o --gc-sections --enable-non-contiguous-regions --oformat=srec",
    "-flavor gnu -T input rv64.o -Map=map --emit-relocs",
    "-r -T input arm.o",
    "-T link.ld input rv64.o",
    "-T input rv64.o",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    firmld_fuzz::write("input", input);
    firmld_fuzz::link_one_of(LINKS, input);
});
