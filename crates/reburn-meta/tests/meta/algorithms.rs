//! Each algorithm against a closed form.

use burn::module::Param;
use burn::nn::{Dropout, DropoutConfig, Linear};
use burn::prelude::*;
use reburn_meta::{
    AlgorithmConfig, Error, LinearSolver, MetaGradient, Method, Objective, Task, Tasks,
};
use reburn_test_support::{assert_close, flex, values};

use crate::common::*;

/// Checks the loss, then the meta-gradient of the start and of whatever else is learned.
#[track_caller]
fn check_on_toy(config: AlgorithmConfig, expected: &[f64]) {
    let (objective, task) = toy();
    let learner = config.init(objective).unwrap();
    let meta = learner.init(weight(1.0)).unwrap();
    on_both_engines(|| assert_tree(&learner.gradient(&meta, &task).unwrap(), expected));
}

// At rate 0.25 the toy's w goes from 1 to 2 and 2.5, and each step halves dw/dw₀.

#[test]
fn maml() {
    check_on_toy(AlgorithmConfig::new(Method::Maml, 0.25), &[9.0, -3.0]);
}

#[test]
fn first_order_maml() {
    check_on_toy(AlgorithmConfig::new(Method::FirstOrderMaml, 0.25), &[9.0, -6.0]);
}

#[test]
fn reptile() {
    check_on_toy(AlgorithmConfig::new(Method::Reptile, 0.25).with_steps(2), &[6.25, -1.5]);
}

#[test]
fn reptile_takes_its_minibatches_in_turn() {
    // Each step halves the way to its minibatch's mean: from 1 towards 4, 8 and 4 again.
    let column = |values: &[f64]| vector(values).unsqueeze_dim::<2>(1);
    let support = (column(&[1.0; 3]), column(&[3.0, 8.0, 5.0]));
    let task: Points = Task { support, query: (column(&[1.0]), column(&[5.0])) }.into();
    let gradient = |method, count| {
        let config = AlgorithmConfig::new(method, 0.25).with_steps(3).with_minibatches(count);
        let learner = config.init(toy().0)?;
        learner.gradient(&learner.init(weight(1.0))?, &task)
    };
    assert_tree(&gradient(Method::Reptile, 2).unwrap().1, &[1.0 - 4.625]);
    assert_mentions(gradient(Method::Reptile, 4).unwrap_err(), &["4 minibatches", "1 to 3"]);
    assert_mentions(gradient(Method::Reptile, 0).unwrap_err(), &["0 minibatches"]);
    assert_mentions(gradient(Method::Maml, 2).unwrap_err(), &["maml", "2 minibatches"]);
}

#[test]
fn reptile_loops_over_many_rounds_of_minibatches() {
    let column = |values: &[f64]| vector(values).unsqueeze_dim::<2>(1);
    let support = (column(&[1.0; 2]), column(&[4.0, 8.0]));
    let task: Points = Task { support, query: (column(&[1.0]), column(&[5.0])) }.into();
    let config = AlgorithmConfig::new(Method::Reptile, 0.25).with_steps(13).with_minibatches(2);
    let learner = config.init(toy().0).unwrap();
    let end = [4.0, 8.0].iter().cycle().take(13).fold(1.0, |w, mean| (w + mean) / 2.0);
    assert_tree(
        &learner.gradient(&learner.init(weight(1.0)).unwrap(), &task).unwrap().1,
        &[1.0 - end],
    );
}

#[test]
fn meta_sgd() {
    check_on_toy(AlgorithmConfig::new(Method::MetaSgd, 0.25), &[9.0, -3.0, -6.0]);
}

#[test]
fn maml_plus_plus() {
    // The loss is ((w₁ - 5)² + 2 (w₂ - 5)²) / 3.
    let expected = [21.5 / 3.0, -5.5 / 3.0, -11.0 / 3.0, -5.0 / 3.0];
    let config = AlgorithmConfig::new(Method::MamlPlusPlus, 0.25).with_steps(2);
    check_on_toy(config.clone(), &expected);
    check_on_toy(config.with_meta_gradient(MetaGradient::Checkpointed), &expected);
}

#[test]
fn implicit_maml() {
    let config = AlgorithmConfig::new(Method::ImplicitMaml, 0.1).with_steps(60).with_proximal(3.0);
    check_on_toy(config, &[10.24, -3.84]);

    // The curvature is 5, so plain descent would diverge at any rate above 0.4.
    let config = AlgorithmConfig::new(Method::ImplicitMaml, 1.0).with_steps(4).with_proximal(3.0);
    check_on_toy(config, &[10.24, -3.84]);
}

fn linear(weight: Tensor<2>) -> Linear {
    Linear { weight: Param::from_tensor(weight), bias: None }
}

#[derive(Module, Debug)]
struct TwoLayers {
    body: Linear,
    head: Linear,
}

#[test]
fn anil_adapts_the_last_layer() {
    let layer = |value| linear(scalar(value).unsqueeze());
    let point = |y: f64| (scalar(1.0).unsqueeze(), scalar(y).unsqueeze());
    let objective =
        Objective::regression(|m: &TwoLayers, x: Tensor<2>| m.head.forward(m.body.forward(x)));
    let learner = AlgorithmConfig::new(Method::Anil, 0.0625).with_steps(1).init(objective).unwrap();
    let meta = learner.init(TwoLayers { body: layer(2.0), head: layer(1.0) }).unwrap();

    assert_tree(&learner.adapt(&meta, &point(6.0), 1).unwrap(), &[2.0, 2.0]);
    let task = Task { support: point(6.0), query: point(5.0) }.into();
    assert_tree(&learner.gradient(&meta, &task).unwrap(), &[1.0, -5.0, -2.0]);
}

#[test]
fn meta_curvature() {
    check_on_toy(AlgorithmConfig::new(Method::MetaCurvature, 0.25), &[9.0, -3.0, -6.0]);

    // For a matrix, W' = W - α A G Bᵀ. With Q the query gradient at W', the meta-gradients of A
    // and B are -α Q B Gᵀ and -α Qᵀ A G.
    let mut source = Source::new(3);
    let (w, a, b) = (source.tensor([2, 3]), source.tensor([2, 2]), source.tensor([3, 3]));
    let [support, query] = [(); 2].map(|()| (source.tensor([4, 2]), source.tensor([4, 3])));
    let slope = |w: &Tensor<2>, (x, y): (Tensor<2>, Tensor<2>)| {
        x.clone().transpose().matmul(x.matmul(w.clone()) - y) / 6.0
    };
    let g = slope(&w, support.clone());
    let ag = a.clone().matmul(g.clone());
    let q = slope(&(w.clone() - ag.clone().matmul(b.clone().transpose()) * 0.1), query.clone());
    let expected =
        (q.clone().matmul(b.clone()).matmul(g.transpose()) * -0.1, q.transpose().matmul(ag) * -0.1);

    let objective = Objective::regression(|model: &Linear, x: Tensor<2>| model.forward(x));
    let learner = AlgorithmConfig::new(Method::MetaCurvature, 0.1).init(objective).unwrap();
    let mut meta = learner.init(linear(w)).unwrap();
    assert_tree(&meta.learned[0], &[1.0, 0.0, 0.0, 1.0]);
    meta.learned = vec![Param::from_tensor(a.flatten(0, 1)), Param::from_tensor(b.flatten(0, 1))];
    let (_, gradient) = learner.gradient(&meta, &Task { support, query }.into()).unwrap();
    assert_tree(&gradient.learned, &flat(&expected));
}

pub fn labelled(xs: &[f64], labels: &[i32]) -> (Tensor<2>, Tensor<1, Int>) {
    (vector(xs).unsqueeze_dim(1), Tensor::from_data(labels, &flex()))
}

fn protonet(ways: usize) -> reburn_meta::MetaLearner<Weight, Tensor<2>, Tensor<1, Int>> {
    let objective =
        Objective::classification(ways, |w: &Weight, x: Tensor<2>| x * w.val().unsqueeze());
    AlgorithmConfig::new(Method::ProtoNet, 0.1).init(objective).unwrap()
}

#[test]
fn protonet_compares_with_class_means() {
    // The prototypes are 0 and 2 w and the query is w / 2, so the logits differ by 2 w². A third
    // class has no example, and must not count as a prototype at the origin.
    let task =
        Task { support: labelled(&[1.0, 0.0, 3.0], &[1, 0, 1]), query: labelled(&[0.5], &[0]) };
    let wrong = 1.0 / (1.0 + 2f64.exp());
    for learner in [protonet(2), protonet(3)] {
        let meta = learner.init(weight(1.0)).unwrap();
        let result = learner.gradient(&meta, &task.clone().into()).unwrap();
        assert_tree(&result, &[-(1.0 - wrong).ln(), -4.0 * wrong]);
        assert_mentions(
            learner.adapt(&meta, &task.support, 1).unwrap_err(),
            &["protonet", "predict"],
        );
    }
}

#[test]
fn scores_are_means_over_tasks_with_intervals() {
    let learner = protonet(2);
    let task = |labels| {
        Tasks::from(Task {
            support: labelled(&[0.0, 2.0], &[0, 1]),
            query: labelled(&[0.1, 1.9], labels),
        })
    };
    let tasks = task(&[0, 1]).chain(task(&[0, 0])).chain(task(&[1, 0]));
    let scores = learner.evaluate(&learner.init(weight(1.0)).unwrap(), &tasks, 2).unwrap();
    assert_eq!(scores, [scores[0]; 3]);
    // Accuracies of 1, 0.5 and 0, and Student's t for two degrees of freedom.
    let accuracy = scores[0].accuracy.unwrap();
    assert_close(
        &[accuracy.mean, accuracy.ci95.unwrap()],
        &[0.5, 4.302652729749464 * 0.5 / 3f64.sqrt()],
        1e-6,
    );

    let broken = learner.evaluate(&learner.init(weight(f64::NAN)).unwrap(), &tasks, 0).unwrap()[0];
    assert!(broken.loss.mean.is_nan() && broken.accuracy.unwrap().mean.is_nan());
}

#[test]
fn evaluation_follows_each_adaptation_step() {
    let (objective, tasks) = toy();
    let learner = AlgorithmConfig::new(Method::Maml, 0.25).init(objective).unwrap();
    let meta = learner.init(weight(1.0)).unwrap();
    for steps in [0, 2, 9] {
        let weights: Vec<f64> =
            (0..=steps as i32).map(|step| 3.0 - 2.0 * 0.5_f64.powi(step)).collect();
        let Task { support, query } = tasks.get(0);
        assert_tree(&learner.predict(&meta, &support, &query.0, steps).unwrap(), &weights);
        assert_tree(&learner.adapt(&meta, &support, steps).unwrap(), &weights[steps..]);

        let scores = learner.evaluate(&meta, &tasks, steps).unwrap();
        let losses: Vec<f64> = scores.iter().map(|score| score.loss.mean).collect();
        assert_close(
            &losses,
            &weights.iter().map(|w| (w - 5.0).powi(2)).collect::<Vec<_>>(),
            1e-12,
        );
        assert!(scores[0].loss.ci95.is_none() && scores[0].accuracy.is_none());
    }
}

/// The toy's support set with x = 1 and x = 3. At rate 0.25 a step multiplies the first's loss of 4 by
/// 0.25, and the second's loss of 36 by 12.25.
fn gentle_and_sharp() -> Points {
    let set = |x: f64| (scalar(x).unsqueeze(), scalar(3.0 * x).unsqueeze());
    Tasks::stack([1.0, 3.0].map(|x| Task { support: set(x), query: set(x) }))
}

#[test]
fn tasks_that_diverge_are_counted() {
    let learner = AlgorithmConfig::new(Method::Maml, 0.25).init(toy().0).unwrap();
    let scores = learner.evaluate(&learner.init(weight(1.0)).unwrap(), &gentle_and_sharp(), 600);
    let [before, finite, overflown] = [0, 1, 600].map(|step| scores.as_ref().unwrap()[step]);
    assert_eq!([before, finite, overflown].map(|score| score.diverged), [0, 1, 1]);
    assert_eq!((before.loss_of_rest, finite.loss.mean), (None, 221.0));
    assert!(!overflown.loss.mean.is_finite());
    assert_close(&[finite, overflown].map(|it| it.loss_of_rest.unwrap().mean), &[1.0, 0.0], 1e-12);
}

#[test]
fn cautious_steps_are_stable_beyond_those_of_training() {
    // The first cautious step has the rate 1 / 18 on the sharp task, and lands on its minimum.
    for (method, trained) in [(Method::Maml, 1), (Method::MetaSgd, 1), (Method::MamlPlusPlus, 2)] {
        let config =
            AlgorithmConfig::new(method, 0.25).with_steps(trained).with_cautious_steps(true);
        let learner = config.init(toy().0).unwrap();
        let scores = learner.evaluate(&learner.init(weight(1.0)).unwrap(), &gentle_and_sharp(), 7);
        let losses: Vec<_> = scores.unwrap().iter().map(|score| score.loss.mean).collect();
        let sharp = |step| if step <= trained as i32 { 36.0 * 12.25_f64.powi(step) } else { 0.0 };
        let expected: Vec<_> =
            (0..8).map(|step| (4.0 * 0.25_f64.powi(step) + sharp(step)) / 2.0).collect();
        assert_close(&losses, &expected, 1e-9);
    }
}

#[test]
fn tasks_of_different_sizes_weigh_the_same() {
    let mut source = Source::new(4);
    let learner = AlgorithmConfig::new(Method::Maml, 0.01).init(Mlp::objective()).unwrap();
    let meta = learner.init(source.mlp(4)).unwrap();
    let tasks = source.sines(2, 3).chain(source.sines(1, 7));

    let alone = (0..3).map(|task| flat(&learner.gradient(&meta, &tasks.get(task).into()).unwrap()));
    let sum = alone.reduce(|a, b| a.iter().zip(b).map(|(a, b)| a + b).collect()).unwrap();
    assert_tree(&learner.gradient(&meta, &tasks).unwrap(), &values(&(vector(&sum) / 3.0)));
}

#[derive(Module, Debug)]
pub struct Noisy {
    pub w: Weight,
    dropout: Dropout,
}

impl Noisy {
    pub fn new() -> Self {
        Self { w: weight(1.0), dropout: DropoutConfig::new(0.5).init() }
    }

    pub fn objective() -> Objective<Self, Tensor<2>, Tensor<2>> {
        Objective::regression(|m: &Self, x: Tensor<2>| m.dropout.forward(x) * m.w.val().unsqueeze())
    }
}

#[test]
fn dropout_is_on_in_training_and_off_in_evaluation() {
    let learner = AlgorithmConfig::new(Method::Maml, 0.25).init(Noisy::objective()).unwrap();
    let (meta, task) = (learner.init(Noisy::new()).unwrap(), toy().1);
    assert_eq!(learner.evaluate(&meta, &task, 1).unwrap()[1].loss.mean, 9.0);
    // With x dropped or doubled in each pass, the loss is 25, 9 or 1; never always 9.
    let losses: Vec<f64> =
        (0..40).map(|_| flat(&learner.gradient(&meta, &task).unwrap().0)[0]).collect();
    assert!(losses.contains(&25.0), "{losses:?}");
}

#[test]
fn methods_parse_from_their_names() {
    for method in Method::ALL {
        assert_eq!(method.to_string().parse::<Method>().unwrap(), *method);
    }
    assert_mentions("mammal".parse::<Method>().unwrap_err(), &["mammal", "maml++"]);
}

#[test]
fn settings_that_cannot_learn_are_refused() {
    let implicit = MetaGradient::Implicit(LinearSolver::cg());
    let config = |method| AlgorithmConfig::new(method, 0.1);
    for (config, word) in [
        (config(Method::ProtoNet), "classification"),
        (config(Method::Maml).with_steps(0), "0 inner steps"),
        (AlgorithmConfig::new(Method::Maml, f64::NAN), "rate is NaN"),
        (config(Method::Maml).with_meta_gradient(implicit), "with_proximal"),
        (
            config(Method::MetaSgd).with_meta_gradient(implicit).with_proximal(1.0),
            "inner optimizer",
        ),
    ] {
        assert_mentions(config.init(toy().0).unwrap_err(), &[word]);
    }
}

#[test]
fn tasks_that_do_not_fit_are_refused() {
    let learner = protonet(2);
    let task = Task { support: labelled(&[0.0, 2.0], &[0, 2]), query: labelled(&[0.5], &[0]) };
    let error = learner.gradient(&learner.init(weight(1.0)).unwrap(), &task.into()).unwrap_err();
    assert_mentions(error, &["label 2", "2 ways"]);

    let points = |shape| Source::new(0).tensor::<3>(shape);
    let set = |tasks| (points([tasks, 3, 1]), points([tasks, 3, 1]));
    assert!(matches!(Points::try_new(set(2), set(1)), Err(Error::Tasks(_))));
    let uneven = (points([2, 3, 1]), points([2, 4, 1]));
    assert_mentions(Points::try_new(set(2), uneven).unwrap_err(), &["query", "[2, 4, 1]"]);
}
