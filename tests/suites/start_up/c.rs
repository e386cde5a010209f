//! Writes start-up code in C.

use crate::design::{Area, Design, Loop, Shape};
use crate::fault::Fault;
use crate::riscv;
use crate::steps::Step;

pub const PRELUDE: &str = "typedef __SIZE_TYPE__ size_t;
typedef void (*handler)(void);
typedef struct { unsigned words[4]; } block;
void *memcpy(void *, const void *, size_t);
void *memset(void *, int, size_t);
int main(void);
";

const VECTORS: &str = r#"extern char $stack_top[];
void $on_fault(void), $on_call(void);
__attribute__((section(".$head"), used)) const handler $vectors[16] = {
    (handler)$stack_top, $reset, [2 ... 10] = $on_fault, $on_call, [12 ... 15] = $on_fault,
};
"#;

pub fn start_up(design: &Design, steps: &[Step], fault: Option<Fault>) -> String {
    let mut head = PRELUDE.to_owned();
    let body: String = steps.iter().map(|own| format!("    {}\n", step(design, own, &mut head))).collect();
    if design.arch.is_arm() {
        format!("{head}void $reset(void) {{\n{body}    for (;;) {{}}\n}}\n{VECTORS}")
    } else {
        let entry = riscv::entry(design, fault) + "j $start\n.text";
        format!("{head}__asm__({entry:?});\nvoid $start(void) {{\n{body}    for (;;) {{}}\n}}\n")
            .replace("\\n", "\\n\"\n\"")
    }
}

/// The statement for a step. What it needs is declared in `head`.
pub fn step(design: &Design, step: &Step, head: &mut String) -> String {
    match *step {
        Step::Call("main") => "main();".into(),
        Step::Call(function) => {
            *head += &format!("int {function}(void);\n");
            format!("{function}();")
        }
        Step::Initialise(area) => initialise(design, area, head),
        Step::Table { name, is_copied, style } => {
            let source = if is_copied { "const void *from;" } else { "" };
            *head += &format!(
                "extern const struct {name} {{ void *to; size_t bound; {source} }} {name}_start[], {name}_end[];\n"
            );
            let arguments = ["e->to", if is_copied { "e->from" } else { "0" }, "e->bound"];
            let sweep = sweep(design, style, is_copied, name, arguments, head);
            format!("for (const struct {name} *e = {name}_start; e < {name}_end; e++) {sweep}")
        }
        Step::Constructors => {
            *head += "extern handler $constructors_start[], $constructors_end[];\n";
            "for (size_t i = 0; i < $constructors_end - $constructors_start; i++) $constructors_start[i]();".into()
        }
    }
}

fn initialise(design: &Design, area: &Area, head: &mut String) -> String {
    let [start, end, load, size] = ["start", "end", "load", "size"].map(|part| format!("${}_{part}", area.role));
    *head += &format!("extern {} {start}[], {end}[], {load}[];\nextern char {size}[];\n", element(area.style.unit));
    let bound = match area.style.takes_size() {
        true if design.uses_size_symbol(area) => format!("(size_t){size}"),
        true => format!("(size_t){end} - (size_t){start}"),
        false => format!("(size_t){end}"),
    };
    let arguments = [start.as_str(), if area.is_copied { &load } else { "0" }, &bound];
    sweep(design, area.style, area.is_copied, &format!("${}", area.role), arguments, head)
}

fn element(unit: u32) -> &'static str {
    match unit {
        1 => "char",
        4 => "unsigned",
        _ => "block",
    }
}

/// A loop over a destination, a source, and an end or a size in bytes.
fn sweep(design: &Design, style: Loop, is_copied: bool, name: &str, arguments: [&str; 3], head: &mut String) -> String {
    let (element, [to, from, bound]) = (element(style.unit), arguments);
    let zero = if style.unit == 16 { "(block){0}" } else { "0" };
    let (next, indexed) = if is_copied { ("*from++", "from[i]") } else { (zero, zero) };
    let body = match style.shape {
        Shape::Below => format!("while (to < ({element} *)bound) *to++ = {next};"),
        Shape::Unequal => format!("for (; to != ({element} *)bound; to++) *to = {next};"),
        Shape::Counted => format!("for (size_t n = bound / sizeof *to; n--;) *to++ = {next};"),
        Shape::IndexUp => format!("for (unsigned i = 0; i < bound / sizeof *to; i++) to[i] = {indexed};"),
        Shape::IndexDown => format!("for (int i = bound / sizeof *to - 1; i >= 0; i--) to[i] = {indexed};"),
        Shape::Call => if is_copied { "memcpy(to, from, bound);" } else { "memset(to, 0, bound);" }.into(),
    };
    if design.has_helpers {
        *head +=
            &format!("static void {name}_sweep({element} *to, const {element} *from, size_t bound) {{ {body} }}\n");
        format!("{name}_sweep({to}, {from}, {bound});")
    } else {
        format!("{{ {element} *to = {to}; const {element} *from = {from}; size_t bound = {bound}; {body} }}")
    }
}
