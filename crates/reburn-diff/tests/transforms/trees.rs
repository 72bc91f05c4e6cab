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

/// A generic field whose type is private must not leak into the derived items.
#[derive(Tree, Clone)]
pub struct Tokens<T> {
    ids: Tensor<2, Int>,
    real: Tensor<2, Bool>,
    first: Private<T>,
    second: Private<T>,
}

#[derive(Tree, Clone)]
struct Private<T>(T);

fn tokens() -> Tokens<Vector> {
    let ids = Tensor::<2, Int>::from_ints([[1, 2], [3, 0], [5, 6]], &flex());
    let [first, second] = [[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]].map(|x| Private(vector(&x)));
    Tokens { real: ids.clone().greater_elem(1), ids, first, second }
}

/// For each row, the sum of its real ids, times `first`, plus `second`.
fn score(Tokens { ids, real, first, second }: Tokens<Vector>) -> Vector {
    let sums = ids.mask_fill(real.bool_not(), 0).sum_dim(1).squeeze_dim::<1>(1);
    sums.float().cast(first.0.dtype()) * first.0 + second.0
}

#[test]
fn a_struct_is_mapped_over_as_batches_of_one() {
    assert_is(&vmap(score, &tokens()), &[12.0, 26.0, 63.0]);
    let rows = vmap(|one| one, &tokens());
    assert_eq!((rows.len(), rows.get(2).ids.dims()), (3, [1, 2]));
    assert_is(&score(rows.get(2)), &[63.0]);
    let slopes = grad(|tokens| vmap(score, &tokens).sum(), &tokens());
    assert_is(&tree::flatten(&slopes), &[2.0, 3.0, 11.0, 1.0, 1.0, 1.0]);

    #[derive(Tree)]
    struct Holder(Linear);
    let refusal = try_vmap(|_| (), &Holder(mixed().layer)).unwrap_err();
    assert!(refusal.to_string().contains("holds a module"), "{refusal}");
}

#[test]
fn rows_of_data_are_cut_and_joined_alike_on_real_and_traced_trees() {
    let shuffle = |all: Tokens<Vector>| {
        let picked = tree::select(&all, Tensor::from_ints([2, 2], &all.ids.device()));
        let joined = tree::cat(&[tree::slice(&all, s![..;2]), picked]);
        let [early, late] = [0, 1].map(|i| tree::unstack(&tree::split(&joined, 2)).remove(i));
        vmap(score, &tree::stack(&[late, early]))
    };
    assert_is(&shuffle(tokens()), &[63.0, 63.0, 12.0, 63.0]);
    let slopes = grad(|all| shuffle(all).sum(), &tokens());
    assert_is(&tree::flatten(&slopes), &[2.0, 0.0, 33.0, 1.0, 0.0, 3.0]);
}

#[test]
fn trees_that_differ_are_not_joined() {
    let ones = |shape| Tensor::<2>::ones(shape, &flex());
    let refusal = |xs: &[(Option<Tensor<2>>, usize)]| tree::try_cat(xs).unwrap_err().to_string();
    let first = (Some(ones([1, 2])), 7);
    for (other, words) in [
        ((Some(ones([1, 3])), 7), "is f32[1, 3], but that of the first is f32[1, 2]"),
        ((None, 7), "tree 1 differs"),
        ((first.0.clone(), 8), "tree 1 differs"),
    ] {
        let message = refusal(&[first.clone(), other]);
        assert!(message.contains(words), "{message}");
    }
    assert!(refusal(&[]).contains("no trees"));
}
