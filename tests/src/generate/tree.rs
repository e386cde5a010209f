//! Script text as a tree, from which the shrinker removes branches.

use std::fmt;

/// Some text, followed by that of its children.
#[derive(Clone)]
pub struct Node {
    text: String,
    children: Vec<Node>,
    is_optional: bool,
}

impl Node {
    /// Text that its parent needs.
    pub fn required(text: impl Into<String>) -> Self {
        Self { text: text.into(), children: Vec::new(), is_optional: false }
    }

    /// Text without which the script still parses.
    pub fn optional(text: impl Into<String>) -> Self {
        Self { is_optional: true, ..Self::required(text) }
    }

    /// The same text, which the shrinker now leaves in place.
    pub fn kept(self) -> Self {
        Self { is_optional: false, ..self }
    }

    /// Appends children.
    pub fn with(mut self, children: impl IntoIterator<Item = Node>) -> Self {
        self.children.extend(children);
        self
    }

    /// Appends required text.
    pub fn then(self, text: impl Into<String>) -> Self {
        self.with([Self::required(text)])
    }

    /// Removes the optional node that comes after `skip` others, outermost first.
    pub fn remove(&mut self, skip: &mut usize) -> bool {
        remove_nth(&mut self.children, skip, |child| child.is_optional)
            || self.children.iter_mut().any(|child| child.remove(skip))
    }
}

/// Removes the removable item that comes after `skip` others, or takes their number off `skip`.
pub fn remove_nth<T>(items: &mut Vec<T>, skip: &mut usize, is_removable: impl Fn(&T) -> bool) -> bool {
    let places: Vec<_> = (0..items.len()).filter(|&place| is_removable(&items[place])).collect();
    match places.get(*skip) {
        Some(&place) => drop(items.remove(place)),
        None => {
            *skip -= places.len();
            return false;
        }
    }
    true
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)?;
        self.children.iter().try_for_each(|child| child.fmt(f))
    }
}
