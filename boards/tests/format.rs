//! Board files: what they mean, and how their mistakes are reported.

use firmld_boards::*;
use std::{io::ErrorKind, path::Path};

const EVERY_KEY: &str = include_str!("stored/every-key.toml");

fn load_files(files: &[(&str, &[u8])]) -> Result<Board, Mistake> {
    load(files[0].0, |path| {
        let file = files.iter().find(|(name, _)| Path::new(name) == path);
        file.map(|(_, text)| text.to_vec()).ok_or(ErrorKind::NotFound.into())
    })
}

fn load_text(text: impl AsRef<[u8]>) -> Result<Board, Mistake> {
    load_files(&[("board.toml", text.as_ref())])
}

fn text_at(sources: &[Source], origin: Origin) -> &str {
    &sources[origin.file].text[origin.start..origin.end]
}

fn names<T>(entries: &Named<T>) -> Vec<&str> {
    entries.iter().map(|(name, _)| name.as_str()).collect()
}

fn free(board: &Board, region: &str) -> Vec<(u64, u64)> {
    board.free_ranges(board.region(region).unwrap()).iter().map(|range| (range.start, range.end)).collect()
}

#[test]
fn stored_board_keeps_its_meaning() {
    let board = load_text(EVERY_KEY).unwrap();
    let starts: Vec<_> = board.partitions.iter().map(|area| *area.origin).collect();
    assert_eq!(starts, [0x0800_0000, 0x0800_8000, 0x0802_0000, 0x080a_0000]);
    assert_eq!(free(&board, "FLASH"), [(0x0802_0000, 0x080a_0000)]);
    assert_eq!(free(&board, "RAM"), [(0x2000_0000, 0x2001_ff00)]);
    assert_eq!(free(&board, "QSPI"), [(0x9000_0000, 0x90ff_0000)]);
    assert_eq!(board.region("QSPI").unwrap().page_at(0x9000_5000), Some(0x9000_4000..0x9000_6000));
    assert_eq!(*board.region("SDRAM").unwrap().init, Init::Call);
    assert_eq!(names(&board.rules), ["fast", "frames", "crash-log", "header"]);
    assert_eq!(names(&board.stamps), ["length", "crc", "digest"]);
    assert_eq!(board.stamps[0].1.at.as_deref(), Some(&Expression::Symbol("image_length".into())));
    assert_eq!(board.stack.size.as_deref(), Some(&Room::Bytes(8192)));
    assert_eq!(*board.budget.region[0].1, Limit::Percent(90.0));
    assert_eq!(board.image.uf2_family.as_deref(), Some(&Uf2Family(0x5775_5a57)));
    assert_eq!(text_at(&board.sources, board.place.bss[1].origin), "\"CCM\"");
    assert_eq!(text_at(&board.sources, board.region("RAM").unwrap().area.length.origin), "\"128K\"");

    assert_eq!(free(&board.clone().with_partition("update").unwrap(), "FLASH"), [(0x080a_0000, 0x0810_0000)]);
    assert_eq!(board.with_partition("updat").unwrap_err().help.unwrap(), "did you mean `update`?");
}

#[test]
fn bom_crlf_and_latin_1_change_nothing() {
    let saved = [b"\xEF\xBB\xBF# Gr\xF6\xDFe\r\n", EVERY_KEY.replace('\n', "\r\n").as_bytes()].concat();
    let (saved, plain) = (load_text(saved).unwrap(), load_text(EVERY_KEY).unwrap());
    assert_eq!((&saved.regions, &saved.partitions, &saved.rules), (&plain.regions, &plain.partitions, &plain.rules));
    assert_eq!(text_at(&saved.sources, saved.place.bss[1].origin), "\"CCM\"");
}

#[test]
fn sizes_are_read_as_typed() {
    for text in ["64K", "64 KiB", "64kb", "0x10000", "0X1_0000", "65536 bytes", "0x40K", "0.0625M", "1M - 961K + 1k"] {
        assert_eq!(parse_size(text), Ok(65536), "{text}");
    }
    assert_eq!(parse_size("0x1B"), Ok(27));
    for text in ["", "K", "-4K", "64,000", "64.000", "0.3K", "16 Mbit", "1K - 2K", "99999999999999999G", "1.2.3K"] {
        assert!(parse_size(text).is_err(), "{text}");
    }
}

#[test]
fn files_override_remove_and_add() {
    let board = load_files(&[
        ("my boards/app.toml", b"extends = 'base.toml'\nallow = 'b'\nrule.own = { section = '.x', region = 'RAM' }"),
        (
            "my boards/base.toml",
            b"extends = 'Pico 2'\nallow = ['a']\nmemory.FLASH.length = '8M'\nrule.binary-info.remove = true",
        ),
    ])
    .unwrap();
    assert_eq!(free(&board, "FLASH"), [(0x1000_0000, 0x1080_0000)]);
    assert_eq!(board.region("FLASH").unwrap().area.length.origin.file, 1);
    assert_eq!(names(&board.rules), ["own", "start-block", "end-block"]);
    assert_eq!(board.allow.iter().map(|name| name.as_str()).collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn own_region_displaces_a_further_bank_of_the_chip() {
    let board =
        load_text("extends = 'STM32F407VG'\nmemory.FAST = { kind = 'ram', origin = 0x10000000, length = '64K' }");
    let regions = board.unwrap().regions;
    assert_eq!(regions.iter().map(|region| region.area.name.as_str()).collect::<Vec<_>>(), ["FLASH", "FAST", "RAM"]);
}

#[test]
fn board_without_flash_runs_from_ram() {
    let board = load_text("memory.SRAM = { kind = 'ram', origin = 0, length = '4K' }").unwrap();
    assert_eq!([&board.place.rodata[0].value, &board.place.bss[0].value], ["SRAM", "SRAM"]);
}

#[test]
fn expressions_are_worked_out() {
    let partitions = "partition.boot-1 = { origin = 'start of FLASH', length = '32K' }\n\
        partition.app.origin = 'after boot-1'\nreserved.box = { origin = 'end of RAM', length = 16 }";
    for (text, value) in [
        ("start of app - start of FLASH", 0x8000),
        ("end of boot-1 -4", 0x0800_7ffc),
        ("length of box+2*3", 22),
        ("(1 + 2) * 1.5 KiB / 5", 921),
        ("100 - 10 - 1 - 8 / 4 / 2", 88),
        ("4 - later + 1K", 1014),
    ] {
        let board = load_text(format!("extends = 'STM32F407VG'\n{partitions}\n[symbols]\na = '{text}'\nlater = 14"));
        let symbols = board.unwrap().symbols;
        assert_eq!(*symbols.iter().find(|own| *own.0 == "a").unwrap().1, Expression::Number(value), "{text}");
    }
    let board = load_text("extends = 'pico'\n[symbols]\na = 'b + length'\nb = 'end'").unwrap();
    assert_eq!(names(&board.symbols), ["b", "a"]);
    assert_eq!(board.symbols[1].1.symbols(), ["b", "length"]);
    let nested = load_text(format!("extends = 'pico'\nsymbols.a = '{}'", "(".repeat(100_000)));
    assert!(nested.unwrap_err().message.contains("at most 100"));
}

#[test]
fn circles_are_refused() {
    let mistake = load_files(&[("a.toml", b"extends = 'b.toml'"), ("b.toml", b"\nextends = './a.toml'")]);
    assert_eq!(mistake.unwrap_err().line(), Some(("b.toml", 2)));
    let itself = load("a.toml", |_| Ok(b"extends = 'deeper/a.toml'".to_vec()));
    assert!(itself.unwrap_err().message.contains("circle"));
}

#[test]
fn mistakes_point_at_the_value_and_offer_the_fix() {
    #[rustfmt::skip]
    let cases = [
        ("[memory.RAM]\nlenght = 1", "lenght", "did you mean `length`?"),
        ("[memmory.RAM]", "memmory", "did you mean `memory`?"),
        ("optimize_size = true", "optimize_size", "did you mean `optimize-size`?"),
        ("[[memory]]", "[[memory]]", "expected named entries"),
        ("memory.RAM.kind = 'sram'", "'sram'", "did you mean `ram`?"),
        ("memory.RAM.length = 64K", "64K", "needs quotes"),
        ("memory.RAM.length = '64Q'", "'64Q'", "not a size"),
        ("memory.RAM.length = -1", "-1", "expected a size"),
        ("memory.RAM.length = 0", "0", "RAM is empty"),
        ("memory.RAM.length = '4G'", "'4G'", "32-bit"),
        ("memory.flash.length = 1", "flash", "write [memory.FLASH]"),
        ("memory.CMM.remove = true", "CMM", "did you mean `CCM`?"),
        ("memory.FLASH.erase-page = 0", "0", "cannot be empty"),
        ("memory.X = { kind = 'ram', origin = 0x2001c000, length = '16K' }", "0x2001c000", "give RAM `length = \"112K\"`"),
        ("target = 'thumbv7em-none-eabifh'", "'thumbv7em-none-eabifh'", "`thumbv7em-none-eabihf`"),
        ("place.bss = ['RAM', 'CMM']", "'CMM'", "did you mean `CCM`?"),
        ("place.data = 'FLASH'", "'FLASH'", "needs RAM"),
        ("place.bss = 'CCM'\nmemory.CCM.init = 'call'", "'CCM'", "not initialised at reset"),
        ("partition.a = { origin = 'start of FLASH', length = '20K' }", "'20K'", "0x08004000 and 0x08008000"),
        ("partition.a = { origin = 'start of FLASH', length = '2M' }", "'2M'", "room for `length = \"1M\"`"),
        ("partition.a = { origin = 'after a', length = 1 }", "'after a'", "circle"),
        ("partition.a.origin = 0x08000000\npartition.b.origin = 'start of FLASH'", "'start of FLASH'", "overlaps a"),
        ("partition.a.origin = 0x20000040\nimage.partition = 'a'", "0x20000040", "aligned to 128"),
        ("reserved.a.origin = 0x4", "0x4", "in no region"),
        ("rule.a.region = 'RAM'", "a", "selects nothing"),
        ("rule.a.section = '.a'", "a", "exactly one of"),
        ("rule.a = { shape = 'bs', region = 'RAM' }", "'bs'", "did you mean `bss`?"),
        ("rule.a = { section = '.a', region = 'RAM', align = 24 }", "24", "power of two"),
        ("stack.size = '100K'\nheap.size = '30K'", "'30K'", "only 28K left"),
        ("heap.size = 'rest'", "'rest'", "give [stack] a `size`"),
        ("image.length = '2M'", "'2M'", "does not fit"),
        ("image.uf2-family = 'rp2041'", "'rp2041'", "did you mean `rp2040`?"),
        ("stamp.a = { kind = 'crc32', from = 0x08000000, to = 0x08000100, at = 0x080000fc }", "0x080000fc", "cover itself"),
        ("stamp.a = { kind = 'crc32', at = 'end of FLASH' }", "'end of FLASH'", "in no region"),
        ("symbols.a = 'start of FLAHS'", "'start of FLAHS'", "did you mean `FLASH`?"),
        ("symbols.a = 'end of FLASH-4'", "'end of FLASH-4'", "put a space"),
        ("symbols.a = 'size of RAM'", "'size of RAM'", "before `of RAM`"),
        ("symbols.a = '(1 + 2'", "'(1 + 2'", "expected `)` at the end"),
        ("symbols.a = '1 - length of RAM'", "'1 - length of RAM'", "negative: -0x1ffff"),
        ("symbols.a = '1 / (2 - 2)'", "'1 / (2 - 2)'", "division by zero"),
        ("symbols.a = '4G'", "'4G'", "32 bits"),
        ("symbols.a = 'a + 1'", "'a + 1'", "by itself"),
        ("symbols.'.' = 1", "'.'", "cannot be defined"),
        ("reserved.RAM.origin = 0x20010000\nsymbols.a = 'end of RAM'", "'end of RAM'", "both a region"),
        ("budget.region.FLAHS = '9%'", "FLAHS", "did you mean `FLASH`?"),
    ];
    for (text, culprit, advice) in cases {
        let mistake = load_text(format!("extends = 'STM32F407VG'\n{text}")).unwrap_err();
        assert!(mistake.to_string().contains(advice), "{text}\n{mistake}");
        assert_eq!(mistake.line().unwrap().0, "board.toml", "{text}");
        assert_eq!(text_at(&mistake.sources, mistake.origin.unwrap()), culprit, "{text}");
    }
    let misspelt = load_text("\nextends = 'STM32F470VG'").unwrap_err().to_string();
    assert_eq!(
        misspelt,
        "board.toml:2: there is no chip or board called `STM32F470VG`\nhelp: did you mean `STM32F407VG`?"
    );
}

#[test]
fn extreme_values_are_accepted_or_located() {
    let lines: Vec<_> = EVERY_KEY.lines().collect();
    for (index, line) in lines.iter().enumerate() {
        let Some((key, _)) = line.split_once('=') else { continue };
        for value in ["0", "'0xffffffffffffffff'", "''", "[]", "{}", "'é'", "true", "1979-05-27", "["] {
            let text = format!("{}\n{key}= {value}\n{}", lines[..index].join("\n"), lines[index + 1..].join("\n"));
            if let Err(mistake) = load_text(text) {
                let origin = mistake.origin.unwrap_or_else(|| panic!("{key}= {value}: {mistake}"));
                assert!(mistake.sources[origin.file].text.get(origin.start..origin.end).is_some(), "{key}= {value}");
            }
        }
    }
}
