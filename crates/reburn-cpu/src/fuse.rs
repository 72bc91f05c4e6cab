//! Gathers elementwise instructions into loops.
//!
//! A backward sweep moves each one down to the loop of its first reader, if that reads it element
//! for element. Nothing moves past a reader, so no cycle can form.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::{Block, BufferId, Buffers, Home, Instr, Map, Write};

/// The most instructions in one loop, which bounds its registers.
pub const MAX_MAPS: usize = 40;

/// How many instructions apart two may be and still count as neighbours.
const NEAR: usize = 24;

/// Instructions that run as one step.
pub enum Group<'a> {
    Loop(Loop<'a>),
    Single(&'a Instr),
}

pub struct Loop<'a> {
    /// In the order that they run.
    pub maps: Vec<&'a Map>,
    /// The element counts at which some view jumps, rising to the total. Each divides the next.
    pub breaks: Breaks,
    /// The place in the block of its earliest instruction so far.
    start: usize,
}

type Breaks = SmallVec<[usize; 6]>;

impl Group<'_> {
    pub fn accesses(&self, visit: &mut dyn FnMut(BufferId)) {
        match self {
            Self::Single(instr) => instr.accesses(visit),
            Self::Loop(group) => {
                let views = group.maps.iter().flat_map(|map| map.args.iter().chain([&map.out]));
                views.for_each(|view| visit(view.buffer));
            }
        }
    }
}

/// How often each buffer is read by the instructions that matter to the outputs.
pub fn count_reads(block: &Block, buffers: &Buffers, reads: &mut [u32]) {
    for instr in block.iter().rev() {
        if is_live(instr, buffers, reads) {
            instr.operands(&mut |buffer| reads[buffer.index()] += 1);
            instr.blocks().into_iter().for_each(|block| count_reads(block, buffers, reads));
        }
    }
}

fn is_live(instr: &Instr, buffers: &Buffers, reads: &[u32]) -> bool {
    instr
        .result()
        .is_none_or(|out| reads[out.index()] > 0 || !matches!(buffers[out].home, Home::Arena))
}

/// The earliest group to touch a buffer. Groups are numbered from the block's end.
#[derive(Clone, Copy)]
struct FirstUse {
    group: usize,
    /// Whether that group only reads it, element for element.
    aligned: bool,
}

/// The block's live instructions as groups, in the order that they run.
pub fn fuse<'a>(block: &'a Block, buffers: &Buffers, reads: &[u32]) -> Vec<Group<'a>> {
    let mut groups = Vec::new();
    let mut first_use = FxHashMap::<BufferId, FirstUse>::default();
    let mut latest_of_count = FxHashMap::<usize, usize>::default();
    for (place, instr) in block.iter().enumerate().rev() {
        if !is_live(instr, buffers, reads) {
            continue;
        }
        let Instr::Map(map) = instr else {
            instr.accesses(&mut |buffer| note(&mut first_use, buffer, groups.len(), false));
            groups.push(Group::Single(instr));
            continue;
        };
        let reader = first_use.get(&map.out.buffer).copied();
        let whole = map.write == Write::Set && buffers.is_whole(&map.out);
        let below = reader.filter(|reader| whole && reader.aligned).map(|reader| reader.group);
        let beside = latest_of_count.get(&map.out.count()).copied();
        let beside = beside.filter(|&group| reader.is_none_or(|reader| reader.group < group));
        // Moving far down would keep two operands alive in place of one result.
        let dying = map.args.iter().filter(|arg| {
            buffers[arg.buffer].count >= map.out.count() && !first_use.contains_key(&arg.buffer)
        });
        let reach = if dying.count() > 1 { NEAR } else { usize::MAX };
        let mut joins = |group: usize, reach| match &mut groups[group] {
            Group::Loop(group) => group.start - place <= reach && group.admit(map, place),
            Group::Single(_) => false,
        };
        let joined = below.filter(|&group| joins(group, reach));
        let group =
            joined.or_else(|| beside.filter(|&group| joins(group, NEAR))).unwrap_or_else(|| {
                let breaks =
                    with_breaks(&[map.out.count()], map).expect("its views share one shape");
                groups.push(Group::Loop(Loop { maps: vec![map], breaks, start: place }));
                latest_of_count.insert(map.out.count(), groups.len() - 1);
                groups.len() - 1
            });
        note(&mut first_use, map.out.buffer, group, false);
        for arg in &map.args {
            note(&mut first_use, arg.buffer, group, buffers.is_whole(arg));
        }
    }
    for group in &mut groups {
        if let Group::Loop(group) = group {
            group.maps.reverse();
        }
    }
    groups.reverse();
    groups
}

fn note(
    first_use: &mut FxHashMap<BufferId, FirstUse>,
    buffer: BufferId,
    group: usize,
    aligned: bool,
) {
    let first = first_use.entry(buffer).or_insert(FirstUse { group, aligned });
    if group > first.group {
        *first = FirstUse { group, aligned };
    } else if group == first.group {
        first.aligned &= aligned;
    }
}

impl<'a> Loop<'a> {
    fn admit(&mut self, map: &'a Map, place: usize) -> bool {
        let breaks = with_breaks(&self.breaks, map).filter(|_| self.maps.len() < MAX_MAPS);
        let Some(breaks) = breaks else { return false };
        (self.breaks, self.start) = (breaks, place);
        self.maps.push(map);
        true
    }
}

/// The breaks of a loop with one more instruction, if a single nest of loops can serve them all.
fn with_breaks(breaks: &[usize], map: &Map) -> Option<Breaks> {
    let mut breaks = Breaks::from_slice(breaks);
    for view in map.args.iter().chain([&map.out]) {
        let mut count = 1;
        for dim in view.dims.iter().rev() {
            count *= dim.len;
            if let Err(at) = breaks.binary_search(&count) {
                breaks.insert(at, count);
            }
        }
    }
    breaks.windows(2).all(|pair| pair[1] % pair[0] == 0).then_some(breaks)
}
