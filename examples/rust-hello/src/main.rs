//! Logs through defmt on QEMU's lm3s6965evb. Try `cargo link` and `cargo link run`.
#![no_std]
#![no_main]

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use {cortex_m as _, defmt_semihosting as _};

/// Takes room twice: in RAM, and in flash for its first value.
static ANSWER: AtomicU32 = AtomicU32::new(41);

#[cortex_m_rt::entry]
fn main() -> ! {
    defmt::println!("Hello from firmld");
    let answer = ANSWER.fetch_add(1, Relaxed) + 1;
    defmt::println!("answer={=u32}", answer);
    semihosting::process::exit(i32::from(answer != 42))
}
