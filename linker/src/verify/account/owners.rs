//! Decides which crate or library each part of the image belongs to.
//!
//! Rust compiles generic and inlined code into the crate that uses it, and LTO compiles everything
//! into one object, so a Rust symbol's name counts for more than its file. What has no name belongs
//! to the code that refers to it.

use firmld_analysis::report::Index;
use firmld_analysis::report::owners::{
    Claim, LINK_TIME_CODE, Owners, crate_of_symbol, crate_of_unit, file_name, is_made_up,
};
use object::elf;

use super::graph::{Node, SectionGraph};
use crate::base::ids::{IndexVec, ObjectId, index_vec};
use crate::base::names::text;
use crate::layout::Layout;
use crate::model::input::{Object, ObjectName};
use crate::passes::size::code::OUTLINED_SECTION;
use crate::passes::size::routines;

/// The owner of each node.
pub(super) fn assign(owners: &mut Owners, layout: &Layout, graph: &SectionGraph) -> Vec<Claim> {
    let program = layout.program;
    let mut of_object: IndexVec<ObjectId, Option<Index>> = index_vec![None; program.objects.len()];
    let mut of_file = |owners: &mut Owners, id: ObjectId| {
        *of_object[id].get_or_insert_with(|| owners.intern(&owner_of_object(&program.objects[id])))
    };
    // Without the plug-in's files, callers would hand the whole program to the start-up code.
    let knows_sources = program.symbols.iter().any(|(_, symbol)| symbol.source.is_some());
    let mut known: Vec<Option<Claim>> = Vec::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        let section = &program.sections[node.section];
        let name = node.symbol.map(|(name, _)| name);
        known.push(if let Some(made) = linker_part(layout, node) {
            Some((owners.intern(made), false))
        } else if let Some((krate, is_guess)) = name.and_then(crate_of_symbol) {
            let owner = owners.intern(krate);
            Some((owner, is_guess && owner != of_file(owners, section.object)))
        } else if name.is_some_and(is_made_up) {
            None
        } else if is_compiled_at_link_time(program.objects[section.object].name) {
            // The compiler adds suffixes such as `.constprop.0`, and inlines across files.
            let stem = name.and_then(|name| name.split(|&byte| byte == b'.').next());
            let source = stem.and_then(|stem| program.symbols[program.symbols.find(stem)?].source);
            let is_unclaimed_code = section.shape.is_executable() && !knows_sources;
            source.or(is_unclaimed_code.then_some(section.object)).map(|source| (of_file(owners, source), true))
        } else {
            let is_anonymous = name.is_none() || layout.contents.was_moved(node.section);
            (!is_anonymous || section.shape.is_executable()).then(|| (of_file(owners, section.object), false))
        });
    }
    let edges: Vec<_> = graph.edges.iter().map(|edge| (edge.from, edge.to)).collect();
    owners.spread(&mut known, &edges);
    let settle = |(node, known): (&Node, Option<Claim>)| {
        let object = program.sections[node.section].object;
        let (owner, is_guess) = known.unwrap_or_else(|| (of_file(owners, object), false));
        // A function's callers say less about its source than a constant's users do.
        let has_lost_its_source = is_compiled_at_link_time(program.objects[object].name)
            && (known.is_none() || node.symbol.is_some_and(|(name, _)| crate_of_symbol(name).is_none()));
        (owner, is_guess || has_lost_its_source)
    };
    graph.nodes.iter().zip(known).map(settle).collect()
}

/// The owner of what the linker makes or pools.
fn linker_part(layout: &Layout, node: &Node) -> Option<&'static str> {
    let section = &layout.program.sections[node.section];
    if node.is_trailer {
        Some("(veneers)")
    } else if section.name == OUTLINED_SECTION {
        Some("(outlined code)")
    } else if section.name == routines::NAME {
        Some("(compact routines)")
    } else if section.shape.is_unwind_index() || section.is_eh_frame() {
        Some("(unwind tables)")
    } else {
        (section.object == layout.program.synthetic.object).then_some("(linker)")
    }
}

fn is_compiled_at_link_time(name: ObjectName) -> bool {
    name.member.is_none() && (name.path.contains(".ltrans") || name.path.contains("lto-llvm"))
}

/// An object that gcc's driver made on the way has a random name, so its source stands for it.
fn owner_of_object(object: &Object) -> String {
    let owner = owner_of_file(object.name);
    let is_random = |stem: &str| stem.len() == 8 && stem.starts_with("cc") && !stem.contains(['_', '.']);
    let is_temporary = owner.strip_suffix(".o").and_then(|stem| stem.rsplit('-').next()).is_some_and(is_random);
    let source = || object.symbol_name(&object.locals().find(|symbol| symbol.kind() == elf::STT_FILE)?);
    is_temporary.then(source).flatten().map_or(owner, |source| file_name(&text(source)).to_owned())
}

/// The crate of an rlib or of rustc's object, the name of a library, or that of any other object.
fn owner_of_file(name: ObjectName) -> String {
    let (file, member) = (file_name(name.path), text(name.member.unwrap_or_default()));
    let owner = if file.ends_with(".rlib") {
        crate_of_unit(file.strip_prefix("lib").unwrap_or(file))
    } else if member.ends_with(".rcgu.o") {
        crate_of_unit(&member)
    } else if file.ends_with(".rcgu.o") {
        crate_of_unit(file)
    } else if is_compiled_at_link_time(name) {
        LINK_TIME_CODE
    } else {
        file.strip_suffix(".a").unwrap_or(file)
    };
    owner.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_name_their_owners() {
        let cases = [
            ("deps/libcortex_m-0123456789abcdef.rlib", Some("x.o"), "cortex_m"),
            ("deps/app-0123456789abcdef.app.27c908c9-cgu.0.rcgu.o", None, "app"),
            ("C:\\sdk\\libc_nano.a", Some("memcpy.o"), "libc_nano"),
            ("libffi.a", Some("core-0123456789abcdef.core.1-cgu.0.rcgu.o"), "core"),
            ("build/main.o", None, "main.o"),
        ];
        for (path, member, expected) in cases {
            assert_eq!(owner_of_file(ObjectName { path, member: member.map(str::as_bytes) }), expected);
        }
    }
}
