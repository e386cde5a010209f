//! Decides whether two addresses, one in each of two images, mean the same thing.

use crate::image::{Image, Section, Symbol};
use std::collections::HashMap;

/// How many pointers are followed through unnamed data.
const DEPTH: u32 = 2;

/// The symbols of an image by name. Those that share a name are in address order.
pub fn by_name(image: &Image) -> HashMap<&str, Vec<&Symbol>> {
    let mut names: HashMap<_, Vec<_>> = HashMap::new();
    // Mapping symbols and assembler labels are kept by some linkers only.
    let is_named = |symbol: &&Symbol| !symbol.name.starts_with('$') && !symbol.name.starts_with(".L");
    for symbol in image.symbols.iter().filter(is_named) {
        names.entry(symbol.name.as_str()).or_default().push(symbol);
    }
    names.values_mut().for_each(|symbols| symbols.sort_by_key(|symbol| symbol.value));
    names
}

/// Where a symbol starts: its value without the Thumb bit.
pub fn start(symbol: &Symbol) -> u64 {
    symbol.value & !u64::from(symbol.is_function)
}

/// The section that holds an address, and its bytes from there on.
pub fn locate(image: &Image, address: u64) -> Option<(&Section, &[u8])> {
    image.allocated().find_map(|section| {
        let offset = address.checked_sub(section.address).filter(|&offset| offset < section.size)?;
        Some((section, section.bytes.get(offset as usize..).unwrap_or_default()))
    })
}

/// A symbol that both images have.
struct Landmark {
    theirs: u64,
    ours: u64,
    size: u64,
}

/// The correspondence between the addresses of two images.
pub struct Addresses<'a> {
    ours: &'a Image,
    theirs: &'a Image,
    /// In the order of their addresses.
    landmarks: Vec<Landmark>,
}

impl<'a> Addresses<'a> {
    pub fn new(ours: &'a Image, theirs: &'a Image) -> Self {
        let our_names = by_name(ours);
        let mut landmarks = Vec::new();
        for (name, symbols) in by_name(theirs) {
            for (theirs, ours) in symbols.iter().zip(our_names.get(name).into_iter().flatten()) {
                landmarks.push(Landmark { theirs: start(theirs), ours: start(ours), size: theirs.size });
            }
        }
        landmarks.sort_by_key(|landmark| landmark.theirs);
        Self { ours, theirs, landmarks }
    }

    /// Whether the addresses are the same offset from the same symbol, or hold the same unnamed constant.
    pub fn agree(&self, ours: u64, theirs: u64) -> bool {
        self.agree_within(ours, theirs, DEPTH)
    }

    fn agree_within(&self, ours: u64, theirs: u64, depth: u32) -> bool {
        let below = &self.landmarks[..self.landmarks.partition_point(|mark| mark.theirs <= theirs)];
        let nearest =
            || below.iter().rev().take_while(|mark| Some(mark.theirs) == below.last().map(|last| last.theirs));
        let same_offset = |mark: &Landmark| ours.wrapping_sub(mark.ours) == theirs.wrapping_sub(mark.theirs);
        // The address just past an object belongs to it too.
        let mut enclosing = below.iter().rev().take(64).filter(|mark| theirs - mark.theirs <= mark.size);
        if enclosing.any(same_offset) {
            return true;
        }
        if nearest().any(|mark| theirs - mark.theirs < mark.size) {
            return false;
        }
        match (locate(self.ours, ours), locate(self.theirs, theirs)) {
            (Some((section, a)), Some((same, b))) if section.name == same.name && !b.is_empty() => {
                // A very short constant has other neighbours, but then it has moved with a symbol.
                let mut around = nearest().chain(self.landmarks.get(below.len()));
                // Or it is the tail of a longer one, or has kept the neighbours before it.
                let before =
                    |image, address: u64| locate(image, address.wrapping_sub(4)).and_then(|(_, bytes)| bytes.get(..5));
                self.same_constant(a, b, depth)
                    || (a.first() == b.first() && around.any(same_offset))
                    || before(self.ours, ours).is_some_and(|ours| Some(ours) == before(self.theirs, theirs))
            }
            // Unnamed memory without contents, or no memory at all.
            _ => nearest().any(same_offset),
        }
    }

    /// An unnamed constant has no known length, so its first word or its short string stands for it.
    fn same_constant(&self, ours: &[u8], theirs: &[u8], depth: u32) -> bool {
        let word = |bytes: &[u8]| bytes.first_chunk().map(|word| u64::from(u32::from_le_bytes(*word)));
        if let (Some(a), Some(b), 1..) = (word(ours), word(theirs), depth)
            && locate(self.theirs, b).is_some()
            && self.agree_within(a, b, depth - 1)
        {
            return true;
        }
        let length = theirs.iter().take(4).position(|&byte| byte == 0).map_or(4, |end| end + 1);
        ours.iter().zip(theirs).take(length).all(|(a, b)| a == b) && !ours.is_empty()
    }
}
