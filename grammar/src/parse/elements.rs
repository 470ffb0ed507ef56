//! `dense<...>`, `sparse<...>`, `array<...>` and `dense_resource<...>`.

use chainrt_dialect::limits::MAX_NESTING;
use chainrt_dialect::{AlignedBytes, AttrData, Blob, Type, TypeData};

use super::{Parsed, Parser, child, error_at};
use crate::element_format::{ElementFormat, Scalar, StaticShape};
use crate::grammar::{Pair, Rule};
use crate::integers::Integer;
use crate::{floats, spell_type, strings};

/// The tokens of an element literal: punctuation, strings, and runs of anything else.
#[derive(Clone)]
struct Words<'s>(&'s str);

impl<'s> Iterator for Words<'s> {
    type Item = &'s str;

    fn next(&mut self) -> Option<&'s str> {
        self.0 = &self.0[strings::trivia_length(self.0.as_bytes())..];
        let bytes = self.0.as_bytes();
        let ends_word = |byte: &u8| matches!(byte, b'[' | b']' | b'(' | b')' | b',' | b'"' | b'/' | ..=b' ');
        let length = match bytes.first()? {
            b'"' => strings::quoted_length(bytes),
            _ => bytes.iter().position(ends_word).unwrap_or(bytes.len()).max(1),
        };
        let word;
        (word, self.0) = self.0.split_at(length);
        Some(word)
    }
}

impl<'s> Words<'s> {
    /// The next word, or the empty text at the end.
    fn word(&mut self) -> &'s str {
        self.next().unwrap_or(self.0)
    }

    fn peek(&self) -> &'s str {
        self.clone().next().unwrap_or_default()
    }

    fn eat(&mut self, punctuation: char) -> bool {
        self.0 = &self.0[strings::trivia_length(self.0.as_bytes())..];
        self.0.strip_prefix(punctuation).map(|rest| self.0 = rest).is_some()
    }
}

/// The elements read so far, as [`AttrData::Dense`] or [`AttrData::DenseStrings`] holds them.
#[derive(Default)]
struct Collected {
    bytes: Vec<u8>,
    strings: Vec<chainrt_dialect::Name>,
}

impl<'s> Parser<'s> {
    pub(super) fn elements_attribute(&mut self, token: Pair<'s>) -> Parsed<AttrData> {
        let (rule, mut parts) = (token.as_rule(), token.into_inner());
        if rule == Rule::dense_array {
            let element = child(&mut parts);
            return self.dense_array(element, parts.next().map(|elements| elements.as_str()));
        }
        let (body, type_token) = (child(&mut parts).as_str(), child(&mut parts));
        let type_text = type_token.as_str();
        let ty = self.any_type(type_token)?;
        let shape = StaticShape::of(self.module, ty);
        let shape = shape
            .ok_or_else(|| self.error(type_text, "elements literal type must be a tensor or vector of static shape"))?;
        let mut words = Words(body);
        let data = match rule {
            Rule::dense_resource => return Ok(AttrData::DenseResource { ty, key: self.identifier(body)? }),
            Rule::sparse => self.sparse(&mut words, ty, &shape)?,
            _ => self.dense(&mut words, ty, &shape)?,
        };
        words.next().map_or(Ok(data), |extra| Err(self.error(extra, "expected '>'")))
    }

    fn dense(&mut self, words: &mut Words<'s>, ty: Type, shape: &StaticShape) -> Parsed<AttrData> {
        let format = ElementFormat::of(self.module, shape.element);
        let first = words.peek();
        if let Some(format) = format.filter(|_| first.starts_with('"')) {
            let data = self.hex_elements(words.word(), format, shape.count)?;
            return Ok(AttrData::dense(ty, data, format.bytes()));
        }
        let (start, mut collected) = (words.0, Collected::default());
        if first.is_empty() && shape.count > 0 {
            return Err(self.error(start, format!("parsed zero elements, but the type has {}", shape.count)));
        } else if first == "[" {
            let found = self.nested_lists(words, format, &mut collected)?;
            if found != shape.sizes {
                let message =
                    format!("inferred shape of elements literal ({found:?}) does not match type ({:?})", shape.sizes);
                return Err(self.error(start, message));
            }
        } else if !first.is_empty() {
            self.element(words, format, &mut collected)?;
        }
        self.finish(start, ty, format, collected)
    }

    fn finish(&mut self, at: &str, ty: Type, format: Option<ElementFormat>, collected: Collected) -> Parsed<AttrData> {
        let Some(format) = format else {
            let mut values = collected.strings;
            if values.iter().all(|&value| value == values[0]) {
                values.truncate(1);
            }
            return Ok(AttrData::DenseStrings { ty, values: values.into() });
        };
        let data = self.blob(at, &collected.bytes)?;
        Ok(AttrData::dense(ty, data, format.bytes()))
    }

    pub(super) fn blob(&self, at: &str, bytes: &[u8]) -> Parsed<Blob> {
        Ok(Blob::new(AlignedBytes::copy_of(bytes).map_err(|_| self.error(at, "out of memory for this constant"))?))
    }

    /// Reads `[[a, b], [c, d]]` without recursion, and gives its shape.
    fn nested_lists(
        &mut self,
        words: &mut Words<'s>,
        format: Option<ElementFormat>,
        out: &mut Collected,
    ) -> Parsed<Vec<usize>> {
        const RAGGED: &str = "tensor literal is invalid; its lists differ in length or depth";
        // The length of each list that is open, and of the lists that have closed at each depth.
        let (mut open, mut sizes) = (Vec::<usize>::new(), Vec::<Option<usize>>::new());
        let mut rank = None;
        loop {
            let at = words.0;
            while words.eat('[') {
                if open.len() == MAX_NESTING {
                    return Err(super::too_deep(self.offset_of(at)));
                }
                open.push(0);
            }
            let depth = open.len();
            if *rank.get_or_insert(depth) != depth {
                return Err(self.error(at, RAGGED));
            }
            sizes.resize(depth, None);
            if open[depth - 1] > 0 || !words.0.starts_with(']') {
                self.element(words, format, out)?;
                open[depth - 1] += 1;
            }
            while words.eat(']') {
                let length = open.pop().unwrap_or_default();
                if *sizes[open.len()].get_or_insert(length) != length {
                    return Err(self.error(at, RAGGED));
                }
                match open.last_mut() {
                    Some(outer) => *outer += 1,
                    None => return Ok(sizes.into_iter().flatten().collect()),
                }
            }
            self.expect(words, ',', "expected ',' or ']'")?;
        }
    }

    fn expect(&self, words: &mut Words<'s>, punctuation: char, message: &str) -> Parsed<()> {
        if words.eat(punctuation) { Ok(()) } else { Err(self.error(words.0, message)) }
    }

    /// A type that is not numeric has strings as its elements.
    fn element(&mut self, words: &mut Words<'s>, format: Option<ElementFormat>, out: &mut Collected) -> Parsed<()> {
        match format {
            None => match words.word() {
                word if word.len() > 1 && word.starts_with('"') && word.ends_with('"') => {
                    out.strings.push(self.string(word)?)
                }
                word => return Err(self.error(word, "expected a string element")),
            },
            Some(ElementFormat { scalar, is_complex: false }) => self.scalar(words.word(), scalar, &mut out.bytes)?,
            Some(ElementFormat { scalar, is_complex: true }) => {
                for punctuation in ['(', ','] {
                    self.expect(words, punctuation, "expected a complex element: (real, imaginary)")?;
                    self.scalar(words.word(), scalar, &mut out.bytes)?;
                }
                self.expect(words, ')', "expected ')'")?;
            }
        }
        Ok(())
    }

    fn scalar(&self, word: &str, scalar: Scalar, out: &mut Vec<u8>) -> Parsed<()> {
        let stored = match scalar {
            Scalar::Float(kind) => {
                floats::parse(kind, word).map(|bits| out.extend(&bits.to_le_bytes()[..scalar.bytes()]))
            }
            Scalar::Integer(format) => match word {
                "true" | "false" if format.width == 1 => Ok(Integer::Narrow((word == "true").into())),
                "true" | "false" => Err("expected i1 type for 'true' or 'false' values"),
                _ => format.parse(word),
            }
            .map(|value| format.store(&value, out)),
        };
        stored.map_err(|message| self.error(word, message))
    }

    pub(super) fn decode_hex(&self, digits: &str) -> Parsed<Blob> {
        let mut bytes = AlignedBytes::zeroed(digits.len() / 2)
            .map_err(|_| self.error(digits, "out of memory for this constant"))?;
        if digits.starts_with("0x") || const_hex::decode_to_slice(digits, &mut bytes).is_err() {
            let bad = digits.find(|c: char| !c.is_ascii_hexdigit()).unwrap_or(digits.len());
            return Err(error_at(self.offset_of(digits) + bad, "expected pairs of hex digits"));
        }
        Ok(Blob::new(bytes))
    }

    fn hex_elements(&self, quoted: &str, format: ElementFormat, count: usize) -> Parsed<Blob> {
        let digits = quoted.strip_prefix("\"0x").and_then(|rest| rest.strip_suffix('"'));
        let data = self.decode_hex(
            digits.ok_or_else(|| self.error(quoted, "expected string containing hex digits starting with `0x`"))?,
        )?;
        let wanted = if format.is_bit() { count.div_ceil(8) } else { count.saturating_mul(format.bytes()) };
        match *data {
            [byte @ (0 | 0xFF)] if format.is_bit() => self.blob(quoted, &[byte & 1]),
            _ if format.is_bit() && data.len() == wanted => {
                self.blob(quoted, &(0..count).map(|index| data[index / 8] >> (index % 8) & 1).collect::<Vec<u8>>())
            }
            // Later releases of MLIR give each boolean a byte.
            _ if format.is_bit() && data.len() == count && data.iter().all(|&byte| byte <= 1) => Ok(data),
            _ if !format.is_bit() && [wanted, format.bytes()].contains(&data.len()) => Ok(data),
            _ => Err(self.error(
                quoted,
                format!("elements hex data size is invalid: {} bytes, but the type needs {wanted}", data.len()),
            )),
        }
    }

    fn dense_array(&mut self, type_token: Pair<'s>, elements: Option<&'s str>) -> Parsed<AttrData> {
        let type_text = type_token.as_str();
        let element = self.any_type(type_token)?;
        let format = ElementFormat::of(self.module, element).filter(|format| !format.is_complex);
        let format = format.ok_or_else(|| self.error(type_text, "expected an integer or float type"))?;
        let mut bytes = Vec::new();
        if let Some(mut words) = elements.map(Words) {
            loop {
                let word = words.word();
                if format.is_bit() && !matches!(word, "true" | "false") {
                    return Err(self.error(word, "expected 'true' or 'false' in an array of i1"));
                }
                self.scalar(word, format.scalar, &mut bytes)?;
                if words.peek().is_empty() {
                    break;
                }
                self.expect(&mut words, ',', "expected ',' or '>'")?;
            }
        }
        Ok(AttrData::DenseArray { element, data: self.blob(type_text, &bytes)? })
    }

    fn sparse(&mut self, words: &mut Words<'s>, ty: Type, shape: &StaticShape) -> Parsed<AttrData> {
        let (start, rank) = (words.0, shape.sizes.len());
        let index_format = ElementFormat::of(self.module, Type::I64);
        let mut collected = Collected::default();
        let index_sizes = match words.peek() {
            "" => vec![0, rank],
            "[" => self.nested_lists(words, index_format, &mut collected)?,
            _ => self.element(words, index_format, &mut collected).map(|()| vec![1, rank])?,
        };
        if !matches!(index_sizes[..], [_, columns] if columns == rank) && (index_sizes.len(), rank) != (1, 1) {
            return Err(
                self.error(start, format!("expected indices of shape [N, {rank}], but they are {index_sizes:?}"))
            );
        }
        let indices = collected.bytes.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).cycle();
        if indices
            .zip(shape.sizes.iter().cycle())
            .take(index_sizes[0] * rank)
            .any(|(index, &size)| index >= size as u64)
        {
            return Err(self.error(start, format!("a sparse index lies outside '{}'", spell_type(self.module, ty))));
        }
        if index_sizes[0] > 0 {
            self.expect(words, ',', "expected ','")?;
        }
        let mut tensor = |sizes: &[usize], element| {
            let shape = Some(sizes.iter().map(|&size| size as i64).collect());
            self.module.intern_type(TypeData::Tensor { shape, element, encoding: None })
        };
        let (index_type, value_type) = (tensor(&index_sizes, Type::I64), tensor(&index_sizes[..1], shape.element));
        let indices = self.finish(start, index_type, index_format, collected)?;
        let value_shape =
            StaticShape { sizes: index_sizes[..1].to_vec(), count: index_sizes[0], element: shape.element };
        let values = self.dense(words, value_type, &value_shape)?;
        Ok(AttrData::Sparse { ty, indices: self.module.intern_attr(indices), values: self.module.intern_attr(values) })
    }
}
