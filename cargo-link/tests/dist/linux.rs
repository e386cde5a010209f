//! The wheel and the archive, with no Rust on the path.

use std::process::Command;

use firmld_tests::folder::Folder;

use crate::{MAIN, distributed, is_by_firmld};

/// Runs a shell's line with only the system's programs and those in `bin`, and a cache that cannot be written.
fn shell(folder: &Folder, bin: &str, line: &str) -> String {
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().env("PATH", format!("{}:/usr/bin:/bin", folder.join(bin).display()));
    folder.tool(shell.env("XDG_CACHE_HOME", "/dev/null").args(["-ec", line])).unwrap().text()
}

/// Link-time optimisation shows that the executable can load the compiler's plugin.
fn links_and_reports(folder: &Folder, bin: &str) {
    folder.write("main.c", MAIN).unwrap();
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_executable(app main.c)\n\
                 target_link_options(app PRIVATE -nostdlib LINKER:--report=app.json)";
    folder.write("CMakeLists.txt", lists).unwrap();
    let line = r#"
        cmake -B build -DCMAKE_SYSTEM_NAME=Generic -DCMAKE_C_COMPILER=arm-none-eabi-gcc \
            -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY -DCMAKE_C_FLAGS="-mcpu=cortex-m4 -g -O2 -flto" \
            -DCMAKE_PROJECT_INCLUDE="$(firmld --gcc-dir)firmld.cmake" -DCMAKE_AR="$(firmld --gcc-dir)ar"
        cmake --build build
        "$(firmld --gcc-dir)ar" rcs main.a main.c
        firmld report build/app.json --by source"#;
    let printed = shell(folder, bin, line);
    assert!(is_by_firmld(folder, "build/app") && printed.contains("Flash by function"), "{printed}");
    assert!(printed.lines().any(|line| line.contains("300") && line.ends_with("table")), "{printed}");
}

#[test]
fn the_wheel() {
    let (folder, wheel) = (Folder::new().unwrap(), distributed("py3-none-manylinux_2_17_x86_64.whl"));
    let install = format!("python3 -m venv 'my env' && 'my env/bin/python' -m pip install --no-index {wheel:?}");
    shell(&folder, "", &install);
    links_and_reports(&folder, "my env/bin");

    let symbols = shell(&folder, "", "objdump -T 'my env/bin/firmld' 'my env/bin/cargo-link'");
    let versions = symbols.split("GLIBC_2.").skip(1).map(|rest| rest.split(['.', ')', ' ']).next().unwrap());
    assert!(versions.map(|minor| minor.parse::<u32>().unwrap()).max().unwrap() <= 17);
}

#[test]
fn the_archive() {
    let (folder, archive) = (Folder::new().unwrap(), distributed("x86_64-unknown-linux-gnu.tar.gz"));
    shell(&folder, "", &format!("mkdir moved && tar -xf {archive:?} --strip-components=1 -C moved"));
    links_and_reports(&folder, "moved/bin");
}
