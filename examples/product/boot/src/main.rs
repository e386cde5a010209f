//! A bootloader that starts the application only if its CRC is right.
#![no_std]
#![no_main]

use crc::{CRC_32_ISO_HDLC, Crc};
use defmt_semihosting as _;

/// Where board.toml puts an image's length.
const LENGTH_OFFSET: usize = 32;
static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);

firmld_device::stamp!(IMAGE_CRC: u32);

#[cortex_m_rt::entry]
fn main() -> ! {
    defmt::println!("bootloader {=u32:08x}", IMAGE_CRC.get());
    let app = firmld_device::partition!(app);
    // SAFETY: the partition is flash, which nothing writes while this runs.
    let slot = unsafe { core::slice::from_raw_parts(app.start as *const u8, app.len()) };
    match check(slot) {
        Ok(crc) => defmt::println!("starting application {=u32:08x}", crc),
        Err(why) => {
            defmt::error!("refusing the application: {=str}", why);
            semihosting::process::exit(2)
        }
    }
    // SAFETY: the image is whole, so it starts with a vector table. No interrupt has been enabled.
    unsafe {
        (*cortex_m::peripheral::SCB::PTR).vtor.write(app.start as u32);
        cortex_m::asm::bootload(app.start as *const u32)
    }
}

/// The CRC of the image in a slot, if the image is whole.
fn check(slot: &[u8]) -> Result<u32, &'static str> {
    let length = slot[LENGTH_OFFSET..].first_chunk().map_or(0, |word| u32::from_le_bytes(*word)) as usize;
    if length == u32::MAX as usize {
        return Err("its partition is erased");
    }
    // An image must at least cover its own length. The CRC of no bytes is 0, which a zeroed slot would match.
    let image = slot.get(..length).and_then(<[u8]>::split_last_chunk);
    let (covered, stored) =
        image.filter(|(covered, _)| covered.len() >= LENGTH_OFFSET + 4).ok_or("its length is wrong")?;
    let crc = CRC.checksum(covered);
    if crc == u32::from_le_bytes(*stored) { Ok(crc) } else { Err("its CRC is wrong") }
}
