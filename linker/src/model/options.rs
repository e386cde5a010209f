//! What a command line asks for.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use firmld_grammar::Sort;
use firmld_isa::{Aliases, Arch, Target2};
use foldhash::HashMap;

use crate::base::diagnostic::Diagnostic;
use crate::base::dialect::Dialect;
use crate::base::names::os_string;
use crate::base::signing::Signer;
use crate::model::board::LoadedBoard;
use crate::model::techniques::Technique;

/// The settings of one link.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Whose behaviour to follow where GNU ld and lld disagree.
    pub dialect: Dialect,
    /// Files, scripts and `--defsym`, in command-line order.
    pub inputs: Vec<Input>,
    /// `--board`
    pub board: Option<PathBuf>,
    /// `--partition`
    pub partition: Option<String>,
    /// `--stack-guard`
    pub stack_guard: bool,
    /// What `--board` names, once the link has loaded it.
    pub loaded_board: Option<std::sync::Arc<LoadedBoard>>,
    /// `--stack-file`
    pub stack_file: Option<PathBuf>,
    /// What `--stack-file` names, once the link has loaded it.
    pub loaded_stack_file: Option<std::sync::Arc<crate::model::board::LoadedStackFile>>,
    /// `--stamp-file`
    pub stamp_file: Option<PathBuf>,
    /// What `--stamp-file` names, once the link has loaded it.
    pub loaded_stamp_file: Option<std::sync::Arc<LoadedBoard>>,
    /// How to sign.
    pub signing: Signing,
    /// What signs, once the link has loaded its key.
    pub signer: Option<std::sync::Arc<Signer>>,
    /// `--no-stack-check`
    pub no_stack_check: bool,
    /// `-o`
    pub output: Option<PathBuf>,
    /// `--oformat`, as given.
    pub output_format: Option<String>,
    /// `--flat-image`
    pub flat_images: Vec<PathBuf>,
    /// `-EL`
    pub asks_little_endian: bool,
    /// `--gap-fill`
    pub gap_fill: Option<u8>,
    /// `--uf2-family`
    pub uf2_family: Option<u32>,
    /// `--allow`: the checks whose findings are dropped.
    pub allowed: Vec<&'static str>,
    /// `--deny`: the warnings that are errors.
    pub denied: Vec<&'static str>,
    /// `--noinhibit-exec`: errors after which an image can still be written are warnings.
    pub tolerates_errors: bool,
    /// `--default-script`, where it has not become one of the `inputs` because there is a `-T`.
    pub default_script: Option<PathBuf>,
    /// `--ram-only`
    pub ram_only: Vec<String>,
    /// `-L`, with `--sysroot` applied.
    pub search_dirs: Vec<PathBuf>,
    /// `--sysroot`
    pub sysroot: Option<PathBuf>,
    /// `-nostdlib`: scripts add no search folders.
    pub only_command_line_dirs: bool,
    /// `--no-dependent-libraries`
    pub no_dependent_libraries: bool,
    /// `-m`, as given.
    pub emulation: Option<String>,
    /// `-e`
    pub entry: Option<String>,
    /// `-u`
    pub undefined: Vec<String>,
    /// `--undefined-glob`
    pub undefined_patterns: Vec<String>,
    /// `--require-defined`
    pub required: Vec<String>,
    /// `--wrap`
    pub wrapped: Vec<String>,
    /// `--section-start`, `-Ttext`, `-Tdata` and `-Tbss`.
    pub section_starts: HashMap<Vec<u8>, u64>,
    /// `--image-base` or `-Ttext-segment`
    pub image_base: Option<u64>,
    /// `--gc-sections`
    pub gc_sections: bool,
    /// `--gc-keep-exported`, or `--export-dynamic` with `-pie`: visible symbols are roots.
    pub keep_exported: bool,
    /// `-z start-stop-gc` or `-z nostart-stop-gc`
    pub start_stop_gc: Option<bool>,
    /// `-z muldefs`
    pub allow_multiple_definitions: bool,
    /// `--unresolved-symbols`, `--warn-unresolved-symbols`
    pub unresolved: Response,
    /// `--orphan-handling`
    pub orphans: Orphans,
    /// `--sort-section`
    pub sort_section: Option<Sort>,
    /// `--symbol-ordering-file`
    pub symbol_order: Option<PathBuf>,
    /// `--no-warn-symbol-ordering`
    pub quiet_symbol_order: bool,
    /// `--sort-common`
    pub sort_common: Option<CommonOrder>,
    /// `--enable-non-contiguous-regions`
    pub non_contiguous_regions: bool,
    /// `--no-check-sections`
    pub allow_overlaps: bool,
    /// `--no-warn-mismatch`
    pub allow_mismatch: bool,
    /// `--no-enum-size-warning`
    pub allow_enum_sizes: bool,
    /// `--no-wchar-size-warning`
    pub allow_wchar_sizes: bool,
    /// `--no-relax`
    pub no_relax: bool,
    /// `--relax-gp` or `--no-relax-gp`
    pub relax_gp: Option<bool>,
    /// `--target1-rel`
    pub target1_relative: bool,
    /// `--target2`
    pub target2: Option<Target2>,
    /// `--pic-veneer`
    pub pic_veneers: bool,
    /// `--no-merge-exidx-entries`
    pub keep_repeated_unwind_entries: bool,
    /// `--eh-frame-hdr`
    pub eh_frame_hdr: bool,
    /// `--build-id`
    pub build_id: Option<BuildId>,
    /// `--package-metadata`
    pub package_metadata: Option<String>,
    /// `-z max-page-size`
    pub max_page_size: Option<u64>,
    /// `-z common-page-size`
    pub common_page_size: Option<u64>,
    /// `-n` or `-N`: segments are not aligned to pages.
    pub no_paging: bool,
    /// `-z execstack` or `-z noexecstack`
    pub executable_stack: Option<bool>,
    /// `-S`, or `-s`
    pub strip_debug: bool,
    /// `-s`
    pub strip_symbols: bool,
    /// `-x`, `-X`, `--discard-none`
    pub locals: Locals,
    /// `--compress-debug-sections`
    pub compress_debug: Option<Compression>,
    /// `-r`
    pub relocatable: bool,
    /// `-d`
    pub define_commons: bool,
    /// `--force-group-allocation`
    pub dissolve_groups: bool,
    /// `-pie`
    pub pie: bool,
    /// `--no-undefined`: a module takes nothing from its host.
    pub no_imports: bool,
    /// `-z notext` or `-z text`
    pub text_relocations: Option<bool>,
    /// `--no-dynamic-linker`
    pub no_loader: bool,
    /// `-z relro`
    pub relro: bool,
    /// `-z stack-size`
    pub stack_size: Option<u64>,
    /// `--emit-relocs`
    pub emit_relocs: bool,
    /// `--optimize-size`
    pub optimize_size: bool,
    /// `--size-without`
    pub size_without: Vec<Technique>,
    /// `--stable-from`
    pub stable_from: Option<PathBuf>,
    /// `--erase-page`
    pub erase_page: Option<u64>,
    /// `--icf`
    pub fold: Option<Fold>,
    /// `--keep-unique`
    pub kept_unique: Vec<String>,
    /// `--cmse-implib`
    pub cmse: bool,
    /// `--in-implib`
    pub in_implib: Option<PathBuf>,
    /// `--out-implib`
    pub out_implib: Option<PathBuf>,
    /// `-plugin`
    pub plugin: Option<PathBuf>,
    /// `-plugin-opt`
    pub plugin_options: Vec<String>,
    /// `-Map`; `-M` gives `-`.
    pub map: Option<PathBuf>,
    /// `--cref`
    pub cross_references: bool,
    /// `--report`
    pub report: Option<PathBuf>,
    /// `--dependency-file`
    pub dependency_file: Option<PathBuf>,
    /// `--print-memory-usage`
    pub print_memory_usage: bool,
    /// `--print-gc-sections`
    pub print_gc_sections: bool,
    /// `--print-icf-sections`
    pub print_folded_sections: bool,
    /// `--why-live`
    pub why_live: Vec<String>,
    /// `--why-extract`; `-` is standard output.
    pub why_extract: Option<PathBuf>,
    /// `-t` or `--verbose`: name each input that is read.
    pub trace_files: bool,
    /// `-y`
    pub traced_symbols: Vec<String>,
    /// `-v`: print the version, then link.
    pub print_version: bool,
    /// `--warn-common`
    pub warn_common: bool,
    /// `--fatal-warnings`
    pub fatal_warnings: bool,
    /// `-w`
    pub no_warnings: bool,
    /// `--error-handling-script`
    pub error_script: Option<PathBuf>,
    /// `--no-demangle`
    pub no_demangle: bool,
    /// `--color-diagnostics`; unset means on a terminal.
    pub color: Option<bool>,
    /// `--error-format=json`
    pub json_errors: bool,
    /// `--reproduce`
    pub reproduce: Option<PathBuf>,
    /// `--replay`
    pub replay: Option<PathBuf>,
    /// The command line, with its response files expanded, and without the options of signing, which may hold secrets.
    pub arguments: Vec<OsString>,
    /// `--threads`; unset means as many as the size of the link justifies.
    pub threads: Option<usize>,
}

impl Options {
    /// Whether the link applies one of the techniques of `--optimize-size`.
    pub fn uses(&self, technique: Technique) -> bool {
        self.optimize_size && !self.size_without.contains(&technique)
    }

    /// What gives the stamps and `[mcuboot]`: the board, or the stamp file.
    pub fn stamping(&self) -> Option<&LoadedBoard> {
        self.loaded_board.as_deref().or(self.loaded_stamp_file.as_deref())
    }

    /// The slot, if the image is for MCUboot.
    pub fn slot(&self) -> Option<firmld_boards::Slot<'_>> {
        self.stamping()?.board.slot()
    }

    /// Whether the image may need sections that its script or board does not describe.
    pub fn adds_sections(&self) -> bool {
        self.loaded_stamp_file.is_some() || self.slot().is_some()
    }

    /// Whether the command line names a script.
    pub fn has_script(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input, Input::Script(_)))
    }

    /// Whether the image is one that relocates itself, and so may run where its ELF file lies, as barebox does.
    pub fn may_run_in_its_file(&self) -> bool {
        self.pie && self.no_loader && self.has_script()
    }

    /// Whether the libraries that objects ask for are searched. A partial link passes the request on.
    pub fn searches_dependent_libraries(&self) -> bool {
        self.dialect.links_dependent_libraries() && !self.no_dependent_libraries && !self.relocatable
    }

    /// Whether a check's findings are dropped.
    pub fn allows(&self, check: &str) -> bool {
        self.allowed.contains(&check)
    }

    /// The architecture that `-m` asks for, with the option.
    pub fn requested_arch(&self) -> Result<Option<(Arch, String)>, Diagnostic> {
        let Some(name) = &self.emulation else { return Ok(None) };
        let unknown = || {
            Diagnostic::error("unsupported", format!("-m {name} is not supported"))
                .note("the emulations are armelf, elf32lriscv and elf64lriscv")
        };
        Ok(Some((Arch::of_emulation(name).ok_or_else(unknown)?, format!("-m {name}"))))
    }

    /// What `R_ARM_TARGET1` and `R_ARM_TARGET2` stand for.
    #[inline]
    pub fn aliases(&self) -> Aliases {
        let usual = if self.dialect.target2_uses_the_got() { Target2::GotRelative } else { Target2::Relative };
        Aliases { target1_is_relative: self.target1_relative, target2: self.target2.unwrap_or(usual) }
    }

    /// Replaces a path's leading `=` or `$SYSROOT` with the `--sysroot`.
    pub fn in_sysroot(&self, path: &Path) -> PathBuf {
        let bytes = path.as_os_str().as_encoded_bytes();
        match bytes.strip_prefix(b"=").or_else(|| bytes.strip_prefix(b"$SYSROOT")) {
            None => path.to_owned(),
            Some(rest) => {
                let mut rooted = self.sysroot.clone().unwrap_or_default().into_os_string();
                if !rooted.is_empty() && !rest.starts_with(b"/") && !rest.starts_with(b"\\") {
                    rooted.push("/");
                }
                rooted.push(os_string(rest));
                rooted.into()
            }
        }
    }
}

/// The options of signing.
#[derive(Clone, Debug, Default)]
pub struct Signing {
    /// `--signing-key`
    pub key: Option<PathBuf>,
    /// `--signing-command`, split into words.
    pub command: Option<Vec<OsString>>,
    /// `--public-key`
    pub public_key: Option<PathBuf>,
}

/// An argument whose position matters.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// An object, archive or script, by its path.
    File(PathBuf, InputMode),
    /// `-l`, with what follows it, such as `c` or `:sdk.a`.
    Library(String, InputMode),
    /// `-T`
    Script(PathBuf),
    /// `--defsym`, with its `name=value`.
    Defsym(String),
    /// `--just-symbols`
    JustSymbols(PathBuf),
    /// `--start-group`
    StartGroup,
    /// `--end-group`. The parser pairs every group.
    EndGroup,
}

/// The position-dependent options that apply to a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InputMode {
    /// `--whole-archive`
    pub whole_archive: bool,
    /// `-b binary`
    pub binary: bool,
    /// `--start-lib`
    pub is_lazy: bool,
}

/// How to respond to a finding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Response {
    /// Fail the link.
    #[default]
    Error,
    /// Say so and go on.
    Warn,
    /// Go on.
    Ignore,
}

/// What happens to a section that no rule matches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Orphans {
    /// It goes next to similar sections.
    #[default]
    Place,
    /// The same, with a warning.
    Warn,
    /// The link fails.
    Error,
    /// It is dropped.
    Discard,
}

/// The order of common symbols, by alignment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommonOrder {
    /// The least aligned first.
    Ascending,
    /// The most aligned first.
    Descending,
}

/// The contents of the build id note.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BuildId {
    /// A digest of this many bytes: 20 for `sha1` and `tree`, 16 for `md5` and `uuid`, 8 for `fast`.
    Digest(usize),
    /// `0x...`
    Given(Vec<u8>),
}

/// Which local symbols the output keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Locals {
    /// `--discard-none`
    All,
    /// All but the assembler's `.L` labels.
    #[default]
    Named,
    /// `-x`
    None,
}

/// A compression format for debug sections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// `zlib` or `zlib-gabi`
    Zlib,
    /// `zstd`
    Zstd,
}

/// Which identical sections may share an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// Those whose address nothing can observe.
    Safe,
    /// All code.
    All,
}

/// The linker's name and version, as `.comment` records them.
pub(crate) const IDENTITY: &str = concat!("firmld ", env!("CARGO_PKG_VERSION"));
