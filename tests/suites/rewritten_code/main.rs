//! Code that `--optimize-size` has rewritten runs as before, and a debugger still understands it.

mod differential;
mod promises;
mod sources;
mod techniques;

use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::{debug_addresses, linker, run_trials, seeds, trial};

fn main() -> Result<ExitCode> {
    let builds = [
        (Arch::Thumbv6m, "gcc", "-Os -g -ffunction-sections"),
        (Arch::Thumbv7m, "gcc", "-O2 -gdwarf-4"),
        (Arch::Thumbv7m, "clang", "-O2 -gdwarf-5 -ffunction-sections -fshort-enums"),
        (Arch::Thumbv7emHf, "gcc", "-O2 -g -ffunction-sections -funwind-tables"),
        (Arch::Rv32, "gcc", "-Os -g -msave-restore -ffunction-sections"),
        (Arch::Rv32, "clang", "-O2 -gdwarf-4 -mno-relax -ffunction-sections -fasynchronous-unwind-tables"),
        (Arch::Rv32, "clang", "-Os -gdwarf-5"),
        (Arch::Rv64, "clang", "-O2 -gdwarf-5 -mno-relax -ffunction-sections"),
    ];
    let trials = builds.map(|(arch, compiler, flags)| {
        trial(format!("{arch:?} {compiler} {flags}"), move || check(arch, compiler, flags))
    });
    let mut trials = Vec::from(trials);
    for (arch, own) in [(Arch::Thumbv7m, promises::ON_ARM), (Arch::Rv32, promises::ON_RISCV)] {
        for &promise in promises::ON_BOTH.iter().chain(own) {
            trials.push(trial(format!("promise {arch:?} {}", promise.0), move || promises::check(arch, promise)));
        }
    }
    trials.extend(
        techniques::SAMPLES
            .iter()
            .map(|sample| trial(format!("technique {}", sample.name), || techniques::check(sample))),
    );
    trials.extend(seeds(0..4)?.map(|seed| trial(format!("seed {seed}"), move || differential::check(seed))));
    Ok(run_trials(trials))
}

fn check(arch: Arch, compiler: &str, flags: &str) -> Result<()> {
    let folder = Folder::new()?;
    folder.write("program.c", include_str!("program.c"))?;
    folder.tool(arch.compiler(compiler).args(flags.split(' ')).args([
        "-isystem",
        &headers(arch),
        "-c",
        "program.c",
    ]))?;
    let [plain, small] = ["plain.elf", "small.elf"].map(|name| folder.join(name));
    link(&folder, arch, &["-o", "plain.elf"])?;
    link(&folder, arch, &["-o", "small.elf", "-Wl,--optimize-size"])?;

    let (before, after) = (Image::read(&plain)?, Image::read(&small)?);
    ensure!(
        after.flash_bytes() + 64 < before.flash_bytes(),
        "{} bytes became {}",
        before.flash_bytes(),
        after.flash_bytes()
    );
    let (expected, printed) = (arch.board().boot(&plain)?.text(), arch.board().boot(&small)?.text());
    ensure!(printed == expected && !printed.is_empty(), "it printed {printed:?}, not {expected:?}");
    let compared = debug_addresses::compare(arch, &plain, &small)?;
    ensure!(compared > 1000, "only {compared} addresses were compared");
    check_backtraces(&folder, arch, &after)
}

fn headers(arch: Arch) -> String {
    format!("/usr/lib/picolibc/{}/include", if arch.is_arm() { "arm-none-eabi" } else { "riscv64-unknown-elf" })
}

fn link(folder: &Folder, arch: Arch, arguments: &[&str]) -> Result<()> {
    let gcc_dir = linker::gcc_dir(folder)?;
    let (flash, ram) = arch.flash_and_ram();
    let memory =
        format!("-Wl,--defsym=__flash={flash},--defsym=__flash_size=256K,--defsym=__ram={ram},--defsym=__ram_size=16K");
    let mut gcc = arch.compiler("gcc");
    gcc.args(["--specs=picolibc.specs", "--oslib=semihost", "--crt0=hosted", "-B", &gcc_dir, &memory, "program.o"]);
    // What lies near `gp` differs between the two links, and with it the instructions.
    folder.run(gcc.args(arguments).args((!arch.is_arm()).then_some("-Wl,--no-relax-gp")))?.silent_success()
}

/// From inside each outlined function that runs, gdb must find its way back to `main`.
fn check_backtraces(folder: &Folder, arch: Arch, image: &Image) -> Result<()> {
    let outlined = image.symbols.iter().filter(|symbol| symbol.name.starts_with("__outlined_"));
    let stops: String = outlined
        .map(|symbol| format!("tbreak *{:#x}\ncommands\nbacktrace\ncontinue\nend\n", symbol.value & !1))
        .collect();
    let qemu = arch.board().command_line("null");
    let script = format!(
        "target remote | {qemu} -gdb stdio -S -kernel small.elf\nbreak main\ncontinue\n{stops}break exit\ncontinue\nkill\n"
    );
    folder.write("stops.gdb", script)?;
    let session =
        folder.run(Command::new("gdb-multiarch").args(["-batch", "-nx", "-x", "stops.gdb", "small.elf"]))?.text();
    // GCC does not describe the epilogues of Armv6-M's libraries, with or without rewriting.
    let is_described = |trace: &&str| {
        arch != Arch::Thumbv6m || trace.lines().nth(1).is_some_and(|caller| caller.contains("program.c"))
    };
    let mut traces = session.split("\n#0 ").skip(1).filter(is_described).peekable();
    traces.peek().with_context(|| format!("no outlined function ran:\n{session}"))?;
    traces.try_for_each(|trace| {
        trace.contains(" main (").then_some(()).with_context(|| format!("gdb is lost in\n#0 {trace}"))
    })
}
