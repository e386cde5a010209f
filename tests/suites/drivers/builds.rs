//! Build systems accept firmld, switched as `docs/switching.md` says.

use std::process::Command;

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::linker::firmld;
use firmld_tests::trial;
use libtest_mimic::Trial;

use crate::Project;

const MAIN: (&str, &str) = ("main.c", "void _start(void) {}");

fn is_by_firmld(project: &Project, image: &str) -> Result<()> {
    ensure!(project.tool("readelf", &format!("-p .comment {image}"))?.text().contains("Linker: firmld"));
    Ok(())
}

fn cmake() -> Result<()> {
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_executable(app main.c)";
    let project = Project::new(Arch::Thumbv7m, &[MAIN, ("CMakeLists.txt", lists)])?;
    let configure = format!(
        "-B build -DCMAKE_SYSTEM_NAME=Generic -DCMAKE_C_COMPILER=arm-none-eabi-gcc \
         '-DCMAKE_C_FLAGS=-mthumb -mcpu=cortex-m3 -nostdlib -e _start' -DCMAKE_EXE_LINKER_FLAGS={}",
        project.switch()?
    );
    project.run(Command::new("cmake"), &configure)?.success()?;
    project.run(Command::new("cmake"), "--build build")?.success()?;
    is_by_firmld(&project, "build/app")
}

fn meson() -> Result<()> {
    let cross = "[binaries]\nc = ['arm-none-eabi-gcc', '-mthumb', '-mcpu=cortex-m3', '-nostdlib']\n\
                 [host_machine]\nsystem = 'none'\ncpu_family = 'arm'\ncpu = 'cortex-m3'\nendian = 'little'\n";
    let build = "project('app', 'c')\nexecutable('app', 'main.c')";
    let project = Project::new(Arch::Thumbv7m, &[MAIN, ("meson.build", build), ("cross.ini", cross)])?;
    let setup = format!("setup build --cross-file cross.ini -Dc_link_args={}", project.switch()?);
    project.run(Command::new("meson"), &setup)?.success()?;
    project.run(Command::new("ninja"), "-C build")?.success()?;
    is_by_firmld(&project, "build/app")
}

fn gcc_told_to_use_bfd() -> Result<()> {
    let project = Project::new(Arch::Thumbv7m, &[MAIN])?;
    project.gcc(&format!("-nostdlib -fuse-ld=bfd {} main.c", project.switch()?))?.success()?;
    is_by_firmld(&project, "a.out")
}

fn clang() -> Result<()> {
    let project = Project::new(Arch::Thumbv7m, &[MAIN])?;
    let link = format!("-nostdlib -fno-unwind-tables --ld-path={} main.c", firmld().display());
    project.run(project.arch.compiler("clang"), &link)?.success()?;
    is_by_firmld(&project, "a.out")
}

pub fn trials() -> Vec<Trial> {
    vec![
        trial("switch/cmake", cmake),
        trial("switch/meson", meson),
        trial("switch/bfd", gcc_told_to_use_bfd),
        trial("switch/clang", clang),
    ]
}
