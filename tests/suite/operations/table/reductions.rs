//! Reductions and running reductions.

use burn::prelude::*;

use crate::operations::case::{Burn, Case, case, flat, join};

pub fn cases() -> Vec<Case> {
    vec![
        case("sum", |a| a.tensor().sum()),
        case("sum_dim", |a| a.tensor().sum_dim(1)),
        case("sum_dims", |a| a.tensor().sum_dims(&[2, 0])),
        case("sum of merged axes", |a| {
            let [b, c, d] = a.shape();
            let x = a.any([b, c, d]).swap_dims(0, 1);
            join([
                flat(x.clone().reshape([c, b * d]).sum_dim(1)),
                flat(x.reshape([d, b * c]).sum_dim(0)),
            ])
        }),
        case("mean", |a| a.any([2, 3, 2]).mean()),
        case("mean_dim", |a| a.tensor().mean_dim(2)),
        case("var", |a| a.any([2, 4]).var(1)).where_burn(Burn::RoundsDivisor),
        case("var_mean_bias", |a| {
            let (variance, mean) = a.tensor().var_mean_bias(2);
            variance * mean
        })
        .where_burn(Burn::RoundsDivisor),
        case("cov", |a| a.any([4, 2]).cov(0, 1)).where_burn(Burn::RoundsDivisor),
        case("prod", |a| a.within(0.7, 1.3).prod()),
        case("prod_dim", |a| {
            let [n, len] = a.shape();
            a.any([n, 3 * len]).prod_dim(1)
        }),
        case("max", |a| a.tensor().max()),
        case("min", |a| a.tensor().min()),
        case("max_dim", |a| a.tensor().max_dim(1)),
        case("min_dims", |a| a.tensor().min_dims(&[0, 2])),
        case("max_abs", |a| a.tensor().max_abs()),
        case("max_abs_dim", |a| a.tensor().max_abs_dim(2)),
        case("max_dim_with_indices", |a| {
            let (values, indices) = a.tensor().max_dim_with_indices(1);
            values + a.float(indices)
        }),
        case("min_dim_with_indices", |a| {
            let (values, indices) = a.tensor().min_dim_with_indices(2);
            values + a.float(indices)
        }),
        case("argmax and argmin", |a| {
            let x = a.tensor();
            join([x.clone().argmax(1), x.argmin(2)].map(|x| flat(a.float(x))))
        }),
        case("any and all", |a| {
            let x = a.tensor().round();
            let whole = [x.clone().any(), x.clone().all()].map(|x| a.flags(x));
            join([
                join(whole),
                join([x.clone().any_dim(1), x.all_dim(2)].map(|x| flat(a.flags(x)))),
            ])
        }),
        case("cumsum", |a| a.tensor().cumsum(1)),
        case("cumprod", |a| lines(a).cumprod(1)),
        case("cummax", |a| lines(a).cummax(1)),
        case("cummin", |a| lines(a).cummin(1)),
    ]
}

fn lines(a: &mut crate::operations::args::Args) -> Tensor<2> {
    let [n, len] = a.shape();
    a.any([n, (3 * len).saturating_sub(2)])
}
