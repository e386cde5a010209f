//! A command shell: a table of function pointers, closures behind `dyn FnMut`, and a writer that wraps another.
#![no_std]
#![no_main]

use core::fmt::{self, Display, Write};
use core::hint::black_box;

use painted::Console;

struct Address([u8; 4]);

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [a, b, c, d] = self.0;
        write!(f, "{a}.{b}.{c}.{d}")
    }
}

struct Route {
    to: Address,
    name: &'static str,
}

impl Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} via {:>6}", self.to, self.name)
    }
}

/// Ends lines as a terminal wants them.
struct Terminal<'a>(&'a mut dyn Write);

impl Write for Terminal<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars()
            .try_for_each(|letter| if letter == '\n' { self.0.write_str("\r\n") } else { self.0.write_char(letter) })
    }
}

#[inline(never)]
fn each_route(visit: &mut dyn FnMut(&Route) -> fmt::Result) -> fmt::Result {
    let names = black_box(["eth0", "ppp0", "~"]);
    let table: [_; 30] =
        core::array::from_fn(|index| Route { to: Address([10, 0, 0, index as u8]), name: names[index / 10] });
    black_box(&table).iter().try_for_each(visit)
}

fn count(out: &mut dyn Write, _: &str) -> fmt::Result {
    let mut count = 0;
    each_route(black_box(&mut |_| {
        count += 1;
        Ok(())
    }))?;
    writeln!(out, "{count} routes")
}

fn routes(out: &mut dyn Write, _: &str) -> fmt::Result {
    each_route(black_box(&mut |route| writeln!(out, "  {route}")))
}

fn dump(out: &mut dyn Write, argument: &str) -> fmt::Result {
    let bytes = black_box([argument.parse::<u8>().unwrap_or(0); 64]);
    bytes.iter().try_for_each(|byte| write!(out, "{byte:02x} "))
}

type Command = fn(&mut dyn Write, &str) -> fmt::Result;
static COMMANDS: [(&str, Command); 3] = [("count", count), ("dump", dump), ("routes", routes)];

#[painted::entry]
fn main() -> ! {
    painted::paint();
    for line in black_box(["dump 7", "count", "nothing", "routes"]) {
        let (name, argument) = line.split_once(' ').unwrap_or((line, ""));
        let mut console = Console;
        let mut terminal = Terminal(black_box(&mut console));
        _ = match COMMANDS.iter().find(|command| command.0 == name) {
            Some((_, run)) => run(&mut terminal, argument),
            None => writeln!(terminal, "no command {name}"),
        };
    }
    painted::finish()
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    _ = writeln!(Console, "{}", info.message());
    painted::finish()
}
