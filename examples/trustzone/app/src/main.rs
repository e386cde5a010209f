//! The non-secure image. `cargo link` gives it the address of the secure image's gateway.

#![no_std]
#![no_main]

unsafe extern "C" {
    safe fn deposit(amount: u32) -> u32;
}

#[cortex_m_rt::entry]
fn main() -> ! {
    deposit(10);
    semihosting::println!("app: balance={}", deposit(2));
    semihosting::process::exit(0)
}
