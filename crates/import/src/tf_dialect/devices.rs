//! The ops of `tf_device` that hold regions. They say where ops run, and on one machine only those ops are left.

use chainrt_dialect::Op;
use chainrt_dialect::limits::MAX_IMPORTED_NODES;

use super::attributes;
use super::body::Body;
use crate::error::Imported;

impl Body<'_, '_> {
    /// Adds the ops of a `launch`, a `cluster` or a `parallel_execute`, which gives the results of each region in turn.
    pub fn inline_regions(&mut self, op: Op) -> Imported<()> {
        let mut results = Vec::new();
        for block in self.reader.all_blocks(op)? {
            results.extend(self.block(block)?.0);
        }
        self.bind(op, results, None)
    }

    /// Adds the ops of a `replicate` once for each replica.
    ///
    /// The op has an operand for each replica of each replicated argument, and then one for each shared argument. Its
    /// results are grouped in the same way: all the replicas of the first, then all those of the second.
    pub fn replicate(&mut self, op: Op) -> Imported<()> {
        let module = self.module;
        let [block] = self.reader.blocks(op)?;
        let arguments = &module[block].arguments;
        let (inputs, _) = self.operands(op)?;
        let count = attributes::find(module, op, "n").and_then(|count| usize::try_from(module.as_integer(count)?).ok());
        let Some(count) = count.filter(|&count| count >= 2) else {
            return Err(self.reader.error(op, "the attribute 'n' must be the number of replicas: 2 or more"));
        };
        let extra_inputs = inputs.len().checked_sub(arguments.len()).filter(|extra| extra % (count - 1) == 0);
        let Some(replicated) = extra_inputs.map(|extra| extra / (count - 1)).filter(|&it| it <= arguments.len()) else {
            return Err(self
                .reader
                .error(op, "the operands do not fit the region's arguments and the number of replicas"));
        };
        let copied = count.saturating_mul(module.walk(op).count());
        self.reader.replicated_ops = self.reader.replicated_ops.saturating_add(copied);
        if self.reader.replicated_ops > MAX_IMPORTED_NODES {
            return Err(self
                .reader
                .error(op, format!("the replicas have more than the limit of {MAX_IMPORTED_NODES} ops")));
        }

        let mut by_replica = Vec::new();
        for replica in 0..count {
            for (index, &argument) in arguments.iter().enumerate() {
                let position =
                    if index < replicated { index * count + replica } else { replicated * (count - 1) + index };
                self.tensors.insert(argument, inputs[position]);
            }
            by_replica.push(self.block(block)?.0);
        }
        let results = (0..by_replica[0].len()).flat_map(|index| by_replica.iter().map(move |results| results[index]));
        self.bind(op, results, None)
    }
}
