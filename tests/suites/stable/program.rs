//! A C program that can be edited at random, and knows the result that it must compute.

use std::fmt::Write;

use fastrand::Rng;

#[derive(Clone)]
pub struct Function {
    pub name: u32,
    /// Each is one statement.
    pub factors: Vec<u32>,
    pub text: String,
    /// The lengths of its constant, initialised and zeroed arrays.
    lengths: [u32; 3],
    calls_ram: bool,
    is_listed: bool,
}

#[derive(Clone)]
pub struct Program {
    pub functions: Vec<Function>,
    rng: Rng,
    names: u32,
}

impl Program {
    pub fn new(seed: u64, functions: usize) -> Self {
        let mut program = Self { functions: Vec::new(), rng: Rng::with_seed(seed), names: 0 };
        (0..functions).for_each(|index| program.insert(index));
        program
    }

    fn insert(&mut self, index: usize) {
        let rng = &mut self.rng;
        self.names += 1;
        let function = Function {
            name: self.names,
            factors: (0..rng.usize(1..6)).map(|_| rng.u32(..)).collect(),
            text: (0..rng.usize(1..30)).map(|_| rng.lowercase()).collect(),
            lengths: [(); 3].map(|()| rng.u32(1..6)),
            calls_ram: rng.u32(..6) == 0,
            is_listed: rng.u32(..4) == 0,
        };
        self.functions.insert(index, function);
    }

    /// Makes one change of the kind that a day's work does.
    pub fn edit(&mut self) {
        let (rng, count) = (&mut self.rng, self.functions.len());
        let index = rng.usize(..count);
        let function = &mut self.functions[index];
        match rng.u32(..9) {
            0 | 1 => function.factors.extend((0..rng.usize(1..9)).map(|_| rng.u32(..))),
            2 => function.factors.truncate(1),
            3 => function.text.insert_str(0, "a longer "),
            4 | 5 => function.lengths[rng.usize(..3)] += rng.u32(1..40),
            6 => (function.calls_ram, function.is_listed) = (!function.calls_ram, !function.is_listed),
            7 => drop(self.functions.remove(index)),
            _ => self.insert(index),
        }
    }

    /// Each function calls the one before it, so that RISC-V has compressed calls.
    pub fn source(&self) -> String {
        let mut source = "unsigned digest(const char *), in_ram(unsigned);\n\
            __attribute__((noipa)) static unsigned helper(unsigned x) { return x ^ 5; }\n"
            .to_owned();
        let (mut callee, mut expected) = ("helper".to_owned(), 7u32);
        for Function { name, factors, text, lengths: [constant, data, zeros], calls_ram, is_listed } in &self.functions
        {
            let steps: String = factors.iter().map(|factor| format!("x = (x ^ x >> 7) * {factor}u + 1; ")).collect();
            let ram = if *calls_ram { "x = in_ram(x);" } else { "" };
            let _ = writeln!(
                source,
                "static const unsigned c{name}[{constant}] = {{ [0 ... {constant} - 1] = {name} }};
                __attribute__((noipa)) static unsigned f{name}(unsigned x) {{
                    static volatile unsigned data[{data}] = {{ [0 ... {data} - 1] = {name} }}, zeros[{zeros}];
                    x += *(const volatile unsigned *)&c{name}[{constant} - 1] + data[{data} - 1]++ + zeros[{zeros} - 1]++;
                    x += digest(\"{text}\"); {steps}{ram} return {callee}(x) + 1; }}"
            );
            if *is_listed {
                let _ =
                    writeln!(source, "__attribute__((section(\".table.{name:04}\"))) const unsigned t{name} = {name};");
            }
            callee = format!("f{name}");
        }
        for function in self.functions.iter().rev() {
            let digest = function.text.bytes().fold(0u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
            expected = expected.wrapping_add(2 * function.name).wrapping_add(digest);
            expected = function.factors.iter().fold(expected, |x, &by| (x ^ x >> 7).wrapping_mul(by).wrapping_add(1));
            expected = expected.wrapping_add(function.calls_ram.into());
        }
        let expected = (expected ^ 5).wrapping_add(self.functions.len() as u32);
        source + &format!("const unsigned expected = {expected}u; unsigned program(void) {{ return {callee}(7); }}\n")
    }
}
