//! Decides which crate or library each part of the image belongs to.
//!
//! Rust compiles generic and inlined code into the crate that uses it, and LTO compiles everything
//! into one object, so a Rust symbol's name counts for more than its file. What has no name belongs
//! to the code that refers to it.

use foldhash::HashMap;

use super::{Index, Node, SectionGraph};
use crate::ids::{IndexVec, ObjectId, index_vec};
use crate::input::ObjectName;
use crate::layout::Layout;
use crate::names::text;

/// The owners of a graph's nodes.
#[derive(Default)]
pub(super) struct Owners {
    pub(super) names: Vec<String>,
    /// Each node's owner, and whether that is a guess.
    pub(super) of_node: Vec<(Index, bool)>,
    by_name: HashMap<String, Index>,
}

impl Owners {
    pub(super) fn assign(layout: &Layout, graph: &SectionGraph) -> Self {
        let program = layout.program;
        let mut owners = Self::default();
        let mut of_object: IndexVec<ObjectId, Option<Index>> = index_vec![None; program.objects.len()];
        let mut of_file = |owners: &mut Self, id: ObjectId| {
            *of_object[id].get_or_insert_with(|| owners.intern(&owner_of_file(program.objects[id].name)))
        };
        let mut known: Vec<Option<(Index, bool)>> = Vec::with_capacity(graph.nodes.len());
        for node in &graph.nodes {
            let object = program.sections[node.section].object;
            let name = node.symbol.map(|symbol| graph.symbols[symbol].name);
            known.push(if let Some(made) = linker_part(layout, node) {
                Some((owners.intern(made), false))
            } else if let Some((krate, is_guess)) = name.and_then(crate_of_symbol).filter(|found| found.0 != "__rustc")
            {
                let owner = owners.intern(krate);
                Some((owner, is_guess && owner != of_file(&mut owners, object)))
            } else if is_compiled_at_link_time(program.objects[object].name) {
                // The compiler adds suffixes such as `.constprop.0`, and inlines across files.
                let stem = name.and_then(|name| name.split(|&byte| byte == b'.').next());
                let source = stem.and_then(|stem| program.symbols[program.symbols.find(stem)?].source);
                source.map(|source| (of_file(&mut owners, source), true))
            } else {
                let is_anonymous = name.is_none() || layout.contents.was_moved(node.section);
                (!is_anonymous || program.sections[node.section].shape.is_executable())
                    .then(|| (of_file(&mut owners, object), false))
            });
        }

        // Names spread along the edges, breadth first, so that a table's strings follow the table.
        let mut queue: Vec<Index> = (0..).zip(&known).filter(|node| node.1.is_some()).map(|node| node.0).collect();
        let named = queue.len();
        let mut next = 0;
        while let Some(&from) = queue.get(next) {
            let owner = known[from as usize].filter(|owner| !owners.names[owner.0 as usize].starts_with('('));
            for edge in graph.dependencies(from).iter().filter(|_| owner.is_some()) {
                if known[edge.to as usize].is_none() {
                    known[edge.to as usize] = owner;
                    queue.push(edge.to);
                }
            }
            next += 1;
        }
        for &node in &queue[named..] {
            let owner = known[node as usize].map(|owner| owner.0);
            let is_shared = graph.dependents(node).any(|edge| known[edge.from as usize].map(|owner| owner.0) != owner);
            known[node as usize].iter_mut().for_each(|owner| owner.1 |= is_shared);
        }
        for (node, known) in graph.nodes.iter().zip(known) {
            let object = program.sections[node.section].object;
            let owner = known.unwrap_or_else(|| {
                (of_file(&mut owners, object), is_compiled_at_link_time(program.objects[object].name))
            });
            owners.of_node.push(owner);
        }
        owners
    }

    fn intern(&mut self, name: &str) -> Index {
        self.by_name.get(name).copied().unwrap_or_else(|| {
            self.names.push(name.to_owned());
            *self.by_name.entry(name.to_owned()).or_insert(self.names.len() as Index - 1)
        })
    }
}

/// The owner of what the linker makes or pools.
fn linker_part(layout: &Layout, node: &Node) -> Option<&'static str> {
    let section = &layout.program.sections[node.section];
    match () {
        _ if node.is_trailer => Some("(veneers)"),
        _ if section.shape.is_unwind_index() || section.is_eh_frame() => Some("(unwind tables)"),
        _ => (section.object == layout.program.made.object).then_some("(linker)"),
    }
}

fn is_compiled_at_link_time(name: ObjectName) -> bool {
    name.member.is_none() && (name.path.contains(".ltrans") || name.path.contains("lto-llvm"))
}

/// The crate of an rlib or of rustc's object, the name of a library, or that of any other object.
pub fn owner_of_file(name: ObjectName) -> String {
    let file = name.path.rsplit(['/', '\\']).next().unwrap_or_default();
    let member = text(name.member.unwrap_or_default());
    // rustc's files are named `CRATE-HASH...`, and a crate's name has no dash.
    let crate_in = |file: &str| {
        let stem = file.split('.').next().unwrap_or_default();
        let is_hash = |suffix: &str| suffix.len() == 16 && suffix.bytes().all(|byte| byte.is_ascii_hexdigit());
        let stem = stem.rsplit_once('-').filter(|parts| is_hash(parts.1)).map_or(stem, |parts| parts.0);
        stem.rsplit('-').next().unwrap_or_default().to_owned()
    };
    match () {
        _ if file.ends_with(".rlib") => crate_in(file.strip_prefix("lib").unwrap_or(file)),
        _ if member.ends_with(".rcgu.o") => crate_in(&member),
        _ if file.ends_with(".rcgu.o") => crate_in(file),
        _ if is_compiled_at_link_time(name) => "(link-time code)".to_owned(),
        _ => file.strip_suffix(".a").unwrap_or(file).to_owned(),
    }
}

/// The crate that defines a Rust symbol, and whether that is a guess.
pub fn crate_of_symbol(name: &[u8]) -> Option<(&str, bool)> {
    if let Some(mut path) = name.strip_prefix(b"_R") {
        // The first crate in a path is the one that holds the item, or its `impl`.
        let mut is_guess = false;
        loop {
            path = match path {
                [b'C', rest @ ..] => return Some((identifier(without_disambiguator(rest))?, is_guess)),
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
            ("_RNvCs1_7___rustc17rust_begin_unwind", Some(("__rustc", false))),
            ("_ZNSt8ios_base4InitC1Ev", None),
            ("_ZN3foo3barEv", None),
            ("_Reset", None),
            ("main", None),
        ];
        for (name, expected) in cases {
            assert_eq!(crate_of_symbol(name.as_bytes()), expected, "{name}");
        }
    }

    #[test]
    fn files_name_their_owners() {
        let cases = [
            ("deps/libcortex_m-0123456789abcdef.rlib", Some("x.o"), "cortex_m"),
            ("deps/app-0123456789abcdef.app.27c908c9-cgu.0.rcgu.o", None, "app"),
            ("C:\\sdk\\libc_nano.a", Some("memcpy.o"), "libc_nano"),
            ("libffi.a", Some("core-0123456789abcdef.core.1-cgu.0.rcgu.o"), "core"),
            ("build/main.o", None, "main.o"),
        ];
        for (path, member, expected) in cases {
            assert_eq!(owner_of_file(ObjectName { path, member: member.map(str::as_bytes) }), expected);
        }
    }
}
