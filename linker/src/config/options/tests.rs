use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::table::{self, Effect, Takes};
use firmld_isa::Target2;

use super::*;
use crate::base::dialect::Dialect;
use crate::model::options::*;

fn request(line: &str) -> Result<Request, String> {
    parse(line.split_whitespace().map(OsString::from))
}

fn link(request: Result<Request, String>) -> Options {
    match request {
        Ok(Request::Link(options)) => *options,
        other => panic!("not a link: {other:?}"),
    }
}

/// The options of a line, with one object added and without the record of its spelling.
fn options(line: &str) -> Options {
    Options { arguments: Vec::new(), ..link(request(&format!("{line} a.o"))) }
}

fn printed(line: &str) -> String {
    match request(line) {
        Ok(Request::Print(text)) => text,
        other => panic!("`{line}` gave {other:?}"),
    }
}

fn file(path: &str) -> Input {
    Input::File(path.into(), InputMode::default())
}

#[test]
fn spellings_of_one_option_agree() {
    for spellings in [
        &["--gc-sections", "-gc-sections", "--gc-sec", "-gc-s", "--no-gc-sections --gc-sections"][..],
        &["-Map=x.map", "-Map x.map", "--Map=x.map", "--Map x.map"],
        &["-T x.ld", "-Tx.ld", "--script=x.ld", "-script x.ld", "--scr=x.ld"],
        &[
            "-Ttext=0x8000",
            "-Ttext 8000",
            "--Ttext=0X8000",
            "--section-start=.text=8000",
            "--section-start .text=0x8000",
        ],
        &["-Ttext.ld", "-T text.ld"],
        &["-lc", "-l c", "--library=c", "--library c"],
        &["-library", "-l ibrary"],
        &["-L.", "-L .", "--library-path=.", "-library-path ."],
        &["-omagic", "-o magic", "--output=magic"],
        &["-or", "-o r"],
        &["-e main", "-emain", "--entry=main", "-entry main"],
        &["-u f", "-uf", "--undefined=f", "-undefined f"],
        &["-wrap=f", "--wrap f", "--wr=f"],
        &["-defsym f=1", "--defsym=f=1"],
        &["-z max-page-size=512", "-zmax-page-size=0x200", "-z max-page-size=01000"],
        &["-z muldefs", "-zmuldefs", "--allow-multiple-definition"],
        &["-melf32lriscv", "-m elf32lriscv"],
        &["-nmagic", "--nmagic", "-n", "-N", "--omagic"],
        &["-icf=all", "--icf all"],
        &["-s -x", "-sx", "--strip-all --discard-all"],
        &["--start-group -lc --end-group", "-( -lc -)", "--start -lc --end"],
        &["-build-id", "--build-id=sha1", "--build-id=none --build-id"],
    ] {
        let first = format!("{:?}", options(spellings[0]));
        assert_ne!(first, format!("{:?}", options("")), "{}", spellings[0]);
        for spelling in spellings {
            assert_eq!(format!("{:?}", options(spelling)), first, "{spelling}");
        }
    }
}

#[test]
fn values_reach_their_fields() {
    let given = options(
        "-o x.elf -e boot --build-id=0x01-ab --threads=2 --color-diagnostics=never -M -Tbss=20 \
         --target2=got-rel --orphan-handling=warn --compress-debug-sections=zlib-gabi --sort-common \
         -z common-page-size=0x20 --package-metadata={} -plugin p.so -plugin-opt=-fresolution=x",
    );
    assert_eq!(given.output, Some("x.elf".into()));
    assert_eq!(given.entry.as_deref(), Some("boot"));
    assert_eq!(given.build_id, Some(BuildId::Given(vec![1, 0xab])));
    assert_eq!((given.threads, given.color), (Some(2), Some(false)));
    assert_eq!(given.map, Some("-".into()));
    assert_eq!(Vec::from_iter(given.section_starts), [(".bss".into(), 0x20)]);
    assert_eq!((given.target2, given.orphans), (Some(Target2::GotRelative), Orphans::Warn));
    assert_eq!(given.compress_debug, Some(Compression::Zlib));
    assert_eq!(given.sort_common, Some(CommonOrder::Descending));
    assert_eq!(given.common_page_size, Some(0x20));
    assert_eq!(given.package_metadata.as_deref(), Some("{}"));
    assert_eq!(given.plugin, Some("p.so".into()));
    assert_eq!(given.plugin_options, ["-fresolution=x"]);
}

#[test]
fn what_drivers_and_projects_pass_is_accepted() {
    for line in [
        "-plugin lto.so -plugin-opt=lto-wrapper -plugin-opt=-pass-through=-lgcc -X -Bstatic -o x",
        "-Tpicolibc.ld --defsym=vfprintf=__i_vfprintf --start-group -lgcc --start-group -lc --end-group --end-group",
        "-Bstatic -EL -Llib -lc -lm --target2=rel --no-relax -plugin-opt=mcpu=cortex-m4 -plugin-opt=O2",
        "-flavor gnu --as-needed -Bstatic -L x -Bdynamic --eh-frame-hdr -z noexecstack -O1 --strip-debug",
        "--cref -print-memory-usage --no-warn-rwx-segment --no-warn-rwx-segments -warn-common -q",
        "--no-wchar-size-warning -no-enum-size-warning -static -nostdlib --print-gc-sections -r -d",
        "--just-symbols=b.elf --oformat binary -no-check-sections -s -Bsymbolic --hash-style=gnu",
        "--enable-non-contiguous-regions --cmse-implib --in-implib=a --out-implib=b --print-map",
        "--sort-section=alignment --verbose --relax --no-warn-mismatch --fatal-warnings -flto=auto",
        "--error-handling-script=x --dependency-file=x.d --emit-relocs -m armelf -O 2 -G0",
    ] {
        assert!(options(line).inputs.contains(&file("a.o")), "{line}");
    }
}

#[test]
fn the_first_arguments_choose_the_dialect() {
    assert_eq!(options("").dialect, Dialect::Gnu);
    assert_eq!(options("-flavor gnu").dialect, Dialect::Lld);
    assert_eq!(options("-flavor gnu --dialect=gnu").dialect, Dialect::Gnu);
    assert_eq!(options("--dialect lld").dialect, Dialect::Lld);
}

#[test]
fn start_and_end_abbreviate_a_group_and_not_a_library() {
    assert_eq!(options("--start a.o --end").inputs, options("-( a.o -)").inputs);
}

#[test]
fn an_image_base_is_decimal_but_a_segment_is_hexadecimal() {
    assert_eq!(options("--image-base=4096").image_base, Some(4096));
    assert_eq!(options("-Ttext-segment=4096").image_base, Some(0x4096));
}

#[test]
fn inputs_keep_their_order_and_mode() {
    let mode = |whole_archive, binary| InputMode { whole_archive, binary, is_lazy: false };
    let line = "-dT d.ld --whole-archive -l:x.a --push-state --no-whole-archive -b binary logo --pop-state \
                y.a --no-whole-archive -( --defsym a=1 -( -R boot.elf -) -- -odd.o";
    assert_eq!(
        link(request(line)).inputs,
        [
            Input::Library(":x.a".into(), mode(true, false)),
            Input::File("logo".into(), mode(false, true)),
            Input::File("y.a".into(), mode(true, false)),
            Input::StartGroup,
            Input::Defsym("a=1".into()),
            Input::StartGroup,
            Input::JustSymbols("boot.elf".into()),
            Input::EndGroup,
            file("-odd.o"),
            Input::EndGroup,
            Input::Script("d.ld".into()),
        ]
    );
}

#[test]
fn ignoring_undefined_symbols_outranks_warning_about_them() {
    let unresolved = |line| options(line).unresolved;
    assert_eq!(unresolved("--unresolved-symbols=ignore-in-object-files --warn-unresolved-symbols"), Response::Ignore);
    assert_eq!(unresolved("--warn-unresolved-symbols --unresolved-symbols=report-all"), Response::Warn);
    assert_eq!(unresolved("-z undefs --no-undefined"), Response::Error);
}

#[test]
fn the_sysroot_replaces_its_prefixes() {
    let given = options("-L=/lib -L $SYSROOT/usr -L=rel -L/plain =/crt0.o --sysroot=/sdk");
    assert_eq!(given.search_dirs, ["/sdk/lib", "/sdk/usr", "/sdk/rel", "/plain"].map(PathBuf::from));
    assert_eq!(given.inputs[0], file("/sdk/crt0.o"));
    assert_eq!(options("-L=/lib").search_dirs, [Path::new("/lib")]);
}

#[cfg(unix)]
#[test]
fn paths_need_not_be_utf8() {
    let given = link(parse([crate::base::names::os_string(b"-Lcaf\xe9"), "a.o".into()]));
    assert_eq!(given.search_dirs[0].as_os_str().as_encoded_bytes(), b"caf\xe9");
}

#[test]
fn mistakes_are_explained() {
    for (line, message) in [
        ("--gc-sectoins", "unknown option `--gc-sectoins`; did you mean `--gc-sections`?"),
        ("-fatal-warnigns", "did you mean `--fatal-warnings`?"),
        ("-z noexecstak", "did you mean `-z noexecstack`?"),
        ("--frobnicate", "`--help` lists"),
        ("-Wl,--gc-sections", "compiler driver"),
        ("--print-m", "ambiguous"),
        ("--=", "unknown option"),
        ("-é", "unknown option"),
        ("a.o -T", "`-T` needs a value"),
        ("-z max-page-size 4", "needs a value"),
        ("--gc-sections=yes", "takes no value"),
        ("--icf=some", "`--icf`: `some` is not one of none, safe, all"),
        ("-z max-page-size=3", "power of two"),
        ("-Ttext=xyz", "hexadecimal"),
        ("--section-start=.a", "SECTION=ADDRESS"),
        ("--build-id=0x123", "bytes"),
        ("--threads=0", "threads"),
        ("--end-group", "no group is open"),
        ("--pop-state", "no state was pushed"),
        ("-flavor link", "`link` is not one of"),
        ("-shared", "`-shared` is not supported: firmware is linked statically"),
        ("-EB --be8", "little-endian"),
        ("--lto-O2", "plugin"),
        ("--start-lib --start-lib", "open already"),
        ("--start-group --end-lib", "no `--start-lib`"),
        ("-pie -Ttext-segment=100 a.o", "does not go with `-pie`"),
        ("--gc-sections", "no input files"),
    ] {
        let error = request(line).unwrap_err();
        assert!(error.contains(message), "`{line}` gave: {error}");
    }
}

#[test]
fn the_version_is_printed_with_or_without_a_link() {
    for line in ["--version", "-v", "-V", "-flavor gnu --version", "-X crt0.o --version -lc"] {
        let text = printed(line);
        assert!(text.starts_with(IDENTITY) && text.contains("GNU ld (GNU Binutils) 2.") && !text.contains("LLD"));
    }
    assert!(options("-v").print_version);
    assert!(matches!(request("--gcc-dir"), Ok(Request::GccDir)));
}

#[test]
fn each_spelling_has_one_row_and_is_documented() {
    let (help, manual) = (printed("--help"), include_str!("../../../../docs/options.md"));
    let mut seen = HashSet::new();
    for row in table::GROUPS.iter().flat_map(|(_, rows)| *rows) {
        for name in row.names {
            assert!(seen.insert(name.trim_start_matches('-')), "{name} has two rows");
            assert!(help.contains(name), "--help lacks {name}");
            match row.effect {
                Effect::Refused(reason) => {
                    assert!(request(name).unwrap_err().contains(reason), "{name}")
                }
                Effect::Harmless => {
                    let value = if matches!(row.takes, Takes::Value(_)) { "1" } else { "" };
                    assert_eq!(format!("{:?}", options(&format!("{name} {value}"))), format!("{:?}", options("")));
                }
                _ => continue,
            }
            assert!(manual.contains(&format!("`{name}`")), "docs/options.md lacks {name}");
        }
    }
}

/// Parses `@0` after writing files `0`, `1` and so on, in which `@` means their folder.
fn respond(quoting: &str, files: &[&[u8]]) -> Result<Request, String> {
    let folder = tempfile::tempdir().unwrap();
    let prefix = format!("@{}/", folder.path().display()).replace('\\', "/");
    for (index, text) in files.iter().enumerate() {
        let pieces: Vec<&[u8]> = text.split(|&byte| byte == b'@').collect();
        fs::write(folder.path().join(index.to_string()), pieces.join(prefix.as_bytes())).unwrap();
    }
    parse([format!("{prefix}0").into(), format!("--rsp-quoting={quoting}").into()])
}

#[test]
fn response_files_nest_and_quote() {
    let outer = b"\xef\xbb\xbf'a b.o' \"@1\"\r\nc\\ d.o \"it's.o\" C:\\sdk\\e.o C:\\\\sdk\\\\f.o \"@1\"\r\n";
    let inputs = link(respond("posix", &[outer, b"\xff\xfex\0.\0o\0\r\0\n\0"])).inputs;
    assert_eq!(inputs, ["a b.o", "x.o", "c d.o", "it's.o", r"C:\sdk\e.o", r"C:\sdk\f.o", "x.o"].map(file));

    let windows = br#""C:\my sdk\a.o" \\host\b.o it's.o "dir\\" q\"x "y""z""#;
    let inputs = link(respond("windows", &[windows])).inputs;
    assert_eq!(inputs, [r"C:\my sdk\a.o", r"\\host\b.o", "it's.o", r"dir\", "q\"x", "y\"z"].map(file));
}

#[test]
fn bad_response_files_are_refused() {
    let error = |files: &[&[u8]]| respond("posix", files).unwrap_err();
    assert!(error(&[b"'@1'", b"'@./0'"]).contains("includes itself"));
    assert!(error(&[b"'@gone'"]).contains("cannot be read"));
    assert!(error(&[b"'a.o"]).contains("ends inside quotes"));
    let mut doubling: Vec<String> = (1..40).map(|next| format!("'@{next}' '@{next}'")).collect();
    doubling.push("a.o".to_owned());
    assert!(error(&doubling.iter().map(String::as_bytes).collect::<Vec<_>>()).contains("too many"));
}
