//! Build systems accept firmld, switched as `docs/switching.md` says.

use std::process::Command;

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::linker::{firmld, gcc_dir};
use firmld_tests::trial;
use libtest_mimic::Trial;

use crate::Project;

const MAIN: (&str, &str) = ("main.c", "void _start(void) {}");

fn is_by_firmld(project: &Project, image: &str) -> Result<()> {
    ensure!(project.tool("readelf", &format!("-p .comment {image}"))?.text().contains("Linker: firmld"));
    Ok(())
}

/// As in the projects that STM32CubeMX generates, the toolchain file sets the link flags outright.
fn cmake() -> Result<()> {
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(outer NONE)\nproject(app C)\nproject(again C)\n\
                 add_executable(app main.c)";
    let toolchain = "set(CMAKE_SYSTEM_NAME Generic)\nset(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)\n\
                     set(CMAKE_C_FLAGS \"-mthumb -mcpu=cortex-m3\")\nset(CMAKE_EXE_LINKER_FLAGS \"-nostdlib -e _start\")";
    let project = Project::new(Arch::Thumbv7m, &[MAIN, ("CMakeLists.txt", lists), ("arm.cmake", toolchain)])?;
    let folder = gcc_dir(&project.folder)?;
    for (build, compiler) in
        [("gcc", "arm-none-eabi-gcc"), ("clang", "clang-19 -DCMAKE_C_COMPILER_TARGET=arm-none-eabi")]
    {
        let module = format!("-DCMAKE_PROJECT_INCLUDE={folder}firmld.cmake");
        let configure = format!("-B {build} --toolchain arm.cmake {module} -DCMAKE_C_COMPILER={compiler}");
        project.run(Command::new("cmake"), &configure)?.success()?;
        project.run(Command::new("cmake"), &format!("--build {build}"))?.success()?;
        is_by_firmld(&project, &format!("{build}/app"))?;
    }
    // Without firmld in the folder, gcc would call GNU ld and say nothing.
    std::fs::remove_file(format!("{folder}ld"))?;
    let outcome = project.run(Command::new("cmake"), "--build gcc --clean-first")?;
    ensure!(outcome.success().is_err_and(|error| format!("{error:#}").contains("--firmld")), "GNU ld took over");
    Ok(())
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
