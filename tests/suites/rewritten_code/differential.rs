//! A seeded program from gcc, clang and rustc prints the same with and without `--optimize-size`.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;

use crate::sources::{self, Language, Writer};
use crate::{headers, link};

const COMPILERS: [&str; 3] = ["gcc", "clang", "rustc"];

pub fn check(seed: u64) -> Result<()> {
    let arch = [Arch::Thumbv7m, Arch::Rv32, Arch::Thumbv6m, Arch::Thumbv7emHf][seed as usize % 4];
    let (folder, rng) = (Folder::new()?, &mut Rng::with_seed(seed));
    folder.write("program.c", sources::main(&COMPILERS))?;
    folder.tool(arch.compiler("gcc").args(["-Os", "-isystem", &headers(arch), "-c", "program.c"]))?;
    let mut commands = String::new();
    for name in COMPILERS {
        let flags = flags(rng, arch, name);
        let (language, file, mut command) = match name {
            "rustc" => (Language::Rust, "rustc.rs".to_owned(), rustc(arch)),
            _ => (Language::C, format!("{name}.c"), arch.compiler(name)),
        };
        let is_execute_only = flags.contains(&"-mpure-code");
        folder.write(&file, Writer { rng, arch, language, is_execute_only, name }.file())?;
        folder.tool(command.args(&flags).arg(file))?;
        commands += &format!("\n{name} {}", flags.join(" "));
    }
    let relaxation = if rng.u32(..6) == 0 { "-Wl,--no-relax" } else { "-Wl,--relax" };
    let run = |image: &str, options: &[&str]| -> Result<_> {
        // Rust's library has enumerations of another size, and weak definitions of what the C library has too.
        let mixing = "-Wl,--no-enum-size-warning,--allow=unused-handler";
        let common = ["gcc.o", "clang.o", "librustc.a", mixing, relaxation, "-o", image];
        link(&folder, arch, &[&common, options].concat())?;
        Ok((arch.board().boot(&folder.join(image))?.text(), Image::read(&folder.join(image))?.flash_bytes()))
    };
    let (expected, before) = run("plain.elf", &[]).context(commands.clone())?;
    let (printed, after) = run("small.elf", &["-Wl,--optimize-size"]).context(commands.clone())?;
    ensure!(expected.lines().count() == COMPILERS.len() * sources::FUNCTIONS, "it printed {expected:?}{commands}");
    ensure!(printed == expected, "it printed\n{printed}and not\n{expected}{commands}");
    ensure!(after < before, "{before} bytes became {after}{commands}");
    Ok(())
}

fn rustc(arch: Arch) -> Command {
    let mut rustc = Command::new("rustc");
    rustc.args(["--crate-type=staticlib", "--edition=2021", "-Ccodegen-units=1", "--target", arch.rust_target()]);
    rustc
}

fn flags(rng: &mut Rng, arch: Arch, compiler: &str) -> Vec<&'static str> {
    let choices: &[&[&str]] = match (compiler, arch.is_arm()) {
        ("rustc", _) => &[&["-Copt-level=1", "-Copt-level=3", "-Copt-level=s", "-Copt-level=z"]],
        ("gcc", true) => &[&["-O0", "-O1", "-O2", "-O2", "-Os", "-Os"], &["", "", "-fPIC", "-mpure-code"]],
        ("gcc", false) => &[
            &["-O1", "-O2", "-Os"],
            &["", "", "-fPIC", "-mcmodel=medany"],
            &["", "-msave-restore"],
            &["", "", "-mno-relax"],
        ],
        (_, true) => &[&["-O1", "-O2", "-Os", "-Oz"], &["", "", "-fPIC", "-mpure-code"]],
        (_, false) => {
            &[&["-O1", "-O2", "-Os", "-Oz"], &["", "", "-fPIC"], &["", "-msave-restore"], &["", "-mno-relax"]]
        }
    };
    let mut flags: Vec<_> = choices.iter().map(|choice| choice[rng.usize(..choice.len())]).collect();
    if compiler != "rustc" {
        // One function that cannot be rewritten keeps its whole section as it is, so most files are split.
        flags.extend(["-c", "-fno-unwind-tables", if rng.u32(..5) == 0 { "" } else { "-ffunction-sections" }]);
    }
    flags.retain(|flag| !flag.is_empty());
    flags
}
