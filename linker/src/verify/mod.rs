//! Checks that an image can work, and accounts for its bytes.

pub(crate) mod account;
pub(crate) mod advice;
pub(crate) mod banks;
pub(crate) mod check;
pub(crate) mod equivalence;
pub(crate) mod report;
pub(crate) mod trustzone;
