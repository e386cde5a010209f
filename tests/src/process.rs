//! Running other programs.

use anyhow::{Context, Result, bail, ensure};
use std::fmt;
use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;
use wait_timeout::ChildExt;

/// Ends a linker or an emulator that hangs. It is far above any real run, even on a busy machine.
const HANG: Duration = Duration::from_secs(60);

/// What a finished program left behind.
pub struct Outcome {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output, which need not be text.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: String,
}

impl Outcome {
    /// Standard output as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// Fails unless the program succeeded.
    pub fn success(self) -> Result<Self> {
        ensure!(self.status.success(), "{self}");
        Ok(self)
    }

    /// Fails unless the program succeeded and printed nothing.
    pub fn silent_success(self) -> Result<()> {
        let is_silent = self.stdout.is_empty() && self.stderr.is_empty();
        ensure!(self.status.success(), "{self}");
        ensure!(is_silent, "not silent: {self}");
        Ok(())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.status)?;
        let text = self.text();
        let mut lines = self.stderr.lines().chain(text.lines()).take(40);
        lines.try_for_each(|line| write!(f, "\n    {line:.400}"))
    }
}

/// Runs a short-lived program, whose failure is for the caller to judge.
pub fn run(command: &mut Command) -> Result<Outcome> {
    let program = command.get_program().display().to_string();
    // Unlike pipes, files never fill up while we wait.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = command
        .stdin(Stdio::null())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        .spawn()
        .with_context(|| format!("cannot start {program}"))?;
    let Some(status) = child.wait_timeout(HANG)? else {
        child.kill()?;
        child.wait()?;
        bail!("{program} still runs after {HANG:?}");
    };
    Ok(Outcome { status, stdout: contents(stdout)?, stderr: String::from_utf8_lossy(&contents(stderr)?).into_owned() })
}

/// Runs a build tool, for however long it takes, and fails if it does.
pub fn tool(command: &mut Command) -> Result<Outcome> {
    let output = command.output().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let outcome = Outcome {
        status: output.status,
        stdout: output.stdout,
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    };
    // Only stderr explains a failure; stdout is the tool's product.
    let Outcome { status, stderr, .. } = &outcome;
    ensure!(status.success(), "{command:?} gave {status}\n{stderr:.6000}");
    Ok(outcome)
}

/// Splits a command line as a shell would.
pub fn words(line: &str) -> Result<Vec<String>> {
    shlex::split(line).with_context(|| format!("unbalanced quotes in `{line}`"))
}

fn contents(mut file: File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
