//! burn's capture device, and the ways round what its public methods refuse to do there.
//!
//! `Tensor::autodiff`, `inner` and `backward` panic on this device, but the dispatch enum allows
//! all three. burn doesn't promise that path, so all use of it stays in this file.

use std::sync::{LazyLock, Mutex, PoisonError};

use burn::backend::tensor::FloatTensor;
use burn::backend::{
    Autodiff, AutodiffBackend, BackendTensor, Capture, DispatchAutodiffContext as Context,
    DispatchTensorKind as Kind, TensorMetadata,
};
use burn::prelude::*;
use burn::tensor::{BoolDType, DType, DeviceConfig, FloatDType, IntDType};
use burn_ir::{BaseOperationIr, CreationOpIr, CustomOpIr, OperationIr, TensorId, TensorIr};
use burn_router::RouterClient;

use crate::compat::raw::{Raw, Spec};

/// The backend that records operations and keeps burn's tape of them.
pub(crate) type Taped = Autodiff<Capture>;

/// A recorded tensor of any kind, with no tape.
pub(crate) type Handle = FloatTensor<Capture>;

/// The name of the custom operations that are ours.
pub(crate) const MARKER: &str = "reburn";

pub(crate) fn is_traced(raw: &Raw) -> bool {
    match &raw.kind {
        Kind::Autodiff(kind) => matches!(**kind, Kind::Capture(_)),
        kind => matches!(kind, Kind::Capture(_)),
    }
}

/// A traced float tensor as burn's tape sees it, if it is on the autodiff device.
pub(crate) fn taped(raw: &Raw) -> Option<&FloatTensor<Taped>> {
    let Kind::Autodiff(kind) = &raw.kind else { return None };
    if let Kind::Capture(BackendTensor::Autodiff(taped)) = &**kind { Some(taped) } else { None }
}

/// The recorded tensor behind a traced one.
pub(crate) fn handle(raw: &Raw) -> Option<&Handle> {
    use BackendTensor::{Bool, Float, Int, Quantized};
    match &raw.kind {
        Kind::Capture(Float(handle) | Int(handle) | Bool(handle) | Quantized(handle)) => {
            Some(handle)
        }
        _ => taped(raw).map(|taped| taped.primitive()),
    }
}

/// A recorded tensor on the plain capture device.
pub(crate) fn plain(handle: Handle) -> Raw {
    let tensor = match handle.dtype() {
        dtype if dtype.is_bool() => BackendTensor::Bool(handle),
        dtype if dtype.is_int() || dtype.is_uint() => BackendTensor::Int(handle),
        _ => BackendTensor::Float(handle),
    };
    Raw { kind: Kind::Capture(tensor), autodiff: Context::Disabled }
}

/// A recorded tensor on the autodiff capture device, untracked.
pub(crate) fn lifted(handle: Handle) -> Raw {
    if handle.dtype().is_float() {
        from_taped(Taped::from_inner(handle))
    } else {
        Raw { autodiff: Context::Enabled(Default::default()), ..plain(handle) }
    }
}

pub(crate) fn from_taped(taped: FloatTensor<Taped>) -> Raw {
    let kind = Kind::Autodiff(Box::new(Kind::Capture(BackendTensor::Autodiff(taped))));
    Raw { kind, autodiff: Context::Enabled(Default::default()) }
}

/// Records one operation of our own in the scope that `anchor` belongs to.
pub(crate) fn mark(anchor: &Handle, inputs: &[Handle], outputs: &[Spec]) -> Vec<Handle> {
    let client = &anchor.client;
    let inputs: Vec<_> = inputs.iter().map(|input| input.clone().into_ir()).collect();
    let fresh = |spec: &Spec| {
        TensorIr::uninit(client.create_empty_handle(), spec.shape.clone(), spec.dtype)
    };
    let outputs: Vec<_> = outputs.iter().map(fresh).collect();
    client.register(OperationIr::Custom(CustomOpIr::new(MARKER, &inputs, &outputs)))
}

/// A new tensor like this one, which depends on nothing.
pub(crate) fn token(like: &Handle) -> Handle {
    let out = TensorIr::uninit(like.client.create_empty_handle(), like.shape(), like.dtype());
    let empty = OperationIr::BaseFloat(BaseOperationIr::Empty(CreationOpIr { out }));
    like.client.register(empty).remove(0)
}

/// Whether this is the operation that made the [`token`] with this id.
pub(crate) fn is_token(operation: &OperationIr, id: TensorId) -> bool {
    matches!(operation, OperationIr::BaseFloat(BaseOperationIr::Empty(empty)) if empty.out.id == id)
}

/// A float tensor of any rank in the open scope of `device`.
pub(crate) fn empty(device: &Device, shape: Shape, dtype: DType) -> Raw {
    use burn::backend::{Dispatch, ops::FloatTensorOps};
    Dispatch::float_empty(shape, device.as_dispatch(), dtype.into())
}

/// A tensor in the open scope of `device`, through which that scope can be reached.
pub(crate) fn anchor(device: &Device) -> Handle {
    let tensor = Tensor::<1>::empty([1], device).into_dispatch();
    handle(&tensor).expect("a capture device makes recorded tensors").clone()
}

/// A tensor of a scope that recorded nothing else and has closed.
static BLANK: LazyLock<Handle> = LazyLock::new(|| {
    let (device, mut blank) = (Device::capture(), None);
    let closed = device.capture_scope(|scope| {
        blank = Some(anchor(&device));
        scope.complete([], [])
    });
    closed.ok().and(blank).expect("a new capture device opens a scope")
});

/// A stand-in that holds no memory and belongs to no trace.
pub(crate) fn blank(dtype: DType) -> Raw {
    plain(Handle::new(BLANK.id(), BLANK.shape(), dtype, BLANK.client.clone()))
}

/// A stand-in that requires a gradient, so that requiring one again adds nothing to the tape.
pub(crate) fn tape_leaf() -> Raw {
    static LEAF: LazyLock<Raw> =
        LazyLock::new(|| from_taped(Taped::from_inner(BLANK.clone()).require_grad()));
    LEAF.clone()
}

pub(crate) fn is_blank(raw: &Raw) -> bool {
    handle(raw).is_some_and(|handle| handle.id() == BLANK.id())
}

type Defaults = (FloatDType, IntDType, BoolDType);

/// burn has 65,536 capture devices for the life of a process, so they are lent, not made.
static IDLE: Mutex<Vec<(Defaults, Device)>> = Mutex::new(Vec::new());

/// A capture device with the default types of a real one, for one trace.
pub(crate) struct Loan {
    pub device: Device,
    defaults: Defaults,
}

impl Loan {
    pub fn like(real: &Device) -> Self {
        let settings = real.settings();
        let defaults = (settings.float_dtype, settings.int_dtype, settings.bool_dtype);
        let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(position) = idle.iter().position(|(own, _)| *own == defaults) {
            return Self { device: idle.swap_remove(position).1, defaults };
        }
        drop(idle);

        let device = Device::capture();
        let config = DeviceConfig::default()
            .float_dtype(defaults.0)
            .int_dtype(defaults.1)
            .bool_dtype(defaults.2);
        let configured = device.capture_scope(|scope| {
            device.clone().configure(config).expect("a new capture device takes any default types");
            scope.complete([], [])
        });
        configured.expect("a new capture device opens a scope");
        Self { device, defaults }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        IDLE.lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push((self.defaults, self.device.clone()));
    }
}
