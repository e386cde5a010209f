//! Synthetic firmware of any size, for the benchmark.
//!
//! There are 100 functions to an object, and half of the objects are in archives. A tenth of the
//! functions are unreachable, and a fiftieth run from RAM, out of a branch's range.

use crate::arch::Arch;
use crate::cache;
use crate::job::Job;
use crate::linker::Dialect;
use crate::process::tool;
use anyhow::Result;
use fastrand::Rng;
use std::fs;

const FUNCTIONS_PER_OBJECT: usize = 100;
const OBJECTS_PER_ARCHIVE: usize = 25;
/// The script has a rule for each module's sections of each kind.
const MODULES: usize = 96;

/// It ends at `main`, as real start-up code does, so that the rehearsal has its usual work.
const START_UP: &str = "
extern volatile int load[], start[], end[], zeros_end[];
int mod0_fn0(void);
__attribute__((noinline)) int main(void) { return mod0_fn0(); }
void _start(void) {
    volatile int *to = start;
    for (volatile int *from = load; to < end;) *to++ = *from++;
    while (to < zeros_end) *to++ = 0;
    for (;;) main();
}";

/// Writes the job for a firmware of `objects` times 100 functions.
pub fn job(arch: Arch, objects: usize) -> Result<Job> {
    let count = objects * FUNCTIONS_PER_OBJECT;
    let folder = cache(&format!("scale-{}-{count}", if arch.is_arm() { "arm" } else { "rv32" }))?;
    let path = |name: String| folder.join(name).display().to_string();
    let script_path = path("link.ld".to_owned());
    fs::write(&script_path, script())?;
    let mut arguments = vec!["--gc-sections".to_owned(), "-T".to_owned(), script_path];

    fs::write(path("start.c".to_owned()), START_UP)?;
    arguments.push(path("start.o".to_owned()));
    tool(arch.compiler("gcc").args(["-Os", "-c", "start.c"]).current_dir(&folder))?;

    let (mut rng, mut members) = (Rng::with_seed(0), Vec::new());
    for unit in 0..objects {
        let (source, object) = (path("unit.s".to_owned()), path(format!("unit{unit}.o")));
        let indices = unit * FUNCTIONS_PER_OBJECT..(unit + 1) * FUNCTIONS_PER_OBJECT;
        fs::write(&source, indices.map(|index| function(arch, index, count, &mut rng)).collect::<String>())?;
        tool(arch.compiler("gcc").args(["-c", &source, "-o", &object]))?;
        if unit % 2 == 0 { &mut arguments } else { &mut members }.push(object);
    }
    arguments.push("--start-group".to_owned());
    for (number, members) in members.chunks(OBJECTS_PER_ARCHIVE).enumerate() {
        let archive = path(format!("lib{number}.a"));
        tool(arch.tool("ar").args(["rcs", &archive]).args(members))?;
        arguments.push(archive);
    }
    arguments.push("--end-group".to_owned());
    Job::save(&folder, arch, Dialect::Lld, &arguments)
}

fn name(index: usize) -> String {
    format!("mod{}_fn{index}", index / FUNCTIONS_PER_OBJECT % MODULES)
}

fn function(arch: Arch, index: usize, count: usize, rng: &mut Rng) -> String {
    // The last digit is the depth in the call graph: 0 is a root, 8 a leaf, and 9 is never called.
    let depth = index % 10;
    let near = (index + rng.usize(..600)).saturating_sub(300);
    let targets = [index, near, rng.usize(..count)].into_iter().filter(|_| depth != 8);
    let call = if arch.is_arm() { "bl" } else { "call" };
    let calls: String =
        targets.map(|to| format!("{call} {}\n", name(to % count / 10 * 10 + (depth + 1) % 10))).collect();

    let me = name(index);
    let body = if arch.is_arm() {
        format!("push {{r4, lr}}\nldr r0, =.Ls{index}\nldr r1, ={me}_var\n{calls}pop {{r4, pc}}\n.ltorg")
    } else {
        format!(
            "addi sp, sp, -16\nsw ra, 12(sp)\nlla a0, .Ls{index}\nlui a1, %hi({me}_var)\n\
             lw a1, %lo({me}_var)(a1)\n{calls}lw ra, 12(sp)\naddi sp, sp, 16\nret"
        )
    };
    let root = if depth == 0 { format!(".section .commands,\"a\"\n.word {me}\n") } else { String::new() };
    let message = if index.is_multiple_of(3) { format!("{me} is not ready") } else { format!("fault {}", index % 997) };
    let (kind, value) = [("data", index), ("bss", 0), ("rodata", index), ("rodata", index)][index % 4];
    let place = if index % 50 == 25 { "ramfunc" } else { "text" };
    format!(
        "{root}.section .rodata.str1.1,\"aMS\",%progbits,1\n.Ls{index}: .asciz \"{message}\"\n\
         .section .{kind}.{me}_var\n.balign 4\n{me}_var: .word {value}\n\
         .section .{place}.{me},\"ax\"\n.globl {me}\n.type {me}, %function\n{me}:\n{body}\n.size {me}, . - {me}\n"
    )
}

fn script() -> String {
    let [text, rodata, data] = ["text", "rodata", "data"].map(|kind| {
        let modules: String = (0..MODULES).map(|module| format!("    *(.{kind}.mod{module}_*)\n")).collect();
        format!("{{\n{modules}    *(.{kind} .{kind}.*)\n  }}")
    });
    format!(
        "ENTRY(_start)
MEMORY {{
  FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 128M
  RAM (rwx) : ORIGIN = 0x20000000, LENGTH = 64M
}}
SECTIONS {{
  .text : {text} > FLASH
  .rodata : ALIGN(4) {rodata} > FLASH
  .commands : ALIGN(4) {{ KEEP(*(.commands)) }} > FLASH
  .ramfunc : ALIGN(4) {{ start = .; *(.ramfunc.*) . = ALIGN(4); }} > RAM AT> FLASH
  .data : ALIGN(4) {data} > RAM AT> FLASH
  .bss (NOLOAD) : ALIGN(4) {{ end = .; *(.bss .bss.*) *(COMMON) zeros_end = .; }} > RAM
  load = LOADADDR(.ramfunc);
}}
"
    )
}
