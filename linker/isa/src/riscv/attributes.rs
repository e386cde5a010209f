//! Merges RISC-V's build attributes and ELF flags.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::attributes::{Conflict, Contributor, Subject, Tags, disagreement, unknown_tag};

const STACK_ALIGN: u64 = 4;
const ARCH: u64 = 5;
const UNALIGNED_ACCESS: u64 = 6;
const ATOMIC_ABI: u64 = 14;
const X3_USAGE: u64 = 16;
const PRIVILEGED_VERSION: [u64; 3] = [8, 10, 12];

/// The `e_flags` bit of code that may use 16-bit instructions.
pub const COMPRESSED: u32 = 1;
const FLOAT_ABI: u32 = 6;
const EMBEDDED_ABI: u32 = 8;

/// The values of `Tag_RISCV_atomic_abi`. Code for A6S works with that for either of the others.
const A6C: u64 = 1;
const A6S: u64 = 2;
const A7: u64 = 3;

/// The extensions whose instructions compilers emit unasked, each with the others that show a core to have them.
/// Those that only assembly and intrinsics use are left out, since such code can ask the core first.
const EMITTED_EXTENSIONS: &[(&str, &[&str])] = &[
    ("M", &[]),
    ("A", &["zaamo"]),
    ("F", &[]),
    ("D", &[]),
    ("Q", &[]),
    ("C", &["zca"]),
    ("V", &[]),
    ("Zmmul", &["m"]),
    ("Zaamo", &["a"]),
    ("Zalrsc", &["a"]),
    ("Zabha", &[]),
    ("Zacas", &[]),
    ("Zicond", &[]),
    ("Zilsd", &[]),
    ("Zfa", &[]),
    ("Zfh", &[]),
    ("Zfhmin", &["zfh"]),
    ("Zfinx", &[]),
    ("Zdinx", &[]),
    ("Zcmp", &[]),
    ("Zcmt", &[]),
    ("Zcb", &[]),
    ("Zca", &["c"]),
    ("Zcf", &["c"]),
    ("Zcd", &["c"]),
    ("Zba", &["b"]),
    ("Zbb", &["b"]),
    ("Zbs", &["b"]),
    ("Zbkb", &[]),
    ("Zve32x", &["v"]),
];

/// An extension that compiled code with the tags `needed` may use, and that none of `present` has.
pub fn missing_extension(needed: &Tags, present: &[&Tags]) -> Option<&'static str> {
    let needed = extensions(needed);
    let present: Vec<_> = present.iter().flat_map(|tags| extensions(tags)).collect();
    let lists = |list: &[String], name: &str| list.iter().any(|own| own.eq_ignore_ascii_case(name));
    let is_missing = |(name, others): &&(&str, &[&str])| {
        lists(&needed, name) && !lists(&present, name) && !others.iter().any(|other| lists(&present, other))
    };
    EMITTED_EXTENSIONS.iter().find(is_missing).map(|row| row.0)
}

/// Whether code with these attributes may use all 32 registers.
pub fn has_all_registers(tags: &Tags) -> bool {
    tags.texts.get(&ARCH).is_some_and(|arch| arch.get(4).is_some_and(|base| !base.eq_ignore_ascii_case(&b'e')))
}

/// Whether `x3` may hold the global pointer. The other uses are a shadow stack, a temporary and the platform's own.
pub fn has_global_pointer(tags: &Tags) -> bool {
    tags.number(X3_USAGE) <= 1
}

/// The first way in which the objects cannot work together, by the merge policies in the psABI's "Attributes".
pub fn conflict(inputs: &[Contributor]) -> Option<Conflict> {
    let is_known = |tag| {
        [STACK_ALIGN, ARCH, UNALIGNED_ACCESS, ATOMIC_ABI, X3_USAGE].contains(&tag) || PRIVILEGED_VERSION.contains(&tag)
    };
    let given = |tag: u64| move |tags: &Tags| Some(tags.number(tag)).filter(|&value| value != 0);
    let atomics = |tags: &Tags| match tags.number(ATOMIC_ABI) {
        A6C => Some("A6C"),
        A7 => Some("A7"),
        _ => None,
    };
    // These pairs use the same encodings for different instructions.
    let floats = |tags: &Tags| either(tags, [("f", &["f"]), ("zfinx", &["zfinx"])]);
    let compressed = |tags: &Tags| {
        let has_double_loads = has_extension(tags, "c") && has_extension(tags, "d");
        either(tags, [("zcd", &["zcd"]), ("zcmp or zcmt", &["zcmp", "zcmt"])]).or(has_double_loads.then_some("zcd"))
    };
    unknown_tag(inputs, is_known)
        .or_else(|| disagreement(inputs, "the stack's alignment", given(STACK_ALIGN)))
        .or_else(|| disagreement(inputs, "the ABI for atomics", atomics))
        .or_else(|| disagreement(inputs, "the use of x3", given(X3_USAGE)))
        .or_else(|| disagreement(inputs, "the registers for floating point", floats))
        .or_else(|| disagreement(inputs, "the extension that has the encodings of c.fsdsp", compressed))
}

/// The name of the first of two alternatives of which an object has an extension.
fn either(tags: &Tags, alternatives: [(&'static str, &[&str]); 2]) -> Option<&'static str> {
    let is_used = |(_, extensions): &(_, &[&str])| extensions.iter().any(|name| has_extension(tags, name));
    alternatives.into_iter().find(is_used).map(|(name, _)| name)
}

/// Whether code with these attributes may use an extension, which is named in lower case.
pub fn has_extension(tags: &Tags, name: &str) -> bool {
    extensions(tags).iter().any(|own| own == name)
}

/// The names of the extensions beyond the base instruction set, in lower case.
fn extensions(tags: &Tags) -> Vec<String> {
    let arch = String::from_utf8_lossy(tags.texts.get(&ARCH).map_or(&[][..], |arch| arch)).to_lowercase();
    arch.split('_').skip(1).map(|extension| split_version(extension).0.to_owned()).collect()
}

/// The image's attributes: every extension that an object uses, at its latest version.
pub fn merge_attributes(inputs: &[Contributor]) -> Tags {
    let mut merged = Tags::default();
    let mut extensions = BTreeMap::new();
    let mut width = String::new();
    for (_, tags) in inputs {
        for (&tag, &value) in tags.numbers.iter().filter(|(tag, _)| !PRIVILEGED_VERSION.contains(tag)) {
            let old = merged.numbers.entry(tag).or_insert(value);
            let needs_a6c = tag == ATOMIC_ABI && [[A6C, A6S], [A6S, A6C]].contains(&[*old, value]);
            *old = if needs_a6c { A6C } else { value.max(*old) };
        }
        let arch = String::from_utf8_lossy(tags.texts.get(&ARCH).map_or(&[][..], |arch| arch)).to_lowercase();
        let Some((prefix, list)) = arch.split_at_checked("rv32".len()) else { continue };
        width = prefix.to_owned();
        for (name, version) in list.split('_').map(split_version) {
            let known = extensions.entry((rank(name), name.to_owned())).or_insert(version);
            *known = version.max(*known);
        }
    }
    if let Some(latest) = inputs.iter().map(|(_, tags)| PRIVILEGED_VERSION.map(|tag| tags.number(tag))).max() {
        merged.numbers.extend(PRIVILEGED_VERSION.into_iter().zip(latest));
    }
    if !extensions.is_empty() {
        let spelt = extensions.iter().map(|((_, name), version)| match version {
            Some((major, minor)) => format!("{name}{major}p{minor}"),
            None => name.clone(),
        });
        merged.texts.insert(ARCH, (width + &spelt.collect::<Vec<_>>().join("_")).into_bytes());
    }
    merged
}

/// Splits `zicsr2p0` into its name and version.
fn split_version(extension: &str) -> (&str, Option<(u32, u32)>) {
    let versioned = || {
        let (rest, minor) = extension.rsplit_once('p')?;
        let name = rest.trim_end_matches(|letter: char| letter.is_ascii_digit());
        Some((name, Some((rest[name.len()..].parse().ok()?, minor.parse().ok()?))))
    };
    versioned().unwrap_or((extension, None))
}

/// The canonical order: single letters, then `z` extensions by their letter, then `s`, then `x`.
fn rank(name: &str) -> (u8, usize) {
    let letter = |letter: u8| "iemafdqlcbkjtpvnh".find(char::from(letter)).unwrap_or(usize::MAX);
    match *name.as_bytes() {
        [only] => (0, letter(only)),
        [b'z', second, ..] => (1, letter(second)),
        [b's', ..] => (2, 0),
        _ => (3, 0),
    }
}

/// The image's `e_flags`, from the objects with code, which must agree on how arguments are passed.
pub fn merge_flags<'p>(mut code: impl Iterator<Item = (&'p dyn Display, u32)>) -> (Option<u32>, Option<Conflict>) {
    const CONVENTION: u32 = FLOAT_ABI | EMBEDDED_ABI;
    let Some(first) = code.next() else { return (None, None) };
    let (mut merged, mut odd) = (first.1, None);
    for (name, flags) in code {
        merged |= flags & !CONVENTION;
        odd = odd.or(((flags ^ first.1) & CONVENTION != 0).then_some((name, flags)));
    }
    let describe = |(name, flags): (&dyn Display, u32)| {
        let floats = ["soft-float", "single-float", "double-float", "quad-float"][(flags & FLOAT_ABI) as usize / 2];
        format!("{name} uses the {floats}{} ABI", if flags & EMBEDDED_ABI == 0 { "" } else { " RVE" })
    };
    let conflict = odd.map(|odd| Conflict {
        subject: Subject::FloatAbi,
        message: "the objects disagree on how arguments are passed".to_owned(),
        notes: vec![describe(first), describe(odd)],
        help: "build all with the same -mabi",
    });
    (Some(merged), conflict)
}
