//! The names of the routines that a board can add to an image.

/// The reset code.
pub const RESET: &str = "__firmld_reset";
/// The list of the functions that [`RESET`] calls, which ends with [`HALT`].
pub const CALLS: &str = "__firmld_calls";
/// An endless loop.
pub const HALT: &str = "__firmld_halt";
/// Initialises the banks that the runtime does not.
pub(super) const BANKS: &str = "firmld_init_banks";
/// With a bank's name after it, initialises that bank.
pub(super) const INIT_PREFIX: &str = "firmld_init_";
pub(super) const UNPACK: &str = "__firmld_unpack";
pub(super) const RETURN: &str = "__firmld_return";
pub(super) const SBRK: &str = "__firmld_sbrk";
pub(super) const STACK: &str = "_stack_init";

/// Whether a symbol without a type is one of the routines. Each is followed by the constants that it reads.
pub fn is_routine(name: &[u8]) -> bool {
    name.starts_with(INIT_PREFIX.as_bytes())
        || [RESET, HALT, UNPACK, RETURN, SBRK, STACK].iter().any(|routine| routine.as_bytes() == name)
}
