//! `--signing-command`: has another program sign, such as the client of a hardware module.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::process::{Command, Output, Stdio};

/// The argument that stands for a file with the digest, for programs that do not read their standard input.
const DIGEST_FILE: &str = "{digest}";

/// What the program prints when it is given the digest. Its prompts and errors go straight to the user.
pub(super) fn run(words: &[OsString], digest: &[u8]) -> Result<Vec<u8>, String> {
    let (program, arguments) = words.split_first().ok_or("the signing command is empty")?;
    let name = format!("the signing command {}", program.display());
    let output = output_of(program, arguments, digest).map_err(|error| format!("cannot run {name}: {error}"))?;
    if output.status.success() { Ok(output.stdout) } else { Err(format!("{name} failed with {}", output.status)) }
}

fn output_of(program: &OsStr, arguments: &[OsString], digest: &[u8]) -> io::Result<Output> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(digest)?;
    let arguments = arguments.iter().map(|word| if word == DIGEST_FILE { file.path().as_os_str() } else { word });
    Command::new(program).args(arguments).stdin(file.reopen()?).stderr(Stdio::inherit()).output()
}
