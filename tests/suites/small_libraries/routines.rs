//! Compact memory routines replace the toolchain's, and no others.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::trial;
use libtest_mimic::Trial;

use crate::{Project, size_of};

const SAVING: &str = "compact memory routines";
/// Larger than any compact routine, and smaller than any that is worth replacing.
const COMPACT: u64 = 64;

/// A program's own `memcpy`, large enough to tempt, and a `main` that fails unless `__aeabi_memcpy` leads to it.
const OWN_COPY: &str = r#"
extern volatile int calls;
void *NAME(void *to, const void *from, __SIZE_TYPE__ count) {
    __asm__(".rept 100; nop; .endr");
    while (count--) ((volatile char *)to)[count] = ((const char *)from)[count];
    calls++;
    return to;
}"#;
const COUNTS_CALLS: &str = "
volatile int calls;
void __aeabi_memcpy(void *, const void *, __SIZE_TYPE__);
int main(void) { char to[4]; __aeabi_memcpy(to, \"abc\", 4); return calls != 1; }";

#[derive(Clone, Copy, Debug)]
enum Library {
    Newlib,
    Picolibc,
    CompilerBuiltins,
}

pub fn trials() -> Vec<Trial> {
    let libraries = [
        (Arch::Thumbv6m, Library::Newlib),
        (Arch::Thumbv7m, Library::Newlib),
        (Arch::Thumbv7m, Library::Picolibc),
        (Arch::Rv32, Library::Picolibc),
        (Arch::Rv64, Library::Picolibc),
        (Arch::Thumbv6m, Library::CompilerBuiltins),
        (Arch::Thumbv7emHf, Library::CompilerBuiltins),
        (Arch::Rv32, Library::CompilerBuiltins),
    ];
    let replaced = libraries
        .map(|(arch, library)| trial(format!("routines of {library:?} on {arch:?}"), move || replaces(arch, library)));
    let others = [
        trial("routines of the program stay", own_routines_stay),
        trial("routines in RAM stay there", routines_in_ram_stay_there),
        trial("routines that are small or kept stay", small_and_kept_routines_stay),
    ];
    replaced.into_iter().chain(others).collect()
}

fn path_of(project: &Project, library: Library) -> Result<String> {
    let (folder, arch) = (&project.folder, project.arch);
    match library {
        Library::Newlib => project.library("libc_nano.a"),
        Library::Picolibc => {
            let variant = folder.tool(arch.compiler("gcc").arg("-print-multi-directory"))?.text();
            let triple = if arch.is_arm() { "arm-none-eabi" } else { "riscv64-unknown-elf" };
            Ok(format!("/usr/lib/picolibc/{triple}/lib/release/{}/libc.a", variant.trim()))
        }
        Library::CompilerBuiltins => {
            let arguments = ["--print", "target-libdir", "--target", arch.rust_target()];
            let libraries = folder.tool(Command::new("rustc").args(arguments))?.text();
            let found = glob::glob(&format!("{}/libcompiler_builtins-*.rlib", libraries.trim()))?.next();
            Ok(found.context("compiler_builtins is missing")??.display().to_string())
        }
    }
}

fn replaces(arch: Arch, library: Library) -> Result<()> {
    let project = Project::new(arch, "")?;
    project.compile("memory", include_str!("memory.c"), "")?;
    let inputs = format!("memory.o {} --no-enum-size-warning", path_of(&project, library)?);
    let before = project.run("before.elf", &format!("{inputs} --size-without=compact-routines"))?;
    ensure!(!project.reports(SAVING)?);
    let after = project.run("after.elf", &inputs)?;
    ensure!(project.reports(SAVING)? && project.reports("calls main")?);
    ensure!(after.flash_bytes() + 250 < before.flash_bytes(), "{} of {}", after.flash_bytes(), before.flash_bytes());
    let is_standard = |name: &str| name.starts_with("mem") || name.starts_with("__aeabi_mem");
    for symbol in before.symbols.iter().filter(|symbol| symbol.is_function && is_standard(&symbol.name)) {
        ensure!(size_of(&after, &symbol.name).is_some_and(|size| size < COMPACT), "{} is lost or large", symbol.name);
    }
    let entries = ["memcpy", "memmove", "memset"].map(|name| after.symbol(name).map(|address| (address & !1) + 4));
    project.backtraces("after.elf", entries.into_iter().collect::<Result<Vec<_>>>()?.into_iter()).map(drop)
}

fn own_routines_stay() -> Result<()> {
    let project = Project::new(Arch::Thumbv7m, "")?;
    let newlib = path_of(&project, Library::Newlib)?;
    project.compile("main", COUNTS_CALLS, "")?;
    project.compile("lib_a-memcpy", OWN_COPY, "-DNAME=memcpy")?;
    project.compile("wrapper", OWN_COPY, "-DNAME=__wrap_memcpy")?;
    project.folder.tool(project.arch.tool("ar").args(["rcs", "libc.a", "lib_a-memcpy.o"]))?;
    for own in ["lib_a-memcpy.o", "libc.a", "wrapper.o --wrap=memcpy"] {
        let image = project.run("out.elf", &format!("main.o {own} {newlib}"))?;
        ensure!(size_of(&image, "memset").is_some_and(|size| size < COMPACT), "{own}");
    }
    project.compile("real", "void __real_memcpy(void), (*real)(void) = __real_memcpy;", "")?;
    let image = project.run("out.elf", &format!("main.o wrapper.o real.o -u real --wrap=memcpy {newlib}"))?;
    ensure!(size_of(&image, "memcpy") > Some(COMPACT));
    Ok(())
}

fn routines_in_ram_stay_there() -> Result<()> {
    let arch = Arch::Thumbv7m;
    let (_, ram) = arch.flash_and_ram();
    let project = Project::new(arch, "*:*memmove*(.text*)")?;
    project.compile("memory", include_str!("memory.c"), "")?;
    let image = project.run("out.elf", &format!("memory.o {}", path_of(&project, Library::Newlib)?))?;
    ensure!(image.symbol("memmove")? >= ram.into() && image.symbol("memcpy")? < ram.into());
    ensure!(size_of(&image, "memmove") < Some(COMPACT) && size_of(&image, "memcpy") < Some(COMPACT));

    // Here the entry points lie in flash, and lead to the code in RAM.
    let project = Project::new(arch, "*(.text.*3mem7memmove*)")?;
    project.compile("memory", include_str!("memory.c"), "")?;
    let image = project.run(
        "out.elf",
        &format!("memory.o {} --no-enum-size-warning", path_of(&project, Library::CompilerBuiltins)?),
    )?;
    ensure!(image.symbols.iter().any(|symbol| symbol.name.contains("3mem7memmove") && symbol.value >= ram.into()));
    ensure!(project.reports(SAVING)?);
    Ok(())
}

fn small_and_kept_routines_stay() -> Result<()> {
    let project = Project::new(Arch::Rv32, "")?;
    project.compile("memory", include_str!("memory.c"), "")?;
    project.run("out.elf", &format!("memory.o {}", path_of(&project, Library::Picolibc)?.replace("release/", "")))?;
    ensure!(!project.reports(SAVING)?);

    let project = Project::new(Arch::Thumbv7m, "KEEP(*:*memmove*(.text*))")?;
    project.compile("memory", include_str!("memory.c"), "")?;
    let image = project.run("out.elf", &format!("memory.o {}", path_of(&project, Library::Newlib)?))?;
    ensure!(size_of(&image, "memmove") > Some(COMPACT) && size_of(&image, "memset") < Some(COMPACT));
    Ok(())
}
