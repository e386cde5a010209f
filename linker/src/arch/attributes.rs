//! Build attributes: what each object was compiled for, and what the image needs as a whole.

use std::collections::BTreeMap;

use foldhash::HashMap;
use object::read::elf::AttributesSection;
use object::write::elf::AttributesWriter;
use object::{Endianness, LittleEndian, elf};

use super::{Machine, arm, riscv};
use crate::diagnostic::{Diagnostic, Log, Result};
use crate::graph::Contents;
use crate::ids::{IndexVec, ObjectId};
use crate::input::Object;
use crate::resolve::Program;

/// One object's attributes, or the image's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tags {
    /// The attributes that are numbers. A missing one is 0.
    pub numbers: BTreeMap<u64, u64>,
    /// Those that are text.
    pub texts: BTreeMap<u64, Vec<u8>>,
}

/// The attributes of a link.
pub struct Attributes {
    /// The image's.
    pub merged: Tags,
    /// The same, as a section.
    pub bytes: Vec<u8>,
    /// The image's `e_flags`.
    pub flags: u32,
    /// The distinct sets that objects have, and each object's.
    distinct: Vec<Tags>,
    of_object: IndexVec<ObjectId, Option<usize>>,
}

/// An object that adds to the image, with its attributes.
pub(super) type Contributor<'p> = (&'p Object<'p>, &'p Tags);

/// A way in which objects do not go together.
pub(super) struct Conflict {
    message: String,
    notes: Vec<String>,
}

impl Conflict {
    pub(super) fn named(self, code: &'static str) -> Diagnostic {
        self.notes.into_iter().fold(Diagnostic::error(code, self.message), Diagnostic::note)
    }
}

/// The first two objects that give different answers about a `subject`. One that gives none goes with any.
pub(super) fn disagreement<T: PartialEq + std::fmt::Display>(
    inputs: &[Contributor],
    subject: &str,
    answer: impl Fn(&Tags) -> Option<T>,
) -> Option<Conflict> {
    let mut answers = inputs.iter().filter_map(|(object, tags)| Some((object.name, answer(tags)?)));
    let first = answers.next()?;
    let other = answers.find(|other| other.1 != first.1)?;
    let notes = [first, other].map(|(name, answer)| format!("in {name}: {answer}")).into();
    Some(Conflict { message: format!("the objects disagree on {subject}"), notes })
}

/// Both ABIs let a linker pass over an attribute that it does not know only if its number, modulo 128, is 64 or more.
pub(super) fn unknown_tag(inputs: &[Contributor], is_known: impl Fn(u64) -> bool) -> Option<Conflict> {
    inputs.iter().find_map(|(object, tags)| {
        let numbered = tags.numbers.iter().filter(|(_, value)| **value != 0).map(|(tag, _)| tag);
        let tag = numbered.chain(tags.texts.keys()).find(|&&tag| tag % 128 < 64 && !is_known(tag))?;
        let message = format!("{} has the build attribute {tag}, which firmld does not know", object.name);
        Some(Conflict { message, notes: vec!["the ABI says that a linker must understand it".to_owned()] })
    })
}

/// Refuses objects that cannot work together. lld compares no attributes on Arm, so in its dialect that is a warning.
fn refuse_conflicts(inputs: &[Contributor], program: &Program, log: &Log) -> Result<()> {
    let options = program.options;
    let (conflict, is_error) = match program.target.machine {
        _ if options.allow_mismatch || options.allows("attributes") => return Ok(()),
        Machine::Arm => (arm::conflict(inputs), options.dialect.compares_arm_attributes()),
        Machine::RiscV => (riscv::conflict(inputs), true),
    };
    let help = "build all with the same options, or pass --no-warn-mismatch if that does not matter";
    let findings = Vec::from_iter(conflict.map(|conflict| conflict.named("attributes").help(help)));
    log.fail_unless_tolerated(findings, !is_error || options.tolerates_errors)
}

impl Attributes {
    /// Merges the attributes of the objects that add to the image, and refuses those that conflict.
    pub fn merge(program: &Program, contents: &Contents, log: &Log) -> Result<Self> {
        let machine = program.target.machine;
        let (mut distinct, mut contributors) = (Vec::new(), Vec::new());
        let mut known: HashMap<&[u8], (usize, bool)> = HashMap::default();
        let mut of_object = IndexVec::<ObjectId, Option<usize>>::new();
        for object in &program.objects {
            if object.attributes.is_empty() {
                of_object.push(None);
                continue;
            }
            let (index, has_contributed) = known.entry(object.attributes).or_insert((distinct.len(), false));
            if *index == distinct.len() {
                distinct.push(Tags::parse(object.attributes, machine).map_err(|error| object.name.damaged(error))?);
            }
            if !*has_contributed && contributes(object, program, contents) {
                contributors.push((object, *index));
                *has_contributed = true;
            }
            of_object.push(Some(*index));
        }
        for (object, index) in program.objects.iter().zip(&of_object).filter(|_| machine == Machine::Arm) {
            arm::check_state(program, contents, object, index.map_or(&Tags::default(), |index| &distinct[index]))?;
        }
        let contributors: Vec<_> = contributors.into_iter().map(|(object, index)| (object, &distinct[index])).collect();
        refuse_conflicts(&contributors, program, log)?;
        let (merged, flags) = match machine {
            Machine::Arm => arm::merge_attributes(&contributors, program.options, log)?,
            Machine::RiscV => (riscv::merge_attributes(&contributors), riscv::merge_flags(program, contents)?),
        };
        Ok(Self { bytes: merged.encode(machine), merged, flags, distinct, of_object })
    }

    /// An object's attributes, or the image's if it has none.
    pub fn of(&self, object: ObjectId) -> &Tags {
        self.of_object[object].map_or(&self.merged, |index| &self.distinct[index])
    }
}

/// Whether any of an object's bytes are in the image.
pub(super) fn contributes(object: &Object, program: &Program, contents: &Contents) -> bool {
    let adds_bytes =
        |id| contents.is_live(id) && program.sections[id].shape.is_allocated() && program.sections[id].size != 0;
    object.section_ids().any(adds_bytes)
}

fn vendor(machine: Machine) -> &'static [u8] {
    if machine == Machine::Arm { b"aeabi" } else { b"riscv" }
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
            while let Some(scope) = if subsection.vendor() == vendor(machine) { scopes.next()? } else { None } {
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

    fn encode(&self, machine: Machine) -> Vec<u8> {
        let numbered = self.numbers.iter().filter(|(_, value)| **value != 0).map(|(tag, _)| *tag);
        let mut tags: Vec<u64> = numbered.chain(self.texts.keys().copied()).collect();
        if tags.is_empty() {
            return Vec::new();
        }
        tags.sort_unstable();
        let mut writer = AttributesWriter::new(Endianness::Little);
        writer.start_subsection(vendor(machine));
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
