//! Raw random bits from a state that is an operand, as XLA draws them with Philox.

use super::philox::{Philox, joined};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<RandomBits>()];

struct RandomBits(DType);

impl Kernel for RandomBits {
    const DEF: KernelDef =
        KernelDef::pure("chainrt.RandomBits", "The next state of Philox, which is a key and a counter, and its bits.")
            .inputs(&[Input::of("state", DTypes::of(&[DType::U64])), Input::index("shape")])
            .attributes(&["dtype"])
            .outputs(&[Output::one("state"), Output::one("bits")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let dtype = attrs.get("dtype")?;
        ensure!(DTypes::INTEGERS.contains(dtype), "dtype is {dtype}, but must be an integer");
        Ok(Self(dtype))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [words] = args[0].of_rank()?;
        ensure!(words.may_be(2) || words.may_be(3), "{} must have two or three elements", args[0]);
        Ok([args[0].to_type(), TensorType::new(self.0, args[1].as_shape()?)].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let state = args[0].values::<u64>();
        // In a state of two words, the key is the counter's upper half too.
        let stream = Philox::new(state[0], [state[1], *state.get(2).unwrap_or(&state[0])]);
        let is_wide = self.0.size() == Some(8);
        let per_block = if is_wide { 2 } else { 4 };
        let mut bits = cx.allocate(DType::U64, cx.output_shape(1)?)?;
        let blocks = bits.len().div_ceil(per_block);
        for (number, values) in (0..).zip(bits.values_mut::<u64>().chunks_mut(per_block)) {
            let words = stream.skipped(number).block();
            for (index, value) in values.iter_mut().enumerate() {
                *value = if is_wide { joined(words[2 * index], words[2 * index + 1]) } else { words[index].into() };
            }
        }
        let [low, high] = stream.skipped(blocks as u128).counter();
        let mut next = cx.output(0)?;
        next.values_mut::<u64>().copy_from_slice(&[state[0], low, high][..state.len()]);
        Ok([next, cx.cast(&bits, self.0)?].into())
    }
}
