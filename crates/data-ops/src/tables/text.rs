//! Filling a table from a text with one entry on each line.

use std::str::FromStr;

use chainrt_ops::prelude::*;

use super::HANDLE;
use super::table::Table;

pub(super) const KERNELS: &[Entry] = &[entry::<InitializeTableFromText>(), entry::<InitializeTableFromTextFileV2>()];

/// The part of a line that is its key, or its value.
#[derive(Clone, Copy)]
enum Field {
    WholeLine,
    LineNumber,
    Column(usize),
}

impl Field {
    fn from_attr(attrs: &Attrs, name: &str) -> KernelResult<Self> {
        match attrs.get::<i64>(name)? {
            -2 => Ok(Self::WholeLine),
            -1 => Ok(Self::LineNumber),
            column @ 0.. => Ok(Self::Column(column as usize)),
            other => bail!("{name} is {other}, but must be a column, -1 for the line number or -2 for the whole line"),
        }
    }

    fn check_dtype(self, dtype: DType) -> KernelResult<()> {
        let (noun, dtypes) = match self {
            Self::LineNumber => ("a line number", DTypes::of(&[DType::I64])),
            Self::WholeLine => ("a whole line", DTypes::INDICES.or(DTypes::STRING)),
            Self::Column(_) => ("a column", DTypes::of(&[DType::F32, DType::F64, DType::String]).or(DTypes::INDICES)),
        };
        ensure!(dtypes.contains(dtype), "{noun} cannot be read as {dtype}, but only as one of: {dtypes}");
        Ok(())
    }
}

struct Format {
    key: Field,
    value: Field,
    /// How many lines are read, if not all.
    line_count: Option<usize>,
    delimiter: u8,
    /// Added to line numbers and, as in TensorFlow, to every `i32`.
    offset: i64,
}

impl Format {
    fn new(attrs: &Attrs) -> KernelResult<Self> {
        let vocab_size = attrs.get_or("vocab_size", -1_i64)?;
        let delimiter = attrs.get_or("delimiter", ByteString::from("\t"))?;
        ensure!(vocab_size >= -1, "vocab_size is {vocab_size}, but must be a number of lines, or -1 for all");
        let [delimiter] = *delimiter else { bail!("the delimiter is {delimiter:?}, but must be one byte") };
        Ok(Self {
            key: Field::from_attr(attrs, "key_index")?,
            value: Field::from_attr(attrs, "value_index")?,
            line_count: vocab_size.try_into().ok(),
            delimiter,
            offset: attrs.get_or("offset", 0)?,
        })
    }

    /// A table that is initialized already stays as it is.
    fn initialize(&self, cx: &Context<'_>, table: &Table, text: &[u8]) -> KernelResult<()> {
        table.check_immutable()?;
        self.key.check_dtype(table.schema.key)?;
        self.value.check_dtype(table.schema.value)?;
        if table.size().is_some() {
            return Ok(());
        }
        let lines = self.lines(text)?;
        let keys = self.read(cx, &lines, self.key, table.schema.key)?;
        table.initialize(cx, &keys, &self.read(cx, &lines, self.value, table.schema.value)?)
    }

    fn lines<'a>(&self, text: &'a [u8]) -> KernelResult<Vec<&'a [u8]>> {
        let mut all = text.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line)).peekable();
        let mut lines = Vec::new();
        while let Some(line) = all.next().filter(|_| Some(lines.len()) != self.line_count) {
            if line.is_empty() {
                ensure!(all.peek().is_none(), "line {} is empty", lines.len() + 1);
                break;
            }
            lines.push(line);
        }
        if let Some(wanted) = self.line_count {
            ensure!(lines.len() == wanted, "vocab_size is {wanted}, but there are only {} lines", lines.len());
        }
        Ok(lines)
    }

    /// One field of every line, in a dtype that it allows.
    fn read(&self, cx: &Context<'_>, lines: &[&[u8]], field: Field, dtype: DType) -> KernelResult<Tensor> {
        let mut out = cx.allocate(dtype, &[lines.len()])?;
        for (position, &line) in lines.iter().enumerate() {
            let text = match field {
                Field::LineNumber => {
                    out.values_mut()[position] = self.offset.wrapping_add(position as i64);
                    continue;
                }
                Field::WholeLine => line,
                Field::Column(column) => match line.split(|&byte| byte == self.delimiter).nth(column) {
                    Some(text) => text,
                    None => bail!("line {} has fewer than {} columns", position + 1, column + 1),
                },
            };
            ensure!(
                self.parse_into(&mut out, position, text).is_some(),
                "{:?} on line {} is not a valid {dtype}",
                ByteString::from(text),
                position + 1
            );
        }
        Ok(out)
    }

    fn parse_into(&self, out: &mut Tensor, position: usize, text: &[u8]) -> Option<()> {
        match out.dtype() {
            DType::I32 => out.values_mut()[position] = number::<i32>(text)?.wrapping_add(self.offset as i32),
            DType::I64 => out.values_mut()[position] = number::<i64>(text)?,
            DType::F32 => out.values_mut()[position] = number::<f32>(text)?,
            DType::F64 => out.values_mut()[position] = number::<f64>(text)?,
            _ => out.values_mut()[position] = ByteString::from(text),
        }
        Some(())
    }
}

fn number<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text.trim_ascii()).ok()?.parse().ok()
}

struct InitializeTableFromTextFileV2(Format);

impl Kernel for InitializeTableFromTextFileV2 {
    const DEF: KernelDef = KernelDef::stateful(
        "tf.InitializeTableFromTextFileV2",
        "Fills an immutable table from the lines of a file in the asset folder.",
    )
    .inputs(&[HANDLE, Input::of("filename", DTypes::STRING)])
    .outputs(&[]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Format::new(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].of_rank::<0>()?;
        Ok(List::default())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let table = Table::of(&args[0])?;
        let name = &args[1].values::<ByteString>()[0];
        let text = cx.resources.read_asset(name)?;
        self.0.initialize(cx, table, &text).map_err(|error| KernelError::new(format!("in {name:?}: {error}")))?;
        Ok(List::default())
    }
}

/// Lets a program carry its vocabulary, and so need no file beside it.
struct InitializeTableFromText(Format);

impl Kernel for InitializeTableFromText {
    const DEF: KernelDef =
        KernelDef::stateful("chainrt.InitializeTableFromText", "Fills an immutable table from the lines of a string.")
            .inputs(&[HANDLE, Input::of("text", DTypes::STRING)])
            .attributes(&["key_index", "value_index", "vocab_size", "delimiter", "offset"])
            .outputs(&[]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Format::new(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].of_rank::<0>()?;
        Ok(List::default())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        self.0.initialize(cx, Table::of(&args[0])?, &args[1].values::<ByteString>()[0])?;
        Ok(List::default())
    }
}
