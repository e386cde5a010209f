//! One run of Cargo, and the reading of its messages.

use std::env;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result};
use cargo_metadata::diagnostic::DiagnosticLevel;
use cargo_metadata::{Artifact, Message, Package, PackageId, Target};
use serde::Deserialize;

use super::discard::Outdated;
use super::{Build, Executable, Link, Unit};
use crate::flags::CargoFlags;
use crate::record::{FileVersion, Record, RecordMessage, Request, Settings};
use crate::{target, terminal};

/// Which run of Cargo this is.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// Cargo shows its progress and diagnostics itself.
    First,
    /// Warnings and progress have been seen already, so only errors are shown.
    Relink,
}

/// What a run of Cargo left.
pub struct Outcome {
    /// The links that firmld made.
    pub build: Build,
    /// The executables that it has yet to link.
    pub outdated: Vec<Outdated>,
}

impl Outcome {
    /// Whether another pass is called for.
    pub fn needs_relink(&self) -> bool {
        self.build.status.success() && !self.outdated.is_empty()
    }
}

/// Runs Cargo in a folder, with this program as its wrapper of rustc.
pub fn run(
    pass: Pass,
    folder: &Path,
    flags: &CargoFlags,
    settings: &Settings,
    requests: &[(&Package, Request)],
    is_last: bool,
) -> Result<Outcome> {
    let mut cargo =
        command(pass, flags, settings, requests)?.current_dir(folder).spawn().context("cannot start cargo")?;
    let lines = BufReader::new(cargo.stdout.take().context("cargo has no output")?).split(b'\n');
    let mut reader = Reader {
        pass,
        json: flags.wants_json(),
        is_last,
        links: Vec::new(),
        images: Vec::new(),
        artifacts: Vec::new(),
        outdated: Vec::new(),
    };
    for line in lines {
        let line = line?;
        if reader.read(&line) {
            terminal::unless_closed(io::stdout().write_all(&[&line[..], b"\n"].concat()))?;
        }
    }
    Ok(reader.finish(cargo.wait()?))
}

fn command(pass: Pass, flags: &CargoFlags, settings: &Settings, requests: &[(&Package, Request)]) -> Result<Command> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.arg("build").args(flags.spell(|name| name != "message-format"));
    cargo.arg(format!("--message-format={}", message_format(pass, flags)));
    if pass == Pass::Relink && !flags.has("quiet") && !flags.has("verbose") {
        cargo.arg("--quiet");
    }
    // A build script can watch RUSTC_WRAPPER, but not this setting. A JSON string is also TOML.
    let wrapper = serde_json::to_string(&settings.cargo_link.path)?;
    cargo.arg(format!("--config=build.rustc-wrapper={wrapper}"));
    cargo.env_remove("RUSTC_WRAPPER");
    cargo.env(Settings::VARIABLE, serde_json::to_string(settings)?);
    for (package, request) in requests {
        cargo.env(Request::variable(&package.name), serde_json::to_string(request)?);
    }
    cargo.stdout(Stdio::piped());
    Ok(cargo)
}

/// The JSON format that looks like the format that was asked for.
fn message_format(pass: Pass, flags: &CargoFlags) -> String {
    let asked = flags.values("message-format").collect::<Vec<_>>().join(",");
    let rendered = match pass {
        Pass::First => "json-render-diagnostics",
        Pass::Relink => "json-diagnostic-rendered-ansi",
    };
    match asked.to_lowercase().as_str() {
        "" | "human" => rendered.to_owned(),
        "short" => format!("{rendered},json-diagnostic-short"),
        _ => asked,
    }
}

/// The wrapper's message, as Cargo hands it on.
#[derive(Deserialize)]
struct Envelope {
    package_id: PackageId,
    target: Target,
    message: RecordMessage,
}

struct Reader {
    pass: Pass,
    /// Whether the user asked for Cargo's messages. The passes then add up to one stream.
    json: bool,
    /// Whether the build ends with these packages.
    is_last: bool,
    /// The links whose executables Cargo has not announced.
    links: Vec<Link>,
    images: Vec<Executable>,
    artifacts: Vec<Artifact>,
    outdated: Vec<Outdated>,
}

impl Reader {
    /// Takes in a line of Cargo's output, and says whether to pass it on.
    fn read(&mut self, line: &[u8]) -> bool {
        let first = self.pass == Pass::First;
        let for_json = match serde_json::from_slice(line) {
            Ok(Message::CompilerArtifact(artifact)) => {
                let is_news = first || !artifact.fresh;
                let outdated = self.outdated.len();
                self.take(artifact);
                is_news && self.outdated.len() == outdated
            }
            Ok(Message::CompilerMessage(compiler)) => {
                let diagnostic = compiler.message;
                let error = matches!(diagnostic.level, DiagnosticLevel::Error | DiagnosticLevel::Ice);
                if error && !self.json {
                    anstream::eprint!("{}", diagnostic.rendered.unwrap_or(diagnostic.message));
                }
                first || error
            }
            Ok(Message::BuildFinished(end)) => !end.success || self.is_last && (!first || self.outdated.is_empty()),
            Ok(_) => first,
            Err(_) => match serde_json::from_slice::<Envelope>(line) {
                Ok(envelope) => {
                    let unit = Unit::new(envelope.package_id, envelope.target);
                    self.links.push(Link { unit, record: envelope.message.firmld });
                    false
                }
                // Procedural macros, and build scripts under `-vv`, print what they like.
                Err(_) => return first,
            },
        };
        self.json && for_json
    }

    /// Pairs a firmware executable with the record of its link, which always comes first.
    fn take(&mut self, artifact: Artifact) {
        self.artifacts.push(artifact.clone());
        let Some(path) = artifact.executable.map(|path| path.into_std_path_buf()) else {
            return;
        };
        let Some(triple) = target::of_executable(&path) else {
            return;
        };
        let unit = Unit::new(artifact.package_id, artifact.target);
        let position = self.links.iter().position(|link| {
            link.unit == unit && link.record.triple == triple && link.record.test == artifact.profile.test
        });
        let record = position.map(|position| self.links.remove(position).record);
        // Cargo notices only a script that is newer than the link, not an older one moved in.
        let current = |scripts: &[FileVersion]| scripts.iter().all(FileVersion::is_current);
        let is_whole = |record: &Record| record.report.is_current() && current(record.import_library.as_slice());
        match record.filter(|record| !artifact.fresh || current(&record.scripts) && is_whole(record)) {
            Some(record) => {
                self.images.push(Executable { path, manifest: artifact.manifest_path.into(), unit, record })
            }
            None => self.outdated.push(Outdated { name: unit.name, path, triple }),
        }
    }

    fn finish(mut self, status: ExitStatus) -> Outcome {
        self.links.retain(|link| !link.record.regions.is_empty());
        Outcome {
            build: Build { status, images: self.images, failures: self.links, artifacts: self.artifacts },
            outdated: self.outdated,
        }
    }
}
