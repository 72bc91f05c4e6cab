//! Many derivative products at one point.

use std::rc::Rc;

use burn::prelude::*;

use super::call::transform;
use super::linear::Linearized;
use super::{operands, refill, specs, tensors};
use crate::build::stages::Product;
use crate::compat::capture;
use crate::compat::raw::{self, Raw, Spec};
use crate::error::or_panic;
use crate::run::products::Products;
use crate::tree::flat::{Flat, Methods, Rebuild, check_alike};
use crate::{Error, Settings, Statistics, Tape, Tree, constant, trace, tree, try_linear_callback};

const NAME: &str = "linearize";

/// `f(x)`, and its derivative there, ready for any number of products.
///
/// `f` is computed once, and what the products need of it is kept, so each does only its linear work. What is
/// in a loop or a [`checkpoint`](crate::checkpoint) is computed again each time. Outside a transform, results
/// are off burn's tape, and running statistics are left alone.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{grad, linearize};
///
/// // Products with one Hessian, as Newton's method with conjugate gradients needs.
/// let x = Tensor::<1>::from_floats([1.0, 2.0], &Device::flex());
/// let (slope, curvature) = linearize(|x| grad(|x| x.powi_scalar(3).sum(), &x), &x);
/// assert_eq!(curvature.jvp(&x.ones_like()).into_data(), TensorData::from([6.0_f32, 12.0]));
/// assert_eq!(curvature.jvp(&slope).into_data(), TensorData::from([18.0_f32, 144.0]));
/// ```
///
/// # Panics
///
/// Where [`try_linearize`] returns an error.
#[track_caller]
pub fn linearize<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl Fn(X) -> Y,
    x: &X,
) -> (Y, Linearization<X, Y>) {
    or_panic(try_linearize(f, x))
}

/// [`linearize`], with a refusal as an error. If only one mode exists, the other's products are refused.
pub fn try_linearize<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl Fn(X) -> Y,
    x: &X,
) -> Result<(Y, Linearization<X, Y>), Error> {
    if trace::is_active() {
        return trace::nested(NAME, || {
            let function = Linearized::new(NAME, f, x);
            (function.value(), Linearization(Form::Traced(function)))
        });
    }
    let point = match Point::new(&f, x, [true, true], String::new()) {
        Err(Error::NotDifferentiable(refusal)) => {
            match Point::new(&f, x, [true, false], refusal.clone()) {
                Err(Error::NotDifferentiable(_)) => Point::new(&f, x, [false, true], refusal),
                forward => forward,
            }
        }
        both => both,
    }?;
    Ok((constant(&point.y), Linearization(Form::Real(Rc::new(point)))))
}

/// The derivative of a function at one point, from [`linearize`].
///
/// One that was made outside any transform can be used inside one, such as a solver's, where it acts as a
/// [`linear_callback`](crate::linear_callback).
pub struct Linearization<X, Y>(Form<X, Y>);

enum Form<X, Y> {
    /// The program merges the work that its products share.
    Traced(Linearized<'static, X, Y>),
    Real(Rc<Point<X, Y>>),
}

impl<X: 'static, Y: 'static> Linearization<X, Y> {
    /// The Jacobian times `v`.
    ///
    /// # Panics
    ///
    /// Where [`try_jvp`](Self::try_jvp) returns an error.
    #[track_caller]
    pub fn jvp<KX: 'static, KY: 'static>(&self, v: &X) -> Y
    where
        X: Tree<KX>,
        Y: Tree<KY>,
    {
        or_panic(self.try_jvp(v))
    }

    /// The transposed Jacobian times `w`.
    ///
    /// # Panics
    ///
    /// Where [`try_vjp`](Self::try_vjp) returns an error.
    #[track_caller]
    pub fn vjp<KX: 'static, KY: 'static>(&self, w: &Y) -> X
    where
        X: Tree<KX>,
        Y: Tree<KY>,
    {
        or_panic(self.try_vjp(w))
    }

    /// [`jvp`](Self::jvp), with a refusal as an error.
    pub fn try_jvp<KX: 'static, KY: 'static>(&self, v: &X) -> Result<Y, Error>
    where
        X: Tree<KX>,
        Y: Tree<KY>,
    {
        match &self.0 {
            Form::Traced(function) => transform(NAME, || tensors(v), || function.jvp(v).1),
            Form::Real(point) if !trace::is_active() => point.jvp(v),
            Form::Real(point) => {
                point.check(FORWARD, &specs(v))?;
                let [forward, reverse] = point.on_leaves();
                let leaves = try_linear_callback(
                    forward,
                    reverse,
                    &(),
                    &tree::leaves(v),
                    &tree::leaves(&point.y),
                )?;
                Ok(tree::with_leaves(&constant(&point.y), leaves))
            }
        }
    }

    /// [`vjp`](Self::vjp), with a refusal as an error.
    pub fn try_vjp<KX: 'static, KY: 'static>(&self, w: &Y) -> Result<X, Error>
    where
        X: Tree<KX>,
        Y: Tree<KY>,
    {
        match &self.0 {
            Form::Traced(function) => transform(NAME, || tensors(w), || function.vjp(w).1),
            Form::Real(point) if !trace::is_active() => point.vjp(w),
            Form::Real(point) => {
                point.check(REVERSE, &specs(w))?;
                let [forward, reverse] = point.on_leaves();
                let leaves = try_linear_callback(
                    reverse,
                    forward,
                    &(),
                    &tree::leaves(w),
                    &tree::leaves(&point.x),
                )?;
                Ok(tree::with_leaves(&constant(&point.x), leaves))
            }
        }
    }
}

impl<X, Y> std::fmt::Debug for Linearization<X, Y> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Linearization").finish_non_exhaustive()
    }
}

const FORWARD: usize = 0;
const REVERSE: usize = 1;

/// The value, and each product that exists.
type Results<X, Y> = (Y, Option<Y>, Option<X>);
type Leaves = Vec<Tensor<1>>;

/// A function that has run on real tensors.
struct Point<X, Y> {
    x: X,
    y: Y,
    products: Products,
    /// For each mode that exists, its number among the products, its first leaf among the results, and the
    /// shapes of its direction.
    modes: [Option<(usize, usize, Vec<Spec>)>; 2],
    /// Why the other doesn't.
    refusal: String,
    template: Results<X, Y>,
    methods: Methods<Results<X, Y>>,
    /// The template's leaves. The value and the point stand in for the products.
    leaves: Flat,
}

impl<X, Y> Point<X, Y> {
    fn new<KX, KY>(
        f: impl FnOnce(X) -> Y,
        x: &X,
        wanted: [bool; 2],
        refusal: String,
    ) -> Result<Self, Error>
    where
        X: Tree<KX>,
        Y: Tree<KY>,
    {
        let settings =
            Settings::current().with_tape(Tape::Off).with_statistics(Statistics::Discard);
        let (methods, mut modes, mut products) =
            (Methods::<Results<X, Y>>::new(), [None, None], Vec::new());
        let (traced, template) = trace::record(NAME, settings, &tensors(x), methods, || {
            let function = Linearized::new(NAME, f, x);
            let y = function.value();
            let (mut end, counts) = (tensors(&y).len(), [tensors(&y).len(), tensors(x).len()]);
            let mut direction = |mode: usize, specs: Vec<Spec>| {
                let (direction, inputs) = trace::placeholders(&specs);
                modes[mode] = Some((products.len(), end, specs));
                products.push(Product { direction, results: end..end + counts[mode] });
                end += counts[mode];
                inputs.into_iter()
            };
            let point = function.point();
            let dy = wanted[FORWARD]
                .then(|| function.jvp(&refill(point, &mut direction(FORWARD, specs(point)))).1);
            let dx = wanted[REVERSE]
                .then(|| function.vjp(&refill(&y, &mut direction(REVERSE, specs(&y)))).1);
            (y, dy, dx)
        })?;
        let mut leaves = traced.result.clone();
        let (products, y) = Products::new(NAME, settings, traced, products)?;
        let stand_ins = [y.clone(), tensors(x).into_iter().map(raw::plain).collect()];
        let stand_ins =
            stand_ins.into_iter().zip(wanted).filter(|(_, wanted)| *wanted).flat_map(|(x, _)| x);
        leaves
            .0
            .iter_mut()
            .zip(y.into_iter().chain(stand_ins))
            .for_each(|(leaf, x)| leaf.tensor = x);
        let y = methods.build(&template, leaves.clone(), Rebuild::Real).0;
        Ok(Self {
            x: crate::stop_gradient(constant(x)),
            y,
            products,
            modes,
            refusal,
            template,
            methods,
            leaves,
        })
    }

    /// The product's number and its first leaf, if it exists and takes such a direction.
    fn check(&self, mode: usize, direction: &[Spec]) -> Result<(usize, usize), Error> {
        let Some((index, first, wanted)) = &self.modes[mode] else {
            return Err(Error::NotDifferentiable(self.refusal.clone()));
        };
        let what = [["the tangent", "the argument"], ["the cotangent", "the closure's result"]];
        check_alike(NAME, what[mode], direction, wanted).map(|()| (*index, *first))
    }

    fn product(&self, mode: usize, direction: Vec<Raw>) -> Result<Results<X, Y>, Error> {
        if direction.iter().any(capture::is_traced) {
            return Err(Error::escaped(NAME));
        }
        let ((index, first), mut leaves) =
            (self.check(mode, &Spec::all(&direction))?, self.leaves.clone());
        let results = self.products.run(index, direction)?;
        leaves.0[first..].iter_mut().zip(results).for_each(|(leaf, x)| leaf.tensor = x);
        Ok(self.methods.build(&self.template, leaves, Rebuild::Real))
    }

    fn jvp<K>(&self, v: &X) -> Result<Y, Error>
    where
        X: Tree<K>,
    {
        Ok(self.product(FORWARD, operands(v))?.1.expect("a product that exists is a result"))
    }

    fn vjp<K>(&self, w: &Y) -> Result<X, Error>
    where
        Y: Tree<K>,
    {
        Ok(self.product(REVERSE, operands(w))?.2.expect("a product that exists is a result"))
    }

    /// Both products on the trees' variables, where each is the other's transpose.
    fn on_leaves<KX: 'static, KY: 'static>(
        self: &Rc<Self>,
    ) -> [impl Fn((), Leaves) -> Leaves + use<X, Y, KX, KY>; 2]
    where
        X: Tree<KX> + 'static,
        Y: Tree<KY> + 'static,
    {
        [FORWARD, REVERSE].map(|mode| {
            let point = self.clone();
            move |(), leaves| match mode {
                FORWARD => tree::leaves(&or_panic(point.jvp(&tree::with_leaves(&point.x, leaves)))),
                _ => tree::leaves(&or_panic(point.vjp(&tree::with_leaves(&point.y, leaves)))),
            }
        })
    }
}
