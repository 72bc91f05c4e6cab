//! One arm for each of burn's operations. The table in `docs/operations.md` is read from this file.

use burn_ir::{
    ActivationOperationIr as Activation, BaseOperationIr as Base, BoolOperationIr as Bool,
    DistributedOperationIr as Distributed, FloatOperationIr as Float, IntOperationIr as Int,
    ModuleOperationIr as Module, NumericOperationIr as Numeric, OperationIr, TensorIr,
};
use reburn_graph::{Binary, Compare, Convolution, Extreme, Graph, Unary, Value};

use super::conv::{self, Options};
use super::math::{self, binary, binary_scalar, compare, compare_elem};
use super::pool::{self, Pool};
use super::resample::{self, Resampling};
use super::{INDEX, Operands, Refusal, refuse, scalar, type_of};
use super::{activation, index, integer, layer, layout, random, reduce, signal};

type Lowered = Result<Vec<Value>, Refusal>;

/// The results of `op`. The caller gives them their final element types and axes of length one.
pub(super) fn lower(g: &mut Graph, op: &OperationIr, v: Operands, key: Option<Value>) -> Lowered {
    match op {
        OperationIr::BaseFloat(op) | OperationIr::BaseInt(op) | OperationIr::BaseBool(op) => {
            Ok(vec![base(g, op, v)])
        }
        OperationIr::NumericFloat(_, op) | OperationIr::NumericInt(_, op) => {
            Ok(numeric(g, op, v, key))
        }
        OperationIr::Float(_, op) => Ok(vec![float(g, op, v, key)?]),
        OperationIr::Int(op) => Ok(vec![int(g, op, v)]),
        OperationIr::Bool(op) => Ok(vec![boolean(g, op, v)]),
        OperationIr::Activation(op) => Ok(vec![activate(g, op, v)]),
        OperationIr::Module(op) => module(g, op, v),
        OperationIr::Distributed(Distributed::AllReduce(_)) => refuse("AllReduce"),
        OperationIr::Distributed(Distributed::SyncCollective) => refuse("SyncCollective"),
        OperationIr::Custom(op) => signal::custom(g, op, v),
        OperationIr::Init(_) => unreachable!("the tracer turns initial values into constants"),
        OperationIr::Drop(_) => Ok(Vec::new()),
    }
}

fn base(g: &mut Graph, op: &Base, v: Operands) -> Value {
    match op {
        Base::Reshape(op) => v(&op.input),
        Base::Cast(op) => v(&op.input),
        Base::SwapDims(op) => layout::swap(g, v(&op.input), op.dim1, op.dim2),
        Base::Permute(op) => g.permute(v(&op.input), &op.axes),
        Base::Flip(op) => g.flip(v(&op.input), &op.axes),
        Base::Expand(op) => layout::expand(g, v(&op.input), &op.out.shape),
        Base::Unfold(op) => layout::unfold(g, v(&op.input), op),
        Base::RepeatDim(op) => layout::tile(g, v(&op.tensor), op.dim, op.times),
        Base::Cat(op) => g.concat(&op.tensors.iter().map(v).collect::<Vec<_>>(), op.dim),
        Base::Slice(op) => layout::slice(g, v(&op.tensor), &op.ranges),
        Base::SliceAssign(op) => layout::slice_assign(g, v(&op.tensor), &op.ranges, v(&op.value)),
        Base::Select(op) => index::select(g, v(&op.tensor), v(&op.indices), op.dim),
        Base::SelectAssign(op) => index::select_assign(g, op, v),
        Base::Gather(op) => g.gather(v(&op.tensor), v(&op.indices), op.dim),
        Base::Scatter(op) => {
            index::scatter(g, v(&op.tensor), v(&op.indices), v(&op.value), op.dim, op.update)
        }
        Base::GatherNd(op) => index::gather_nd(g, v(&op.data), v(&op.indices)),
        Base::ScatterNd(op) => index::scatter_nd(g, op, v),
        Base::MaskWhere(op) => g.select(v(&op.mask), v(&op.value), v(&op.tensor)),
        Base::MaskFill(op) => g.mask_fill(v(&op.tensor), v(&op.mask), scalar(op.value)),
        Base::Equal(op) => compare(g, Compare::Eq, v(&op.lhs), v(&op.rhs)),
        Base::NotEqual(op) => compare(g, Compare::Ne, v(&op.lhs), v(&op.rhs)),
        Base::EqualElem(op) => compare_elem(g, Compare::Eq, op, v),
        Base::NotEqualElem(op) => compare_elem(g, Compare::Ne, op, v),
        Base::Empty(op) | Base::Zeros(op) => g.fill(0.0, type_of(&op.out)),
        Base::Ones(op) => g.fill(1.0, type_of(&op.out)),
        Base::All(op) => reduce::all(g, v(&op.input), &every_axis(&op.input)),
        Base::Any(op) => reduce::any(g, v(&op.input), &every_axis(&op.input)),
        Base::AllDim(op) => reduce::all(g, v(&op.input), &[op.axis]),
        Base::AnyDim(op) => reduce::any(g, v(&op.input), &[op.axis]),
    }
}

fn numeric(g: &mut Graph, op: &Numeric, v: Operands, key: Option<Value>) -> Vec<Value> {
    use Extreme::{Max, Min};
    vec![match op {
        Numeric::Add(op) => binary(g, Binary::Add, op, v),
        Numeric::Sub(op) => binary(g, Binary::Sub, op, v),
        Numeric::Mul(op) => binary(g, Binary::Mul, op, v),
        Numeric::Div(op) => binary(g, Binary::Div, op, v),
        Numeric::Rem(op) => binary(g, Binary::Rem, op, v),
        Numeric::Powi(op) => binary(g, Binary::Pow, op, v),
        Numeric::AddScalar(op) => binary_scalar(g, Binary::Add, op, v),
        Numeric::SubScalar(op) => binary_scalar(g, Binary::Sub, op, v),
        Numeric::MulScalar(op) => binary_scalar(g, Binary::Mul, op, v),
        Numeric::DivScalar(op) => integer::exact(g, Binary::Div, op, v),
        Numeric::RemScalar(op) => integer::exact(g, Binary::Rem, op, v),
        Numeric::PowiScalar(op) => integer::exact(g, Binary::Pow, op, v),
        Numeric::ClampMin(op) => math::limit(g, Binary::Max, v(&op.lhs), op.rhs),
        Numeric::ClampMax(op) => math::limit(g, Binary::Min, v(&op.lhs), op.rhs),
        Numeric::Clamp(op) => {
            let x = v(&op.tensor);
            let [min, max] = [op.min, op.max].map(|bound| integer::saturated(bound, g.dtype(x)));
            math::clamp(g, x, min, max)
        }
        Numeric::Abs(op) => g.unary(Unary::Abs, v(&op.input)),
        Numeric::Neg(op) => g.unary(Unary::Neg, v(&op.input)),
        Numeric::Sign(op) => g.unary(Unary::Sign, v(&op.input)),
        Numeric::Lower(op) => compare(g, Compare::Lt, v(&op.lhs), v(&op.rhs)),
        Numeric::LowerEqual(op) => compare(g, Compare::Le, v(&op.lhs), v(&op.rhs)),
        Numeric::Greater(op) => compare(g, Compare::Lt, v(&op.rhs), v(&op.lhs)),
        Numeric::GreaterEqual(op) => compare(g, Compare::Le, v(&op.rhs), v(&op.lhs)),
        Numeric::LowerElem(op) => compare_elem(g, Compare::Lt, op, v),
        Numeric::LowerEqualElem(op) => compare_elem(g, Compare::Le, op, v),
        Numeric::GreaterElem(op) => math::elem_compare(g, Compare::Lt, op, v),
        Numeric::GreaterEqualElem(op) => math::elem_compare(g, Compare::Le, op, v),
        Numeric::Full(op) => g.fill(scalar(op.value), type_of(&op.out)),
        Numeric::IntRandom(op) => random::draw(g, op, key),
        Numeric::Pad(op) => layout::pad(g, v(&op.input), &op.padding, op.mode),

        Numeric::Sum(op) => reduce::sum(g, v(&op.input), &every_axis(&op.input)),
        Numeric::SumDim(op) => reduce::sum(g, v(&op.input), &[op.axis]),
        Numeric::SumDims(op) => reduce::sum(g, v(&op.input), &op.axes),
        Numeric::Mean(op) => reduce::mean(g, v(&op.input), &every_axis(&op.input)),
        Numeric::MeanDim(op) => reduce::mean(g, v(&op.input), &[op.axis]),
        Numeric::Prod(op) => reduce::product(g, v(&op.input), &every_axis(&op.input)),
        Numeric::ProdDim(op) => reduce::product(g, v(&op.input), &[op.axis]),
        Numeric::Max(op) => reduce::extreme(g, Max, v(&op.input), &every_axis(&op.input)),
        Numeric::Min(op) => reduce::extreme(g, Min, v(&op.input), &every_axis(&op.input)),
        Numeric::MaxDim(op) => reduce::extreme(g, Max, v(&op.input), &[op.axis]),
        Numeric::MinDim(op) => reduce::extreme(g, Min, v(&op.input), &[op.axis]),
        Numeric::MaxAbs(op) => reduce::max_abs(g, v(&op.input), &every_axis(&op.input)),
        Numeric::MaxAbsDim(op) => reduce::max_abs(g, v(&op.input), &[op.axis]),
        Numeric::ArgMax(op) => g.arg_extreme(Max, v(&op.input), op.axis, INDEX),
        Numeric::ArgMin(op) => g.arg_extreme(Min, v(&op.input), op.axis, INDEX),
        Numeric::MaxDimWithIndices(op) => return reduce::located(g, Max, v(&op.tensor), op.dim),
        Numeric::MinDimWithIndices(op) => return reduce::located(g, Min, v(&op.tensor), op.dim),
        Numeric::CumSum(op) => g.cum_sum(v(&op.input), op.axis),
        Numeric::CumProd(op) => reduce::cumulative(g, Binary::Mul, v(&op.input), op.axis),
        Numeric::CumMax(op) => reduce::cumulative(g, Binary::Max, v(&op.input), op.axis),
        Numeric::CumMin(op) => reduce::cumulative(g, Binary::Min, v(&op.input), op.axis),

        Numeric::Sort(op) => index::sort(g, v(&op.input), op.dim, op.descending)[0],
        Numeric::ArgSort(op) => index::sort(g, v(&op.input), op.dim, op.descending)[1],
        Numeric::SortWithIndices(op) => return index::sort(g, v(&op.input), op.dim, op.descending),
        Numeric::TopK(op) => index::top(g, v(&op.input), op.axis, op.accumulator_len)[0],
        Numeric::ArgTopK(op) => index::top(g, v(&op.input), op.axis, op.accumulator_len)[1],
        Numeric::TopKWithIndices(op) => return index::top(g, v(&op.tensor), op.dim, op.k),
    }]
}

fn float(g: &mut Graph, op: &Float, v: Operands, key: Option<Value>) -> Result<Value, Refusal> {
    Ok(match op {
        Float::Exp(op) => g.unary(Unary::Exp, v(&op.input)),
        Float::Log(op) => g.unary(Unary::Log, v(&op.input)),
        Float::Log1p(op) => g.unary(Unary::Log1p, v(&op.input)),
        Float::Erf(op) => g.unary(Unary::Erf, v(&op.input)),
        Float::Sqrt(op) => g.unary(Unary::Sqrt, v(&op.input)),
        Float::Recip(op) => g.unary(Unary::Recip, v(&op.input)),
        Float::Cos(op) => g.unary(Unary::Cos, v(&op.input)),
        Float::Cosh(op) => g.unary(Unary::Cosh, v(&op.input)),
        Float::Sin(op) => g.unary(Unary::Sin, v(&op.input)),
        Float::Sinh(op) => g.unary(Unary::Sinh, v(&op.input)),
        Float::Tan(op) => g.unary(Unary::Tan, v(&op.input)),
        Float::Tanh(op) => g.unary(Unary::Tanh, v(&op.input)),
        Float::ArcCos(op) => g.unary(Unary::Acos, v(&op.input)),
        Float::ArcCosh(op) => g.unary(Unary::Acosh, v(&op.input)),
        Float::ArcSin(op) => g.unary(Unary::Asin, v(&op.input)),
        Float::ArcSinh(op) => g.unary(Unary::Asinh, v(&op.input)),
        Float::ArcTan(op) => g.unary(Unary::Atan, v(&op.input)),
        Float::ArcTanh(op) => g.unary(Unary::Atanh, v(&op.input)),
        Float::Round(op) => g.unary(Unary::Round, v(&op.input)),
        Float::Floor(op) => g.unary(Unary::Floor, v(&op.input)),
        Float::Ceil(op) => g.unary(Unary::Ceil, v(&op.input)),
        Float::Trunc(op) => g.unary(Unary::Trunc, v(&op.input)),
        Float::ArcTan2(op) => binary(g, Binary::Atan2, op, v),
        Float::Powf(op) => binary(g, Binary::Pow, op, v),
        Float::PowfScalar(op) => binary_scalar(g, Binary::Pow, op, v),
        Float::Hypot(op) => math::hypot(g, v(&op.lhs), v(&op.rhs)),
        Float::IsNan(op) => g.compare(Compare::Ne, v(&op.input), v(&op.input)),
        Float::IsInf(op) => math::is_infinite(g, v(&op.input)),
        Float::IntoInt(op) => v(&op.input),
        Float::Matmul(op) => math::matmul(g, v(&op.lhs), v(&op.rhs)),
        Float::Cross(op) => math::cross(g, v(&op.lhs), v(&op.rhs), op.dim),
        Float::Random(op) => random::draw(g, op, key),
        Float::GridSample2d(op) => resample::grid(g, v(&op.tensor), v(&op.grid), &op.options)?,
        Float::Quantize(_) => return refuse("Quantize"),
        Float::Dequantize(_) => return refuse("Dequantize"),
    })
}

fn int(g: &mut Graph, op: &Int, v: Operands) -> Value {
    match op {
        Int::IntoFloat(op) => v(&op.input),
        Int::BitwiseNot(op) => g.unary(Unary::Not, v(&op.input)),
        Int::BitwiseAnd(op) => binary(g, Binary::And, op, v),
        Int::BitwiseOr(op) => binary(g, Binary::Or, op, v),
        Int::BitwiseXor(op) => binary(g, Binary::Xor, op, v),
        Int::BitwiseLeftShift(op) => integer::shift(g, Binary::Shl, op, v),
        Int::BitwiseRightShift(op) => integer::shift(g, Binary::Shr, op, v),
        Int::BitwiseAndScalar(op) => binary_scalar(g, Binary::And, op, v),
        Int::BitwiseOrScalar(op) => binary_scalar(g, Binary::Or, op, v),
        Int::BitwiseXorScalar(op) => binary_scalar(g, Binary::Xor, op, v),
        Int::BitwiseLeftShiftScalar(op) => integer::shift_scalar(g, Binary::Shl, op, v),
        Int::BitwiseRightShiftScalar(op) => integer::shift_scalar(g, Binary::Shr, op, v),
        Int::Matmul(op) => math::matmul(g, v(&op.lhs), v(&op.rhs)),
    }
}

fn boolean(g: &mut Graph, op: &Bool, v: Operands) -> Value {
    match op {
        Bool::IntoFloat(op) | Bool::IntoInt(op) => v(&op.input),
        Bool::Not(op) => g.unary(Unary::Not, v(&op.input)),
        Bool::And(op) => binary(g, Binary::And, op, v),
        Bool::Or(op) => binary(g, Binary::Or, op, v),
        Bool::Xor(op) => binary(g, Binary::Xor, op, v),
    }
}

fn activate(g: &mut Graph, op: &Activation, v: Operands) -> Value {
    match op {
        Activation::Relu(op) => activation::relu(g, v(&op.input)),
        Activation::LeakyRelu(op) => {
            let slope = g.fill_like(scalar(op.rhs), v(&op.lhs));
            activation::prelu(g, v(&op.lhs), slope)
        }
        Activation::PRelu(op) => activation::prelu(g, v(&op.lhs), v(&op.rhs)),
        Activation::Gelu(op) => activation::gelu(g, v(&op.input)),
        Activation::Sigmoid(op) => g.unary(Unary::Sigmoid, v(&op.input)),
        Activation::HardSigmoid(op) => {
            activation::hard_sigmoid(g, v(&op.tensor), op.alpha.elem(), op.beta.elem())
        }
        Activation::LogSigmoid(op) => activation::log_sigmoid(g, v(&op.input)),
        Activation::Softmax(op) => activation::softmax(g, v(&op.input), op.axis),
        Activation::LogSoftmax(op) => activation::log_softmax(g, v(&op.input), op.axis),
        Activation::Softmin(op) => {
            let negated = g.neg(v(&op.input));
            activation::softmax(g, negated, op.axis)
        }
        Activation::ReluBackward(op) => activation::relu_backward(g, v(&op.lhs), v(&op.rhs)),
        Activation::GeluBackward(op) => activation::gelu_backward(g, v(&op.lhs), v(&op.rhs)),
        Activation::SigmoidBackward(op) => activation::sigmoid_backward(g, v(&op.lhs), v(&op.rhs)),
        Activation::LogSigmoidBackward(op) => {
            activation::log_sigmoid_backward(g, v(&op.lhs), v(&op.rhs))
        }
    }
}

fn module(g: &mut Graph, op: &Module, v: Operands) -> Lowered {
    let (forward, transposed, weight) =
        (conv::forward, Convolution::transposed, Convolution::weight);
    // burn has one struct for each number of axes, with the same field names.
    macro_rules! convolve {
        ($op:ident, $lower:path, $a:ident, $b:ident) => {
            $lower(&$op.options.convolution(), g, v(&$op.$a), v(&$op.$b), &$op.out.shape)
        };
        ($op:ident, $lower:path, $a:ident, $b:ident, bias) => {{
            let product = convolve!($op, $lower, $a, $b);
            layer::add_bias(g, product, $op.bias.as_ref().map(v), 1)
        }};
    }
    macro_rules! pool {
        ($op:ident, $dilation:expr) => {
            Pool::new($op.kernel_size, $op.stride, $op.padding, $dilation)
        };
    }
    macro_rules! average {
        ($op:ident.$method:ident($x:ident)) => {
            pool!($op, 1).$method(g, v(&$op.$x), &$op.out.shape, $op.count_include_pad)
        };
    }
    macro_rules! max {
        ($op:ident) => {
            pool!($op, $op.dilation).max(g, v(&$op.x), &$op.out.shape)
        };
    }
    let adaptive = |g: &mut Graph, x: &TensorIr, out: &TensorIr| {
        Resampling::Average.apply(g, v(x), &out.shape)
    };
    let adaptive_backward = |g: &mut Graph, grad: &TensorIr, out: &TensorIr| {
        Resampling::Average.transpose(g, v(grad), &out.shape)
    };
    Ok(vec![match op {
        Module::Linear(op) => layer::linear(g, v(&op.x), v(&op.weight), op.bias.as_ref().map(v)),
        Module::LinearXBackward(op) => layer::linear_input(g, v(&op.output_grad), v(&op.weight)),
        Module::LinearWeightBackward(op) => layer::linear_weight(g, v(&op.x), v(&op.output_grad)),
        Module::LinearBiasBackward(op) => {
            layer::bias_gradient(g, v(&op.output_grad), op.output_grad.shape.len() - 1)
        }
        Module::Embedding(op) => index::rows(g, v(&op.weights), v(&op.indices)),
        Module::EmbeddingBackward(op) => {
            index::add_rows(g, v(&op.out_grad), v(&op.indices), &op.out.shape)
        }
        Module::BatchNorm(op) => layer::batch_norm(g, op, v),
        Module::LayerNorm(op) => layer::layer_norm(g, op, v),
        Module::Attention(op) => layer::attention(g, op, v),

        Module::Conv1d(op) => convolve!(op, forward, x, weight, bias),
        Module::Conv2d(op) => convolve!(op, forward, x, weight, bias),
        Module::Conv3d(op) => convolve!(op, forward, x, weight, bias),
        Module::ConvTranspose1d(op) => convolve!(op, transposed, x, weight, bias),
        Module::ConvTranspose2d(op) => convolve!(op, transposed, x, weight, bias),
        Module::ConvTranspose3d(op) => convolve!(op, transposed, x, weight, bias),
        Module::Conv1dXBackward(op) => convolve!(op, transposed, output_grad, weight),
        Module::Conv2dXBackward(op) => convolve!(op, transposed, output_grad, weight),
        Module::Conv3dXBackward(op) => convolve!(op, transposed, output_grad, weight),
        Module::Conv1dWeightBackward(op) => convolve!(op, weight, x, output_grad),
        Module::Conv2dWeightBackward(op) => convolve!(op, weight, x, output_grad),
        Module::Conv3dWeightBackward(op) => convolve!(op, weight, x, output_grad),
        Module::ConvTranspose1dWeightBackward(op) => convolve!(op, weight, output_grad, x),
        Module::ConvTranspose2dWeightBackward(op) => convolve!(op, weight, output_grad, x),
        Module::ConvTranspose3dWeightBackward(op) => convolve!(op, weight, output_grad, x),
        Module::Conv1dBiasBackward(op) => layer::bias_gradient(g, v(&op.output_grad), 1),
        Module::Conv2dBiasBackward(op) => layer::bias_gradient(g, v(&op.output_grad), 1),
        Module::Conv3dBiasBackward(op) => layer::bias_gradient(g, v(&op.output_grad), 1),
        Module::ConvTranspose1dBiasBackward(op) => layer::bias_gradient(g, v(&op.output_grad), 1),
        Module::ConvTranspose2dBiasBackward(op) => layer::bias_gradient(g, v(&op.output_grad), 1),
        Module::ConvTranspose3dBiasBackward(op) => layer::bias_gradient(g, v(&op.output_grad), 1),
        Module::Unfold4d(op) => conv::columns(g, v(&op.x), op),

        Module::AvgPool1d(op) => average!(op.average(x)),
        Module::AvgPool2d(op) => average!(op.average(x)),
        Module::AvgPool1dBackward(op) => average!(op.average_backward(grad)),
        Module::AvgPool2dBackward(op) => average!(op.average_backward(grad)),
        Module::MaxPool1d(op) => max!(op)[0],
        Module::MaxPool2d(op) => max!(op)[0],
        Module::MaxPool1dWithIndices(op) => return Ok(max!(op)),
        Module::MaxPool2dWithIndices(op) => return Ok(max!(op)),
        Module::MaxPool1dWithIndicesBackward(op) => {
            pool::max_backward(g, v(&op.grad), v(&op.indices), &op.out.shape)
        }
        Module::MaxPool2dWithIndicesBackward(op) => {
            pool::max_backward(g, v(&op.grad), v(&op.indices), &op.out.shape)
        }
        Module::AdaptiveAvgPool1d(op) => adaptive(g, &op.x, &op.out),
        Module::AdaptiveAvgPool2d(op) => adaptive(g, &op.x, &op.out),
        Module::AdaptiveAvgPool3d(op) => adaptive(g, &op.x, &op.out),
        Module::AdaptiveAvgPool1dBackward(op) => adaptive_backward(g, &op.grad, &op.out),
        Module::AdaptiveAvgPool2dBackward(op) => adaptive_backward(g, &op.grad, &op.out),
        Module::AdaptiveAvgPool3dBackward(op) => adaptive_backward(g, &op.grad, &op.out),
        Module::Interpolate(op) => {
            Resampling::Interpolate(&op.options).apply(g, v(&op.x), &op.out.shape)
        }
        Module::InterpolateBackward(op) => {
            Resampling::Interpolate(&op.options).transpose(g, v(&op.grad), &op.out.shape)
        }

        Module::DeformableConv2d(_) => return refuse("DeformableConv2d"),
        Module::DeformableConv2dBackward(_) => return refuse("DeformableConv2dBackward"),
        Module::CtcLoss(_) => return refuse("CtcLoss"),
        Module::CtcLossBackward(_) => return refuse("CtcLossBackward"),
    }])
}

fn every_axis(tensor: &TensorIr) -> Vec<usize> {
    (0..tensor.shape.len()).collect()
}
