//! An output is replaced whole or not at all, and nothing else is left behind.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use firmld_tests::folder::Folder;
use firmld_tests::linker::firmld;

use crate::{assembled, link, refused};

/// A folder with a large object, and an output of an earlier link.
fn with_old_output() -> Result<Folder> {
    let folder = assembled(".global _start; _start: .fill 100000, 1, 7")?;
    folder.write("out.elf", "the old image")?;
    Ok(folder)
}

/// The regular files in a folder.
fn snapshot(folder: &Folder) -> Result<BTreeMap<std::ffi::OsString, Vec<u8>>> {
    let entries = fs::read_dir(folder.path())?.collect::<Result<Vec<_>, _>>()?;
    let files = entries.iter().filter(|entry| entry.path().is_file());
    files.map(|entry| Ok((entry.file_name(), fs::read(entry.path())?))).collect()
}

#[test]
fn a_file_size_limit_is_an_error() -> Result<()> {
    let folder = with_old_output()?;
    let before = snapshot(&folder)?;
    let script = "ulimit -f 16 && exec \"$0\" a.o -o out.elf";
    refused(
        folder.run(Command::new("sh").args(["-c", script]).arg(firmld()))?,
        &["cannot write out.elf", "too large"],
    )?;
    ensure!(snapshot(&folder)? == before);
    Ok(())
}

#[test]
fn an_output_that_cannot_be_written_changes_nothing() -> Result<()> {
    let folder = with_old_output()?;
    folder.write("link.ld", "OUTPUT(a.o)")?;
    fs::create_dir(folder.join("folder"))?;
    std::os::unix::fs::symlink("a.o", folder.join("alias.o"))?;
    let before = snapshot(&folder)?;
    for (arguments, phrase) in [
        ("a.o -o /dev/full", "cannot write /dev/full: No space"),
        ("a.o -o out.elf -Map=/dev/full", "cannot write /dev/full: No space"),
        ("a.o -o missing/out.elf", "cannot write missing/out.elf: No such file"),
        ("a.o -o a.s/out.elf", "cannot write a.s/out.elf: Not a directory"),
        ("a.o -o folder", "cannot write folder: Is a directory"),
        ("a.o -o folder/../a.o", "it is also the input a.o"),
        ("alias.o -o a.o", "it is also the input alias.o"),
        ("-r a.o -o a.o", "it is also the input a.o"),
        ("a.o link.ld", "it is also the input a.o"),
        ("a.o link.ld -o out.elf -Map=link.ld", "it is also the input link.ld"),
        ("a.o -o /dev/null --reproduce=a.o", "it is also the input a.o"),
    ] {
        refused(link(&folder, arguments)?, &[phrase])?;
        ensure!(snapshot(&folder)? == before, "{arguments}");
    }
    Ok(())
}

#[test]
fn a_kill_leaves_the_old_output_and_no_draft() -> Result<()> {
    let folder = with_old_output()?;
    folder.tool(Command::new("mkfifo").args(["map", "rule"]))?;
    let before = snapshot(&folder)?;
    // The map comes after the image's bytes. The linker then waits for a reader of the rule, for ever.
    let arguments = ["a.o", "-o", "out.elf", "-Map=map", "--dependency-file=rule"];
    let mut linker = Command::new(firmld()).args(arguments).current_dir(folder.path()).spawn()?;
    let map = folder.run(Command::new("cat").arg("map"));
    linker.kill()?;
    ensure!(linker.wait()?.code().is_none() && map?.text().contains("_start"));
    ensure!(snapshot(&folder)? == before);
    Ok(())
}

#[test]
fn a_symbolic_link_is_written_through() -> Result<()> {
    let folder = with_old_output()?;
    link(&folder, "a.o -o plain.elf")?.success()?;
    fs::create_dir(folder.join("links"))?;
    for (name, target) in [("links/old", "../out.elf"), ("links/new", "../new.elf"), ("loop", "loop")] {
        std::os::unix::fs::symlink(target, folder.join(name))?;
    }
    for (name, target) in [("links/old", "out.elf"), ("links/new", "new.elf")] {
        link(&folder, &format!("a.o -o {name}"))?.success()?;
        ensure!(folder.join(name).is_symlink() && folder.read(target)? == folder.read("plain.elf")?, "{name}");
    }
    refused(link(&folder, "a.o -o loop")?, &["cannot write loop"]).map(drop)
}

#[test]
fn a_link_to_a_redirected_stream_adds_to_it() -> Result<()> {
    let folder = with_old_output()?;
    // A link of the test's own stands in for /dev/stdout, which a fault here would replace.
    std::os::unix::fs::symlink("/proc/self/fd/1", folder.join("stdout"))?;
    let script = "{ echo earlier; \"$0\" a.o -o out.elf -Map=stdout; } > log";
    folder.run(Command::new("sh").args(["-c", script]).arg(firmld()))?.success()?;
    let log = String::from_utf8(folder.read("log")?)?;
    ensure!(folder.join("stdout").is_symlink() && log.starts_with("earlier\n") && log.contains("_start"), "{log}");
    Ok(())
}

#[test]
fn links_in_a_small_address_space() -> Result<()> {
    let folder = with_old_output()?;
    for (limit, threads) in [("-v", 1), ("-v", 8), ("-d", 1)] {
        let script = format!("ulimit {limit} 100000 && exec \"$0\" a.o -o out.elf --threads={threads}");
        folder.run(Command::new("sh").args(["-c", &script]).arg(firmld()))?.success()?;
    }
    Ok(())
}

#[test]
fn closed_and_broken_streams_change_no_output() -> Result<()> {
    let folder = with_old_output()?;
    let arguments = "a.o --print-memory-usage --cref -t -e missing";
    link(&folder, &format!("{arguments} -o plain.elf"))?.success()?;
    let script = format!("exec \"$0\" {arguments} -o out.elf <&- >&- 2>&-");
    folder.run(Command::new("sh").args(["-c", &script]).arg(firmld()))?.success()?;
    ensure!(folder.read("out.elf")? == folder.read("plain.elf")?);

    let (reader, writer) = std::io::pipe()?;
    drop(reader);
    let mut traced = Command::new(firmld());
    ensure!(traced.args(["a.o", "-t", "-o", "out.elf"]).current_dir(folder.path()).stdout(writer).status()?.success());
    Ok(())
}
