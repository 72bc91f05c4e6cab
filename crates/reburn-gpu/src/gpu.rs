//! A device, and what the planner needs to know of it.

use burn::tensor::DType as BurnDType;
use burn_cubecl::CubeDevice;
use burn_cubecl::kernel::conv::ConvStrategy;
use cubecl::client::Client;
use reburn_graph::{DType, Type};

use crate::shader::GROUP;

const DTYPES: [DType; 13] = {
    use DType::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64]
};

/// A card's matrix units pay from about this many rows, columns and terms.
const NATIVE_SIDE: usize = 64;
/// The multiprocessors of a middling card, for one that doesn't tell.
const MULTIPROCESSORS: usize = 32;
/// Half of the registers that a thread has on any card.
const TOTALS: usize = 64;
/// The fewest bindings that a plan can do with: a join of four, its result, and the report of bad indices.
const LEAST_BINDINGS: usize = 6;

/// What a plan has to keep within. Tests lower them.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The arrays that one kernel can be given.
    pub bindings: usize,
    /// The size of one buffer.
    pub buffer_bytes: usize,
    /// The size of all, if the device tells.
    pub memory_bytes: usize,
    /// The workgroups along one axis of a launch.
    pub groups: usize,
    /// The workgroups that run at once, so that fewer take no less time.
    pub at_once: usize,
    /// The running totals that one thread keeps.
    pub totals: usize,
    /// Whether a CPU runs the threads in turn, so that one which sits out a loop costs next to nothing.
    pub is_software: bool,
    /// The memory of one workgroup.
    pub shared_bytes: usize,
    /// The least side of a matrix product that burn's kernel takes, if it takes any.
    pub native_products: Option<usize>,
    /// The same for a convolution with shared weights, seen as such a product.
    pub native_convolutions: Option<usize>,
}

/// A device of CubeCL.
#[derive(Clone)]
pub struct Gpu {
    /// What plans keep within.
    pub limits: Limits,
    pub(crate) client: Client,
    pub(crate) device: CubeDevice,
    dtypes: [BurnDType; DTYPES.len()],
}

impl Gpu {
    /// `dtype` gives the type of the device's tensors for each of the graph's.
    ///
    /// `None` if the kernels don't suit the device: on CubeCL's CPU runtime, and in a browser, where a
    /// kernel may not bind one buffer twice.
    pub fn new(device: &CubeDevice, dtype: impl Fn(DType) -> BurnDType) -> Option<Self> {
        let client = device.client();
        let (hardware, memory) = (&client.properties().hardware, &client.properties().memory);
        let size = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX);
        // Without matrix units burn's kernels have no edge, and they fuse with nothing. Its
        // convolutions use those units only if they are tuned.
        let native = (!client.features().matmul.cmma.is_empty()).then_some(NATIVE_SIDE);
        let is_tuned = !matches!(ConvStrategy::default(), ConvStrategy::Direct);
        let multiprocessors = hardware.num_streaming_multiprocessors.map(|count| count as usize);
        let is_software =
            multiprocessors.is_none() && client.properties().identity.physical.is_none();
        let (at_once, totals) = match is_software {
            // It has no card to fill, and no registers to run out of.
            true => (1, usize::MAX),
            false => (multiprocessors.unwrap_or(MULTIPROCESSORS), TOTALS),
        };
        let limits = Limits {
            // One holds the launch's words.
            bindings: (hardware.max_bindings as usize).saturating_sub(1),
            buffer_bytes: size(memory.max_page_size),
            memory_bytes: memory.max_memory().map_or(usize::MAX, size),
            groups: hardware.max_cube_count.0.min(hardware.max_cube_count.1) as usize,
            at_once,
            totals,
            is_software,
            shared_bytes: hardware.max_shared_memory_size,
            native_products: native,
            native_convolutions: native.filter(|_| is_tuned),
        };
        let suits = hardware.num_cpu_cores.is_none()
            && hardware.max_units_per_cube.min(hardware.max_cube_dim.0) as usize >= GROUP
            && limits.bindings >= LEAST_BINDINGS
            && !cfg!(target_family = "wasm");
        suits.then(|| Self { limits, client, device: device.clone(), dtypes: DTYPES.map(dtype) })
    }

    /// The type of a tensor of such elements.
    pub(crate) fn tensor_dtype(&self, dtype: DType) -> BurnDType {
        self.dtypes[DTYPES.iter().position(|&own| own == dtype).expect("all types are listed")]
    }

    /// The type in which memory holds such elements.
    pub(crate) fn stored(&self, dtype: DType) -> DType {
        in_memory(self.tensor_dtype(dtype))
    }

    /// The size of a dense array, saturating.
    pub(crate) fn bytes(&self, ty: &Type) -> usize {
        ty.count().saturating_mul(self.stored(ty.dtype).size())
    }
}

/// The type in which memory holds a tensor's elements.
pub fn in_memory(dtype: BurnDType) -> DType {
    let alike = |own: &DType| {
        let is_signed = own.range().is_some_and(|range| range.start < 0);
        (own.size(), own.is_float(), is_signed) == (dtype.size(), dtype.is_float(), dtype.is_int())
    };
    match dtype {
        BurnDType::BF16 => DType::BF16,
        _ => DTYPES[1..].iter().copied().find(alike).expect("a quantised tensor reaches no engine"),
    }
}
