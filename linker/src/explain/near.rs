//! Definitions that were probably meant to serve an undefined symbol.

use cpp_demangle::DemangleOptions;
use memchr::memmem::Finder;
use object::elf;

use crate::base::names::{demangle, text};
use crate::model::input::{ObjectName, SymbolSection};
use crate::model::program::Program;

/// Comparing spellings takes quadratic time, and nobody types longer names.
const LONGEST_TYPED: usize = 128;

/// How a definition differs from what is wanted, the most telling first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kinship {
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
    pub kinship: Kinship,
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
fn read(name: &[u8]) -> (Language, String) {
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

/// The word by which source code names a symbol.
pub(super) fn identifier(name: &[u8]) -> String {
    last_part(&read(name).1).to_owned()
}

struct Wanted<'n> {
    name: &'n [u8],
    language: Language,
    path: String,
    /// The last part of the path as both languages mangle it, which spares most names the demangler.
    mangled_part: Finder<'static>,
}

impl<'n> Wanted<'n> {
    fn new(name: &'n [u8]) -> Self {
        let (language, path) = read(name);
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
    fn by_mangling(&self, other: &[u8]) -> Option<Kinship> {
        if self.language == Language::Cpp && other == last_part(&self.path).as_bytes() && !self.path.contains("::") {
            return Some(Kinship::CalledFromCpp);
        }
        if !other.starts_with(b"_") || self.mangled_part.find(other).is_none() {
            return None;
        }
        let (language, path) = read(other);
        match (self.language, language) {
            (Language::C, Language::Cpp) if path == self.path => Some(Kinship::DefinedInCpp),
            (Language::C, Language::Rust) if last_part(&path) == self.path && !path.contains('<') => {
                Some(Kinship::DefinedInRust)
            }
            (Language::Cpp, Language::Cpp) if path == self.path => Some(Kinship::OtherParameters),
            (Language::Rust, Language::Rust) if path == self.path => Some(Kinship::OtherHash),
            _ => None,
        }
    }

    /// How many slips of the finger lie between the names, if few enough do.
    fn slips(&self, other: &[u8]) -> Option<usize> {
        let allowed = (self.name.len() / 4).min(2);
        if self.name.len() > LONGEST_TYPED || self.name.len().abs_diff(other.len()) > 2 {
            return None;
        }
        let [one, other] = [self.name, other].map(|name| text(name).trim_start_matches('_').to_ascii_lowercase());
        Some(strsim::osa_distance(&one, &other)).filter(|&slips| slips <= allowed)
    }
}

/// The definition that comes closest to `name`, among the objects and the archives' indices.
pub(super) fn closest(program: &Program, name: &[u8]) -> Option<NearMiss> {
    let wanted = Wanted::new(name);
    let mut found: Vec<(Kinship, usize, &[u8], Option<ObjectName>)> = Vec::new();
    for (id, symbol) in program.symbols.iter().filter(|(_, symbol)| symbol.name != name) {
        let mangled = wanted.by_mangling(symbol.name).map(|kinship| (kinship, 0));
        let Some((kinship, slips)) = mangled.or_else(|| Some((Kinship::Spelling, wanted.slips(symbol.name)?))) else {
            continue;
        };
        if symbol.is_defined() {
            let object = symbol.object.filter(|_| symbol.slot.is_none()).map(|id| program.objects[id].name);
            found.push((kinship, slips, symbol.name, object));
        } else if let Some(&(member, _)) = program.unloaded_definitions(id).first() {
            found.push((kinship, slips, symbol.name, Some(member)));
        }
    }
    for object in &program.objects {
        for index in 1..object.symbols.count() {
            let symbol = object.symbol(index).filter(|own| own.section != SymbolSection::Undefined);
            let Some(symbol) = symbol.filter(|own| own.kind() != elf::STT_FILE) else { continue };
            let own = object.symbol_name(&symbol).unwrap_or_default();
            let kinship = match index < object.first_global {
                true if own == name => Some(Kinship::Local),
                // C++ mangles a static function differently, and Rust hides what it has mangled.
                true => match wanted.by_mangling(own) {
                    Some(Kinship::OtherParameters) if own.starts_with(b"_ZL") => Some(Kinship::Local),
                    other => other.filter(|&kinship| kinship == Kinship::DefinedInRust),
                },
                false => (own == name).then_some(Kinship::Dropped),
            };
            found.extend(kinship.map(|kinship| (kinship, 0, own, Some(object.name))));
        }
    }
    let (kinship, _, other, object) = found.into_iter().min_by_key(|&(kinship, slips, ..)| (kinship, slips))?;
    let owner = object.map_or_else(|| "the script".to_owned(), |object| object.to_string());
    Some(word(kinship, &program.spell(other), &owner))
}

fn word(kinship: Kinship, other: &str, owner: &str) -> NearMiss {
    let (how, fix) = match kinship {
        Kinship::Dropped => (
            " in a section that is not linked",
            "that section is excluded, or is in a group of which another object's copy is used: rebuild both alike",
        ),
        Kinship::Local => (" as a local symbol", "remove `static` from its definition or, in assembly, add `.global`"),
        Kinship::OtherHash => {
            (" with another hash", "the objects come from different builds of that crate: rebuild them")
        }
        Kinship::OtherParameters => (", with other parameters", "make the declaration and the definition agree"),
        Kinship::CalledFromCpp => (" with C linkage", "declare it `extern \"C\"` where C++ uses it"),
        Kinship::DefinedInCpp => (" with C++ linkage", "define it as `extern \"C\"`"),
        Kinship::DefinedInRust => {
            (" under a mangled name", "mark it `#[unsafe(no_mangle)]`, and a function `extern \"C\"`")
        }
        Kinship::Spelling => ("", &*format!("did you mean `{other}`?")),
    };
    NearMiss { kinship, fact: format!("{owner} defines `{other}`{how}"), fix: fix.to_owned() }
}
