//! Finds the definition that the user probably meant for an undefined symbol.

use cpp_demangle::DemangleOptions;
use memchr::memmem::Finder;
use object::elf;

use crate::base::names::{demangle, text};
use crate::model::input::{ObjectName, SymbolSection};
use crate::model::program::Program;

/// Comparing spellings takes quadratic time, and nobody types longer names.
const LONGEST_TYPED: usize = 128;

/// How a definition differs from the undefined symbol. The earlier variants are the likelier explanations.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mismatch {
    Dropped,
    Local,
    OtherHash,
    OtherParameters,
    CalledFromCpp,
    DefinedInCpp,
    DefinedInRust,
    Spelling,
}

pub(super) struct NearMiss {
    pub mismatch: Mismatch,
    pub fact: String,
    pub fix: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Language {
    C,
    Cpp,
    Rust,
}

/// A symbol's language, and its path without parameters or hash.
fn language_and_path(name: &[u8]) -> (Language, String) {
    if rustc_demangle::try_demangle(&text(name)).is_ok() {
        return (Language::Rust, demangle(name));
    }
    let options = DemangleOptions::new().no_params().no_return_type();
    let path =
        name.starts_with(b"_Z").then(|| cpp_demangle::Symbol::new(name).ok()?.demangle_with_options(&options).ok());
    path.flatten().map_or_else(|| (Language::C, text(name).into_owned()), |path| (Language::Cpp, path))
}

fn last_part(path: &str) -> &str {
    path.rsplit("::").next().unwrap_or(path)
}

/// The identifier by which source code names a symbol: the last part of its path.
pub(super) fn identifier(name: &[u8]) -> String {
    last_part(&language_and_path(name).1).to_owned()
}

struct Wanted<'n> {
    name: &'n [u8],
    language: Language,
    path: String,
    /// The last part of the path as C++ and Rust mangle it. A name that lacks this need not be demangled.
    mangled_part: Finder<'static>,
}

impl<'n> Wanted<'n> {
    fn new(name: &'n [u8]) -> Self {
        let (language, path) = language_and_path(name);
        let last = last_part(&path);
        // Rust puts a separator before a leading underscore, and constructors and operators have codes.
        let is_spelt = last.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let part = match last {
            _ if !is_spelt => path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or("").to_owned(),
            _ if last.starts_with('_') => last.to_owned(),
            _ => format!("{}{last}", last.len()),
        };
        Self { name, language, mangled_part: Finder::new(&part).into_owned(), path }
    }

    /// How a name differs, if only by mangling.
    fn by_mangling(&self, other: &[u8]) -> Option<Mismatch> {
        if self.language == Language::Cpp && other == last_part(&self.path).as_bytes() && !self.path.contains("::") {
            return Some(Mismatch::CalledFromCpp);
        }
        if !other.starts_with(b"_") || self.mangled_part.find(other).is_none() {
            return None;
        }
        let (language, path) = language_and_path(other);
        match (self.language, language) {
            (Language::C, Language::Cpp) if path == self.path => Some(Mismatch::DefinedInCpp),
            (Language::C, Language::Rust) if last_part(&path) == self.path && !path.contains('<') => {
                Some(Mismatch::DefinedInRust)
            }
            (Language::Cpp, Language::Cpp) if path == self.path => Some(Mismatch::OtherParameters),
            (Language::Rust, Language::Rust) if path == self.path => Some(Mismatch::OtherHash),
            _ => None,
        }
    }

    /// The edit distance between the names, if it is small enough for a typing error.
    fn edit_distance(&self, other: &[u8]) -> Option<usize> {
        let allowed = (self.name.len() / 4).min(2);
        if self.name.len() > LONGEST_TYPED || self.name.len().abs_diff(other.len()) > 2 {
            return None;
        }
        let [one, other] = [self.name, other].map(|name| text(name).trim_start_matches('_').to_ascii_lowercase());
        Some(strsim::osa_distance(&one, &other)).filter(|&edit_distance| edit_distance <= allowed)
    }
}

/// The definition that comes closest to `name`, among the objects and the archives' indices.
pub(super) fn closest(program: &Program, name: &[u8]) -> Option<NearMiss> {
    let wanted = Wanted::new(name);
    let mut found: Vec<(Mismatch, usize, &[u8], Option<ObjectName>)> = Vec::new();
    for (id, symbol) in program.symbols.iter().filter(|(_, symbol)| symbol.name != name) {
        let mangled = wanted.by_mangling(symbol.name).map(|mismatch| (mismatch, 0));
        let Some((mismatch, edit_distance)) =
            mangled.or_else(|| Some((Mismatch::Spelling, wanted.edit_distance(symbol.name)?)))
        else {
            continue;
        };
        if symbol.is_defined() {
            let object = symbol.object.filter(|_| symbol.slot.is_none()).map(|id| program.objects[id].name);
            found.push((mismatch, edit_distance, symbol.name, object));
        } else if let Some(&(member, _)) = program.unloaded_definitions(id).first() {
            found.push((mismatch, edit_distance, symbol.name, Some(member)));
        }
    }
    for object in &program.objects {
        for index in 1..object.symbols.count() {
            let symbol = object.symbol(index).filter(|own| own.section != SymbolSection::Undefined);
            let Some(symbol) = symbol.filter(|own| own.kind() != elf::STT_FILE) else { continue };
            let own = object.symbol_name(&symbol).unwrap_or_default();
            let mismatch = match index < object.first_global {
                true if own == name => Some(Mismatch::Local),
                // A static C++ function is mangled with `_ZL`, and rustc makes most functions with mangled names local.
                true => match wanted.by_mangling(own) {
                    Some(Mismatch::OtherParameters) if own.starts_with(b"_ZL") => Some(Mismatch::Local),
                    other => other.filter(|&mismatch| mismatch == Mismatch::DefinedInRust),
                },
                false => (own == name).then_some(Mismatch::Dropped),
            };
            found.extend(mismatch.map(|mismatch| (mismatch, 0, own, Some(object.name))));
        }
    }
    let (mismatch, _, other, object) =
        found.into_iter().min_by_key(|&(mismatch, edit_distance, ..)| (mismatch, edit_distance))?;
    let owner = object.map_or_else(|| "the script".to_owned(), |object| object.to_string());
    Some(describe(mismatch, &program.spell(other), &owner))
}

fn describe(mismatch: Mismatch, other: &str, owner: &str) -> NearMiss {
    let (how, fix) = match mismatch {
        Mismatch::Dropped => (
            " in a section that is not linked",
            "that section is excluded, or is in a group of which another object's copy is used: rebuild both alike",
        ),
        Mismatch::Local => (" as a local symbol", "remove `static` from its definition or, in assembly, add `.global`"),
        Mismatch::OtherHash => {
            (" with another hash", "the objects come from different builds of that crate: rebuild them")
        }
        Mismatch::OtherParameters => (", with other parameters", "make the declaration and the definition agree"),
        Mismatch::CalledFromCpp => (" with C linkage", "declare it `extern \"C\"` where C++ uses it"),
        Mismatch::DefinedInCpp => (" with C++ linkage", "define it as `extern \"C\"`"),
        Mismatch::DefinedInRust => {
            (" under a mangled name", "mark it `#[unsafe(no_mangle)]`, and a function `extern \"C\"`")
        }
        Mismatch::Spelling => ("", &*format!("did you mean `{other}`?")),
    };
    NearMiss { mismatch, fact: format!("{owner} defines `{other}`{how}"), fix: fix.to_owned() }
}
