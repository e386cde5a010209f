//! The Windows archive, under Wine. Its images and reports must be those of the native build.

use std::fs;
use std::process::Command;
use std::thread;

use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::process::Outcome;
use firmld_tests::workload;

use crate::{MAIN, distributed, is_by_firmld};

const NATIVE: &str = env!("CARGO_BIN_EXE_firmld");
const FIRMLD: &str = "Program Files/bin/firmld.exe";

/// Rust's standard library imports this from Windows 10, and Wine 8.0 lacks it.
const RANDOM_BYTES: &str = "#include <windows.h>\n#include <ntsecapi.h>
    __declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T count) { return RtlGenRandom(bytes, count); }";

struct Wine(Folder);

impl Wine {
    fn install() -> Self {
        let (wine, archive) = (Self(Folder::new().unwrap()), distributed("x86_64-pc-windows-gnu.zip"));
        let folder = &wine.0;
        folder.tool(Command::new("python3").args(["-m", "zipfile", "-e"]).arg(&archive).arg(".")).unwrap();
        fs::rename(folder.path().join(archive.file_stem().unwrap()), folder.join("Program Files")).unwrap();
        wine.run("wineboot", &["--init"]).success().unwrap();
        folder.write("random.c", RANDOM_BYTES).unwrap();
        let library = "wine/drive_c/windows/system32/bcryptprimitives.dll";
        if !folder.join(library).exists() {
            folder.tool(Command::new("x86_64-w64-mingw32-gcc").args(["-shared", "random.c", "-o", library])).unwrap();
        }
        wine
    }

    fn run(&self, program: &str, arguments: &[&str]) -> Outcome {
        let mut wine = Command::new("wine");
        wine.env("WINEPREFIX", self.0.join("wine")).env("WINEDEBUG", "-all").env("LC_ALL", "C.UTF-8");
        self.0.run(wine.arg(program).args(arguments)).unwrap()
    }

    fn output(&self, program: &str, arguments: &[&str]) -> String {
        self.run(program, arguments).success().unwrap().text().trim_end().to_owned()
    }
}

impl Drop for Wine {
    fn drop(&mut self) {
        _ = Command::new("wineserver").arg("-k").env("WINEPREFIX", self.0.join("wine")).status();
    }
}

/// One test, since Wine takes a while to set itself up.
#[test]
fn under_wine() {
    let wine = Wine::install();
    wine.0.write("my sources/main é.c", MAIN).unwrap();
    wine.0
        .tool(Arch::Thumbv7m.compiler("gcc").args(["-g", "-c", "my sources/main é.c", "-o", "my sources/main é.o"]))
        .unwrap();
    links_as_the_native_build_does(&wine);
    takes_spaces_and_backslashes(&wine);
    let shipped = wine.output(FIRMLD, &["--gcc-dir"]);
    assert!(shipped.ends_with("/Program Files/libexec/firmld/") && !shipped.contains('\\'), "{shipped}");
    links_in_parallel(&wine);

    // `cargo install` brings no folder, so one is made in the cache.
    fs::remove_dir_all(wine.0.join("Program Files/libexec")).unwrap();
    links_in_parallel(&wine);
    follows_an_upgrade(&wine);
}

fn links_as_the_native_build_does(wine: &Wine) {
    let job = workload::small().into_iter().find(|workload| workload.name == "lua-m3").unwrap().job().unwrap();
    let inputs = format!("@{}", job.arguments().display());
    for size in ["--no-threads", "--optimize-size"] {
        let link = [&inputs, size, "-o", "a.elf", "--report=a.json", "--flat-image=a.hex"];
        let files = || ["a.elf", "a.hex"].map(|name| wine.0.read(name).unwrap());
        wine.0.tool(Command::new(NATIVE).args(link)).unwrap();
        let native = files();
        wine.output(FIRMLD, &link);
        assert!(files() == native, "the images differ with {size}");
    }
    for command in [
        "report a.json --by source",
        "why luaV_execute a.json",
        "diff a.elf a.json",
        "stack a.json",
        "report a.json --format html",
    ] {
        let words = Vec::from_iter(command.split(' '));
        let native = wine.0.tool(Command::new(NATIVE).args(&words)).unwrap().text();
        assert!(wine.output(FIRMLD, &words) == native.trim_end(), "`{command}` differs");
    }
}

fn takes_spaces_and_backslashes(wine: &Wine) {
    wine.output(FIRMLD, &["ar", "rcs", r"my sources\libmain.a", r"my sources\main é.o"]);
    wine.0
        .write(
            "my sources/link.ld",
            "INCLUDE memory.ld\r\nSECTIONS { .text : { *libmain.a:*(.text .rodata) } > ROM .bss : { *(.bss) } > RAM }\r\n",
        )
        .unwrap();
    wine.0
        .write(
            "my sources/memory.ld",
            "MEMORY { ROM : ORIGIN = 0x8000, LENGTH = 4K RAM : ORIGIN = 512M, LENGTH = 4K }\r\n",
        )
        .unwrap();
    // As gcc writes a response file: backslashes and spaces are escaped.
    wine.0.write("arguments", r"-L .\\my\ sources -T my\ sources\\link.ld -u _start -lmain").unwrap();
    wine.output(
        FIRMLD,
        &["@arguments", "-o", r"my sources\out.elf", r"--report=my sources\out.json", "--dependency-file=out.d"],
    );
    assert!(is_by_firmld(&wine.0, "my sources/out.elf"));
    let sources = wine.output(FIRMLD, &["report", r"my sources\out.json", "--by", "source"]);
    assert!(sources.contains("main é.c"), "{sources}");
    let failed = wine.run(FIRMLD, &[r"my sources\absent.o"]);
    assert!(failed.status.code() == Some(1) && failed.stderr.contains(r"my sources\absent.o"), "{failed}");
}

/// As under `make -j`, each link asks for the folder while others are running its `ld`.
fn links_in_parallel(wine: &Wine) {
    thread::scope(|scope| {
        for index in 0..6 {
            scope.spawn(move || {
                for _ in 0..3 {
                    let ld = wine.output(FIRMLD, &["--gcc-dir"]) + "ld.exe";
                    wine.output(&ld, &["--firmld", r"my sources\main é.o", "-o", &format!("{index}.elf")]);
                    assert!(is_by_firmld(&wine.0, &format!("{index}.elf")));
                }
            });
        }
    });
}

/// A build has kept the folder's path, and does not ask for it again.
fn follows_an_upgrade(wine: &Wine) {
    let folder = wine.output(FIRMLD, &["--gcc-dir"]);
    wine.0
        .write("newer.c", "#include <stdio.h>\nint main(int count, char **words) { printf(\"newer %s\", words[1]); }")
        .unwrap();
    wine.0.tool(Command::new("x86_64-w64-mingw32-gcc").args(["newer.c", "-o", FIRMLD])).unwrap();
    assert_eq!(wine.output(&format!("{folder}ld.exe"), &["--version"]), "newer --version");
    assert_eq!(wine.output(&format!("{folder}ar.exe"), &["--version"]), "newer ar");
}
