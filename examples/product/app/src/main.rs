//! An application that lies behind the bootloader. Only its manifest says so.
#![no_std]
#![no_main]

use {cortex_m as _, defmt_semihosting as _};

firmld_device::stamp!(IMAGE_CRC: u32);

#[cortex_m_rt::entry]
fn main() -> ! {
    defmt::println!("application {=u32:08x}", IMAGE_CRC.get());
    let settings = firmld_device::partition!(settings);
    // SAFETY: the partition is flash, and starts on a word.
    match unsafe { (settings.start as *const u32).read_volatile() } {
        u32::MAX => defmt::println!("no serial number"),
        serial => defmt::println!("serial number {=u32:08x}", serial),
    }
    semihosting::process::exit(0)
}
