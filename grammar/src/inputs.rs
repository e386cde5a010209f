//! Input section descriptions.

use crate::reader::{Reader, Result};
use crate::{InputRule, Order, SectionPattern, Sort, SyntaxError, constants, words};

/// What a keyword sorts by. `REVERSE` has no key of its own.
pub(crate) fn sort_key(keyword: &str) -> Option<Option<Sort>> {
    Some(match keyword {
        "SORT" | "SORT_BY_NAME" => Some(Sort::Name),
        "SORT_BY_ALIGNMENT" => Some(Sort::Alignment),
        "SORT_BY_INIT_PRIORITY" => Some(Sort::InitPriority),
        "SORT_NONE" => Some(Sort::Never),
        "REVERSE" => None,
        _ => return None,
    })
}

impl Reader<'_> {
    pub(crate) fn input_rule(&mut self) -> Result<Option<InputRule>> {
        let start = self.position();
        let mut rule = InputRule { keep: self.eat_opening("KEEP"), ..Default::default() };
        if self.eat_opening("INPUT_SECTION_FLAGS") {
            self.closed(|reader| reader.section_flags(&mut rule))?;
        }
        if self.word(words::open_bracket).is_some() {
            rule.file = "*".to_owned();
            self.patterns(&mut rule.patterns, Order::default(), &mut Vec::new())?;
            self.expect("]")?;
        } else if !self.files(&mut rule, start)? {
            return Ok(None);
        } else if self.eat("(") {
            self.closed(|reader| reader.patterns(&mut rule.patterns, Order::default(), &mut Vec::new()))?;
        } else {
            rule.patterns.push(SectionPattern { glob: "*".to_owned(), ..Default::default() });
        }
        if rule.keep {
            self.expect(")")?;
        }
        Ok(Some(InputRule { span: self.since(start), ..rule }))
    }

    fn section_flags(&mut self, rule: &mut InputRule) -> Result<()> {
        loop {
            let flags = if self.eat("!") { &mut rule.without_flags } else { &mut rule.with_flags };
            *flags |= match self.word(words::number) {
                Some(number) => self.value_of(number)?,
                None => {
                    let name = self.name(words::symbol)?;
                    let unknown = || SyntaxError::new(name.span, format!("`{}` is not a section flag", name.text));
                    constants::section_flag(&name.text).ok_or_else(unknown)?
                }
            };
            if !self.eat("&") {
                return Ok(());
            }
        }
    }

    /// Reads the file pattern and what surrounds it. It may be absent only if nothing has been read since `start`.
    fn files(&mut self, rule: &mut InputRule, start: u32) -> Result<bool> {
        while self.exclusion(&mut rule.excluded_files)? {}
        if let Some(order) = self.sort(rule.file_order)? {
            rule.file_order = order;
            return self.closed(|reader| reader.files(rule, start));
        }
        match self.word(words::file_pattern) {
            Some(pattern) => rule.file = pattern.unquoted(),
            None if self.position() == start => return Ok(false),
            None => return Err(self.expected("a file pattern")),
        }
        Ok(true)
    }

    fn exclusion(&mut self, files: &mut Vec<String>) -> Result<bool> {
        let is_found = self.eat_opening("EXCLUDE_FILE");
        if is_found {
            let file = |reader: &mut Self| Ok(reader.word(words::file_pattern).map(|file| file.unquoted()));
            files.extend(self.closed(|reader| reader.list(&[','], file))?);
        }
        Ok(is_found)
    }

    /// Appends the patterns of a list. `excluded` waits for the next pattern, even inside a sort.
    fn patterns(&mut self, patterns: &mut Vec<SectionPattern>, order: Order, excluded: &mut Vec<String>) -> Result<()> {
        let first = patterns.len();
        loop {
            if self.exclusion(excluded)? || self.eat(",") || self.eat(";") {
                continue;
            }
            if let Some(order) = self.sort(order)? {
                self.closed(|reader| reader.patterns(patterns, order, excluded))?;
                continue;
            }
            let Some(glob) = self.word(words::section_pattern) else { return Ok(()) };
            // Generated scripts have thousands of rules with one pattern.
            patterns.reserve_exact(patterns.is_empty().into());
            patterns.push(SectionPattern {
                glob: glob.unquoted(),
                excluded_files: std::mem::take(excluded),
                order,
                continues_sort: order != Order::default() && patterns.len() > first,
            });
        }
    }

    /// Takes the start of one more sort, and gives the order inside it.
    fn sort(&mut self, mut order: Order) -> Result<Option<Order>> {
        let Some((keyword, sort)) = self.opening(sort_key) else { return Ok(None) };
        match sort {
            None if !order.reverse => order.reverse = true,
            Some(_) if order.first.is_none() => order.first = sort,
            Some(_) if order.second.is_none() => order.second = sort,
            _ => return Err(SyntaxError::new(keyword.span, "a pattern has at most two sorts and one `REVERSE`")),
        }
        Ok(Some(order))
    }
}
