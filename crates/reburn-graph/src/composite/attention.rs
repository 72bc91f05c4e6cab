//! Scaled dot-product attention, as two products and a softmax.

use crate::{Binary, Compare, DType, Graph, Reduction, Scalar, Type, Unary, Value};

/// `(queries, keys, values, mask?, bias?) -> outputs`, each `[batch, heads, positions, width]`.
///
/// Neighbouring query heads share a head of keys and values, if those have fewer. The mask and the
/// bias are `[batch, heads, queries, keys]`, and repeat along axes of length one. A query whose keys
/// are all masked attends to nothing and gives zeros, as in burn.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    /// The factor of the scores.
    pub scale: Scalar,
    /// The bound that `tanh` squashes the scores to.
    pub softcap: Option<Scalar>,
    /// Whether a query sees no later key. The last query is level with the last key.
    pub causal: bool,
    /// Whether there is a mask, which holds where a key is hidden.
    pub masked: bool,
    /// Whether there is a bias, which is added to the scores last.
    pub biased: bool,
}

impl Attention {
    pub(super) fn decompose(&self, g: &mut Graph, operands: &[Value]) -> Value {
        let scores = self.scores(g, operands);
        let fixed = g.stop_gradient(scores);
        let max = g.reduce(Reduction::Max, fixed, &[3]);
        let lowest = g.fill_like(f64::NEG_INFINITY, max);
        let blind = g.compare(Compare::Eq, max, lowest);
        let shift = g.mask_fill(max, blind, 0.0);
        let shifted = g.sub(scores, shift);
        let weights = g.unary(Unary::Exp, shifted);
        let total = g.sum(weights, &[3]);
        let total = g.mask_fill(total, blind, 1.0);
        let shares = g.div(weights, total);
        let values = for_each_head(g, operands[2], g.shape(operands[0])[1]);
        g.matmul(shares, values)
    }

    fn scores(&self, g: &mut Graph, operands: &[Value]) -> Value {
        let (queries, keys) = (operands[0], operands[1]);
        let lens = [queries, keys].map(|x| g.shape(x)[2]);
        let keys = for_each_head(g, keys, g.shape(queries)[1]);
        let keys = g.permute(keys, &[0, 1, 3, 2]);
        let products = g.matmul(queries, keys);
        let mut scores = g.scale(products, self.scale.to_f64());
        if let Some(cap) = self.softcap.map(Scalar::to_f64) {
            let ratio = g.binary_scalar(Binary::Div, scores, cap);
            let squashed = g.unary(Unary::Tanh, ratio);
            scores = g.scale(squashed, cap);
        }
        if self.masked {
            scores = g.mask_fill(scores, operands[3], f64::NEG_INFINITY);
        }
        if self.causal {
            let single = Type::new(DType::I32, [1; 4]);
            let [query, key] = [0, 1].map(|i| g.iota(2 + i, single.with_len(2 + i, lens[i])));
            let horizon = g.binary_scalar(Binary::Add, query, lens[1] as i64 - lens[0] as i64);
            let future = g.compare(Compare::Lt, horizon, key);
            scores = g.mask_fill(scores, future, f64::NEG_INFINITY);
        }
        if self.biased { g.add(scores, operands[3 + usize::from(self.masked)]) } else { scores }
    }
}

/// Keys or values for this many query heads.
fn for_each_head(g: &mut Graph, x: Value, heads: usize) -> Value {
    let own = g.shape(x)[1];
    if own == heads || own == 1 {
        return x;
    }
    let (shape, apart) = (g.ty(x).with_len(1, heads).shape, g.insert_axis(x, 2));
    let repeated = g.broadcast(apart, &g.ty(apart).with_len(2, heads / own).shape);
    g.reshape(repeated, &shape)
}
