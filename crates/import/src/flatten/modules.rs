//! Modules of StableHLO, which are inlined like any other function once they are translated.

use std::rc::Rc;

use chainrt_core::kernel::{AttrValue, Attrs, TensorType};

use super::{Binding, Flattener, Site, values};
use crate::error::Imported;
use crate::flat::{Body, Operand};
use crate::graph::Node;
use crate::stablehlo::CallModule;

impl Flattener<'_> {
    pub(super) fn call_module(
        &mut self,
        body: &mut Body,
        site: &Site<'_>,
        inputs: &[Binding],
    ) -> Imported<Vec<Binding>> {
        let module = CallModule::of(site.node)?;
        let translation = match self.translations.get(&module) {
            Some(known) => Rc::clone(known),
            None => {
                let translation = Rc::new(module.translate(site.node, self.library)?);
                Rc::clone(self.translations.entry(module).or_insert(translation))
            }
        };
        let given = self.read_all(body, inputs)?;
        let mut checked = given.clone();
        for (index, (operand, ty)) in checked.iter_mut().zip(&translation.inputs).enumerate() {
            *operand = self.with_shape(body, site, index, *operand, ty)?;
        }
        let results = self.call(body, site, &translation.function, &values(checked.iter().copied()))?;
        // An operand that comes back unchanged stays itself, so that writing it to its variable is seen to change nothing.
        let unchecked = |result: Binding| {
            let position = checked.iter().position(|&operand| Binding::Value(operand) == result);
            position.map_or(result, |position| Binding::Value(given[position]))
        };
        Ok(results.into_iter().map(unchecked).collect())
    }

    /// The translation relies on the shapes that the module declares, so an operand of another must be an error.
    fn with_shape(
        &mut self,
        body: &mut Body,
        site: &Site<'_>,
        index: usize,
        operand: Operand,
        ty: &TensorType,
    ) -> Imported<Operand> {
        if let Operand::Constant(id) = operand {
            let tensor = self.flat.constants[id].value.get()?;
            if !ty.admits(tensor) {
                let given = TensorType::of(tensor);
                return Err(site.node.error(format_args!("its operand {index} is {given}, but its module takes {ty}")));
            }
            return Ok(operand);
        }
        let node = Node::new(format!("{}/operand_{index}", site.node.name), "EnsureShape", Vec::new());
        let mut attrs = Attrs::default();
        attrs.set("shape", AttrValue::Shape(ty.dims.clone()));
        let site = Site { node: &node, scope: site.scope, used_outputs: 1, is_demanded: false };
        Ok(self.kernel(body, &site, &node.op, attrs, vec![operand])?[0])
    }
}
