//! Gathers elementwise instructions into loops.
//!
//! A backward sweep moves each one down to the loop of its first reader, if that reads it element
//! for element. Nothing moves past a reader, so no cycle can form.

use rustc_hash::FxHashMap;

use crate::ir::{Block, Breaks, BufferId, Buffers, Home, Instr, Loop, Map, Write};

/// How many instructions apart two may be and still count as neighbours.
const NEAR: usize = 24;

/// How often each buffer is read by the instructions that matter to the outputs.
pub fn count_reads(block: &Block, buffers: &Buffers, reads: &mut [u32]) {
    for instr in block.iter().rev() {
        if is_live(instr, buffers, reads) {
            instr.operands(&mut |buffer| reads[buffer.index()] += 1);
            instr.blocks().for_each(|block| count_reads(block, buffers, reads));
        }
    }
}

pub fn is_live(instr: &Instr, buffers: &Buffers, reads: &[u32]) -> bool {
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

/// The block's live instructions, with the elementwise ones in loops. So are its inner blocks'.
pub fn fuse(block: Block, buffers: &Buffers, reads: &[u32], loop_len: usize) -> Block {
    // Each group, with the place in the block of its earliest instruction so far.
    let mut groups = Vec::<(Instr, usize)>::new();
    let mut first_use = FxHashMap::<BufferId, FirstUse>::default();
    let mut latest_of_count = FxHashMap::<usize, usize>::default();
    for (place, mut instr) in block.into_iter().enumerate().rev() {
        if !is_live(&instr, buffers, reads) {
            continue;
        }
        let Instr::Map(map) = instr else {
            instr.accesses(&mut |buffer| note(&mut first_use, buffer, groups.len(), false));
            for inner in instr.blocks_mut() {
                *inner = fuse(std::mem::take(inner), buffers, reads, loop_len);
            }
            groups.push((instr, place));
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
        let joins = |group: usize, reach| match &groups[group] {
            (Instr::Loop(own), start) if start - place <= reach && own.maps.len() < loop_len => {
                Some((group, with_breaks(&own.breaks, &map)?))
            }
            _ => None,
        };
        let joined = below.and_then(|group| joins(group, reach));
        let joined = joined.or_else(|| joins(beside?, NEAR));
        let (group, breaks) = joined.unwrap_or_else(|| {
            groups.push((Instr::Loop(Loop { maps: Vec::new(), breaks: Breaks::new() }), place));
            latest_of_count.insert(map.out.count(), groups.len() - 1);
            let breaks = with_breaks(&[map.out.count()], &map);
            (groups.len() - 1, breaks.expect("its views share one shape"))
        });
        note(&mut first_use, map.out.buffer, group, false);
        for arg in &map.args {
            note(&mut first_use, arg.buffer, group, buffers.is_whole(arg));
        }
        if let (Instr::Loop(own), start) = &mut groups[group] {
            (own.breaks, *start) = (breaks, place);
            own.maps.push(map);
        }
    }
    for group in &mut groups {
        if let (Instr::Loop(own), _) = group {
            own.maps.reverse();
        }
    }
    groups.into_iter().rev().map(|(group, _)| group).collect()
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

/// Whether only these instructions of one loop read a buffer, which then never reaches memory.
pub fn is_local(buffer: BufferId, maps: &[Map], buffers: &Buffers, reads: &[u32]) -> bool {
    let readers = maps.iter().flat_map(|map| &map.args).filter(|arg| arg.buffer == buffer);
    matches!(buffers[buffer].home, Home::Arena) && readers.count() == reads[buffer.index()] as usize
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
