//! The final bytes of a module's `.dynamic`.

use crate::base::diagnostic::Diagnostic;
use crate::base::ids::SectionId;
use crate::layout::Layout;
use crate::model::synthetic::ModuleSections;
use crate::passes::module::dynamic::{Value, entries};

/// Writes the final bytes of `.dynamic`.
pub(crate) fn write_dynamic(layout: &Layout, sections: ModuleSections, out: &mut [u8]) -> Result<(), Diagnostic> {
    let (program, mut bytes) = (layout.program, Vec::new());
    let start = |parts: &[SectionId]| parts.iter().map(|&id| layout.addresses.sections[id]).min().unwrap_or(0);
    for (tag, value) in entries(program, layout.contents, sections) {
        let value = match value {
            Value::Number(number) => number,
            Value::Start(parts) => start(&parts),
            Value::Size(parts) => {
                let (start, size) = (start(&parts), parts.iter().map(|&id| u64::from(layout.extents[id].size)).sum());
                if let Some(&stray) = parts.iter().find(|&&id| layout.addresses.sections[id] - start >= size) {
                    let message = format!("{} lies apart from the rest of its array", program.describe(stray));
                    return Err(Diagnostic::error("script", message).help("gather the array in one output section"));
                }
                size
            }
        };
        let written = program.arch.encoder().dynamic(&mut bytes, tag, value);
        written.map_err(|why| Diagnostic::error("limit", why.to_string()))?;
    }
    out.copy_from_slice(&bytes);
    Ok(())
}
