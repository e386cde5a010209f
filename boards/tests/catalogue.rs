//! The chips and built-in boards.

use firmld_boards::catalogue::{EntryKind, entries, handlers};
use firmld_boards::{Board, Init, Kind, Mistake, StampKind, format_size, load};

fn named(name: &str) -> Result<Board, Mistake> {
    load(name, |_| Err(std::io::ErrorKind::NotFound.into()))
}

#[test]
fn every_entry_validates_and_matches_its_listing() {
    let all = entries("");
    let boards = all.iter().filter(|entry| entry.kind == EntryKind::Board).count();
    assert_eq!(boards, std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/catalogue/boards")).unwrap().count());
    assert!(all.len() - boards >= 2000);
    for entry in all {
        let board = named(&entry.name.to_lowercase()).unwrap_or_else(|mistake| panic!("{mistake}"));
        assert_eq!(board.sources[0].name, format!("<{}>", entry.name));
        assert_eq!(*board.region("FLASH").unwrap().kind, Kind::Flash);
        assert_eq!(*board.region("RAM").unwrap().kind, Kind::Ram);
        let listed = entry.regions.iter().map(|region| region.origin..region.origin + region.length);
        assert!(listed.eq(board.regions.iter().map(|region| region.area.range())), "{}", entry.name);
    }
}

#[test]
fn names_are_found_with_and_without_a_package() {
    for (chip, words) in [
        ("STM32F407VG", &["stm32f407vgtx", "STM32F407VGT6", "STM32F407VGT", "STM32F407VGT6TR"][..]),
        ("nRF52840_xxAA", &["nRF52840", "NRF52840_XXAA", "nRF52840-QIAA"]),
        ("ATSAMD21G18A", &["ATSAMD21G18A-MUT"]),
        ("GD32F103C8", &["GD32F103C8T6"]),
        ("RP235x", &["RP2350", "rp2350b"]),
        ("CH32V003A4M6", &["CH32V003"]),
    ] {
        for word in words {
            assert_eq!(*named(word).unwrap_or_else(|mistake| panic!("{mistake}")).chip.unwrap(), chip);
        }
    }
    for word in ["", "STM32F407VGG", "STM32F407VGT66", "nRF5284", "LM3S69650", "zzzz", "STM3é", "STM32F407VG-secure"] {
        assert!(named(word).is_err(), "{word}");
    }
    assert_eq!(named("STM32F407V").unwrap_err().help.unwrap(), "choose one of `STM32F407VE`, `STM32F407VG`");
}

#[test]
fn well_known_memory_maps() {
    for (name, expected) in [
        ("STM32F407VG", "thumbv7em-none-eabihf FLASH 8000000+1M CCM 10000000+64K RAM 20000000+128K"),
        ("STM32L476RG", "thumbv7em-none-eabihf FLASH 8000000+1M SRAM2 10000000+32K RAM 20000000+96K"),
        ("STM32G474RE", "thumbv7em-none-eabihf FLASH 8000000+512K RAM 20000000+128K"),
        ("STM32U375CE", "thumbv8m.main-none-eabihf FLASH 8000000+512K RAM 20000000+256K"),
        ("STM32WL55JC", "thumbv7em-none-eabi FLASH 8000000+256K RAM 20000000+64K"),
        ("nRF52840", "thumbv7em-none-eabihf FLASH 0+1M RAM 20000000+256K"),
        ("CH32V003", "riscv32e-unknown-none-elf FLASH 0+16K RAM 20000000+2K"),
        ("longan-nano", "riscv32imac-unknown-none-elf FLASH 8000000+128K RAM 20000000+32K"),
        ("AT32F403ACGU7", "thumbv7em-none-eabihf FLASH 8000000+1M RAM 20000000+96K"),
        ("ATSAM3X8E", "thumbv7m-none-eabi FLASH 80000+512K RAM 20000000+64K"),
        ("STM32U5F7VI", "thumbv8m.main-none-eabihf FLASH 8000000+2M RAM 20000000+3008K"),
        ("STM32WBA50KG", "thumbv8m.main-none-eabihf FLASH 8000000+1M RAM 20000000+16K SRAM2 20010000+48K"),
        ("STM32U575ZI-secure", "thumbv8m.main-none-eabihf FLASH c000000+2M RAM 30000000+768K"),
        ("pico", "thumbv6m-none-eabi FLASH 10000000+2M RAM 20000000+264K"),
        ("qemu-lm3s6965evb", "thumbv7m-none-eabi FLASH 0+256K RAM 20000000+64K"),
    ] {
        let board = named(name).unwrap();
        let areas = board.regions.iter().map(|region| &region.area);
        let map = areas.map(|area| format!(" {} {:x}+{}", area.name, *area.origin, format_size(*area.length)));
        assert_eq!(board.target.clone().unwrap().value + &map.collect::<String>(), expected);
    }
    assert_eq!(*named("STM32H743ZI").unwrap().region("RAM").unwrap().area.origin, 0x2400_0000);
}

#[test]
fn peculiarities() {
    assert_eq!(*named("pico").unwrap().stamps[0].1.kind, StampKind::Rp2040Boot2);
    assert_eq!(*named("LPC802M001JDH16").unwrap().stamps[0].1.kind, StampKind::LpcVectors);
    let hifive = named("hifive1-revb").unwrap();
    assert_eq!(hifive.free_ranges(hifive.region("FLASH").unwrap())[0], 0x2001_0000..0x2040_0000);
}

#[test]
fn listings_filter_and_serialise() {
    let found = entries("stm32f103C8");
    assert_eq!(found.iter().map(|entry| entry.name).collect::<Vec<_>>(), ["blue-pill", "STM32F103C8"]);
    let json = serde_json::to_value(entries("STM32F103C8T6")).unwrap();
    let flash = serde_json::json!({ "name": "FLASH", "kind": "flash", "origin": 0x0800_0000, "length": 65536 });
    assert_eq!(json[0]["regions"][0], flash);
}

fn extended(text: &str) -> Board {
    load("board.toml", |_| Ok(text.into())).unwrap_or_else(|mistake| panic!("{mistake}"))
}

#[test]
fn ram_ends_below_what_boot_code_uses() {
    for (name, end) in [
        ("feather-m0", 0x2000_7ffc),
        ("feather-m4", 0x2002_fffc),
        ("LPC824M201JHI33", 0x1000_1fe0),
        ("LPC845M301JBD48", 0x1000_3fe0),
        ("nRF54LM20A", 0x2007_fd40),
        ("LPC54608J512BD208", 0x2001_0000),
    ] {
        let board = named(name).unwrap();
        assert_eq!(board.free_ranges(board.region("RAM").unwrap()).last().unwrap().end, end, "{name}");
    }
    for (name, bank) in [
        ("LPC54608J512BD208", "SRAM1"),
        ("LPC54102J512BD64", "SRAM2"),
        ("STM32H743ZI", "SRAM1"),
        ("STM32H7R3L8", "AHB_SRAM1"),
    ] {
        assert_eq!(*named(name).unwrap().region(bank).unwrap().init, Init::Call, "{name}");
    }
}

#[test]
fn a_board_that_takes_care_of_boot_code_itself_still_opens() {
    let own = extended("extends = 'feather-m0'\nreserved.mailbox = { origin = 'end of RAM', length = 16 }");
    assert_eq!(
        own.reserved.iter().map(|area| area.name.as_str()).filter(|name| *name != "bootloader").collect::<Vec<_>>(),
        ["mailbox"]
    );
    let emits_the_word = |keys: &str| {
        let board = extended(&format!("extends = 'LPC824M201JHI33'\n{keys}"));
        board.rules.iter().any(|(name, _)| name.as_str() == "code-read-protection")
    };
    assert!(emits_the_word(""));
    assert!(emits_the_word("partition.boot = { origin = 0, length = '4K' }\nimage.partition = 'boot'"));
    assert!(!emits_the_word("reserved.code-read-protection.remove = true"));
    assert!(!emits_the_word("rule.crp = { symbol = 'crp', address = 0x2FC }"));
    assert!(!emits_the_word("reserved.bootloader = { origin = 0, length = '4K' }"));
}

#[test]
fn handlers_have_their_vendors_names() {
    for (name, handler, number) in [
        ("stm32f4-discovery", "USART1_IRQHandler", 37),
        ("STM32H743ZI", "DMA1_Stream0_IRQHandler", 11),
        ("nRF52840", "TIMER0_IRQHandler", 8),
        ("pico", "UART0_IRQ_Handler", 20),
        ("pico", "isr_irq20", 20),
        ("feather-m0", "SERCOM0_Handler", 9),
        ("CH32V003", "USART1_IRQHandler", 32),
        ("CH32V307VCT6", "SysTick_Handler", 12),
    ] {
        let found = handlers(&named(name).unwrap()).into_iter().find(|own| own.name == handler);
        assert_eq!(found.map(|own| own.number), Some(number), "{name}");
    }
}

#[test]
fn built_in_boards_are_confirmed() {
    assert!(entries("").iter().all(|entry| entry.kind == EntryKind::Chip || !entry.unconfirmed));
}

/// Each row of the table gives a vendor, the beginnings of its chips' names, and two counts.
#[test]
fn the_documented_counts_are_true() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/catalogue.md")).unwrap();
    let mut chips = entries("");
    chips.retain(|entry| entry.kind == EntryKind::Chip);
    let all = chips.clone();
    let rows = page.lines().skip_while(|line| !line.starts_with("| Vendor |")).skip(2);
    for row in rows.take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let beginnings: Vec<_> = cells[2].split('`').skip(1).step_by(2).collect();
        let is_its = |name: &str| beginnings.is_empty() || beginnings.iter().any(|start| name.starts_with(start));
        let own =
            if cells[1] == "All" { all.clone() } else { chips.extract_if(.., |chip| is_its(chip.name)).collect() };
        let counts =
            [false, true].map(|wanted| own.iter().filter(|chip| chip.unconfirmed == wanted).count().to_string());
        assert_eq!([cells[3], cells[4]].map(|count| count.replace(',', "")), counts, "{}", cells[1]);
    }
    assert!(chips.is_empty());
}
