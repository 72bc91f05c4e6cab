//! Running statistics during a trace.
//!
//! burn keeps each in a cell that a module's clones share. A staged module gets cells of its own,
//! which hold traced tensors. Every body returns those that it changed, loops carry them, and the
//! outermost call writes them to the caller's module once it has succeeded.

use std::rc::Rc;

use burn_ir::TensorId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::marker::{Flow, Kind};
use super::region::{self, Hand};
use super::{Trace, is_active, with};
use crate::compat::capture;
use crate::compat::cells::Shadow;
use crate::compat::module::AnyModule;
use crate::compat::raw::{Raw, Spec};
use crate::tree::flat::{Leaf, Role};

/// The cells of every staged module.
#[derive(Default)]
pub(super) struct Cells {
    modules: Vec<Rc<Shadow>>,
    /// For each cell, in order: what it held at first, and where its last value goes.
    origins: Vec<(Raw, Update)>,
    /// The cells that are one cell in the real modules, by what they held at first.
    twins: FxHashMap<TensorId, Twins>,
    /// The batch norms that have run since the cells were last read.
    used: FxHashSet<u64>,
}

/// Cells that stand for one, as those of a layer that a module holds twice do.
struct Twins {
    cells: Vec<usize>,
    /// What they all held when they were last read or written.
    agreed: Raw,
}

/// Where a changed statistic goes.
#[derive(Clone)]
pub(crate) struct Update {
    /// The program input that it replaces.
    pub input: usize,
    /// Its position in its module.
    position: usize,
    /// Writes values to the real module.
    write: Rc<dyn Fn(&mut Values)>,
}

/// New statistics, by their positions in their module.
type Values = FxHashMap<usize, Raw>;

/// Writes the new statistics to the real modules, with one walk through each.
pub(crate) fn write_back(updates: &[Update], mut values: impl Iterator<Item = Raw>) {
    for module in updates.chunk_by(|a, b| Rc::ptr_eq(&a.write, &b.write)) {
        (module[0].write)(
            &mut module.iter().map(|update| update.position).zip(&mut values).collect(),
        );
    }
}

/// burn's `detach` on a fresh statistic is honoured here, except during calibration.
fn to_plain(value: Raw) -> Raw {
    if capture::taped(&value).is_none() {
        return value;
    }
    let (kind, flow) = match with(|trace| trace.nesting.calibrating) {
        true => (Kind::Identity, Flow::Untaped),
        false => (Kind::StopGradient, Flow::Ignored),
    };
    let output = (Spec::of(&value), Hand::Statistic);
    region::mark(kind, &[(value, flow)], &[output]).remove(0)
}

/// Follows the cells that `copy` shares with the stand-in of `real`. `leaves` are the stand-in's,
/// and the program's inputs from `first_input` on.
pub(super) fn register(real: AnyModule, copy: AnyModule, leaves: &[Leaf], first_input: usize) {
    let is_cell: Vec<_> = leaves.iter().map(|leaf| leaf.role == Role::Statistic).collect();
    let write = Rc::new(move |values: &mut Values| {
        real.clone().map(&mut |i, old| values.remove(&i).unwrap_or(old), &[]);
    });
    with(|Trace { cells, .. }| {
        for (position, leaf) in leaves.iter().enumerate().filter(|(i, _)| is_cell[*i]) {
            let alone = || Twins { cells: Vec::new(), agreed: leaf.tensor.clone() };
            let id = capture::handle(&leaf.tensor).expect("a stand-in is traced").id();
            cells.twins.entry(id).or_insert_with(alone).cells.push(cells.origins.len());
            let update = Update { input: first_input + position, position, write: write.clone() };
            cells.origins.push((leaf.tensor.clone(), update));
        }
        cells.modules.push(Rc::new(Shadow::new(copy, is_cell)));
    });
}

/// What every cell holds now.
pub(crate) fn read() -> Vec<Raw> {
    let modules = with(|trace| {
        trace.cells.used.clear();
        trace.cells.modules.clone()
    });
    let mut values = Vec::new();
    for module in modules {
        let first = values.len();
        values.extend(module.take().into_iter().map(to_plain));
        module.write(&values[first..]);
    }
    if with(|trace| trace.cells.spread(&mut values)) {
        write(&values);
    }
    values
}

/// Sets the first cells, and resets those of modules staged since. Call [`read`] first.
pub(crate) fn write(values: &[Raw]) {
    let (modules, values) = with(|Trace { cells, .. }| {
        let values = cells.completed(values);
        cells.twins.values_mut().for_each(|twins| twins.agreed = values[twins.cells[0]].clone());
        (cells.modules.clone(), values)
    });
    let mut rest = &values[..];
    for module in modules {
        module.write(rest.split_off(..module.count()).expect("there is a value for each cell"));
    }
}

impl Cells {
    /// Gives a cell's new value to its twins, and tells whether any had one. A layer's second run
    /// reads the cells first, so at most one of them has.
    fn spread(&self, values: &mut [Raw]) -> bool {
        let mut any = false;
        for Twins { cells, agreed } in self.twins.values().filter(|twins| twins.cells.len() > 1) {
            if let Some(&changed) = cells.iter().find(|&&cell| !is_same(&values[cell], agreed)) {
                cells.iter().for_each(|&cell| values[cell] = values[changed].clone());
                any = true;
            }
        }
        any
    }

    fn completed(&self, values: &[Raw]) -> Vec<Raw> {
        values
            .iter()
            .chain(self.origins[values.len()..].iter().map(|(first, _)| first))
            .cloned()
            .collect()
    }
}

fn is_same(a: &Raw, b: &Raw) -> bool {
    capture::handle(a).map(|handle| handle.id()) == capture::handle(b).map(|handle| handle.id())
}

/// The cells that a body changed.
pub(crate) struct Changes {
    pub cells: Vec<usize>,
    pub specs: Vec<Spec>,
}

impl Changes {
    /// The changes since `before` and the new values. The cells go back to `before`.
    pub fn take(before: &[Raw]) -> (Self, Vec<Raw>) {
        let (now, before) = (read(), with(|trace| trace.cells.completed(before)));
        write(&before);
        let changed = now.into_iter().enumerate().filter(|(i, value)| !is_same(value, &before[*i]));
        let (cells, values): (Vec<_>, Vec<_>) = changed.unzip();
        (Self { cells, specs: Spec::all(&values) }, values)
    }

    /// Puts a value in each of the changed cells.
    pub fn store(&self, values: Vec<Raw>) {
        if !values.is_empty() {
            let mut all = read();
            self.cells.iter().zip(values).for_each(|(&cell, value)| all[cell] = value);
            write(&all);
        }
    }
}

/// The cells as a loop or a branch hands them on: all of them, changed or not.
pub(crate) struct Carried {
    pub before: Vec<Raw>,
    changed: Vec<bool>,
}

impl Carried {
    pub fn new() -> Self {
        let before = read();
        Self { changed: vec![false; before.len()], before }
    }

    pub fn handed(&self) -> impl Iterator<Item = (Spec, Hand)> + use<> {
        region::handed(Spec::all(&self.before), Hand::Statistic)
    }

    /// Runs part of a body with `start` in the cells, and returns what they hold after it.
    pub fn through<R>(
        &mut self,
        name: &str,
        start: &[Raw],
        run: impl FnOnce() -> R,
    ) -> (R, Vec<Raw>) {
        write(start);
        let result = run();
        let (changes, values) = Changes::take(start);
        let mut end = start.to_vec();
        for (cell, value) in changes.cells.into_iter().zip(values) {
            if cell >= end.len() {
                crate::Error::Unsupported(format!(
                    "{name}: the closure updates the running statistics of a module that it brings \
                     in itself; pass that module as an argument, or call `constant` before `{name}`"
                ))
                .raise();
            }
            (end[cell], self.changed[cell]) = (value, true);
        }
        (result, end)
    }

    /// Stores the values that come out of the loop or branch.
    pub fn finish(self, after: impl Iterator<Item = Raw>) {
        let choose = |((before, changed), after)| if changed { after } else { before };
        write(
            &self.before.into_iter().zip(self.changed).zip(after).map(choose).collect::<Vec<_>>(),
        );
    }
}

/// The statistics that differ from the real modules'.
pub(super) fn updates() -> Vec<(Update, Raw)> {
    let (changes, values) = Changes::take(&[]);
    with(|trace| {
        changes.cells.iter().map(|&cell| trace.cells.origins[cell].1.clone()).zip(values).collect()
    })
}

/// Lets a batch norm run twice in one closure. Its second run would find the first one's update on
/// the autodiff capture device, and panic in `to_device`, so that moves to the plain device first.
pub(super) fn before_batch_norm(layer: u64) {
    if is_active() && !with(|trace| trace.cells.used.insert(layer)) {
        read();
        with(|trace| trace.cells.used.insert(layer));
    }
}
