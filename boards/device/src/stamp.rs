//! Values that the linker writes into the image.

/// The place of a stamp in flash. [`stamp!`](crate::stamp!) declares one.
///
/// A plain static will not do. The compiler knows its initial value, and uses that in place of what the linker writes.
#[repr(transparent)]
pub struct Stamp<T: StampValue>(T);

impl<T: StampValue> Stamp<T> {
    #[doc(hidden)]
    pub const BLANK: Self = Self(T::BLANK);

    /// What the linker wrote. If no stamp has this place, every bit is set, as in erased flash.
    #[inline]
    pub fn get(&self) -> T {
        // SAFETY: a reference is valid and aligned, and every bit pattern is a value of `T`.
        unsafe { core::ptr::read_volatile(&self.0) }
    }

    /// Where the stamp lies. By default, that is where the bytes that a checksum covers end.
    #[inline]
    pub fn address(&self) -> usize {
        core::ptr::from_ref(self) as usize
    }
}

/// What a stamp holds: `u32` for a length or a CRC, and `[u8; 32]` for SHA-256.
pub trait StampValue: Copy + sealed::Blank {}

impl StampValue for u32 {}
impl StampValue for [u8; 32] {}

mod sealed {
    pub trait Blank {
        const BLANK: Self;
    }

    impl Blank for u32 {
        const BLANK: Self = !0;
    }

    impl Blank for [u8; 32] {
        const BLANK: Self = [!0; 32];
    }
}

/// Declares a [`Stamp`](struct@Stamp) under the symbol that the stamp's `at` names.
///
/// ```
/// firmld_device::stamp!(IMAGE_LENGTH: u32);
/// firmld_device::stamp!(pub IMAGE_HASH: [u8; 32]);
///
/// let length = IMAGE_LENGTH.get();
/// # assert_eq!(length, u32::MAX);
/// ```
#[macro_export]
macro_rules! stamp {
    ($(#[$attribute:meta])* $visibility:vis $name:ident: $value:ty) => {
        $(#[$attribute])*
        #[used]
        #[unsafe(no_mangle)]
        $visibility static $name: $crate::Stamp<$value> = $crate::Stamp::BLANK;
    };
}
