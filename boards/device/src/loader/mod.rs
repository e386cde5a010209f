//! Loads the modules that `firmld -pie` writes. `docs/modules.md` is the manual.
//!
//! Nothing here allocates, and every read of the file and write to the memory is checked. Only
//! running a module's code is unsafe.
//!
//! ```no_run
//! use firmld_device::export;
//! use firmld_device::loader::{Error, Export, Loader, Module};
//!
//! extern "C" fn host_log(_value: u32) {}
//! static EXPORTS: &[Export] = &[export!(host_log)];
//!
//! fn run<'f>(file: &'f [u8], memory: &mut [u8]) -> Result<(), Error<'f>> {
//!     let loaded = Loader::new(&[EXPORTS]).load(&Module::parse(file)?, memory)?;
//!     // SAFETY: the module is trusted, and its entry is such a function.
//!     unsafe {
//!         loaded.run_constructors();
//!         core::mem::transmute::<*const (), extern "C" fn()>(loaded.entry())();
//!     }
//!     Ok(())
//! }
//! ```
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing, clippy::unwrap_used, clippy::panic)]

mod dynamic;
mod error;
mod exports;
mod file;
mod loaded;
mod relocate;

use self::dynamic::Dynamic;
pub use self::error::Error;
pub use self::exports::Export;
pub use self::file::Module;
use self::file::{ARM, Kind};
pub use self::loaded::{Loaded, Tls, TlsIndex};

/// Loads modules against the host's exports, and numbers their thread-local blocks.
pub struct Loader<'e> {
    exports: &'e [&'e [Export]],
    copies: usize,
}

impl<'e> Loader<'e> {
    /// A loader that looks for each import in these tables, in order.
    pub const fn new(exports: &'e [&'e [Export]]) -> Self {
        Self { exports, copies: 0 }
    }

    /// Copies a module to the first suitably aligned address in `memory`, and relocates it.
    /// It writes nowhere else, and after an error the memory holds nothing of use.
    pub fn load<'f, 'm>(&mut self, module: &Module<'f>, memory: &'m mut [u8]) -> Result<Loaded<'m>, Error<'f>> {
        if !module.suits_this_processor() {
            return Err(Error::OtherProcessor);
        }
        let address = memory.as_mut_ptr().expose_provenance();
        self.load_at(module, memory, address)
    }

    /// As [`load`](Self::load), for memory that the code will see at `address`: through an alias, or on another processor.
    pub fn load_at<'f, 'm>(
        &mut self,
        module: &Module<'f>,
        memory: &'m mut [u8],
        address: usize,
    ) -> Result<Loaded<'m>, Error<'f>> {
        let padding = address.wrapping_neg() & module.align().wrapping_sub(1);
        let needed = padding.saturating_add(module.size());
        let too_large = Error::TooLarge { needed, available: memory.len() };
        let image = memory.get_mut(padding..needed).ok_or(too_large)?;
        address.checked_add(needed).filter(|&end| module.word.holds(end)).ok_or(Error::OutOfReach)?;
        let start = address.wrapping_add(padding);
        let dynamic = Dynamic::read(module)?;
        let id = self.copies.checked_add(1).ok_or(Error::Unsupported("so many copies"))?;

        image.fill(0);
        for segment in module.segments(Kind::LOAD) {
            let place = module.offsets(segment.address, segment.bytes.len()).and_then(|range| image.get_mut(range));
            place.ok_or(Error::Damaged("a segment"))?.copy_from_slice(segment.bytes);
        }
        relocate::apply(module, &dynamic, image, (start, id), self.exports)?;
        let loaded = Loaded::new(module, &dynamic, image, (start, id))?;
        self.copies = id;
        Ok(loaded)
    }
}

impl Module<'_> {
    fn suits_this_processor(&self) -> bool {
        const SOFT_FLOAT: usize = 0x200;
        const HARD_FLOAT: usize = 0x400;
        let other_convention = if cfg!(target_abi = "eabihf") { SOFT_FLOAT } else { HARD_FLOAT };
        self.word.size() == size_of::<usize>()
            && match self.machine {
                ARM => cfg!(target_arch = "arm") && self.flags & other_convention == 0,
                _ => cfg!(any(target_arch = "riscv32", target_arch = "riscv64")),
            }
    }
}
