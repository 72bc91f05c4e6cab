//! The rules that only burn's backends check. The capture device records anything.

use burn_ir::{
    AttentionOpIr, BaseOperationIr as Base, FloatOperationIr as Float, GridSample2dOpIr,
    ModuleOperationIr as Module, NumericOperationIr as Numeric, OperationIr, TensorIr,
};

use super::type_of;

/// What an operation needs and does not get, with the remedy.
type Checked = Result<(), String>;

/// Refuses operands that no backend gives a meaning.
pub(super) fn check(op: &OperationIr) -> Checked {
    match op {
        OperationIr::BaseFloat(op) | OperationIr::BaseInt(op) | OperationIr::BaseBool(op) => {
            base(op)
        }
        OperationIr::NumericFloat(_, op) | OperationIr::NumericInt(_, op) => numeric(op),
        OperationIr::Float(_, Float::GridSample2d(op)) => grid_sample(op),
        OperationIr::Module(op) => module(op),
        _ => Ok(()),
    }
}

/// The operation and the types of its operands, as in "`max_dim` of f32[2, 0]".
pub(super) fn describe(op: &OperationIr) -> String {
    // It prints as `NumericFloat(F32, MaxDim(ReduceDimOpIr { ..`.
    let text = format!("{op:?}");
    let head = text.split('{').next().unwrap_or_default();
    let variant = head.rsplit('(').nth(1).and_then(|rest| rest.rsplit(' ').next());
    let mut name = String::new();
    for letter in variant.unwrap_or_default().chars() {
        name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
        name.push(letter.to_ascii_lowercase());
    }
    let operands: Vec<_> = op.inputs().map(|x| type_of(x).to_string()).collect();
    format!("`{}` of {}", name.replace("sample2d", "sample_2d"), operands.join(", "))
}

fn base(op: &Base) -> Checked {
    match op {
        Base::SelectAssign(op) => {
            let mut shape = op.tensor.shape.to_vec();
            shape[op.dim] = op.indices.shape[0];
            has_shape("the values", &op.value, &shape)
        }
        Base::Unfold(op) => {
            let (size, len) = (op.size, op.input.shape[op.dim]);
            require((1..=len).contains(&size), || {
                format!("the window has {size} elements; give it from 1 to the axis's {len}")
            })
        }
        _ => Ok(()),
    }
}

fn numeric(op: &Numeric) -> Checked {
    let lens = match op {
        Numeric::Max(op) | Numeric::Min(op) | Numeric::MaxAbs(op) => &op.input.shape[..],
        Numeric::MaxDim(op) | Numeric::MinDim(op) | Numeric::MaxAbsDim(op) => {
            &op.input.shape[op.axis..=op.axis]
        }
        Numeric::ArgMax(op) | Numeric::ArgMin(op) => &op.input.shape[op.axis..=op.axis],
        Numeric::MaxDimWithIndices(op) | Numeric::MinDimWithIndices(op) => {
            &op.tensor.shape[op.dim..=op.dim]
        }
        _ => &[],
    };
    require(!lens.contains(&0), || {
        "there is no element to reduce; test `dims` first, and handle an empty axis yourself".into()
    })
}

fn module(op: &Module) -> Checked {
    macro_rules! convolution {
        ($op:ident) => {{
            in_groups(&$op.weight, $op.options.groups)?;
            per_channel("the bias", $op.bias.as_ref(), $op.out.shape[1])?;
            has_windows(&$op.out)
        }};
    }
    match op {
        Module::LayerNorm(op) => {
            let width = op.input.shape[op.input.shape.len() - 1];
            per_channel("gamma", Some(&op.gamma), width)?;
            per_channel("beta", op.beta.as_ref(), width)
        }
        Module::Attention(op) => attention(op),
        Module::Conv1d(op) => convolution!(op),
        Module::Conv2d(op) => convolution!(op),
        Module::Conv3d(op) => convolution!(op),
        Module::ConvTranspose1d(op) => convolution!(op),
        Module::ConvTranspose2d(op) => convolution!(op),
        Module::ConvTranspose3d(op) => convolution!(op),
        Module::AvgPool1d(op) => has_windows(&op.out),
        Module::AvgPool2d(op) => has_windows(&op.out),
        Module::MaxPool1d(op) => has_windows(&op.out),
        Module::MaxPool2d(op) => has_windows(&op.out),
        Module::MaxPool1dWithIndices(op) => has_windows(&op.out),
        Module::MaxPool2dWithIndices(op) => has_windows(&op.out),
        Module::AdaptiveAvgPool1d(op) => has_pixels(&op.x, &op.out),
        Module::AdaptiveAvgPool2d(op) => has_pixels(&op.x, &op.out),
        Module::AdaptiveAvgPool3d(op) => has_pixels(&op.x, &op.out),
        Module::Interpolate(op) => has_pixels(&op.x, &op.out),
        // These three are the backward passes that burn lets a user call.
        Module::Conv2dWeightBackward(op) => {
            let (x, weight, options) = (&op.x.shape, &op.weight.shape, &op.options);
            in_groups(&op.weight, options.groups)?;
            has_windows(&op.output_grad)?;
            has_shape("the input", &op.x, &[x[0], weight[1] * options.groups, x[2], x[3]])?;
            let [height, width] = [0, 1].map(|i| {
                let padded = x[2 + i] + options.padding[i].0 + options.padding[i].1;
                let extent = options.dilation[i] * weight[2 + i].saturating_sub(1) + 1;
                windows(padded, extent, options.stride[i], false)
            });
            has_shape("the gradient", &op.output_grad, &[x[0], weight[0], height, width])
        }
        Module::AvgPool2dBackward(op) => {
            let x = &op.x.shape;
            let [height, width] = [0, 1].map(|i| {
                let (start, stride) = (x[2 + i] + op.padding[i], op.stride[i].max(1));
                let count = windows(start + op.padding[i], op.kernel_size[i], stride, op.ceil_mode);
                // Rounding up adds no window that starts in the padding.
                if op.ceil_mode { count.min(start.div_ceil(stride)) } else { count }
            });
            has_shape("the gradient", &op.grad, &[x[0], x[1], height, width])
        }
        Module::MaxPool2dWithIndicesBackward(op) => {
            let shape = [&op.x.shape[..2], &op.indices.shape[2..]].concat();
            has_shape("the indices", &op.indices, &shape)?;
            has_shape("the gradient", &op.grad, &shape)
        }
        _ => Ok(()),
    }
}

fn grid_sample(op: &GridSample2dOpIr) -> Checked {
    let grid = &op.grid.shape;
    has_shape("the grid", &op.grid, &[op.tensor.shape[0], grid[1], grid[2], 2])?;
    has_pixels(&op.tensor, &op.out)?;
    same_dtype([&op.tensor, &op.grid])
}

/// Keys and values may have fewer heads than the queries, and one batch for all of them.
fn attention(op: &AttentionOpIr) -> Checked {
    let (query, key, value) = (&op.query.shape, &op.key.shape, &op.value.shape);
    for (what, x, width) in [("the keys", &op.key, query[3]), ("the values", &op.value, value[3])] {
        let (batch, heads) = (if x.shape[0] == 1 { 1 } else { query[0] }, x.shape[1]);
        require(query[1].is_multiple_of(heads), || {
            format!("{} query heads cannot share {heads} heads of {what}; use a divisor", query[1])
        })?;
        has_shape(what, x, &[batch, heads, key[2], width])?;
    }
    require(query[3] > 0, || "the heads are empty; give them a width of at least 1".into())?;
    for (what, x) in [("the mask", &op.mask), ("the bias", &op.attn_bias)] {
        let Some(x) = x else { continue };
        let scores = [query[0], query[1], query[2], key[2]];
        let shape = [0, 1, 2, 3].map(|axis| if x.shape[axis] == 1 { 1 } else { scores[axis] });
        has_shape(what, x, &shape)?;
    }
    let cap = op.options.softcap.map_or(1.0, |cap| cap.elem::<f64>());
    require(cap > 0.0, || format!("the softcap is {cap}; give a positive one, or none"))?;
    same_dtype([&op.query, &op.key, &op.value].into_iter().chain(&op.attn_bias))
}

fn windows(padded: usize, extent: usize, stride: usize, round_up: bool) -> usize {
    let slack = if round_up { stride - 1 } else { 0 };
    (padded + slack).checked_sub(extent).map_or(0, |room| room / stride + 1)
}

/// burn's count of windows wraps around below zero, unless overflow checks are on.
fn has_windows(out: &TensorIr) -> Checked {
    let is_count = |&len: &usize| len > 0 && i32::try_from(len).is_ok();
    require(out.shape[2..].iter().all(is_count), || {
        "the result would have no positions; change the kernel, the padding or the input's size"
            .into()
    })
}

fn has_pixels(image: &TensorIr, out: &TensorIr) -> Checked {
    require(!image.shape[2..].contains(&0) || out.shape[2..].contains(&0), || {
        "the input has no element to sample; give each of its spatial axes at least one".into()
    })
}

fn in_groups(weight: &TensorIr, groups: usize) -> Checked {
    require(weight.shape[0].is_multiple_of(groups), || {
        format!("{} channels do not split into {groups} groups; use a divisor", weight.shape[0])
    })
}

fn per_channel(what: &str, x: Option<&TensorIr>, channels: usize) -> Checked {
    x.map_or(Ok(()), |x| has_shape(what, x, &[channels]))
}

fn has_shape(what: &str, x: &TensorIr, shape: &[usize]) -> Checked {
    require(x.shape[..] == *shape, || {
        format!("give {what} the shape {shape:?}, not {:?}", &x.shape[..])
    })
}

fn same_dtype<'a>(tensors: impl IntoIterator<Item = &'a TensorIr>) -> Checked {
    let dtypes: Vec<_> = tensors.into_iter().map(|x| type_of(x).dtype).collect();
    require(dtypes.iter().all(|&dtype| dtype == dtypes[0]), || {
        "the element types differ; `cast` them to one".into()
    })
}

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Checked {
    holds.then_some(()).ok_or_else(complaint)
}
