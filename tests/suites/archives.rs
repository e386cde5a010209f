//! `firmld ar`, against GNU ar and under Make and CMake.

use std::process::Command;

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::linker::{Dialect, firmld, gcc_dir};
use firmld_tests::process::{Outcome, words};

const ARCH: Arch = Arch::Thumbv7m;
const LONG: &str = "a member with a long name.o";

fn ar(folder: &Folder, arguments: &str) -> Result<Outcome> {
    folder.run(Command::new(firmld()).arg("ar").args(words(arguments)?))
}

fn gcc(folder: &Folder, arguments: &str) -> Result<Outcome> {
    folder.tool(ARCH.compiler("gcc").args(words(arguments)?))
}

/// Objects with each kind of symbol, two of one name, and a file of odd size that is no object.
fn objects() -> Result<Folder> {
    let folder = Folder::new()?;
    let kinds = "static int own; extern int wanted; int common; __attribute__((weak)) int weak = 1;
        __attribute__((visibility(\"hidden\"))) int hidden(void) { return own++ + wanted; }";
    folder.write("a.c", kinds)?;
    folder.write("sub/a.c", "int second(void) { return 2; }")?;
    folder.write("main.c", "int second(void); int _start(void) { return second(); }")?;
    folder.write("note.txt", "odd")?;
    gcc(&folder, "-c -fcommon a.c main.c")?;
    gcc(&folder, "-c sub/a.c -o sub/a.o")?;
    folder.write(LONG, folder.read("main.o")?)?;
    Ok(folder)
}

fn refused(outcome: Outcome, phrase: &str) -> Result<()> {
    ensure!(outcome.status.code() == Some(1) && outcome.stderr.contains(phrase), "no `{phrase}` in {outcome}");
    Ok(())
}

#[test]
fn each_operation_gives_the_bytes_and_the_listing_of_gnu_ar() -> Result<()> {
    let ours = objects()?;
    ours.write("list", format!("note.txt\r\n\"{LONG}\"\r\n"))?;
    let theirs = ours.duplicate()?;
    for line in [
        "qc lib.a",
        "-rv lib.a note.txt",
        "rcs lib.a a.o sub/a.o @list",
        "tv lib.a",
        "cruv lib.a sub/a.o a.o main.o",
        "qc lib.a a.o @list",
        "t lib.a",
        "pv lib.a note.txt",
        "dvN 2 lib.a a.o",
        "-d -v lib.a note.txt main.o",
        "rcS lib.a main.o",
        "s lib.a",
        "xv lib.a a.o",
    ] {
        let found = ar(&ours, line)?.success()?;
        // GNU ar refuses `u` where there are no dates.
        let deterministic = line.replacen("cru", "cr", 1).replacen(' ', "D ", 1);
        let expected = theirs.tool(ARCH.tool("ar").args(words(&deterministic)?).env("TZ", "UTC"))?;
        assert_eq!(found.text(), expected.text(), "{line}");
        for file in ["lib.a", "a.o"] {
            ensure!(ours.read(file)? == theirs.read(file)?, "{file} differs after `{line}`");
        }
    }
    Ok(())
}

#[test]
fn newlib_is_repacked_as_gnu_ar_does_it_and_both_linkers_read_it() -> Result<()> {
    let folder = Folder::new()?;
    let newlib = gcc(&folder, "-print-file-name=libc.a")?.text();
    let names = ar(&folder, &format!("t '{}'", newlib.trim()))?.success()?.stdout;
    ar(&folder, &format!("x '{}'", newlib.trim()))?.silent_success()?;
    folder.write("names", names)?;
    ar(&folder, "rcs ours.a @names")?.silent_success()?;
    folder.tool(ARCH.tool("ar").args(["rcsD", "theirs.a", "@names"]))?;
    ensure!(folder.read("ours.a")? == folder.read("theirs.a")?);
    for dialect in [Dialect::Gnu, Dialect::Lld] {
        folder.tool(dialect.oracle(ARCH).args(["-e", "strtok_r", "-u", "strtok_r", "ours.a", "-o", "out.elf"]))?;
        ensure!(folder.tool(ARCH.tool("nm").arg("out.elf"))?.text().contains("T strtok_r"));
    }
    Ok(())
}

#[test]
fn gcc_lto_members_are_indexed_and_bitcode_is_refused() -> Result<()> {
    let folder = objects()?;
    gcc(&folder, "-c -flto -fcommon a.c")?;
    gcc(&folder, "-c -flto -ffat-lto-objects sub/a.c -o fat.o")?;
    ar(&folder, "--plugin any.so rcs ours.a a.o fat.o")?.silent_success()?;
    folder.tool(ARCH.tool("gcc-ar").args(["rcsD", "theirs.a", "a.o", "fat.o"]))?;
    ensure!(folder.read("ours.a")? == folder.read("theirs.a")?);
    folder.tool(ARCH.compiler("clang").args(["-c", "-flto", "main.c"]))?;
    refused(ar(&folder, "rcs ours.a main.o")?, "llvm-ar")
}

#[test]
fn a_failure_leaves_the_archive_as_it_was() -> Result<()> {
    let folder = objects()?;
    ar(&folder, "rc lib.a a.o")?.silent_success()?;
    let before = folder.read("lib.a")?;
    folder.write("cut.o", &folder.read("a.o")?[..100])?;
    folder.write("cut.a", &before[..before.len() - 10])?;
    for (line, phrase) in [
        ("r lib.a main.o absent.o", "cannot read absent.o"),
        ("r lib.a main.o cut.o", "cut.o"),
        ("r note.txt a.o", "not an archive"),
        ("t cut.a", "cut.a"),
        ("x lib.a absent.o", "no member absent.o"),
        ("d absent.a a.o", "cannot read absent.a"),
        ("rT lib.a main.o", "thin"),
        ("rd lib.a a.o", "two operations"),
        ("m lib.a a.o", "`m` is not supported"),
        ("rcs", "no archive"),
    ] {
        refused(ar(&folder, line)?, phrase)?;
    }
    ensure!(folder.read("lib.a")? == before && folder.read("note.txt")? == b"odd");
    Ok(())
}

#[test]
fn extraction_stays_in_the_current_folder() -> Result<()> {
    let folder = Folder::new()?;
    folder.make_parent("inner/file")?;
    let extract = |name: &str| {
        // BSD's form puts the name before the contents, so it can be anything.
        let header = format!("{:<48}{:<10}`\n", format!("#1/{}", name.len()), name.len() + 2);
        folder.write("lib.a", format!("!<arch>\n{header}{name}hi"))?;
        firmld_tests::process::run(
            Command::new(firmld()).args(["ar", "x", "../lib.a"]).current_dir(folder.join("inner")),
        )
    };
    for name in ["../outside", "..\\outside", "..", &folder.join("outside").display().to_string()] {
        refused(extract(name)?, "not the name of a file in this folder")?;
    }
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../outside", folder.join("inner/link"))?;
        refused(extract("link")?, "not a plain file")?;
    }
    extract("plain")?.silent_success()?;
    ensure!(folder.read("inner/plain")? == b"hi" && !folder.join("outside").exists());
    Ok(())
}

#[test]
fn make_and_cmake_build_a_library_with_it() -> Result<()> {
    let folder = objects()?;
    let tools = gcc_dir(&folder)?;
    folder.write("second.c", folder.read("sub/a.c")?)?;
    folder.write("Makefile", "lib.a: lib.a(a.o) lib.a(second.o)\n\t$(RANLIB) -D $@\n")?;
    let settings = [format!("AR={tools}ar"), format!("RANLIB={tools}ranlib"), "CC=arm-none-eabi-gcc".to_owned()];
    folder.tool(Command::new("make").args(settings).arg("CFLAGS=-mthumb -mcpu=cortex-m3"))?;
    assert_eq!(ar(&folder, "t lib.a")?.text(), "a.o\nsecond.o\n");

    let project = "cmake_minimum_required(VERSION 3.20)\nproject(parts C)\nadd_library(parts a.c sub/a.c)\n";
    folder.write("CMakeLists.txt", project)?;
    folder.tool(
        Command::new("cmake")
            .args(["-B", "build", "-DCMAKE_SYSTEM_NAME=Generic", "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY"])
            .args(["-DCMAKE_C_COMPILER=arm-none-eabi-gcc", "-DCMAKE_C_FLAGS=-mthumb -mcpu=cortex-m3"])
            .args([format!("-DCMAKE_AR={tools}ar"), format!("-DCMAKE_RANLIB={tools}ranlib")]),
    )?;
    let log = folder.tool(Command::new("cmake").args(["--build", "build", "--verbose"]))?.text();
    ensure!(log.contains(&format!("{tools}ar qc")) && log.contains(&format!("{tools}ranlib")), "{log}");
    for library in ["lib.a", "build/libparts.a"] {
        folder.tool(Dialect::Gnu.oracle(ARCH).args(["main.o", library]))?;
    }
    Ok(())
}
