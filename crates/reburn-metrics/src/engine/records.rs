//! Checked rows, kept in a list so that a bootstrap can fold them again.
//!
//! The layouts here are part of the saved format. A *run* is a count and then so many numbers.

use std::collections::BTreeMap;

use super::batch::{Field, Rows};
use super::lists::Lists;
use crate::custom::Statistic;
use crate::state::List;

/// What a bootstrap may draw from a statistic's table.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Draw {
    Rows,
    /// All the rows that have one id in this column.
    Groups(usize),
    Nothing,
}

impl Draw {
    pub(crate) fn of<S: Statistic>() -> Self {
        match S::GROUP_COLUMN {
            Some(column) => Self::Groups(column),
            None if S::INDEPENDENT_ROWS => Self::Rows,
            None => Self::Nothing,
        }
    }

    fn column(self) -> Option<usize> {
        if let Self::Groups(column) = self { Some(column) } else { None }
    }
}

/// What is drawn as one. It is folded piece by piece, and a piece has a table for each statistic.
pub(crate) struct Unit(Vec<Vec<Rows>>);

impl Unit {
    /// The pieces of the draw of that number. It becomes their id, so that a group that is drawn
    /// twice counts as two.
    pub(crate) fn drawn(&mut self, number: usize, draws: &[Draw]) -> &[Vec<Rows>] {
        for (table, draw) in self.0.iter_mut().flat_map(|piece| piece.iter_mut().zip(draws)) {
            if let Some(column) = draw.column() {
                table.fields[column].values.fill(number as f64);
            }
        }
        &self.0
    }
}

/// Appends a run for each row: its weight, and a run for each column. If there are lists, an empty
/// run follows, which no column is, and then a run for each list.
pub(crate) fn record_rows(rows: &Rows, records: &mut List) {
    for row in rows.iter() {
        let columns = (0..rows.fields.len()).map(|column| row.values(column));
        let divider = (!rows.lists.is_empty()).then_some([].as_slice());
        let runs = columns.chain(divider).chain((0..rows.lists.len()).map(|list| row.list(list)));
        let len = 1 + runs.clone().map(|run| 1 + run.len()).sum::<usize>();
        records.extend(&[len as f64, row.weight()]);
        runs.for_each(|run| push_run(records, run));
    }
}

/// The rows or groups that [`record_rows`] kept, in an order that doesn't depend on their arrival.
pub(crate) fn row_units(records: &[f64], draw: Draw) -> Vec<Unit> {
    let field = |values: &[f64]| Field { name: "", width: values.len(), values: values.to_vec() };
    let piece = |(&weight, rest): (&f64, &[f64])| {
        let mut runs = runs(rest);
        let fields = runs.by_ref().take_while(|run| !run.is_empty()).map(field).collect();
        let lists = runs.map(|run| Lists::from_rows("", std::iter::once(run))).collect();
        let weights = (weight != 1.0).then(|| vec![weight]);
        vec![Rows { len: 1, fields, lists, weights, samples: 1, dropped: Vec::new() }]
    };
    units(sorted(records).into_iter().filter_map(<[f64]>::split_first).map(piece), &[draw])
}

/// Appends a run for each sample of a batch, or for each group in it, with a run for each table.
pub(crate) fn record_units(tables: &[Rows], draws: &[Draw], records: &mut List) {
    let mut record = |piece: Vec<Rows>| {
        if piece.iter().any(|table| table.len > 0) {
            let mut run = List::default();
            piece.iter().for_each(|table| push_run(&mut run, &encode(table)));
            push_run(records, &run);
        }
    };
    // Without tables the groups are taken, of which there are none.
    let Some(columns) = draws.iter().map(|draw| draw.column()).collect::<Option<Vec<_>>>() else {
        let mut samples: Vec<_> = tables.iter().map(Rows::by_sample).collect();
        let pieces = std::iter::from_fn(|| samples.iter_mut().map(Iterator::next).collect());
        return pieces.for_each(record);
    };
    let mut groups = BTreeMap::<_, Vec<Vec<usize>>>::new();
    for (at, (table, column)) in tables.iter().zip(columns).enumerate() {
        for (index, row) in table.iter().enumerate() {
            let group = groups.entry(id(row.value(column)));
            group.or_insert_with(|| vec![Vec::new(); tables.len()])[at].push(index);
        }
    }
    for rows in groups.into_values() {
        let select = |(table, rows): (&Rows, Vec<usize>)| table.select(rows.into_iter());
        record(tables.iter().zip(rows).map(select).collect());
    }
}

/// The samples or groups that [`record_units`] kept, in an order that doesn't depend on their arrival.
pub(crate) fn recorded_units(records: &[f64], draws: &[Draw]) -> Vec<Unit> {
    let piece = |record| runs(record).map(decode).collect::<Option<Vec<_>>>();
    units(sorted(records).into_iter().filter_map(piece), draws)
}

fn units(pieces: impl Iterator<Item = Vec<Rows>>, draws: &[Draw]) -> Vec<Unit> {
    if draws.contains(&Draw::Rows) {
        return pieces.map(|piece| Unit(vec![piece])).collect();
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for piece in pieces {
        let first = |(table, draw): (&Rows, &Draw)| table.column(draw.column()?).first().copied();
        let group = piece.iter().zip(draws).find_map(first).map(id);
        groups.entry(group).or_default().push(piece);
    }
    groups.into_values().map(Unit).collect()
}

/// Adding zero turns -0 into 0.
fn id(group: f64) -> u64 {
    (group + 0.0).to_bits()
}

/// The number of rows, and then runs: the columns' widths, the weights if any, each column, and each
/// list's bounds and values.
fn encode(table: &Rows) -> List {
    let mut numbers = List::default();
    numbers.push(table.len as f64);
    let widths: Vec<_> = table.fields.iter().map(|field| field.width as f64).collect();
    push_run(&mut numbers, &widths);
    // Weights of 1 are left out, so that giving them doesn't change the order of the records.
    let weights = table.weights.as_deref().filter(|all| all.iter().any(|&weight| weight != 1.0));
    push_run(&mut numbers, weights.unwrap_or_default());
    table.fields.iter().for_each(|field| push_run(&mut numbers, &field.values));
    for lists in &table.lists {
        push_run(&mut numbers, &lists.bounds.iter().map(|&at| at as f64).collect::<Vec<_>>());
        push_run(&mut numbers, &lists.values);
    }
    numbers
}

fn decode(numbers: &[f64]) -> Option<Rows> {
    let (&len, rest) = numbers.split_first()?;
    let mut runs = runs(rest);
    let (widths, weights) = (runs.next()?, runs.next()?);
    let field = |&width: &f64| {
        Some(Field { name: "", width: width as usize, values: runs.next()?.to_vec() })
    };
    let fields = widths.iter().map(field).collect::<Option<_>>()?;
    let list = || {
        let bounds = runs.next()?.iter().map(|&at| at as usize).collect();
        Some(Lists { name: "", bounds, values: runs.next()?.to_vec() })
    };
    let lists = std::iter::from_fn(list).collect();
    let weights = (!weights.is_empty()).then(|| weights.to_vec());
    Some(Rows { len: len as usize, fields, lists, weights, samples: 1, dropped: Vec::new() })
}

fn push_run(list: &mut List, run: &[f64]) {
    list.push(run.len() as f64);
    list.extend(run);
}

fn runs(mut values: &[f64]) -> impl Iterator<Item = &[f64]> {
    std::iter::from_fn(move || {
        let (&len, rest) = values.split_first()?;
        let run;
        (run, values) = rest.split_at_checked(len as usize)?;
        Some(run)
    })
}

fn sorted(records: &[f64]) -> Vec<&[f64]> {
    let mut records: Vec<_> = runs(records).collect();
    records
        .sort_unstable_by(|a, b| a.iter().map(|x| x.to_bits()).cmp(b.iter().map(|x| x.to_bits())));
    records
}
