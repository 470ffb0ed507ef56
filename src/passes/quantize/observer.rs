//! An op that notes the range of the values that pass through it, wherever in a program it runs.

use chainrt_core::kernel::{
    Args, Attrs, Context, Fact, Input, Kernel, KernelDef, KernelResult, List, Resources, TensorType,
};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::{ByteString, DType, DTypes, Tensor};

/// The least and the greatest finite value at each observer, by its attribute `id`.
#[derive(Default)]
pub(super) struct Ranges(pub Mutex<HashMap<usize, [f32; 2]>>);

impl Ranges {
    pub fn of(resources: &Resources) -> std::sync::Arc<Self> {
        resources.get_or_create(&ByteString::default(), &ByteString::default(), Self::default)
    }
}

pub(super) struct Observer(usize);

impl Kernel for Observer {
    const DEF: KernelDef = KernelDef::pure("chainrt.ObserveRange", "Gives its operand, and notes its range.")
        .inputs(&[Input::main("input")])
        .attributes(&["id"])
        .dtypes(DTypes::of(&[DType::F32]));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get("id").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> KernelResult<List<TensorType>> {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> KernelResult<List<Tensor>> {
        let widen = |[low, high]: [f32; 2], value: f32| [low.min(value), high.max(value)];
        let own = args[0].values::<f32>().iter().copied().filter(|value| value.is_finite()).fold([0.0; 2], widen);
        let ranges = Ranges::of(cx.environment().resources);
        let mut ranges = ranges.0.lock();
        let range = ranges.entry(self.0).or_default();
        *range = own.into_iter().fold(*range, widen);
        Ok(args[0].clone().into())
    }
}
