//! Response files: `@file` stands for the arguments in that file.

use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;

use super::value::Value;
use crate::base::names::os_string;
use crate::base::store::read_stream;

/// GNU ld's limit. Files that each name the next twice would otherwise take for ever.
const MAX_FILES: usize = 2000;
const MAX_DEPTH: usize = 64;

/// How a response file separates and quotes its arguments.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quoting {
    Posix,
    Windows,
}

impl Quoting {
    pub(super) fn named(name: Value) -> Result<Self, String> {
        name.choice(&[("posix", Self::Posix), ("windows", Self::Windows)])
    }
}

/// As `expand`, for a tool that has no choice of quoting.
pub(crate) fn expand_response_files(args: Vec<OsString>) -> Result<Vec<OsString>, String> {
    expand(args, Quoting::Posix)
}

/// Replaces each `@file` with its contents.
pub(super) fn expand(args: Vec<OsString>, quoting: Quoting) -> Result<Vec<OsString>, String> {
    let mut expansion = Expansion { quoting, args: Vec::with_capacity(args.len()), open: Vec::new(), files: 0 };
    expansion.append(args)?;
    Ok(expansion.args)
}

struct Expansion {
    quoting: Quoting,
    args: Vec<OsString>,
    open: Vec<PathBuf>,
    files: usize,
}

impl Expansion {
    fn append(&mut self, args: Vec<OsString>) -> Result<(), String> {
        for arg in args {
            match arg.as_encoded_bytes().strip_prefix(b"@") {
                Some(path) => self.append_file(Value(path).path())?,
                None => self.args.push(arg),
            }
        }
        Ok(())
    }

    fn append_file(&mut self, path: PathBuf) -> Result<(), String> {
        let fail = |problem: &str| format!("response file `{}` {problem}", path.display());
        // Comparing spellings is enough: by its second time round, a cycle names a file exactly as it did before.
        if self.open.contains(&path) {
            return Err(fail("includes itself"));
        }
        self.files += 1;
        if self.files > MAX_FILES || self.open.len() == MAX_DEPTH {
            return Err(fail("is one of too many response files"));
        }
        let bytes = File::open(&path).and_then(read_stream);
        let bytes = bytes.map_err(|error| fail(&format!("cannot be read: {error}")))?;
        let args = split(&without_byte_order_mark(bytes), self.quoting).ok_or_else(|| fail("ends inside quotes"))?;
        self.open.push(path);
        self.append(args)?;
        self.open.pop();
        Ok(())
    }
}

/// Removes a byte order mark, and converts UTF-16, which PowerShell and MSBuild write, to UTF-8.
fn without_byte_order_mark(bytes: Vec<u8>) -> Vec<u8> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units).into_bytes()
    };
    match bytes.as_slice() {
        [0xef, 0xbb, 0xbf, rest @ ..] => rest.to_vec(),
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => bytes,
    }
}

/// Splits a text into arguments. Returns `None` if it ends inside quotes.
pub(super) fn split(mut text: &[u8], quoting: Quoting) -> Option<Vec<OsString>> {
    let mut args = Vec::new();
    loop {
        text = text.trim_ascii_start();
        if text.is_empty() {
            return Some(args);
        }
        let arg = match quoting {
            Quoting::Posix => posix_argument(&mut text)?,
            Quoting::Windows => windows_argument(&mut text)?,
        };
        if !arg.is_empty() {
            args.push(os_string(&arg));
        }
    }
}

fn posix_argument(text: &mut &[u8]) -> Option<Vec<u8>> {
    let plain = text.iter().position(|byte| matches!(byte, 0..=b'\'' | b'\\')).unwrap_or(text.len());
    let (mut arg, mut quote) = (text.split_off(..plain)?.to_vec(), None);
    while let Some(&byte) = text.split_off_first() {
        match (byte, text.first()) {
            // A backslash before what needs no escape belongs to a path such as `C:\sdk\libc.a`.
            (b'\\', Some(&next)) if next.is_ascii() && !next.is_ascii_alphanumeric() && !b"._".contains(&next) => {
                arg.push(next);
                text.split_off_first();
            }
            _ if quote == Some(byte) => quote = None,
            _ if quote.is_some() => arg.push(byte),
            (b'"' | b'\'', _) => quote = Some(byte),
            _ if byte.is_ascii_whitespace() => break,
            _ => arg.push(byte),
        }
    }
    quote.is_none().then_some(arg)
}

/// Backslashes are plain characters, except that before a quote each pair stands for one.
fn windows_argument(text: &mut &[u8]) -> Option<Vec<u8>> {
    let (mut arg, mut quoted, mut backslashes) = (Vec::new(), false, 0_usize);
    while let Some(&byte) = text.split_off_first() {
        match byte {
            b'"' => {
                arg.truncate(arg.len() - backslashes.div_ceil(2));
                if backslashes % 2 == 1 {
                    arg.push(byte);
                } else if quoted && text.first() == Some(&b'"') {
                    arg.push(byte);
                    text.split_off_first();
                } else {
                    quoted = !quoted;
                }
            }
            _ if byte.is_ascii_whitespace() && !quoted => break,
            _ => arg.push(byte),
        }
        backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
    }
    (!quoted).then_some(arg)
}
