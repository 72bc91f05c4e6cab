//! `#[derive(Tree)]`, and arithmetic on trees.

use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use reburn_diff::*;
use reburn_test_support::{flex, values};

use crate::{Vector, assert_is, vector, widened};

#[derive(Tree)]
struct Mixed<T> {
    layer: Linear,
    extra: T,
    labels: Option<Tensor<1, Int>>,
    power: i32,
    #[tree(skip)]
    name: &'static str,
}

#[derive(Tree)]
struct Nested(Vector, Vec<Nested>);

fn mixed() -> Mixed<[Vector; 2]> {
    let layer = widened(LinearConfig::new(2, 1).init(&flex()));
    let labels = Some(Tensor::from_ints([1], &flex()));
    Mixed { layer, extra: [vector(&[2.0]), vector(&[3.0, 4.0])], labels, power: 3, name: "mixed" }
}

#[test]
fn a_derived_tree_is_differentiated_field_by_field() {
    let f = |x: Mixed<[Vector; 2]>| {
        let [scale, point] = x.extra;
        x.layer.forward(point.clone())
            + scale.powi_scalar(x.power)
            + point.select(0, x.labels.unwrap())
    };
    let (gradient, weights) = (grad(f, &mixed()), values(&mixed().layer.weight.val()));
    assert_is(&tree::flatten(&gradient), &[3.0, 4.0, 1.0, 12.0, weights[0], weights[1] + 1.0]);
    assert_eq!((gradient.power, gradient.name), (3, "mixed"));

    let nested = Nested(vector(&[2.0]), vec![Nested(vector(&[5.0]), Vec::new())]);
    assert_is(&tree::flatten(&grad(|x| x.0 * x.1[0].0.clone(), &nested)), &[5.0, 2.0]);
}

#[test]
fn variables_have_paths_and_round_trip() {
    let paths: Vec<_> = tree::describe(&mixed()).into_iter().map(|leaf| leaf.path).collect();
    assert_eq!(paths, ["layer.weight", "layer.bias", "extra.0", "extra.1"]);
    let counted = tree::unflatten(&mixed(), vector(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]));
    assert_eq!(counted.layer.weight.dims(), [2, 1]);
    assert_is(&counted.extra[1], &[5.0, 6.0]);
    assert_is(&tree::dot(&counted, &counted), &[91.0]);
    assert_is(&tree::flatten(&tree::zeros_like(&counted)), &[0.0; 6]);
}

#[test]
#[should_panic(expected = "the vector has 2 elements, but the tree has 6")]
fn a_vector_of_the_wrong_length_is_refused() {
    tree::unflatten(&mixed(), vector(&[1.0, 2.0]));
}

#[test]
fn a_program_prints_with_its_parameters_names() {
    let slope = compile(|(scale, layer): (Vector, Linear)| {
        grad(|x| x.sin() * layer.bias.unwrap().val(), &scale)
    });
    let program = slope.program(&(vector(&[1.0]), mixed().layer));
    let expected = "\
%0: f64[1] = input 0
%1: f64[2, 1] = input 1.weight
%2: f64[1] = input 1.bias
%3: f64[1] = cos %0
%4: f64[1] = mul %2, %3
return %4
";
    assert_eq!(program.to_string(), expected);
    assert!(program.to_dot().contains(
        "n2 [label=\"input 1.bias\\nf64[1]\"];\nn3 [label=\"cos\\nf64[1]\"];\nn0 -> n3;"
    ));
}
