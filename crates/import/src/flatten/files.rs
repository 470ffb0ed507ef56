//! The ops that read a model's checkpoint and assets. What they read becomes constants, so the program needs no file.

use chainrt_core::kernel::read_within;
use chainrt_core::tensor::{ByteString, DType, Tensor};

use super::super::error::{Imported, refuse};
use super::super::flat::{Body, Operand};
use super::super::graph::Constant;
use super::{Flattener, Site};

impl Flattener<'_> {
    /// Flattens an op that reads a file, and gives its results. Gives `None` for any other op.
    pub(super) fn reading_files(
        &mut self,
        body: &mut Body,
        site: &Site<'_>,
        op: &str,
        inputs: &[Operand],
    ) -> Imported<Option<Vec<Operand>>> {
        Ok(Some(match (op, inputs) {
            ("RestoreV2", &[_, keys, slices]) if self.is_initializing => self.restore(site, keys, slices)?,
            // TensorFlow 2 keeps an asset's name in a variable, whose value only the second round knows.
            ("ReadFile", &[name]) | ("InitializeTableFromTextFileV2", &[_, name])
                if self.is_first_round && !name.is_global() =>
            {
                self.has_put_off_a_file = true;
                return Ok(None);
            }
            ("ReadFile", &[name]) => vec![self.asset(site, name)?],
            ("InitializeTableFromTextFileV2", &[table, name]) => {
                let inputs = vec![table, self.asset(site, name)?];
                self.kernel(body, site, "chainrt.InitializeTableFromText", site.node.attrs.clone(), inputs)?
            }
            _ => return Ok(None),
        }))
    }

    fn strings(&self, site: &Site<'_>, operand: Operand) -> Imported<Vec<ByteString>> {
        let tensor =
            if let Operand::Constant(id) = operand { Some(self.flat.constants[id].value.get()?) } else { None };
        let strings = tensor.and_then(Tensor::as_slice).map(<[_]>::to_vec);
        strings.ok_or_else(|| {
            site.node.error(
                "what it reads is known only at run time, but a model may read only its own variables and assets",
            )
        })
    }

    fn restore(&mut self, site: &Site<'_>, keys: Operand, slices: Operand) -> Imported<Vec<Operand>> {
        let keys = self.strings(site, keys)?;
        let slices = self.strings(site, slices)?;
        let Some(checkpoint) = &self.files.checkpoint else {
            return Err(site.node.error("only a SavedModel has a checkpoint to restore"));
        };
        // A checkpoint may hold dtypes that are unknown here, for state that no signature reads.
        let dtypes = site.node.attr::<Vec<DType>>("dtypes").unwrap_or_default();
        let restored = |(index, (key, slice)): (usize, (&ByteString, &ByteString))| {
            let [key, slice] = [key, slice].map(|text| String::from_utf8_lossy(text).into_owned());
            let name = key.clone();
            let checkpoint = checkpoint.clone();
            let wanted = dtypes.get(index).copied();
            let value = Constant::lazy(move || match (checkpoint(&key, &slice)?, wanted) {
                (tensor, Some(wanted)) if tensor.dtype() != wanted => {
                    refuse!("the checkpoint holds {key:?} as {}, but the graph restores it as {wanted}", tensor.dtype())
                }
                (tensor, _) => Ok(tensor),
            });
            self.constant(name, &value)
        };
        Ok(keys.iter().zip(&slices).enumerate().map(restored).collect())
    }

    fn asset(&mut self, site: &Site<'_>, name: Operand) -> Imported<Operand> {
        let Ok([name]) = <[ByteString; 1]>::try_from(self.strings(site, name)?) else {
            return Err(site.node.error("it must be given the name of one file"));
        };
        let folder = self.files.assets.clone();
        let label = format!("assets/{}", String::from_utf8_lossy(&name));
        let content = Constant::lazy(move || match &folder {
            Some(folder) => Ok(Tensor::scalar(ByteString::from(read_within(folder, &name)?))),
            None => refuse!("the graph reads the file {name:?}; export it as a SavedModel, with that file as an asset"),
        });
        Ok(self.constant(label, &content))
    }
}
