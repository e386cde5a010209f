//! How addresses move through one routine, as a list of facts about its variables.
//!
//! A register holds many things in turn, and to take them all together would mix every pointer with every other. So
//! the routine is first put in single-assignment form: each load, each result of a call and each place where two
//! paths bring different values gets a variable of its own. Constants and addresses in the frame are worked out on the
//! way, and a word of the frame is followed like a register, since most of them are spilled registers. What remains
//! is the few facts in [`Fact`], which hold in any order, and which `pointers` solves for the whole image.

mod live;
mod step;
mod trace;

pub use self::live::prune;
pub use self::trace::trace;

/// An index into a routine's variables. The first are its parameters.
pub type Variable = u32;

/// A parameter in a register has that register's number. Those on the stack follow.
pub const FIRST_STACK_PARAMETER: Variable = 32;
/// The number of variables that are parameters.
pub const PARAMETERS: Variable = FIRST_STACK_PARAMETER + 24;

/// The made-up address at which a supervisor call leaves its arguments for the handler, a word for each register.
pub const SAVED_REGISTERS: u64 = (1 << 62) + (1 << 31);
/// Where the handler leaves the result. It is kept apart, so that one caller does not get another's argument.
pub const SAVED_RESULT: u64 = SAVED_REGISTERS + 0x200;

/// What a register or a word of the frame holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// Something that is no address, such as a product.
    Nothing,
    /// The same, but it is a multiple of this.
    Multiple(u32),
    /// A constant that was not made as addresses are.
    Number(u64),
    /// A constant that may be an address.
    Address(u64),
    /// The stack pointer at entry, plus an offset.
    Frame(i64),
    /// A variable plus an offset.
    Variable(Variable, i32),
    /// Some bytes of a variable. They may be part of a pointer that is being copied, but point nowhere.
    Narrow(Variable),
    /// A variable that is shifted right by so much. To shift it back aligns it.
    Shrunk(Variable, u8),
}

impl Value {
    /// The variable that it comes from.
    pub fn variable(self) -> Option<Variable> {
        match self {
            Self::Variable(variable, _) | Self::Narrow(variable) => Some(variable),
            _ => None,
        }
    }

    /// Whether it may be an address, or a part of one.
    pub fn may_point(self) -> bool {
        !matches!(self, Self::Nothing | Self::Multiple(_) | Self::Number(_) | Self::Shrunk(..))
    }
}

/// The largest stride of which two are multiples. 0 is a multiple of all.
pub fn common_stride(one: u32, other: u32) -> u32 {
    if other == 0 { one } else { common_stride(other, one % other) }
}

/// Something that a routine does with addresses.
#[derive(Clone, Copy, Debug)]
pub enum Fact {
    /// The variable may be the value.
    Copy(Variable, Value),
    /// The same, where the value may be a piece of a pointer that is being put together.
    Join(Variable, Value),
    /// The variable may be the value plus any multiple of a stride.
    Index(Variable, Value, u32),
    /// The variable may be what so many bytes at an address hold.
    Load(Variable, Value, u8),
    /// So many bytes of the second value are stored at the first.
    Store(Value, Value, u8),
    /// The value goes where it cannot be followed.
    Escape(Value),
    /// The variable comes from there.
    Unknown(Variable),
    /// The routine may return these in its two result registers.
    Return([Value; 2]),
}

/// A call or a tail call, with what it passes.
pub struct Transfer {
    pub site: u64,
    /// The target, unless the call goes through a pointer.
    pub target: Option<u64>,
    /// That pointer.
    pub pointer: Value,
    /// Each with the parameter that it is for.
    pub arguments: Vec<(Variable, Value)>,
    /// The stack pointer, as an offset in the frame.
    pub stack: i64,
    pub results: [Variable; 2],
}

impl Transfer {
    pub fn argument(&self, parameter: Variable) -> Value {
        self.arguments.iter().find(|argument| argument.0 == parameter).map_or(Value::Nothing, |argument| argument.1)
    }
}

/// Where a variable's value comes from, before any copies.
#[derive(Clone, Copy)]
pub enum Origin {
    Parameter(Variable),
    /// A load from a variable plus an offset.
    Load(Variable, i32),
    Other,
}

/// All that a routine does with addresses.
#[derive(Default)]
pub struct Flow {
    pub variables: u32,
    pub facts: Vec<Fact>,
    pub transfers: Vec<Transfer>,
    /// The offsets in the frame whose addresses are taken, in order. No variable in memory lies below the first.
    pub taken: Vec<i64>,
    /// The variables that may be another plus one of several offsets. A load through one may read any slot of a vtable.
    pub displaced: Vec<Variable>,
    /// The variables that may also be a value which is not followed, such as a product.
    pub computed: Vec<Variable>,
    /// Whether it takes a variable number of arguments.
    pub is_variadic: bool,
}

impl Flow {
    /// Every value that it uses.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        let of_facts = self.facts.iter().flat_map(|fact| match *fact {
            Fact::Copy(_, value)
            | Fact::Join(_, value)
            | Fact::Index(_, value, _)
            | Fact::Load(_, value, _)
            | Fact::Escape(value) => [value, Value::Nothing],
            Fact::Store(one, other, _) | Fact::Return([one, other]) => [one, other],
            Fact::Unknown(_) => [Value::Nothing; 2],
        });
        let of_calls =
            self.transfers.iter().flat_map(|call| call.arguments.iter().map(|found| found.1).chain([call.pointer]));
        of_facts.chain(of_calls)
    }

    /// The origins of a variable, of which there is at least one. A word that the routine spills is taken to come back.
    pub fn origins(&self, variable: Variable) -> Vec<Origin> {
        let (mut origins, mut seen, mut next) = (Vec::new(), vec![variable], 0);
        while let Some(&variable) = seen.get(next) {
            let (mut is_copy, known) = (false, origins.len());
            for fact in &self.facts {
                match *fact {
                    Fact::Copy(to, Value::Variable(from, 0)) if to == variable => {
                        is_copy = true;
                        seen.extend(Some(from).filter(|from| !seen.contains(from)));
                    }
                    Fact::Load(to, Value::Variable(base, offset), _) if to == variable => {
                        origins.push(Origin::Load(base, offset))
                    }
                    Fact::Copy(to, _) | Fact::Join(to, _) | Fact::Index(to, ..) if to == variable => {
                        origins.push(Origin::Other)
                    }
                    _ => {}
                }
            }
            if !is_copy && origins.len() == known {
                origins.push(if variable < PARAMETERS { Origin::Parameter(variable) } else { Origin::Other });
            }
            next += 1;
        }
        origins.extend(origins.is_empty().then_some(Origin::Other));
        origins
    }

    /// The address from which a value was loaded, if that is all that it can be.
    pub fn source_of(&self, value: Value) -> Option<Value> {
        let Value::Variable(variable, 0) = value else { return None };
        self.facts.iter().find_map(|fact| match *fact {
            Fact::Load(to, address, _) if to == variable => Some(address),
            _ => None,
        })
    }
}
