//! Unused functions leave the sections that they share, unless something could still reach them.

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::image::Image;
use firmld_tests::trial;
use libtest_mimic::Trial;

use crate::{Project, size_of};

const SAVING: &str = "dead functions";
const MAIN: &str = "
int depth(void), calls_near(int), with_literals(int);
extern int (*volatile pointer)(int);
void abort(void) { for (;;) {} }
int main(void) {
    int here = depth();
    return here < 1 || with_literals(3) != 3 * 0x11223345 + here + 1 || calls_near(2) != 0x02040609 || pointer(1) != 0x0badf00c;
}";

pub fn trials() -> Vec<Trial> {
    let builds = [(Arch::Thumbv6m, "-Os"), (Arch::Thumbv7m, "-O2 -gdwarf-4"), (Arch::Thumbv7emHf, "-Os -mpure-code")];
    let compiled =
        builds.map(|(arch, flags)| trial(format!("dead functions on {arch:?} {flags}"), move || go(arch, flags)));
    compiled.into_iter().chain([trial("dead functions that may be reached stay", reachable_ones_stay)]).collect()
}

fn go(arch: Arch, flags: &str) -> Result<()> {
    let project = Project::new(arch, "")?;
    project.compile("main", MAIN, "-funwind-tables")?;
    project.compile("library", include_str!("library.c"), &format!("{flags} -funwind-tables -fno-toplevel-reorder"))?;
    project.compile("other", "int only_for_unused(int n) { return n; }", "")?;
    project.folder.tool(arch.tool("ar").args(["rcs", "library.a", "library.o", "other.o"]))?;
    let inputs = format!("main.o library.a {} --size-without=outlining,shared-tails", project.library("libc.a")?);
    let before = project.run("before.elf", &format!("{inputs} --size-without=dead-functions"))?;
    ensure!(!project.reports(SAVING)? && size_of(&before, "unused_short").is_some());
    let after = project.run("after.elf", &inputs)?;
    ensure!(project.reports(SAVING)? && after.flash_bytes() + 200 < before.flash_bytes());
    let left: Vec<_> = after.symbols.iter().map(|symbol| &symbol.name).filter(|name| name.contains("unused")).collect();
    ensure!(left.is_empty() && size_of(&after, "crossed").is_some(), "{left:?}");

    let functions = ["depth", "near", "calls_near", "with_literals", "by_address"];
    let lines = |file: &str, image: &Image| -> Result<String> {
        let mut addr2line = arch.tool("addr2line");
        for name in functions {
            let (start, size) = (image.symbol(name)? & !1, size_of(&before, name).unwrap_or(0));
            addr2line.args((start..start + size).step_by(2).map(|address| format!("{address:#x}")));
        }
        Ok(project.folder.tool(addr2line.args(["-f", "-e", file]))?.text())
    };
    let (then, now) = (lines("before.elf", &before)?, lines("after.elf", &after)?);
    ensure!(then == now && now.contains("library.c:"), "the lines were\n{then}\nand are\n{now}");
    let entries: Result<Vec<_>> = functions.iter().map(|name| Ok((after.symbol(name)? & !1) + 2)).collect();
    let session = project.backtraces("after.elf", entries?.into_iter())?;
    ensure!(!session.contains("unused") && functions.iter().all(|name| session.contains(name)), "{session}");
    Ok(())
}

/// `first` gives 0, by way of something that no relocation shows. `middle` has no reference, and may go only where that
/// way neither enters nor crosses it.
fn reachable_ones_stay() -> Result<()> {
    let project = Project::new(Arch::Thumbv7m, "")?;
    project.compile(
        "main",
        "int first(int); int (*volatile call)(int) = first; int main(void) { return call(0); }",
        "",
    )?;
    let ways = [
        ("bx lr", true),
        ("bx lr; nop", true),
        ("tbb [pc, r0]; 1: .byte (2f - 1b) / 2, (2f - 1b) / 2; 2: bx lr", true),
        ("ldr r0, 1f; bx lr; .balign 4; 1: .word 0", true),
        ("movs r0, #0", false),
        ("cmp r0, #1; it eq; bxeq lr", false),
        ("cbz r0, 1f; nop; bx lr; 1: nop", false),
        ("b .Lreturn", false),
        ("push {lr}; bl .Lreturn; pop {pc}", false),
        ("ldr.w r0, .Lzero; bx lr", false),
        ("ldrd r0, r1, .Lzero; bx lr", false),
        ("tbb [pc, r0]; 1: .byte (.Lreturn - 1b) / 2, 0", false),
        ("adr r0, 1f; adds r0, #(.Lzero - 1f); ldr r0, [r0]; bx lr; .balign 4; 1: nop; bx lr", false),
        ("ldr r0, 2f; 1: add r0, pc; ldr r0, [r0]; bx lr; .balign 4; 2: .word .Lzero - 1b - 4", false),
        ("bx lr; named_label: bx lr", false),
    ];
    for (way, may_go) in ways {
        let function =
            |name, code| format!(".balign 4; .globl {name}; .thumb_func; {name}: {code}; .size {name}, . - {name};");
        let functions = [
            function("first", way),
            function("middle", ".rept 20; movs r0, #0; .endr; bx lr"),
            function("last", ".Lreturn: bx lr; .balign 4; .Lzero: .word 0, 0"),
        ];
        project.compile("library", &format!("__asm__(\".syntax unified; {}\");", functions.concat()), "")?;
        project.folder.tool(project.arch.tool("ar").args(["rcs", "library.a", "library.o"]))?;
        let image = project.run("out.elf", &format!("main.o library.a {}", project.library("libc.a")?))?;
        ensure!(size_of(&image, "middle").is_none() == may_go, "{way}");
    }
    Ok(())
}
