//! What every layer uses: ids, diagnostics, names, files, threads and dialects.

pub mod advice;
pub mod diagnostic;
pub mod dialect;
pub mod digest;
pub mod file_kind;
pub mod glob;
pub mod ids;
pub mod names;
pub mod output_file;
pub mod parallel;
pub mod ranks;
pub mod store;
