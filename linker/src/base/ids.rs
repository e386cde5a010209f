//! Things are named by 32-bit numbers, and facts about them live in tables that those index.

pub(crate) use oxc_index::{IndexVec, index_vec};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        $(oxc_index::define_nonmax_u32_index_type! { $(#[$doc])* pub struct $name; })*
    };
}

ids! {
    /// An object file or archive member, in load order.
    ObjectId,
    /// An input section, or one that the linker makes.
    SectionId,
    /// A global symbol.
    SymbolId,
    /// A global symbol that the plan assigns.
    SlotId,
    /// An assignment in the plan.
    AssignmentId,
    /// An input section description. The lowest one that matches a section wins.
    RuleId,
    /// An output section.
    OutputId,
    /// A memory region.
    RegionId,
}
