//! The parts that functions play, as far as their names tell.

use firmld_boards::conventions as names;
use foldhash::HashMap;
use object::{Object, ObjectSymbol, SymbolKind};

use super::code::Code;
use crate::names::{text, unnumbered};

/// What a function of the C library does with memory.
#[derive(Clone, Copy)]
pub enum Memory {
    Copy,
    Fill,
    Allocate,
    /// With the position of the argument that points to the old memory.
    Resize(u8),
    /// Nothing that matters: it frees memory, or only computes.
    Leave,
}

/// What the names of one function say. A function that stands for several equal ones has all their parts.
#[derive(Clone, Copy, Default)]
pub struct Role {
    pub memory: Option<Memory>,
    /// It is the `fmt` of a trait such as `Debug`.
    pub formats: bool,
    /// It is a method of `core::fmt::Write`.
    pub writes: bool,
    /// It is such a method of the writer that indents.
    pub indents: bool,
    /// It is `core::fmt::write`.
    pub drives: bool,
    /// It is code of `core::fmt` whose calls through pointers go to formatters and writers.
    pub builds: bool,
    /// The same, but only to writers.
    pub prints: bool,
    /// It is code of `core` for formatting or panics, which keeps nothing that it is given.
    pub is_library: bool,
    /// The bytes that it moves are text.
    pub moves_text: bool,
    /// Its place among the functions that report a panic.
    pub panic_stage: Option<usize>,
    /// It is `write_fmt`, which only hands its writer on.
    pub hands_on: bool,
    pub polls_task: bool,
    pub is_executor: bool,
    pub recursion: Option<&'static names::LibraryRecursion>,
}

pub struct Roles(HashMap<u64, Role>);

impl Roles {
    pub fn new(code: &Code) -> Self {
        let mut roles = HashMap::<u64, Role>::default();
        for symbol in code.file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
            let name = text(unnumbered(symbol.name_bytes().unwrap_or_default(), &[]));
            let name = rustc_demangle::try_demangle(&name).map_or(name.to_string(), |rust| format!("{rust:#}"));
            roles.entry(symbol.address() & !1).or_default().add(&name);
        }
        Self(roles)
    }

    pub fn of(&self, function: u64) -> Role {
        self.0.get(&function).copied().unwrap_or_default()
    }

    pub fn any(&self, test: impl Fn(&Role) -> bool) -> bool {
        self.0.values().any(test)
    }
}

impl Role {
    fn add(&mut self, name: &str) {
        let plain = name.replace(['<', '>'], "");
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| plain.starts_with(prefix));
        self.memory = self.memory.or(memory(name));
        // A trait's method is `<T as Trait>::method`, `<impl Trait for T>::method` or `Trait::method`.
        let (owner, method) = name.rsplit_once("::").unwrap_or_default();
        let implements = |path: &str| {
            owner.ends_with(&format!(" as {path}>")) || owner.contains(&format!("<impl {path} for ")) || owner == path
        };
        let is_format_trait = |last: &&str| implements(&format!("{}{last}", names::FORMAT_LIBRARY));
        self.formats |= method == "fmt" && names::FORMAT_TRAITS.iter().any(is_format_trait);
        self.writes |= method.starts_with("write_") && implements(names::WRITER_TRAIT);
        self.indents |= self.writes && plain.starts_with(names::INDENTER);
        self.drives |= plain == names::FORMAT_DRIVER;
        // Closures may be the user's, and so may what is inlined into a generic function.
        self.builds |= starts(names::FORMAT_BUILDERS) && !name.contains("_with");
        self.prints |= starts(names::FORMAT_PRINTERS) && !starts(names::FORMAT_BUILDERS) && method != "write_fmt";
        self.is_library |= starts(&[names::FORMAT_LIBRARY]) || starts(names::PANIC_PREFIXES);
        let (stem, is_c) = (name.split('.').next().unwrap_or(name), !name.contains("::") && !name.starts_with("_Z"));
        self.moves_text |= names::TEXT_FUNCTIONS.contains(&stem)
            || is_c && names::TEXT_FUNCTION_PARTS.iter().any(|part| stem.contains(part));
        self.moves_text |= self.formats || self.writes || self.builds || self.prints;
        self.panic_stage = self.panic_stage.max(names::PANIC_ENTRIES.iter().position(|&entry| entry == name));
        self.hands_on |= self.writes && method == "write_fmt";
        self.polls_task |= plain.starts_with(names::TASK_POLL.0) && plain.ends_with(names::TASK_POLL.1);
        self.recursion = self.recursion.or(names::LIBRARY_RECURSION.iter().find(|known| known.function == name));
        self.is_executor |= starts(names::EXECUTORS);
    }
}

fn memory(name: &str) -> Option<Memory> {
    let lists = [
        (names::COPIERS, Memory::Copy),
        (names::FILLERS, Memory::Fill),
        (names::ALLOCATORS, Memory::Allocate),
        (names::DEALLOCATORS, Memory::Leave),
    ];
    let resizer = names::REALLOCATORS.iter().find(|known| known.0 == name).map(|known| Memory::Resize(known.1));
    let (starts, ends) = names::ARITHMETIC;
    let computes = starts.iter().any(|start| name.starts_with(start))
        || name.starts_with("__") && ends.iter().any(|end| name.ends_with(end));
    let listed = lists.into_iter().find(|list| list.0.contains(&name)).map(|list| list.1);
    listed.or(resizer).or(computes.then_some(Memory::Leave))
}
