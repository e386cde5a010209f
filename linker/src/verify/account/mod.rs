//! Accounts for every byte: who owns it, and what it is there for.

pub(crate) mod budget;
mod graph;
mod overflow;
mod owners;

use firmld_analysis::report::owners::Owners;
use firmld_analysis::report::{
    Index, Ledger, Memory, Part, RegionUse, Report, Saving, SectionUse, Symbol, VERSION, Vector, logs,
};
use firmld_boards::Room;
use foldhash::HashMap;

use self::graph::SectionGraph;
pub(crate) use self::overflow::{explain_overflow, note_optimized};
use super::check::VectorTable;
use crate::base::ids::{IndexVec, OutputId, RegionId, index_vec};
use crate::base::names::text;
use crate::emit::mcuboot;
use crate::layout::memory::{Kind, kind_at, region_at};
use crate::layout::{Layout, Literal};

/// The account of a layout, without what only the caller knows: the image's path and the warnings.
pub(crate) fn report(layout: &Layout) -> Report {
    let (plan, program) = (layout.plan, layout.program);
    let mut report = Report {
        version: VERSION,
        target: program.arch.to_string(),
        entry: layout.entry().0,
        unconfirmed_chip: (program.options.loaded_board.as_deref())
            .and_then(|loaded| Some(firmld_boards::catalogue::unconfirmed(&loaded.board)?.to_string())),
        scripts: plan.scripts.iter().map(|path| path.to_path_buf()).collect(),
        import_library: program.options.out_implib.clone(),
        ..Report::default()
    };
    let indices = add_regions_and_sections(layout, &mut report);
    let graph = SectionGraph::build(layout);
    let mut owners = Owners::default();
    let of_node = owners::assign(&mut owners, layout, &graph);
    report.owners = owners.list();
    for (node, &(owner, approximate)) in graph.nodes.iter().zip(&of_node) {
        let name =
            if node.symbol.is_some() { String::new() } else { text(program.sections[node.section].name).into_owned() };
        let section = layout.output_of[node.section].and_then(|output| indices[output]).unwrap_or(0);
        report.parts.push(Part {
            name,
            section,
            address: node.address,
            size: node.size,
            owner,
            approximate,
            root: node.is_root,
        });
    }
    report.symbols = graph.symbols;
    let mut kinds = HashMap::default();
    for edge in &graph.edges {
        let kind = *kinds.entry(edge.kind).or_insert_with(|| {
            report.relocations.push(program.arch.relocation_name(edge.kind));
            report.relocations.len() as Index - 1
        });
        report.edges.push([edge.from, edge.to, kind]);
    }
    report.vectors = vectors(layout, &report.symbols);
    report.log_statements = logs::count(graph.log_strings.iter().copied());

    let savings = layout.contents.savings.iter();
    report.savings = savings.map(|&(technique, bytes)| Saving { technique: technique.to_owned(), bytes }).collect();

    let mut ledger = Ledger::default();
    for (output, literal) in &layout.addresses.literals {
        let section = indices[*output].filter(|_| !layout.is_added(*output));
        if let (Some(section), Some((offset, size))) = (section, literal.data_extent()) {
            ledger.script_data.push((section, layout.addresses.outputs[*output].address.wrapping_add(offset), size));
        }
    }
    for (id, section) in indices.iter_enumerated().filter_map(|(id, index)| Some((id, (*index)?))) {
        // The ledger finds one filler in a region by itself, but a board may share the rest between stack and heap.
        let own = &mut report.sections[section as usize];
        own.filler = own.size != 0 && filler(layout, own.name.as_bytes(), own.size) >= own.size;
        let name = &*own.name;
        if layout.is_added(id) && (name == mcuboot::HEADER_SECTION || name == mcuboot::TLV_SECTION) {
            ledger.whole_sections.push((section, "(mcuboot)"));
        }
    }
    ledger.alignments.extend(
        indices.iter().zip(&layout.addresses.outputs).filter_map(|(index, placed)| Some(((*index)?, placed.align))),
    );
    ledger.settle(&mut report);
    report
}

/// The bytes of a stack or heap that only fill its region, since firmld gave it whatever was left.
pub(crate) fn filler(layout: &Layout, name: &[u8], size: u64) -> u64 {
    let options = layout.program.options;
    let Some(board) = options.loaded_board.as_deref().map(|loaded| &loaded.board) else {
        return if options.stack_guard && name == b".stack" { size } else { 0 };
    };
    let heap = || layout.symbol_named("__heap_end")?.checked_sub(layout.symbol_named("__heap_start")?);
    let (size, stated) = match name {
        b".stack" => (size, &board.stack.size),
        b".heap" => (heap().unwrap_or(0), &board.heap.size),
        _ => return 0,
    };
    if let Some(Room::Bytes(bytes)) = stated.as_deref() { size.saturating_sub(*bytes) } else { size }
}

/// Returns the index of each output section in the report.
fn add_regions_and_sections(layout: &Layout, report: &mut Report) -> IndexVec<OutputId, Option<Index>> {
    let mut indices = index_vec![None; layout.plan.outputs.len()];
    for id in layout.occupied_outputs() {
        let (placed, facts, shape) =
            (layout.addresses.outputs[id], &layout.section_map.outputs[id], layout.shape_of(id));
        let region_of = |named: Option<_>, address| {
            named.or_else(|| region_at(layout, address)).map(|id: RegionId| id.index() as Index)
        };
        let load_address = Some(placed.load_address).filter(|&stored| stored != placed.address && shape.has_bytes());
        indices[id] = Some(report.sections.len() as Index);
        report.sections.push(SectionUse {
            name: text(layout.plan.outputs[id].name).into_owned(),
            address: placed.address,
            size: if shape.is_thread_zeros() { 0 } else { placed.size },
            region: region_of(facts.region, placed.address),
            load_address,
            load_region: load_address.and_then(|stored| region_of(facts.load_region, stored)),
            loaded: shape.has_bytes(),
            writable: shape.is_writable(),
            executable: shape.is_executable(),
            filler: false,
        });
    }
    for (index, (region, placed)) in (0..).zip(layout.plan.regions.iter().zip(&layout.addresses.regions)) {
        let holds_variables = || {
            report.sections.iter().any(|section| section.region == Some(index) && section.writable && !section.loaded)
        };
        let is_ram = kind_at(layout, placed.origin).map_or_else(holds_variables, |kind| kind == Kind::Ram);
        let kind = if is_ram { Memory::Ram } else { Memory::Flash };
        report.regions.push(RegionUse {
            name: region.name().to_owned(),
            origin: placed.origin,
            length: placed.length,
            kind,
            ..RegionUse::default()
        });
    }
    let additions = layout.occupied_outputs().filter(|&id| layout.is_added(id));
    additions.filter_map(|id| indices[id]).for_each(|section| widen_region(report, section as usize));
    indices
}

/// Widens the region that an added section adjoins or sticks out of. MCUboot's header lies just before the script's
/// flash, and would otherwise count as a memory of its own.
fn widen_region(report: &mut Report, section: usize) {
    let section = &mut report.sections[section];
    let (start, end) = (section.address, section.address + section.size);
    let end_of = |region: &RegionUse| region.origin.saturating_add(region.length);
    let adjoining = || report.regions.iter().position(|region| region.origin == end || end_of(region) == start);
    section.region = section.region.or_else(|| Some(adjoining()? as Index));
    if let Some(region) = section.region.map(|index| &mut report.regions[index as usize]) {
        let origin = region.origin.min(start);
        (region.origin, region.length) = (origin, end_of(region).max(end) - origin);
    }
}

fn vectors(layout: &Layout, symbols: &[Symbol]) -> Vec<Vector> {
    let Some(table) = VectorTable::find(layout, None) else { return Vec::new() };
    let VectorTable { output, address: start, size, .. } = table;
    // Of the names for one function, the last is the global one.
    let functions: HashMap<_, _> = (symbols.iter().zip(0..))
        .filter(|found| found.0.function)
        .map(|(symbol, index)| (symbol.address, index))
        .collect();
    let mut vectors = Vec::new();
    for (index, section, reference) in table.entries(layout) {
        let name = text(layout.program.name_of_target(section, reference)).into_owned();
        let address = layout.target_address(reference);
        vectors.push(Vector { index: index as u32, name, address, handler: functions.get(&(address & !1)).copied() });
    }
    for (_, literal) in layout.addresses.literals.iter().filter(|found| found.0 == output) {
        let &Literal::Data(offset, 4, address @ 1..) = literal else { continue };
        let within = layout.addresses.outputs[output].address.wrapping_add(offset).wrapping_sub(start);
        let handler = functions.get(&(address & !1)).copied().filter(|_| within != 0);
        let name = handler.map(|symbol: Index| symbols[symbol as usize].name.clone()).unwrap_or_default();
        vectors.extend((within < size).then_some(Vector { index: (within / 4) as u32, name, address, handler }));
    }
    vectors.sort_by_key(|vector| vector.index);
    vectors
}
