//! Operations that move elements to places given by a tensor.

use burn::prelude::*;
use burn::tensor::IndexingUpdateOp as Update;

use crate::operations::case::{Burn, Case, case, case_with, flat, join};

pub fn cases() -> Vec<Case> {
    let mut cases = vec![
        case("gather", |a| {
            let [b, n, c] = a.shape();
            a.any([b, 4, c]).gather(1, a.indices([b, n, c], 4))
        }),
        case("gather at constant indices", |a| {
            a.any([2, 3]).gather(1, Tensor::from_ints([[2, 2], [0, 1]], &a.device()))
        }),
        case("gather from a constant", |a| {
            let table = Tensor::from_data([[0.5, -1.0, 2.0]], (&a.device(), a.dtype()));
            table.gather(1, a.indices([1, 4], 3))
        }),
        case("select", |a| {
            let [b, n, c] = a.shape();
            a.any([b, 4, c]).select(1, a.indices([n], 4))
        }),
        case("take", |a| a.any([4, 2]).take::<2, 3>(0, a.indices([2, 3], 4))),
        case("gather_nd", |a| {
            let [n, c] = a.shape();
            a.any([3, 4, c]).gather_nd::<3, 3>(a.indices([n, 2, 2], 3))
        }),
        case("sort", |a| a.tensor().sort(1)),
        case("sort_descending_with_indices", |a| {
            let (values, indices) = a.tensor().sort_descending_with_indices(2);
            values + a.float(indices)
        }),
        case("argsort", |a| {
            let x = a.tensor();
            a.float(x.argsort(0))
        }),
        case("topk", |a| {
            let [b, c] = a.shape();
            a.any([b, 5, c]).topk(2, 1)
        }),
        case("topk_with_indices and argtopk", |a| {
            let x = a.any([2, 5]);
            let (values, indices) = x.clone().topk_with_indices(3, 1);
            join([values, a.float(indices), a.float(x.argtopk(2, 1))].map(flat))
        }),
        case("median", |a| a.any([2, 5]).median(1)),
    ];
    for update in [Update::Add, Update::Assign, Update::Mul, Update::Min, Update::Max] {
        // Three updates of two places: some must collide, and burn's gradients assume that none do.

        let colliding = [
            case_with(&format!("colliding scatter {update:?}"), update, |a, update| {
                let [b, c] = a.shape();
                flat(a.any([b, 3, c]).scatter(1, a.indices([b, 3, c], 2), a.any([b, 3, c]), update))
            }),
            case_with(&format!("colliding select_assign {update:?}"), update, |a, update| {
                let n = a.len();
                flat(a.any([n, 3]).select_assign(1, a.indices([3], 2), a.any([n, 3]), update))
            }),
            case_with(&format!("colliding scatter_nd {update:?}"), update, |a, update| {
                flat(a.any([2, 3, 2]).scatter_nd(a.indices([5, 2], 2), a.any([5, 2]), update))
            }),
        ];
        let exempt = |case: Case| {
            if update == Update::Add { case } else { case.where_burn(Burn::HasNoGradient) }
        };
        cases.extend(colliding.map(exempt));
        cases.push(case_with(&format!("scatter {update:?}"), update, |a, update| {
            let [b, n] = a.shape();
            let distinct = a.any([b, 4]).argsort(1).narrow(1, 0, n);
            flat(a.any([b, 4]).scatter(1, distinct, a.any([b, n]), update))
        }));
    }
    cases
}
