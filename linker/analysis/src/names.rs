//! Names and numbers as people read them.

use std::borrow::Cow;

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

/// A size in the largest unit that it fills, with a decimal unless it is whole.
pub fn size(bytes: u64) -> String {
    let units = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
    match units.into_iter().find(|&(_, unit)| bytes >= unit) {
        Some((name, unit)) if bytes.is_multiple_of(unit) => format!("{} {name}", bytes / unit),
        Some((name, unit)) => format!("{:.1} {name}", bytes as f64 / unit as f64),
        None => format!("{bytes} B"),
    }
}
