//! Opens the HTML map in Chromium, where `user.js` works it.

use std::process::Command;

use firmld_tests::folder::Folder;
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

/// The page's title once a script has run after its own.
fn title_after(report: &Value, script: &str) -> String {
    let folder = Folder::new().unwrap();
    folder.write("report.json", report.to_string()).unwrap();
    let mut tool = Command::new(env!("CARGO_BIN_EXE_cargo-link"));
    let page = folder.tool(tool.args(["link", "report", "report.json", "--format", "html"])).unwrap().text();
    let script = script.replace("</", "<\\/");
    let watch = "<head><script>onerror = (message) => { window.failure = message }</script>";
    folder
        .write("map.html", format!("{}<script type=module>{script}</script>", page.replacen("<head>", watch, 1)))
        .unwrap();
    let mut chromium = Command::new("chromium-headless-shell");
    // Chromium does not start as root, as in a container, with its sandbox.
    chromium.args(["--no-sandbox", "--window-size=1280,900", "--dump-dom"]);
    let dom = folder.tool(chromium.arg(format!("file://{}", folder.join("map.html").display()))).unwrap().text();
    dom.split_once("<title>").unwrap().1.split_once("</title>").unwrap().0.to_owned()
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
