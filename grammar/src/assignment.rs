//! Assignments.

use crate::expression::{Tree, binary_operator};
use crate::reader::{Reader, Result};
use crate::{Assignment, words};

impl Reader<'_> {
    /// Reads an assignment and the `;` that ends it.
    pub(crate) fn assignment(&mut self) -> Result<Option<Assignment>> {
        let scope = |keyword: &str| matches!(keyword, "PROVIDE" | "PROVIDE_HIDDEN" | "HIDDEN").then_some(());
        let assignment = match self.opening(scope) {
            Some((keyword, ())) => {
                let (provide, hidden) = (keyword.text.starts_with("PROVIDE"), keyword.text.ends_with("HIDDEN"));
                Some(Assignment { provide, hidden, ..self.closed(Self::equation)? })
            }
            None => self.unscoped_assignment()?,
        };
        if assignment.is_some() && !self.eat(";") && !self.eat(",") {
            return Err(self.lacks("`;` after the assignment"));
        }
        Ok(assignment)
    }

    /// Reads the argument of `--defsym`.
    pub(crate) fn definition(&mut self) -> Result<Assignment> {
        self.equation().inspect(|_| _ = self.eat(";"))
    }

    fn equation(&mut self) -> Result<Assignment> {
        let target = self.name(words::target)?;
        self.expect("=")?;
        Ok(Assignment { target, value: self.expr()?, provide: false, hidden: false })
    }

    fn unscoped_assignment(&mut self) -> Result<Option<Assignment>> {
        let head = self.attempt(|reader| {
            let target = reader.word(words::target)?;
            match reader.eat("=") {
                true => (!reader.rest.starts_with('=')).then_some((target, None)),
                false => Some((target, binary_operator(reader.word(words::update)?.text.trim_end_matches('=')))),
            }
        });
        let Some((target, update)) = head else { return Ok(None) };
        let mut value = self.tree(0)?;
        if let Some((operator, _)) = update {
            value = Tree::binary(self.since(target.span.start), operator, Tree::symbol(target), value)?;
        }
        Ok(Some(Assignment { target: target.name(), value: value.expr, provide: false, hidden: false }))
    }
}
