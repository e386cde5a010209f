//! The keys of a board file. Their comments are also the JSON Schema's descriptions.
//!
//! Stored files must open in every later release: add keys, but never rename one or change what it means.

use crate::values::{Anchor, Bytes, Limit, List, Named, Pages, Room, Uf2Family};
use crate::{Expression, Located};
use serde::{Deserialize, Serialize};

/// A firmld board: the memory of a chip, and what goes where.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(crate) struct BoardFile {
    /// A chip, a built-in board, or a path relative to this file.
    pub extends: Option<Located<String>>,
    /// One line for listings.
    pub description: Option<Located<String>>,
    /// The Rust target triple.
    pub target: Option<Located<String>>,
    /// The chip's name for flashing tools.
    pub chip: Option<Located<String>>,
    /// Names of image checks to switch off, in addition to the inherited ones.
    pub allow: List<String>,
    /// Spend link time to save flash.
    pub optimize_size: Option<Located<bool>>,
    /// Memory regions.
    pub memory: Named<MemoryTable>,
    /// Ranges that the link leaves alone.
    pub reserved: Named<AreaTable>,
    /// Parts of flash: a bootloader, application slots, settings.
    pub partition: Named<AreaTable>,
    /// Rules for particular sections. The first that matches wins.
    pub rule: Named<Rule>,
    /// Symbols to define, such as `app_offset = "start of app - start of FLASH"`.
    pub symbols: Named<Located<Expression>>,
    /// Lengths and checksums to write into the image.
    pub stamp: Named<Stamp>,
    /// The bytes at the end of a region that boot code overwrites. Variables that must survive a reset stay below.
    pub boot_scratch: Named<Located<Bytes>>,
    /// Functions, each with the handlers that it stands in for where the program does not define them.
    pub default_handlers: Named<List<String>>,
    pub core: Core,
    pub place: Place,
    pub stack: Stack,
    pub heap: Heap,
    pub vectors: Vectors,
    pub image: ImageSettings,
    pub embassy_boot: Option<Located<crate::embassy_boot::EmbassyBoot>>,
    pub mcuboot: Option<crate::Mcuboot>,
    pub budget: Budget,
    pub stack_depth: crate::StackDepth,
    pub qemu: Option<Qemu>,
}

/// The processor. Objects that need more are refused, and what is left out is not compared.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct Core {
    /// Its architecture.
    pub architecture: Option<Located<CoreArchitecture>>,
    /// Its floating-point unit.
    pub fpu: Option<Located<Fpu>>,
    /// The RISC-V extensions that it does not have, such as "M".
    pub lacks: List<String>,
}

/// An M-profile architecture, or a RISC-V base instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum CoreArchitecture {
    /// Cortex-M0 and M0+.
    #[serde(rename = "armv6-m")]
    V6,
    /// Cortex-M3.
    #[serde(rename = "armv7-m")]
    V7,
    /// Cortex-M4 and M7.
    #[serde(rename = "armv7e-m")]
    V7E,
    /// Cortex-M23.
    #[serde(rename = "armv8-m.base")]
    V8Baseline,
    /// Cortex-M33.
    #[serde(rename = "armv8-m.main")]
    V8Mainline,
    /// Cortex-M55 and M85.
    #[serde(rename = "armv8.1-m.main")]
    V81Mainline,
    /// RISC-V with 16 registers.
    #[serde(rename = "rv32e")]
    Rv32E,
    /// RISC-V with 32 registers.
    #[serde(rename = "rv32i")]
    Rv32I,
}

/// The widest floats that a processor has instructions for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Fpu {
    /// It has no floating-point unit.
    None,
    /// Single precision.
    Single,
    /// Single and double precision.
    Double,
}

/// A memory region. For an inherited one, give only what changes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(crate) struct MemoryTable {
    pub kind: Option<Located<Kind>>,
    /// The first address.
    pub origin: Option<Located<Bytes>>,
    /// The size.
    pub length: Option<Located<Bytes>>,
    /// The erase page, or the pages in order, of which the last size repeats.
    pub erase_page: List<Pages>,
    pub init: Option<Located<Init>>,
    pub secure_alias: Option<Located<crate::SecureAlias>>,
}

/// What a region is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Holds the image.
    Flash,
    /// Writable, and empty at power-on.
    Ram,
}

/// When a RAM region's contents are copied and zeroed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Init {
    /// Before `main`. This is the default.
    Reset,
    /// When the firmware asks, for a bank that needs its clock or controller first.
    Call,
    /// Never, so the region can hold no initial values.
    Never,
}

/// A partition or a reserved range.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(crate) struct AreaTable {
    /// Where it lies.
    pub origin: Option<Located<Anchor>>,
    /// The size. Without it, up to the next such range or the end of the region.
    pub length: Option<Located<Bytes>>,
    pub security: Option<Located<crate::Security>>,
}

/// Where content goes that no rule takes: a region, or a list that fills in order.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct Place {
    /// Instructions. FLASH by default.
    pub code: List<String>,
    /// Constants. With the code by default.
    pub rodata: List<String>,
    /// Variables with initial values. RAM by default.
    pub data: List<String>,
    /// Zeroed variables. RAM by default.
    pub bss: List<String>,
}

/// The four kinds of content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    /// Executable.
    Code,
    /// Read-only.
    Rodata,
    /// Writable, with initial values.
    Data,
    /// Writable and zeroed.
    Bss,
}

/// Takes the sections that match one item of every selector given. Names may hold `*` and `?`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct Rule {
    /// Selects by input section name.
    pub section: List<String>,
    /// Selects the sections that define these symbols, by plain or demangled name.
    pub symbol: List<String>,
    /// Selects by Rust crate.
    #[serde(rename = "crate")]
    pub crates: List<String>,
    /// Selects by an archive's file name, such as `libm.a`.
    pub library: List<String>,
    /// Selects by an object's or archive member's file name.
    pub object: List<String>,
    /// Selects by kind of content.
    pub shape: List<Shape>,
    /// The region, or a list that fills in order. Contents in RAM are copied there from flash.
    pub region: List<String>,
    /// A fixed address, in place of `region`.
    pub address: Option<Located<Bytes>>,
    /// A place in the image, in place of `region`.
    pub position: Option<Located<Position>>,
    /// Aligns the block's start and end.
    pub align: Option<Located<Bytes>>,
    /// Pads the block to this size, even if it is empty, and refuses more.
    pub length: Option<Located<Bytes>>,
    /// The byte that pads the block in flash, in place of the image's.
    pub fill: Option<Located<u8>>,
    /// Sizes and aligns the block so that one MPU or PMP region covers it exactly.
    pub mpu: Option<Located<bool>>,
    /// Neither copies nor zeroes the block, so that it survives a reset.
    pub no_init: Option<Located<bool>>,
    /// Keeps the sections even if nothing refers to them.
    pub keep: Option<Located<bool>>,
    /// Warns with this advice if nothing matches.
    pub warn_if_empty: Option<Located<String>>,
    /// A symbol to define at the block's start.
    pub start_symbol: Option<Located<String>>,
    /// A symbol to define at the block's end.
    pub end_symbol: Option<Located<String>>,
}

/// A place in the image, in place of `region`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Position {
    /// First in the image, before the vector table or reset code.
    Start,
    /// Directly after the vector table or reset code.
    AfterVectors,
    /// After everything else in the image.
    End,
}

/// The main stack.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct Stack {
    /// Its size. By default the rest of the region.
    pub size: Option<Located<Room>>,
    /// Its region. RAM by default.
    pub region: Option<Located<String>>,
    /// Which end of the region it takes.
    pub position: Option<Located<StackPosition>>,
}

/// Which end of its region the stack takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum StackPosition {
    /// Below the statics, so that an overflow faults. This is the default.
    Bottom,
    /// Above the statics, as in most linker scripts.
    Top,
}

/// The heap, which lies after the statics of its region.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct Heap {
    /// Its size, or "rest".
    pub size: Option<Located<Room>>,
    /// Its region. RAM by default.
    pub region: Option<Located<String>>,
}

/// The vector table.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct Vectors {
    /// The alignment that the chip demands, where it is more than the table's size implies.
    pub align: Option<Located<Bytes>>,
}

/// The flash image.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct ImageSettings {
    /// The partition that this image is linked into.
    pub partition: Option<Located<String>>,
    /// Pads the image to this size, and refuses more.
    pub length: Option<Located<Bytes>>,
    /// The byte in gaps and padding.
    pub fill: Option<Located<u8>>,
    /// The family that UF2 output names.
    pub uf2_family: Option<Located<Uf2Family>>,
}

/// A value that is computed from the linked image and written into it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Stamp {
    /// What it holds.
    pub kind: Located<StampKind>,
    /// The first byte covered. By default the start of the image.
    pub from: Option<Located<Expression>>,
    /// The end of the bytes covered, exclusive. By default a checksum's own place, or for a length the image's end.
    pub to: Option<Located<Expression>>,
    /// Where the value goes. By default the end of the image.
    pub at: Option<Located<Expression>>,
}

/// What a stamp holds. Numbers are stored little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum StampKind {
    /// The number of bytes covered, in 32 bits.
    Length,
    /// CRC-32/ISO-HDLC, as in zlib.
    Crc32,
    /// CRC-32/MPEG-2.
    Crc32Mpeg2,
    /// CRC-32/MPEG-2 over little-endian words, as the STM32's CRC unit computes it.
    Crc32Stm32,
    /// SHA-256.
    Sha256,
    /// The eighth vector, set so that the first eight add up to zero.
    LpcVectors,
    /// The CRC in the last 4 of the image's first 256 bytes.
    Rp2040Boot2,
}

/// Limits that fail the build when they are exceeded.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct Budget {
    /// The bytes used in each region.
    pub region: Named<Located<Limit>>,
    /// The bytes used by each crate or library.
    pub owner: Named<OwnerBudget>,
    /// The worst-case stack depth.
    pub stack: Option<Located<Bytes>>,
}

/// The limits of one crate or library.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct OwnerBudget {
    /// Its bytes in flash.
    pub flash: Option<Located<Bytes>>,
    /// Its bytes in RAM.
    pub ram: Option<Located<Bytes>>,
}

/// The emulator that runs the image. The target decides which `qemu-system-*` that is.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Qemu {
    /// The value of `-machine`.
    pub machine: Located<String>,
    /// Further arguments.
    #[serde(default)]
    pub args: List<String>,
}
