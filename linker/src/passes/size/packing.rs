//! Orders things of mixed alignments so that little padding is left between them.

use std::collections::BTreeMap;

/// The size and alignment of a thing.
pub(super) type Extent = (u64, u64);

/// The most aligned things come first, and each is followed by a less aligned one that fills its gap.
/// Things of one alignment otherwise keep their order.
pub(super) fn pack<T: Copy>(things: &[T], extent: impl Fn(T) -> Extent) -> Vec<T> {
    let mut left: Vec<_> = things.iter().map(|&thing| Some((thing, extent(thing)))).collect();
    let mut packed = Vec::with_capacity(things.len());
    while let Some(align) = left.iter().flatten().map(|(_, extent)| extent.1).max() {
        // By size modulo the alignment. One that ends on a boundary then starts on one of its own.
        let mut fillers: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
        for (index, &(_, (size, own))) in
            left.iter().enumerate().rev().filter_map(|(index, own)| Some((index, own.as_ref()?)))
        {
            if own < align && size % own == 0 {
                fillers.entry(size % align).or_default().push(index);
            }
        }
        for index in 0..left.len() {
            let Some((thing, (size, _))) = left[index].take_if(|(_, extent)| extent.1 == align) else { continue };
            packed.push(thing);
            let gap = size.wrapping_neg() % align;
            let filler = fillers.get_mut(&gap).filter(|_| gap != 0).and_then(Vec::pop);
            packed.extend(filler.and_then(|index| left[index].take()).map(|filler| filler.0));
        }
    }
    packed
}

/// Where things end if they are laid out in this order.
pub(super) fn length(extents: impl IntoIterator<Item = Extent>) -> u64 {
    extents.into_iter().fold(0, |end, (size, align)| end.next_multiple_of(align) + size)
}
