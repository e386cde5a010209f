//! JSON, colour and text that is unfit for a terminal.

use std::process::Command;

use anyhow::{Result, ensure};
use firmld_tests::linker::firmld;
use serde_json::json;

use crate::{PROGRAM, assembled, link, records, refused};

#[test]
fn json_has_locations_and_the_rendered_text() -> Result<()> {
    let folder = assembled(PROGRAM)?;
    folder.write("link.ld", "SECTIONS {\r\n  /* é */ .text : { *(.text) } > ROM\r\n}")?;
    let text = refused(link(&folder, "-T link.ld a.o")?, &["link.ld:2:34"])?;
    let expected = json!({
        "level": "error", "code": "unknown-region", "message": "there is no region `ROM`",
        "locations": [{"file": "link.ld", "line": 2, "column": 34, "label": ""}],
        "notes": ["no MEMORY command was read"], "help": null, "missing": null, "rendered": text.trim_end(),
    });
    assert_eq!(records(&refused(link(&folder, "-T link.ld a.o --error-format=json")?, &[])?)?, [expected]);
    Ok(())
}

#[test]
fn json_covers_warnings_and_the_command_line() -> Result<()> {
    let folder = assembled(".global _start; _start: .word absent")?;
    let warned = link(&folder, "a.o --warn-unresolved-symbols --error-format json")?.success()?;
    assert_eq!(records(&warned.stderr)?[0]["level"], "warning");
    let said = refused(link(&folder, "a.o --no-such-option --error-format json")?, &[])?;
    assert_eq!(records(&said)?[0]["code"], "command-line");
    Ok(())
}

#[test]
fn a_region_without_bounds_is_not_blamed_on_the_program() -> Result<()> {
    let folder = assembled(PROGRAM)?;
    folder.write("link.ld", "MEMORY { ROM : ORIGIN = 0, LENGTH = size } SECTIONS { .text : { *(.text) } > ROM }")?;
    let said = refused(link(&folder, "-T link.ld a.o")?, &["`size` is not defined"])?;
    ensure!(!said.contains("too small"), "{said}");
    Ok(())
}

#[test]
fn colour_is_for_terminals_or_on_request() -> Result<()> {
    let folder = assembled(".word absent")?;
    for (variable, flag, expected) in [
        ("UNRELATED", "--color-diagnostics=auto", false),
        ("CLICOLOR_FORCE", "--color-diagnostics=auto", true),
        ("CLICOLOR_FORCE", "--no-color-diagnostics", false),
        ("NO_COLOR", "--color-diagnostics", true),
    ] {
        let outcome = folder.run(Command::new(firmld()).env_clear().env(variable, "1").args(["a.o", flag]))?;
        assert_eq!(outcome.stderr.contains('\x1b'), expected, "{variable} {flag}");
    }
    Ok(())
}

#[test]
fn control_characters_are_escaped() -> Result<()> {
    const NAME: &str = "a\x1b[2J\x07\u{9b}\u{202e}z";
    let folder = assembled(&format!(".section \"s{NAME}\", \"a\"; .word \"{NAME}\""))?;
    folder.write("link.ld", format!("ASSERT(0, \"{NAME}\") SECTIONS {{ .x : {{ }} > \"{NAME}\" }}"))?;
    for arguments in [&format!("a.o -y {NAME}"), "a.o -T link.ld", &format!("--{NAME}"), &format!("-L {NAME} -lx")] {
        for format in ["human", "json"] {
            let outcome = link(&folder, &format!("{arguments} --error-format={format}"))?;
            let said = outcome.text() + &refused(outcome, &["1b", "9b", "202e"])?;
            ensure!(!said.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']), "{said:?}");
        }
    }
    Ok(())
}

#[test]
fn long_lines_and_names_give_short_messages() -> Result<()> {
    let folder = assembled(&format!(".word {}", "n".repeat(100_000)))?;
    let padding = "é".repeat(50_000);
    folder.write("link.ld", format!("/*{padding}*/ SECTIONS {{ .x : {{ LONG(0) }} > ROM }} /*{padding}*/"))?;
    let said = refused(
        link(&folder, "-T link.ld a.o --unresolved-symbols=ignore-all")?,
        &["link.ld:1:50036", "> ROM }", " ^^^\n"],
    )?;
    ensure!(said.len() < 600, "{said}");
    let said = refused(link(&folder, "a.o")?, &["nnn...nnn", "is not defined"])?;
    ensure!(said.len() < 1500, "{said}");
    Ok(())
}
