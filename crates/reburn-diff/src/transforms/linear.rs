//! A function recorded once, to which either derivative can be applied any number of times.

use super::{operands, refill, require_alike, specs};
use crate::compat::raw::{Raw, Spec};
use crate::trace::marker::{Flow, Kind};
use crate::trace::region::{self, Hand, Purpose, Recorded};
use crate::tree::Tree;
use crate::tree::arithmetic::no_variables;
use crate::tree::flat::{Flat, Methods};
use crate::{Error, constant, trace};

/// Stages the argument that a derivative is taken with respect to.
pub(super) fn variables<X: Tree<K>, K>(name: &str, x: &X) -> X {
    let flat = Flat::of(x);
    if flat.variables().next().is_none() {
        no_variables(name).raise();
    }
    if flat.has_module() {
        trace::differentiates_module();
    }
    let ids: Vec<_> = flat.0.iter().filter_map(|leaf| leaf.id).collect();
    let x = Methods::new().build(x, flat, trace::STAGE);
    if trace::stage::any_is_derived(&ids) {
        Error::Unsupported(format!(
            "{name}: one of the module's parameters is computed on burn's tape from another with its \
             id, and is neither that one nor its transpose, so its share of the derivative is \
             unknown; compute it in `forward`, or `detach` it if it is a parameter of its own"
        ))
        .raise();
    }
    x
}

/// A recorded function from `X` to `Y`, and the point where it is differentiated.
pub(super) struct Linearized<'a, X, Y> {
    name: &'a str,
    point: X,
    pub body: Recorded<Y>,
}

impl<'a, X, Y> Linearized<'a, X, Y> {
    pub fn new<KX, KY>(name: &'a str, f: impl FnOnce(X) -> Y, x: &X) -> Self
    where
        X: Tree<KX>,
        Y: Tree<KY>,
    {
        Self::with_results(name, |x| super::returned(f(x)), variables(name, x))
    }

    /// `f` also says which tensors are its results. `point` is traced.
    pub fn with_results<K>(
        name: &'a str,
        f: impl FnOnce(X) -> (Y, Vec<(Raw, Flow)>),
        point: X,
    ) -> Self
    where
        X: Tree<K>,
    {
        let run = |parameters: Vec<Raw>| f(refill(&point, &mut parameters.into_iter()));
        let body = Recorded::record(Purpose::Derivative, specs(&point), run);
        Self { name, point, body }
    }

    pub fn point(&self) -> &X {
        &self.point
    }

    pub fn value<KX, KY>(&self) -> Y
    where
        X: Tree<KX>,
        Y: Tree<KY>,
    {
        self.call(&self.point)
    }

    /// The function at another point.
    pub fn call<KX, KY>(&self, x: &X) -> Y
    where
        X: Tree<KX>,
        Y: Tree<KY>,
    {
        let x = constant(x);
        require_alike(
            self.name,
            ["the map's argument", "the right-hand side"],
            &specs(&x),
            &specs(&self.point),
        );
        let mut outputs = self.body.apply(
            Kind::Call(self.body.id),
            operands(&x),
            self.body.specs.clone(),
            Vec::new(),
        );
        refill(&self.body.result, &mut outputs)
    }

    /// The value, and the Jacobian times `v`.
    pub fn jvp<KX, KY>(&self, v: &X) -> (Y, Y)
    where
        X: Tree<KX>,
        Y: Tree<KY>,
    {
        let (point, v, body) = (Flat::of(&self.point), constant(v), &self.body);
        require_alike(self.name, ["the tangent", "the argument"], &specs(&v), &specs(&self.point));
        let kind = Kind::Jvp { body: body.id, variables: point.variable_of_operands() };
        let tangents = region::handed(body.specs.clone(), Hand::Live).collect();
        let mut outputs = body.apply(
            kind,
            [point.operands(), operands(&v)].concat(),
            body.specs.clone(),
            tangents,
        );
        (refill(&body.result, &mut outputs), refill(&body.result, &mut outputs))
    }

    /// The value, and the transposed Jacobian times `w`.
    pub fn vjp<KX, KY>(&self, w: &Y) -> (Y, X)
    where
        X: Tree<KX>,
        Y: Tree<KY>,
    {
        let w = Flat::of(&constant(w));
        // Tied results count once, unless each has a cotangent of its own.
        let is_tied = |i: usize| w.0.get(i).is_none_or(|leaf| leaf.tie.is_some());
        let variables = Flat::of(&self.body.result).untied(is_tied).variable_of_operands();
        let w = w.operands();
        require_alike(
            self.name,
            ["the cotangent", "the closure's result"],
            &Spec::all(&w),
            &self.body.specs,
        );
        self.pull_back(
            w.into_iter().enumerate().filter(|(i, _)| variables[*i] == Some(*i)).collect(),
        )
    }

    /// [`vjp`](Self::vjp) for cotangents of the results at these positions only.
    pub fn pull_back<KX, KY>(&self, seeds: Vec<(usize, Raw)>) -> (Y, X)
    where
        X: Tree<KX>,
        Y: Tree<KY>,
    {
        let (point, body) = (Flat::of(&self.point), &self.body);
        let (seeded, seeds): (Vec<_>, Vec<_>) = seeds.into_iter().unzip();
        let kind = Kind::Vjp { body: body.id, variables: point.variable_of_operands(), seeded };
        let cotangents = region::handed(specs(&self.point), Hand::Live).collect();
        let mut outputs =
            body.apply(kind, [point.operands(), seeds].concat(), body.specs.clone(), cotangents);
        let value = refill(&body.result, &mut outputs);
        (value, point.with_operands(&mut outputs).map_variables(|x| x).into_tree(&self.point))
    }
}
