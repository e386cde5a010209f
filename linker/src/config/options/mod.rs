//! GNU ld's and lld's command lines.
//!
//! The rows in `table/` drive parsing, `--help` and suggestions. A new option is one row.

mod help;
mod lookup;
mod parser;
mod response;
mod table;
#[cfg(test)]
mod tests;
mod value;

pub use help::version;
pub use parser::{Request, parse};
pub(crate) use response::expand_response_files;
