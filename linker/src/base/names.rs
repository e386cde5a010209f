//! Names and numbers as people read them.

use std::borrow::Cow;
use std::ffi::OsString;

/// A name from an input file.
pub fn text(name: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(name)
}

/// A Rust or C++ symbol as the source spells it, without Rust's hash.
pub fn demangle(name: &[u8]) -> String {
    let name = text(name);
    if let Ok(rust) = rustc_demangle::try_demangle(&name) {
        return format!("{rust:#}");
    }
    name.starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(name.as_bytes()).ok()?.demangle().ok())
        .flatten()
        .unwrap_or_else(|| name.into_owned())
}

/// A symbol without the numbers that compilers append to a local or a copy, and without these other suffixes.
pub fn unnumbered<'a>(mut name: &'a [u8], others: &[&str]) -> &'a [u8] {
    let is_word = |suffix| ["llvm"].iter().chain(others).any(|word| word.as_bytes() == suffix);
    while let Some(dot @ 1..) = memchr::memrchr(b'.', name)
        && (is_word(&name[dot + 1..]) || name[dot + 1..].iter().all(u8::is_ascii_digit))
    {
        name = &name[..dot];
    }
    name
}

/// A number with a comma between thousands.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Reads a number as C writes it: in hexadecimal after `0x`, and in octal after `0`.
pub fn c_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => u64::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

/// A size, to three digits or so.
pub fn size(bytes: u64) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.1} MiB", bytes as f64 / 1_048_576.0),
    }
}

/// Whether `__start_` and `__stop_` symbols can be spelt for a section of this name.
pub fn is_c_identifier(name: &[u8]) -> bool {
    name.first().is_some_and(|first| !first.is_ascii_digit())
        && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Whether a section has one of these names, alone or with a suffix.
#[inline]
pub fn is_in_family(name: &[u8], families: &[&[u8]]) -> bool {
    families.iter().any(|family| matches!(name.strip_prefix(*family), Some([] | [b'.', ..])))
}

/// Rebuilds part of an argument. File names on Unix need not be UTF-8.
pub fn os_string(bytes: &[u8]) -> OsString {
    #[cfg(unix)]
    return std::os::unix::ffi::OsStringExt::from_vec(bytes.to_vec());
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// Whether a terminal would obey a character, or reorder the text around it, rather than show it.
fn is_command(character: char) -> bool {
    matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || (character.is_control() && !matches!(character, '\n' | '\t'))
}

pub(crate) fn replace_commands(text: &str, escape: fn(char) -> String) -> Cow<'_, str> {
    match text.contains(is_command) {
        true => text.chars().map(|c| if is_command(c) { escape(c) } else { c.into() }).collect::<String>().into(),
        false => text.into(),
    }
}

/// Text from an input, with control characters escaped.
pub fn printable(text: &str) -> Cow<'_, str> {
    replace_commands(text, |character| character.escape_unicode().to_string())
}
