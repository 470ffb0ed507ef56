//! The function of scalars that a sort, a scatter or a windowed reduction applies.
//!
//! The attribute `body` lists steps, each as `[op, [operands], [[attribute, value], ...]]`. The arguments are numbered
//! first, and then each step's result. `body_results` lists the values that the function gives. Every step works on each
//! element alone, so one pass over whole tensors evaluates the function at all their places.

use std::borrow::Cow;

use chainrt_core::kernel::{AttrValue, Instance};
use chainrt_dialect::names::qualified_name;

use crate::arrays::broadcast;
use crate::prelude::*;

pub(super) struct Body {
    steps: Vec<(Instance, Vec<usize>)>,
    results: Vec<usize>,
}

impl Body {
    pub fn of(attrs: &Attrs) -> KernelResult<Self> {
        let Some(AttrValue::List(steps)) = attrs.value("body") else { bail!("the attribute 'body' must be a list") };
        let numbered = |(index, written)| {
            step(written).map_err(|error| KernelError::new(format!("in step {index} of the attribute 'body': {error}")))
        };
        Ok(Self {
            steps: steps.iter().enumerate().map(numbered).collect::<KernelResult<_>>()?,
            results: attrs.get("body_results")?,
        })
    }

    /// Whether the function just gives these of its arguments.
    pub fn gives_arguments(&self, arguments: std::ops::Range<usize>) -> bool {
        self.steps.is_empty() && self.results.iter().copied().eq(arguments)
    }

    /// Checks that the function of these arguments gives scalars of the dtypes `wanted`.
    pub fn check(&self, arguments: impl Iterator<Item = DType>, wanted: &[DType]) -> KernelResult<()> {
        let mut types: Vec<TensorType> = arguments.map(|dtype| TensorType::new(dtype, [])).collect();
        let missing = |number: usize| KernelError::new(format!("the body uses the value {number} before it has one"));
        for (kernel, operands) in &self.steps {
            let fact = |&number: &usize| types.get(number).map(Fact::of_type).ok_or_else(|| missing(number));
            let mut facts = operands.iter().map(fact).collect::<KernelResult<Vec<_>>>()?;
            match &kernel.result_types(&mut facts)?[..] {
                [scalar] if scalar.dims().is_some_and(<[Dim]>::is_empty) => types.push(scalar.clone()),
                _ => bail!("the body's {} does not give one scalar", kernel.def.name()),
            }
        }
        let dtype = |&number: &usize| types.get(number).map(TensorType::dtype).ok_or_else(|| missing(number));
        let given = self.results.iter().map(dtype).collect::<KernelResult<Vec<_>>>()?;
        ensure!(given == wanted, "the body gives {}, but must give {}", Bracketed(&given), Bracketed(wanted));
        Ok(())
    }

    /// The results, each of the shape `shape`. Each argument has that shape, or is a scalar.
    pub fn apply(&self, cx: &Context<'_>, mut values: Vec<Tensor>, shape: &[usize]) -> KernelResult<Vec<Tensor>> {
        for (kernel, operands) in &self.steps {
            let mut operands: Vec<_> = operands.iter().map(|&number| Cow::Borrowed(&values[number])).collect();
            let results = kernel.run(cx.environment(), &mut operands)?;
            values.extend(results.0);
        }
        let spread =
            |result: &Tensor| if result.shape() == shape { Ok(result.clone()) } else { broadcast(cx, result, shape) };
        self.results.iter().map(|&number| spread(&values[number])).collect()
    }
}

fn step(written: &AttrValue) -> KernelResult<(Instance, Vec<usize>)> {
    use AttrValue::{Int, List, String};
    let malformed = || KernelError::new("a step is [op, [operands], [[attribute, value], ...]]");
    let List(parts) = written else { return Err(malformed()) };
    let [String(op), List(operands), List(pairs)] = &parts[..] else { return Err(malformed()) };
    let mut attrs = Attrs::default();
    for pair in pairs {
        let List(pair) = pair else { return Err(malformed()) };
        let [String(name), value] = &pair[..] else { return Err(malformed()) };
        attrs.set(str::from_utf8(name).map_err(|_| malformed())?, value.clone());
    }
    let name = qualified_name(str::from_utf8(op).map_err(|_| malformed())?);
    let Some(entry) = crate::kernels().find(|entry| entry.def.name() == name && entry.def.is_pure()) else {
        bail!("'{name}' is no pure numeric op")
    };
    let kernel = entry.built_in().instantiate(&attrs)?;
    // A `Bitcast` of a scalar to a scalar keeps the width, and so works on each element too.
    ensure!(
        kernel.is_elementwise(operands.len()) || name == "tf.Bitcast",
        "'{name}' does not work on each element alone"
    );
    let number = |operand: &AttrValue| if let Int(number) = *operand { usize::try_from(number).ok() } else { None };
    Ok((kernel, operands.iter().map(number).collect::<Option<_>>().ok_or_else(malformed)?))
}
