//! Checks that an image can work, and accounts for its bytes.

pub mod account;
pub(crate) mod advice;
pub(crate) mod check;
pub(crate) mod report;
