//! The options that do nothing, or that fail the link. `docs/options.md` lists them all.

use super::{Effect, Row, Takes};

const fn harmless(takes: Takes, names: &'static [&'static str]) -> Row {
    Row { names, takes, effect: Effect::Harmless }
}

const fn refused(reason: &'static str, names: &'static [&'static str]) -> Row {
    Row { names, takes: Takes::Nothing, effect: Effect::Refused(reason) }
}

#[rustfmt::skip]
pub(super) const HARMLESS: &[Row] = &[
    // No shared library is read or written.
    harmless(Takes::Nothing, &[
        "--as-needed", "--no-as-needed", "-Bstatic", "-static", "-dn", "-non_shared", "-Bdynamic",
        "-dy", "-call_shared", "-Bsymbolic", "-Bsymbolic-functions", "-Bsymbolic-non-weak",
        "-Bsymbolic-non-weak-functions", "-Bno-symbolic", "-Bgroup",
        "--allow-shlib-undefined", "--no-allow-shlib-undefined",
        "--copy-dt-needed-entries", "--no-copy-dt-needed-entries", "--enable-new-dtags",
        "--disable-new-dtags", "--undefined-version", "--no-undefined-version",
        "--apply-dynamic-relocs", "--no-apply-dynamic-relocs", "--gnu-unique", "--no-gnu-unique",
        "--long-plt", "-z now", "-z lazy",
        "-z combreloc", "-z nocombreloc", "-z nocopyreloc", "-z nodefaultlib",
        "-z nodelete", "-z nodlopen", "-z origin", "-z nodump", "-z nounique",
    ]),
    harmless(Takes::Value("VALUE"), &[
        "--hash-style", "-rpath", "-rpath-link", "--exclude-libs", "--spare-dynamic-tags",
        "--pack-dyn-relocs",
    ]),
    // firmld already behaves so.
    harmless(Takes::Nothing, &[
        "--strip-discarded", "-z noseparate-code", "--no-gdb-index", "--no-debug-names",
        "--no-execute-only", "--no-fortran-common",
        "--no-accept-unknown-input-arch", "--no-warn-search-mismatch", "--no-rosegment", "--no-xosegment",
        "--no-call-graph-profile-sort", "--no-branch-to-branch", "--no-optimize-bb-jumps", "--no-pcrel-optimize",
        "--no-toc-optimize", "--no-power10-stubs", "--no-use-android-relr-tags", "--no-fat-lto-objects", "--no-lto-*",
        "--no-ctf-variables", "--no-ld-generated-unwind-info", "-z nocommon", "-z nounique-symbol",
        "-z nopack-relative-relocs", "-z nokeep-text-section-prefix", "-z nognustack",
    ]),
    // They only save a debugger from building its own index.
    harmless(Takes::Nothing, &[
        "--gdb-index", "--debug-names",
    ]),
    // They concern Arm state or cores that are not M-profile.
    harmless(Takes::Nothing, &[
        "--use-blx", "--fix-v4bx", "--fix-v4bx-interworking", "--fix-cortex-a8",
        "--no-fix-cortex-a8", "--fix-arm1176", "--no-fix-arm1176",
    ]),
    harmless(Takes::Value("VALUE"), &[
        "--vfp11-denorm-fix",
    ]),
    // The objects name their processor.
    harmless(Takes::Value("VALUE"), &[
        "-A", "--architecture",
    ]),
    // They switch or limit diagnostics of the other linkers.
    harmless(Takes::Nothing, &[
        "--warn-rwx-segments", "--no-warn-rwx-segments", "--warn-execstack",
        "--no-warn-execstack", "--no-error-execstack", "--no-error-rwx-segments", "--no-warn-ifunc-textrel",
        "--warn-once",
        "--warn-section-align", "--warn-constructors", "--warn-multiple-gp", "--warn-textrel",
        "--warn-shared-textrel", "--warn-alternate-em",
        "--enable-non-contiguous-regions-warnings", "--print-map-discarded",
        "--no-print-map-discarded", "--stats",
    ]),
    harmless(Takes::Value("VALUE"), &[
        "--error-limit",
    ]),
    // They tune the other linkers' own time, memory or veneer grouping.
    harmless(Takes::Nothing, &[
        "--no-keep-memory", "--reduce-memory-overheads", "--mmap-output-file",
        "--no-mmap-output-file", "--map-whole-files", "--no-map-whole-files",
    ]),
    harmless(Takes::Value("VALUE"), &[
        "-O", "--hash-size", "--max-cache-size", "--stub-group-size",
    ]),
    // They are meant for the compiler, and GNU ld ignores them too.
    harmless(Takes::Nothing, &[
        "-g", "-Qy",
    ]),
    harmless(Takes::Value("VALUE"), &[
        "-G", "--gpsize",
    ]),
    harmless(Takes::Optional("VALUE"), &[
        "-flto", "-flto-partition", "-fuse-ld",
    ]),
];

#[rustfmt::skip]
pub(super) const REFUSED: &[Row] = &[
    refused("firmware is linked statically", &[
        "-shared", "-Bshareable", "-h", "-soname", "-I",
        "--dynamic-linker", "-f", "--auxiliary", "-F", "--filter", "-init", "-fini",
        "--default-symver", "--dynamic-list*", "--export-dynamic-symbol*",
        "--audit", "-P", "--depaudit",
    ]),
    refused("only little-endian targets are linked", &[
        "-EB", "--be8",
    ]),
    refused("place the sections with a script or `--section-start`", &[
        "-Trodata-segment", "-Tldata-segment", "--rosegment", "-z separate-code",
        "--unique", "--call-graph-*", "--shuffle-sections",
        "--split-by-file", "--split-by-reloc", "-c", "--mri-script",
    ]),
    refused("define the symbol with `--defsym`", &[
        "--ignore-unresolved-symbol",
    ]),
    refused("link-time optimisation is done by a plugin, and set with `-plugin-opt`", &[
        "--lto*", "--thinlto-*", "-mllvm", "--fat-lto-objects", "--load-pass-plugin",
        "--opt-remarks-*", "--save-temps",
    ]),
    refused("code is not rewritten for errata", &[
        "--fix-stm32l4xx-629360", "--fix-cortex-a53-843419",
    ]),
    refused("use `-Map`, `--report` or `-y`", &[
        "--print-archive-stats",
        "--warn-backrefs", "--time-trace", "--print-output-format",
        "--print-sysroot",
    ]),
    refused("run `objcopy` or a debugger's tool on the output", &[
        "--retain-symbols-file", "--compress-sections",
    ]),
    refused("it has no use in Cortex-M or RISC-V firmware", &[
        "-Ur", "--accept-unknown-input-arch", "--embedded-relocs", "--traditional-format",
        "--no-define-common", "--fortran-common", "--execute-only", "--no-strip-discarded",
    ]),
];
