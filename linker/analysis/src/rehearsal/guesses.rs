//! Chooses a side at branches that depend on unknown values, and chooses again when a path ends.

use foldhash::HashMap;

/// A branch, and the return address at it. A helper that polls a register is a new branch for each of its callers.
pub(super) type Branch = (u64, Option<u64>);

#[derive(Clone, Copy, Default)]
struct Side {
    taken: u32,
    /// Whether a path has come to a dead end with this as its last guess.
    is_dead_end: bool,
}

/// The guesses of the current path, each with the state `S` that it was made in, and what all paths have shown.
pub(super) struct Guesses<S> {
    sides: HashMap<Branch, [Side; 2]>,
    /// The state is gone once the other side has been tried.
    path: Vec<(Branch, bool, Option<S>)>,
}

impl<S> Guesses<S> {
    pub fn new() -> Self {
        Self { sides: HashMap::default(), path: Vec::new() }
    }

    /// How many the current path has made.
    pub fn count(&self) -> usize {
        self.path.len()
    }

    /// Takes the side that has been taken less often, which leaves a polling loop in its second round at the latest.
    pub fn guess(&mut self, branch: Branch, state: impl FnOnce() -> S) -> bool {
        let sides = self.sides.entry(branch).or_default();
        let rank = |side: Side| (side.is_dead_end, side.taken);
        let holds = rank(sides[1]) < rank(sides[0]);
        // Only a branch's first guesses are ever taken back, so a loop of guesses does not fill the host's memory.
        let is_young = sides[0].taken + sides[1].taken < 64;
        sides[usize::from(holds)].taken += 1;
        self.path.push((branch, holds, is_young.then(state)));
        holds
    }

    /// Goes back to the latest guess whose other side is worth trying, and gives its state and that side.
    ///
    /// A side is worth trying if no path has taken it, or if this one has just proved to be a dead end. Each can
    /// happen only once for a branch, so the number of paths grows with the branches and not with their combinations.
    pub fn take_back(&mut self, mut is_dead_end: bool) -> Option<(S, bool)> {
        while let Some((branch, holds, state)) = self.path.pop() {
            let sides = self.sides.get_mut(&branch)?;
            let is_news = is_dead_end && !std::mem::replace(&mut sides[usize::from(holds)].is_dead_end, true);
            let other = &mut sides[usize::from(!holds)];
            // An earlier guess is to blame only if both sides of this one lead nowhere.
            is_dead_end &= other.is_dead_end;
            if let Some(state) = state.filter(|_| other.taken == 0 || is_news && !other.is_dead_end) {
                other.taken += 1;
                self.path.push((branch, !holds, None));
                return Some((state, !holds));
            }
        }
        None
    }
}
