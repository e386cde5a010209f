//! A module in Rust. Formatting takes it through vtables, which the loader relocates.
#![no_std]
#![no_main]

use core::fmt::{self, Write};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

unsafe extern "C" {
    fn host_write(text: *const u8, length: usize);
    safe fn host_abort() -> !;
}

struct Host;

impl Write for Host {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: the host only reads the text.
        unsafe { host_write(text.as_ptr(), text.len()) };
        Ok(())
    }
}

static TOTAL: AtomicU32 = AtomicU32::new(100);

#[unsafe(no_mangle)]
extern "C" fn _start(step: u32) -> u32 {
    let total = TOTAL.fetch_add(step, Relaxed) + step;
    let _ = write!(Host, "greeter total={total:#x}");
    total
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    host_abort()
}
