//! The time that a command takes.

use anyhow::{Result, ensure};
use std::process::{Command, Stdio};
use std::time::Instant;

/// Runs the command once, which must succeed.
pub fn milliseconds(command: &mut Command) -> Result<f64> {
    // `cargo run` sets it, and each linker would then search those folders for its libraries.
    command.env_remove("LD_LIBRARY_PATH").stdout(Stdio::null()).stderr(Stdio::null());
    let start = Instant::now();
    let status = command.status()?;
    let elapsed = start.elapsed();
    ensure!(status.success(), "{command:?} gave {status}");
    Ok(elapsed.as_secs_f64() * 1000.0)
}

/// The middle one of some times, of which there is at least one.
pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
