//! Cuts a step of a Winograd convolution into jobs that suit the caches and the threads.

use reburn_plan::ir::Write;
use reburn_plan::view::{Dim, Dims, Nest, View};
use reburn_plan::winograd::{
    BLOCK_BYTES, LEAST_BLOCK_BYTES, PANEL_VECTORS, Step, Winograd, spread_len,
};

use super::Emitter;
use super::commands::nest_bytes;
use crate::command::Command;
use crate::kernels::matrix::Table;
use crate::kernels::packing::GROUP;
use crate::kernels::squares::Grid;
use crate::kernels::winograd::{
    self, Convolution, DEPTH_BYTES, PIXEL_BYTES, PRODUCT_BYTES, SUMMED,
};

impl Emitter<'_> {
    pub(super) fn winograd(&mut self, instr: &Winograd) -> Command {
        let Winograd { step, args, out, write } = instr;
        let (leading, elem, level) = (instr.leading(), self.elem(out), self.options.level());
        let (size, lanes) = (elem.size(), level.bytes() / elem.size());
        // The arrays, and where the three grids are read from.
        let (views, shapes, origin) = match *step {
            Step::Spread => ([&args[0], &args[0], out], [&args[0]; 3], [0; 2]),
            Step::Features { origin } => ([&args[0], &args[1], out], [&args[0], out, out], origin),
            Step::Filter { origin } => {
                ([&args[0], out, &args[1]], [&args[0], out, &args[1]], origin)
            }
        };
        let grid = |view: &View| {
            let sides = [view.dims[leading], view.dims[leading + 1]];
            Grid { lens: sides.map(|dim| dim.len), strides: sides.map(|dim| dim.stride) }
        };
        let axes = |own: bool| {
            Nest::of(views, (0..leading).filter(|&axis| own == (views[1].dims[axis].stride != 0)))
        };
        let mut filters = axes(true);
        filters
            .0
            .iter_mut()
            .for_each(|(_, strides)| *strides = strides.map(|by| by * size as isize));
        let outputs = shapes[2].dims[shapes[2].dims.len() - 1];
        let channels = [shapes[0].dims[leading + 2].len, outputs.len];
        if !matches!(step, Step::Filter { .. }) {
            let spread = views[if *step == Step::Spread { 2 } else { 1 }].dims[leading].len;
            assert_eq!(spread, spread_len(channels, lanes), "the plan was made for other hardware");
        }
        // Two vectors are multiplied in a cycle, or one is written.
        let cycles = instr.multiplications().max(2 * out.count()) / (2 * lanes);
        let threads = self.options.hardware().threads_for(cycles);
        let mut command = Convolution {
            starts: views.map(|view| self.address(view)),
            rows: axes(false),
            grids: shapes.map(grid),
            origin,
            channels,
            input_stride: shapes[1].dims[leading + 2].stride,
            block: [channels[0], PANEL_VECTORS * lanes],
            tables: [Table::default(), Table::default()],
            jobs: channels[1].div_ceil(PANEL_VECTORS * lanes),
            distant: self.options.hardware().fetch(args[0].count() * size) > 0,
            add: *write != Write::Set,
            kernel: winograd::kernel(level, elem, *step),
            threads,
            filters,
        };
        let wanted = threads.div_ceil(command.filters.count());
        // The channels in even parts of at most so many bytes, rounded up to whole vectors.
        let even = |len: usize, bytes: usize| {
            len.div_ceil(len.div_ceil(bytes / size)).next_multiple_of(lanes)
        };
        match step {
            Step::Spread => {}
            Step::Features { .. } => {
                let [depth, width] = [even(channels[0], DEPTH_BYTES), command.block[1]];
                let most = (PIXEL_BYTES / (depth * size)).min(PRODUCT_BYTES / (width * size));
                let groups = command.squares().div_ceil(GROUP);
                command.jobs = groups.div_ceil(most / GROUP).next_multiple_of(wanted).min(groups);
                command.block = [depth, width];
                command.tables = [self.steps(most, [depth, width]), self.steps(depth, [1, width])];
            }
            Step::Filter { .. } => {
                let blocks =
                    |bytes: [usize; 2]| [0, 1].map(|side| even(channels[side], bytes[side]));
                let jobs = |[height, width]: [usize; 2]| {
                    channels[0].div_ceil(height) * channels[1].div_ceil(width)
                };
                let mut bytes = BLOCK_BYTES;
                while jobs(blocks(bytes)) < wanted && bytes != [LEAST_BLOCK_BYTES; 2] {
                    bytes[usize::from(bytes[1] >= bytes[0])] /= 2;
                }
                let [height, width] = blocks(bytes);
                (command.jobs, command.block) = (jobs([height, width]), [height, width]);
                command.tables =
                    [self.steps(height, [1, width]), self.steps(SUMMED, [height, width])];
            }
        }
        Command::Winograd(self.boxed(command, 2 * nest_bytes(&args[0])))
    }

    /// A table of `len` pairs that count up by these steps.
    fn steps(&mut self, len: usize, steps: [usize; 2]) -> Table {
        self.table(steps.map(|step| Dims::from_iter([Dim::new(len, step as isize)])))
    }
}
