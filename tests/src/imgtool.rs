//! MCUboot's imgtool, which makes keys and judges signed images. `scripts/setup` installs it.

use crate::linker::workspace;
use crate::process::{run, tool};
use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::process::Command;

/// The tool, run through its environment's interpreter so that the checkout may have moved.
pub fn imgtool() -> Command {
    let mut command = Command::new(workspace().join("target/imgtool/bin/python"));
    command.args(["-m", "imgtool.main"]);
    command
}

/// Writes a new private key of the type `ed25519` or `ecdsa-p256`.
pub fn generate_key(kind: &str, file: &Path) -> Result<()> {
    tool(imgtool().args(["keygen", "-t", kind, "-k"]).arg(file)).context("scripts/setup installs imgtool").map(drop)
}

/// Fails unless a raw or Intel hex image has the right hash and, if a key is given, its signature. Returns what the
/// tool says of it.
pub fn verify(image: &Path, key: Option<&Path>) -> Result<String> {
    let key = key.into_iter().flat_map(|key| ["-k".as_ref(), key]);
    let text = run(imgtool().arg("verify").args(key).arg(image))?.success()?.text();
    ensure!(text.contains("correctly validated"), "{text}");
    Ok(text)
}
