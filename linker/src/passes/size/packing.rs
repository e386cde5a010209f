//! Orders items of mixed alignments so that little padding is left between them.

use std::collections::BTreeMap;

/// The size and alignment of an item.
pub(super) type Extent = (u64, u64);

/// The items with the largest alignment come first. Where one leaves a gap before the next, a less aligned item that
/// fills the gap exactly is put there. Otherwise items of one alignment keep their order.
pub(super) fn pack<T: Copy>(items: &[T], extent: impl Fn(T) -> Extent) -> Vec<T> {
    let mut left: Vec<_> = items.iter().map(|&item| Some((item, extent(item)))).collect();
    let mut packed = Vec::with_capacity(items.len());
    while let Some(align) = left.iter().flatten().map(|(_, extent)| extent.1).max() {
        // The possible fillers, by their size modulo `align`. A filler's size is a multiple of its own alignment, so if
        // it ends on a boundary of `align`, its start is aligned too.
        let mut fillers: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
        let remaining = left.iter().enumerate().filter_map(|(index, item)| Some((index, item.as_ref()?.1)));
        for (index, (size, own)) in remaining.rev() {
            if own < align && size % own == 0 {
                fillers.entry(size % align).or_default().push(index);
            }
        }
        for index in 0..left.len() {
            let Some((item, (size, _))) = left[index].take_if(|(_, extent)| extent.1 == align) else { continue };
            packed.push(item);
            let gap = size.wrapping_neg() % align;
            let filler = fillers.get_mut(&gap).filter(|_| gap != 0).and_then(Vec::pop);
            packed.extend(filler.and_then(|index| left[index].take()).map(|filler| filler.0));
        }
    }
    packed
}

/// The total size of items in this order, with padding.
pub(super) fn length(extents: impl IntoIterator<Item = Extent>) -> u64 {
    extents.into_iter().fold(0, |end, (size, align)| end.next_multiple_of(align) + size)
}
