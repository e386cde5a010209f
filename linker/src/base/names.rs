//! The spelling of names and numbers in inputs and messages.

use std::borrow::Cow;
use std::ffi::OsString;

pub(crate) use firmld_analysis::names::{demangle, grouped, size, text, unnumbered};

/// Reads a number as C writes it: in hexadecimal after `0x`, and in octal after `0`.
pub fn c_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => u64::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

/// Whether `__start_` and `__stop_` symbols can be spelt for a section of this name.
pub fn is_word(name: &[u8]) -> bool {
    !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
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
