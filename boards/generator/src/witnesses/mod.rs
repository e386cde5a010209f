//! The second sources. None takes its facts from probe-rs, or from stm32-data, which probe-rs's STM32 files come from.

mod databases;
mod device_trees;
pub mod headers;
pub mod scripts;
pub mod st;

use crate::cores::Core;
use std::ops::Range;
use std::path::Path;

/// What one source says of one chip.
#[derive(Clone)]
pub struct Claim {
    pub memory: Memory,
    pub core: Core,
    /// How far above flash and RAM their secure aliases lie.
    pub secure_offsets: Option<[u64; 2]>,
}

#[derive(Clone)]
pub enum Memory {
    Ranges(Vec<Range<u64>>),
    /// A source that gives no addresses.
    Sizes {
        flash: u64,
        ram: u64,
    },
}

impl Claim {
    fn new(ranges: impl IntoIterator<Item = Range<u64>>, core: Core) -> Self {
        Self { memory: Memory::Ranges(ranges.into_iter().collect()), core, secure_offsets: None }
    }

    fn of_sizes(flash: u64, ram: u64, core: Core) -> Self {
        Self { memory: Memory::Sizes { flash, ram }, core, secure_offsets: None }
    }
}

/// Looks a chip up by its name in capitals.
pub type Witness = Box<dyn Fn(&str) -> Option<Claim>>;

type Reader = fn(&Path) -> Witness;

/// Each source's folder, which is also its name in the tables, and its reader.
const READERS: &[(&str, Reader)] = &[
    ("modm-devices", databases::modm),
    ("cmsis-h7rs", st::stm32h7rs),
    ("stm32duino", st::stm32duino),
    ("artery", scripts::artery),
    ("nxp", scripts::nxp),
    ("xmclib", scripts::xmc),
    ("nrfx", scripts::nordic),
    ("mspm0-data", scripts::mspm0),
    ("nuclei-sdk", scripts::nuclei),
    ("silabs", headers::silabs),
    ("microchip", headers::microchip),
    ("holtek", headers::holtek),
    ("pico-sdk", headers::pico),
    ("platform-gd32", databases::platformio),
    ("platform-ch32v", databases::platformio),
    ("libopencm3", databases::libopencm3),
    ("fpc", databases::free_pascal),
    ("pyocd", databases::pyocd),
    ("zephyr", device_trees::zephyr),
    ("freedom-e-sdk", device_trees::sifive),
];

pub fn open(sources: &Path) -> Vec<(&'static str, Witness)> {
    READERS.iter().map(|(name, reader)| (*name, reader(&sources.join(name)))).collect()
}
