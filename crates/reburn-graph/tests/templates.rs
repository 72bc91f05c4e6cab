//! A template's instance is the graph that would be built, or there is none.

use reburn_graph::rely::{self, Assumptions};
use reburn_graph::{
    Binary, DType, Example, Graph, Numbering, Scalar, Substitution, Template, Type, Value, tidy,
};

type Build = fn(&mut Graph, Value, f64) -> Value;

/// A vector's length, and a factor.
type Given = (usize, f64);

fn numbers((len, factor): Given) -> Numbering {
    let mut numbering = Numbering::default();
    numbering.length(len);
    numbering.scalar(Scalar::Float(factor));
    numbering
}

/// The gradient of the sum of a function.
fn graph(build: Build, (len, factor): Given) -> Graph {
    let (mut body, mut g) = (Graph::new(), Graph::new());
    let [x, at] = [&mut body, &mut g].map(|g| g.input(Type::new(DType::F32, [len])));
    let y = build(&mut body, x, factor);
    let seed = g.fill(1.0, body.ty(y).clone());
    let (_, slopes) = g.vjp(&body.finish([y]), &[at], &[true], &[Some(seed)]).unwrap();
    tidy(&g.finish(slopes.into_iter().flatten()))
}

fn example(build: Build, given: Given) -> Example {
    let (graph, assumptions) = Assumptions::of(|| graph(build, given));
    Example::new(&numbers(given), &graph, &assumptions)
}

fn taught(build: Build, lessons: &[Given]) -> Template {
    let mut template = Template::new(example(build, lessons[0]));
    lessons[1..].iter().for_each(|&given| _ = template.learn(&example(build, given)));
    template
}

const LESSONS: [Given; 3] = [(100, 0.3), (110, 0.7), (140, 0.9)];

fn scaled_mean(g: &mut Graph, x: Value, factor: f64) -> Value {
    let mean = g.mean(x, &[0]);
    g.binary_scalar(Binary::Mul, mean, Scalar::Float(factor))
}

#[test]
fn constants_are_folded_again_to_the_same_bits() {
    let template = taught(scaled_mean, &LESSONS);
    for (len, factor) in [(7, 0.1), (1001, 123.456), (1 << 23 | 3, 1e-20)] {
        let instance = template.instance(numbers((len, factor)).numbers()).unwrap();
        let slope = Scalar::Float(f64::from(factor as f32 / len as f32));
        assert_eq!(instance.as_fill(instance.outputs()[0]), Some(slope));
        assert_eq!(instance, graph(scaled_mean, (len, factor)));
    }
}

#[test]
fn numbers_that_passes_treat_in_ways_of_their_own_have_no_instance() {
    let template = taught(scaled_mean, &LESSONS);
    let lens = [0, 1].map(|len| (len, 0.6));
    let factors = [0.0, 1.0, -0.6, 1e-60, f64::INFINITY, f64::NAN, 50.0].map(|factor| (50, factor));
    for given in lens.into_iter().chain(factors) {
        assert_eq!(template.instance(numbers(given).numbers()), None, "{given:?}");
    }
}

#[test]
fn a_template_must_foretell_a_graph_that_it_was_not_fitted_to() {
    let [first, second, third] = LESSONS;
    let has_instance = |lessons: &[Given]| {
        taught(scaled_mean, lessons).instance(numbers((50, 0.6)).numbers()).is_some()
    };
    assert!(!has_instance(&[first, second]));
    assert!(!has_instance(&[first, second, first, second]));
    assert!(has_instance(&[first, second, third]));
}

#[test]
fn a_template_that_was_wrong_once_is_never_used() {
    // It doesn't say that it divides a length.
    let second_half: Build = |g, x, _| {
        let len = g.shape(x)[0];
        g.narrow(x, 0, (len / 2).min(650)..len)
    };
    let lessons = [1000, 1100, 1400, 1200, 1040].map(|len| (len, 0.5));
    assert_eq!(taught(second_half, &lessons).instance(numbers((1060, 0.5)).numbers()), None);
}

#[test]
fn what_was_relied_on_must_hold_again() {
    let by_size: Build = |g, x, _| {
        let factor = if rely::is_at_most(g.shape(x), 200) { 0.25 } else { 0.75 };
        g.scale(x, factor)
    };
    let template = taught(by_size, &LESSONS);
    let instance = |len| template.instance(numbers((len, 0.5)).numbers());
    assert_eq!([instance(200), instance(201)], [Some(graph(by_size, (200, 0.5))), None]);

    let by_parity: Build = |g, x, _| {
        let len = g.shape(x)[0];
        rely::on_lengths([len]);
        g.scale(x, if len % 2 == 0 { 0.25 } else { 0.75 })
    };
    assert_eq!(taught(by_parity, &LESSONS).instance(numbers((51, 0.5)).numbers()), None);
}

#[test]
fn a_computed_number_does_not_borrow_a_scalar_that_happened_to_equal_it() {
    let by_length: Build = |g, x, _| {
        let len = g.shape(x)[0];
        g.scale(x, 0.1 / len as f64)
    };
    let lessons = [100, 110, 140, 170].map(|len| (len, 0.1 / len as f64));
    assert_eq!(taught(by_length, &lessons).instance(numbers((130, 0.6)).numbers()), None);
}
