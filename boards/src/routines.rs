//! The names of the routines that a board can add to an image.

/// The reset code.
pub const RESET: &str = "__firmld_reset";
/// The list of the functions that [`RESET`] calls, which ends with [`HALT`].
pub const CALLS: &str = "__firmld_calls";
/// An endless loop.
pub const HALT: &str = "__firmld_halt";
/// Initialises the banks that the runtime does not.
pub const BANKS: &str = "firmld_init_banks";
/// With a bank's name after it, initialises that bank.
pub const INIT_PREFIX: &str = "firmld_init_";
/// Expands compressed `.data`.
pub const UNPACK: &str = "__firmld_unpack";
/// Returns at once, in place of a hook that the program does not define.
pub const RETURN: &str = "__firmld_return";
/// Hands out the heap.
pub const SBRK: &str = "__firmld_sbrk";
/// Replaces the hook in which newlib's start-up code sets the stack pointer.
pub const STACK: &str = "_stack_init";

/// Whether a symbol without a type is one of the routines. Each is followed by the constants that it reads.
pub fn is_routine(name: &[u8]) -> bool {
    name.starts_with(INIT_PREFIX.as_bytes())
        || [RESET, HALT, UNPACK, RETURN, SBRK, STACK].iter().any(|routine| routine.as_bytes() == name)
}
