//! `--reproduce` and `--replay`.

use std::process::Command;

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::linker::firmld;
use firmld_tests::process::Outcome;

use crate::{compiled, link, refused};

/// Links from a subfolder, with files that are found in every way there is.
fn pack(extra: &str) -> Result<(Folder, Outcome)> {
    let files = [
        ("a.s", ".global _start; _start: .word thin, searched\n"),
        ("thin.s", ".global thin; thin: .word 2\n"),
        ("searched.s", ".global searched; searched: .word 3\n"),
        ("broken.s", ".word absent\n"),
        ("it's here/memory.x", "MEMORY { ROM : ORIGIN = 0x1000, LENGTH = 1K }"),
    ];
    let folder = compiled(Arch::Thumbv7m, "gcc", &files)?;
    folder.tool(Arch::Thumbv7m.tool("ar").args(["rcsT", "thin.a", "thin.o"]))?;
    folder.tool(Arch::Thumbv7m.tool("ar").args(["rcs", "it's here/libsearched.a", "searched.o"]))?;
    let root = folder.path().display();
    let script = format!(
        "INCLUDE \"{root}/it's here/memory.x\" SEARCH_DIR(\"{root}/it's here\") INPUT(-lsearched)
        SECTIONS {{ .text : {{ ../thin.a:*(.text) *(.text) }} > ROM }}"
    );
    folder.write("build/link.ld", script)?;
    folder.write("build/args", format!("../a.o ../thin.a -T link.ld '--defsym=\"a b\"=1' {extra}"))?;
    let (output, map) = (format!("{root}/out.elf"), format!("-Map={root}/out.map"));
    let arguments = ["-flavor", "gnu", "@args", "-o", &output, &map, "--reproduce=../bug.tar"];
    let outcome = firmld_tests::process::run(Command::new(firmld()).args(arguments).current_dir(folder.join("build")))?;
    Ok((folder, outcome))
}

/// Deletes the originals, and leaves only the pack's contents.
fn unpack(original: Folder) -> Result<Folder> {
    let elsewhere = Folder::new()?;
    elsewhere.write("bug.tar", original.read("bug.tar")?)?;
    drop(original);
    elsewhere.tool(Command::new("tar").args(["xf", "bug.tar", "--strip-components=1"]))?.silent_success()?;
    Ok(elsewhere)
}

fn replay(original: Folder) -> Result<(Folder, Outcome)> {
    let elsewhere = unpack(original)?;
    let outcome = link(&elsewhere, "@response.txt")?;
    Ok((elsewhere, outcome))
}

#[test]
fn a_pack_gives_the_same_image_elsewhere() -> Result<()> {
    let (original, outcome) = pack("")?;
    outcome.silent_success()?;
    let image = original.read("out.elf")?;
    let (elsewhere, outcome) = replay(original)?;
    outcome.silent_success()?;
    ensure!(elsewhere.read("out.elf")? == image && elsewhere.join("out.map").exists());
    Ok(())
}

#[test]
fn a_pack_gives_the_same_failure_elsewhere() -> Result<()> {
    for (extra, phrase) in [("../broken.o", "`absent` is not defined"), ("-lnowhere", "cannot find -lnowhere")] {
        let (original, outcome) = pack(extra)?;
        assert_eq!(refused(outcome, &[phrase])?, refused(replay(original)?.1, &[])?);
    }
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_pack_of_intermediate_code_is_compiled_again() -> Result<()> {
    let files = [("a.c", "int f(int); int _start(void) { return f(2); }"), ("b.c", "int f(int x) { return 2 * x; }")];
    let original = compiled(Arch::Thumbv7m, "gcc -Os -flto", &files)?;
    std::os::unix::fs::symlink(firmld(), original.join("ld"))?;
    let arguments = "-B./ -Os -flto -nostdlib a.o b.o -o out.elf -Wl,--reproduce=bug.tar";
    original.tool(Arch::Thumbv7m.compiler("gcc").args(arguments.split(' ')))?;
    let elsewhere = unpack(original)?;
    let script = ". ./environment.sh && exec \"$0\" @response.txt";
    elsewhere.run(Command::new("sh").args(["-c", script]).arg(firmld()))?.silent_success()?;
    Image::read(&elsewhere.join("out.elf"))?.symbol("_start").map(drop)
}
