//! Secure, non-secure callable and non-secure partitions, and the aliases of their memory.

use firmld_boards::*;

const LAYOUT: &str = "[partition]
    secure = { origin = 'start of FLASH', length = '255K', security = 'secure' }
    gateways = { origin = 'after secure', length = '1K', security = 'non-secure-callable' }
    app = { origin = 'after gateways', length = '256K', security = 'non-secure' }
    app-ram = { origin = 'end of RAM', length = '64K', security = 'non-secure' }";

/// A board that changes [`LAYOUT`], for the image in a partition.
fn board(chip: &str, changes: &str, partition: &str) -> Result<Board, Mistake> {
    let board = load("board.toml", |path| match path.to_str() {
        Some("board.toml") => Ok(format!("extends = 'base.toml'\n{changes}").into()),
        _ => Ok(format!("extends = '{chip}'\n{LAYOUT}").into()),
    });
    board?.with_partition(partition)
}

fn free(board: &Board, region: &str) -> Vec<(u64, u64)> {
    board.free_ranges(board.region(region).unwrap()).iter().map(|range| (range.start, range.end)).collect()
}

#[test]
fn each_image_has_its_own_memory_at_its_own_alias() {
    for chip in ["STM32U575ZI", "STM32U575ZI-secure"] {
        let [secure, app] = ["secure", "app"].map(|partition| board(chip, "stack.size = '8K'", partition).unwrap());
        assert_eq!(free(&secure, "FLASH"), [(0x0c00_0000, 0x0c03_fc00)]);
        assert_eq!(free(&secure, "RAM"), [(0x3000_0000, 0x300b_0000)]);
        assert_eq!(free(&app, "FLASH"), [(0x0804_0000, 0x0808_0000)]);
        assert_eq!(free(&app, "RAM"), [(0x200b_0000, 0x200c_0000)]);
        assert_eq!((secure.gateways().map(|area| *area.origin), app.gateways()), (Some(0x0c03_fc00), None));
        for view in [secure, app] {
            let starts: Vec<_> = view.partitions.iter().map(|area| *view.in_own_alias(area).origin).collect();
            assert_eq!(starts, [0x0c00_0000, 0x0c03_fc00, 0x0804_0000, 0x200b_0000]);
        }
    }
}

#[test]
fn a_chip_may_have_no_aliases_or_clear_the_bit() {
    for (alias, start) in [("none", 0x4_0000), ("bit 28 clear", 0x1004_0000)] {
        let changes = format!("memory.FLASH.secure-alias = '{alias}'\nmemory.RAM.secure-alias = 'none'");
        assert_eq!(free(&board("nRF9160_xxAA", &changes, "app").unwrap(), "FLASH")[0].0, start);
        assert_eq!(free(&board("nRF9160_xxAA", &changes, "secure").unwrap(), "FLASH")[0].0, 0);
    }
}

#[test]
fn an_address_may_be_of_either_alias() {
    for origin in ["0x0804_0000", "0x0c04_0000"] {
        let changes = format!(
            "partition.app.origin = {origin}\nrule.id = {{ section = '.id', address = {origin} }}
             stamp.sum = {{ kind = 'crc32', from = {origin}, at = 'end of app - 4' }}"
        );
        let app = board("STM32U575ZI", &changes, "app").unwrap();
        assert_eq!([*app.partition().unwrap().origin, app.rules[0].1.address.as_ref().unwrap().0], [0x0804_0000; 2]);
        assert_eq!(app.stamps[0].1.from.as_deref(), Some(&Expression::Number(0x0804_0000)));
    }
}

#[test]
fn expressions_give_addresses_and_distances() {
    let symbols = "[symbols]\na = 'start of app + 4'\nb = 'end of gateways'\nc = 'start of app - start of FLASH'
        d = 'start of app - start of secure'";
    for partition in ["secure", "app"] {
        let board = board("STM32U575ZI", symbols, partition).unwrap();
        let values: Vec<_> = board.symbols.iter().map(|own| own.1.evaluate(&|_| None).unwrap()).collect();
        assert_eq!(values, [0x0804_0004, 0x0c04_0000, 0x4_0000, 0x4_0000]);
    }
}

#[test]
fn embassy_boot_swaps_the_gateways_with_their_image() {
    let changes = "partition.dfu = { origin = 'after app', length = '264K' }
        partition.state = { origin = 'after dfu', length = '8K' }\nembassy-boot.active = 'secure'";
    let board = board("STM32U575ZI", changes, "secure").unwrap();
    let value = |name| board.symbols.iter().find(|own| *own.0 == name).unwrap().1.evaluate(&|_| None).unwrap();
    assert_eq!(EMBASSY_BOOT_SYMBOLS.map(value)[..3], [0, 0x4_0000, 0x8_0000]);
}

#[test]
fn a_board_without_security_keeps_its_addresses_and_its_partitions_of_ram() {
    let text = "extends = 'STM32U575ZI'\npartition.shared = { origin = 'start of RAM', length = '1K' }";
    let board = load("board.toml", |_| Ok(text.into())).unwrap();
    assert_eq!((free(&board, "FLASH")[0].0, free(&board, "RAM")[0].0), (0x0800_0000, 0x2000_0400));
}

#[test]
fn layouts_that_cannot_work_are_refused_at_their_line() {
    let extra = "memory.EXTRA = { kind = 'ram', origin = 0x60000000, length = '4K' }";
    for (changes, partition, advice, place) in [
        ("partition.app-ram.length = 1000", "app", "to start at a multiple of 32", ("base.toml", 6)),
        (
            "partition.more = { origin = 'start of RAM', length = 48, security = 'secure' }",
            "app",
            "to end at",
            ("board.toml", 2),
        ),
        ("partition.gateways.length = 512", "app", "inside an erase page", ("board.toml", 2)),
        ("partition.secure.security = 'non-secure'", "app", "inside an erase page", ("base.toml", 3)),
        (
            "partition.more = { origin = 'after app', security = 'non-secure-callable' }",
            "app",
            "follows no secure",
            ("board.toml", 2),
        ),
        ("partition.app-ram.remove = true", "app", "no part of RAM is", ("base.toml", 5)),
        (&format!("{extra}\nplace.bss = ['RAM', 'EXTRA']"), "app", "no part of EXTRA is", ("base.toml", 5)),
        ("partition.app-ram.length = '768K'", "secure", "no part of RAM is", ("base.toml", 3)),
        ("stack.size = '65K'", "app", "has only 64K left", ("board.toml", 2)),
        ("", "gateways", "holds only gateways", ("base.toml", 4)),
        ("partition.more.origin = 'after app'", "more", "has no security state", ("board.toml", 2)),
        ("image.length = '64K'", "secure", "ends before its gateways", ("board.toml", 2)),
        ("reserved.key = { origin = 0x0c03ff00, length = 4 }", "app", "is for gateways", ("board.toml", 2)),
        ("reserved.key = { origin = 'after app', security = 'secure' }", "app", "is for partitions", ("board.toml", 2)),
        ("partition.app.security = 'nonsecure'", "app", "did you mean `non-secure`?", ("board.toml", 2)),
        ("memory.RAM.secure-alias = 'bit 32 set'", "app", "N below 32", ("board.toml", 2)),
        ("memory.RAM.secure-alias = 'bit 12 set'", "app", "not the same throughout", ("board.toml", 2)),
        (
            "memory.TWIN = { kind = 'ram', origin = 0x20000000, length = 64 }\nmemory.RAM.origin = 0x30000000",
            "app",
            "overlaps",
            ("board.toml", 3),
        ),
        ("core.architecture = 'armv7-m'", "app", "needs Armv8-M", ("base.toml", 3)),
        (
            &format!("{extra}\npartition.more = {{ origin = 'start of EXTRA', security = 'secure' }}"),
            "app",
            "are unknown",
            ("board.toml", 3),
        ),
        (
            "partition.app.origin = 'start of FLASH'\npartition.secure.origin = 'after app'",
            "app",
            "starts from app",
            ("base.toml", 5),
        ),
    ] {
        let mistake = board("STM32U575ZI", changes, partition).unwrap_err();
        assert!(mistake.to_string().contains(advice) && mistake.line() == Some(place), "{changes}\n{mistake}");
    }
}
