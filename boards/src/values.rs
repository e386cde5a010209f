//! The values that can be written in more than one way.

use crate::{Expression, Located, parse_size};
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use std::{fmt, marker::PhantomData};

/// Declares how a type is read from an integer or a string.
macro_rules! scalar {
    ($type:ty, $expected:literal, $number:expr, $text:expr) => {
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(Scalar { expected: $expected, number: $number, text: $text })
            }
        }
        #[cfg(test)]
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }
            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "description": $expected, "type": ["integer", "string"], "minimum": 0 })
            }
        }
    };
}

struct Scalar<T> {
    expected: &'static str,
    number: fn(u64) -> T,
    text: fn(&str) -> Result<T, String>,
}

impl<T> Visitor<'_> for Scalar<T> {
    type Value = T;
    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.expected)
    }
    fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
        u64::try_from(value).map(self.number).map_err(|_| E::invalid_value(de::Unexpected::Signed(value), &self))
    }
    fn visit_u64<E: de::Error>(self, value: u64) -> Result<T, E> {
        Ok((self.number)(value))
    }
    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        (self.text)(text.trim()).map_err(E::custom)
    }
}

/// A size or an address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bytes(pub u64);
scalar!(Bytes, "a size or address, such as \"64K\" or 0x10000", Bytes, |text| parse_size(text).map(Bytes));

/// The size of the stack or the heap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Room {
    /// Exactly so many bytes.
    Bytes(u64),
    /// Whatever its region has left.
    Rest,
}
scalar!(Room, "a size, or \"rest\"", Room::Bytes, |text| match text {
    "rest" => Ok(Room::Rest),
    _ => parse_size(text).map(Room::Bytes),
});

/// The budget of a region.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// At most so many bytes.
    Bytes(u64),
    /// At most this percentage of the room that the image has in the region.
    Percent(f64),
}
scalar!(Limit, "a size, or a share such as \"90%\"", Limit::Bytes, |text| match text.strip_suffix('%') {
    Some(share) => (share.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share)).map(Limit::Percent))
        .ok_or_else(|| format!("`{text}` is not a share between 0% and 100%")),
    None => parse_size(text).map(Limit::Bytes),
});

scalar!(
    Expression,
    "a number, a symbol, or arithmetic such as \"end of app - 4\"",
    Expression::Number,
    Expression::parse
);

/// Where a partition or reserved range begins.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Anchor {
    Address(u64),
    StartOf(String),
    EndOf(String),
    After(String),
}
scalar!(Anchor, "an address, \"start of REGION\", \"end of REGION\" or \"after NAME\"", Anchor::Address, |text| {
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        ["start", "of", region] => Ok(Anchor::StartOf(region.into())),
        ["end", "of", region] => Ok(Anchor::EndOf(region.into())),
        ["after", name] => Ok(Anchor::After(name.into())),
        _ => parse_size(text).map(Anchor::Address).map_err(|_| {
            format!("`{text}` is not an address, \"start of REGION\", \"end of REGION\" or \"after NAME\"")
        }),
    }
});

/// A run of equal erase pages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pages {
    /// How many. The last run of a region repeats to its end.
    pub count: u64,
    /// The size of each.
    pub size: u64,
}
scalar!(Pages, "a page size, such as \"2K\" or \"4 * 16K\"", |size| Pages { count: 1, size }, |text| {
    let (count, size) = text.split_once('*').unwrap_or(("1", text));
    Ok(Pages { count: parse_size(count)?, size: parse_size(size)? })
});

/// The number by which a UF2 bootloader recognises its files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Uf2Family(pub u64);
scalar!(Uf2Family, "a UF2 family's number or name", Uf2Family, |text| {
    let known = UF2_FAMILIES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    known.map(|&(_, id)| id).or_else(|| parse_size(text).ok()).map(Uf2Family).ok_or_else(|| {
        format!("unknown variant `{text}`, expected one of `{}`", UF2_FAMILIES.map(|(name, _)| name).join("`, `"))
    })
});

const UF2_FAMILIES: [(&str, u64); 9] = [
    ("nrf52833", 0x621e_937a),
    ("nrf52840", 0xada5_2840),
    ("rp2040", 0xe48b_ff56),
    ("rp2350-arm-s", 0xe48b_ff59),
    ("rp2350-riscv", 0xe48b_ff5a),
    ("rp2350-arm-ns", 0xe48b_ff5b),
    ("samd21", 0x68ed_2b88),
    ("samd51", 0x5511_4460),
    ("stm32f4", 0x5775_5a57),
];

/// A list, of which a single item may be written without brackets.
#[derive(Clone, Debug, PartialEq)]
pub struct List<T>(pub Vec<Located<T>>);

/// Tables with names of the user's choice, in the order of their origins.
#[derive(Clone, Debug, PartialEq)]
pub struct Named<T>(pub Vec<(Located<String>, T)>);

macro_rules! collection {
    ($type:ident of $item:ty) => {
        impl<T> Default for $type<T> {
            fn default() -> Self {
                Self(Vec::new())
            }
        }
        impl<T> std::ops::Deref for $type<T> {
            type Target = [$item];
            fn deref(&self) -> &[$item] {
                &self.0
            }
        }
    };
}
collection!(List of Located<T>);
collection!(Named of (Located<String>, T));

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Located { value, origin } = Located::deserialize(deserializer)?;
        Ok(Self(match value {
            OneOrMany::One(value) => vec![Located { value, origin }],
            OneOrMany::Many(items) => items,
        }))
    }
}

// `#[serde(untagged)]` would lose both the spans and the items' own error messages.
enum OneOrMany<T> {
    One(T),
    Many(Vec<Located<T>>),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
            type Value = OneOrMany<T>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a value or a list of values")
            }
            fn visit_i64<E: de::Error>(self, value: i64) -> Result<Self::Value, E> {
                T::deserialize(value.into_deserializer()).map(OneOrMany::One)
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                T::deserialize(text.into_deserializer()).map(OneOrMany::One)
            }
            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(OneOrMany::Many)
            }
        }
        deserializer.deserialize_any(Items(PhantomData))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
            type Value = Named<T>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("named entries, such as [memory.RAM]")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Named<T>, A::Error> {
                let mut entries: Vec<(Located<String>, T)> = Vec::new();
                while let Some(entry) = map.next_entry()? {
                    entries.push(entry);
                }
                entries.sort_by_key(|(name, _)| name.origin);
                Ok(Named(entries))
            }
        }
        deserializer.deserialize_map(Entries(PhantomData))
    }
}
