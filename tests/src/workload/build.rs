//! Compiling a workload, and linking it through its driver.

use super::{Recipe, Runtime, Workload};
use crate::arch::Arch;
use crate::folder::Folder;
use crate::job::Job;
use crate::linker::{CARGO_JSON, Dialect, cargo, cargo_executable, firmld};
use crate::process::{run, tool, words};
use crate::{cache, root};
use anyhow::{Context, Result, ensure};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// A path under `workloads/`.
pub(super) fn source(path: &str) -> PathBuf {
    root().join("workloads").join(path)
}

impl Workload {
    /// Builds the workload and saves the link that its driver asks for.
    pub fn job(&self) -> Result<Job> {
        let folder = cache(self.name)?;
        let arguments = match self.recipe {
            Recipe::Cargo { package, profile } => {
                let line = folder.join("link-command");
                let print = format!("--print=link-args={}", line.display());
                // Without save-temps, rustc deletes the objects that it links.
                cargo_executable(rebuild(package, profile)?.args(["-Csave-temps", &print]))?;
                let command = words(&fs::read_to_string(line)?)?;
                let mut arguments: Vec<_> = command.into_iter().skip_while(|word| word != "-flavor").collect();
                ensure!(arguments.len() > 2, "rustc does not call an lld");
                // Scripts are also found where rustc runs the linker. GNU ld needs -L before -T.
                arguments.insert(2, format!("-L{}", source(package).display()));
                arguments
            }
            Recipe::C { driver, runtime, main } => {
                let commands = tool(self.c_link(driver, runtime, main)?.arg("-###"))?.stderr;
                let link = commands.lines().rfind(|line| line.starts_with(' '));
                words(link.context("the driver runs no linker")?)?.split_off(1)
            }
        };
        let usual = match self.recipe {
            Recipe::C { driver: "gcc" | "g++", .. } => Dialect::Gnu,
            _ => Dialect::Lld,
        };
        Job::save(&folder, self.arch, usual, &arguments)
    }

    /// Has the workload's driver link it with firmld, which must say nothing.
    pub fn link(&self, output: &Path) -> Result<()> {
        match self.recipe {
            Recipe::Cargo { package, profile } => {
                let linker = format!("-Clinker={}", firmld().display());
                let image = cargo_executable(rebuild(package, profile)?.args([&linker, "-Dlinker-messages"]))?;
                fs::copy(image, output)?;
                Ok(())
            }
            Recipe::C { driver, runtime, main } => {
                let (mut command, tools) = (self.c_link(driver, runtime, main)?, Folder::new()?);
                if driver == "clang" {
                    command.arg(format!("--ld-path={}", firmld().display()));
                } else {
                    install_as_ld(&tools)?;
                    command.arg("-B").arg(tools.path());
                }
                run(command.arg("-o").arg(output))?.silent_success()
            }
        }
    }

    /// Compiles the sources, and returns the driver's command to link them.
    fn c_link(&self, driver: &str, runtime: Runtime, main: &str) -> Result<Command> {
        let compiler = |driver| {
            let mut command = self.arch.compiler(driver);
            command.args(runtime.flags());
            command
        };
        let mut sources = vec![source("c").join(main)];
        let mut flags = words("-g -Os -ffunction-sections -fdata-sections -Wno-psabi")?;
        if matches!(runtime, Runtime::Newlib | Runtime::NewlibNano) {
            sources.push(source("c/startup.c"));
        }
        let is_lua = ["lua.c", "exercise.c"].contains(&main);
        if is_lua {
            let lua = lua_folder()?;
            flags.push(format!("-I{}", lua.display()));
            let pattern = glob::Pattern::escape(&lua.to_string_lossy()) + "/*.c";
            sources.extend(glob::glob(&pattern)?.collect::<Result<Vec<_>, _>>()?);
        }

        let mut link = compiler(driver);
        link.arg("-Wl,--gc-sections").args(runtime.link_flags(self.arch));
        for source in sources {
            // g++ would compile the C sources as C++.
            let mut compile = compiler(if driver == "g++" { "gcc" } else { driver });
            if source.ends_with("exercise.c") {
                compile.arg(format!("-DSCRIPT={:?}", fs::read_to_string(source.with_extension("lua"))?));
            }
            link.arg(self.object(compile.args(&flags), &source)?);
        }
        if is_lua {
            link.arg("-lm");
        }
        Ok(link)
    }

    /// Compiles one file, unless an earlier run compiled the same text in the same way.
    fn object(&self, compiler: &mut Command, source: &Path) -> Result<PathBuf> {
        let mut key = DefaultHasher::new();
        (format!("{:?}", compiler.arg("-c").arg(source)), fs::read(source)?).hash(&mut key);
        let stem = source.file_stem().unwrap_or_default().display();
        let object = cache(self.name)?.join(format!("{stem}-{:016x}.o", key.finish()));
        if !object.exists() {
            let unfinished = object.with_extension("part");
            tool(compiler.arg("-o").arg(&unfinished))?;
            fs::rename(unfinished, &object)?;
        }
        Ok(object)
    }
}

impl Runtime {
    fn flags(self) -> &'static [&'static str] {
        match self {
            Self::None => &["-ffreestanding", "-nostdlib", "-fno-unwind-tables"],
            Self::Newlib => &["--specs=rdimon.specs"],
            Self::NewlibNano => &["--specs=rdimon.specs", "--specs=nano.specs"],
            Self::Picolibc => &["--specs=picolibc.specs", "--oslib=semihost", "--crt0=hosted"],
        }
    }

    fn link_flags(self, arch: Arch) -> Vec<String> {
        let (flash, flash_size, ram, ram_size): (u32, u32, u32, u32) = match arch {
            Arch::Rv32 | Arch::Rv64 => (0x8000_0000, 0x40_0000, 0x8040_0000, 0x40_0000),
            _ => (0, 0x4_0000, 0x2000_0000, 0x4000),
        };
        let memories = format!(
            "-Wl,--defsym=__flash={flash:#x},--defsym=__flash_size={flash_size:#x},\
             --defsym=__ram={ram:#x},--defsym=__ram_size={ram_size:#x},--defsym=__stack_size={:#x}",
            ram_size / 4
        );
        let script = |name| format!("-T{}", source(name).display());
        match self {
            // Passed with -Xlinker, the script keeps its place after the symbols that it uses.
            Self::None => vec![memories, "-Xlinker".to_owned(), script("c/bare.ld")],
            Self::Newlib | Self::NewlibNano => vec![script("c/mps2.ld")],
            Self::Picolibc => vec![memories],
        }
    }
}

/// A `cargo rustc` command that links the package anew, since Cargo does not notice a changed linker.
fn rebuild(package: &str, profile: &str) -> Result<Command> {
    let config: toml::Table = toml::from_str(&fs::read_to_string(source(package).join(".cargo/config.toml"))?)?;
    let target = config["build"]["target"].as_str().context("the target is not a string")?;
    let build_folder = cache("cargo")?;
    let name = package.rsplit('/').next().unwrap_or(package);
    let cargo = |subcommand| {
        let mut cargo = cargo(&source(package));
        // These would replace the flags in the package's configuration.
        cargo.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
        cargo.args([subcommand, "--quiet", "--locked", "--package", name]);
        cargo.args(["--profile", profile, "--target", target, "--target-dir"]).arg(&build_folder);
        cargo
    };
    tool(&mut cargo("clean"))?;
    let mut rustc = cargo("rustc");
    rustc.args([CARGO_JSON, "--"]);
    Ok(rustc)
}

fn install_as_ld(folder: &Folder) -> Result<()> {
    let ld = folder.join(&format!("ld{}", env::consts::EXE_SUFFIX));
    // A copy could be held open for writing by another thread's child, and so refuse to run.
    #[cfg(unix)]
    std::os::unix::fs::symlink(firmld(), &ld)?;
    #[cfg(not(unix))]
    fs::copy(firmld(), &ld)?;
    ensure!(ld.exists(), "{} does not exist", firmld().display());
    Ok(())
}

fn lua_folder() -> Result<PathBuf> {
    let metadata = tool(cargo(&source("lua")).args(["metadata", "--locked", "--format-version=1"]))?;
    let metadata: serde_json::Value = serde_json::from_slice(&metadata.stdout)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let manifest = packages.find(|package| package["name"] == "lua-src").and_then(|lua| lua["manifest_path"].as_str());
    Ok(Path::new(manifest.context("Cargo did not provide lua-src")?).with_file_name("lua-5.4.9"))
}
