//! A WGAN critic with a gradient penalty, trained by burn's own `Learner`.

use burn::data::dataloader::DataLoaderBuilder;
use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset::InMemDataset;
use burn::module::Param;
use burn::optim::SgdConfig;
use burn::prelude::*;
use burn::tensor::activation::relu;
use burn_train::{
    InferenceStep, Learner, RegressionOutput, SupervisedTraining, TrainOutput, TrainStep,
};
use reburn::diff::{constant, grad};
use reburn_test_support::{assert_close, flex, values};

/// A real point and a generated one.
type Pair = (f32, f32);
type Batch = (Tensor<2>, Tensor<2>);

const PAIRS: [Pair; 2] = [(2.0, 0.0), (1.0, -2.0)];
const RATE: f64 = 0.01;
const PENALTY: f64 = 10.0;

/// D(x) = w·x², so that the slope depends on the point.
#[derive(Module, Debug)]
struct Critic {
    w: Param<Tensor<2>>,
}

impl Critic {
    fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        x.square() * self.w.val()
    }

    fn output(&self, (real, fake): Batch) -> RegressionOutput {
        let between = (real.clone() + fake.clone()) / 2.0;
        let slopes = grad(|x| constant(self).forward(x).sum(), &between);
        let penalty = penalty(slopes);
        let (real, fake) = (self.forward(real), self.forward(fake));
        RegressionOutput::new((fake.clone() - real.clone()).mean() + penalty * PENALTY, fake, real)
    }
}

/// As in `docs/recipes.md`.
fn penalty(slopes: Tensor<2>) -> Tensor<1> {
    let norms = slopes.square().sum_dim(1).clamp_min(1e-12).sqrt();
    (norms - 1.0).square().mean()
}

impl TrainStep for Critic {
    type Input = Batch;
    type Output = RegressionOutput;

    fn step(&self, batch: Batch) -> TrainOutput<RegressionOutput> {
        let output = self.output(batch);
        TrainOutput::new(self, output.loss.backward(), output)
    }
}

impl InferenceStep for Critic {
    type Input = Batch;
    type Output = RegressionOutput;

    fn step(&self, batch: Batch) -> RegressionOutput {
        self.output(batch)
    }
}

struct Columns;

impl Batcher<Pair, Batch> for Columns {
    fn batch(&self, pairs: Vec<Pair>, device: &Device) -> Batch {
        let (real, fake): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        [real, fake]
            .map(|column| Tensor::<1>::from_floats(&column[..], device).unsqueeze_dim(1))
            .into()
    }
}

#[test]
fn the_penalty_trains_a_critic_as_its_closed_form_says() {
    const EPOCHS: usize = 3;
    let folder = tempfile::tempdir().unwrap();
    let loader = || {
        DataLoaderBuilder::new(Columns)
            .batch_size(2)
            .set_device(flex())
            .build(InMemDataset::new(PAIRS.to_vec()))
    };
    let critic = Critic { w: Param::from_tensor(Tensor::ones([1, 1], &flex().autodiff())) };
    let trained = SupervisedTraining::new(folder.path(), loader(), loader())
        .with_application_logger(None)
        .num_epochs(EPOCHS)
        .launch(Learner::new(critic, SgdConfig::new().init(), RATE));
    assert!(trained.error.is_none());

    // The slope at the midpoint has the size w·|real + fake|.
    let slope = |w: f64, (real, fake): (f64, f64)| {
        let size = (real + fake).abs();
        fake * fake - real * real + 2.0 * PENALTY * (w * size - 1.0) * size
    };
    let step = |w, _| {
        w - RATE * PAIRS.map(|(a, b)| slope(w, (a.into(), b.into()))).iter().sum::<f64>() / 2.0
    };
    assert_close(&values(&trained.model.w.val()), &[(0..EPOCHS).fold(1.0, step)], 1e-6);
}

#[test]
fn a_point_at_which_the_critic_is_flat_adds_nothing() {
    // The slopes are w and 0, so the penalty is ((|w| - 1)² + 1) / 2.
    let device = flex().autodiff();
    let w = Tensor::<2>::from_floats([[3.0], [4.0]], &device).require_grad();
    let points = Tensor::<2>::from_floats([[1.0, 1.0], [-1.0, -1.0]], &device);
    let loss = |w: Tensor<2>| {
        penalty(grad(|x: Tensor<2>| relu(x.matmul(constant(&w))).sum(), &constant(&points)))
    };
    for gradient in [w.grad(&loss(w.clone()).backward()).unwrap(), grad(loss, &w)] {
        assert_close(&values(&gradient), &[2.4, 3.2], 1e-6);
    }
}
