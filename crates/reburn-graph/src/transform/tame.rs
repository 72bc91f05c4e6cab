//! Which values no elementwise function can have made infinite.
//!
//! A value is *tame* if it and all its derivatives are finite, given that arguments and matrix
//! products are, and that adding and multiplying don't overflow. What is built from a pole or an
//! exponential is not, unless an epsilon keeps it off the pole, as in a normalisation layer.

use crate::{Binary, Graph, Node, Op, Reduction, Unary, Value};

/// What is known of a value without running the graph.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub is_tame: bool,
    /// Whether it is computed from a matrix product.
    pub follows_product: bool,
    sign: Sign,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sign {
    Any,
    NotNegative,
    Positive,
}

impl Estimate {
    const ARGUMENT: Self = Self { is_tame: true, follows_product: false, sign: Sign::Any };

    /// Whether its reciprocal, root and logarithm are tame.
    pub fn is_tame_divisor(self) -> bool {
        self.is_tame && self.sign == Sign::Positive
    }
}

/// The estimates of a growing graph, made when one is first asked for.
pub(super) struct Estimates {
    /// Values before this one count as arguments, so that a transform costs no more in a graph
    /// that is already long.
    first_value: usize,
    next_node: usize,
    table: Vec<Estimate>,
}

impl Estimates {
    /// For the values that are appended to `g` from now on.
    pub fn new(g: &Graph) -> Self {
        Self { first_value: g.value_count(), next_node: g.nodes().len(), table: Vec::new() }
    }

    pub fn of(&mut self, g: &Graph, value: Value) -> Estimate {
        for node in &g.nodes()[self.next_node..] {
            for (i, result) in node.results().enumerate() {
                let named = node.definitions().get(i).map(|&defined| self.known(defined));
                self.table.push(named.unwrap_or_else(|| self.estimate(g, node, result)));
            }
        }
        self.next_node = g.nodes().len();
        self.known(value)
    }

    fn known(&self, value: Value) -> Estimate {
        value.index().checked_sub(self.first_value).map_or(Estimate::ARGUMENT, |i| self.table[i])
    }

    fn estimate(&self, g: &Graph, node: &Node, result: Value) -> Estimate {
        let args = || node.args.iter().map(|&arg| self.known(arg));
        let is_tame = match node.op {
            Op::Control(_) => false,
            Op::Contract(_) => true,
            _ if !g.dtype(result).is_float() => true,
            _ => args().all(|arg| arg.is_tame) && self.keeps_tame(g, node),
        };
        let is_product = matches!(node.op, Op::Contract(_));
        let follows_product = is_product || args().any(|arg| arg.follows_product);
        Estimate { is_tame, follows_product, sign: self.sign(node) }
    }

    /// Whether a node is tame if its operands are.
    fn keeps_tame(&self, g: &Graph, node: &Node) -> bool {
        use Unary::{
            Abs, Acos, Acosh, Asin, Asinh, Atan, Atanh, Ceil, Cos, Cosh, Erf, Exp, Floor, Log,
            Log1p, Neg, Not, Recip, Round, Sigmoid, Sin, Sinh, Softplus, Sqrt, Tan, Tanh, Trunc,
        };
        let sign = |i: usize| self.known(node.args[i]).sign;
        match node.op {
            Op::Fill(scalar) => scalar.to_f64().is_finite(),
            Op::Unary(op) => match op {
                Neg | Abs | Unary::Sign | Not | Floor | Ceil | Round | Trunc => true,
                Tanh | Sigmoid | Softplus | Erf | Sin | Cos | Atan | Asinh => true,
                Recip | Sqrt | Log => sign(0) == Sign::Positive,
                Log1p => sign(0) >= Sign::NotNegative,
                Exp | Sinh | Cosh | Tan | Asin | Acos | Acosh | Atanh => false,
            },
            Op::Binary(Binary::Div | Binary::Rem) => {
                sign(1) == Sign::Positive || g.as_fill(node.args[1]).is_some_and(|x| x.to_bool())
            }
            Op::Binary(Binary::Pow) => {
                sign(0) == Sign::Positive && g.as_fill(node.args[1]).is_some()
            }
            Op::Binary(Binary::Atan2) | Op::Numeric(_) => false,
            // An element with no update holds an infinity.
            Op::Scatter { reduction, .. } => reduction == Reduction::Sum,
            _ => true,
        }
    }

    fn sign(&self, node: &Node) -> Sign {
        let sign = |i: usize| self.known(node.args[i]).sign;
        match node.op {
            Op::Fill(scalar) if scalar.to_f64() > 0.0 => Sign::Positive,
            Op::Fill(scalar) if scalar.to_f64() == 0.0 => Sign::NotNegative,
            Op::Unary(Unary::Abs) => sign(0).max(Sign::NotNegative),
            Op::Binary(Binary::Mul) if node.args[0] == node.args[1] => {
                sign(0).max(Sign::NotNegative)
            }
            Op::Binary(Binary::Mul | Binary::Div | Binary::Min) => sign(0).min(sign(1)),
            Op::Binary(Binary::Add) if sign(0).min(sign(1)) == Sign::Any => Sign::Any,
            Op::Binary(Binary::Add | Binary::Max) => sign(0).max(sign(1)),
            // A sum may have no terms, and a narrower type may round to zero.
            Op::Reduce(Reduction::Sum, _) | Op::Cast => sign(0).min(Sign::NotNegative),
            Op::Unary(Unary::Sqrt | Unary::Recip) | Op::StopGradient => sign(0),
            Op::Reshape | Op::Permute(_) | Op::Broadcast => sign(0),
            _ => Sign::Any,
        }
    }
}
