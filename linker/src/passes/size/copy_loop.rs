//! Lets cortex-m-rt start from compressed `.data` under its own script, where no board supplies a decoder.
//!
//! `Reset` loads `__sdata`, `__edata` and `__sidata`, and copies with a loop of five instructions. That loop becomes a
//! call to a decoder, and the literal that held `__sidata` leads to the compressed bytes. So the variables get their
//! values at the same point of start-up as before, and `.data` needs no place in flash.
//!
//! Nothing else may know where the plain copy would have been, or how long. The link that comes of this is kept only if
//! its rehearsal finds every initial value in place at `main`.

use firmld_boards::conventions::{CRATE_DATA_BOUNDS, CRATE_RESET};
use firmld_grammar::{Expr, ExprKind, Placement, Query};
use firmld_isa::arm::{NOP, unpacking};
use firmld_isa::instruction::{Data, Operation};
use firmld_isa::rewriting::Transfer;
use object::elf;

use super::insertion::{describe_leaves, insert_after};
use crate::base::ids::{OutputId, SectionId};
use crate::base::store::FileStore;
use crate::model::contents::{Contents, SyntheticSymbol};
use crate::model::input::{InputSection, Shape};
use crate::model::plan::{Item, Plan};
use crate::model::program::Program;
use crate::model::reference::{Reference, Target};
use crate::model::syntax::contains;
use crate::passes::Sections;
use crate::passes::place::RuleInputs;

/// The loop that copies `.data`.
pub(crate) struct CopyLoop {
    data: OutputId,
    section: SectionId,
    /// Its offset in that section.
    offset: usize,
    /// The offset of the literal that holds `__sidata`.
    source: u32,
}

impl CopyLoop {
    /// Finds the loop, if it alone uses the bounds of `.data`.
    pub(crate) fn find(plan: &Plan, program: &Program, contents: &Contents) -> Option<Self> {
        let options = program.options;
        // With `--noinhibit-exec`, a failed rehearsal would not bring the plain copy back.
        let is_ruled_out = options.emit_relocs || options.pie || options.tolerates_errors;
        (program.arch.abi().has_thumb_bit && options.loaded_board.is_none() && !is_ruled_out).then_some(())?;
        let section =
            program.section_defining(CRATE_RESET).filter(|&id| contents.is_live(id) && !contents.was_moved(id))?;
        let (bytes, code) = (contents.bodies[section].bytes, unpacking::encode(unpacking::COPY_LOOP));
        let offset = memchr::memmem::find(bytes, &code).filter(|offset| offset % 2 == 0)?;

        // The three instructions before the loop must load the bounds into `r0`, `r1` and `r2`.
        let mut source = 0;
        for (register, name) in (0..).zip(CRATE_DATA_BOUNDS) {
            let bound = program.target_of(program.defined(name)?);
            let at = offset.checked_sub(6)? + 2 * usize::from(register);
            let load = program.arch.decoder().decode(&bytes[at..at + 2])?;
            matches!(load.operation, Operation::Load(Data::One(Some(to), 4, _), _) if to == register).then_some(())?;
            source = load.target(at as u64)?.try_into().ok()?;
            let literal = contents.references_of(section).iter().find(|reference| reference.offset == source)?;
            let uses = contents.live().flat_map(|id| contents.references_of(id)).filter(|own| own.target == bound);
            (literal.target == bound && literal.addend == 0 && uses.count() == 1).then_some(())?;
        }
        let data = plan.outputs_in_order().find(|&id| plan.outputs[id].name == b".data")?;
        (!script_measures_data(plan)).then_some(Self { data, section, offset, source })
    }

    /// Makes the loop call a decoder, which has `room` bytes after it for the stream, and takes `.data` out of flash.
    pub(crate) fn replace<'a>(
        self,
        room: u64,
        plan: &mut Plan<'a>,
        sections: &mut Sections<'a>,
        inputs: &mut RuleInputs,
        store: &'a FileStore,
    ) {
        let (arch, object) = (sections.program.arch, sections.program.synthetic.object);
        let mut bytes = unpacking::encode(unpacking::DECODER);
        let stream = bytes.len() as u64;
        bytes.resize((stream + room) as usize, 0);
        let section =
            InputSection::synthetic(object, b".text.unpack_data", Shape::CODE, 2).with_bytes(store.keep(bytes));
        let decoder = sections.add(section, [], Some(self.section));
        insert_after(inputs, self.section, decoder);
        describe_leaves(&[decoder], sections, inputs, store);

        let contents = &mut sections.contents;
        let stream_symbol = |name: &str, size, kind| SyntheticSymbol {
            name: name.into(),
            target: Target::within(decoder, stream),
            size,
            kind,
        };
        contents.synthetic_symbols.extend([
            SyntheticSymbol::start_of_code(arch, decoder),
            SyntheticSymbol::function(arch, "__unpack_data".into(), decoder, 0..stream),
            stream_symbol("$d", 0, elf::STT_NOTYPE),
            stream_symbol("__packed_data", room, elf::STT_OBJECT),
        ]);
        contents.data_decoder = Some(decoder);

        let (call, to_decoder) = Reference::of_transfer(arch, Transfer::Call, Target::within(decoder, 1), 0);
        let (mut code, mut references) =
            (contents.bodies[self.section].bytes.to_vec(), contents.references_of(self.section).to_vec());
        let new_loop = [call, &NOP, &NOP, &NOP].concat();
        code[self.offset..][..new_loop.len()].copy_from_slice(&new_loop);
        for literal in references.iter_mut().filter(|reference| reference.offset == self.source) {
            (literal.target, literal.symbol) = (Target::within(decoder, stream), 0);
        }
        references.push(Reference { offset: self.offset as u32, ..to_decoder });
        references.sort_by_key(|reference| reference.offset);
        contents.rewrite(self.section, store.keep(code), references);

        let placement = &mut plan.outputs[self.data].placement;
        *placement = store.keep(Placement { load_address: None, load_region: None, ..(*placement).clone() });
    }
}

/// Whether the script computes anything from the place or size of `.data`, as it would to find the image's end.
fn script_measures_data(plan: &Plan) -> bool {
    let measures = |expression: &Expr| {
        contains(expression, |part| match part {
            ExprKind::Query(Query::LoadAddr | Query::SizeOf, section) => section == ".data",
            ExprKind::Symbol(name) => CRATE_DATA_BOUNDS.iter().any(|bound| name == bound),
            _ => false,
        })
    };
    let others = plan
        .assignments
        .iter()
        .filter(|assignment| !CRATE_DATA_BOUNDS.iter().any(|bound| assignment.target.text == *bound));
    let addresses = plan.outputs.iter().flat_map(|output| [&output.placement.address, &output.placement.load_address]);
    let mut items = plan.outputs.iter().flat_map(|output| &output.items);
    others.map(|assignment| &assignment.value).chain(addresses.flatten()).any(measures)
        || items.any(|item| matches!(item, Item::Data(_, value) if measures(value)))
}
