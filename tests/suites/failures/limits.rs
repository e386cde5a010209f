//! Input beyond the limits in `docs/errors.md` is refused.

use anyhow::Result;

use crate::{PROGRAM, assembled, link, refused};

#[test]
fn runaway_scripts_are_refused() -> Result<()> {
    let folder = assembled(PROGRAM)?;
    let nested = |open: &str, middle: &str, close: &str| [&open.repeat(20_000), middle, &close.repeat(20_000)].concat();
    for (script, phrase) in [
        (format!("x = {};", nested("(", "1", ")")), "nested too deeply"),
        (format!("x = {};", nested("-", "1", "")), "nested too deeply"),
        (format!("x = {};", nested("ABSOLUTE(", "1", ")")), "nested too deeply"),
        (format!("x = {};", nested("1 ? 1 : ", "1", "")), "nested too deeply"),
        (format!("x = {};", nested("1 + ", "1", "")), "1000 operators deep"),
        (format!("INPUT({})", nested("AS_NEEDED(", "a.o", ")")), "link.ld:1:"),
        (format!("SECTIONS {{ .x : {{ *({}) }} }}", nested("SORT(", "x", ")")), "link.ld:1:"),
        (format!("SECTIONS {{ {} }}", nested(".x : { ", "", "}")), "link.ld:1:"),
        ("SECTIONS { .x : { BYTE(1) . += 0x40000000; BYTE(1) } }".to_owned(), "GiB"),
    ] {
        folder.write("link.ld", script)?;
        refused(link(&folder, "-T link.ld a.o")?, &[phrase])?;
    }
    Ok(())
}

#[test]
fn cycles_are_refused() -> Result<()> {
    let folder = assembled(PROGRAM)?;
    folder.make_parent("sub/file")?;
    for (argument, text) in [
        ("again", "INCLUDE again"),
        ("again", "INPUT(again)"),
        // Each lap spells the path in a new way.
        ("again", "GROUP(sub/../again)"),
        ("again", "SECTIONS { .x : { INCLUDE inner } }"),
        ("@again", "@again"),
    ] {
        folder.write("again", text)?;
        folder.write("inner", "INCLUDE inner")?;
        refused(link(&folder, &format!("a.o {argument}"))?, &["includes itself"])?;
    }
    Ok(())
}

#[test]
fn files_that_each_name_the_next_twice_are_refused() -> Result<()> {
    let folder = assembled(PROGRAM)?;
    for level in 0..50 {
        let next = level + 1;
        folder.write(&format!("{level}.ld"), format!("INCLUDE {next}.ld INCLUDE {next}.ld"))?;
        folder.write(&format!("{level}.rsp"), format!("@{next}.rsp @{next}.rsp"))?;
    }
    folder.write("50.ld", "")?;
    folder.write("50.rsp", "")?;
    refused(link(&folder, "a.o -T 0.ld")?, &["MiB"])?;
    refused(link(&folder, "a.o @0.rsp")?, &["too many response files"]).map(drop)
}

#[test]
#[cfg(unix)]
fn a_stream_without_end_is_refused() -> Result<()> {
    let folder = firmld_tests::folder::Folder::new()?;
    refused(link(&folder, "/dev/zero")?, &["longer than 64 MiB"])?;
    // What follows the limit must not pass for the whole.
    let piped = r#"head -c 70000000 /dev/zero | "$0" -m armelf -b binary /dev/stdin"#;
    let mut shell = std::process::Command::new("sh");
    refused(folder.run(shell.args(["-c", piped]).arg(firmld_tests::linker::firmld()))?, &["longer than 64 MiB"])?;
    refused(link(&folder, "@/dev/zero")?, &["longer than 64 MiB"]).map(drop)
}

#[test]
fn a_huge_compressed_section_is_refused_unread() -> Result<()> {
    let folder = assembled(".section .zdebug_info; .ascii \"ZLIB\"; .byte 0, 0, 0, 0, 0x40, 0, 0, 1")?;
    refused(link(&folder, "a.o")?, &["a.o is damaged", "past 1 GiB"]).map(drop)
}
