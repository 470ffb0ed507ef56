//! Joining each window of neighbouring strings.

use chainrt_ops::prelude::*;

use super::{STRINGS, rows_of, splits_of, vector};
use crate::sparse::splits::row_count;
use crate::strings::{WRITE, generate, join};

pub(super) const KERNELS: &[Entry] = &[entry::<NgramsStringJoin>()];

struct NgramsStringJoin {
    width: usize,
    separator: ByteString,
}

impl NgramsStringJoin {
    fn window_count(&self, len: usize) -> usize {
        len.saturating_sub(self.width - 1)
    }
}

impl Kernel for NgramsStringJoin {
    const DEF: KernelDef =
        KernelDef::pure("tf.TFText>NgramsStringJoin", "Joins each `width` neighbours of an innermost row.")
            .inputs(&[STRINGS, Input::of("input_row_splits", DTypes::INDICES).list()])
            .attributes(&["width", "axis", "string_separator", "RAGGED_RANK", "Tsplits"])
            .outputs(&[Output::one("output_values"), Output::list("output_row_splits", "RAGGED_RANK")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let width = attrs.get("width")?;
        ensure!(width > 0 && attrs.get_or("axis", -1_i64)? == -1, "width must be positive, and axis -1");
        Ok(Self { width, separator: attrs.get("string_separator")? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let Some(&innermost) = args[1..].last() else {
            let mut dims = Dims::from_slice(args[0].of_rank_at_least(1)?);
            let last = dims.len() - 1;
            dims[last] = dims[last].map(|len| self.window_count(len));
            return Ok(args[0].shaped(dims).into());
        };
        args[0].of_rank::<1>()?;
        row_count(innermost)?;
        Ok(std::iter::once(vector(DType::String)).chain(args[1..].iter().map(Fact::to_type)).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let strings = args[0].values::<ByteString>();
        let mut all_splits: Vec<Tensor> = args.iter().skip(1).cloned().collect();
        let rows = match all_splits.last() {
            Some(innermost) => rows_of(cx, innermost, strings.len())?,
            None => {
                let len = args[0].shape()[args[0].rank() - 1];
                (0..strings.len()).step_by(len.max(1)).map(|start| start..start + len).collect()
            }
        };
        let starts: Vec<usize> = rows.iter().flat_map(|row| row.clone().take(self.window_count(row.len()))).collect();
        let shape = if all_splits.is_empty() { cx.output_shape(0)? } else { &[starts.len()][..] };
        let joined = generate(cx, shape, WRITE, &|index, buffer| {
            join(buffer, strings[starts[index]..][..self.width].iter(), &self.separator)
        })?;
        if let Some(innermost) = all_splits.last_mut() {
            *innermost = splits_of(cx, innermost.dtype(), rows.iter().map(|row| self.window_count(row.len())))?;
        }
        Ok(std::iter::once(joined).chain(all_splits).collect())
    }
}
