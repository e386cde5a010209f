//! Checks that an image can work, and accounts for its bytes.

pub mod account;
pub mod advice;
pub mod check;
pub mod report;
