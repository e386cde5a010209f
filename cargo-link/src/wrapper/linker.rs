//! Puts firmld in the place of the linker that a project is written for.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The kind of linker that a project has configured, which decides what its link arguments mean.
#[derive(Debug, PartialEq)]
pub enum Linker {
    /// rust-lld or another build of lld, or firmld itself.
    Lld,
    /// GNU ld, called directly.
    GnuLd,
    /// gcc, which adds libraries and unwraps `-Wl,`. It stays, and calls firmld.
    Gcc,
    /// clang, likewise.
    Clang,
    /// flip-link, whose work `--stack-guard` does.
    FlipLink,
    /// A program of this name that takes lld's arguments and may add something.
    Other(String),
}

impl Linker {
    /// Classifies `-C linker` and `-C linker-flavor`, by the names that rustc goes by.
    pub fn configured(linker: Option<&str>, flavor: Option<&str>) -> Self {
        let file = linker.and_then(|path| Path::new(path).file_name()?.to_str());
        let name = file.unwrap_or("rust-lld").trim_end_matches(".exe");
        let named = |tools: &[&str]| name.split('-').any(|part| tools.contains(&part));
        let driver = match flavor {
            Some(flavor) => flavor.ends_with("cc"),
            None => named(&["gcc", "g++", "clang", "clang++"]),
        };
        if driver && named(&["clang", "clang++"]) {
            Self::Clang
        } else if driver {
            Self::Gcc
        } else if matches!(flavor, Some("ld" | "gnu")) || named(&["ld", "ld.bfd"]) {
            Self::GnuLd
        } else if named(&["lld", "ld.lld", "firmld"]) {
            Self::Lld
        } else if name == "flip-link" {
            Self::FlipLink
        } else {
            Self::Other(name.to_owned())
        }
    }

    /// The arguments that make rustc link with `firmld` and pass it `further` ones.
    pub fn replacement(&self, firmld: &Path, further: &[String]) -> Result<Vec<String>> {
        let direct = |flavor| vec![format!("-Clinker={}", firmld.display()), format!("-Clinker-flavor={flavor}")];
        let mut arguments = match self {
            Self::Lld | Self::FlipLink | Self::Other(_) => direct("ld.lld"),
            Self::GnuLd => direct("ld"),
            Self::Gcc => vec![format!("-Clink-arg=-B{}", gcc_folder(firmld)?)],
            Self::Clang => vec![format!("-Clink-arg=--ld-path={}", firmld.display())],
        };
        arguments.extend(self.passing(further));
        Ok(arguments)
    }

    /// The arguments that make rustc pass these to firmld.
    pub fn passing(&self, further: &[String]) -> Vec<String> {
        let mut arguments = Vec::new();
        for argument in further {
            // Unlike `-Wl,`, `-Xlinker` does not split a path at its commas.
            arguments.extend(matches!(self, Self::Gcc | Self::Clang).then(|| "-Clink-arg=-Xlinker".to_owned()));
            arguments.push(format!("-Clink-arg={argument}"));
        }
        arguments
    }

    /// Says what is lost by the replacement.
    pub fn warning(&self) -> Option<String> {
        let Self::Other(name) = self else { return None };
        Some(format!("firmld takes the place of `{name}`, so whatever it adds to a link is left out"))
    }
}

fn gcc_folder(firmld: &Path) -> Result<String> {
    let output = Command::new(firmld).arg("--gcc-dir").output();
    let output = output.with_context(|| format!("cannot start {}", firmld.display()))?;
    ensure!(output.status.success(), "`firmld --gcc-dir` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    use super::Linker;

    #[test]
    fn classifies_by_name_and_flavor() {
        for (linker, flavor, expected) in [
            (None, None, Linker::Lld),
            (Some("/opt/gcc/ld.lld-19"), None, Linker::Lld),
            (Some("arm-none-eabi-gcc.exe"), None, Linker::Gcc),
            (Some("arm-none-eabi-gcc-12.2"), None, Linker::Gcc),
            (Some("link.sh"), Some("gcc"), Linker::Gcc),
            (Some("clang-19"), None, Linker::Clang),
            (Some("riscv64-unknown-elf-ld"), None, Linker::GnuLd),
            (Some("flip-link"), None, Linker::FlipLink),
            (Some("link.sh"), None, Linker::Other("link.sh".into())),
        ] {
            assert_eq!(Linker::configured(linker, flavor), expected);
        }
    }
}
