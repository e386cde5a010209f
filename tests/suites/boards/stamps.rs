//! Lengths and checksums, against bitwise definitions and other tools.

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::linker::Dialect;
use firmld_tests::trial;
use libtest_mimic::Trial;
use sha2::{Digest, Sha256};

const ARCH: Arch = Arch::Thumbv6m;
const PROGRAM: &str = r#"
    __attribute__((section(".boot2"), used)) const char boot2[100] = "second stage";
    __attribute__((section(".header"))) const volatile unsigned header[2];
    _Alignas(64) const char far[] = "aligned";
    __attribute__((section(".table"))) _Alignas(256) const char table[] = "orphan";
    _Alignas(32) char variable[] = "initial";
    int main(void) { return *(const volatile char *)far + variable[1]; }
"#;

pub fn trials() -> Vec<Trial> {
    vec![
        trial("stamps::at-the-end", at_the_end),
        trial("stamps::gaps", gaps),
        trial("stamps::expressions", expressions),
        trial("stamps::padded", padded),
        trial("stamps::boot-roms", boot_roms),
        trial("stamps::read-from-c", read_from_c),
    ]
}

/// The raw image, which must be what the ELF file holds too.
fn image(board: &str, fill: u8) -> Result<Vec<u8>> {
    let folder = Folder::new()?;
    folder.write("board.toml", board)?;
    folder.write("main.c", PROGRAM)?;
    folder.tool(ARCH.compiler("gcc").args(["-c", "main.c"]))?;
    for output in [["-o", "out.elf"], ["-oout.bin", "--oformat=binary"]] {
        folder.run(Dialect::Gnu.firmld(ARCH).args(["--board=board.toml", "main.o"]).args(output))?.silent_success()?;
    }
    folder.tool(ARCH.tool("objcopy").args(["-Obinary", &format!("--gap-fill={fill}"), "out.elf", "copy.bin"]))?;
    let image = folder.read("out.bin")?;
    ensure!(image == folder.read("copy.bin")?, "the ELF file holds another image");
    Ok(image)
}

fn word(image: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(*image[at..].first_chunk().expect("the word is in the image"))
}

fn mpeg_2(bytes: impl IntoIterator<Item = u8>) -> u32 {
    let step = |crc: u32, _| crc << 1 ^ if crc >> 31 == 1 { 0x04c1_1db7 } else { 0 };
    bytes.into_iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(byte) << 24, step))
}

fn zlib(bytes: &[u8]) -> u32 {
    !mpeg_2(bytes.iter().map(|byte| byte.reverse_bits())).reverse_bits()
}

fn at_the_end() -> Result<()> {
    let board = "extends = 'microbit-v1'\n\
        rule.header = { section = '.header', position = 'after-vectors' }\n\
        [stamp]\n\
        length = { kind = 'length', at = 'header' }\n\
        zlib = { kind = 'crc32' }\n\
        stm32 = { kind = 'crc32-stm32' }\n\
        part = { kind = 'crc32-mpeg2', from = 4, to = 'header' }\n\
        hash = { kind = 'sha256' }";
    // Any byte would do between the sections, since there is none.
    let image = image(board, 0x55)?;
    let (header, stamps) = (48 * 4, image.len() - 44);
    ensure!(zlib(b"123456789") == 0xcbf4_3926 && mpeg_2(*b"123456789") == 0x0376_e6e7);
    ensure!(word(&image, header) as usize == image.len());
    ensure!(word(&image, stamps) == zlib(&image[..stamps]));
    ensure!(
        word(&image, stamps + 4) == mpeg_2(image[..stamps + 4].chunks(4).flat_map(|word| word.iter().rev().copied()))
    );
    ensure!(word(&image, stamps + 8) == mpeg_2(image[4..header].iter().copied()));
    ensure!(image[stamps + 12..] == Sha256::digest(&image[..stamps + 12])[..]);
    Ok(())
}

/// The gap before a block at a fixed address is in the ELF file, so objcopy's own filler does not show.
fn gaps() -> Result<()> {
    let board = "extends = 'microbit-v1'\n\
        rule.header = { section = '.header', address = 0x800 }\n\
        stamp.crc.kind = 'crc32'";
    let image = image(board, 0)?;
    ensure!(image[0x400..0x800].iter().all(|&byte| byte == 0xff));
    ensure!(word(&image, image.len() - 4) == zlib(&image[..image.len() - 4]));
    Ok(())
}

fn expressions() -> Result<()> {
    let board = "extends = 'microbit-v1'\n\
        partition.app = { origin = 'start of FLASH', length = '4K' }\n\
        image = { partition = 'app', length = '4K' }\n\
        rule.header = { section = '.header', position = 'after-vectors' }\n\
        symbols.footer = 'end of app - 4'\n\
        [stamp]\n\
        length = { kind = 'length', at = 'header + 4', from = 'variable', to = 'variable + 7' }\n\
        text = { kind = 'crc32', at = 'footer - 4', from = 'variable + 2', to = 'variable + 6' }\n\
        all = { kind = 'crc32', at = 'footer', from = 'start of app + 8' }";
    let image = image(board, 0xff)?;
    ensure!(word(&image, 49 * 4) == 7 && word(&image, 4088) == zlib(b"itia"));
    ensure!(word(&image, 4092) == zlib(&image[8..4092]));
    Ok(())
}

fn padded() -> Result<()> {
    let image =
        image("extends = 'microbit-v1'\nimage = { length = '4K', fill = 0xee }\nstamp.crc.kind = 'crc32'", 0xee)?;
    ensure!(image.len() == 4096 && image[2048..4092].iter().all(|&byte| byte == 0xee));
    ensure!(word(&image, 4092) == zlib(&image[..4092]));
    Ok(())
}

fn boot_roms() -> Result<()> {
    let pico = image("extends = 'pico'", 0xff)?;
    ensure!(pico.starts_with(b"second stage") && word(&pico, 252) == mpeg_2(pico[..252].iter().copied()));
    ensure!(word(&pico, 256) >> 20 == 0x200, "the vector table does not follow the second stage");
    let lpc = image("extends = 'LPC802M001JDH16'", 0xff)?;
    ensure!(word(&lpc, 28) != 0 && (0..8).fold(0u32, |sum, index| sum.wrapping_add(word(&lpc, 4 * index))) == 0);
    Ok(())
}

/// The header's macros, under an optimiser that folds every constant that it can.
fn read_from_c() -> Result<()> {
    let (folder, arch) = (Folder::new()?, Arch::Thumbv7m);
    let stamps = "length = { kind = 'length', from = 0, to = 100, at = 'LENGTH' }\n\
        hash = { kind = 'sha256', from = 32, to = 44, at = 'HASH' }";
    folder.write("board.toml", format!("extends = 'qemu-mps2-an385'\n[stamp]\n{stamps}"))?;
    // Those three vectors are reserved, and so are zeros.
    let last = word(&Sha256::digest([0; 12]), 28);
    let program = format!(
        r#"#include "firmld.h"
        FIRMLD_STAMP(LENGTH);
        FIRMLD_SHA256_STAMP(HASH);
        int main(void) {{
            int is_right = FIRMLD_READ_STAMP(LENGTH, 0) == 100 && FIRMLD_READ_STAMP(HASH, 7) == {last}u;
            __asm__ volatile("mov r1, %0; movs r0, #0x18; bkpt 0xab" : : "r"(is_right ? 0x20026 : 0) : "r0", "r1");
            return 0;
        }}"#
    );
    folder.write("main.c", program)?;
    for language in ["-xc", "-xc++"] {
        let mut compiler = arch.compiler("gcc");
        compiler.arg("-I").arg(firmld_tests::root().join("../boards/device"));
        folder.tool(compiler.args(["-O2", "-Wall", "-Werror", "-c", language, "main.c"]))?.silent_success()?;
        folder.run(Dialect::Gnu.firmld(arch).args(["--board=board.toml", "main.o", "-oout.elf"]))?.silent_success()?;
        arch.board().boot(&folder.join("out.elf"))?;
    }
    Ok(())
}
