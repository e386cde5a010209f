//! The types and numbers of the linker plugin interface, which GCC's and LLVM's plugins share.

use std::ffi::{c_char, c_int, c_void};

/// What every hook and callback returns.
pub(super) type Status = c_int;
pub(super) const OK: Status = 0;
pub(super) const FAILED: Status = 3;

pub(super) const LEVEL_ERROR: c_int = 2;
pub(super) const LEVEL_FATAL: c_int = 3;

pub(super) type OnLoad = unsafe extern "C" fn(*const Entry) -> Status;
pub(super) type ClaimHook = unsafe extern "C" fn(*const File, *mut c_int) -> Status;
pub(super) type Hook = unsafe extern "C" fn() -> Status;

/// `ld_plugin_tv`: one entry of the transfer vector, which passes settings and callbacks to the plugin.
#[repr(C)]
pub(super) struct Entry {
    pub tag: Tag,
    /// A number, a string or a function.
    pub value: *const c_void,
}

#[repr(C)]
pub(super) enum Tag {
    End = 0,
    ApiVersion = 1,
    OutputKind = 3,
    Option = 4,
    RegisterClaim = 5,
    RegisterAllSymbolsRead = 6,
    RegisterCleanup = 7,
    AddSymbols = 8,
    GetSymbols = 9,
    AddInputFile = 10,
    Message = 11,
    GetInputFile = 12,
    ReleaseInputFile = 13,
    AddInputLibrary = 14,
    OutputName = 15,
    GetView = 18,
    GetSymbolsV2 = 25,
}

/// An object, or the part of an archive that is one.
#[repr(C)]
pub(super) struct File {
    pub name: *const c_char,
    pub descriptor: c_int,
    pub offset: i64,
    pub size: i64,
    pub handle: usize,
}

#[repr(C)]
pub(super) struct Symbol {
    pub name: *const c_char,
    pub version: *const c_char,
    /// The low byte is the kind of definition.
    pub kinds: c_int,
    pub visibility: c_int,
    pub size: u64,
    pub comdat_key: *const c_char,
    pub resolution: c_int,
}

/// `ld_plugin_symbol_resolution`: how one of a claimed file's symbols was resolved.
#[derive(Clone, Copy)]
pub(crate) enum Resolution {
    /// Nothing defines it.
    Undefined = 1,
    /// This definition is used, and something that the compiler cannot see needs it.
    PrevailingDef = 2,
    /// This definition is used, by intermediate code only.
    PrevailingDefIrOnly = 3,
    /// Machine code or a script overrides this definition.
    PreemptedReg = 4,
    /// Other intermediate code overrides this definition.
    PreemptedIr = 5,
    /// This reference is resolved by intermediate code.
    ResolvedIr = 6,
    /// This reference is resolved by machine code or a script.
    ResolvedExec = 7,
}
