//! The values that options take.

use std::ffi::OsString;
use std::path::PathBuf;

use super::response::{self, Quoting};
use crate::base::names::os_string;
use crate::model::options::BuildId;
use crate::model::techniques::Technique;

/// An option's value, which is empty where none was given.
#[derive(Clone, Copy)]
pub(super) struct Value<'a>(pub &'a [u8]);

impl Value<'_> {
    pub(super) fn path(self) -> PathBuf {
        os_string(self.0).into()
    }

    pub(super) fn text(self) -> String {
        String::from_utf8_lossy(self.0).into_owned()
    }

    /// A command's words, quoted as in a response file. An error repeats none of them.
    pub(super) fn words(self) -> Result<Vec<OsString>, String> {
        let words = response::split(self.0, Quoting::Posix).ok_or("it ends inside quotes")?;
        if words.is_empty() { Err("it is empty".to_owned()) } else { Ok(words) }
    }

    /// The meaning of one out of a few words. The empty word stands for no value.
    pub(super) fn choice<T: Clone>(self, choices: &[(&str, T)]) -> Result<T, String> {
        let found = choices.iter().find(|(word, _)| word.as_bytes() == self.0);
        found.map(|(_, meaning)| meaning.clone()).ok_or_else(|| {
            let words: Vec<&str> = choices.iter().map(|(word, _)| *word).filter(|word| !word.is_empty()).collect();
            format!("`{}` is not one of {}", self.text(), words.join(", "))
        })
    }

    /// The name of a check, or of other advice.
    pub(super) fn advice(self) -> Result<&'static str, String> {
        self.choice(&Vec::from_iter(crate::base::advice::names().map(|name| (name, name))))
    }

    /// The names of size techniques, with commas between them.
    pub(super) fn techniques(self) -> Result<Vec<Technique>, String> {
        self.0.split(|&byte| byte == b',').map(|name| Value(name).choice(Technique::ALL)).collect()
    }

    /// A number as C writes it.
    pub(super) fn number(self) -> Result<u64, String> {
        let text = self.text();
        crate::base::names::c_number(&text).ok_or_else(|| format!("`{text}` is not a number"))
    }

    pub(super) fn page_size(self) -> Result<u64, String> {
        // Each segment is padded to a page in the file.
        let size = Some(self.number()?).filter(|size| size.is_power_of_two() && *size <= 256 << 20);
        size.ok_or_else(|| format!("`{}` is not a power of two up to 256 MiB", self.text()))
    }

    pub(super) fn thread_count(self) -> Result<Option<usize>, String> {
        if self.0.is_empty() {
            return Ok(None);
        }
        match usize::try_from(self.number()?) {
            Ok(count @ 1..) => Ok(Some(count)),
            _ => Err(format!("`{}` is not a number of threads", self.text())),
        }
    }

    /// An address, which is hexadecimal even without `0x`.
    pub(super) fn address(self) -> Result<u64, String> {
        let text = self.text();
        u64::from_str_radix(hex_digits(&text).unwrap_or(&text), 16)
            .map_err(|_| format!("`{text}` is not a hexadecimal address"))
    }

    /// `section=address`
    pub(super) fn section_start(self) -> Result<(Vec<u8>, u64), String> {
        match self.text().rsplit_once('=') {
            Some((section, address)) if !section.is_empty() => {
                Ok((section.into(), Value(address.as_bytes()).address()?))
            }
            _ => Err(format!("`{}` is not of the form SECTION=ADDRESS", self.text())),
        }
    }

    pub(super) fn build_id(self) -> Result<Option<BuildId>, String> {
        let text = self.text();
        let Some(digits) = hex_digits(&text) else {
            let sizes = [("", 20), ("sha1", 20), ("tree", 20), ("md5", 16), ("uuid", 16), ("fast", 8), ("none", 0)];
            return Ok(Some(self.choice(&sizes)?).filter(|&size| size > 0).map(BuildId::Digest));
        };
        let nibbles: Option<Vec<u32>> =
            digits.chars().filter(|c| !matches!(c, '-' | ':')).map(|c| c.to_digit(16)).collect();
        match nibbles {
            Some(nibbles) if !nibbles.is_empty() && nibbles.len().is_multiple_of(2) => {
                Ok(Some(BuildId::Given(nibbles.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect())))
            }
            _ => Err(format!("`{text}` is not a whole number of hexadecimal bytes")),
        }
    }
}

fn hex_digits(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}
