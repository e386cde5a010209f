//! A linker for Cortex-M and RISC-V firmware.

pub mod dialect;
pub mod options;
pub mod report;
