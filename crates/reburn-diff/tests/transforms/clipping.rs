//! Norms and weighted sums of the samples' gradients, which are never formed.

use burn::nn::{Embedding, EmbeddingConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use reburn_diff::*;
use reburn_test_support::{assert_close, flex, values};

use crate::{Vector, on_each_engine, widened};

const ROWS: usize = 16;
const WORDS: usize = 80;
const WIDTH: usize = 64;

/// A language model whose output is tied to its embedding.
#[derive(Module, Debug)]
struct Bigrams {
    words: Embedding,
    hidden: Linear,
}

impl Bigrams {
    fn loss(&self, tokens: Tensor<1, Int>) -> Vector {
        let [before, after] = [0, 1].map(|at| tokens.clone().narrow(0, at, 3).unsqueeze_dim(1));
        let x = (self.hidden.forward(self.words.forward(before)) * 0.1).tanh().flatten::<2>(0, 1);
        -log_softmax(x.matmul(self.words.weight.val().transpose()), 1).gather(1, after).mean()
    }
}

#[test]
fn clipping_agrees_with_a_backward_pass_for_each_sample() {
    let device = flex().autodiff();
    let model = widened(Bigrams {
        words: EmbeddingConfig::new(WORDS, WIDTH).init(&device),
        hidden: LinearConfig::new(WIDTH, WIDTH).init(&device),
    });
    // Some rows have a word twice.
    let tokens =
        (0..ROWS as i32).flat_map(|row| [row, row * row, 2 * row, 7 * row].map(|x| x % 80));
    let tokens = Tensor::<2, Int>::from_data(TensorData::new(tokens.collect(), [ROWS, 4]), &device);

    let parameters = [model.words.weight.val(), model.hidden.weight.val()];
    let (mut norms, mut expected) = (Vec::new(), vec![0.0; (WORDS + WIDTH + 1) * WIDTH]);
    for row in tokens.clone().iter_dim(0) {
        let grads = model.loss(row.squeeze_dim(0)).backward();
        let bias = model.hidden.bias.as_ref().unwrap().val().grad(&grads).unwrap();
        let weights = parameters.iter().flat_map(|x| values(&x.grad(&grads).unwrap()));
        let slope: Vec<_> = weights.chain(values(&bias)).collect();
        let norm = slope.iter().map(|x| x * x).sum::<f64>().sqrt();
        expected.iter_mut().zip(slope).for_each(|(sum, x)| *sum += x / norm.max(1.0));
        norms.push(norm);
    }

    let clipped_sum = compile(|(model, tokens): (Bigrams, Tensor<2, Int>)| {
        let clipped = |row| {
            let slope = grad(|model: Bigrams| model.loss(row), &model);
            let norm = tree::dot(&slope, &slope).sqrt();
            let leaves = tree::leaves(&slope).into_iter();
            (leaves.map(|leaf| leaf / norm.clone().clamp_min(1.0)).collect::<Vec<_>>(), norm)
        };
        let (each, norms) = vmap(clipped, &tokens);
        (each.into_iter().map(|each: Tensor<2>| each.sum_dim(0)).collect::<Vec<_>>(), norms)
    });
    let args = (model, tokens);
    on_each_engine(|| {
        let (sums, found) = clipped_sum.call(&args);
        assert_close(&values(&found), &norms, 1e-10);
        assert_close(&sums.iter().flat_map(values).collect::<Vec<_>>(), &expected, 1e-10);
        let program = clipped_sum.program(&args).to_string();
        for side in [WORDS, WIDTH] {
            assert!(!program.contains(&format!("[{ROWS}, {side}, {WIDTH}]")), "{program}");
        }
    });
}
