//! A copy of a module that is ready to run.

use core::marker::PhantomData;
use core::ops::Range;
use core::{mem, ptr};

use super::dynamic::Dynamic;
use super::file::{ARM, Kind};
use super::{Error, Module};

/// A relocated copy of a module. It holds its memory, which the module's code may change.
#[derive(Debug)]
pub struct Loaded<'m> {
    /// The addresses that it takes.
    pub memory: Range<usize>,
    /// The addresses that may be made read-only, if it was linked with `-z relro`.
    pub relro: Option<Range<usize>>,
    /// The bytes of stack that `-z stack-size` asks for.
    pub stack_size: Option<usize>,
    /// Its thread-local variables, if it has any.
    pub tls: Option<Tls<'m>>,
    entry: usize,
    arrays: [Range<usize>; 3],
    held: PhantomData<&'m mut [u8]>,
}

/// What each thread's block of a copy's thread-local variables must look like.
#[derive(Clone, Copy, Debug)]
pub struct Tls<'m> {
    /// The number by which this copy asks `__tls_get_addr` for a block. A loader counts its copies from 1.
    pub id: usize,
    /// What a block starts with, relocated. The rest of it is zeros.
    pub template: &'m [u8],
    /// A block's size.
    pub size: usize,
    /// A block's alignment.
    pub align: usize,
}

impl Tls<'_> {
    /// Makes a thread's block at the first aligned address in `room`, if it fits.
    pub fn make_block<'r>(&self, room: &'r mut [u8]) -> Option<&'r mut [u8]> {
        let padding = room.as_ptr().addr().wrapping_neg() & self.align.wrapping_sub(1);
        let block = room.get_mut(padding..)?.get_mut(..self.size)?;
        let (values, zeros) = block.split_at_mut_checked(self.template.len())?;
        values.copy_from_slice(self.template);
        zeros.fill(0);
        Some(block)
    }
}

/// What a module passes to `__tls_get_addr`, which returns the address at [`offset`](Self::offset)
/// in the running thread's block for [`id`](Self::id).
#[repr(C)]
pub struct TlsIndex {
    /// The [`Tls::id`] of the copy that asks.
    pub id: usize,
    offset: usize,
}

impl TlsIndex {
    /// The offset in the block.
    pub fn offset(&self) -> usize {
        // RISC-V biases it, so that a 12-bit immediate reaches 4 KiB.
        self.offset.wrapping_add(if cfg!(target_arch = "arm") { 0 } else { 0x800 })
    }
}

impl<'m> Loaded<'m> {
    /// Describes relocated memory, and checks that whatever will be called is the module's code.
    pub(super) fn new(
        module: &Module,
        dynamic: &Dynamic,
        image: &'m [u8],
        (start, id): (usize, usize),
    ) -> Result<Self, Error<'static>> {
        let (word, bias) = (module.word, start.wrapping_sub(module.base));
        let is_code = |address: usize| {
            address & 1 == usize::from(module.machine == ARM)
                && module.segment_at(address & !1, 2).is_some_and(|segment| segment.is_executable())
        };
        if !is_code(module.entry) {
            return Err(Error::Damaged("the entry"));
        }
        for array in &dynamic.arrays {
            let mut functions = image.get(array.clone()).unwrap_or_default().chunks_exact(word.size());
            if !functions.all(|function| word.read(function, 0).is_some_and(|to| is_code(to.wrapping_sub(bias)))) {
                return Err(Error::Damaged("a constructor or destructor"));
            }
        }
        let moved = |offsets: Range<usize>| start.wrapping_add(offsets.start)..start.wrapping_add(offsets.end);
        let relro = module
            .segments(Kind::RELRO)
            .next()
            .map(|relro| module.offsets(relro.address, relro.size).map(moved).ok_or(Error::Damaged("the RELRO range")));
        let tls = module.segments(Kind::TLS).next().map(|tls| {
            let template = match tls.bytes.len() {
                0 => Some(&[][..]),
                size => module.offsets(tls.address, size).and_then(|range| image.get(range)),
            };
            Ok(Tls {
                id,
                template: template.ok_or(Error::Damaged("the TLS template"))?,
                size: tls.size,
                align: tls.align,
            })
        });
        Ok(Self {
            memory: moved(0..image.len()),
            relro: relro.transpose()?,
            stack_size: module.stack_size(),
            tls: tls.transpose()?,
            entry: module.entry.wrapping_add(bias),
            arrays: dynamic.arrays.clone().map(moved),
            held: PhantomData,
        })
    }

    /// The entry function, for the caller to give a type. Call it after [`run_constructors`](Self::run_constructors).
    pub fn entry(&self) -> *const () {
        ptr::with_exposed_provenance(self.entry)
    }

    /// Lets the processor see the new code, and runs the constructors. `__tls_get_addr` must know this copy by now.
    ///
    /// # Safety
    ///
    /// The module's code must be sound, and its memory executable. If the core has a data cache, clean
    /// that and invalidate the instruction cache first. Call this once.
    pub unsafe fn run_constructors(&self) {
        // SAFETY: these only order accesses.
        #[cfg(all(target_arch = "arm", target_os = "none"))]
        unsafe {
            core::arch::asm!("dsb", "isb", options(nostack, preserves_flags))
        };
        // SAFETY: as above. It is `fence.i`, which an assembler may know only with Zifencei.
        #[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
        unsafe {
            core::arch::asm!(".insn i 0x0f, 1, x0, x0, 0", options(nostack, preserves_flags))
        };
        let [early, constructors, _] = &self.arrays;
        // SAFETY: the caller vouches for the code.
        slots(early).chain(slots(constructors)).for_each(|slot| unsafe { call(slot) });
    }

    /// Runs the destructors, and gives up the memory.
    ///
    /// # Safety
    ///
    /// The constructors must have run, and nothing may use the module afterwards.
    pub unsafe fn run_destructors(self) {
        let [.., destructors] = &self.arrays;
        // SAFETY: the caller vouches for the code.
        slots(destructors).rev().for_each(|slot| unsafe { call(slot) });
    }
}

fn slots(array: &Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
    array.clone().step_by(size_of::<usize>())
}

/// Calls the function whose address lies at `slot`.
unsafe fn call(slot: usize) {
    // SAFETY: loading checked that the slot lies in the module, and points at its code.
    unsafe {
        mem::transmute::<*const (), extern "C" fn()>(ptr::with_exposed_provenance::<*const ()>(slot).read_unaligned())()
    }
}
