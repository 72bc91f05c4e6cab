//! Tracing: running a closure on stand-in tensors to record what it does.
//!
//! Only the outermost transform opens a trace. An inner one records markers around its closure and
//! hands back stand-ins, so a tensor that an inner closure captures is simply a free variable.

mod cuts;
mod guests;
pub(crate) mod marker;
mod modes;
mod padding;
pub(crate) mod preview;
pub(crate) mod recording;
pub(crate) mod region;
pub(crate) mod stage;
pub(crate) mod statistics;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use burn::backend::capture::CaptureScope;
use burn::backend::{DispatchAutodiffContext as Context, TensorMetadata};
use burn::module::ParamId;
use burn::prelude::*;
use rustc_hash::FxHashSet;

use self::marker::{Flow, Kind, Marker};
use self::modes::{Lineage, Modes};
use self::recording::Recording;
use self::region::Nesting;
pub(crate) use self::stage::{STAGE, TEMPLATE};
use crate::compat::capture::{self, Handle, Loan};
use crate::compat::module::AnyModule;
use crate::compat::panics;
use crate::compat::raw::{self, Raw, Spec};
use crate::compat::tape::{Pass, Witness};
use crate::error::CATCHER;
use crate::tree::flat::{Flat, Methods};
use crate::tree::ties;
use crate::{Error, Settings, Statistics, Tape};

/// The function behind a `callback`, on real tensors.
pub(crate) type Callback = Box<dyn Fn(Vec<Raw>) -> Result<Vec<Raw>, Error>>;

/// The state of the trace whose closure this thread is running.
struct Trace {
    /// The outermost transform, for messages.
    name: &'static str,
    real: Device,
    capture: Device,
    /// Taken when the trace ends.
    scope: Option<CaptureScope>,
    anchor: Handle,
    /// Enabled if any real input is on an autodiff device, which is what makes layers train.
    context: Context,
    /// Becomes `Off` when `Auto` meets a derivative with respect to a module.
    tape_mode: Tape,
    any_tracked: bool,
    witness: Option<Witness>,
    nesting: Nesting,
    bodies: usize,
    markers: Vec<Marker>,
    inputs: Vec<Raw>,
    /// How many of the first inputs are the outermost transform's arguments.
    arguments: usize,
    callbacks: Vec<Callback>,
    cells: statistics::Cells,
    /// The flags that are off only because the real module is not on an autodiff device.
    masked: FxHashSet<ParamId>,
    modes: Modes,
    /// The staged parameters that are computed from others.
    derived: FxHashSet<ParamId>,
    /// Real modules with bare tensor fields, by their parameters' ids.
    origins: Vec<(Vec<ParamId>, AnyModule)>,
}

thread_local! {
    static TRACE: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

/// Makes this the thread's trace, and returns the one before.
fn install(trace: Option<Trace>) -> Option<Trace> {
    CATCHER.set(trace.as_ref().map(|trace| trace.name));
    TRACE.replace(trace)
}

/// Whether a closure is being traced on this thread.
pub(crate) fn is_active() -> bool {
    TRACE.with_borrow(Option::is_some)
}

/// `change` must not run a user's code, or anything else that comes back here.
fn with<R>(change: impl FnOnce(&mut Trace) -> R) -> R {
    TRACE.with_borrow_mut(|trace| change(trace.as_mut().expect("a trace is open")))
}

impl Trace {
    /// Whether anything made now could have a derivative taken through it.
    fn differentiating(&self) -> bool {
        self.nesting.derivatives > 0 || self.might_go_on_tape()
    }

    /// A loop counts, since a tracked constant that enters later in its body reaches this point in
    /// the next step.
    fn might_go_on_tape(&self) -> bool {
        let might_track =
            self.any_tracked || (self.nesting.loops > 0 && self.context != Context::Disabled);
        self.tape_mode != Tape::Off && might_track
    }

    fn witness(&mut self) -> &mut Witness {
        self.witness.get_or_insert_with(|| Witness::new(&self.anchor))
    }

    /// Records a marker. A `Tracked` input is taken as burn's tape really has it.
    fn mark(
        &mut self,
        kind: Kind,
        inputs: &[(Raw, Flow)],
        outputs: &[Spec],
    ) -> Result<Vec<Handle>, Error> {
        let handles = inputs.iter().map(|(input, _)| capture::handle(input).cloned());
        let handles: Vec<_> =
            handles.collect::<Option<_>>().ok_or_else(|| Error::outside_tensor(self.name))?;
        if handles
            .iter()
            .any(|handle| handle.id() < self.anchor.id() || handle.device() != self.anchor.device())
        {
            return Err(Error::escaped(self.name));
        }
        let flow = |(input, flow): &(Raw, Flow)| match (flow, capture::taped(input)) {
            (Flow::Tracked, _) if !self.differentiating() => Flow::Ignored,
            (Flow::Tracked, Some(taped)) if taped.is_tracked() => {
                self.witness().sink(taped);
                Flow::Tracked
            }
            (Flow::Tracked, _) => Flow::Stopped,
            (flow, _) => *flow,
        };
        let flows = inputs.iter().map(flow).collect();
        self.markers.push(Marker { kind, flows });
        Ok(capture::mark(&self.anchor, &handles, outputs))
    }

    /// A marker's output as the closure sees it.
    fn mint(&mut self, handle: Handle, tracked: bool, autodiff: bool) -> Raw {
        if !tracked && !autodiff {
            return capture::plain(handle);
        }
        // Even untracked operations on the autodiff device need a backward pass to free them.
        let witness = self.witness();
        if tracked && handle.dtype().is_float() {
            capture::from_taped(witness.source(handle))
        } else {
            capture::lifted(handle)
        }
    }

    fn input(&mut self, real: Raw) -> Result<Raw, Error> {
        let (name, device) = (self.name, raw::device(&real));
        if device != self.real {
            return Err(Error::Device(format!(
                "{name}: tensors are on both {:?} and {device:?}; move them to one with `to_device`",
                self.real
            )));
        }
        if crate::compat::convert::dtype(real.dtype()).is_none() {
            return Err(Error::Unsupported(format!(
                "{name}: quantised tensors cannot be traced; call `dequantize` first"
            )));
        }
        let tracked = self.tape_mode != Tape::Off && raw::is_tracked(&real);
        if tracked && self.nesting.loops > 0 && !self.differentiating() {
            return Err(Error::Unsupported(format!(
                "{name}: a tensor on burn's tape enters in the middle of a loop whose arguments are \
                 not on an autodiff device; put them there, or use `Tape::Off`"
            )));
        }
        self.any_tracked |= tracked;
        self.context = merged(name, self.context, &real)?;
        let handle = self.mark(Kind::Input, &[], &[Spec::of(&real)])?.remove(0);
        let traced = self.mint(handle, tracked, raw::is_autodiff(&real));
        let origin = if raw::is_autodiff(&real) { Lineage::AUTODIFF } else { Lineage::PLAIN };
        self.modes.inputs.push(origin);
        self.inputs.push(real);
        Ok(traced)
    }
}

/// The context of a call that has this tensor too.
fn merged(name: &str, context: Context, tensor: &Raw) -> Result<Context, Error> {
    match (context, tensor.autodiff) {
        (Context::Enabled(one), Context::Enabled(other)) if one != other => {
            Err(Error::Device(format!(
                "{name}: tensors have both {one:?} and {other:?} gradient checkpointing; make them all on one \
             autodiff device"
            )))
        }
        (_, own) => Ok(context.merge(own)),
    }
}

/// The stand-in for a real tensor, which becomes an input of the program. A traced one is its own.
fn input(tensor: Raw) -> Raw {
    if capture::is_traced(&tensor) {
        return tensor;
    }
    with(|trace| trace.input(tensor)).unwrap_or_else(|error| error.raise())
}

/// Inputs of the program that get their values later, and their places among its inputs.
pub(crate) fn placeholders(specs: &[Spec]) -> (std::ops::Range<usize>, Vec<Raw>) {
    let (first, device) = with(|trace| (trace.inputs.len(), trace.real.clone()));
    let zeros = |spec: &Spec| TensorData::full_dtype(spec.shape.clone(), 0, spec.dtype);
    let inputs = specs.iter().map(|spec| input(raw::from_data(zeros(spec), &device)));
    (first..first + specs.len(), inputs.collect())
}

/// Notes a derivative with respect to a module, which is meant for an optimizer and not the tape.
pub(crate) fn differentiates_module() {
    with(|trace| {
        if trace.nesting.derivatives == 0 && trace.tape_mode == Tape::Auto {
            trace.tape_mode = Tape::Off;
        }
    });
}

/// The autodiff context of the real inputs so far.
pub(crate) fn context() -> Context {
    with(|trace| trace.context)
}

/// Keeps a host function for this call, and returns its slot.
pub(crate) fn bind(callback: Callback) -> usize {
    with(|trace| {
        trace.callbacks.push(callback);
        trace.callbacks.len() - 1
    })
}

/// Runs an inner transform. If it fails, the trace goes on as if it had not been called.
pub(crate) fn nested<Y>(name: &str, body: impl FnOnce() -> Y) -> Result<Y, Error> {
    let (nesting, before) = (with(|trace| trace.nesting), statistics::read());
    catch_unwind(AssertUnwindSafe(body)).map_err(|payload| {
        region::unwind_to(nesting);
        statistics::read();
        statistics::write(&before);
        panics::explain(name, payload)
    })
}

/// A finished trace.
pub(crate) struct Traced {
    pub recording: Recording,
    pub device: Device,
    pub context: Context,
    /// Whether the results go on burn's tape.
    pub on_tape: bool,
    /// Whether the call differentiates with respect to a module, and is off the tape for that.
    pub for_optimizer: bool,
    /// The real tensors behind the program's inputs, those made from literals last.
    pub inputs: Vec<Raw>,
    /// The result's leaves, as blanks. They are the program's first outputs.
    pub result: Flat,
    /// The running statistics that changed. They are the program's other outputs.
    pub updates: Vec<statistics::Update>,
    pub callbacks: Vec<Callback>,
}

/// Traces `body` for the device of `arguments`, and returns its result as a template.
pub(crate) fn record<Y>(
    name: &'static str,
    settings: Settings,
    arguments: &[Raw],
    methods: Methods<Y>,
    body: impl FnOnce() -> Y,
) -> Result<(Traced, Y), Error> {
    let (mut body, mut template) = (Some(body), None);
    let traced = record_erased(name, settings, arguments, &mut || {
        let result = body.take().expect("a closure is traced once")();
        statistics::read();
        // A real tensor in the result passes through the program like any other.
        let result = methods.build(&result, methods.flatten(&result), STAGE);
        let flat = methods.flatten(&result);
        template = Some(methods.build(&result, flat.clone(), TEMPLATE));
        flat
    })?;
    Ok((traced, template.expect("a trace that succeeds has a result")))
}

fn record_erased(
    name: &'static str,
    settings: Settings,
    arguments: &[Raw],
    body: &mut dyn FnMut() -> Flat,
) -> Result<Traced, Error> {
    if arguments.iter().any(capture::is_traced) {
        return Err(Error::escaped(name));
    }
    let real =
        arguments.first().map(|first| raw::device(first).without_autodiff()).ok_or_else(|| {
            Error::Mismatch(format!(
                "{name}: the arguments hold no tensor, so there is no device to run on; pass one"
            ))
        })?;
    let context =
        arguments.iter().try_fold(Context::Disabled, |context, raw| merged(name, context, raw))?;

    panics::watch();
    let loan = Loan::like(&real);
    let mut closed = None;
    let captured = loan.device.capture_scope(|scope| {
        install(Some(Trace {
            name,
            real,
            capture: loan.device.clone(),
            scope: Some(scope),
            anchor: capture::anchor(&loan.device),
            context,
            tape_mode: settings.tape,
            any_tracked: false,
            witness: None,
            nesting: Nesting::default(),
            bodies: 0,
            markers: Vec::new(),
            inputs: Vec::new(),
            arguments: arguments.len(),
            callbacks: Vec::new(),
            cells: statistics::Cells::default(),
            masked: FxHashSet::default(),
            modes: Modes::default(),
            derived: FxHashSet::default(),
            origins: Vec::new(),
        }));
        let watch = guests::Watch::start();
        let outcome = catch_unwind(AssertUnwindSafe(|| mark_outputs(body(), settings.statistics)));
        let mut trace = install(None).expect("a trace is open");
        drop(watch);
        ties::forget_since(trace.anchor.id());
        trace.cells = statistics::Cells::default();
        let pass = trace.witness.take().map_or_else(|| Some(Pass::default()), Witness::finish);
        let scope = trace.scope.take().expect("an open trace has its scope");
        closed = Some((trace, outcome, pass));
        scope.complete([], [])
    });

    let (trace, outcome, pass) = closed.expect("a lent capture device opens a scope");
    let (result, updates) = outcome.map_err(|payload| panics::explain(name, payload))?;
    // The scope objects only to a tensor that it never saw made.
    let captured = captured.map_err(|_| Error::escaped(name))?;
    let (recording, literals) = Recording::new(name, captured, trace.markers, pass, &trace.modes)?;
    let mut inputs = trace.inputs;
    inputs.extend(literals.into_iter().map(|data| raw::from_data(data, &trace.real)));
    Ok(Traced {
        recording,
        device: trace.real,
        context: trace.context,
        on_tape: trace.tape_mode != Tape::Off && trace.any_tracked,
        for_optimizer: trace.tape_mode != settings.tape,
        inputs,
        result,
        updates,
        callbacks: trace.callbacks,
    })
}

fn mark_outputs(mut result: Flat, mode: Statistics) -> (Flat, Vec<statistics::Update>) {
    let (updates, values): (Vec<_>, Vec<_>) = match mode {
        Statistics::Update => statistics::updates().into_iter().unzip(),
        Statistics::Discard => Default::default(),
    };
    let outputs: Vec<_> =
        region::tracked(result.tensors()).chain(region::ignored(values)).collect();
    region::mark(Kind::Output, &outputs, &[]);
    result.0.iter_mut().for_each(|leaf| leaf.tensor = capture::blank(leaf.tensor.dtype()));
    (result, updates)
}
