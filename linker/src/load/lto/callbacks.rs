//! The functions that the plugin calls. They take no context, so what they share is a global.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, slice, thread};

use super::abi::{self, ClaimHook, FAILED, Hook, OK, Resolution, Status};
use super::{IrSymbol, Role};

/// What passes between the linker and the plugin.
#[derive(Default)]
pub(super) struct Exchange {
    pub claim: Option<ClaimHook>,
    pub all_symbols_read: Option<Hook>,
    pub cleanup: Option<Hook>,
    /// The files that were offered. A handle is an index here, plus one so that none is null.
    pub files: Vec<PluginFile>,
    pub added_files: Vec<String>,
    pub added_libraries: Vec<String>,
    pub messages: Vec<(c_int, String)>,
    /// The channel on which the linker waits for the running hook's status.
    pub waiter: Option<Sender<Status>>,
}

/// A file that was offered to the plugin.
#[derive(Default)]
pub(super) struct PluginFile {
    pub path: PathBuf,
    /// The path, for C.
    pub name: CString,
    pub offset: u64,
    pub size: usize,
    pub symbols: Vec<IrSymbol>,
    pub resolutions: Vec<Resolution>,
    pub descriptor: Option<c_int>,
    pub view: Vec<u8>,
}

impl PluginFile {
    /// Opens it with the C library, through which the plugin reads.
    pub(super) fn open(&mut self, handle: usize) -> Option<abi::File> {
        self.close();
        let flags = cfg_select! { windows => libc::O_RDONLY | libc::O_BINARY, _ => libc::O_RDONLY };
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::open(self.name.as_ptr(), flags) };
        self.descriptor = (descriptor >= 0).then_some(descriptor);
        let (offset, size) = (self.offset as i64, self.size as i64);
        Some(abi::File { name: self.name.as_ptr(), descriptor: self.descriptor?, offset, size, handle })
    }

    pub(super) fn close(&mut self) {
        if let Some(descriptor) = self.descriptor.take() {
            // SAFETY: `open` gave the descriptor, and it is closed once.
            unsafe { libc::close(descriptor) };
        }
    }

    fn read(&mut self) -> io::Result<()> {
        let mut file = fs::File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        self.view.resize(self.size, 0);
        file.read_exact(&mut self.view)
    }
}

pub(super) fn exchange() -> MutexGuard<'static, Exchange> {
    static EXCHANGE: std::sync::LazyLock<Mutex<Exchange>> = std::sync::LazyLock::new(Mutex::default);
    EXCHANGE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn with_file(handle: usize, action: impl FnOnce(&mut PluginFile) -> Option<()>) -> Status {
    exchange().files.get_mut(handle.wrapping_sub(1)).and_then(action).map_or(FAILED, |()| OK)
}

/// # Safety
/// The pointer is null or a C string.
unsafe fn bytes_of(string: *const c_char) -> Vec<u8> {
    if string.is_null() { Vec::new() } else { unsafe { CStr::from_ptr(string) }.to_bytes().to_vec() }
}

/// # Safety
/// As for `bytes_of`.
unsafe fn text_of(string: *const c_char) -> String {
    String::from_utf8_lossy(&unsafe { bytes_of(string) }).into_owned()
}

pub(super) extern "C" fn register_claim(hook: Option<ClaimHook>) -> Status {
    exchange().claim = hook;
    OK
}

pub(super) extern "C" fn register_all_symbols_read(hook: Option<Hook>) -> Status {
    exchange().all_symbols_read = hook;
    OK
}

pub(super) extern "C" fn register_cleanup(hook: Option<Hook>) -> Status {
    exchange().cleanup = hook;
    OK
}

// SAFETY, for the rest of the file: the interface promises that the plugin's pointers are valid for
// the counts beside them, and that its strings end in a zero.

pub(super) unsafe extern "C" fn add_symbols(handle: usize, count: c_int, symbols: *const abi::Symbol) -> Status {
    let symbols = if count > 0 { unsafe { slice::from_raw_parts(symbols, count as usize) } } else { &[] };
    let decoded = symbols.iter().map(|symbol| {
        let role = match symbol.kinds & 0xff {
            // A definition in a COMDAT group counts as weak, since any copy of the group will do.
            0 if unsafe { bytes_of(symbol.comdat_key) }.is_empty() => Role::Definition,
            0 | 1 => Role::WeakDefinition,
            2 => Role::Reference,
            3 => Role::WeakReference,
            _ => Role::Common,
        };
        IrSymbol { name: unsafe { bytes_of(symbol.name) }, role, size: symbol.size, is_hidden: symbol.visibility > 1 }
    });
    with_file(handle, |file| {
        file.symbols.extend(decoded);
        Some(())
    })
}

pub(super) unsafe extern "C" fn get_symbols(handle: usize, count: c_int, symbols: *mut abi::Symbol) -> Status {
    let symbols = if count > 0 { unsafe { slice::from_raw_parts_mut(symbols, count as usize) } } else { &mut [] };
    with_file(handle, |file| {
        if symbols.len() != file.resolutions.len() {
            return None;
        }
        symbols.iter_mut().zip(&file.resolutions).for_each(|(symbol, &found)| symbol.resolution = found as c_int);
        Some(())
    })
}

pub(super) unsafe extern "C" fn get_input_file(handle: usize, out: *mut abi::File) -> Status {
    with_file(handle, |file| file.open(handle).map(|opened| unsafe { out.write(opened) }))
}

pub(super) extern "C" fn release_input_file(handle: usize) -> Status {
    with_file(handle, |file| {
        file.close();
        Some(())
    })
}

/// The view is a copy, since the plugin's threads may outlive a link that fails.
pub(super) unsafe extern "C" fn get_view(handle: usize, out: *mut *const c_void) -> Status {
    with_file(handle, |file| {
        if file.view.is_empty() {
            file.read().ok()?;
        }
        unsafe { out.write(file.view.as_ptr().cast()) };
        Some(())
    })
}

pub(super) unsafe extern "C" fn add_input_file(path: *const c_char) -> Status {
    exchange().added_files.push(unsafe { text_of(path) });
    OK
}

pub(super) unsafe extern "C" fn add_input_library(name: *const c_char) -> Status {
    exchange().added_libraries.push(unsafe { text_of(name) });
    OK
}

/// Records a `printf`-style message. The C function is variadic, which stable Rust cannot define, so this one takes
/// three word-sized arguments. Those are passed as to any other function, except on Apple's AArch64, where variadic
/// arguments go on the stack. The unnamed parameters use up the registers there.
pub(super) unsafe extern "C" fn message(
    level: c_int,
    format: *const c_char,
    #[cfg(all(target_vendor = "apple", target_arch = "aarch64"))] _: u128,
    #[cfg(all(target_vendor = "apple", target_arch = "aarch64"))] _: u128,
    #[cfg(all(target_vendor = "apple", target_arch = "aarch64"))] _: u128,
    first: *const c_char,
    second: *const c_char,
    third: *const c_char,
) -> Status {
    let format = unsafe { text_of(format) };
    let (mut text, mut rest) = (String::new(), format.as_str());
    for word in [first, second, third] {
        let Some((before, after)) = rest.split_once('%') else { break };
        let value = match after.bytes().next() {
            Some(b's') => unsafe { text_of(word) },
            Some(b'd' | b'i' | b'u') => (word.addr() as c_int).to_string(),
            _ => break,
        };
        text.extend([before, &value]);
        rest = &after[1..];
    }
    exchange().messages.push((level, text + rest));
    if level == abi::LEVEL_FATAL {
        // The plugin counts on this call not returning. The link goes on to fail without this thread.
        let waiter = exchange().waiter.take();
        waiter.map(|waiter| waiter.send(FAILED));
        loop {
            thread::park();
        }
    }
    OK
}
