//! Tests of the passes that need no compiler and write no image.

mod gc;
pub(crate) mod inputs;
