//! `report --by source` against llvm-symbolizer, at every instruction, and the names of instances.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use firmld_analysis::report::{Cost, Report};
use firmld_boards::conventions::is_standard_library;
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::workload;
use serde_json::Value;

const FIRMLD: &str = env!("CARGO_BIN_EXE_firmld");

const MAIN: &str = "#include \"twice.h\"\nint filter(int); volatile int input;
    void _start(void) { for (;;) input = twice(filter(input)); }";
const TWICE: &str = "extern volatile int input; static inline int twice(int x) { return x * input + input; }";
const FILTER: &str = "extern volatile int input; static const char taps[500] = {1, 2, 3};
    int filter(int at) { return taps[at] + taps[input] * input; }
    int unused(void) { return input * input + taps[input] / input - taps[input + 1] / input; }";

fn firmld(folder: &Folder, arguments: &[&str]) -> String {
    folder.tool(Command::new(FIRMLD).args(arguments)).unwrap().text()
}

/// Links a workload into `a.elf`, with its report in `a.json`.
fn linked(name: &str) -> Folder {
    // Building a workload again replaces the objects that another test may be linking.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let mut all = workload::small().into_iter().chain(workload::large());
    let (job, folder) = (all.find(|workload| workload.name == name).unwrap().job().unwrap(), Folder::new().unwrap());
    folder.tool(job.firmld(&folder.join("a.elf")).arg("--report=a.json")).unwrap();
    folder
}

fn by_source(folder: &Folder) -> Report {
    let json = firmld(folder, &["report", "a.json", "--by", "source", "--format", "json"]);
    let report = Report::from_json(json.as_bytes()).unwrap();
    assert_eq!(report.sources.iter().map(|source| source.flash).sum::<u64>(), Cost::of_image(&report).flash);
    report
}

fn flash(report: &Report, is_counted: impl Fn(&str, &str, &str) -> bool) -> u64 {
    let counted = report.sources.iter().filter(|source| is_counted(&source.owner, &source.file, &source.function));
    counted.map(|source| source.flash).sum()
}

/// llvm-symbolizer takes the functions that were dropped for those at address 0, so no flash may start there.
fn agrees_with_llvm(folder: &Folder, report: &Report) {
    let functions = report.distinct_symbols().into_iter().filter(|symbol| symbol.function);
    let mut addresses: Vec<_> = functions.flat_map(|own| (own.address..own.address + own.size).step_by(2)).collect();
    addresses.sort_unstable();
    addresses.dedup();
    folder.write("addresses", String::from_iter(addresses.iter().map(|address| format!("{address:#x}\n")))).unwrap();
    let answer =
        folder.tool(Command::new("llvm-symbolizer-19").args(["--obj=a.elf", "--output-style=JSON", "@addresses"]));
    let mut expected = BTreeMap::<String, u64>::new();
    for place in serde_json::from_slice::<Vec<Value>>(&answer.unwrap().stdout).unwrap() {
        let files =
            Vec::from_iter(place["Symbol"].as_array().unwrap().iter().map(|frame| frame["FileName"].as_str().unwrap()));
        let own = files.iter().find(|file| !file.is_empty() && !is_standard_library(file)).or(files.last());
        *expected.entry(own.unwrap().to_string()).or_default() += 2;
    }
    // Only the symbol table names such a file, and firmld also bills constants, so it may have more.
    expected.retain(|file, _| Path::new(file).is_absolute());
    let variables: Vec<_> = report.symbols.iter().filter(|own| !own.function).map(|own| own.shown()).collect();
    let (mut total, mut misplaced) = (0, 0);
    for (path, bytes) in &expected {
        let is_code =
            |name: &str| name != "(unnamed)" && !variables.iter().any(|own| own.split('.').next() == Some(name));
        total += bytes;
        misplaced += flash(report, |_, file, function| file == path && is_code(function)).abs_diff(*bytes);
    }
    println!("{misplaced} of {total} bytes differ, in {} files", expected.len());
    assert!(total > 0 && misplaced * 100 <= total, "{misplaced} of {total} bytes differ");
}

#[test]
fn c_after_link_time_optimisation() {
    for (arch, flags) in [
        (Arch::Thumbv7m, "-flto -g -Wl,-Ttext=0x8000000"),
        (Arch::Rv32, "-flto -gdwarf-4 -Wl,-Ttext=0x80000000,--compress-debug-sections=zlib"),
        (Arch::Thumbv7m, "-g -Wl,-Ttext=8"),
    ] {
        let folder = Folder::new().unwrap();
        [("main.c", MAIN), ("twice.h", TWICE), ("filter.c", FILTER)]
            .into_iter()
            .for_each(|(name, text)| folder.write(name, text).unwrap());
        let mut gcc = arch.compiler("gcc");
        gcc.args(["-B", firmld(&folder, &["--gcc-dir"]).trim_end()]).args(flags.split(' '));
        gcc.args(
            "-O2 -nostdlib -ffunction-sections main.c filter.c -o a.elf -Wl,--gc-sections,--report=a.json".split(' '),
        );
        folder.tool(&mut gcc).unwrap();
        let report = by_source(&folder);
        for (owner, file, function) in
            [("main.c", "main.c", "_start"), ("main.c", "twice.h", "twice"), ("filter.c", "filter.c", "filter")]
        {
            let bytes = flash(&report, |one, path, name| (one, name) == (owner, function) && path.ends_with(file));
            assert!(bytes > 0, "{flags}: no {function} in {:?}", report.sources);
        }
        assert_eq!(flash(&report, |owner, _, name| (owner, name) == ("filter.c", "taps")), 500, "{flags}");
        assert_eq!(flash(&report, |_, _, name| name == "unused"), 0, "{flags}");
        if flags.contains("-flto") {
            agrees_with_llvm(&folder, &report);
        }
    }
}

#[test]
fn rust_and_c_libraries() {
    for name in ["rv32-hello", "lua-rv32"] {
        let folder = linked(name);
        agrees_with_llvm(&folder, &by_source(&folder));
    }
}

#[test]
fn templates_are_counted() {
    let report = by_source(&linked("cxx-streams"));
    let insert = report.generics.iter().find(|generic| generic.name == "std::num_put::_M_insert_int").unwrap();
    let copies = report.distinct_symbols().into_iter().filter(|own| own.shown().contains(">::_M_insert_int<"));
    let sizes: Vec<_> = copies.map(|symbol| symbol.size).collect();
    assert_eq!((insert.copies, insert.flash), (sizes.len() as u64, sizes.iter().sum()));
}

#[test]
fn a_replaced_elf_is_not_believed() {
    let (folder, other) = (linked("rv32-hello"), linked("lua-rv32"));
    folder.write("a.elf", other.read("a.elf").unwrap()).unwrap();
    assert!(firmld(&folder, &["report", "a.json", "--by", "source"]).contains("is from another link"));
    assert!(by_source(&folder).sources.iter().all(|source| source.file.is_empty()));
}

#[test]
#[ignore = "`make test-workloads` runs it"]
fn async_tasks_belong_to_the_application() {
    let folder = linked("stm32-net");
    let report = by_source(&folder);
    agrees_with_llvm(&folder, &report);
    assert!(flash(&report, |owner, _, _| owner == "stm32_net") > 1000);
    let text = firmld(&folder, &["report", "a.json"]);
    assert!(text.contains("task stm32_net::__embassy_main") && !text.contains("TaskStorage"), "{text}");
    assert!(text.split_once("What to cut").unwrap().1.contains("task stm32_net::network"), "{text}");
    assert!(firmld(&folder, &["why", "task stm32_net::network", "a.json"]).contains("would go"));
}
