//! Limited-memory BFGS.

use std::collections::VecDeque;

use anyhow::Result;

use super::line_search::search;
use super::{Iterate, Objective, add_scaled, dot};

/// Limited-memory BFGS with a strong Wolfe line search. None of its tests depends on the
/// objective's scale.
#[derive(Debug)]
pub struct Lbfgs {
    memory: usize,
    noise: f64,
    history: VecDeque<Secant>,
}

/// A step `s`, and the change `y` that it made in the gradient.
#[derive(Debug)]
struct Secant {
    s: Vec<f64>,
    y: Vec<f64>,
    /// s · y
    curvature: f64,
}

impl Lbfgs {
    /// An optimiser that remembers the last `memory` steps.
    pub fn new(memory: usize) -> Self {
        Self { memory, noise: 0.0, history: VecDeque::new() }
    }

    /// Declares that rounding may move the objective's value by this share. Slopes then decide
    /// between values that close, so progress goes on after a step gains less than the noise.
    pub fn with_noise(self, noise: f64) -> Self {
        Self { noise, ..self }
    }

    /// The next point; `None` once even the steepest descent finds no better one.
    ///
    /// # Errors
    ///
    /// If the objective fails.
    pub fn step(
        &mut self,
        objective: &mut impl Objective,
        at: &Iterate,
    ) -> Result<Option<Iterate>> {
        loop {
            let step = if self.history.is_empty() { at.gradient_norm().recip() } else { 1.0 };
            match search(objective, at, &self.direction(&at.gradient), step, self.noise)? {
                Some(next) => {
                    self.remember(at, &next);
                    return Ok(Some(next));
                }
                None if self.history.is_empty() => return Ok(None),
                None => self.history.clear(),
            }
        }
    }

    /// −H·gradient by the two-loop recursion, where H estimates the inverse Hessian.
    fn direction(&self, gradient: &[f64]) -> Vec<f64> {
        let mut direction: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
        let mut weights = Vec::with_capacity(self.history.len());
        for secant in self.history.iter().rev() {
            let weight = dot(&secant.s, &direction) / secant.curvature;
            add_scaled(&mut direction, -weight, &secant.y);
            weights.push(weight);
        }
        if let Some(last) = self.history.back() {
            let scale = last.curvature / dot(&last.y, &last.y);
            direction.iter_mut().for_each(|value| *value *= scale);
        }
        for (secant, weight) in self.history.iter().zip(weights.iter().rev()) {
            let correction = weight - dot(&secant.y, &direction) / secant.curvature;
            add_scaled(&mut direction, correction, &secant.s);
        }
        direction
    }

    fn remember(&mut self, from: &Iterate, to: &Iterate) {
        let minus = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a - b).collect::<Vec<_>>();
        let (s, y) = (minus(&to.x, &from.x), minus(&to.gradient, &from.gradient));
        let curvature = dot(&s, &y);
        // H stays positive definite only if s and y make an acute angle.
        if curvature > 1e-10 * (dot(&s, &s) * dot(&y, &y)).sqrt() {
            self.history.push_back(Secant { s, y, curvature });
        }
        if self.history.len() > self.memory {
            self.history.pop_front();
        }
    }
}
