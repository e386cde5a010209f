//! What every layer uses: ids, diagnostics, names, files, threads and dialects.

pub mod advice;
pub mod diagnostic;
pub(crate) mod dialect;
pub(crate) mod digest;
pub(crate) mod file_kind;
pub(crate) mod glob;
pub(crate) mod ids;
pub mod names;
pub(crate) mod output_file;
pub(crate) mod parallel;
pub(crate) mod ranks;
pub(crate) mod signing;
pub mod store;
