//! Serves small allocations from each thread's own lists, so that threads do not queue for glibc's one heap.
//! Rust tells a block's size when it is freed, so blocks need no header.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

use super::watch;

/// The alignment of blocks, and the step between their sizes.
const GRAIN: usize = 16;
const LARGEST: usize = 4096;
/// Larger blocks come in steps of this, so that a freed one suits more requests.
const COARSE: usize = 512;

/// What a thread takes from the system at a time. It is never given back.
#[repr(align(16))]
struct Chunk(#[expect(dead_code, reason = "only its layout counts")] [u8; 32 << 10]);

struct Pool {
    /// For each number of grains, the latest free block. A free block holds the address of the next.
    free: [Cell<*mut u8>; LARGEST / GRAIN + 1],
    /// The start and size of what is unused in the latest chunk.
    rest: Cell<(*mut u8, usize)>,
}

thread_local! {
    // It has no destructor, so it serves a thread to the very end.
    static POOL: Pool = const { Pool { free: [const { Cell::new(null_mut()) }; _], rest: Cell::new((null_mut(), 0)) } };
}

impl Pool {
    fn take(&self, grains: usize) -> *mut u8 {
        let (block, size) = (self.free[grains].get(), grains * GRAIN);
        if !block.is_null() {
            // SAFETY: `dealloc` wrote an address there.
            self.free[grains].set(unsafe { block.cast::<*mut u8>().read() });
            return block;
        }
        let (block, room) = match self.rest.get() {
            // SAFETY: a chunk is not empty.
            (_, room) if room < size => (unsafe { System.alloc(Layout::new::<Chunk>()) }, size_of::<Chunk>()),
            rest => rest,
        };
        if !block.is_null() {
            self.rest.set((block.wrapping_add(size), room - size));
        }
        block
    }
}

/// Makes this thread take a new chunk, since the pages of the rest of its present one would be faulted in singly.
pub fn leave_chunk() {
    POOL.with(|pool| pool.rest.set((null_mut(), 0)));
}

/// The size of the block for a small allocation.
fn grains(layout: Layout) -> Option<usize> {
    let size = if layout.size() > COARSE { layout.size().next_multiple_of(COARSE) } else { layout.size() };
    (size <= LARGEST && layout.align() <= GRAIN).then(|| size.div_ceil(GRAIN))
}

pub struct Pools;

// SAFETY: a layout alone decides between the pools and the system, and callers give the same to free a block.
// A block is aligned, no smaller than asked for, and in one list at most. Chunks outlive their threads.
unsafe impl GlobalAlloc for Pools {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match grains(layout) {
            Some(grains) => POOL.with(|pool| pool.take(grains)),
            None => watch(layout.size(), unsafe { System.alloc(layout) }),
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match grains(layout) {
            Some(grains) => {
                POOL.with(|pool| unsafe { block.cast::<*mut u8>().write(pool.free[grains].replace(block)) })
            }
            None => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let Some(grains) = grains(layout) else {
            return watch(layout.size(), unsafe { System.alloc_zeroed(layout) });
        };
        let block = POOL.with(|pool| pool.take(grains));
        if !block.is_null() {
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let wanted = unsafe { Layout::from_size_align_unchecked(size, layout.align()) };
        if grains(layout).or(grains(wanted)).is_none() {
            return watch(size, unsafe { System.realloc(old, layout, size) });
        }
        if grains(layout) == grains(wanted) {
            return old;
        }
        let new = unsafe { self.alloc(wanted) };
        if !new.is_null() {
            unsafe { new.copy_from_nonoverlapping(old, size.min(layout.size())) };
            unsafe { self.dealloc(old, layout) };
        }
        new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Block(*mut u8, Layout, u8);

    // SAFETY: it owns its bytes.
    unsafe impl Send for Block {}

    impl Block {
        fn bytes(&mut self) -> &mut [u8] {
            assert_eq!(self.0.addr() % self.1.align(), 0);
            // SAFETY: they are allocated and initialised.
            unsafe { std::slice::from_raw_parts_mut(self.0, self.1.size()) }
        }
    }

    /// Frees, resizes and adds blocks, each of which must keep its own mark.
    fn churn(mut blocks: Vec<Block>, mut seed: usize) -> Vec<Block> {
        let mut below = |limit: usize| {
            seed = seed.wrapping_mul(1_103_515_245).wrapping_add(12345);
            (seed >> 16) % limit
        };
        for step in 0..20_000 {
            let layout = Layout::from_size_align(1 + below(LARGEST + 3 * GRAIN), 1 << below(7)).unwrap();
            // SAFETY: the layout is not empty.
            let mut new = Block(unsafe { Pools.alloc_zeroed(layout) }, layout, (step % 255 + 1) as u8);
            let mark = new.2;
            assert!(new.bytes().iter_mut().all(|byte| std::mem::replace(byte, mark) == 0));
            blocks.push(new);

            let mut old = blocks.swap_remove(below(blocks.len()));
            let (mark, size) = (old.2, 1 + below(2 * LARGEST));
            assert!(old.bytes().iter().all(|&byte| byte == mark));
            let (kept, layout) = (size.min(old.1.size()), Layout::from_size_align(size, old.1.align()).unwrap());
            // SAFETY: the block has that layout, and is not used again.
            let mut resized = Block(unsafe { Pools.realloc(old.0, old.1, size) }, layout, mark);
            // SAFETY: these are its added bytes.
            unsafe { resized.0.add(kept).write_bytes(mark, size - kept) };
            assert!(resized.bytes().iter().all(|&byte| byte == mark));
            match below(8) {
                0 => blocks.push(resized),
                // SAFETY: as above.
                _ => unsafe { Pools.dealloc(resized.0, layout) },
            }
        }
        blocks
    }

    #[test]
    fn blocks_keep_their_bytes_across_sizes_and_threads() {
        let mut blocks = Vec::new();
        for seed in 0..3 {
            blocks = churn(std::thread::spawn(move || churn(blocks, seed)).join().unwrap(), seed + 10);
        }
        assert!(blocks.len() > 1000);
    }
}
