//! The parts of a probe-rs target description that matter to a linker.

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Family {
    pub variants: Vec<Variant>,
    #[serde(default)]
    pub flash_algorithms: Vec<Algorithm>,
}

#[derive(Deserialize)]
pub struct Variant {
    pub name: String,
    #[serde(default)]
    pub package_variants: Vec<String>,
    pub cores: Vec<Core>,
    pub memory_map: Vec<Memory>,
    #[serde(default)]
    pub flash_algorithms: Vec<String>,
}

#[derive(Deserialize)]
pub struct Core {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
}

#[derive(Deserialize)]
pub enum Memory {
    Nvm(Area),
    Ram(Area),
    Generic(Area),
}

#[derive(Deserialize)]
pub struct Area {
    #[serde(default)]
    pub name: String,
    pub range: std::ops::Range<u64>,
    pub cores: Vec<String>,
    #[serde(default)]
    pub is_alias: bool,
}

#[derive(Deserialize)]
pub struct Algorithm {
    pub name: String,
    #[serde(default)]
    pub default: bool,
    pub flash_properties: FlashProperties,
}

#[derive(Deserialize)]
pub struct FlashProperties {
    pub address_range: std::ops::Range<u64>,
    pub sectors: Vec<Sector>,
}

#[derive(Deserialize)]
pub struct Sector {
    pub size: u64,
    pub address: u64,
}

impl Family {
    /// The size of the erase page at `address`, according to the variant's flash algorithms.
    pub fn page_at(&self, variant: &Variant, address: u64) -> Option<u64> {
        let flash = &self
            .flash_algorithms
            .iter()
            .filter(|algorithm| variant.flash_algorithms.contains(&algorithm.name))
            .filter(|algorithm| algorithm.flash_properties.address_range.contains(&address))
            .min_by_key(|algorithm| !algorithm.default)?
            .flash_properties;
        let offset = address - flash.address_range.start;
        flash.sectors.iter().rfind(|sector| sector.address <= offset).map(|sector| sector.size)
    }
}
