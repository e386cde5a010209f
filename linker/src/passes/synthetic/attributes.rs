//! Checks the objects' build attributes against each other, and merges them into the image's.

use std::fmt::Display;

use crate::base::diagnostic::{Diagnostic, Log, Result};
use crate::base::ids::{IndexVec, ObjectId, SectionId};
use crate::model::contents::Contents;
use crate::model::input::{ARM_STATE_HELP, Object, arm_state_error};
use crate::model::program::Program;
use firmld_isa::{Conflict, Contributor, Subject, Tags, arm};
use foldhash::HashMap;

/// The attributes of a link.
pub struct Attributes {
    /// The merged attributes, which describe the image.
    pub merged: Tags,
    /// Their encoding as a section.
    pub bytes: Vec<u8>,
    /// The image's `e_flags`.
    pub flags: u32,
    /// The distinct sets of attributes among the objects. Most objects share one, which is parsed only once.
    distinct: Vec<Tags>,
    /// Each object's index in `distinct`.
    of_object: IndexVec<ObjectId, Option<usize>>,
}

impl Attributes {
    /// Merges the attributes of the objects that add to the image, and refuses those that conflict.
    pub fn merge<'p>(program: &'p Program, contents: &Contents, log: &Log) -> Result<Self> {
        let machine = program.arch.machine;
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
        for (object, index) in program.objects.iter().zip(&of_object).filter(|_| program.arch.abi().has_thumb_bit) {
            check_state(program, contents, object, index.map_or(&Tags::default(), |index| &distinct[index]))?;
        }
        let named = |(object, index): (&'p Object, usize)| -> Contributor { (&object.name, &distinct[index]) };
        let contributors: Vec<_> = contributors.into_iter().map(named).collect();
        let has_code = |object: &&Object| {
            let is_code = |id: SectionId| program.sections[id].shape.is_executable() && program.sections[id].size != 0;
            object.section_ids().any(is_code) && contributes(object, program, contents)
        };
        let code = program.objects.iter().filter(has_code).map(|object| (&object.name as &dyn Display, object.flags));
        let (merged, flags, conflicts) = machine.merge_attributes(&contributors, code);
        conflicts.into_iter().try_for_each(|conflict| report(conflict, program, log))?;
        let flags = flags.or(program.objects.first().map(|object| object.flags)).unwrap_or(0);
        Ok(Self { bytes: merged.encode(machine), merged, flags, distinct, of_object })
    }

    /// An object's attributes, or the image's if it has none.
    pub fn of(&self, object: ObjectId) -> &Tags {
        self.of_object[object].map_or(&self.merged, |index| &self.distinct[index])
    }
}

/// Whether any of an object's bytes are in the image.
fn contributes(object: &Object, program: &Program, contents: &Contents) -> bool {
    let adds_bytes =
        |id| contents.is_live(id) && program.sections[id].shape.is_allocated() && program.sections[id].size != 0;
    object.section_ids().any(adds_bytes)
}

/// Refuses objects that cannot work together, or warns where the incumbent would link them.
fn report(conflict: Conflict, program: &Program, log: &Log) -> Result<()> {
    let options = program.options;
    let is_compared = options.dialect.compares_arm_attributes() || program.arch.abi().lld_compares_attributes;
    let (code, is_allowed) = match conflict.subject {
        Subject::Attributes => ("attributes", options.allows("attributes")),
        Subject::EnumSize => ("enum-size", options.allow_enum_sizes || !is_compared),
        Subject::WcharSize => ("wchar-size", options.allow_wchar_sizes || !is_compared),
        Subject::FloatAbi => ("float-abi", options.allows("float-abi")),
    };
    if is_allowed || options.allow_mismatch {
        return Ok(());
    }
    let is_tolerated = match conflict.subject {
        Subject::Attributes => !is_compared || options.tolerates_errors,
        Subject::EnumSize | Subject::WcharSize => true,
        Subject::FloatAbi => !is_compared,
    };
    let finding = conflict.notes.into_iter().fold(Diagnostic::error(code, conflict.message), Diagnostic::note);
    log.fail_unless_tolerated(vec![finding.help(conflict.help)], is_tolerated)
}

/// Fails if an object adds Arm-state code, or code for another profile, to the image.
fn check_state(program: &Program, contents: &Contents, object: &Object, tags: &Tags) -> Result<()> {
    let profile = tags.number(arm::PROFILE);
    // Nearly every object declares that it is Thumb code for the M profile, so its mapping symbols need not be read.
    if profile == u64::from(b'M') && tags.number(arm::ARM_INSTRUCTIONS) == 0 {
        return Ok(());
    }
    let has_code_at = |id: SectionId, offset: u64| {
        let section = &program.sections[id];
        contents.is_live(id) && section.shape.is_executable() && offset < section.size.into()
    };
    for symbol in object.locals().filter(|s| object.name_starts_with(s, b"$a\0") || object.name_starts_with(s, b"$a."))
    {
        if let Some(section) = object.section_of(&symbol).filter(|&id| has_code_at(id, symbol.value)) {
            return Err(arm_state_error(&program.describe(section)).into());
        }
    }
    let is_foreign = [b'A', b'R'].map(u64::from).contains(&profile) && !program.options.allow_mismatch;
    if is_foreign && object.section_ids().any(|id| has_code_at(id, 0)) {
        let message = format!("{} is for Arm's {} profile, not for Cortex-M", object.name, char::from(profile as u8));
        return Err(Diagnostic::error("arm-state", message).help(ARM_STATE_HELP).into());
    }
    Ok(())
}
