//! Random links from a seed, for comparing firmld with the incumbents.

mod emit;
mod expression;
mod faults;
mod inputs;
mod script;
mod shrink;
mod tree;

use crate::arch::Arch;
use crate::folder::Folder;
use crate::image::Image;
use crate::linker::Dialect;
use anyhow::Result;
use fastrand::Rng;
use inputs::Unit;
use std::process::Command;
use tree::Node;

/// A script, objects and options.
#[derive(Clone)]
pub struct Program {
    arch: Arch,
    dialect: Dialect,
    options: Vec<&'static str>,
    units: Vec<Unit>,
    script: Node,
}

/// How firmld fares against the incumbent.
pub enum Verdict {
    /// The images are the same.
    Agrees,
    /// They differ by a known fault of the incumbent's.
    Excused,
    /// The incumbent refuses the program, so there is nothing to compare.
    Invalid(String),
    /// firmld fails where the incumbent links.
    Fails(String),
    /// The images differ.
    Differs(Vec<String>),
}

/// The image checks that random bytes fail, since they are not firmware that could start.
const ALLOWED: [&str; 10] = [
    "never-copied",
    "never-zeroed",
    "loaded-into-ram",
    "dropped-values",
    "empty-image",
    "vectors-collected",
    "vectors-displaced",
    "vectors-alignment",
    "thumb-bit",
    "stack-pointer",
];
const ARCHIVE: &str = "lib.a";

impl Program {
    /// The program of a seed. It uses only syntax that the dialect's incumbent accepts.
    pub fn generate(seed: u64, dialect: Dialect) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let arch = pick(rng, &[Arch::Thumbv7m, Arch::Thumbv7m, Arch::Rv32, Arch::Rv64]);
        let options =
            [(50, "--gc-sections"), (30, "--nmagic"), (5, "--sort-section=name"), (5, "--sort-section=alignment")];
        let mut options: Vec<_> =
            options.into_iter().filter(|(odds, _)| chance(rng, *odds)).map(|(_, name)| name).collect();
        // There is one way to sort, at most.
        options.dedup_by_key(|option| option.split('=').next());
        let (mut units, has_program_headers) = (inputs::generate(rng), chance(rng, 15));
        // A thread-local symbol's value counts from `PT_TLS`, which these headers may not describe.
        let sections = units.iter_mut().flat_map(|unit| &mut unit.sections);
        for section in sections.filter(|section| has_program_headers && section.kind.is_thread_local()) {
            section.binding = inputs::Binding::Local;
        }
        Self { arch, dialect, options, units, script: script::generate(rng, dialect, has_program_headers) }
    }

    fn members(&self) -> Vec<String> {
        self.units.iter().filter(|unit| unit.is_archived).map(Unit::object_name).collect()
    }

    fn arguments(&self) -> Vec<String> {
        let options = self.options.iter().copied().chain(["-T", "link.ld"]).map(String::from);
        let objects = self.units.iter().filter(|unit| !unit.is_archived).map(Unit::object_name);
        options.chain(objects).chain((!self.members().is_empty()).then(|| ARCHIVE.to_owned())).collect()
    }

    fn write(&self) -> Result<Folder> {
        let folder = Folder::new()?;
        folder.write("link.ld", self.script.to_string())?;
        for unit in &self.units {
            folder.write(&unit.object_name(), emit::object(unit, self.arch)?)?;
        }
        if !self.members().is_empty() {
            folder.tool(self.arch.tool("ar").args(["rcs", ARCHIVE]).args(self.members()))?;
        }
        Ok(folder)
    }

    /// The image, or what the linker says instead.
    fn link(&self, mut linker: Command, folder: &Folder, output: &str) -> Result<Image> {
        folder.run(linker.args(self.arguments()).args(["-o", output]))?.success()?;
        Image::read(&folder.join(output))
    }

    /// The incumbent's image.
    pub fn oracle_image(&self) -> Result<Image> {
        self.link(self.dialect.oracle(self.arch), &self.write()?, "oracle.elf")
    }

    fn firmld(&self) -> Command {
        let mut firmld = self.dialect.firmld(self.arch);
        firmld.args(ALLOWED.map(|check| format!("--allow={check}")));
        firmld
    }

    /// firmld's image, with further arguments.
    pub fn firmld_image(&self, further: &[&str]) -> Result<Image> {
        let mut firmld = self.firmld();
        firmld.args(further);
        self.link(firmld, &self.write()?, "firmld.elf")
    }

    /// Links with the incumbent and with firmld.
    pub fn judge(&self) -> Result<Verdict> {
        let folder = self.write()?;
        let wanted = match self.link(self.dialect.oracle(self.arch), &folder, "oracle.elf") {
            Ok(image) => image,
            Err(error) => return Ok(Verdict::Invalid(format!("{error:#}"))),
        };
        let image = match self.link(self.firmld(), &folder, "firmld.elf") {
            Ok(image) => image,
            Err(error) => {
                let message = format!("{error:#}");
                let is_excused = faults::explain(self.dialect, &self.script.to_string(), &wanted, Err(&message));
                return Ok(if is_excused { Verdict::Excused } else { Verdict::Fails(message) });
            }
        };
        let differences = image.differences(&wanted, &[]);
        if differences.is_empty() {
            return Ok(Verdict::Agrees);
        }
        let is_excused = faults::explain(self.dialect, &self.script.to_string(), &wanted, Ok(&image));
        Ok(if is_excused { Verdict::Excused } else { Verdict::Differs(differences) })
    }

    /// The program as the text of a case, with assembly for the objects.
    pub fn to_case(&self, about: &str) -> String {
        let arch = toml::Value::try_from(self.arch).expect("a name is a TOML value");
        let mut text = format!(
            "about = {about:?}\narch = {arch}\nargs = {:?}\noracle = \"{}\"\n\n[files]\n",
            self.arguments().join(" "),
            self.dialect
        );
        for unit in &self.units {
            text += &format!("\"{}.s\" = '''\n{}'''\n", unit.name, emit::assembly(unit, self.arch));
        }
        if !self.members().is_empty() {
            text += &format!("{ARCHIVE:?} = {{ members = {:?} }}\n", self.members());
        }
        text + &format!("\"link.ld\" = '''\n{}'''\n", self.script)
    }
}

fn chance(rng: &mut Rng, percent: u32) -> bool {
    rng.u32(..100) < percent
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}
