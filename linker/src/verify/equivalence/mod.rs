//! Shows that the code which `--optimize-size` rewrote does what its original did.
//!
//! **The problem.** The rewriter has to understand every byte of a section, and where it is mistaken the image is wrong
//! without a sign. Tests find only the mistakes that someone thought of. So each link checks its own result, as
//! translation validation does for a compiler. The check shares only the decoder with the rewriter, and reads none of
//! its edits. Even the new address of a label is only a claim, from which a walk starts.
//!
//! **The method.** `originals` copies the sections and references before the rewriter runs. `source` finds the
//! *entries* of each section that changed: its symbols, and the targets of references from anywhere. From each entry,
//! `walk` follows the original and the relocated image in lock step, down both sides of every branch and through every
//! entry of a table. At each step both must perform the same operation on the same values, which `operands` works out:
//! an address counts by what it names, and a literal by what it holds. The pairs of places that the walk visits are
//! then a bisimulation.
//!
//! The image may take *silent* steps in between, which touch no memory and no flags: a no-op, a direct jump, a direct
//! call, the return from that call, and the loading of a constant. That covers outlining, shared tails, springboards,
//! veneers and constants that became literals, without knowing any of them. A silent step may leave a register
//! different from the original's, as a call does the link register. That register is *stale* until both sides write it,
//! and to read it is a failure. Where control leaves the section, `machine_code` must show that the code there does not
//! read it.
//!
//! **What is assumed.** Whatever else cannot be shown is a failure.
//! - Mapping symbols tell code from data, control never runs into data or off the end of a section, and a call that
//!   ends its function does not return.
//! - A return address serves only to return. As the calling conventions say, nothing is passed to a function in
//!   RISC-V's `t0` and `t1`, or back from one in those or the link register.
//! - While the link register is stale, an indirect jump leads to a label of its function whose address is taken, or to
//!   an address that it has just popped.
//! - An upper half that is marked for relaxation serves only its lower halves ("Linker Relaxation" in the RISC-V psABI).

mod machine_code;
mod operands;
mod originals;
mod source;
mod walk;

use self::machine_code::MachineCode;
pub(crate) use self::originals::{Originals, Snapshot};
use self::source::Source;
use crate::base::diagnostic::{Cause, Diagnostic};
use crate::base::parallel;
use crate::emit::write::Image;
use crate::layout::Layout;

/// Checking a byte takes as long as copying this many.
const CHECKING_COST: usize = 16;

/// What could not be shown.
struct Doubt {
    /// The offset in the original section.
    offset: u32,
    /// The address in the image that should correspond to it.
    address: u64,
    reason: &'static str,
}

/// Fails unless every rewritten section is shown to behave as its original.
pub(crate) fn check(originals: &Originals, layout: &Layout, image: &Image) -> Result<(), Diagnostic> {
    let sources = source::gather(originals, layout);
    let weight = sources.iter().map(|source| CHECKING_COST * source.bytes.len()).sum();
    let threads = parallel::threads_for(layout.program.options.threads, weight);
    let code = MachineCode::of(layout, image);
    parallel::for_each(threads, &sources, |scratch, source| {
        walk::compare(source, originals, &code, scratch).map_err(|doubt| explain(layout, source, doubt))
    })
}

#[cold]
fn explain(layout: &Layout, source: &Source, Doubt { offset, address, reason }: Doubt) -> Diagnostic {
    let program = layout.program;
    let name = program.spell(source.function_name(program, offset));
    let message = format!("no code is rewritten, since `{name}` could not be shown to behave as before");
    Diagnostic::of(Cause::RewritingUndone, message)
        .note(format!("at offset {offset:#x} of {}, rewritten to {address:#x}: {reason}", program.describe(source.id)))
        .help(
            "the image is right, but larger; to have the rest rewritten, give that function a section of its own name",
        )
}
