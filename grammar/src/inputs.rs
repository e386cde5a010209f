//! Input section descriptions.

use crate::reader::{Pair, Pairs, Reader, Result, Rule, take, unquoted};
use crate::{
    ClassReference, InputRule, Order, SectionClass, SectionItem, SectionPattern, Sort, SyntaxError, constants,
};

/// The `CLASS(name)` of an input section description, if it has one.
fn class_reference<'a>(description: &Pair<'a>) -> Option<Pair<'a>> {
    description.clone().into_inner().next_back().filter(|last| last.as_rule() == Rule::class_reference)
}

impl Reader<'_> {
    /// Reads `CLASS(name) { ... }`.
    pub(crate) fn class(&self, pair: Pair) -> Result<SectionClass> {
        let mut parts = pair.into_inner();
        let name = self.last_name(take(&mut parts));
        let rules = self.each(parts, |reader, part| match class_reference(&part) {
            Some(other) => Err(SyntaxError::new(reader.span(&other), "a section class cannot refer to a class")),
            None => reader.input_rule(part),
        })?;
        Ok(SectionClass { name, rules })
    }

    /// Reads an input section description, which has either patterns or the name of a class.
    pub(crate) fn inputs(&self, pair: Pair) -> Result<SectionItem> {
        let class = class_reference(&pair);
        let rule = self.input_rule(pair)?;
        let Some(name) = class.map(|class| self.last_name(class)) else { return Ok(SectionItem::Inputs(rule)) };
        let InputRule { span, keep, with_flags, without_flags, .. } = rule;
        Ok(SectionItem::Class(ClassReference { span, name, keep, with_flags, without_flags }))
    }

    fn input_rule(&self, pair: Pair) -> Result<InputRule> {
        let mut rule =
            InputRule { span: self.span(&pair), keep: pair.as_rule() == Rule::kept_inputs, ..Default::default() };
        let mut parts = pair.into_inner();
        while let Some(part) = parts.next() {
            match part.as_rule() {
                Rule::section_flags => self.section_flags(&mut rule, part)?,
                Rule::class_reference => return Ok(rule),
                Rule::section_list => {
                    self.patterns(&mut rule.patterns, part.into_inner(), Order::default(), &mut Vec::new())?;
                    return Ok(rule);
                }
                Rule::open_bracket => {
                    rule.file = "*".to_owned();
                    self.patterns(&mut rule.patterns, parts, Order::default(), &mut Vec::new())?;
                    return Ok(rule);
                }
                _ => {
                    // The pair of a bare file pattern takes in the white space after it.
                    if parts.is_empty() && !rule.keep {
                        rule.span.end = self.span(&part).end;
                    }
                    self.files(&mut rule, part)?;
                }
            }
        }
        rule.patterns.push(SectionPattern { glob: "*".to_owned(), ..Default::default() });
        Ok(rule)
    }

    fn section_flags(&self, rule: &mut InputRule, pair: Pair) -> Result<()> {
        let mut forbidden = false;
        for part in pair.into_inner() {
            let bits = match part.as_rule() {
                Rule::not => {
                    forbidden = true;
                    continue;
                }
                Rule::number => self.number(&part)?,
                _ => constants::section_flag(&unquoted(&part)).ok_or_else(|| {
                    SyntaxError::new(self.span(&part), format!("`{}` is not a section flag", part.as_str()))
                })?,
            };
            if std::mem::take(&mut forbidden) {
                rule.without_flags |= bits;
            } else {
                rule.with_flags |= bits;
            }
        }
        Ok(())
    }

    fn files(&self, rule: &mut InputRule, pair: Pair) -> Result<()> {
        match pair.as_rule() {
            Rule::excluded => rule.excluded_files.extend(pair.into_inner().map(|file| unquoted(&file))),
            Rule::sorted_files => {
                let mut parts = pair.into_inner();
                rule.file_order = self.nest(rule.file_order, &take(&mut parts))?;
                parts.try_for_each(|part| self.files(rule, part))?;
            }
            _ => rule.file = unquoted(&pair),
        }
        Ok(())
    }

    /// Appends the patterns of a list. `excluded` waits for the next pattern, even inside a sort.
    fn patterns(
        &self,
        patterns: &mut Vec<SectionPattern>,
        items: Pairs,
        order: Order,
        excluded: &mut Vec<String>,
    ) -> Result<()> {
        let first = patterns.len();
        if patterns.is_empty() {
            // Generated scripts have thousands of rules with one pattern, and a vector would start with room for four.
            patterns.reserve_exact(items.len());
        }
        for item in items {
            match item.as_rule() {
                Rule::excluded => excluded.extend(item.into_inner().map(|file| unquoted(&file))),
                Rule::sorted_globs => {
                    let mut parts = item.into_inner();
                    let order = self.nest(order, &take(&mut parts))?;
                    self.patterns(patterns, parts, order, excluded)?;
                }
                _ => patterns.push(SectionPattern {
                    glob: unquoted(&item),
                    excluded_files: std::mem::take(excluded),
                    order,
                    continues_sort: order != Order::default() && patterns.len() > first,
                }),
            }
        }
        Ok(())
    }

    /// The order inside one more sort keyword.
    fn nest(&self, mut order: Order, keyword: &Pair) -> Result<Order> {
        let sort = match keyword.as_str() {
            "SORT" => Some(Sort::Name),
            other => Sort::from_text(other),
        };
        match sort {
            None if !order.reverse => order.reverse = true,
            Some(_) if order.first.is_none() => order.first = sort,
            Some(_) if order.second.is_none() => order.second = sort,
            _ => {
                return Err(SyntaxError::new(self.span(keyword), "a pattern has at most two sorts and one `REVERSE`"));
            }
        }
        Ok(order)
    }
}
