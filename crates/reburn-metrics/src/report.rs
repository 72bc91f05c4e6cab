//! Values as named numbers.

use std::fmt;
use std::ops::Index;

use serde::{Serialize, Serializer};

use crate::Interval;

/// Named numbers in a fixed order, each `None` where it is undefined. It serialises as a map.
/// JSON has no infinity or NaN, so there a value that has diverged is `null` too.
///
/// A value with parts takes one entry for each, named like `recall/0`, `recall/cat` or `loss/low`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub(crate) entries: Vec<(String, Option<f64>)>,
}

impl Report {
    /// A value's estimates, under the empty name.
    pub(crate) fn of(value: &impl Estimate) -> Self {
        let mut report = Self::default();
        value.estimates("", &mut report);
        report
    }

    /// The entry of that name, if there is one. Indexing by the name panics if there isn't.
    pub fn get(&self, name: &str) -> Option<Option<f64>> {
        self.entry(name).copied()
    }

    fn entry(&self, name: &str) -> Option<&Option<f64>> {
        self.entries.iter().find(|entry| entry.0 == name).map(|entry| &entry.1)
    }

    /// The entries in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Option<f64>)> {
        self.entries.iter().map(|(name, value)| (name.as_str(), *value))
    }
}

impl Index<&str> for Report {
    type Output = Option<f64>;

    #[track_caller]
    fn index(&self, name: &str) -> &Option<f64> {
        let Some(entry) = self.entry(name) else {
            let names: Vec<_> = self.iter().map(|(name, _)| name).collect();
            panic!("the report has no entry {name:?}; it has {names:?}")
        };
        entry
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(4);
        let entries = self.iter().map(|(name, value)| match value {
            Some(value) => format!("{name} {value:.digits$}"),
            None => format!("{name} undefined"),
        });
        f.write_str(&entries.collect::<Vec<_>>().join(", "))
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.entries.iter().map(|(name, value)| (name, value)))
    }
}

/// A value that can go into a [`Report`].
pub trait Reportable {
    /// Adds the value's numbers, under `name` or under names that start with `name/`.
    fn report(&self, name: &str, report: &mut Report);
}

impl Reportable for Option<f64> {
    fn report(&self, name: &str, report: &mut Report) {
        report.entries.push((name.to_owned(), *self));
    }
}

impl Reportable for Option<Interval> {
    fn report(&self, name: &str, report: &mut Report) {
        self.scalar().report(name, report);
        self.map(|interval| interval.low).report(&format!("{name}/low"), report);
        self.map(|interval| interval.high).report(&format!("{name}/high"), report);
    }
}

impl<V: Reportable> Reportable for Vec<V> {
    fn report(&self, name: &str, report: &mut Report) {
        self.iter().enumerate().for_each(|(at, part)| part.report(&format!("{name}/{at}"), report));
    }
}

impl<V: Reportable> Reportable for Vec<(String, V)> {
    fn report(&self, name: &str, report: &mut Report) {
        self.iter().for_each(|(own, part)| part.report(&format!("{name}/{own}"), report));
    }
}

impl Reportable for Report {
    fn report(&self, name: &str, report: &mut Report) {
        self.entries.report(name, report);
    }
}

/// A value that is, or centres on, one number.
pub trait Scalar {
    /// That number, or `None` if it is undefined.
    fn scalar(&self) -> Option<f64>;
}

impl Scalar for Option<f64> {
    fn scalar(&self) -> Option<f64> {
        *self
    }
}

impl Scalar for Option<Interval> {
    fn scalar(&self) -> Option<f64> {
        self.map(|interval| interval.value)
    }
}

/// A value whose numbers a [`Bootstrap`](crate::wrappers::Bootstrap) can give intervals for.
pub trait Estimate {
    /// The value with an interval in place of each number.
    type Intervals;

    /// Adds the numbers that get an interval, under `name` or under names that start with `name/`.
    fn estimates(&self, name: &str, report: &mut Report);

    /// Puts together the intervals that `of` gives for those names.
    fn intervals(&self, name: &str, of: &dyn Fn(&str) -> Option<Interval>) -> Self::Intervals;
}

impl<V: Scalar> Estimate for V {
    type Intervals = Option<Interval>;

    fn estimates(&self, name: &str, report: &mut Report) {
        self.scalar().report(name, report);
    }

    fn intervals(&self, name: &str, of: &dyn Fn(&str) -> Option<Interval>) -> Self::Intervals {
        of(name)
    }
}

impl<V: Estimate> Estimate for Vec<V> {
    type Intervals = Vec<V::Intervals>;

    fn estimates(&self, name: &str, report: &mut Report) {
        self.iter().enumerate().for_each(|(at, it)| it.estimates(&format!("{name}/{at}"), report));
    }

    fn intervals(&self, name: &str, of: &dyn Fn(&str) -> Option<Interval>) -> Self::Intervals {
        self.iter().enumerate().map(|(at, it)| it.intervals(&format!("{name}/{at}"), of)).collect()
    }
}

impl<V: Estimate> Estimate for Vec<(String, V)> {
    type Intervals = Vec<(String, V::Intervals)>;

    fn estimates(&self, name: &str, report: &mut Report) {
        self.iter().for_each(|(own, it)| it.estimates(&format!("{name}/{own}"), report));
    }

    fn intervals(&self, name: &str, of: &dyn Fn(&str) -> Option<Interval>) -> Self::Intervals {
        let part =
            |(own, it): &(String, V)| (own.clone(), it.intervals(&format!("{name}/{own}"), of));
        self.iter().map(part).collect()
    }
}

/// Each entry gains the entries `low` and `high`.
impl Estimate for Report {
    type Intervals = Self;

    fn estimates(&self, name: &str, report: &mut Report) {
        self.report(name, report);
    }

    fn intervals(&self, name: &str, of: &dyn Fn(&str) -> Option<Interval>) -> Self {
        let mut report = Self::default();
        self.iter().for_each(|(own, _)| of(&format!("{name}/{own}")).report(own, &mut report));
        report
    }
}
