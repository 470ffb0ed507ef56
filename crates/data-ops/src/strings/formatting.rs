//! The two halves of `tf.print`: showing tensors in a template, and writing the result.

use std::iter::repeat_n;

use chainrt_ops::prelude::*;

use super::{Buffer, INPUT, only, string};

pub(super) const KERNELS: &[Entry] = &[entry::<PrintV2>(), entry::<StringFormat>()];

struct StringFormat {
    /// What lies before, between and after the placeholders.
    literals: Vec<ByteString>,
    /// How many entries are shown at each end of an axis.
    edge: usize,
}

/// Lays a tensor out as NumPy does, but without aligning it.
struct Listing<'a> {
    tensor: &'a Tensor,
    edge: usize,
    out: &'a mut Buffer,
}

impl Listing<'_> {
    /// Writes the block of the axes from `axis` on that is number `block` in row-major order.
    fn push_block(&mut self, axis: usize, block: usize) -> KernelResult<()> {
        /// Room for a number, or for the brackets and the indentation around a block of any rank.
        const MAX_PUNCTUATION: usize = 1024;
        self.out.make_room(MAX_PUNCTUATION)?;
        let Some(&size) = self.tensor.shape().get(axis) else {
            return if self.edge == 0 { Ok(self.out.try_extend(b"...")?) } else { self.push_element(block) };
        };
        let head = self.edge.min(size);
        let inner_axes = self.tensor.rank() - axis - 1;
        let tail = head.max(size - head);
        let entries = (0..head).map(Some).chain((head < tail).then_some(None)).chain((tail..size).map(Some));
        self.out.push(b'[');
        for entry in entries {
            if entry != Some(0) {
                let indent = if inner_axes == 0 { 1 } else { axis + 1 };
                self.out.extend(repeat_n(b'\n', inner_axes).chain(repeat_n(b' ', indent)));
            }
            match entry {
                Some(index) => self.push_block(axis + 1, block * size + index)?,
                None => self.out.extend(b"..."),
            }
        }
        Ok(self.out.try_extend(b"]")?)
    }

    fn push_element(&mut self, index: usize) -> KernelResult<()> {
        let Some(strings) = self.tensor.as_slice::<ByteString>() else {
            let mut text = String::new();
            self.tensor.push_element(&mut text, index);
            return Ok(self.out.try_extend(text.as_bytes())?);
        };
        // An escape has up to four bytes.
        self.out.make_room(4 * strings[index].len() + 2)?;
        self.out.push(b'"');
        for &byte in strings[index].iter() {
            match byte {
                b'\n' | b'\r' | b'\t' | b' '..=b'~' => self.out.extend(byte.escape_ascii()),
                0x80.. => self.out.push(byte),
                _ => self.out.extend(format!("\\{byte:03o}").bytes()),
            }
        }
        self.out.push(b'"');
        Ok(())
    }

    /// TensorFlow shows no complex number: only a flat list of question marks.
    fn push_unknowns(&mut self) {
        let marks = vec!["?"; self.edge].join(" ");
        let rest = if self.edge < self.tensor.len() { "..." } else { "" };
        let (open, close) = if self.tensor.rank() > 0 { ("[", "]") } else { ("", "") };
        self.out.extend([open, &marks, rest, close].concat().bytes());
    }
}

impl Kernel for StringFormat {
    const DEF: KernelDef = KernelDef::pure("tf.StringFormat", "Fills a template with summaries of tensors.")
        .inputs(&[Input::of("inputs", DTypes::ANY).list()]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let template = attrs.get_or("template", ByteString::from("%s"))?;
        let placeholder = attrs.get_or("placeholder", ByteString::from("%s"))?;
        ensure!(!placeholder.is_empty(), "the placeholder must not be empty");
        let mut literals = Vec::new();
        let mut start = 0;
        for end in memchr::memmem::find_iter(&template, &*placeholder).chain([template.len()]) {
            literals.push(template[start..end].into());
            start = end + placeholder.len();
        }
        Ok(Self { literals, edge: attrs.get_or("summarize", 3_i64)?.try_into().unwrap_or(usize::MAX) })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let wanted = self.literals.len() - 1;
        ensure!(wanted == args.len(), "the template has {wanted} placeholders, but there are {} inputs", args.len());
        Ok(TensorType::new(DType::String, []).into())
    }

    fn cpu(&self, _: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = Buffer::default();
        out.try_extend(&self.literals[0])?;
        for (tensor, literal) in args.iter().zip(&self.literals[1..]) {
            let mut listing = Listing { tensor, edge: self.edge.min(tensor.len()), out: &mut out };
            match tensor.dtype() {
                DType::Complex64 | DType::Complex128 => listing.push_unknowns(),
                // With no bool to show, TensorFlow leaves out the brackets too.
                DType::Bool if listing.edge == 0 => {}
                _ => listing.push_block(0, 0)?,
            }
            out.try_extend(literal)?;
        }
        Ok(Tensor::scalar(string(&out)?).into())
    }
}

struct PrintV2 {
    end: ByteString,
}

impl Kernel for PrintV2 {
    const DEF: KernelDef = KernelDef::stateful("tf.PrintV2", "Writes a string to the session's output.")
        .inputs(&[INPUT])
        .outputs(&[])
        .effect(Effect::Prints);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        // TensorFlow also takes `file://`, but a program is not to write files.
        let streams = ["stderr", "stdout", "log(info)", "log(warning)", "log(error)"];
        attrs.choice("output_stream", &streams.map(|stream| (stream, ())), true)?;
        Ok(Self { end: attrs.get_or("end", ByteString::from("\n"))? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[0].of_rank::<0>()?;
        Ok(List::default())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        // A reader that has gone away does not fail the program.
        let _ = cx.printer.lock().write_all(&[&**only(&args[0]), &self.end].concat());
        Ok(List::default())
    }
}
