//! A saved link that any linker can replay.
//!
//! A job is a folder. `args` is a response file without `-o`, `reference.elf` is what the
//! toolchain's usual linker made of it, and `flavor` exists if the driver passed `-flavor gnu`.

use crate::arch::Arch;
use crate::folder::Folder;
use crate::image::Image;
use crate::linker::Dialect;
use crate::process::tool;
use anyhow::{Context, Result, bail};
use object::Architecture;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::Command;

const REFERENCE: &str = "reference.elf";

/// A job folder.
#[derive(Clone)]
pub struct Job {
    folder: PathBuf,
    /// A processor of the right family and width.
    pub arch: Arch,
    /// The linker that the job's driver expects.
    pub dialect: Dialect,
}

impl Job {
    /// Opens an existing job.
    pub fn open(folder: &Path) -> Result<Self> {
        let arch = match Image::read(&folder.join(REFERENCE))?.architecture {
            Architecture::Arm => Arch::Thumbv7m,
            Architecture::Riscv32 => Arch::Rv32,
            Architecture::Riscv64 => Arch::Rv64,
            other => bail!("{} is a job for {other:?}", folder.display()),
        };
        let dialect = if folder.join("flavor").exists() { Dialect::Lld } else { Dialect::Gnu };
        Ok(Self { folder: path::absolute(folder)?, arch, dialect })
    }

    /// Saves a linker's arguments as a job, and has `usual` link its reference.
    pub fn save(folder: &Path, arch: Arch, usual: Dialect, arguments: &[String]) -> Result<Self> {
        let (dialect, arguments) = match arguments {
            [flavor, _, rest @ ..] if flavor == "-flavor" => (Dialect::Lld, rest),
            _ => (Dialect::Gnu, arguments),
        };
        let (mut words, mut response) = (arguments.iter(), String::new());
        while let Some(word) = words.next() {
            if word == "-o" || word == "-plugin" {
                words.next().with_context(|| format!("{word} has no value"))?;
            } else if !word.starts_with("-plugin-opt") {
                response.push_str(&format!("{}\n", shlex::try_quote(word)?));
            }
        }
        fs::write(folder.join("args"), response)?;
        if dialect == Dialect::Lld {
            fs::write(folder.join("flavor"), "-flavor gnu\n")?;
        }
        let job = Self { folder: folder.to_owned(), arch, dialect };
        tool(&mut job.replay(usual.oracle(arch), &folder.join(REFERENCE)))?;
        Ok(job)
    }

    /// The name of the job's folder.
    pub fn name(&self) -> String {
        self.folder.file_name().unwrap_or_default().display().to_string()
    }

    /// The image made by the toolchain's usual linker.
    pub fn reference(&self) -> Result<Image> {
        Image::read(&self.folder.join(REFERENCE))
    }

    /// The image that an incumbent makes with further options.
    pub fn incumbent_image(&self, dialect: Dialect, options: &[&str]) -> Result<Image> {
        let folder = Folder::new()?;
        let output = folder.join("out.elf");
        tool(self.replay(dialect.oracle(self.arch), &output).args(options))?;
        Image::read(&output)
    }

    /// Adds the job's arguments to a linker's command.
    pub fn replay(&self, mut linker: Command, output: &Path) -> Command {
        linker.arg(format!("@{}", self.folder.join("args").display())).arg("-o").arg(output);
        linker
    }

    /// The response file that holds its arguments.
    pub fn arguments(&self) -> PathBuf {
        self.folder.join("args")
    }

    /// Whether its arguments ask for a map.
    pub fn has_map(&self) -> Result<bool> {
        Ok(fs::read_to_string(self.folder.join("args"))?.lines().any(|argument| argument.starts_with("-Map")))
    }

    /// The command with which firmld links the job.
    pub fn firmld(&self, output: &Path) -> Command {
        self.replay(self.dialect.firmld(self.arch), output)
    }
}
