//! Descriptions of metrics, and tuples of them.

use serde_json::{Value, json};

use crate::custom::{Measure, Statistic};
use crate::engine::states::States;
use crate::engine::stream::screened;
use crate::input::Input;
use crate::{Error, ErrorKind, Metric, Result};

/// The description of a metric: what it measures, with which settings, and no state.
///
/// Every [`Measure`] is one, and so is a [`Collection`](crate::Collection). So is a tuple of
/// definitions that take the same input: it computes each distinct statistic once, and returns a
/// tuple. To add one, implement `Measure`: this trait's hidden methods may change in any release.
///
/// ```
/// use reburn_metrics::prelude::*;
///
/// let mut range = (Min::new(), Max::new()).init()?;
/// range.update([3.0, 1.0, 2.0])?;
/// assert_eq!(range.compute()?, (Some(1.0), Some(3.0)));
/// assert_eq!(range.statistic_count(), 1);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
pub trait Definition: Clone + Send + Sync + 'static {
    /// What `update` takes.
    type Input: Input;
    /// What `compute` returns.
    type Output;

    /// Checks the settings, and starts a metric that has seen nothing.
    fn init(&self) -> Result<Metric<Self>> {
        Metric::new(self.clone())
    }

    /// The value of a single batch, off the tape.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(Mean::new().evaluate([1.0, 2.0])?, Some(1.5));
    /// # Ok::<(), reburn_metrics::Error>(())
    /// ```
    fn evaluate(&self, input: impl Into<Self::Input>) -> Result<Self::Output> {
        let within = |error: Error| error.within(format_args!("{}::evaluate", self.name()));
        let mut states = States::of(self).map_err(within)?;
        let tables = screened(&states, &input.into()).map_err(within)?;
        states.fold(&tables);
        Ok(self.read(&states))
    }

    /// The name that errors use.
    fn name(&self) -> String;

    /// Checks the settings, and adds the statistics that `read` needs.
    #[doc(hidden)]
    fn plan(&self, states: &mut States<Self::Input>) -> Result<()>;

    #[doc(hidden)]
    fn read(&self, states: &States<Self::Input>) -> Self::Output;

    /// Everything that must agree for a merge or a load.
    #[doc(hidden)]
    fn describe(&self) -> Result<Value>;
}

impl<M: Measure> Definition for M {
    type Input = <M::Statistic as Statistic>::Input;
    type Output = M::Value;

    fn name(&self) -> String {
        M::NAME.to_owned()
    }

    fn plan(&self, states: &mut States<Self::Input>) -> Result<()> {
        self.check()?;
        states.require(self.statistic(), self.value_footprint());
        Ok(())
    }

    fn read(&self, states: &States<Self::Input>) -> M::Value {
        self.value(states.get(&self.statistic()))
    }

    fn describe(&self) -> Result<Value> {
        let settings = serde_json::to_value(self).map_err(|cause| {
            Error::new(ErrorKind::Config, format!("the settings can't be serialised: {cause}"))
        })?;
        Ok(json!({ "metric": M::NAME, "settings": settings }))
    }
}

macro_rules! tuples {
    ($(($($member:ident $index:tt),+))+) => {$(
        impl<A: Definition, $($member: Definition<Input = A::Input>),+> Definition
            for (A, $($member),+)
        {
            type Input = A::Input;
            type Output = (A::Output, $($member::Output),+);

            fn name(&self) -> String {
                format!("({})", [self.0.name(), $(self.$index.name()),+].join(", "))
            }

            fn plan(&self, states: &mut States<A::Input>) -> Result<()> {
                self.0.plan(states).map_err(|error| error.within(self.0.name()))?;
                $(self.$index.plan(states).map_err(|error| error.within(self.$index.name()))?;)+
                Ok(())
            }

            fn read(&self, states: &States<A::Input>) -> Self::Output {
                (self.0.read(states), $(self.$index.read(states)),+)
            }

            fn describe(&self) -> Result<Value> {
                Ok(Value::Array(vec![self.0.describe()?, $(self.$index.describe()?),+]))
            }
        }
    )+};
}

tuples! {
    (B 1)
    (B 1, C 2)
    (B 1, C 2, D 3)
    (B 1, C 2, D 3, E 4)
    (B 1, C 2, D 3, E 4, F 5)
    (B 1, C 2, D 3, E 4, F 5, G 6)
    (B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
