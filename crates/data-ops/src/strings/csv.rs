//! Records of comma-separated values. TensorFlow refuses stray quotes that other readers let through.

use chainrt_core::memory::{CountedVec, STRING_OVERHEAD, check_room_for_string};
use chainrt_ops::prelude::*;

use super::to_number;

pub(super) const KERNELS: &[Entry] = &[entry::<DecodeCsv>()];

const COLUMN_DTYPES: DTypes = DTypes::of(&[DType::F32, DType::F64, DType::String]).or(DTypes::INDICES);

struct DecodeCsv {
    delimiter: u8,
    has_quotes: bool,
    /// Besides the empty one, the field that stands for the default.
    missing: ByteString,
    /// The columns to keep, or none to keep them all.
    selected: Vec<usize>,
    dtypes: Vec<DType>,
}

impl DecodeCsv {
    /// The first field, and what follows its delimiter if it has one.
    fn field<'a>(&self, text: &'a [u8]) -> Result<(ByteString, Option<&'a [u8]>), &'static str> {
        let Some(mut rest) = text.strip_prefix(b"\"").filter(|_| self.has_quotes) else {
            let field = text.split(|&byte| byte == self.delimiter).next().unwrap_or_default();
            let is_stray = |byte: &u8| matches!(byte, b'\n' | b'\r') || self.has_quotes && *byte == b'"';
            return match field.iter().any(is_stray) {
                true => Err("a field with a quote or a line break must be quoted"),
                false => Ok((field.into(), text.get(field.len() + 1..))),
            };
        };
        let mut field = Vec::new();
        loop {
            let quote = memchr::memchr(b'"', rest).ok_or("a quoted field does not end")?;
            field.extend_from_slice(&rest[..quote]);
            match &rest[quote + 1..] {
                [] => return Ok((field.into(), None)),
                [byte, after @ ..] if *byte == self.delimiter => return Ok((field.into(), Some(after))),
                [b'"', after @ ..] => rest = after,
                _ => return Err("a quote inside a quoted field must be doubled"),
            }
            field.push(b'"');
        }
    }

    /// Puts the selected fields of record `index` in `columns`, and gives how many there are. Those after the last
    /// selected one are not looked at.
    fn read_record(&self, record: &[u8], index: usize, columns: &mut [Tensor]) -> Result<usize, &'static str> {
        let mut rest = Some(record).filter(|record| !record.is_empty());
        let mut count = 0;
        let mut column = 0;
        while let Some(text) = rest.filter(|_| self.selected.last().is_none_or(|&last| column <= last)) {
            let (field, after) = self.field(text)?;
            if self.selected.is_empty() || self.selected[count] == column {
                if let Some(texts) = columns.get_mut(count) {
                    texts.values_mut()[index] = field;
                }
                count += 1;
            }
            rest = after;
            column += 1;
        }
        Ok(count)
    }

    fn column(&self, cx: &Context<'_>, mut texts: Tensor, default: &Tensor, index: usize) -> KernelResult<Tensor> {
        let mut absent = CountedVec::default();
        let zero = ByteString::from("0");
        for (record, text) in texts.values_mut::<ByteString>().iter_mut().enumerate() {
            if text.is_empty() || *text == self.missing {
                ensure!(!default.is_empty(), "field {index} has no default, but record {record} lacks it");
                text.clone_from(&zero);
                absent.try_extend(&[record])?;
            }
        }
        let mut out = match default.dtype() {
            DType::String => texts,
            dtype => to_number::parse(cx, &texts, dtype)?.0.remove(0),
        };
        with_slot!(out.dtype(), T => absent.iter().for_each(|&record| out.slots_mut::<T>()[record].clone_from(&default.slots()[0])));
        Ok(out)
    }
}

impl Kernel for DecodeCsv {
    const DEF: KernelDef = KernelDef::pure("tf.DecodeCSV", "Reads records of comma-separated values as columns.")
        .inputs(&[Input::of("records", DTypes::STRING), Input::of("record_defaults", COLUMN_DTYPES).list()])
        .outputs(&[Output::list("output", "OUT_TYPE")])
        .keeps_leading_axes(0, 0);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let given: ByteString = attrs.get_or("field_delim", b",".as_slice().into())?;
        let [delimiter] = given[..] else { bail!("field_delim is {given:?}, but must be one byte") };
        let (dtypes, selected): (Vec<DType>, Vec<usize>) =
            (attrs.get("OUT_TYPE")?, attrs.get_or("select_cols", Vec::new())?);
        ensure!(
            selected.is_sorted_by(|a, b| a < b) && [0, dtypes.len()].contains(&selected.len()),
            "select_cols is {}, but must increase, and have an entry for each result",
            Bracketed(&selected)
        );
        let has_quotes = attrs.get_or("use_quote_delim", true)?;
        let missing = attrs.get_or("na_value", ByteString::default())?;
        Ok(Self { delimiter, has_quotes, missing, selected, dtypes })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        ensure!(
            args[1..].iter().map(Fact::dtype).eq(self.dtypes.iter().copied()),
            "record_defaults must have the dtypes of OUT_TYPE"
        );
        for default in &args[1..] {
            let is_small = |dims: &[Dim]| dims.len() <= 1 && Dim::product(dims).get().is_none_or(|len| len <= 1);
            ensure!(default.dims().ok().is_none_or(is_small), "{default} must be one value, or none");
        }
        Ok(self.dtypes.iter().map(|&dtype| args[0].to_type().with_dtype(dtype)).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let columns = self.dtypes.iter().map(|_| cx.allocate(DType::String, args[0].shape()));
        let mut columns = columns.collect::<KernelResult<Vec<_>>>()?;
        for (index, record) in args[0].values::<ByteString>().iter().enumerate() {
            cx.cpu.check_interrupt();
            // A quoted field is built in a vector that doubles, and then copied.
            check_room_for_string(3 * record.len() + columns.len() * STRING_OVERHEAD)?;
            let count = self.read_record(record, index, &mut columns);
            let count = count.map_err(|why| KernelError::new(format!("record {index}: {why}")))?;
            ensure!(count == columns.len(), "record {index} has {count} fields, not {}", columns.len());
        }
        columns.into_iter().enumerate().map(|(index, texts)| self.column(cx, texts, &args[index + 1], index)).collect()
    }
}
