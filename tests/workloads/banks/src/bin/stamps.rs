//! Reads its stamps, and exits 0 only if they describe the image that it finds in flash.
#![no_std]
#![no_main]

#[cfg(target_arch = "arm")]
use cortex_m_rt::entry;
use firmld_device::{partition, stamp};
#[cfg(target_arch = "riscv32")]
use riscv_rt::entry;

stamp!(IMAGE_LENGTH: u32);
stamp!(IMAGE_HASH: [u8; 32]);
stamp!(IMAGE_CRC: u32);
stamp!(UNSTAMPED: u32);

/// The linker writes a length here too, and the compiler does not know.
#[used]
#[unsafe(no_mangle)]
static PLAIN: u32 = 0;

// The package asks riscv-rt for this hook.
#[cfg(target_arch = "riscv32")]
core::arch::global_asm!(".global __pre_init; __pre_init: ret");

fn crc32(addresses: core::ops::Range<usize>) -> u32 {
    // SAFETY: the addresses are in flash.
    let bytes = addresses.map(|address| unsafe { (address as *const u8).read_volatile() });
    let step = |crc: u32, _| crc >> 1 ^ if crc & 1 == 1 { 0xedb8_8320 } else { 0 };
    !bytes.fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(byte), step))
}

#[entry]
fn main() -> ! {
    let start = partition!(app).start;
    assert_eq!(IMAGE_LENGTH.get() as usize, IMAGE_CRC.address() + 4 - start);
    assert_eq!(IMAGE_CRC.get(), crc32(start..IMAGE_CRC.address()));
    assert_eq!(UNSTAMPED.get(), u32::MAX);
    assert_eq!(PLAIN, 0, "this build is not optimised, so it shows nothing");
    IMAGE_HASH.get().iter().for_each(|byte| semihosting::print!("{byte:02x}"));
    semihosting::process::exit(0)
}
