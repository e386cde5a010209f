//! What the programs share: the paint, a console, and an interrupt that lands on top of whatever writes to it.
#![no_std]

use core::fmt;
use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[cfg(target_arch = "arm")]
pub use cortex_m_rt::entry;
#[cfg(target_arch = "riscv32")]
pub use riscv_rt::entry;
#[cfg(target_arch = "arm")]
use {cortex_m as _, lm3s6965 as _};

const PAINT: u32 = 0xa5c3_f00d;
const PAINTED_WORDS: usize = 6 * 1024;

unsafe extern "C" {
    static mut _stack_start: u32;
}

fn bottom() -> *mut u32 {
    (&raw mut _stack_start).wrapping_sub(PAINTED_WORDS)
}

/// Paints the stack below the caller.
#[inline(never)]
pub fn paint() {
    let (mut word, pointer): (_, *mut u32);
    word = bottom();
    unsafe {
        #[cfg(target_arch = "arm")]
        core::arch::asm!("mov {}, sp", out(reg) pointer);
        #[cfg(target_arch = "riscv32")]
        core::arch::asm!("mv {}, sp", out(reg) pointer);
        while word < pointer {
            word.write_volatile(PAINT);
            word = word.wrapping_add(1);
        }
    }
}

/// Prints how many bytes of the stack were touched, in hexadecimal, and leaves QEMU.
#[inline(never)]
pub fn finish() -> ! {
    let is_untouched = |&index: &usize| unsafe { bottom().wrapping_add(index).read_volatile() } == PAINT;
    let used = 4 * (PAINTED_WORDS - (0..PAINTED_WORDS).take_while(is_untouched).count());
    for shift in [12, 8, 4, 0] {
        semihosting::sys::arm_compat::sys_writec(b"0123456789abcdef"[used >> shift & 15]);
    }
    semihosting::process::exit(0)
}

static SENT: AtomicU32 = AtomicU32::new(0);

/// What a UART's handler might do.
#[inline(never)]
fn serve() {
    let mut fifo = [0u8; 32];
    black_box(&mut fifo).fill(1);
    SENT.fetch_add(black_box(&fifo)[0].into(), Relaxed);
}

#[cfg(target_arch = "arm")]
#[cortex_m_rt::exception]
fn PendSV() {
    serve();
}

#[cfg(target_arch = "riscv32")]
#[riscv_rt::exception(riscv::interrupt::Exception::MachineEnvCall)]
fn environment_call(_: &mut riscv_rt::TrapFrame) {
    serve();
    unsafe { riscv::register::mepc::write(riscv::register::mepc::read() + 4) };
}

/// Takes an interrupt here and now.
#[inline(always)]
pub fn interrupt() {
    #[cfg(target_arch = "arm")]
    {
        cortex_m::peripheral::SCB::set_pendsv();
        cortex_m::asm::isb();
    }
    #[cfg(target_arch = "riscv32")]
    unsafe {
        core::arch::asm!("ecall")
    };
}

/// A console that drops its text. It refuses a `~`, so that a program can panic at its deepest point.
pub struct Console;

impl fmt::Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            assert!(byte != b'~', "the console cannot send {byte:#04x}");
            SENT.fetch_add(byte.into(), Relaxed);
        }
        interrupt();
        Ok(())
    }
}
