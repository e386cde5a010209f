//! Random scripts, shaped like a vendor's: code and constants in flash, then data in RAM.

use super::expression::{Scope, alignment};
use super::tree::Node;
use super::{chance, pick};
use crate::linker::Dialect;
use fastrand::Rng;

/// Where an output section lives.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Flash,
    /// In RAM, with its contents in flash.
    Copied,
    /// In RAM, without contents.
    Reserved,
}

/// Output sections in order, each with the odds that a script has it. The inputs of the others are orphans.
const OUTPUTS: [(&str, Role, u32); 13] = [
    (".vectors", Role::Flash, 100),
    (".text", Role::Flash, 100),
    (".rodata", Role::Flash, 90),
    (".table", Role::Flash, 85),
    (".header", Role::Flash, 20),
    (".ramfunc", Role::Copied, 85),
    (".data", Role::Copied, 100),
    (".fast", Role::Copied, 85),
    (".tdata", Role::Copied, 85),
    (".tbss", Role::Reserved, 85),
    (".bss", Role::Reserved, 100),
    (".noinit", Role::Reserved, 85),
    (".heap", Role::Reserved, 40),
];

struct Writer<'a> {
    rng: &'a mut Rng,
    dialect: Dialect,
    scope: Scope,
    names: u32,
    has_fast_ram: bool,
    has_program_headers: bool,
    /// Blocks of `SECTIONS` that end in `INSERT`.
    insertions: Vec<Node>,
}

/// A script that defines `inputs::SCRIPT_SYMBOLS`.
pub fn generate(rng: &mut Rng, dialect: Dialect, has_program_headers: bool) -> Node {
    let has_fast_ram = chance(rng, 40);
    let scope = Scope { nests_align: dialect == Dialect::Gnu, ..Scope::default() };
    let mut writer =
        Writer { rng, dialect, scope, names: 0, has_fast_ram, has_program_headers, insertions: Vec::new() };
    let mut script = vec![Node::required("ENTRY(_start)\n"), writer.memory()];
    script.push(Node::optional("_stack_top = ORIGIN(RAM) + LENGTH(RAM);\n"));
    for _ in 0..writer.rng.u32(..3) {
        let (name, value) = (writer.name("n"), writer.scope.number(writer.rng, 2));
        script.push(Node::optional(format!("{name} = {value};\n")));
        writer.scope.constants.push(name);
    }
    if has_program_headers {
        script.push(Node::required("PHDRS { flash PT_LOAD; copied PT_LOAD; banks PT_LOAD; ram PT_LOAD; fast PT_LOAD; spare PT_LOAD; tls PT_TLS; }\n"));
    }
    let sections = writer.sections();
    script.push(sections);
    script.append(&mut writer.insertions);
    if writer.chance(30) {
        let (name, value) = (writer.name("p"), writer.scope.address(writer.rng));
        script.push(Node::optional(format!(
            "PROVIDE({name} = {value}); PROVIDE(vectors = {name}); {name}_user = {name};\n"
        )));
    }
    script.extend((0..writer.rng.u32(..4)).map(|_| Node::optional(writer.assignment() + "\n")));
    script.push(Node::optional(format!("PROVIDE(_provided = {});\n", writer.scope.address(writer.rng))));
    Node::required("").with(script)
}

impl Writer<'_> {
    fn chance(&mut self, percent: u32) -> bool {
        chance(self.rng, percent)
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        pick(self.rng, choices)
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("_{prefix}{}", self.names)
    }

    fn memory(&mut self) -> Node {
        let flash = self.pick(&["0", "0x08000000", "0x08000000", "0x10000100", "0x00027000"]);
        let mut regions =
            vec![("FLASH", " (rx)", flash, "256K"), ("RAM", self.pick(&[" (rwx)", " (rw)"]), "0x20000000", "64K")];
        regions.extend(self.has_fast_ram.then_some(("FAST", " (rw)", "0x30000000", "0x8000")));
        self.scope.regions = regions.iter().map(|region| region.0).collect();
        let has_attributes = self.chance(75);
        let lines = regions.into_iter().map(|(name, attributes, origin, length)| {
            // Regions stay: GNU ld only warns of a missing one, which would be another disagreement.
            Node::required(format!("  {name}"))
                .with(has_attributes.then(|| Node::optional(attributes)))
                .then(format!(" : ORIGIN = {origin}, LENGTH = {length}\n"))
        });
        Node::required("MEMORY {\n").with(lines).then("}\n")
    }

    fn sections(&mut self) -> Node {
        let mut commands = Vec::new();
        let (has_banks, has_log) =
            (self.chance(25) && !(self.has_program_headers && self.dialect == Dialect::Lld), self.chance(30));
        let mut previous = "";
        for (name, role, odds) in OUTPUTS {
            // GNU ld leaves thread-local orphans in load order, so that zeros can overlap initial values.
            let is_needed = name == ".tbss" && self.dialect == Dialect::Gnu && previous != ".tdata";
            if !self.chance(odds) && !is_needed {
                continue;
            }
            previous = name;
            // With `INSERT`, GNU ld reads its built-in script as well.
            if name == ".table" && self.dialect == Dialect::Lld && !self.has_program_headers && self.chance(20) {
                self.insert(name, role);
                continue;
            }
            let output = self.output(name, role);
            commands.push(if is_needed { output.kept() } else { output });
            if name == ".data" && has_banks {
                commands.push(self.overlay());
            }
            if role == Role::Copied && self.chance(60) {
                commands.push(Node::optional(format!("  {} = LOADADDR({name});\n", self.name("load"))));
            }
            if self.chance(12) {
                commands.push(Node::optional(format!("  {}\n", self.label())));
            }
            if self.chance(12) {
                commands.push(Node::optional(format!("  {}\n", self.assignment())));
            }
        }
        if has_log {
            let (address, kind) = (self.pick(&["", "", " 0", " 0x100"]), self.pick(&["INFO", "COPY"]));
            commands.push(Node::optional(format!("  .log{address} ({kind}) : {{ KEEP(*(.log*)) }}\n")));
        }
        if self.chance(80) {
            commands.push(Node::optional("  /DISCARD/ : { *(.unwanted*) }\n"));
        }
        if self.dialect == Dialect::Gnu {
            // GNU ld makes these empty sections, which would be orphans that others follow.
            commands.push(Node::required("  /DISCARD/ : { *(.rel.* .rela.* .iplt .igot.plt) }\n"));
        }
        Node::required("SECTIONS {\n").with(commands).then("}\n")
    }

    fn insert(&mut self, name: &'static str, role: Role) {
        // What the section defines is not to be used before it, wherever it goes.
        let outer = self.scope.clone();
        (self.scope.constants, self.scope.labels, self.scope.sections) = Default::default();
        let (output, side) = (self.output(name, role), self.pick(&["AFTER", "BEFORE"]));
        self.insertions.push(Node::optional("SECTIONS {\n").with([output]).then(format!("}} INSERT {side} .text;\n")));
        self.scope = outer;
    }

    fn overlay(&mut self) -> Node {
        let members = [".bank1", ".bank2"].map(|name| {
            let body = Node::optional(format!(" KEEP(*({name}*))"));
            // lld reads a data command in an overlay as a file's name.
            let data = if self.dialect == Dialect::Gnu { self.pick(&[" LONG(1)", " SHORT(2)", ""]) } else { "" };
            Node::required(format!(" {name} {{")).with([body]).then(format!("{data} }}"))
        });
        let (stored, regions) = match self.dialect == Dialect::Gnu && self.chance(50) {
            true => ("", "> RAM AT> FLASH"),
            false => (" AT(ORIGIN(FLASH) + 128K)", "> RAM"),
        };
        let header = if self.has_program_headers { " :banks" } else { "" };
        Node::optional(format!("  OVERLAY :{stored} {{")).with(members).then(format!(" }} {regions}{header}\n"))
    }

    fn output(&mut self, name: &'static str, role: Role) -> Node {
        let mut head = Vec::new();
        if name == ".vectors" && self.chance(30) {
            head.push(Node::optional(self.pick(&[" ORIGIN(FLASH)", " ORIGIN(FLASH) + 0x100"])));
        }
        if role == Role::Reserved && name != ".tbss" && self.chance(60) {
            head.push(Node::optional(" (NOLOAD)"));
        }
        head.push(Node::required(" :"));
        // Sections that share an entry of `PHDRS` are stored alike.
        let storage = match self.rng.u32(..20).max(if self.has_program_headers { 3 } else { 0 }) {
            0 if role == Role::Copied => {
                head.push(Node::required(format!(
                    " AT(ORIGIN(FLASH) + {}K)",
                    140 + 4 * self.scope.sections.len() + name.len()
                )));
                ""
            }
            1 if role == Role::Copied => "",
            2 if role == Role::Reserved => " AT> FLASH",
            _ if role == Role::Copied => " AT> FLASH",
            _ => "",
        };
        if self.chance(35) {
            head.push(Node::optional(format!(" ALIGN({})", alignment(self.rng))));
        } else if !storage.is_empty() && self.dialect == Dialect::Gnu && self.chance(10) {
            head.push(Node::optional(" ALIGN_WITH_INPUT"));
        }
        if self.chance(4) {
            head.push(Node::optional(format!(" SUBALIGN({})", alignment(self.rng))));
        }

        let mut body = self.body(name, role);
        if self.has_program_headers && role == Role::Copied && self.dialect == Dialect::Gnu {
            // If a segment starts without bytes, GNU ld stores the rest elsewhere than `LOADADDR` says.
            body.push(Node::required(" LONG(0)"));
        }
        let ram = if self.has_fast_ram && [".fast", ".noinit"].contains(&name) { "FAST" } else { "RAM" };
        let mut tail = vec![Node::required(match role {
            Role::Flash => " } > FLASH".to_owned(),
            _ => format!(" }} > {ram}{storage}"),
        })];
        if self.has_program_headers {
            tail.push(Node::required(match role {
                Role::Flash => " :flash",
                Role::Copied if ram == "FAST" => " :fast",
                Role::Reserved if ram == "FAST" => " :spare",
                Role::Copied => " :copied",
                Role::Reserved => " :ram",
            }));
            tail.extend([".tdata", ".tbss"].contains(&name).then(|| Node::required(" :tls")));
        }
        if role != Role::Reserved && self.chance(12) {
            tail.push(Node::optional(self.pick(&[" =0xff", " =0xffffffff", " =0x12345678"])));
        }
        // GNU ld forgets a section that ends up empty, and then refuses to name it.
        if [".vectors", ".text"].contains(&name) || self.chance(50) {
            self.scope.sections.push(name);
        }
        Node::optional(format!("  {name}")).with(head).then(" {").with(body).with(tail).then("\n")
    }

    fn body(&mut self, name: &str, role: Role) -> Vec<Node> {
        let contents = match name {
            ".vectors" => vec!["KEEP(*(.vectors))".to_owned()],
            ".header" => (0..self.rng.u32(1..4)).map(|_| self.data()).collect(),
            ".heap" => vec![format!(". = . + {};", self.rng.u32(1..0x400))],
            _ => self.rules(name),
        };
        let mut statements = Vec::new();
        for content in contents {
            statements.extend(self.extras(role));
            statements.push(content);
        }
        statements.extend(self.extras(role));
        statements.into_iter().map(|statement| Node::optional(format!(" {statement}"))).collect()
    }

    /// Rules that take some of a family's sections, then one that takes the rest.
    fn rules(&mut self, family: &str) -> Vec<String> {
        let mut rules = Vec::new();
        while self.chance(25) {
            let file = self.pick(&["*", "*", "*a.o", "*b.o", "*lib.a:*", "*[cd].o"]);
            let suffix = self.pick(&[".init", ".usb*", ".[0-9]*", ".?ain", "", "*"]);
            let exclusion = if file == "*" && self.chance(25) { "EXCLUDE_FILE(*b.o) " } else { "" };
            rules.push(format!("{file}({exclusion}{family}{suffix})"));
        }
        let sort = self.pick(&["SORT", "SORT_BY_NAME", "SORT_BY_ALIGNMENT", "SORT_NONE"]);
        rules.extend(match self.rng.u32(..10) {
            0..=2 => vec![format!("*({family} {family}.*)")],
            3..=4 => vec![format!("*({family}*)")],
            5..=6 => vec![format!("*({family})"), format!("*({family}.*)")],
            7..=8 => vec![format!("*({sort}({family}.*))"), format!("*({family})")],
            _ => vec![format!("*(SORT_BY_ALIGNMENT(SORT_BY_NAME({family}*)))")],
        });
        if family == ".bss" && self.chance(90) {
            rules.push("*(COMMON)".to_owned());
        }
        let odds = if family == ".table" { 80 } else { 10 };
        // lld keeps the sections of an excluded file too.
        let mut keeps = |rule: &str| self.chance(odds) && !(self.dialect == Dialect::Lld && rule.contains("EXCLUDE"));
        rules.into_iter().map(|rule| if keeps(&rule) { format!("KEEP({rule})") } else { rule }).collect()
    }

    /// What may stand between the rules of an output section.
    fn extras(&mut self, role: Role) -> Vec<String> {
        let mut statements = Vec::new();
        while self.chance(40) {
            statements.push(match self.rng.u32(..20) {
                0..=5 => format!(". = ALIGN({});", alignment(self.rng)),
                6 => format!(". += {};", 4 * self.rng.u32(1..9)),
                7 if role != Role::Reserved => {
                    format!("FILL({:#010x});", self.rng.u32(0x1000_0000..))
                }
                // Code after the data must stay aligned.
                8 if role != Role::Reserved => self.data() + " . = ALIGN(4);",
                9 => format!("{}({} = .);", self.pick(&["PROVIDE", "PROVIDE_HIDDEN", "HIDDEN"]), self.name("p")),
                10 => format!("{} = {};", self.name("v"), self.pick(&["ABSOLUTE(.)", "ALIGN(8)", ". + 4"])),
                _ => self.label(),
            });
        }
        statements
    }

    fn label(&mut self) -> String {
        let name = self.name("l");
        self.scope.labels.push(name.clone());
        format!("{name} = .;")
    }

    fn data(&mut self) -> String {
        match self.pick(&["BYTE", "SHORT", "LONG", "QUAD", ""]) {
            "" => format!("LONG({})", self.scope.address(self.rng)),
            command => format!("{command}({})", self.scope.number(self.rng, 1)),
        }
    }

    fn assignment(&mut self) -> String {
        let value = if self.chance(50) { self.scope.number(self.rng, 3) } else { self.scope.address(self.rng) };
        format!("{} = {value};", self.name("v"))
    }
}
