//! The closed list of places where GNU ld and lld disagree. `docs/dialects.md` describes each.

/// Whose behaviour a link follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// GNU ld's.
    #[default]
    Gnu,
    /// lld's.
    Lld,
}

macro_rules! differences {
    ($($(#[$doc:meta])* $name:ident: $dialect:ident,)*) => {
        impl Dialect {
            $($(#[$doc])* pub fn $name(self) -> bool { self == Self::$dialect })*
        }
    };
}

differences! {
    /// `010` is 8.
    leading_zero_is_octal: Gnu,
    /// Inside a section, numbers are offsets and arithmetic works on offsets.
    values_are_section_relative: Gnu,
    /// `.` starts at `--image-base`, which otherwise only `SEGMENT_START` sees.
    scripts_start_at_the_image_base: Lld,
    /// `/` and `%` are signed.
    division_is_signed: Gnu,
    /// A Thumb function's address is even in expressions. A relocation adds the addend first, and then sets bit 0.
    thumb_bit_is_a_property: Gnu,
    /// `LONG(symbol)` and its relatives see a symbol's last value.
    data_sees_final_values: Lld,
    /// `SIZEOF` of the current section is its size so far.
    size_of_current_section_grows: Lld,
    /// `DEFINED` in `MEMORY` sees assignments that come later.
    regions_see_later_assignments: Gnu,
    /// `DEFINED` is false for a symbol whose section was collected or discarded.
    dropped_symbols_are_undefined: Lld,
    /// `ALIGNOF` of a section that holds nothing is its `ALIGN`, or 1, rather than 0.
    absent_sections_are_aligned: Lld,
    /// A fill is four bytes, and the last `FILL` covers the whole section.
    fill_is_one_word_per_section: Lld,
    /// Padding between Arm code is `d4`.
    pads_arm_code_with_traps: Lld,
    /// `SUBALIGN` can lower the output section's alignment, not only raise it.
    subalign_lowers_alignment: Lld,
    /// `SUBALIGN` applies to the orphans that join a section by name.
    subalign_covers_orphans: Gnu,
    /// Zero-initialised data with `AT>` takes room in its load region.
    zeros_take_load_room: Lld,
    /// The first thread-local section is as aligned as any of them.
    aligns_the_thread_block: Gnu,
    /// `--enable-non-contiguous-regions` moves a region's last inputs, not the rest of each rule that overflows.
    spills_from_the_end: Lld,
    /// `AT` in `PHDRS` moves the load addresses of the segment's sections.
    header_address_moves_sections: Lld,
    /// `INSERT` takes assignments along, and passes those that follow its anchor.
    insert_passes_assignments: Gnu,
    /// `EXCLUDE_FILE` inside a list covers all later patterns.
    exclusion_covers_later_patterns: Lld,
    /// A file pattern is matched against the one string `archive:member`.
    file_patterns_see_joined_names: Lld,
    /// An object that a rule names is loaded, and an archive searched, even if nothing else names it.
    rules_load_files: Gnu,
    /// Each `SORT` in a list sorts its own sections.
    sorts_patterns_apart: Lld,
    /// COMMON symbols lie among their object's sections.
    commons_follow_their_object: Gnu,
    /// COMMON symbols lie in the order in which the objects that have any first mention them.
    commons_follow_first_mention: Lld,
    /// An archive serves later references too, and the first one that defines a name wins.
    archives_stay_open: Lld,
    /// `--wrap` applies inside the defining object.
    wraps_own_definitions: Lld,
    /// A reference to a wrapped name loads the archive member that defines that name.
    loads_wrapped_originals: Lld,
    /// `__start_X` is defined even if X starts with a digit.
    bounds_may_start_with_a_digit: Gnu,
    /// `__start_X` keeps the sections named X under `--gc-sections`.
    bounds_keep_sections: Gnu,
    /// Under `--gc-sections`, an assignment keeps what it reads only if its own symbol is used.
    drops_unused_assignments: Gnu,
    /// Under `--gc-sections`, an `.eh_frame` needs `KEEP` or a reader.
    collects_frames: Gnu,
    /// Constructor tables, `.init` and `.fini` survive `--gc-sections` without `KEEP`.
    keeps_start_up_sections: Lld,
    /// `KEEP` holds for a section that describes another, such as an unwind index, and so keeps that one too.
    keep_covers_link_order_sections: Gnu,
    /// Under `--gc-sections`, a section without `SHF_ALLOC` is removed if it has relocations, or if none of its
    /// object's code or data is kept.
    collects_unallocated_sections: Gnu,
    /// A script's symbol replaces an object's only after garbage collection, if its value depends on a section's address.
    late_assignments_keep_definitions: Gnu,
    /// The first of a `--just-symbols` file and an object to define a name wins.
    just_symbols_never_clash: Gnu,
    /// A script with `INSERT` adds to `--default-script`, where any other `-T` replaces it.
    inserts_into_default_script: Gnu,
    /// What replaces the default layout is `SECTIONS`, wherever it stands, rather than `-T`.
    sections_replace_the_default: Lld,
    /// Rules see all of Arm's unwind indices as one section named `.ARM.exidx`.
    gathers_unwind_indices: Lld,
    /// A RISC-V `auipc` that cannot reach a section in the lowest 2 GiB becomes `lui`.
    reaches_low_sections_from_zero: Gnu,
    /// Arm objects whose attributes conflict are refused, and those that differ in an `enum`'s size draw a warning.
    compares_arm_attributes: Gnu,
    /// `--wrap` applies to the entry symbol, `-u` and `EXTERN`, and not only to what objects and expressions read.
    wraps_roots: Lld,
    /// The linker's own empty sections contribute their flags to an output section, and not only their alignment.
    empty_sections_lend_flags: Lld,
    /// An orphan joins the output section of its name only if they agree in being allocated and in being loaded.
    orphans_join_only_their_like: Gnu,
    /// `SIZEOF` and `ALIGNOF` of a name that no output section has are errors, rather than 0 and 1.
    refuses_unknown_sections: Gnu,
    /// `ORIGIN` or `LENGTH` of a region that is not declared is no error in a symbol that nothing uses.
    excuses_unknown_regions: Gnu,
    /// If two sections start at the same address, overlaps in memory are assumed to be intended.
    shared_starts_excuse_overlaps: Gnu,
    /// `SORT_BY_INIT_PRIORITY` goes by name where a section has no number.
    unnumbered_constructors_sort_by_name: Gnu,
    /// `REVERSE` turns the whole list round, ties included, and sorts nothing by itself.
    reverse_only_reverses: Lld,
    /// Link-order sections follow the load addresses of those that they describe, and come after other inputs.
    link_order_follows_load_addresses: Gnu,
    /// On Arm, the distance to a weak symbol that nothing defines is 0.
    missing_targets_lie_at_the_place: Lld,
    /// The build id that a partial link gave an object is left out, even without `--build-id`.
    drops_build_ids_of_inputs: Lld,
    /// The libraries that an object names, as `#pragma comment(lib)` has it do, are searched.
    links_dependent_libraries: Lld,
    /// `-b binary` inputs come last, aligned to 8.
    binary_inputs_come_last: Lld,
    /// Merged constants are pooled in the first section of their kind.
    pools_merged_sections: Lld,
    /// `R_ARM_TARGET2` goes through the GOT.
    target2_uses_the_got: Lld,
    /// A call to a weak symbol that nothing defines becomes a no-op on Arm, and on RISC-V a jump from `zero`.
    replaces_missing_calls: Gnu,
    /// The GOT's origin is the start of its output section.
    got_starts_with_its_output: Gnu,
    /// `.ARM.exidx` covers all code, ends in a sentinel, and folds whole sections only.
    unwind_index_covers_all_code: Lld,
    /// `.eh_frame` ends in a zero word even if no input brings one.
    terminates_frames: Lld,
    /// RISC-V addresses near `__global_pointer$` are relaxed by default.
    relaxes_to_gp: Gnu,
    /// A RISC-V distance to data near address 0 becomes that address.
    relaxes_distances_to_zero: Gnu,
    /// An image with `--no-dynamic-linker` needs no `-z notext` for addresses in read-only sections.
    relocates_read_only_sections: Gnu,
    /// Without an entry symbol, the entry is the start of `.text` rather than 0.
    enters_at_the_code: Gnu,
    /// Hidden symbols of objects become local in the output.
    localises_hidden_symbols: Lld,
}

impl Dialect {
    /// The entry symbol where neither `-e` nor `ENTRY` names one.
    pub fn default_entry(self) -> &'static str {
        match self {
            Self::Gnu => "start",
            Self::Lld => "_start",
        }
    }
}
