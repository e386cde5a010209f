//! Build attributes: what each object was compiled for, and what the image needs as a whole.

use std::collections::BTreeMap;
use std::fmt::Display;

use object::read::elf::AttributesSection;
use object::write::elf::AttributesWriter;
use object::{Endianness, LittleEndian, elf};

use crate::{Machine, arm, riscv};

/// One object's attributes, or the image's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tags {
    /// The attributes that are numbers. A missing one is 0.
    pub numbers: BTreeMap<u64, u64>,
    /// Those that are text.
    pub texts: BTreeMap<u64, Vec<u8>>,
}

/// The name of an object that adds to the image, and its attributes.
pub type Contributor<'p> = (&'p dyn Display, &'p Tags);

/// A way in which objects do not go together.
pub struct Conflict {
    /// What it is about.
    pub subject: Subject,
    /// A sentence that says so.
    pub message: String,
    /// What each side has.
    pub notes: Vec<String>,
    /// What a programmer can do.
    pub help: &'static str,
}

/// What objects can disagree on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// The size of an enum, which matters only if one passes between them.
    EnumSize,
    /// The size of `wchar_t`, likewise.
    WcharSize,
    /// How arguments are passed.
    FloatAbi,
    /// Anything else.
    Attributes,
}

impl Conflict {
    fn of_attributes(message: String, notes: Vec<String>) -> Self {
        let help = "build all with the same options, or pass --no-warn-mismatch if that does not matter";
        Self { subject: Subject::Attributes, message, notes, help }
    }
}

impl Machine {
    /// The image's attributes, its `e_flags` unless no input has a say in them, and the conflicts. `code` gives the name
    /// and `e_flags` of each object with code.
    pub fn merge_attributes<'p>(
        self,
        inputs: &[Contributor],
        code: impl Iterator<Item = (&'p dyn Display, u32)>,
    ) -> (Tags, Option<u32>, Vec<Conflict>) {
        match self {
            Self::Arm => {
                let (merged, flags, floats) = arm::merge_attributes(inputs);
                (
                    merged,
                    Some(flags),
                    arm::conflict(inputs).into_iter().chain(arm::type_sizes(inputs)).chain(floats).collect(),
                )
            }
            Self::RiscV => {
                let (flags, floats) = riscv::merge_flags(code);
                (riscv::merge_attributes(inputs), flags, riscv::conflict(inputs).into_iter().chain(floats).collect())
            }
        }
    }
}

/// The first two objects that give different answers about a `subject`. One that gives none goes with any.
pub(super) fn disagreement<T: PartialEq + Display>(
    inputs: &[Contributor],
    subject: &str,
    answer: impl Fn(&Tags) -> Option<T>,
) -> Option<Conflict> {
    let mut answers = inputs.iter().filter_map(|(object, tags)| Some((object, answer(tags)?)));
    let first = answers.next()?;
    let other = answers.find(|other| other.1 != first.1)?;
    let notes = [first, other].map(|(name, answer)| format!("in {name}: {answer}")).into();
    Some(Conflict::of_attributes(format!("the objects disagree on {subject}"), notes))
}

/// Both ABIs let a linker pass over an attribute that it does not know only if its number, modulo 128, is 64 or more.
pub(super) fn unknown_tag(inputs: &[Contributor], is_known: impl Fn(u64) -> bool) -> Option<Conflict> {
    inputs.iter().find_map(|(object, tags)| {
        let numbered = tags.numbers.iter().filter(|(_, value)| **value != 0).map(|(tag, _)| tag);
        let tag = numbered.chain(tags.texts.keys()).find(|&&tag| tag % 128 < 64 && !is_known(tag))?;
        let message = format!("{object} has the build attribute {tag}, which firmld does not know");
        Some(Conflict::of_attributes(message, vec!["the ABI says that a linker must understand it".to_owned()]))
    })
}

impl Tags {
    /// A numeric attribute.
    pub fn number(&self, tag: u64) -> u64 {
        self.numbers.get(&tag).copied().unwrap_or(0)
    }

    /// Reads the attributes that hold for a whole file.
    pub fn parse(bytes: &[u8], machine: Machine) -> object::Result<Self> {
        const ARM_COMPATIBILITY: u64 = 32;
        let mut tags = Self::default();
        let mut vendors =
            AttributesSection::<elf::FileHeader32<LittleEndian>>::new(LittleEndian, bytes)?.subsections()?;
        while let Some(subsection) = vendors.next()? {
            let mut scopes = subsection.subsubsections();
            while let Some(scope) =
                if subsection.vendor() == machine.abi().attributes_vendor { scopes.next()? } else { None }
            {
                let mut reader = scope.attributes();
                while let Some(tag) = if scope.tag() == elf::Tag_File { reader.read_tag()? } else { None } {
                    match (machine, tag) {
                        (Machine::Arm, ARM_COMPATIBILITY) => drop((reader.read_integer()?, reader.read_string()?)),
                        (Machine::Arm, 4 | 5) => drop(tags.texts.insert(tag, reader.read_string()?.to_vec())),
                        (Machine::Arm, ..32) => drop(tags.numbers.insert(tag, reader.read_integer()?)),
                        _ if tag % 2 == 1 => drop(tags.texts.insert(tag, reader.read_string()?.to_vec())),
                        _ => drop(tags.numbers.insert(tag, reader.read_integer()?)),
                    }
                }
            }
        }
        Ok(tags)
    }

    /// The same as a section.
    pub fn encode(&self, machine: Machine) -> Vec<u8> {
        let numbered = self.numbers.iter().filter(|(_, value)| **value != 0).map(|(tag, _)| *tag);
        let mut tags: Vec<u64> = numbered.chain(self.texts.keys().copied()).collect();
        if tags.is_empty() {
            return Vec::new();
        }
        tags.sort_unstable();
        let mut writer = AttributesWriter::new(Endianness::Little);
        writer.start_subsection(machine.abi().attributes_vendor);
        writer.start_subsubsection(elf::Tag_File);
        for tag in tags {
            writer.write_attribute_tag(tag);
            match self.texts.get(&tag) {
                Some(text) => writer.write_attribute_string(text),
                None => writer.write_attribute_integer(self.numbers[&tag]),
            }
        }
        writer.end_subsubsection();
        writer.end_subsection();
        writer.data()
    }
}
