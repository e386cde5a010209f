//! Flat images, against objcopy's and against the ELF file.

use anyhow::Result;
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::linker::Dialect;

const ARCH: Arch = Arch::Thumbv7m;

/// A folder with a program whose code lies at `base`, and whose data is stored after a gap.
fn program(base: u32) -> Result<Folder> {
    let folder = Folder::new()?;
    folder.write(
        "a.s",
        ".globl _start; .thumb_func; _start: nop; .fill 301, 1, 0x5a; .data; .ascii \"data\"; .bss; .zero 8",
    )?;
    let stored = base + 0x2345;
    let sections =
        format!(".text {base} : {{ *(.text) }} .data 0x20000000 : AT({stored}) {{ *(.data) }} .bss : {{ *(.bss) }}");
    folder.write("link.ld", format!("ENTRY(_start) SECTIONS {{ {sections} }}"))?;
    folder.tool(ARCH.compiler("gcc").args(["-c", "a.s"]))?;
    Ok(folder)
}

fn link(folder: &Folder, arguments: &[&str]) -> Result<Vec<u8>> {
    folder
        .run(Dialect::Gnu.firmld(ARCH).args(["-T", "link.ld", "a.o", "-o", "image"]).args(arguments))?
        .silent_success()?;
    folder.read("image")
}

#[test]
fn raw_hex_and_s_record_images_are_those_of_objcopy() -> Result<()> {
    // Each form of address record, and each boundary between two of them.
    for base in [0, 0xff84, 0xf_ff84, 0xff_ff84, 0x0800_0000] {
        let folder = program(base)?;
        folder.write("image.elf", link(&folder, &[])?)?;
        for (format, fill) in [("binary", None), ("binary", Some("--gap-fill=0xff")), ("ihex", None), ("srec", None)] {
            folder.tool(ARCH.tool("objcopy").args(["-O", format]).args(fill).args(["image.elf", "image"]))?;
            let expected = folder.read("image")?;
            let arguments: Vec<_> = ["--oformat", format].into_iter().chain(fill).collect();
            assert_eq!(
                link(&folder, &arguments)?.escape_ascii().to_string(),
                expected.escape_ascii().to_string(),
                "{format} at {base:#x}"
            );
        }
    }
    Ok(())
}

#[test]
fn uf2_blocks_hold_the_raw_image_and_skip_untouched_sectors() -> Result<()> {
    let folder = program(0x1000_0000)?;
    let mut raw = link(&folder, &["--oformat=binary", "--gap-fill=0xff"])?;
    raw.resize(raw.len().next_multiple_of(256), 0xff);
    let file = link(&folder, &["--oformat=uf2", "--gap-fill=0xff", "--uf2-family=0xe48bff56"])?;
    let pages: Vec<u32> = (0..0x1000).step_by(256).chain((0x2000..0x2400).step_by(256)).collect();
    assert_eq!(file.len(), 512 * pages.len());
    for ((block, &page), number) in file.chunks(512).zip(&pages).zip(0..) {
        let header =
            [0x0a32_4655, 0x9e5d_5157, 0x2000, 0x1000_0000 + page, 256, number, pages.len() as u32, 0xe48b_ff56];
        assert_eq!(block[..32], header.map(u32::to_le_bytes).concat());
        assert_eq!(block[32..288], raw[page as usize..][..256]);
        assert_eq!(block[508..], 0x0ab1_6f30u32.to_le_bytes());
    }
    Ok(())
}

#[test]
fn a_raw_image_of_two_distant_memories_is_refused() -> Result<()> {
    let folder = program(0)?;
    folder.write("link.ld", "SECTIONS { .text 0 : { *(.text) } .data 0x20000000 : { *(.data) } }")?;
    let outcome =
        folder.run(Dialect::Gnu.firmld(ARCH).args(["-T", "link.ld", "a.o", "--oformat=binary", "-o", "image"]))?;
    assert_eq!(outcome.status.code(), Some(1));
    assert!(outcome.stderr.contains("536,870,916 bytes") && !folder.join("image").exists(), "{}", outcome.stderr);
    Ok(())
}

#[test]
fn one_link_gives_the_elf_and_each_flat_image() -> Result<()> {
    let folder = program(0x0800_0000)?;
    let images = [("a.bin", "binary"), ("a b.HEX", "ihex"), ("a.s19", "srec"), ("a.uf2", "uf2")];
    let flags = images.map(|(name, _)| format!("--flat-image={name}"));
    assert_eq!(link(&folder, &flags.each_ref().map(String::as_str))?, link(&folder, &[])?);
    for (name, format) in images {
        let beside = folder.read(name)?;
        link(&folder, &["--oformat", format, "-o", name])?;
        assert_eq!(beside, folder.read(name)?, "{name}");
    }
    Ok(())
}

#[test]
fn a_failed_link_leaves_every_output_as_it_was() -> Result<()> {
    let folder = program(0)?;
    folder.write("far.ld", "SECTIONS { .text 0 : { *(.text) } .data 0x20000000 : { *(.data) } }")?;
    folder.write("input.bin", "data")?;
    std::fs::create_dir(folder.join("folder.hex"))?;
    let outputs = ["a.elf", "a.hex", "implib.o"];
    outputs.iter().try_for_each(|name| folder.write(name, "earlier"))?;
    let count = || std::fs::read_dir(folder.join(".")).map(Iterator::count);
    let files = count()?;
    for (arguments, complaint) in [
        ("-T link.ld --flat-image=a.txt", "says no format"),
        ("-T link.ld --flat-image=missing/b.hex", "cannot write missing/b.hex"),
        ("-T link.ld --flat-image=folder.hex", "cannot write folder.hex"),
        (&format!("-T link.ld --flat-image={}.hex", "n".repeat(300)), "cannot write nnn"),
        ("-T link.ld --flat-image=folder.hex/../a.hex", "two outputs"),
        ("-T link.ld -Map=a.hex", "two outputs"),
        ("-T link.ld -b binary input.bin --flat-image=input.bin", "also the input"),
        ("-T link.ld -e missing --fatal-warnings", "missing"),
        ("-T far.ld --flat-image=a.bin", "536,870,916 bytes"),
        ("-r", "-r gives none"),
    ] {
        let common = ["a.o", "-o", "a.elf", "--flat-image=a.hex", "--flat-image=new.srec", "--out-implib=implib.o"];
        let outcome = folder.run(Dialect::Gnu.firmld(ARCH).args(common).args(arguments.split(' ')))?;
        assert!(
            outcome.status.code() == Some(1) && outcome.stderr.contains(complaint),
            "{arguments}: {}",
            outcome.stderr
        );
        for name in outputs {
            assert_eq!(folder.read(name)?, b"earlier", "{arguments}: {name}");
        }
        assert_eq!(count()?, files, "{arguments}");
    }
    Ok(())
}
