//! The derivatives of a function that brings its own reverse mode.

use super::{NotDifferentiable, Result, active_outputs, instantiate, present};
use crate::{Adjoint, Control, Graph, Value};

impl Adjoint {
    /// The tangents of `ys`, by the transpose of the pullback.
    pub(super) fn tangents(
        &self,
        g: &mut Graph,
        args: &[Value],
        ys: &[Value],
        tangents: &[Option<Value>],
    ) -> Result<Vec<Option<Value>>> {
        self.check_captures(&present(tangents))?;
        let ((shared, xs), dxs) = (args.split_at(self.shared), &tangents[self.shared..]);
        let floats: Vec<_> = ys.iter().map(|&y| g.dtype(y).is_float()).collect();
        if self.linear {
            let dys = self.on(g, shared, dxs, xs, ys);
            return Ok(dys.into_iter().zip(floats).map(|(dy, live)| live.then_some(dy)).collect());
        }
        let zeros: Vec<_> = ys.iter().map(|&y| g.fill_like(0.0, y)).collect();
        let fixed = args.len() + ys.len();
        let wanted = [vec![false; fixed], floats].concat();
        let transposed = g.vjp(&self.pullback, &[args, ys, &zeros].concat(), &wanted, dxs);
        Ok(transposed.map_err(|_| NotDifferentiable::Pullback)?.1.split_off(fixed))
    }

    /// A term for each operand.
    pub(super) fn cotangents(
        &self,
        g: &mut Graph,
        args: &[Value],
        ys: &[Value],
        wanted: &[bool],
        cotangents: &[Option<Value>],
    ) -> Result<Vec<Option<Value>>> {
        self.check_captures(wanted)?;
        let terms = if self.linear {
            let (shared, xs) = args.split_at(self.shared);
            let transposed =
                Self { body: self.pullback.clone(), pullback: self.body.clone(), ..*self };
            transposed.on(g, shared, cotangents, ys, xs)
        } else {
            let cotangents = instantiate(g, cotangents, ys, &vec![true; ys.len()]);
            g.inline(&self.pullback, &[args, ys, &cotangents].concat())
        };
        Ok(vec![None; self.shared].into_iter().chain(terms.into_iter().map(Some)).collect())
    }

    /// A linear one on other operands, in place of `xs`, with results like `ys`.
    fn on(
        &self,
        g: &mut Graph,
        shared: &[Value],
        others: &[Option<Value>],
        xs: &[Value],
        ys: &[Value],
    ) -> Vec<Value> {
        let others = instantiate(g, others, xs, &vec![true; xs.len()]);
        g.control(Control::Adjoint(self.clone()), &[shared, &others].concat(), g.types(ys))
    }

    fn check_captures(&self, active: &[bool]) -> Result<()> {
        let captured: Vec<_> =
            active.iter().enumerate().map(|(i, &is)| is && i < self.shared).collect();
        match active_outputs(&self.body, &captured).contains(&true) {
            false => Ok(()),
            true if self.linear => Err(NotDifferentiable::Fixed),
            true => Err(NotDifferentiable::Captured),
        }
    }
}
