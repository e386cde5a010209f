//! The crates and libraries that own an image's bytes, and what names tell of them.

use foldhash::HashMap;

use super::{Index, Owner};

/// The owner of code that link-time optimisation made, when nothing tells its source.
pub const LINK_TIME_CODE: &str = "(link-time code)";

/// An owner, and whether it is a guess.
pub type Claim = (Index, bool);

/// The owners of an image's parts.
#[derive(Default)]
pub struct Owners {
    names: Vec<String>,
    by_name: HashMap<String, Index>,
}

impl Owners {
    /// Hands owners on along sorted edges to the parts that have none, breadth first, so that a
    /// table's strings follow the table. What several owners use goes to one, as a guess.
    pub fn spread(&self, known: &mut [Option<Claim>], edges: &[(Index, Index)]) {
        let was_known: Vec<_> = known.iter().map(Option::is_some).collect();
        let mut queue: Vec<Index> = (0..).zip(&was_known).filter(|node| *node.1).map(|node| node.0).collect();
        let mut next = 0;
        while let Some(&from) = queue.get(next) {
            let passes_on = |name: &String| !name.starts_with('(') || name == LINK_TIME_CODE;
            let owner = known[from as usize].filter(|owner| passes_on(&self.names[owner.0 as usize]));
            let own = edges[edges.partition_point(|edge| edge.0 < from)..].iter().take_while(|edge| edge.0 == from);
            for &(_, to) in own.filter(|_| owner.is_some()) {
                if known[to as usize].is_none() {
                    known[to as usize] = owner;
                    queue.push(to);
                }
            }
            next += 1;
        }
        for &(from, to) in edges.iter().filter(|edge| !was_known[edge.1 as usize]) {
            let user = known[from as usize].map(|owner| owner.0);
            known[to as usize].iter_mut().for_each(|owner| owner.1 |= user != Some(owner.0));
        }
    }

    /// The index of the owner of this name.
    pub fn intern(&mut self, name: &str) -> Index {
        self.by_name.get(name).copied().unwrap_or_else(|| {
            self.names.push(name.to_owned());
            *self.by_name.entry(name.to_owned()).or_insert(self.names.len() as Index - 1)
        })
    }

    /// The owners, with nothing to their names yet.
    pub fn list(self) -> Vec<Owner> {
        self.names.into_iter().map(|name| Owner { name, ..Owner::default() }).collect()
    }
}

/// Whether a compiler numbered this symbol, which then says nothing about its source.
pub fn is_made_up(name: &[u8]) -> bool {
    ["anon.", ".L", "OUTLINED_FUNCTION_"].iter().any(|start| name.starts_with(start.as_bytes()))
}

/// The end of a path from any host.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or_default()
}

/// The crate of one of rustc's files, which are named `CRATE-HASH...`. A crate's name has no dash.
pub fn crate_of_unit(file: &str) -> &str {
    let stem = file.split('.').next().unwrap_or_default();
    let is_hash = |suffix: &str| suffix.len() == 16 && suffix.bytes().all(|byte| byte.is_ascii_hexdigit());
    let stem = stem.rsplit_once('-').filter(|parts| is_hash(parts.1)).map_or(stem, |parts| parts.0);
    stem.rsplit('-').next().unwrap_or_default()
}

/// The crate that defines a Rust symbol, and whether that is a guess.
pub fn crate_of_symbol(name: &[u8]) -> Option<(&str, bool)> {
    if let Some(mut path) = name.strip_prefix(b"_R") {
        // The first crate in a path is the one that holds the item, or its `impl`.
        let mut is_guess = false;
        loop {
            path = match path {
                // The compiler files the panic handler and the allocator under a crate of its own.
                [b'C', rest @ ..] => {
                    return Some((
                        identifier(without_disambiguator(rest)).filter(|name| *name != "__rustc")?,
                        is_guess,
                    ));
                }
                [b'N', _, rest @ ..] | [b'I', rest @ ..] => rest,
                [b'M' | b'X', rest @ ..] => without_disambiguator(rest),
                // A trait's own method, for a type: the first crate named is as good as any.
                [_, rest @ ..] => {
                    is_guess = true;
                    &rest[memchr::memmem::find(rest, b"Cs")?..]
                }
                [] => return None,
            }
        }
    }
    let path = name.strip_prefix(b"_ZN")?;
    // Only its hash tells the older form of Rust's names from C++'s.
    let hash = memchr::memmem::rfind(path, b"17h").and_then(|at| path.get(at + 3..at + 20))?;
    let first = identifier(path).filter(|_| hash.ends_with(b"E"))?;
    if !first.starts_with("_$LT$") {
        return Some((first, false));
    }
    // `<Type as Trait>` does not say which of the two crates holds the `impl`.
    let before_path = &first[..first.find("..")?];
    Some((before_path.rsplit('$').next()?, true))
}

fn without_disambiguator(path: &[u8]) -> &[u8] {
    match path {
        [b's', rest @ ..] => memchr::memchr(b'_', rest).map_or(rest, |end| &rest[end + 1..]),
        _ => path,
    }
}

/// A name that follows its length.
fn identifier(bytes: &[u8]) -> Option<&str> {
    let (digits, rest) = bytes.split_at(bytes.iter().position(|byte| !byte.is_ascii_digit())?);
    let length: usize = str::from_utf8(digits).ok()?.parse().ok()?;
    // The newer form puts a separator before a name that starts with an underscore.
    let rest = rest.strip_prefix(b"_").filter(|rest| rest.starts_with(b"_")).unwrap_or(rest);
    str::from_utf8(rest.get(..length)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_name_their_crates() {
        let cases = [
            ("_ZN4core3fmt5write17h0123456789abcdefE", Some(("core", false))),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", Some(("core", false))),
            ("_ZN52_$LT$net..Ip$u20$as$u20$core..fmt..Display$GT$xxxxxx3fmt17h0123456789abcdefE", Some(("net", true))),
            ("_RNvMsa_NtCsjdLPsjnm1sV_4core3fmtNtB5_9Formatter3pad", Some(("core", false))),
            ("_RNvXs_CsaB_3appNtCs1_4core3Foo3fmt", Some(("app", false))),
            ("_RINvNtCs1_4core3ptr13drop_in_placeNtCs2_3app3FooEB2_", Some(("core", false))),
            ("_RNvYhNtCs1_5defmt6Format3fmt", Some(("defmt", true))),
            ("_RNvCs1_7___rustc17rust_begin_unwind", None),
            ("_ZNSt8ios_base4InitC1Ev", None),
            ("_ZN3foo3barEv", None),
            ("_Reset", None),
            ("main", None),
        ];
        for (name, expected) in cases {
            assert_eq!(crate_of_symbol(name.as_bytes()), expected, "{name}");
        }
    }
}
