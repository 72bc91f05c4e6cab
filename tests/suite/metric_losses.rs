//! Differentiable metrics under reburn's transforms.

use burn::prelude::*;
use reburn::diff::{constant, grad, hessian, hvp, value_and_grad};
use reburn::metrics::ErrorKind;
use reburn::metrics::prelude::*;
use reburn_test_support::{assert_close, cpu_backends, f64_tensor, flex, values};

const SHAPE: [usize; 2] = [4, 3];

#[derive(Clone)]
struct Data {
    targets: Tensor<2>,
    /// `[4]`, of which the last is padding.
    classes: Tensor<1, Int>,
    /// `[4, 3]`, with some padding.
    hits: Tensor<2, Int>,
    weights: Tensor<1>,
}

type Loss = Box<dyn Fn(Tensor<2>, Data) -> Tensor<1>>;

/// Values between 0.1 and 0.9 that lie on no kink and no tie.
fn wave(rate: f64, device: &Device) -> Tensor<2> {
    let values: Vec<f64> = (1..=12).map(|at| 0.5 + 0.4 * (rate * f64::from(at)).sin()).collect();
    f64_tensor(TensorData::new(values, SHAPE), device)
}

/// Every differentiable metric, by each of its paths.
fn losses() -> Vec<(&'static str, Loss)> {
    use Predictions::{Logits, Probabilities};

    let classes = |predictions| Task::multiclass(3, predictions).with_ignore_index(-1);
    let labels = |predictions| Task::multilabel(3, predictions).with_ignore_index(-1);
    let image = |table: Tensor<2>| table.reshape([1, 1, 4, 3]);
    let mut all: Vec<(&str, Loss)> = Vec::new();
    macro_rules! add {
        (|$x:ident, $data:ident| $input:expr => $($definition:expr),+) => {$(
            let definition = $definition;
            all.push((stringify!($definition), Box::new(move |$x, $data| definition.on_graph($input))));
        )+};
    }
    add!(|x, data| (x.square(), data.weights) =>
        Mean::new(), Sum::new(), Min::new(), Max::new(), Variance::new());
    add!(|x, data| (x, data.targets) =>
        Mse::new(), Rmse::new(), Mae::new(), Msle::new(), Mape::new(), Smape::new(), LogCosh::new());
    add!(|x, data| (x, data.targets, data.weights) =>
        Mse::new().with_nan(NanPolicy::Skip),
        R2::new().with_outputs(3).variance_weighted(),
        ExplainedVariance::new().with_outputs(3),
        Pearson::new().with_outputs(3),
        Concordance::new().with_outputs(3),
        R2::new().with_outputs(3).adjusted(1),
        Wmape::new(),
        Nrmse::new().with_scale(TargetScale::Range),
        RelativeSquaredError::new().with_outputs(3).root(),
        Minkowski::new(2.5),
        TweedieDeviance::new(1.0),
        TweedieDeviance::new(1.5),
        JensenShannon::new(Logits),
        JensenShannon::new(Probabilities),
        CosineSimilarity::new(),
        KlDivergence::new(Logits),
        KlDivergence::new(Probabilities),
        Psnr::new(1.0).imagewise());
    add!(|x, data| (x, data.targets.mean_dim(1).reshape([4])) => Crps::new());
    add!(|x, data| (image(x), image(data.targets)) =>
        Ssim::new(1.0).with_window(3, 1.0),
        Ssim::new(1.0).with_window(1, 1.0).multiscale().with_exponents([0.5, 0.5]),
        Uqi::new().with_window(3, 1.0),
        Scc::new().with_window(3),
        WindowedRmse::new().with_window(2));
    add!(|x, _data| image(x) => TotalVariation::new());
    let bands = |table: Tensor<2>| table.reshape([1, 2, 3, 2]);
    add!(|x, data| (bands(x), bands(data.targets)) =>
        SpectralAngle::new(), Ergas::new(), ComplexSiSnr::new(), LipVertexError::new([2, 0]));
    add!(|x, data| (x, data.targets, data.weights) =>
        Snr::new(), SiSdr::new(), SiSnr::new(), Sdr::new().with_taps(2));
    let mixtures = |table: Tensor<2>| table.reshape([2, 2, 3]);
    add!(|x, data| (mixtures(x), mixtures(data.targets)) =>
        SaSdr::new(), Pit::new(SiSdr::new()), Pit::new(SaSdr::new()));
    let boxes = |table: Tensor<2>| table.reshape([3, 4]);
    add!(|x, data| (boxes(x), boxes(data.targets)) =>
        BoxIou::generalized().with_format(BoxFormat::Cxcywh),
        BoxIou::complete().with_format(BoxFormat::Cxcywh));
    add!(|x, data| (x, data.classes, data.weights) =>
        Dice::new(classes(Logits)).soft(),
        MeanIou::new(classes(Probabilities)).soft().imagewise(),
        GeneralizedDice::new(classes(Logits)).soft());
    add!(|x, data| (x, data.classes, data.weights) =>
        LogLoss::new(classes(Logits)),
        LogLoss::new(classes(Probabilities)),
        Brier::new(classes(Logits)),
        Hinge::new(classes(Logits)).squared(),
        OneVsAllHinge::new(classes(Logits)).squared(),
        Perplexity::new(3, Logits).with_ignore_index(-1));
    add!(|x, data| (x, data.hits) =>
        LogLoss::new(labels(Logits)),
        LogLoss::new(labels(Probabilities)),
        Brier::new(labels(Logits)),
        Hinge::new(labels(Logits)));
    all
}

/// The reference is burn's own tape, and central differences of its gradient.
#[test]
fn traced_derivatives_match_burns_own() {
    for (backend, device) in cpu_backends() {
        let data = Data {
            targets: wave(2.3, &device),
            classes: Tensor::from_ints([2, 0, 1, -1], &device),
            hits: Tensor::from_ints([[1, 0, 1], [0, -1, 1], [0, 0, 1], [-1, 1, 0]], &device),
            weights: f64_tensor([0.5, 2.0, 0.0, 1.0], &device),
        };
        let (x, direction) = (wave(1.1, &device), wave(3.7, &device) - 0.5);
        for (name, loss) in losses() {
            println!("{name} on {backend}");
            let traced = |x| {
                let Data { targets, classes, hits, weights } = data.clone();
                let (targets, classes, hits, weights) =
                    constant(&(targets, classes, hits, weights));
                loss(x, Data { targets, classes, hits, weights })
            };
            let taped = |step: f64| {
                let x = (x.clone() + direction.clone() * step).autodiff().require_grad();
                let value = loss(x.clone(), data.clone());
                (x.grad(&value.backward()).unwrap(), values(&value))
            };
            let (value, gradient) = value_and_grad(traced, &x);
            assert_close(&values(&value), &taped(0.0).1, 1e-12);
            assert_close(&values(&gradient), &values(&taped(0.0).0), 1e-12);
            let difference = (taped(1e-6).0 - taped(-1e-6).0) / 2e-6;
            assert_close(&values(&hvp(traced, &x, &direction)), &values(&difference), 1e-7);
        }
    }
}

#[test]
fn curvature_is_right_where_the_formulas_branch() {
    let device = flex();
    let curvature = |f: &dyn Fn(Tensor<1>) -> Tensor<1>, at: &[f64]| {
        values(&hessian(f, &f64_tensor::<1>(at, &device)))
    };
    let label = |class: i32| constant(&Tensor::<1, Int>::from_ints([class], &device));

    let log_cosh = |x: Tensor<1>| LogCosh::new().on_graph((x.clone(), x.zeros_like()));
    for x in [0.0, 2.0, -900.0_f64] {
        assert_close(&curvature(&log_cosh, &[x]), &[1.0 - x.tanh().powi(2)], 1e-14);
    }

    let binary = |x| LogLoss::new(Task::binary(Predictions::Logits)).on_graph((x, label(1)));
    assert_close(&curvature(&binary, &[0.0]), &[0.25], 1e-14);

    // The two greatest logits tie, so the softmax's shift has no derivative of its own.
    let task = Task::multiclass(3, Predictions::Logits);
    let multiclass = |x: Tensor<1>| LogLoss::new(task).on_graph((x.reshape([1, 3]), label(0)));
    let expected = [4.0, -2.0, -2.0, -2.0, 6.0, -4.0, -2.0, -4.0, 6.0].map(|entry| entry / 25.0);
    assert_close(&curvature(&multiclass, &[0.0, 2f64.ln(), 2f64.ln()]), &expected, 1e-14);
}

#[test]
fn an_update_inside_a_trace_points_to_on_graph() {
    let mut mean = Mean::new().init().unwrap();
    let loss = |x: Tensor<1>| {
        let error = mean.update(&x).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Device);
        assert!(error.to_string().contains("use `on_graph`"), "{error}");
        Mean::new().on_graph(x)
    };
    assert_eq!(values(&grad(loss, &Tensor::<1>::ones([2], &flex()))), [0.5, 0.5]);
    assert_eq!(mean.compute(), Ok(None));
}
