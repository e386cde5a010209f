//! The options that do something.

use firmld_grammar::Sort;
use firmld_isa::Target2;

use super::{Effect, Row, Takes};
use crate::base::advice;
use crate::base::dialect::Dialect;
use crate::config::options::response::Quoting;
use crate::config::options::{Request, help};
use crate::model::options::{CommonOrder, Compression, Fold, Input, Locals, Orphans, Response};

/// Rows of the form `spellings (VALUE) or [OPTIONAL VALUE] => help, |parser, value| action;`
macro_rules! rows {
    (@takes) => { Takes::Nothing };
    (@takes ($what:literal)) => { Takes::Value($what) };
    (@takes [$what:literal]) => { Takes::Optional($what) };
    ($($($name:literal)+ $(($value:literal))? $([$optional:literal])? => $help:literal, |$parser:pat_param, $given:pat_param| $deed:expr;)*) => {
        &[$(Row {
            names: &[$($name),+],
            takes: rows!(@takes $(($value))? $([$optional])?),
            effect: Effect::Apply($help, |$parser, $given| {
                $deed;
                Ok(())
            }),
        }),*]
    };
}

pub(super) const INPUTS: &[Row] = rows! {
    "-T" "--script" ("FILE") => "Read a linker script",
        |p, v| p.options.inputs.push(Input::Script(v.path()));
    "--board" ("NAME|FILE") => "Lay the image out for a chip, a built-in board or a board file",
        |p, v| p.options.board = Some(v.path());
    "--partition" ("NAME") => "Link into this partition of the board",
        |p, v| p.options.partition = Some(v.text());
    "--stack-guard" => "Put the stack below the statics, so that an overflow faults",
        |p, _| p.options.stack_guard = true;
    "--stack-file" ("FILE") => "Read a stack budget and declarations about the stack's depth",
        |p, v| p.options.stack_file = Some(v.path());
    "--no-stack-check" => "Leave a stack budget and its declarations unchecked",
        |p, _| p.options.no_stack_check = true;
    "-dT" "--default-script" ("FILE") => "Read this script if no -T is given, or that only inserts",
        |p, v| p.options.default_script = Some(v.path());
    "-l" "--library" ("NAME") => "Link libNAME.a, or with :NAME that very file",
        |p, v| p.options.inputs.push(Input::Library(v.text(), p.mode));
    "-L" "--library-path" ("FOLDER") => "Search a folder for libraries and scripts",
        |p, v| p.options.search_dirs.push(v.path());
    "-nostdlib" => "Search only the folders on the command line",
        |p, _| p.options.only_command_line_dirs = true;
    "--dependent-libraries" => "In lld's dialect, search the libraries that objects ask for (default)",
        |p, _| p.options.no_dependent_libraries = false;
    "--no-dependent-libraries" => "Do not search them",
        |p, _| p.options.no_dependent_libraries = true;
    "--sysroot" ("FOLDER") => "Put this for the = or $SYSROOT that starts a path",
        |p, v| p.options.sysroot = Some(v.path());
    "-(" "--start-group" => "Search the following archives until nothing is added",
        |p, _| p.start_group();
    "-)" "--end-group" => "End a group",
        |p, _| p.end_group()?;
    "--start-lib" => "Link the following objects only if they are needed",
        |p, _| p.start_lib()?;
    "--end-lib" => "Link every object again",
        |p, _| p.end_lib()?;
    "--whole-archive" => "Link every member of the following archives",
        |p, _| p.mode.whole_archive = true;
    "--no-whole-archive" => "Link only the members that are needed",
        |p, _| p.mode.whole_archive = false;
    "-b" "--format" ("FORMAT") => "Read the following files as binary, or as default",
        |p, v| p.mode.binary = v.choice(&[
            ("binary", true), ("default", false), ("elf", false), ("elf32-littlearm", false),
            ("elf32-littleriscv", false), ("elf64-littleriscv", false),
        ])?;
    "--push-state" => "Save the state of --whole-archive and -b",
        |p, _| p.saved_modes.push(p.mode);
    "--pop-state" => "Restore the saved state",
        |p, _| p.mode = p.saved_modes.pop().ok_or("no state was pushed")?;
    "-R" "--just-symbols" ("FILE") => "Take only the symbols' addresses from a file",
        |p, v| p.options.inputs.push(Input::JustSymbols(v.path()));
    "-plugin" ("FILE") => "Load a plugin for link-time optimisation",
        |p, v| p.options.plugin = Some(v.path());
    "-plugin-opt" ("OPTION") => "Pass an option to the plugin",
        |p, v| p.options.plugin_options.push(v.text());
};

pub(super) const SYMBOLS: &[Row] = rows! {
    "-e" "--entry" "--thumb-entry" ("SYMBOL") => "Set the entry point",
        |p, v| p.options.entry = Some(v.text());
    "-u" "--undefined" ("SYMBOL") => "Link and keep a symbol if an input defines it",
        |p, v| p.options.undefined.push(v.text());
    "--undefined-glob" ("PATTERN") => "Do so for each symbol that matches",
        |p, v| p.options.undefined_patterns.push(v.text());
    "--version-script" ("FILE") => "Do nothing, unless the link exports symbols, which is refused",
        |p, _| p.has_version_script = true;
    "--require-defined" ("SYMBOL") => "Link and keep a symbol, which must be defined",
        |p, v| p.options.required.push(v.text());
    "--defsym" ("SYMBOL=VALUE") => "Define a symbol by a script expression",
        |p, v| p.options.inputs.push(Input::Defsym(v.text()));
    "--wrap" ("SYMBOL") => "Send references to __wrap_SYMBOL",
        |p, v| p.options.wrapped.push(v.text());
    "--allow-multiple-definition" "-z muldefs" => "Take the first of several definitions",
        |p, _| p.options.allow_multiple_definitions = true;
    "--no-allow-multiple-definition" => "Refuse a second definition (default)",
        |p, _| p.options.allow_multiple_definitions = false;
    "--unresolved-symbols" ("METHOD") => "report-all or ignore-all undefined symbols",
        |p, v| p.ignore_unresolved = v.choice(&[
            ("report-all", false), ("ignore-all", true), ("ignore-in-object-files", true),
            ("ignore-in-shared-libs", false),
        ])?;
    "--no-undefined" "-z defs" => "Report undefined symbols (default), even with -pie",
        |p, _| (p.ignore_unresolved, p.options.no_imports) = (false, true);
    "-z undefs" => "Ignore undefined symbols",
        |p, _| (p.ignore_unresolved, p.options.no_imports) = (true, false);
    "--warn-unresolved-symbols" => "Report undefined symbols as warnings",
        |p, _| p.options.unresolved = Response::Warn;
    "--error-unresolved-symbols" => "Report undefined symbols as errors (default)",
        |p, _| p.options.unresolved = Response::Error;
};

pub(super) const LAYOUT: &[Row] = rows! {
    "--gc-sections" => "Drop the sections that nothing uses",
        |p, _| p.options.gc_sections = true;
    "--no-gc-sections" => "Keep every section (default)",
        |p, _| p.options.gc_sections = false;
    "--gc-keep-exported" => "Count visible symbols as used",
        |p, _| p.options.keep_exported = true;
    "-E" "--export-dynamic" => "Do so with -pie",
        |p, _| p.exports_dynamic = true;
    "--no-export-dynamic" => "Take that back",
        |p, _| p.exports_dynamic = false;
    "-z start-stop-gc" => "__start_X and __stop_X do not keep section X",
        |p, _| p.options.start_stop_gc = Some(true);
    "-z nostart-stop-gc" => "__start_X and __stop_X keep section X",
        |p, _| p.options.start_stop_gc = Some(false);
    "--optimize-size" => "Spend link time, and a little run time, to save flash",
        |p, _| p.options.optimize_size = true;
    "--size-without" ("NAME,...") => "Leave out these techniques of --optimize-size, such as outlining",
        |p, v| p.options.size_without.extend(v.techniques()?);
    "--icf" ("MODE") => "Fold identical code: none, safe or all",
        |p, v| p.options.fold =
            v.choice(&[("none", None), ("safe", Some(Fold::Safe)), ("all", Some(Fold::All))])?;
    "--keep-unique" ("SYMBOL") => "Do not fold a symbol's section",
        |p, v| p.options.kept_unique.push(v.text());
    "--symbol-ordering-file" ("FILE") => "Put the sections of the symbols in this list first in their rules",
        |p, v| p.options.symbol_order = Some(v.path());
    "--warn-symbol-ordering" => "Warn of the names in that list that order nothing (default)",
        |p, _| p.options.quiet_symbol_order = false;
    "--no-warn-symbol-ordering" => "Pass over them",
        |p, _| p.options.quiet_symbol_order = true;
    "--section-start" ("SECTION=ADDRESS") => "Place an output section; the address is hexadecimal",
        |p, v| p.options.section_starts.extend([v.section_start()?]);
    "-Ttext" ("ADDRESS") => "Place .text",
        |p, v| p.options.section_starts.extend([(".text".into(), v.address()?)]);
    "-Tdata" ("ADDRESS") => "Place .data",
        |p, v| p.options.section_starts.extend([(".data".into(), v.address()?)]);
    "-Tbss" ("ADDRESS") => "Place .bss",
        |p, v| p.options.section_starts.extend([(".bss".into(), v.address()?)]);
    "-Ttext-segment" ("ADDRESS") => "Start the image here, unless a script says otherwise",
        |p, v| p.options.image_base = Some(v.address()?);
    "--image-base" ("NUMBER") => "Do the same; without 0x the number is decimal",
        |p, v| p.options.image_base = Some(v.number()?);
    "--orphan-handling" ("MODE") => "For unmatched sections: place, warn, error or discard",
        |p, v| p.options.orphans = v.choice(&[
            ("place", Orphans::Place), ("warn", Orphans::Warn), ("error", Orphans::Error),
            ("discard", Orphans::Discard),
        ])?;
    "--sort-section" ("KEY") => "Sort what patterns match by name or alignment",
        |p, v| p.options.sort_section =
            Some(v.choice(&[("name", Sort::Name), ("alignment", Sort::Alignment)])?);
    "--sort-common" ["ORDER"] => "Sort common symbols by ascending or descending alignment",
        |p, v| p.options.sort_common = Some(v.choice(&[
            ("", CommonOrder::Descending), ("ascending", CommonOrder::Ascending),
            ("descending", CommonOrder::Descending),
        ])?);
    "--enable-non-contiguous-regions" => "Spill a section to its next match when a region is full",
        |p, _| p.options.non_contiguous_regions = true;
    "--check-sections" => "Refuse sections that overlap (default)",
        |p, _| p.options.allow_overlaps = false;
    "--no-check-sections" => "Let sections overlap",
        |p, _| p.options.allow_overlaps = true;
    "-n" "--nmagic" "-N" "--omagic" => "Do not align segments to pages",
        |p, _| p.options.no_paging = true;
    "--no-nmagic" "--no-omagic" => "Align segments to pages (default)",
        |p, _| p.options.no_paging = false;
    "-z max-page-size" ("SIZE") => "Set the alignment of segments",
        |p, v| p.options.max_page_size = Some(v.page_size()?);
    "-z common-page-size" ("SIZE") => "Set CONSTANT(COMMONPAGESIZE)",
        |p, v| p.options.common_page_size = Some(v.page_size()?);
};

pub(super) const TARGETS: &[Row] = rows! {
    "-m" ("EMULATION") => "Link for armelf, elf32lriscv or elf64lriscv",
        |p, v| p.options.emulation = Some(v.text());
    "--no-warn-mismatch" => "Link objects whose calling conventions differ",
        |p, _| p.options.allow_mismatch = true;
    "--no-enum-size-warning" => "Do not warn of Arm objects that differ in the size of an enum",
        |p, _| p.options.allow_enum_sizes = true;
    "--no-wchar-size-warning" => "Do not warn of those that differ in the size of wchar_t",
        |p, _| p.options.allow_wchar_sizes = true;
    "--relax" => "Shorten RISC-V instruction sequences (default)",
        |p, _| p.options.no_relax = false;
    "--no-relax" => "Do not shorten them",
        |p, _| p.options.no_relax = true;
    "--relax-gp" => "Address RISC-V data from the global pointer",
        |p, _| p.options.relax_gp = Some(true);
    "--no-relax-gp" => "Do not use the global pointer",
        |p, _| p.options.relax_gp = Some(false);
    "--target1-rel" => "Treat R_ARM_TARGET1 as relative",
        |p, _| p.options.target1_relative = true;
    "--target1-abs" => "Treat R_ARM_TARGET1 as absolute (default)",
        |p, _| p.options.target1_relative = false;
    "--target2" ("TYPE") => "Treat R_ARM_TARGET2 as abs, rel or got-rel",
        |p, v| p.options.target2 = Some(v.choice(&[
            ("abs", Target2::Absolute), ("rel", Target2::Relative), ("got-rel", Target2::GotRelative),
        ])?);
    "--pic-veneer" => "Make veneers position-independent",
        |p, _| p.options.pic_veneers = true;
    "--merge-exidx-entries" => "Drop repeated unwind entries (default)",
        |p, _| p.options.keep_repeated_unwind_entries = false;
    "--no-merge-exidx-entries" => "Keep repeated unwind entries",
        |p, _| p.options.keep_repeated_unwind_entries = true;
    "--cmse-implib" => "Make the import library one of TrustZone gateways",
        |p, _| p.options.cmse = true;
    "--in-implib" ("FILE") => "Keep gateways where this import library has them",
        |p, v| p.options.in_implib = Some(v.path());
    "--out-implib" ("FILE") => "Write an import library",
        |p, v| p.options.out_implib = Some(v.path());
};

pub(super) const OUTPUT: &[Row] = rows! {
    "-o" "--output" ("FILE") => "Name the output",
        |p, v| p.options.output = Some(v.path());
    "--oformat" ("FORMAT") => "Set the output's format: elf, binary, ihex, srec or uf2",
        |p, v| p.options.output_format = Some(v.text());
    "--flat-image" ("FILE") => "Also write a .bin, .hex, .srec or .uf2 image; may be repeated",
        |p, v| p.options.flat_images.push(v.path());
    "--stamp-file" ("FILE") => "Read stamps and [mcuboot] for a link with scripts",
        |p, v| p.options.stamp_file = Some(v.path());
    "--signing-key" ("FILE") => "Sign an image for MCUboot with this Ed25519 or ECDSA P-256 key",
        |p, v| p.signing().key = Some(v.path());
    "--signing-command" ("COMMAND") => "Have this command sign the image's digest",
        |p, v| p.signing().command = Some(v.words()?);
    "--public-key" ("FILE") => "Name the key that checks the signing command's signatures",
        |p, v| p.signing().public_key = Some(v.path());
    "-EL" => "Take the last of OUTPUT_FORMAT's three names, rather than the first",
        |p, _| p.options.asks_little_endian = true;
    "--stable-from" ("FILE") => "Keep what has not changed at its address in this earlier ELF file",
        |p, v| p.options.stable_from = Some(v.path());
    "--erase-page" ("SIZE") => "Count an update in pages of this size (default: the board's, or 2048)",
        |p, v| p.options.erase_page = Some(v.page_size()?);
    "--gap-fill" ("BYTE") => "Fill the gaps of a raw or UF2 image with this (default 0)",
        |p, v| p.options.gap_fill = Some(v.number()?.try_into().map_err(|_| "it is not a byte")?);
    "--uf2-family" ("NUMBER") => "Mark a UF2 image with this family id",
        |p, v| p.options.uf2_family = Some(v.number()?.try_into().map_err(|_| "it has more than 32 bits")?);
    "-r" "-i" "--relocatable" => "Write an object for a later link",
        |p, _| p.options.relocatable = true;
    "-pie" "--pic-executable" => "Write a module that a loader can put at any address",
        |p, _| p.options.pie = true;
    "-no-pie" => "Write an image for fixed addresses (default)",
        |p, _| p.options.pie = false;
    "-z notext" "-z textoff" => "Let -pie relocate addresses in read-only sections",
        |p, _| p.options.text_relocations = Some(true);
    "-z text" => "Refuse them (default, but for --no-dynamic-linker in GNU ld's dialect)",
        |p, _| p.options.text_relocations = Some(false);
    "--no-dynamic-linker" => "With -pie, import nothing, and let a script discard .dynamic",
        |p, _| p.options.no_loader = true;
    "-z relro" => "Mark what a module never writes once it is relocated",
        |p, _| p.options.relro = true;
    "-z norelro" => "Do not mark it (default)",
        |p, _| p.options.relro = false;
    "-z stack-size" ("SIZE") => "Ask a loader for this much stack",
        |p, v| p.options.stack_size = Some(u32::try_from(v.number()?).map_err(|_| "it has more than 32 bits")?.into());
    "-d" "-dc" "-dp" => "Allocate common symbols even with -r",
        |p, _| p.options.define_commons = true;
    "--force-group-allocation" => "Dissolve section groups even with -r",
        |p, _| p.options.dissolve_groups = true;
    "-q" "--emit-relocs" => "Keep the relocations in the output",
        |p, _| p.options.emit_relocs = true;
    "-s" "--strip-all" => "Leave out symbols and debug sections",
        |p, _| (p.options.strip_debug, p.options.strip_symbols) = (true, true);
    "-S" "--strip-debug" => "Leave out debug sections",
        |p, _| (p.options.strip_debug, p.options.strip_symbols) = (true, false);
    "-x" "--discard-all" => "Leave out local symbols",
        |p, _| p.options.locals = Locals::None;
    "-X" "--discard-locals" => "Leave out the assembler's .L labels (default)",
        |p, _| p.options.locals = Locals::Named;
    "--discard-none" => "Keep every local symbol",
        |p, _| p.options.locals = Locals::All;
    "--compress-debug-sections" ("FORMAT") => "Compress debug sections: none, zlib or zstd",
        |p, v| p.options.compress_debug = v.choice(&[
            ("none", None), ("zlib", Some(Compression::Zlib)), ("zlib-gabi", Some(Compression::Zlib)),
            ("zstd", Some(Compression::Zstd)),
        ])?;
    "--build-id" ["STYLE"] => "Add a build id: sha1, md5, uuid, fast, 0xBYTES or none",
        |p, v| p.options.build_id = v.build_id()?;
    "--package-metadata" ["JSON"] => "Add a package note",
        |p, v| p.options.package_metadata = Some(v.text()).filter(|json| !json.is_empty());
    "--eh-frame-hdr" => "Add an index of .eh_frame",
        |p, _| p.options.eh_frame_hdr = true;
    "--no-eh-frame-hdr" => "Add no index (default)",
        |p, _| p.options.eh_frame_hdr = false;
    "-z execstack" => "Mark the stack as executable",
        |p, _| p.options.executable_stack = Some(true);
    "-z noexecstack" => "Mark the stack as not executable",
        |p, _| p.options.executable_stack = Some(false);
};

pub(super) const REPORTS: &[Row] = rows! {
    "-Map" ("FILE") => "Write a map in GNU ld's layout; FILE may be a folder",
        |p, v| p.options.map = Some(v.path());
    "-M" "--print-map" => "Print the map",
        |p, _| p.options.map = Some("-".into());
    "--cref" => "Add a cross-reference table to the map, or print it",
        |p, _| p.options.cross_references = true;
    "--report" ("FILE") => "Write an account of the link",
        |p, v| p.options.report = Some(v.path());
    "--dependency-file" ("FILE") => "Write the inputs as a Make rule",
        |p, v| p.options.dependency_file = Some(v.path());
    "--print-memory-usage" => "Print how full each region is",
        |p, _| p.options.print_memory_usage = true;
    "--print-gc-sections" => "List the sections dropped as unused",
        |p, _| p.options.print_gc_sections = true;
    "--no-print-gc-sections" => "Do not list them (default)",
        |p, _| p.options.print_gc_sections = false;
    "--print-icf-sections" => "List the sections folded into identical ones",
        |p, _| p.options.print_folded_sections = true;
    "--no-print-icf-sections" => "Do not list them (default)",
        |p, _| p.options.print_folded_sections = false;
    "--why-live" ("PATTERN") => "Print the references that keep each matching symbol",
        |p, v| p.options.why_live.push(v.text());
    "--why-extract" ("FILE") => "List why each archive member is linked; - prints the list",
        |p, v| p.options.why_extract = Some(v.path());
    "-t" "--trace" "--verbose" ["LEVEL"] => "Name each input that is read",
        |p, _| p.options.trace_files = true;
    "-y" "--trace-symbol" ("SYMBOL") => "Name the files that define or use a symbol",
        |p, v| p.options.traced_symbols.push(v.text());
    "--warn-common" => "Warn when common symbols merge",
        |p, _| p.options.warn_common = true;
    "--no-warn-common" => "Merge them silently (default)",
        |p, _| p.options.warn_common = false;
    "--allow" ("CHECK") => "Drop the findings of a check",
        |p, v| p.options.allowed.push(v.advice()?);
    "--deny" ("CHECK|all") => "Fail on the warnings of a check",
        |p, v| if v.0 == b"all" { p.options.denied.extend(advice::names()) } else { p.options.denied.push(v.advice()?) };
    "--no-warn-backrefs" => "The same as --allow=back-reference",
        |p, _| p.options.allowed.push("back-reference");
    "--ram-only" ("SECTION") => "Fail if these sections can reach anything in flash",
        |p, v| p.options.ram_only.push(v.text());
    "--fatal-warnings" => "Fail on a warning that GNU ld or lld would give too",
        |p, _| p.options.fatal_warnings = true;
    "--no-fatal-warnings" => "Go on after a warning (default)",
        |p, _| p.options.fatal_warnings = false;
    "--noinhibit-exec" => "Write the image in spite of errors, where that is possible",
        |p, _| p.options.tolerates_errors = true;
    "-w" "--no-warnings" => "Print no warnings",
        |p, _| (p.options.no_warnings, p.options.fatal_warnings) = (true, false);
    "--error-handling-script" ("PROGRAM") => "Run this for an undefined symbol or a missing library",
        |p, v| p.options.error_script = Some(v.path());
    "--demangle" ["STYLE"] => "Show Rust and C++ names as in the source (default)",
        |p, v| p.options.no_demangle = v.0 == b"none";
    "--no-demangle" => "Show names as the objects hold them",
        |p, _| p.options.no_demangle = true;
    "--color-diagnostics" ["WHEN"] => "Colour messages: always, never or auto",
        |p, v| p.options.color = v.choice(&[
            ("", Some(true)), ("always", Some(true)), ("never", Some(false)), ("auto", None),
        ])?;
    "--no-color-diagnostics" => "Never colour messages",
        |p, _| p.options.color = Some(false);
    "--error-format" ("FORMAT") => "Print errors and warnings as human or json",
        |p, v| p.options.json_errors = v.choice(&[("human", false), ("json", true)])?;
    "--reproduce" ("FILE") => "Pack the link into a tar file, for a bug report",
        |p, v| p.options.reproduce = Some(v.path());
    "--replay" ("FOLDER") => "Read every input from such a pack, and write in the working folder",
        |p, v| p.options.replay = Some(v.path());
};

pub(super) const GENERAL: &[Row] = rows! {
    "--dialect" ("NAME") => "Follow gnu or lld where the two disagree",
        |p, v| p.options.dialect = v.choice(&[("gnu", Dialect::Gnu), ("lld", Dialect::Lld)])?;
    "-flavor" ("gnu") => "As the first two arguments: default to the lld dialect",
        |_, v| v.choice(&[("gnu", ()), ("ld", ()), ("ld.lld", ())])?;
    "--rsp-quoting" ("STYLE") => "Split response files the posix or the windows way",
        |_, v| Quoting::named(v)?;
    "--threads" ["COUNT"] => "Use at most this many threads",
        |p, v| p.options.threads = v.thread_count()?;
    "--no-threads" => "Use one thread",
        |p, _| p.options.threads = Some(1);
    "--firmld" => "Make sure of the linker: every other one refuses this",
        |_, _| {};
    "--gcc-dir" => "Print a folder for gcc's -B, and stop",
        |p, _| p.request = Some(Request::GccDir);
    "-v" "-V" => "Print the version, then link any inputs",
        |p, _| p.options.print_version = true;
    "--version" => "Print the version, and stop",
        |p, _| p.request = Some(Request::Print(help::version()));
    "--help" "--target-help" => "Print this text, and stop",
        |p, _| p.request = Some(Request::Print(help::help()));
};
