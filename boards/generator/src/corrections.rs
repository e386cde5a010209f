//! Regions that the sources get wrong, or give only as a window.

/// The beginning of a chip's name, with `?` for any character, and a region that replaces the one of its name.
const REGIONS: &[(&str, &str)] = &[
    // External flash: the board decides the size, and nearly all have at least this.
    ("RP2", "FLASH:10000000:2M:4K"),
    ("fe310", "FLASH:20000000:4M:4K"),
    // Both sources start the second bank too early, which contradicts the size in the part number.
    ("STM32U3???E", "FLASH:8000000:512K:4K"),
    ("STM32U3???G", "FLASH:8000000:1M:4K"),
    ("GD32VF103CB", "RAM:20000000:32K"),
    ("LM3S6965", "RAM:20000000:64K"),
    ("nRF52832_xxAB", "FLASH:0:256K:4K"),
    ("nRF54L15", "FLASH:0:1524K:4K"),
];

/// These erase rows of 256 bytes. Their flash algorithms give the far larger lock regions.
const SMALL_ROWS: &[&str] = &["ATSAMD1", "ATSAMD2", "ATSAMDA", "ATSAML2"];

pub fn apply(chip: &str, regions: &mut [String]) {
    let begins = |start: &str| {
        start.len() <= chip.len() && start.bytes().zip(chip.bytes()).all(|(want, have)| want == b'?' || want == have)
    };
    for (_, right) in REGIONS.iter().filter(|(start, _)| begins(start)) {
        let same_name = |region: &&mut String| region.split(':').next() == right.split(':').next();
        regions.iter_mut().filter(same_name).for_each(|region| *region = (*right).into());
    }
    if SMALL_ROWS.iter().any(|start| begins(start)) {
        regions[0] = regions[0].split(':').take(3).chain(["256"]).collect::<Vec<_>>().join(":");
    }
}
