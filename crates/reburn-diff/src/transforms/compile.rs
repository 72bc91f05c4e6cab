//! Functions that are recorded once and then only run.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn::backend::{DeviceId, DeviceOps, DispatchAutodiffContext, TensorMetadata};
use burn::module::ParamId;
use lru::LruCache;

use super::call::{Bindings, Prepared};
use crate::compat::raw::{self, Raw, Spec};
use crate::error::or_panic;
use crate::run::executable::{Indices, is_zeros};
use crate::tree::Tree;
use crate::tree::flat::{Flat, Methods, Rebuild, Role, Visitor};
use crate::tree::structure::Structure;
use crate::tree::ties::Tie;
use crate::{Error, Program, Settings, trace};

/// How many signatures one function remembers.
const SIGNATURES: NonZeroUsize = NonZeroUsize::new(32).unwrap();

/// Turns a function into one that is recorded once for each signature, and after that only run.
///
/// A signature is all that can be seen of the argument but its tensors' values: shapes, types,
/// device, parameter ids and ties, flags, and every other field as `Debug` prints it.
///
/// What `f` *captures* is frozen at the recording, whether a number or a
/// [`constant`](crate::constant). Pass whatever changes as an argument.
///
/// Three things cannot be frozen safely, so a function that has one is recorded on every call like
/// a plain transform: a [`callback`](crate::callback), a captured module whose running statistics
/// change, and an argument that cannot be read in full. That is one with a bare or skipped tensor,
/// a reparameterisation other than LoRA, or a field whose `Debug` text says that there is more.
///
/// On a device other than the host, a call doesn't wait to check indices into floats: one that is
/// out of range gives NaN instead of an error. Integers have no NaN, so indices into them are checked.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{compile, grad};
///
/// let slope = compile(|x: Tensor<1>| grad(|x| x.sin().sum(), &x));
/// for _ in 0..3 {
///     let x = Tensor::zeros([2], &Device::flex());
///     assert_eq!(slope.call(&x).into_data(), TensorData::from([1.0_f32, 1.0]));
/// }
/// ```
pub fn compile<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl Fn(X) -> Y + Send + Sync + 'static,
) -> Compiled<X, Y> {
    Compiled {
        f: Box::new(f),
        argument: Methods::new(),
        result: Methods::new(),
        settings: None,
        memos: Mutex::new(LruCache::new(SIGNATURES)),
    }
}

/// A function made by [`compile`]. Any number of threads can call it at once.
pub struct Compiled<X, Y> {
    f: Box<dyn Fn(X) -> Y + Send + Sync>,
    argument: Methods<X>,
    result: Methods<Y>,
    settings: Option<Settings>,
    memos: Mutex<LruCache<Signature, Arc<Memo<Y>>>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Signature {
    settings: Settings,
    structure: Structure,
    leaves: Vec<LeafSignature>,
}

#[derive(PartialEq, Eq, Hash)]
struct LeafSignature {
    spec: Spec,
    device: DeviceId,
    role: Role,
    id: Option<ParamId>,
    tie: Option<Tie>,
    derived: bool,
    is_zeros: bool,
    /// The autodiff context, and whether the tensor is tracked.
    autodiff: Option<(u8, bool)>,
}

/// One recording.
struct Memo<Y> {
    prepared: Prepared,
    /// burn's modules need not be `Sync`.
    template: Mutex<Y>,
    /// The program's inputs after the argument's leaves.
    frozen: Vec<Raw>,
    /// The leaves of the argument that are running statistics and change.
    updated: Vec<usize>,
}

impl<X, Y> Compiled<X, Y> {
    /// Uses these settings instead of those in force at each call.
    #[must_use]
    pub fn with_settings(self, settings: Settings) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Calls the function. Inside another transform, this traces it in place.
    ///
    /// # Panics
    ///
    /// Where [`try_call`](Self::try_call) returns an error.
    #[track_caller]
    pub fn call(&self, x: &X) -> Y {
        or_panic(self.try_call(x))
    }

    /// [`call`](Self::call), with a refusal as an error.
    pub fn try_call(&self, x: &X) -> Result<Y, Error> {
        if trace::is_active() {
            return trace::nested(NAME, || (self.f)(self.stage(x)));
        }
        let (mut flat, structure) = Flat::with_structure(x, self.argument);
        let signature = Signature::new(self.settings(), structure, &flat);
        let found = lock(&self.memos).get(&signature).cloned();
        let Some(memo) = found else { return self.first_call(x, &flat, signature) };

        let (result, statistics) = memo.prepared.run(
            [flat.tensors(), memo.frozen.clone()].concat(),
            Vec::new(),
            Indices::Unchecked,
        )?;
        if !statistics.is_empty() {
            for (&leaf, value) in memo.updated.iter().zip(statistics) {
                flat.0[leaf].tensor = raw::in_context(value, flat.0[leaf].tensor.autodiff);
            }
            self.argument.build(x, flat, Rebuild::WriteStatistics);
        }
        Ok(self.result.build(&lock(&memo.template), result, Rebuild::Real))
    }

    /// The program that a call with this argument runs. Nothing is run.
    ///
    /// ```
    /// # use burn::{nn::{Linear, LinearConfig}, prelude::*};
    /// let model = LinearConfig::new(2, 1).init(&Device::flex());
    /// let norm = reburn_diff::compile(|model: Linear| model.weight.val().square().sum());
    /// let program = norm.program(&model);
    /// assert!(program.to_string().contains("f32[2, 1] = input weight"));
    /// assert!(program.to_dot().starts_with("digraph"));
    /// ```
    ///
    /// # Panics
    ///
    /// Where [`try_program`](Self::try_program) returns an error.
    #[track_caller]
    pub fn program(&self, x: &X) -> Program {
        or_panic(self.try_program(x))
    }

    /// [`program`](Self::program), with a refusal as an error.
    pub fn try_program(&self, x: &X) -> Result<Program, Error> {
        if trace::is_active() {
            return Err(Error::Unsupported(
                "Compiled::program: call it outside any transform".into(),
            ));
        }
        let mut visitor = Visitor::with_paths();
        (self.argument.visit)(x, &mut visitor);
        let (prepared, ..) = self.record(x, &Flat(visitor.leaves))?;
        Ok(Program { executable: prepared.executable, names: visitor.paths.unwrap_or_default() })
    }

    fn settings(&self) -> Settings {
        self.settings.unwrap_or_else(Settings::current)
    }

    fn stage(&self, x: &X) -> X {
        self.argument.build(x, self.argument.flatten(x), trace::STAGE)
    }

    /// Also tells whether the argument has a bare tensor field.
    fn record(&self, x: &X, flat: &Flat) -> Result<(Prepared, Bindings, Y, bool), Error> {
        let mut has_bare = false;
        let (traced, template) =
            trace::record(NAME, self.settings(), &flat.tensors(), self.result, || {
                let x = self.stage(x);
                has_bare = trace::stage::met_bare_tensor();
                (self.f)(x)
            })?;
        let (prepared, bindings) = Prepared::new(NAME, self.settings(), traced)?;
        Ok((prepared, bindings, template, has_bare))
    }

    fn first_call(&self, x: &X, flat: &Flat, signature: Signature) -> Result<Y, Error> {
        let (prepared, bindings, template, has_bare) = self.record(x, flat)?;
        let updated: Vec<_> = bindings.updates.iter().map(|update| update.input).collect();
        let can_freeze = signature.structure.is_complete()
            && !has_bare
            && bindings.callbacks.is_empty()
            && updated.iter().all(|&i| i < flat.0.len());
        let frozen = bindings.inputs[flat.0.len()..].to_vec();
        let result = self.result.build(
            &template,
            prepared.run_once(bindings, Indices::Unchecked)?,
            Rebuild::Real,
        );
        if can_freeze {
            lock(&self.memos).put(
                signature,
                Arc::new(Memo { prepared, template: Mutex::new(template), frozen, updated }),
            );
        }
        Ok(result)
    }
}

impl<X, Y> std::fmt::Debug for Compiled<X, Y> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Compiled").field("settings", &self.settings).finish_non_exhaustive()
    }
}

const NAME: &str = "compile";

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Signature {
    fn new(settings: Settings, structure: Structure, flat: &Flat) -> Self {
        let leaves = flat.0.iter().map(|leaf| LeafSignature {
            spec: Spec::of(&leaf.tensor),
            device: leaf.tensor.device().id(),
            role: leaf.role,
            id: leaf.id,
            tie: leaf.tie,
            derived: leaf.derived,
            is_zeros: is_zeros(&leaf.tensor),
            autodiff: match leaf.tensor.autodiff {
                DispatchAutodiffContext::Disabled => None,
                DispatchAutodiffContext::Enabled(strategy) => {
                    Some((strategy as u8, raw::is_tracked(&leaf.tensor)))
                }
            },
        });
        Self { settings, structure, leaves: leaves.collect() }
    }
}
