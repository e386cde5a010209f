//! The random choices that make up a program. Its sources follow from them, and from a fault if it has one.

use fastrand::Rng;
use firmld_tests::arch::Arch;
use firmld_tests::linker::Dialect;
use std::collections::HashMap;

/// Everything that start-up code, script and `main` have to agree on. The sources write `$role` for a name.
pub struct Design {
    pub seed: u64,
    pub arch: Arch,
    pub dialect: Dialect,
    /// In the order in which they are initialised. `.data` and `.bss` are among them.
    pub areas: Vec<Area>,
    pub is_assembly: bool,
    /// Whether the script gives start-up code a copy table and a zero table, and not symbols for each area.
    pub has_tables: bool,
    /// Whether the loops in C are functions of their own.
    pub has_helpers: bool,
    pub has_constructors: bool,
    /// Whether start-up code calls a function in RAM, if there is one, once it is copied.
    pub calls_ram_early: bool,
    pub has_noinit: bool,
    /// Whether there is a buffer that nothing initialises, since `main` writes it before reading it.
    pub has_buffer: bool,
    pub has_global_pointer: bool,
    /// Whether `memcpy` and `memset` are the program's, and not newlib's.
    pub has_own_library: bool,
    pub names_entry: bool,
    pub has_region_attributes: bool,
    pub bss_comes_first: bool,
    pub collects_garbage: bool,
    pub clock_set_up: Option<ClockSetUp>,
    pub vectors: Vectors,
    pub stack: Stack,
    /// The driver and options for the start-up file, and for the file with `main`.
    pub compilers: [(&'static str, Vec<&'static str>); 2],
}

/// An output section in RAM that has to be copied or zeroed.
pub struct Area {
    /// The prefix of its names, such as `$data_start`.
    pub role: &'static str,
    pub is_copied: bool,
    pub is_in_second_bank: bool,
    /// Whether `main` initialises it.
    pub is_late: bool,
    /// The script has a rule for each.
    pub inputs: [Input; 2],
    pub style: Loop,
}

/// What one rule of the script gathers.
pub struct Input {
    pub placement: Placement,
    pub contents: Vec<Object>,
}

#[derive(Clone, PartialEq)]
pub enum Placement {
    /// The compiler's own sections.
    Default,
    Common,
    Section(String),
}

pub enum Object {
    /// A scalar if it has no length. Its values are made from `base`.
    Variable {
        name: String,
        element: &'static str,
        length: Option<u32>,
        base: u32,
    },
    Function {
        name: String,
        base: u32,
    },
}

#[derive(Clone, Copy)]
pub struct Loop {
    pub shape: Shape,
    /// The bytes that a round stores: 1, 4 or 16.
    pub unit: u32,
    /// Whether the script works out the size, for a shape that needs one.
    pub has_size_symbol: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// While a pointer is below the end.
    Below,
    /// Until it equals the end.
    Unequal,
    /// The pointers go up while a count goes down.
    Counted,
    IndexUp,
    IndexDown,
    /// `memcpy` or `memset`.
    Call,
}

/// A function like CMSIS's `SystemInit`.
#[derive(Clone, Copy)]
pub struct ClockSetUp {
    pub runs_first: bool,
    pub has_timeout: bool,
}

/// Which handlers are in use at `main`.
#[derive(Clone, Copy, PartialEq)]
pub enum Vectors {
    /// Those of reset, which on RISC-V are none.
    Unchanged,
    /// VTOR or `mtvec` is set to an address in flash.
    InFlash,
    /// VTOR is set to a copy of the table.
    InRam,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stack {
    TopOfRam,
    BelowVariables,
    AboveVariables,
}

impl Loop {
    fn new(rng: &mut Rng) -> Self {
        use Shape::*;
        let shape = pick(rng, &[Below, Below, Unequal, Counted, IndexUp, IndexDown, Call]);
        let unit = match shape {
            Below | Unequal | Counted => pick(rng, &[1, 4, 4, 16]),
            IndexUp | IndexDown => pick(rng, &[1, 4, 4]),
            Call => 1,
        };
        Self { shape, unit, has_size_symbol: rng.bool() }
    }

    /// Whether it is given a size, and not an end.
    pub fn takes_size(self) -> bool {
        !matches!(self.shape, Shape::Below | Shape::Unequal)
    }
}

impl Design {
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let arch = pick(
            rng,
            &[Arch::Thumbv6m, Arch::Thumbv6m, Arch::Thumbv7m, Arch::Thumbv7m, Arch::Rv32, Arch::Rv32, Arch::Rv64],
        );
        let (is_assembly, has_tables) = (rng.bool(), rng.u8(..3) == 0);
        let mut compilers = [(); 2].map(|()| {
            let mut options = vec![pick(rng, &["-O0", "-Os", "-O2"])];
            options.extend(
                ["-g", "-ffunction-sections", "-fdata-sections", "-ffreestanding"].iter().filter(|_| rng.bool()),
            );
            (pick(rng, &["gcc", "clang"]), options)
        });
        // Otherwise the loop in `memset` may become a call to `memset`.
        compilers[1].1.push("-ffreestanding");
        let vectors = match arch {
            Arch::Thumbv6m => Vectors::Unchanged,
            Arch::Rv32 | Arch::Rv64 => pick(rng, &[Vectors::Unchanged, Vectors::InFlash]),
            _ => pick(rng, &[Vectors::Unchanged, Vectors::InFlash, Vectors::InRam]),
        };
        Self {
            seed,
            arch,
            dialect: pick(rng, &[Dialect::Gnu, Dialect::Gnu, Dialect::Lld]),
            areas: areas(rng, has_tables),
            is_assembly,
            has_tables,
            has_helpers: rng.bool(),
            has_constructors: rng.bool(),
            calls_ram_early: rng.bool(),
            has_noinit: rng.u8(..3) == 0,
            has_buffer: rng.u8(..3) == 0,
            has_global_pointer: !arch.is_arm() && rng.u8(..4) != 0,
            has_own_library: !arch.is_arm() || rng.bool(),
            names_entry: rng.u8(..4) != 0,
            has_region_attributes: rng.u8(..4) != 0,
            bss_comes_first: rng.u8(..5) == 0,
            collects_garbage: rng.bool(),
            clock_set_up: (rng.u8(..3) != 0).then(|| ClockSetUp { runs_first: rng.bool(), has_timeout: rng.bool() }),
            vectors,
            stack: pick(rng, &[Stack::TopOfRam, Stack::TopOfRam, Stack::BelowVariables, Stack::AboveVariables]),
            compilers,
        }
    }

    /// The start and length of flash and of the two banks of RAM, all within what the QEMU board has.
    pub fn memories(&self) -> [(u64, u64); 3] {
        match self.arch {
            Arch::Thumbv6m => [(0, 0x2_0000), (0x2000_0000, 0x2000), (0x2000_3000, 0x1000)],
            Arch::Rv32 | Arch::Rv64 => [(0x8000_1000, 0x2_0000), (0x8040_0000, 0x8000), (0x8060_0000, 0x2000)],
            _ => [(0, 0x2_0000), (0x2000_0000, 0x8000), (0x2100_0000, 0x2000)],
        }
    }

    pub fn word_size(&self) -> u32 {
        if self.arch == Arch::Rv64 { 8 } else { 4 }
    }

    pub fn sets_vtor(&self) -> bool {
        self.arch.is_arm() && self.vectors != Vectors::Unchanged
    }

    /// Whether the script works out an area's size. RV64's C code cannot reach so small an address.
    pub fn uses_size_symbol(&self, area: &Area) -> bool {
        let is_chosen = area.style.has_size_symbol && self.arch != Arch::Rv64;
        area.style.takes_size() && (is_chosen || self.has_tables && !area.is_late)
    }

    /// The name of a function that runs in RAM and that start-up code copies, if there is one.
    pub fn function_in_ram(&self) -> Option<&str> {
        let inputs = self.areas.iter().filter(|area| !area.is_late).flat_map(|area| &area.inputs);
        inputs.flat_map(|input| &input.contents).find_map(|object| match object {
            Object::Function { name, .. } => Some(name.as_str()),
            Object::Variable { .. } => None,
        })
    }

    /// Replaces each `$role` by a name that means nothing, and is the same in every file of the seed.
    pub fn with_invented_names(&self, text: &str) -> String {
        let (mut pieces, mut names) = (text.split('$'), HashMap::new());
        let mut out = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (role, rest) =
                piece.split_at(piece.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(piece.len()));
            let name = names.entry(role).or_insert_with(|| {
                let rng = &mut Rng::with_seed(
                    role.bytes().fold(self.seed, |hash, byte| hash.wrapping_mul(131) ^ u64::from(byte)),
                );
                // Without vowels, no name can hold a word such as `ram` or `init`.
                (0..9).map(|_| char::from(pick(rng, b"fghjknpqvwxyz"))).collect::<String>()
            });
            // `__global_pointer$` is the ABI's name, and stays.
            out += if role.is_empty() { "$" } else { name };
            out += rest;
        }
        out
    }
}

fn areas(rng: &mut Rng, has_tables: bool) -> Vec<Area> {
    let table_styles = [Loop::new(rng), Loop::new(rng)];
    let mut areas = Vec::new();
    for (role, is_copied, percent) in [
        ("data", true, 100),
        ("bss", false, 100),
        ("data2", true, 40),
        ("bss2", false, 30),
        ("code", true, 30),
        ("late_data", true, 20),
        ("late_bss", false, 20),
    ] {
        if rng.u8(..100) >= percent {
            continue;
        }
        let inputs = [0, 1].map(|nth| {
            let placement = match (role, nth) {
                ("data" | "bss", 0) => Placement::Default,
                ("bss", _) => Placement::Common,
                _ if is_copied => Placement::Section(format!(".${role}_input{nth}")),
                _ => Placement::Section(format!(".bss.${role}_input{nth}")),
            };
            let is_code = role == "code" || (role, nth) == ("data", 1) && rng.u8(..3) == 0;
            let contents = (0..rng.u8(1..4)).map(|n| object(rng, format!("${role}_{nth}_{n}"), is_code, is_copied));
            Input { placement, contents: contents.collect() }
        });
        let is_late = role.starts_with("late");
        let style = if has_tables && !is_late { table_styles[usize::from(is_copied)] } else { Loop::new(rng) };
        let is_in_second_bank = is_late || role.ends_with('2') || role == "code" && rng.bool();
        areas.push(Area { role, is_copied, is_in_second_bank, is_late, inputs, style });
    }
    if rng.u8(..3) == 0 {
        rng.shuffle(&mut areas);
    }
    areas
}

fn object(rng: &mut Rng, name: String, is_code: bool, is_copied: bool) -> Object {
    let base = if is_copied { rng.u32(1..100) } else { 0 };
    if is_code {
        return Object::Function { name, base };
    }
    let length = rng.bool().then(|| rng.u32(1..40));
    Object::Variable { name, element: pick(rng, &["char", "short", "int", "int"]), length, base }
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
