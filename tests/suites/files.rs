//! Which files a link reads, against both incumbents.

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::image::{Image, require_none};
use firmld_tests::linker::Dialect;
use firmld_tests::process::words;

const ARCH: Arch = Arch::Thumbv7m;

fn assemble(folder: &Folder, name: &str, text: &str) -> Result<()> {
    folder.write("source.s", format!("{text}\n"))?;
    folder.make_parent(name)?;
    folder.tool(ARCH.compiler("gcc").args(["-c", "source.s", "-o", name])).map(drop)
}

/// Links in each dialect, and returns the images once they agree with the incumbents'.
fn link(folder: &Folder, arguments: &str) -> Result<[Image; 2]> {
    let arguments = words(arguments)?;
    let [gnu, lld] = [Dialect::Gnu, Dialect::Lld].map(|dialect| {
        folder.tool(dialect.firmld(ARCH).args(&arguments).args(["-o", "ours.elf"]))?;
        folder.tool(dialect.oracle(ARCH).args(&arguments).args(["-o", "theirs.elf"]))?;
        let ours = Image::read(&folder.join("ours.elf"))?;
        require_none(&ours.differences(&Image::read(&folder.join("theirs.elf"))?, &[])).map(|()| ours)
    });
    Ok([gnu?, lld?])
}

#[test]
fn a_member_belongs_to_the_name_under_which_its_archive_was_searched() -> Result<()> {
    let folder = Folder::new()?;
    assemble(&folder, "first.o", ".global early; early: .word 1")?;
    // It makes the archive large enough to be mapped.
    assemble(&folder, "second.o", ".global late; late: .word 2; .space 0x10000")?;
    assemble(&folder, "a.o", ".global _start; _start: .word early")?;
    assemble(&folder, "b.o", ".word late")?;
    folder.tool(ARCH.tool("ar").args(["rcs", "libg.a", "first.o", "second.o"]))?;
    std::fs::hard_link(folder.join("libg.a"), folder.join("libc.a"))?;
    let script = "SECTIONS { .g 0x1000 : { *libg.a:*(.text) } .c 0x20000 : { *libc.a:*(.text) } .text : { *(.text) } }";
    folder.write("link.ld", script)?;
    let [gnu, lld] = link(&folder, "-T link.ld -L. a.o -lg b.o -lc")?;
    ensure!([gnu.symbol("early")?, gnu.symbol("late")?, lld.symbol("late")?] == [0x1000, 0x20000, 0x1004]);
    Ok(())
}

#[test]
fn each_file_comes_from_the_first_of_many_folders_that_has_it() -> Result<()> {
    let folder = Folder::new()?;
    assemble(&folder, "a.o", ".global _start; _start: .word 1")?;
    let mut arguments = "a.o -L missing -L a.o".to_owned();
    let mut script = "SECTIONS { .text 0x1000 : { *(.text) } }\n".to_owned();
    for number in 0..40 {
        for holder in [number, number + 1] {
            folder.write(&format!("in {holder}/{number}.ld"), format!("from_{number} = {holder};"))?;
        }
        arguments += &format!(" -L 'in {number}'");
        script += &format!("INCLUDE \"{number}.ld\"\n");
    }
    folder.write("link.ld", script)?;
    for image in link(&folder, &format!("{arguments} -T link.ld"))? {
        for number in 0..40 {
            ensure!(image.symbol(&format!("from_{number}"))? == number);
        }
    }
    Ok(())
}
