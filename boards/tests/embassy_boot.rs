//! embassy-boot's symbols and rules.

use firmld_boards::*;

const LAYOUT: &str = "[partition]
    state = { origin = 0x0800_6000, length = '2K' }
    active = { origin = 'after state', length = '256K' }
    dfu = { origin = 'after active', length = '258K' }
    [embassy-boot]";

/// The offsets, in the order of [`EMBASSY_BOOT_SYMBOLS`], of a board that changes [`LAYOUT`].
fn offsets(chip: &str, changes: &str) -> Result<[u64; 6], Mistake> {
    let board = load("board.toml", |path| match path.to_str() {
        Some("board.toml") => Ok(format!("extends = 'base.toml'\n{changes}").into()),
        _ => Ok(format!("extends = '{chip}'\n{LAYOUT}").into()),
    })?;
    let value = |name| &board.symbols.iter().find(|own| *own.0 == name).unwrap().1;
    Ok(EMBASSY_BOOT_SYMBOLS.map(|name| value(name).evaluate(&|_| None).unwrap()))
}

const EXTERNAL: &str = "memory.QSPI = { kind = 'flash', origin = 0x90000000, length = '1M', erase-page = '4K' }
    partition.dfu = { origin = 'start of QSPI', length = '260K' }\n";

#[test]
fn offsets_count_from_the_drivers_start() {
    let usual = [0x6800, 0x4_6800, 0x4_6800, 0x8_7000, 0x6000, 0x6800];
    assert_eq!(offsets("STM32L476RG", "").unwrap(), usual);
    assert_eq!(offsets("STM32L476RG", "memory.FLASH = { origin = 0x08004000, length = '900K' }").unwrap(), usual);
    // 128 pages take 2 + 4 * 128 writes.
    assert_eq!(offsets("STM32L476RG", "embassy-boot.write-size = 2").unwrap(), usual);
    let external = offsets("STM32L476RG", &format!("{EXTERNAL}embassy-boot.offset-from.dfu = 'start of QSPI'"));
    assert_eq!(external.unwrap()[2..4], [0, 260 << 10]);
}

#[test]
fn broken_rules_are_refused() {
    let from_qspi = "embassy-boot.offset-from.dfu = 'start of QSPI'";
    for (changes, advice) in [
        ("partition.dfu.length = '256K'", "give it `length = \"258K\"`"),
        ("partition.dfu.length = '2K'", "a page more than active"),
        ("embassy-boot.write-size = 4", "give it `length = \"4K\"`"),
        ("embassy-boot.write-size = 0", "power of two"),
        ("embassy-boot.dfu = 'active'", "cannot be both"),
        ("embassy-boot.dfu = 'dfv'", "did you mean `dfu`?"),
        ("partition.dfu.remove = true", "needs a partition `dfu`"),
        ("image.partition = 'dfu'", "runs no image from dfu"),
        ("memory.FLASH.erase-page = []", "an `erase-page`"),
        ("symbols.__bootloader_dfu_end = 1", "defines `__bootloader_dfu_end` too"),
        ("embassy-boot.offset-from.state = 'end of FLASH'", "no 32-bit offset"),
        ("embassy-boot.offset-from.state = 4", "a multiple of 2K"),
        ("embassy-boot.offset-from.state = 'main'", "`main` is not defined by the board"),
        (EXTERNAL, "offset-from.dfu = \"start of QSPI\""),
        (&format!("{EXTERNAL}{from_qspi}\npartition.active.length = '254K'"), "active to be whole pages of 4K"),
    ] {
        let mistake = offsets("STM32L476RG", changes).unwrap_err().to_string();
        assert!(mistake.contains(advice), "{changes}\n{mistake}");
    }
}

#[test]
fn the_largest_of_mixed_pages_counts() {
    let layout = "partition.state = { origin = 0x08008000, length = '32K' }\npartition.dfu.length = '384K'";
    let mistake = offsets("STM32F407VG", &format!("{layout}\npartition.active.length = '192K'")).unwrap_err();
    assert!(mistake.message.contains("active to be whole pages of 128K"), "{mistake}");
    assert_eq!(
        offsets("STM32F407VG", &format!("{layout}\npartition.active.origin = 0x08020000")).unwrap()[0],
        0x2_0000
    );
}
