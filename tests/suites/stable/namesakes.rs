//! Hundreds of sections that share a name, or their contents.

use anyhow::Result;
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::linker::Dialect;

const COUNT: usize = 600;

/// Links constants with these labels and texts in this order, and returns the bytes that they make.
fn link(folder: &Folder, label: &str, texts: &[String], options: &[&str]) -> Result<Vec<u8>> {
    let constant = |(number, text)| {
        format!(".section .rodata.{number},\"a\"; {label}{number}: .ascii \"{text}\"; .size {label}{number}, 12\n")
    };
    // What is first in its rule may have to stay first, so that is none of them.
    let start = ".text; .globl _start; _start: nop; .section .rodata; first: .byte 1\n";
    folder.write("a.s", start.to_owned() + &texts.iter().enumerate().map(constant).collect::<String>())?;
    folder.write("link.ld", "ENTRY(_start) SECTIONS { .text 0 : { *(.text) } .rodata : { *(.rodata .rodata.*) } }")?;
    folder.tool(Arch::Thumbv7m.compiler("gcc").args(["-c", "a.s"]))?;
    folder.run(Dialect::Gnu.firmld(Arch::Thumbv7m).args(["-Tlink.ld", "a.o"]).args(options))?.silent_success()?;
    Ok(Image::read(&folder.join("a.out"))?.section(".rodata")?.bytes[1..].to_vec())
}

/// The numbers in the names pass to other constants in every edit, as they do in gcc's `__func__.N`.
#[test]
fn each_of_many_namesakes_keeps_its_place() -> Result<()> {
    for label in ["__func__.", ".Lanon."] {
        for kinds in [COUNT, 3] {
            let folder = Folder::new()?;
            let mut texts: Vec<_> = (0..COUNT).map(|number| format!("function{:04}", number % kinds)).collect();
            let before = link(&folder, label, &texts, &[])?;
            texts.reverse();
            texts.insert(7, "the new one.".into());
            let after = link(&folder, label, &texts, &["--stable-from=a.out"])?;
            assert!(after == [&before[..], b"the new one."].concat(), "{label} with {kinds} kinds of contents");
        }
    }
    Ok(())
}

#[test]
fn a_namesake_that_has_changed_keeps_its_place() -> Result<()> {
    let folder = Folder::new()?;
    let mut texts: Vec<_> = (0..COUNT).map(|number| format!("function{number:04}")).collect();
    link(&folder, "__func__.", &texts, &[])?;
    texts[300] = "Function0300".into();
    let expected = texts.concat();
    texts.rotate_left(100);
    assert!(link(&folder, "__func__.", &texts, &["--stable-from=a.out"])? == expected.as_bytes());
    Ok(())
}
