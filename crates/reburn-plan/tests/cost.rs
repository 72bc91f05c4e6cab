//! The planner's choices, judged by what its plans compute and move.

use reburn_graph::{Contraction, DType, Graph, Type, Unary, optimize};
use reburn_plan::ir::{Block, Home, Instr, Other};
use reburn_plan::view::View;
use reburn_plan::{Hardware, Plan, Threads, Tilings};

const HARDWARE: Hardware = Hardware {
    vector_bytes: 32,
    loop_len: 40,
    grain: 150_000,
    cache_bytes: 300_000,
    threads: Threads::Exactly(2),
};
const RANK: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Wanted {
    All,
    Input,
    FirstLayer,
    /// Those of two factors whose product is added to each layer's weights.
    Factors,
}

fn plan(widths: &[usize], rows: usize, wanted: Wanted) -> Plan {
    Plan::new(&gradients(widths, rows, wanted), &HARDWARE).unwrap()
}

/// Some gradients of `tanh` layers with these widths. The others are zeros.
fn gradients(widths: &[usize], rows: usize, wanted: Wanted) -> Graph {
    let (mut g, mut marks) = (Graph::new(), Vec::new());
    let mut matrix = |g: &mut Graph, shape: [usize; 2], mark: bool| {
        marks.push(mark || wanted == Wanted::All);
        g.input(Type::new(DType::F32, shape))
    };
    let labels = || Contraction::new(&[0, 1], &[1, 2], &[0, 2]);
    let mut x = matrix(&mut g, [rows, widths[0]], wanted == Wanted::Input);
    for (layer, pair) in widths.windows(2).enumerate() {
        let first = layer == 0 && wanted == Wanted::FirstLayer;
        let mut weights = matrix(&mut g, [pair[0], pair[1]], first);
        if wanted == Wanted::Factors {
            let [a, b] = [[pair[0], RANK], [RANK, pair[1]]].map(|own| matrix(&mut g, own, true));
            let product = g.contract(a, b, labels());
            let change = g.scale(product, 0.125);
            weights = g.add(weights, change);
        }
        let y = g.contract(x, weights, labels());
        x = g.unary(Unary::Tanh, y);
    }
    let loss = g.sum(x, &[0, 1]);
    let (body, mut g) = (g.finish([loss]), Graph::new());
    let inputs = g.inputs_of(&body.types(body.inputs()));
    let one = g.fill(1.0, body.ty(loss).clone());
    let (_, gradients) = g.vjp(&body, &inputs, &marks, &[Some(one)]).unwrap();
    let results: Vec<_> =
        gradients.into_iter().zip(inputs).map(|(d, x)| g.or_zeros(d, x)).collect();
    optimize(&g.finish(results))
}

/// What one call does.
#[derive(Debug, Default)]
struct Counts {
    /// Those of the matrix kernel.
    multiplications: usize,
    /// The elements that go through loops, once for each operation.
    looped: usize,
    /// The bytes of each operand and result that is too large for the cache, at each use.
    moved: usize,
    /// The elements that are transposed.
    transposed: usize,
    /// The tiles and the threads of each region.
    regions: Vec<(usize, usize)>,
}

impl Counts {
    fn of(plan: &Plan) -> Self {
        let mut counts = Self::default();
        counts.add(plan, plan.block(), 1);
        counts
    }

    fn add(&mut self, plan: &Plan, block: &Block, times: usize) {
        for instr in block {
            let views: Vec<&View> = match instr {
                Instr::Loop(group) => {
                    self.looped += times * group.maps.len() * group.maps[0].out.count();
                    let views = group.maps.iter().flat_map(|map| map.args.iter().chain([&map.out]));
                    views.filter(|view| !plan.is_local(view.buffer, &group.maps)).collect()
                }
                Instr::Other(other) => match &**other {
                    Other::Product { a, b, c, .. } => {
                        self.multiplications += times * c.count();
                        vec![a, b, c]
                    }
                    Other::Transpose { from, to } => {
                        self.transposed += times * to.count();
                        vec![from, to]
                    }
                    Other::Tiles { count, lanes, body, rest, .. } => {
                        self.regions.push((*count, *lanes));
                        self.add(plan, body, times * count);
                        self.add(plan, rest, times);
                        vec![]
                    }
                    other => panic!("a network has no {other:?}"),
                },
                Instr::Map(_) => panic!("a plan has no bare map"),
            };
            let bytes = views.into_iter().map(bytes);
            self.moved +=
                times * bytes.filter(|&bytes| bytes > HARDWARE.cache_bytes).sum::<usize>();
        }
    }
}

/// The bytes that a view reaches, each counted once.
fn bytes(view: &View) -> usize {
    4 * view.dims.iter().filter(|dim| dim.stride != 0).map(|dim| dim.len).product::<usize>()
}

fn counts(widths: &[usize], rows: usize, wanted: Wanted) -> Counts {
    Counts::of(&plan(widths, rows, wanted))
}

fn blocks() -> Vec<usize> {
    [768, 3072].into_iter().cycle().take(13).collect()
}

#[test]
fn a_subset_of_the_gradients_moves_and_multiplies_no_more_than_all() {
    for widths in [vec![256; 7], vec![512; 5], vec![1024; 5], vec![4096; 3], blocks()] {
        for rows in [1, 4, 16, 128, 1024, 8192] {
            let all = counts(&widths, rows, Wanted::All);
            for wanted in [Wanted::Input, Wanted::FirstLayer, Wanted::Factors] {
                let part = counts(&widths, rows, wanted);
                let case = format!("{wanted:?} of {widths:?} on {rows} rows: {part:?}, {all:?}");
                // A byte, or an element in a loop, takes as long as about four multiplications.
                let time =
                    |counts: &Counts| counts.multiplications + 4 * (counts.moved + counts.looped);
                assert!(time(&part) <= time(&all), "{case}");
            }
        }
    }
}

#[test]
fn wide_layers_on_few_rows_run_whole() {
    for wanted in [Wanted::Input, Wanted::FirstLayer, Wanted::Factors] {
        assert_eq!(counts(&blocks(), 128, wanted).regions, [], "{wanted:?}");
    }
}

#[test]
fn wide_layers_on_many_rows_get_tall_tiles_in_flat_memory() {
    let [few, many] = [8192, 81_920].map(|rows| plan(&blocks(), rows, Wanted::Input));
    for (plan, rows) in [(&few, 8192), (&many, 81_920)] {
        let [(tiles, 2)] = Counts::of(plan).regions[..] else {
            panic!("one region on two threads")
        };
        assert!((64..=512).contains(&(rows / tiles)), "{tiles} tiles of {rows} rows");
    }
    assert!(many.arena_bytes() < 2 * few.arena_bytes());
}

#[test]
fn narrow_layers_get_tiles_that_stay_in_cache() {
    for wanted in [Wanted::All, Wanted::Input] {
        let plan = plan(&[32; 7], 100_000, wanted);
        let counts = Counts::of(&plan);
        assert!(matches!(counts.regions[..], [(_, 2)]), "{counts:?}");
        assert_eq!(counts.moved, 0);
        assert!(plan.arena_bytes() < 4 * HARDWARE.cache_bytes, "{}", plan.arena_bytes());
    }
}

#[test]
fn a_few_rows_read_large_weights_once_each_way_and_never_transpose_them() {
    for rows in [1, 2, 4, 7, 16] {
        let counts = counts(&[4096; 3], rows, Wanted::Input);
        assert_eq!(counts.moved, 2 * 2 * 4096 * 4096 * 4, "{rows} rows");
        assert!(counts.transposed <= 16 * rows * 4096, "{rows} rows: {counts:?}");
    }
}

#[test]
fn low_rank_factors_are_never_multiplied_out() {
    let (width, rows) = (1024, 16);
    let plan = plan(&[width; 3], rows, Wanted::Factors);
    // Two products with the weights forward, and one back. Each layer has six with a factor, less
    // the first's towards the input.
    let expected = rows * width * (3 * width + (6 + 5) * RANK);
    assert_eq!(Counts::of(&plan).multiplications, expected);
    assert!(plan.arena_bytes() < 4 * width * width);
}

#[test]
fn low_rank_factors_are_merged_when_many_rows_share_them() {
    let (width, rows) = (16, 8192);
    // The three products with merged weights, and the two of their gradients.
    let merged = 5 * rows * width * width + 2 * 3 * width * RANK * width;
    assert_eq!(counts(&[width; 3], rows, Wanted::Factors).multiplications, merged);
}

#[test]
fn a_gradient_of_zero_is_never_written() {
    let plan = plan(&[1024; 4], 1, Wanted::Input);
    let zeros = plan.buffers().iter().filter(|buffer| matches!(buffer.home, Home::Zeros(_)));
    assert_eq!(zeros.count(), 3);
    assert_eq!(plan.footprint().total, plan.arena_bytes() + 4 * (1024 + 3 * 1024 * 1024));
}

#[test]
fn nearby_batch_sizes_share_a_search_and_get_the_plans_that_they_would_alone() {
    let mut tilings = Tilings::default();
    // From 4,096 to 8,192 in no order. Sketches have five lengths there.
    for rows in (0..60).map(|i| 4096 + i * 1531 % 4097) {
        let graph = gradients(&[16, 32, 32, 4], rows, Wanted::All);
        let shared = Plan::within(&graph, &HARDWARE, usize::MAX, &mut tilings).unwrap();
        assert_eq!(shared.to_string(), Plan::new(&graph, &HARDWARE).unwrap().to_string());
        assert_eq!(Counts::of(&shared).regions.len(), 1);
    }
    assert_eq!(tilings.searches(), 5);
}
