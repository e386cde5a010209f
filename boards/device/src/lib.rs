//! What firmware can ask of the board that firmld links it with. `firmld.h` offers the same to C.
//!
//! Names are spelt as in the board, with `_` for `-`. One that the board lacks is an undefined symbol.
//!
//! ```no_run
//! # fn start_sdram_controller() {}
//! start_sdram_controller();
//! // SAFETY: the controller runs, and nothing has used the bank yet.
//! unsafe { firmld_device::init_bank!(SDRAM) };
//! let settings = firmld_device::partition!(settings);
//! ```
#![no_std]

pub mod loader;
mod stamp;

use core::ops::Range;

pub use self::stamp::{Stamp, StampValue};

/// Copies and zeroes a bank that has `init = "call"`.
///
/// # Safety
///
/// The bank must work, and nothing may use its statics before this returns.
#[macro_export]
macro_rules! init_bank {
    ($region:ident) => {{
        unsafe extern "C" {
            #[link_name = concat!("firmld_init_", stringify!($region))]
            fn init();
        }
        init()
    }};
}

/// The addresses of a partition, as a `Range<usize>`.
#[macro_export]
macro_rules! partition {
    ($name:ident) => {
        $crate::bounds!("__partition_", $name)
    };
}

/// The addresses of a reserved range, as a `Range<usize>`.
#[macro_export]
macro_rules! reserved {
    ($name:ident) => {
        $crate::bounds!("__reserved_", $name)
    };
}

/// The addresses of a region, as a `Range<usize>`.
#[macro_export]
macro_rules! region {
    ($name:ident) => {
        $crate::bounds!("__region_", $name)
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! bounds {
    ($prefix:literal, $name:ident) => {
        $crate::address!($prefix, stringify!($name), "_start")..$crate::address!($prefix, stringify!($name), "_end")
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! address {
    ($($part:expr),+) => {{
        unsafe extern "C" {
            #[link_name = concat!($($part),+)]
            static SYMBOL: u8;
        }
        // The compiler takes a static's address never to be 0, which is where flash often starts.
        ::core::hint::black_box(&raw const SYMBOL as usize)
    }};
}

/// The addresses of the heap. Asking for them gives a heap to a board that states no size.
#[inline]
pub fn heap() -> Range<usize> {
    address!("__sheap")..address!("__eheap")
}

/// The addresses of the stack.
#[inline]
pub fn stack() -> Range<usize> {
    address!("__stack_limit")..address!("__stack")
}
