//! One test for each assumption, on burn alone. When a new burn fails one, mend the files that it calls.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use burn::backend::TensorMetadata;
use burn::module::{Lora, Param};
use burn::nn::{BatchNormConfig, DropoutConfig, GaussianNoiseConfig, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::{gelu, log_sigmoid, relu, sigmoid};
use burn::tensor::module::batch_norm_train;
use burn_ir::{OperationIr, TensorId};
use reburn_test_support::{flex, ndarray, values, wgpu};

use super::capture::{self, Loan};
use super::cells::Shadow;
use super::layers::{self, Layer};
use super::module::AnyModule;
use super::tape::{Paths, Witness};
use super::walk::{self, Field};
use super::{backends, edges, hook, panics, peek, printing, raw};
use crate::Error;

type Matrix = Tensor<2>;

/// What a function of two tracked matrices left behind.
struct Watched {
    forward: Vec<OperationIr>,
    backward: Vec<OperationIr>,
    paths: Paths,
}

fn watch(f: impl FnOnce(Matrix, Matrix) -> Matrix) -> Watched {
    let (loan, mut pass, mut end) = (Loan::like(&flex()), None, TensorId::new(0));
    let captured = loan.device.capture_scope(|scope| {
        let mut witness = Witness::new(&capture::anchor(&loan.device));
        let [a, b] = [0; 2].map(|_| {
            let plain = Matrix::empty([2, 2], &loan.device).into_dispatch();
            let source = witness.source(capture::handle(&plain).unwrap().clone());
            Matrix::from_dispatch(capture::from_taped(source))
        });
        let result = f(a, b).into_dispatch();
        capture::taped(&result)
            .filter(|it| it.is_tracked())
            .into_iter()
            .for_each(|it| witness.sink(it));
        end = capture::anchor(&loan.device).id();
        pass = witness.finish();
        scope.complete([], [])
    });
    let mut forward = captured.unwrap().graph.operations;
    forward.retain(|operation| !matches!(operation, OperationIr::Init(_)));
    let last = forward.iter().position(|operation| capture::is_token(operation, end)).unwrap();
    let backward = forward.split_off(last + 1);
    // The anchor and the two matrices come first.
    let forward = forward[3..last].to_vec();
    Watched { paths: pass.unwrap().paths(&backward), forward, backward }
}

impl Watched {
    /// For each edge of the result, the positions among its operation's inputs that it could be.
    fn positions(&self) -> Vec<Vec<usize>> {
        let tensors = self.forward.iter().flat_map(OperationIr::nodes);
        let numbers = tensors.map(|tensor| (tensor.id, tensor.id)).collect();
        let operation = self.forward.last().unwrap();
        let floats = operation.inputs().enumerate().filter(|(_, input)| input.dtype.is_float());
        let floats: Vec<_> = floats.map(|(position, _)| position).collect();
        let edges = self.paths.sinks[0].iter().flat_map(|&node| &self.paths.nodes[node].edges);
        edges
            .map(|edge| {
                let sent = &self.backward[edge.operations.clone()];
                let fits =
                    |&position: &usize| edges::could_send(operation, position, sent, &numbers);
                floats.iter().copied().filter(fits).collect()
            })
            .collect()
    }
}

/// Gives a real module stand-ins on the device of `like`.
fn staged<M: Module>(module: M, like: &Matrix) -> M {
    let device = like.device().without_autodiff();
    walk::map(module, &mut |_, old| capture::empty(&device, old.shape(), old.dtype()), &[])
}

#[test]
fn backends_are_known_by_their_ids() {
    let kinds = |device: &Device| (backends::is_host(device), backends::is_cubecl(device));
    assert_eq!([flex(), ndarray(), flex().autodiff()].each_ref().map(kinds), [(true, false); 3]);
    assert_eq!(kinds(&Loan::like(&flex()).device), (false, false));
    assert!(wgpu().is_none_or(|device| kinds(&device) == (false, true)));
}

#[test]
fn raw_tensors_pass_through_a_type_of_another_rank() {
    let cube = Tensor::<3>::ones([2, 3, 4], &flex().autodiff()).into_dispatch();
    let turned = raw::transposed(&raw::plain(raw::float(&cube).neg().into_dispatch()));
    assert_eq!(values(&Tensor::<3>::from_dispatch(turned.clone())), [-1.0; 24]);
    assert_eq!(turned.shape()[..], [2, 4, 3]);
}

#[test]
fn capture_does_not_record_detach_but_the_tape_shows_it() {
    let [whole, cut] = [watch(|a, b| a * b), watch(|a, b| a * b.detach())];
    assert_eq!([whole.forward.len(), cut.forward.len()], [1, 1]);
    assert_eq!([whole.positions(), cut.positions()], [vec![vec![0], vec![1]], vec![vec![0]]]);
}

#[test]
fn tape_edges_come_in_the_order_of_the_inputs_and_tell_them_apart() {
    let sides: [fn(Matrix) -> Matrix; 5] = [
        |a| a.clone() - a,
        |a| a.clone() / a,
        |a| a.clone().matmul(a),
        |a| Tensor::cat(vec![a.clone(), a], 1),
        |a| a.clone().slice_assign([0..2, 0..2], a),
    ];
    for f in sides {
        assert_eq!(watch(|a, _| f(a)).positions(), [[0], [1]]);
    }
    let chosen = watch(|a, b| a.clone().mask_where(b.greater_elem(0.0), a));
    assert_eq!(chosen.positions(), [[0], [2]]);
    assert_eq!(watch(|a, b| a - b.slice([0..1])).positions(), [[0], [1]]);
}

#[test]
fn edges_never_rule_out_the_operation_that_made_them() {
    let functions: &[fn(Matrix) -> Matrix] = &[
        Tensor::neg,
        Tensor::abs,
        Tensor::sign,
        Tensor::exp,
        Tensor::log,
        Tensor::log1p,
        Tensor::sqrt,
        Tensor::recip,
        Tensor::sin,
        Tensor::cos,
        Tensor::tan,
        Tensor::sinh,
        Tensor::cosh,
        Tensor::tanh,
        Tensor::asin,
        Tensor::acos,
        Tensor::atan,
        Tensor::asinh,
        Tensor::acosh,
        Tensor::atanh,
        Tensor::erf,
        Tensor::transpose,
        relu,
        gelu,
        sigmoid,
        log_sigmoid,
        |a| a + 2.0,
        |a| a - 2.0,
        |a| a * 0.3,
        |a| a / 0.3,
        |a| a.remainder_scalar(0.3),
        |a| a.powf_scalar(1.5),
        |a| a.powi_scalar(3),
        |a| a.sum_dim(0),
        |a| a.mean_dim(0),
        |a| a.cumsum(0),
        |a| a.max_dim(0),
        |a| a.min_dim(0),
        |a| a.sort(0),
        |a| a.flip([1]),
        |a| a.permute([1, 0]),
        |a| a.reshape([1, 4]),
        |a| a.slice([1..2]),
        |a| a.slice([1..2]).expand([3, 2]),
        |a| a.clone().mask_fill(a.greater_elem(0.0), 1.0),
        |a| a.clone().gather(0, a.argsort(0)),
    ];
    for (i, f) in functions.iter().enumerate() {
        assert_eq!(watch(|a, _| f(a)).positions(), [[0]], "function {i}");
    }
}

#[test]
fn edges_are_missing_only_where_they_are_known_to_be() {
    for f in [Tensor::round, Tensor::floor, Tensor::ceil, Tensor::trunc] {
        let rounded = watch(|a, _| f(a));
        assert!(edges::sends_only_zeros(&rounded.forward[0]) && rounded.positions().is_empty());
    }
    let shows = |f: fn(Matrix, Matrix) -> Matrix| edges::shows_detach(&watch(f).forward[0]);
    assert_eq!([shows(|a, _| a.max_dim(0)), shows(|a, _| a.detach().max_dim(0))], [false, true]);

    let norm = watch(|a, b| {
        let row = b.slice([0..1]).reshape([2]);
        batch_norm_train(a, row.clone(), row, 1e-5).output
    });
    assert_eq!(edges::covered_inputs(norm.forward.last().unwrap()), [3, 4]);
    assert_eq!(norm.positions().len(), 3);
}

#[test]
fn panics_are_known_by_their_wording() {
    let mut escaped = None;
    watch(|a, _| escaped.insert(a).clone());
    let real = Matrix::ones([2, 2], &flex());
    let meaning = |f: &dyn Fn(Matrix)| {
        let mut meaning = None;
        watch(|a, b| {
            let payload = catch_unwind(AssertUnwindSafe(|| f(a))).unwrap_err();
            meaning = Some(panics::explain("canary", payload));
            b
        });
        meaning.unwrap()
    };
    assert!(matches!(meaning(&|a| drop(a.into_data())), Error::ReadsValue(_)));
    assert!(matches!(meaning(&|a| drop(a * real.clone())), Error::OutsideTensor(_)));
    assert!(matches!(
        meaning(&|a| drop(Tensor::cat(vec![a, real.clone()], 0))),
        Error::OutsideTensor(_)
    ));
    assert!(matches!(meaning(&|_| drop(escaped.clone().unwrap().exp())), Error::Escaped(_)));
    assert!(matches!(meaning(&|a| drop(a.to_device(&flex()))), Error::Unsupported(_)));
    assert!(matches!(meaning(&|a| drop(a.inner())), Error::Unsupported(_)));
    assert!(matches!(meaning(&|a| drop(a.require_grad())), Error::Detach(_)));
    assert!(matches!(meaning(&|a| drop(a.clone() + a.reshape([1, 4]))), Error::Mismatch(_)));
}

#[test]
fn printing_shows_settings_and_hides_values() {
    let read = |value: &dyn std::fmt::Debug| {
        let mut text = String::new();
        (printing::settings(value, &mut text), text)
    };
    let config = BatchNormConfig::new(2).with_momentum(0.25);
    let (count, text) = read(&config.init(&flex()));
    assert!(count == Some(5) && text.contains("momentum: 0.25"), "{count:?} in {text}");
    assert_eq!(read(&config.init(&flex().autodiff())).1, text);
    assert_eq!(read(&Matrix::ones([1, 1], &flex())).0, None);
    assert_eq!(read(&TensorData::from([1.0; 99])).0, None);

    let [a, b] =
        [0; 2].map(|_| Matrix::ones([1, 1], &flex().autodiff()).require_grad().into_dispatch());
    let [a, clone, b] = [&a, &a.clone(), &b].map(printing::tape_node);
    assert!(a == clone && a != b);

    let lora = LinearConfig::new(2, 2).init(&flex()).apply_lora(Lora::new(2, 3.0));
    assert_eq!(read(&lora).0, Some(2));
    assert_eq!(printing::lora_scales(AnyModule::new(lora), &[0]), [1.5]);
}

#[test]
fn walks_show_what_is_frozen_shared_or_a_running_statistic() {
    assert!(walk::is_tensor::<Matrix>() && !walk::is_tensor::<Param<Matrix>>());
    let mut norm = BatchNormConfig::new(1).init(&flex());
    norm.beta = norm.beta.set_require_grad(false);
    let (mut kept, mut seen) = (Vec::new(), Vec::new());
    walk::visit(&(norm.clone(), norm), &mut |field| {
        if let Field::Tensor(param) = field {
            kept.push(param.boxed());
            seen.push((param.is_trainable(), param.address()));
        }
    });
    let facts = |i: usize| (seen[i].0, seen[i].1 == seen[i + 4].1);
    assert_eq!([0, 1, 2].map(facts), [(true, true), (false, true), (false, false)]);
}

#[test]
fn hooks_are_called_and_cells_give_up_their_updates() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    watch(|a, _| {
        let norm = AnyModule::new(staged(BatchNormConfig::new(2).init(&flex()), &a));
        let shadow = Shadow::new(norm.clone(), vec![false, false, true, true]);
        let ids = || {
            let held = shadow.take();
            let handles: Vec<_> =
                held.iter().map(|it| capture::handle(it).unwrap().clone()).collect();
            shadow.write(&handles.iter().cloned().map(capture::plain).collect::<Vec<_>>());
            handles.iter().map(|handle| handle.id()).collect::<Vec<_>>()
        };
        let before = ids();
        assert_eq!(ids(), before);
        let hooked = hook::attach(norm, |_| _ = CALLS.fetch_add(1, Ordering::Relaxed));
        let y = hooked.into_typed::<burn::nn::BatchNorm>().unwrap().forward(a);
        assert_eq!(CALLS.load(Ordering::Relaxed), 1);
        assert!(ids().iter().zip(before).all(|(new, old)| *new != old));
        y
    });
}

#[test]
fn layers_are_known_by_their_names_and_by_what_they_record() {
    let (norm, dropout) = (BatchNormConfig::new(2).init(&flex()), DropoutConfig::new(0.25).init());
    let noise = GaussianNoiseConfig::new(1.0).init();
    let on = layers::switched_on(&AnyModule::new((norm.clone(), dropout.clone(), noise.clone())));
    assert_eq!(
        on,
        [Layer::BatchNorm, Layer::Dropout { kept: 0.75 }, Layer::Other("GaussianNoise".into())]
    );

    let mut normed = watch(|a, _| staged(norm, &a).forward(a)).forward;
    assert!((0..normed.len()).any(|at| layers::measuring_batch_norm(&normed[..at]).is_some()));
    assert!((0..normed.len()).any(|at| layers::undo_batch_norm(&mut normed[at..], |_| true)));
    assert!(layers::undo_dropout(&on, &mut watch(|a, _| dropout.forward(a)).forward, |_| true));
    assert!(layers::adds_noise(&watch(|a, _| noise.forward(a)).forward, |_| true));
}

#[test]
fn an_open_scope_prints_its_operations_and_lends_its_literals() {
    let (loan, mut seen) = (Loan::like(&flex()), None);
    let captured = loan.device.capture_scope(|scope| {
        let x = Matrix::from_floats([[1.0, 2.0], [3.0, 4.0]], &loan.device);
        let literal = capture::handle(&x.clone().into_dispatch()).unwrap().clone();
        let noise = x.random_like(burn::tensor::Distribution::Normal(-0.5, 1e-7));
        let y = (x.slice(s![..;-1, 0..]) * noise).clamp(f64::NEG_INFINITY, 0.1).argmax(1) - 3;
        capture::mark(&literal, &[], &[raw::Spec::of(&y.equal_elem(1).into_dispatch())]);
        let data = peek::literal(&literal, &literal.clone().into_ir()).unwrap();
        assert_eq!(data, TensorData::from([[1.0_f32, 2.0], [3.0, 4.0]]));
        seen = peek::operations(&scope);
        scope.complete([], [])
    });
    assert_eq!(seen, Some(captured.unwrap().graph.operations));
}
