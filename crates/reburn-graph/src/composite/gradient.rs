//! A gradient that remembers its function, so that reverse mode need not go back through its backward pass.
//!
//! The pullback of a gradient is a product with the Hessian, which is symmetric. So it is also the
//! gradient's derivative along the cotangent, and forward mode keeps nothing of the backward pass.
//! Kemaev et al. (arXiv 2505.00793) call this MixFlow-MG.

use std::sync::Arc;

use super::{Composite, Name, under_vmaps};
use crate::transform::Terms;
use crate::{Control, Graph, NotDifferentiable, Op, Value, tidy};

/// `operands.. -> gradients..`, of the sum of all that a function gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gradient {
    /// The function of the operands.
    pub function: Arc<Graph>,
    /// The operand of each gradient.
    pub variables: Vec<usize>,
}

impl Graph {
    /// [`Graph::vjp`], with the cotangents under the name of a [`Gradient`] if the Hessian is symmetric.
    pub fn named_vjp(
        &mut self,
        body: &Graph,
        args: &[Value],
        wanted: &[bool],
        cotangents: &[Option<Value>],
    ) -> Result<(Vec<Value>, Terms), NotDifferentiable> {
        let (outputs, mut terms) = self.vjp(body, args, wanted, cotangents)?;
        let variables: Vec<_> = (0..terms.len()).filter(|&i| terms[i].is_some()).collect();
        if variables.is_empty() || !has_symmetric_hessian(body) {
            return Ok((outputs, terms));
        }
        // The cotangents are operands too, by which the function weighs its results.
        let (mut function, mut operands, mut weighed) = (body.clone(), args.to_vec(), Vec::new());
        for (&y, cotangent) in body.outputs().iter().zip(cotangents) {
            if let Some(cotangent) = cotangent.filter(|_| body.dtype(y).is_float()) {
                let weight = function.input(body.ty(y).clone());
                weighed.push(function.mul(y, weight));
                operands.push(cotangent);
            }
        }
        let name =
            Name::Gradient(Gradient { function: Arc::new(function.finish(weighed)), variables });
        let defined: Vec<_> = terms.iter().flatten().copied().collect();
        let named = self.name(name, &operands, &defined);
        terms.iter_mut().flatten().zip(named).for_each(|(term, named)| *term = named);
        Ok((outputs, terms))
    }
}

/// A rule of the user's need be the derivative of nothing, and those of factorisations take limits.
fn has_symmetric_hessian(function: &Graph) -> bool {
    let mut is_plain = true;
    function.walk(&mut |_, node| {
        is_plain &= match &node.op {
            Op::Control(Control::Checkpoint(_) | Control::Cond(_) | Control::Scan(_)) => true,
            op => !matches!(op, Op::Control(_) | Op::Numeric(_)),
        }
    });
    is_plain
}

/// The gradient of the sum of a function's results, in the marked operands.
fn of_sum(g: &mut Graph, function: &Graph, operands: &[Value], wanted: &[bool]) -> Terms {
    let types = function.types(function.outputs()).into_iter();
    let ones: Terms = types.map(|ty| Some(g.fill(1.0, ty))).collect();
    g.vjp(function, operands, wanted, &ones).expect("a function with a Hessian has a gradient").1
}

impl Gradient {
    pub(super) fn decompose(&self, g: &mut Graph, operands: &[Value]) -> Vec<Value> {
        let wanted: Vec<_> = (0..operands.len()).map(|i| self.variables.contains(&i)).collect();
        let terms = of_sum(g, &self.function, operands, &wanted);
        self.variables.iter().map(|&i| g.or_zeros(terms[i], operands[i])).collect()
    }
}

impl Composite {
    /// If this is a gradient, the cotangents of the `wanted` operands, forward over reverse. Under
    /// `vmap`, each row must have variables of its own.
    pub(crate) fn forward_over_reverse(
        &self,
        g: &mut Graph,
        operands: &[Value],
        wanted: &[bool],
        cotangents: &[Option<Value>],
    ) -> Option<Terms> {
        let Name::Gradient(Gradient { function, variables }) = &self.name else { return None };
        if !self.mapped.iter().all(|rows| variables.iter().all(|&i| rows[i])) {
            return None;
        }
        let types = g.types(operands);
        let function = under_vmaps(&self.mapped, &types, &|g, args| g.inline(function, args));
        let mut gradient = Graph::new();
        let inputs = gradient.inputs_of(&types);
        let mut terms = of_sum(&mut gradient, &tidy(&function), &inputs, wanted);
        let gradient = tidy(&gradient.finish(terms.iter().flatten().copied()));

        let mut tangents = vec![None; operands.len()];
        variables.iter().zip(cotangents).for_each(|(&i, &cotangent)| tangents[i] = cotangent);
        let (_, slopes) = g.jvp(&gradient, operands, &tangents).ok()?;
        terms
            .iter_mut()
            .filter(|term| term.is_some())
            .zip(slopes)
            .for_each(|(term, slope)| *term = slope);
        Some(terms)
    }
}
