//! What the host offers to its modules.

use core::ffi::{CStr, c_char};

/// A function or variable of the host. C's `struct firmld_export` is the same.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Export {
    name: *const c_char,
    address: *const (),
}

// SAFETY: the name is constant, and the address is only passed on.
unsafe impl Sync for Export {}

/// Makes an [`Export`](crate::loader::Export): `export!(function)`, `export!(static VARIABLE)`, or either after `"name" =`.
#[macro_export]
macro_rules! export {
    (static $item:ident) => { $crate::export!(@ stringify!($item), &raw const $item) };
    ($item:ident) => { $crate::export!(@ stringify!($item), $item) };
    ($name:literal = static $item:path) => { $crate::export!(@ $name, &raw const $item) };
    ($name:literal = $item:path) => { $crate::export!(@ $name, $item) };
    (@ $name:expr, $address:expr) => {
        $crate::loader::Export::new(
            const {
                match ::core::ffi::CStr::from_bytes_with_nul(concat!($name, "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => panic!("the name holds a NUL"),
                }
            },
            $address as *const (),
        )
    };
}

impl Export {
    /// Offers an address under a name. A Thumb function's address is odd.
    pub const fn new(name: &'static CStr, address: *const ()) -> Self {
        Self { name: name.as_ptr(), address }
    }

    /// A table that C made with `FIRMLD_EXPORTS`.
    ///
    /// # Safety
    ///
    /// `first` must start a constant array of exports that ends in one with no name.
    pub unsafe fn table(first: *const Self) -> &'static [Self] {
        // SAFETY: the caller vouches for each entry up to the last.
        unsafe {
            core::slice::from_raw_parts(first, (0..usize::MAX).take_while(|&i| !(*first.add(i)).name.is_null()).count())
        }
    }

    /// The address of the first export of this name.
    pub(super) fn find(tables: &[&[Self]], name: &CStr) -> Option<usize> {
        // SAFETY: `new` takes a string that lasts, and so must a table from C.
        let is_it = |export: &&Self| !export.name.is_null() && unsafe { CStr::from_ptr(export.name) } == name;
        tables.iter().copied().flatten().find(is_it).map(|export| export.address.expose_provenance())
    }
}
