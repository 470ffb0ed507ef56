//! Types.

use chainrt_dialect::limits::MAX_INTEGER_WIDTH;
use chainrt_dialect::{Attr, AttrData, DYNAMIC, FloatKind, Signedness, Type, TypeData, ops};
use smallvec::SmallVec;

use super::{Parsed, Parser, child};
use crate::grammar::{Pair, Rule};
use crate::{affine, spell_type, strings};

pub(super) type Types = SmallVec<[Type; 4]>;

impl<'s> Parser<'s> {
    /// A list of types, or a single one.
    pub(super) fn types(&mut self, token: Pair<'s>) -> Parsed<Types> {
        match token.as_rule() {
            Rule::type_list | Rule::bare_type_list => token.into_inner().map(|ty| self.any_type(ty)).collect(),
            _ => Ok(Types::from_elem(self.any_type(token)?, 1)),
        }
    }

    pub(super) fn any_type(&mut self, token: Pair<'s>) -> Parsed<Type> {
        let text = token.as_str();
        let data = match token.as_rule() {
            Rule::dialect_type => return self.dialect_type(text),
            Rule::scalar_type => self.scalar_type(text)?,
            _ => self.nested(text, |parser| parser.compound_type(token))?,
        };
        Ok(self.module.intern_type(data))
    }

    fn compound_type(&mut self, token: Pair<'s>) -> Parsed<TypeData> {
        let (rule, text, mut parts) = (token.as_rule(), token.as_str(), token.into_inner());
        Ok(match rule {
            Rule::function_type => {
                let inputs = self.types(child(&mut parts))?.into_boxed_slice();
                TypeData::Function { inputs, results: self.types(child(&mut parts))?.into_boxed_slice() }
            }
            Rule::tuple_type => TypeData::Tuple(parts.map(|ty| self.any_type(ty)).collect::<Parsed<_>>()?),
            Rule::complex_type => {
                let part = self.any_type(child(&mut parts))?;
                if !matches!(self.module[part], TypeData::Integer { .. } | TypeData::Float(_)) {
                    return Err(self.error(text, "invalid element type for complex"));
                }
                TypeData::Complex(part)
            }
            _ => {
                let (keyword, dimensions) = (child(&mut parts).as_str(), child(&mut parts).as_str());
                let element = self.element_type(keyword, child(&mut parts))?;
                let mut extras = Vec::new();
                while parts.peek().is_some() {
                    extras.push(self.attribute(&mut parts)?);
                }
                self.shaped_type(keyword, dimensions, element, &extras)?
            }
        })
    }

    fn scalar_type(&self, text: &str) -> Parsed<TypeData> {
        let signedness = match text.as_bytes() {
            b"index" => return Ok(TypeData::Index),
            b"none" => return Ok(TypeData::None),
            [b'i', ..] => Signedness::Signless,
            [b's', ..] => Signedness::Signed,
            [b'u', ..] => Signedness::Unsigned,
            _ => {
                return FloatKind::from_keyword(text)
                    .map(TypeData::Float)
                    .ok_or_else(|| self.error(text, format!("unknown type '{text}'")));
            }
        };
        let width =
            text.trim_start_matches(char::is_alphabetic).parse().ok().filter(|&width| width <= MAX_INTEGER_WIDTH);
        let width = width
            .ok_or_else(|| self.error(text, format!("integer bitwidth is limited to {MAX_INTEGER_WIDTH} bits")))?;
        Ok(TypeData::Integer { width, signedness })
    }

    fn dialect_type(&mut self, token: &'s str) -> Parsed<Type> {
        match token {
            "!tfrt_fallback.tf_tensor" => return Ok(Type::TENSOR),
            "!tfrt.chain" => return Ok(Type::CHAIN),
            _ if !token.contains(['.', '<']) => return self.aliased_type(token),
            _ => {}
        }
        let text = strings::canonical_dialect_symbol(&token[1..]);
        let ty = self.module.intern_type(TypeData::Dialect(text.as_ref().into()));
        let dialect = ops::dialect_of(&text);
        if ty.well_known_spelling().is_none() && ops::is_known_dialect(dialect) && !ops::accepts_unknown_ops(dialect) {
            return Err(self.error(token, format!("unknown type: {}", &text[dialect.len() + 1..])));
        }
        self.check_dialect(token, dialect, "type")?;
        Ok(ty)
    }

    pub(super) fn check_dialect(&self, token: &str, dialect: &str, noun: &str) -> Parsed<()> {
        // TensorFlow's compiler leaves these on what it emits, and upstream's tools have them registered.
        if self.allow_unregistered_dialects || ops::is_known_dialect(dialect) || matches!(dialect, "tf_type" | "tf") {
            return Ok(());
        }
        let hint = ops::unregistered_dialect_hint(dialect);
        Err(self.error(token, format!("this {noun} is of the unregistered dialect '{dialect}'{hint}")))
    }

    fn element_type(&mut self, container: &str, token: Pair<'s>) -> Parsed<Type> {
        let text = token.as_str();
        let element = self.any_type(token)?;
        let is_valid = match self.module[element] {
            TypeData::Integer { .. } | TypeData::Index | TypeData::Float(_) | TypeData::Dialect(_) => true,
            TypeData::Complex(_) | TypeData::Vector { .. } => container != "vector",
            TypeData::MemRef { .. } => container == "memref",
            _ => false,
        };
        if !is_valid {
            return Err(
                self.error(text, format!("invalid {container} element type: '{}'", spell_type(self.module, element)))
            );
        }
        Ok(element)
    }

    fn shaped_type(&self, keyword: &str, dimensions: &str, element: Type, extras: &[Attr]) -> Parsed<TypeData> {
        let mut sizes = Vec::new();
        let words = dimensions.lines().flat_map(|line| line.split("//").next().unwrap_or(line).split('x'));
        for word in words.map(str::trim).filter(|word| !matches!(*word, "" | "*")) {
            let size = if word == "?" { Ok(DYNAMIC) } else { word.trim_matches(['[', ']']).parse() };
            sizes.push((size.map_err(|_| self.error(word, "invalid dimension"))?, word.starts_with('[')));
        }
        let is_ranked = !dimensions.starts_with('*');
        if keyword == "vector" {
            if !is_ranked || !extras.is_empty() || sizes.iter().any(|size| size.0 <= 0) {
                return Err(self.error(keyword, "vector types must have positive constant sizes and no attributes"));
            }
            return Ok(TypeData::Vector { shape: sizes.into(), element });
        }
        if sizes.iter().any(|size| size.1) {
            return Err(self.error(dimensions, "only a vector has scalable dimensions"));
        }
        let shape: Option<Box<[i64]>> = is_ranked.then(|| sizes.iter().map(|size| size.0).collect());
        match (keyword, extras) {
            ("tensor", []) => Ok(TypeData::Tensor { shape, element, encoding: None }),
            ("tensor", &[encoding]) if is_ranked => Ok(TypeData::Tensor { shape, element, encoding: Some(encoding) }),
            ("tensor", _) => Err(self.error(keyword, "only a ranked tensor has an encoding, and only one")),
            _ => self.memref_type(keyword, shape, element, extras),
        }
    }

    /// The identity layout and memory space 0 are the defaults, and are not kept.
    fn memref_type(&self, at: &str, shape: Option<Box<[i64]>>, element: Type, extras: &[Attr]) -> Parsed<TypeData> {
        let is_layout = |attr: Attr| matches!(self.module[attr], AttrData::AffineMap(_) | AttrData::Strided { .. });
        let (layout, memory_space) = match *extras {
            [] => (None, None),
            [layout] if is_layout(layout) && shape.is_some() => (Some(layout), None),
            [space] if !is_layout(space) => (None, Some(space)),
            [layout, space] if is_layout(layout) && shape.is_some() && !is_layout(space) => (Some(layout), Some(space)),
            _ => return Err(self.error(at, "a memref takes a layout if it is ranked, and then a memory space")),
        };
        let identity = affine::identity(shape.as_ref().map_or(0, |shape| shape.len()));
        Ok(TypeData::MemRef {
            shape,
            element,
            layout: layout.filter(|&layout| self.module[layout] != identity),
            memory_space: memory_space.filter(|&space| self.module.as_integer(space) != Some(0)),
        })
    }
}
