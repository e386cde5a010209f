//! Loads each module at two addresses, and calls the copies in turn.
#![no_std]
#![no_main]

use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use core::{mem, ptr, slice};

use firmld_device::export;
use firmld_device::loader::{Error, Export, Loaded, Loader, Module, TlsIndex};
use semihosting::{print, println};

/// A real host would receive these, or find them in a partition.
static COUNTER: &[u8] = include_bytes!(concat!(env!("MODULES"), "/counter.elf"));
static GREETER: &[u8] = include_bytes!(concat!(env!("MODULES"), "/greeter.elf"));
/// Only so that Cargo links again when it changes.
const _: &[u8] = include_bytes!(concat!(env!("MODULES"), "/services.o"));

static EXPORTS: &[Export] = &[export!(host_write), export!(host_report), export!("__tls_get_addr" = thread_local)];

unsafe extern "C" {
    static c_exports: Export;
    static mut host_calls: u32;
}

/// The block of each copy's thread-local variables, by its id. With threads, each has such a table.
static BLOCKS: [AtomicPtr<u8>; 8] = [const { AtomicPtr::new(ptr::null_mut()) }; 8];

extern "C" fn thread_local(index: &TlsIndex) -> *mut u8 {
    BLOCKS[index.id].load(Relaxed).wrapping_add(index.offset())
}

unsafe extern "C" fn host_write(text: *const u8, length: usize) {
    // SAFETY: the module passes a text and its length.
    print!("{}", str::from_utf8(unsafe { slice::from_raw_parts(text, length) }).unwrap());
}

unsafe extern "C" fn host_report(name: *const c_char, value: u32) {
    // SAFETY: the module passes a C string.
    print!("{}={value}", unsafe { CStr::from_ptr(name) }.to_str().unwrap());
}

/// Memory for one copy of a module.
struct Slot {
    image: [u8; 8192],
    thread_block: [u8; 64],
}

fn start<'m>(loader: &mut Loader, file: &'static [u8], slot: &'m mut Slot) -> Result<Loaded<'m>, Error<'static>> {
    let loaded = loader.load(&Module::parse(file)?, &mut slot.image)?;
    if let Some(tls) = loaded.tls {
        BLOCKS[tls.id].store(tls.make_block(&mut slot.thread_block).unwrap().as_mut_ptr(), Relaxed);
    }
    // A host with an MPU would protect `loaded.relro` here, and one with threads would heed `loaded.stack_size`.
    assert!(loaded.relro.is_some() && loaded.stack_size == Some(1024));
    // SAFETY: the module is ours.
    unsafe { loaded.run_constructors() };
    Ok(loaded)
}

#[unsafe(no_mangle)]
extern "C" fn main() -> ! {
    // SAFETY: `FIRMLD_EXPORTS` made the table.
    let tables = [EXPORTS, unsafe { Export::table(&raw const c_exports) }];
    let mut loader = Loader::new(&tables);
    let mut slots = [const { Slot { image: [0xaa; _], thread_block: [0xaa; _] } }; 2];
    for file in [COUNTER, GREETER] {
        let copies = slots.each_mut().map(|slot| start(&mut loader, file, slot).unwrap());
        for (copy, step) in [(0, 1), (1, 20), (0, 2), (1, 30)] {
            print!("copy {copy}: ");
            // SAFETY: each module's entry is such a function.
            let entry = unsafe { mem::transmute::<*const (), extern "C" fn(u32) -> u32>(copies[copy].entry()) };
            let total = entry(step);
            println!(" -> {total}");
        }
        // SAFETY: nothing uses the copies again.
        copies.into_iter().for_each(|copy| unsafe { copy.run_destructors() });
    }
    // SAFETY: no module runs.
    println!("host_calls={}", unsafe { host_calls });
    println!("{}", start(&mut Loader::new(&[EXPORTS]), COUNTER, &mut slots[0]).unwrap_err());
    semihosting::process::exit(0)
}
