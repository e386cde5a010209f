//! Opens the HTML map in Chromium, where `user.js` works it and `figures.js` reads it.

use std::process::Command;

use firmld_analysis::names::grouped;
use firmld_analysis::report::Report;
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::workload;
use serde_json::{Value, json};

const SYMBOLS: u64 = 50_000;
const MARKUP: &str = "</script><!--<img src=x onerror=\"document.title='markup'\">";

/// A chain of calls, `app::mK::fN` for N from 1, whose root is the largest and has markup for a name.
fn report() -> Value {
    let address = |index| if index == 0 { 0 } else { 100_000 + 4 * index };
    let size = |index| if index == 0 { 100_004 } else { 4 };
    let parts = (0..SYMBOLS).map(|index| json!({ "address": address(index), "size": size(index), "root": index == 0 }));
    let symbols = (0..SYMBOLS).map(|index| {
        let name = if index == 0 { MARKUP.to_owned() } else { format!("app::m{}::f{index}", index % 50) };
        json!({ "name": name, "address": address(index), "size": size(index), "part": index })
    });
    json!({
        "version": 1, "image": "<img src=x>", "target": MARKUP,
        "regions": [
            { "name": MARKUP, "length": 600_000, "used": 300_016 },
            { "name": "RAM", "origin": 0xffff_ffff_8000_0001u64, "length": 1024, "used": 16, "kind": "ram" },
        ],
        "sections": [
            { "name": ".text", "size": 300_000, "region": 0, "loaded": true, "executable": true },
            { "name": MARKUP, "address": 0xffff_ffff_8000_0001u64, "size": 16, "region": 1, "load_address": 300_000, "load_region": 0 },
        ],
        "owners": [{ "name": "app", "flash": 300_000 }, { "name": MARKUP, "flash": 16, "ram": 16 }],
        "parts": Value::from_iter(parts),
        "symbols": Value::from_iter(symbols),
        "edges": Value::from_iter((1..SYMBOLS).map(|index| json!([index - 1, index, 0]))),
        "relocations": ["R_ARM_THM_CALL"],
        "vectors": [{ "index": 1, "name": MARKUP, "address": 1, "handler": 0 }],
        "log_statements": [{ "owner": MARKUP, "level": "warn", "count": 77 }],
    })
}

fn firmld(folder: &Folder, arguments: &str) -> String {
    folder.tool(Command::new(env!("CARGO_BIN_EXE_firmld")).args(arguments.split(' '))).unwrap().text()
}

/// The title of a command's page, opened at a place in a window of some size, once a script has run after its own.
fn open(folder: &Folder, command: &str, (place, window): (&str, &str), script: &str) -> String {
    let page = firmld(folder, &format!("{command} --format html"));
    let script = script.replace("</", "<\\/");
    let watch = "<head><script>onerror = (message) => { window.failure = message }</script>";
    let page = format!("{}<script type=module>{script}</script>", page.replacen("<head>", watch, 1));
    folder.write("map.html", page).unwrap();
    let mut chromium = Command::new("chromium-headless-shell");
    // Chromium does not start as root, as in a container, with its sandbox.
    chromium.args(["--no-sandbox", &format!("--window-size={window}"), "--virtual-time-budget=5000", "--dump-dom"]);
    let dom =
        folder.tool(chromium.arg(format!("file://{}#{place}", folder.join("map.html").display()))).unwrap().text();
    let title = dom.split_once("<title>").unwrap().1.split_once("</title>").unwrap().0;
    title.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

fn title_after(report: &Value, script: &str) -> String {
    let folder = Folder::new().unwrap();
    folder.write("report.json", report.to_string()).unwrap();
    open(&folder, "report report.json", ("", "1280,900"), script)
}

/// What `figures.js` finds on a command's page.
fn figures(folder: &Folder, command: &str, view: (&str, &str)) -> Value {
    let title = open(folder, command, view, include_str!("figures.js"));
    serde_json::from_str(&title).unwrap_or_else(|_| panic!("{title}"))
}

fn texts(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect()
}

/// Checks that the page has every line that a text command prints under these headings.
fn agrees(page: &Value, folder: &Folder, command: &str, headings: &[&str]) {
    let squeezed = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let shown: Vec<_> = texts(&page["rows"]).into_iter().chain(texts(&page["remarks"])).map(squeezed).collect();
    let text = firmld(folder, command);
    for heading in headings {
        let topic = text.split("\n\n").find_map(|topic| topic.strip_prefix(&format!("{heading}\n"))).expect(heading);
        for line in topic.lines().map(squeezed).filter(|line| !line.contains('…')) {
            assert!(shown.contains(&line), "the page lacks {line:?}: {shown:#?}");
        }
    }
}

/// Links Lua with newlib, whose sections hold several symbols, and libgcc, whose functions have aliases.
fn link_lua(folder: &Folder, name: &str, options: &[&str]) -> Report {
    let job = workload::small().into_iter().find(|workload| workload.name == "lua-m3").unwrap().job().unwrap();
    let mut link = job.firmld(&folder.join(&format!("{name}.elf")));
    folder.run(link.arg(format!("--report={name}.json")).args(options)).unwrap();
    Report::from_json(&folder.read(&format!("{name}.json")).unwrap()).unwrap()
}

#[test]
fn a_c_library_has_the_figures_of_the_text() {
    let folder = Folder::new().unwrap();
    let report = link_lua(&folder, "a", &[]);
    let libgcc = report.owners.iter().find(|owner| owner.name.starts_with("libgcc")).unwrap();
    let page = figures(&folder, "report a.json", (&format!("owner={}&symbol=luaV_execute", libgcc.name), "1280,800"));
    agrees(&page, &folder, "report a.json", &["Regions", "Sections", "Owners", "What to cut", "Vector table"]);
    agrees(&page, &folder, "report a.json --by source", &["Flash by crate or library", "Flash by function"]);
    assert!(page["count"].as_str().unwrap().ends_with(&format!(" {} B", grouped(libgcc.flash))), "{}", page["count"]);
    let why = firmld(&folder, "why luaV_execute a.json");
    let would_go = why.split_once("only it keeps, ").unwrap().1.split_once(" would go").unwrap().0;
    assert!(page["details"].as_str().unwrap().contains(&format!("Would go{would_go}")), "{}", page["details"]);
    let stack: Value = serde_json::from_str(&firmld(&folder, "stack a.json --format json")).unwrap();
    let total = grouped(stack["total"].as_u64().unwrap());
    assert!(texts(&page["rows"]).iter().any(|row| row.starts_with("total at ") && row.contains(&total)));
    assert_eq!((&page["stacks"], &page["limits"], &page["isCovered"]), (&json!(1), &json!(0), &json!(false)));

    // An address inside a function, with the Thumb bit and without leading zeros.
    let inside = report.symbols.iter().find(|symbol| symbol.name == "__aeabi_dcmplt").unwrap().address + 7;
    let page = figures(&folder, "report a.json", (&format!("search={inside:#x}&symbol=__aeabi_dcmplt"), "960,800"));
    assert_eq!(texts(&page["found"]), ["__aeabi_dcmplt"]);
    assert!(page["details"].as_str().unwrap().contains("Its section is used by"));
    assert!(page["nameWidth"].as_u64().unwrap() > 300, "{}", page["nameWidth"]);

    link_lua(&folder, "b", &["--optimize-size"]);
    let page = figures(&folder, "diff a.json b.json", ("", "1280,800"));
    agrees(&page, &folder, "diff a.json b.json", &["Regions", "Owners", "Symbols"]);

    let page = figures(&folder, "report a.elf", ("", "1280,800"));
    agrees(&page, &folder, "report a.elf", &["Regions", "Owners", "What an ELF alone cannot tell"]);
    assert!(!page["regions"].as_str().unwrap().contains('%'), "{}", page["regions"]);
}

#[test]
fn an_overflow_opens_on_what_to_cut() {
    let folder = Folder::new().unwrap();
    folder
        .write("main.c", "const char font[9000] = {1}; volatile int at; int main(void) { return font[at]; }")
        .unwrap();
    folder.write("board.toml", "extends = 'qemu-mps2-an385'\nmemory.FLASH.length = '8K'").unwrap();
    let mut gcc = Arch::Thumbv7m.compiler("gcc");
    gcc.args(["-B", firmld(&folder, "--gcc-dir").trim_end(), "-fdata-sections", "--specs=nosys.specs", "main.c"]);
    folder.run(gcc.arg("-Wl,--gc-sections,--board=board.toml,--report=a.json")).unwrap();
    let page = figures(&folder, "report a.json", ("", "1280,800"));
    agrees(&page, &folder, "report a.json", &["The image does not fit", "Regions", "What to cut"]);
    assert_eq!(
        (&page["title"], &page["selected"], &page["limits"]),
        (&json!("a.out · does not fit"), &json!("font"), &json!(1))
    );
}

#[test]
fn a_large_map_with_markup_in_its_names_works() {
    assert_eq!(title_after(&report(), include_str!("user.js")), "passed");
}

#[test]
fn an_empty_report_gives_a_page() {
    let script = "document.title = window.failure || document.getElementById('count').textContent";
    assert_eq!(title_after(&json!({ "version": 1 }), script), "0 of 0 · 0 B");
}
