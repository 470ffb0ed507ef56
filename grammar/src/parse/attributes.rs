//! Attributes, apart from elements, locations and affine structures.

use chainrt_dialect::{Attr, AttrData, DYNAMIC, Name, NamedAttr, Type, TypeData, ops};
use foldhash::HashSet;

use super::{Parsed, Parser, child, child_if, error_at};
use crate::grammar::{Pair, Pairs, Rule};
use crate::integers::{Integer, IntegerFormat};
use crate::{floats, spell_type, strings};

impl<'s> Parser<'s> {
    /// Takes one attribute from `tokens`, with the `: type` that may follow it.
    pub(super) fn attribute(&mut self, tokens: &mut Pairs<'s>) -> Parsed<Attr> {
        self.attribute_of_type(tokens, None)
    }

    /// `implied` is the type of a number that states none.
    pub(super) fn attribute_of_type(&mut self, tokens: &mut Pairs<'s>, implied: Option<Type>) -> Parsed<Attr> {
        let token = child(tokens);
        let text = token.as_str();
        let stated =
            child_if(tokens, Rule::attribute_type).map(|ty| self.any_type(child(&mut ty.into_inner()))).transpose()?;
        let data = match token.as_rule() {
            Rule::string => return self.string_attribute(text, stated),
            Rule::usual_pairs => return self.shortcut(text),
            Rule::number => return self.number(text, stated.or(implied)),
            Rule::dialect_attribute => return self.dialect_attribute(text, stated),
            Rule::keyword_attribute if text == "unit" => AttrData::Unit,
            Rule::keyword_attribute => AttrData::Integer { value: (text == "true").into(), ty: Type::I1 },
            Rule::array => self.nested(text, |parser| parser.array(token))?,
            Rule::dictionary => return self.dictionary(token),
            Rule::symbol => AttrData::Symbol(
                token.into_inner().map(|part| self.identifier(&part.as_str()[1..])).collect::<Parsed<_>>()?,
            ),
            Rule::location => return self.place(child(&mut token.into_inner())),
            Rule::dense | Rule::sparse | Rule::dense_array | Rule::dense_resource => self.elements_attribute(token)?,
            Rule::affine_map | Rule::affine_set => self.affine_structure(token)?,
            Rule::strided => self.strided(token)?,
            Rule::distinct => self.nested(text, |parser| parser.distinct(token))?,
            _ => AttrData::Type(self.any_type(token)?),
        };
        Ok(self.module.intern_attr(data))
    }

    fn array(&mut self, token: Pair<'s>) -> Parsed<AttrData> {
        let (mut tokens, mut items) = (token.into_inner(), Vec::new());
        while !tokens.is_empty() {
            items.push(self.attribute(&mut tokens)?);
        }
        Ok(AttrData::Array(items.into()))
    }

    pub(super) fn dictionary(&mut self, token: Pair<'s>) -> Parsed<Attr> {
        let entries = self.entries(token)?;
        Ok(self.module.dictionary_attr(entries))
    }

    /// The entries of a dictionary, in the order of the text.
    pub(super) fn entries(&mut self, token: Pair<'s>) -> Parsed<Vec<NamedAttr>> {
        /// Up to this many, comparing each key with the others beats a set.
        const FEW: usize = 16;
        self.nested(token.as_str(), |parser| {
            let (mut tokens, mut entries) = (token.into_inner(), Vec::<NamedAttr>::with_capacity(8));
            let mut later_keys = HashSet::default();
            while let Some(key) = tokens.next().map(|key| key.as_str()) {
                let name = parser.identifier(key)?;
                if parser.module[name].is_empty() {
                    return Err(parser.error(key, "expected valid attribute name"));
                }
                if entries.iter().take(FEW).any(|entry| entry.0 == name)
                    || (entries.len() >= FEW && !later_keys.insert(name))
                {
                    return Err(parser
                        .error(key, format!("duplicate key '{}' in dictionary attribute", parser.module.text(name))));
                }
                let has_value = tokens.peek().is_some_and(|next| next.as_rule() != Rule::key);
                entries.push((name, if has_value { parser.attribute(&mut tokens)? } else { Attr::UNIT }));
            }
            Ok(entries)
        })
    }

    /// The bytes of a quoted literal.
    pub(super) fn string(&mut self, quoted: &str) -> Parsed<Name> {
        let bad_escape = |offset| error_at(self.offset_of(quoted) + offset, "unknown escape in string literal");
        let bytes = strings::unescape(quoted).map_err(bad_escape)?;
        Ok(self.module.intern_name(bytes))
    }

    /// A name that is bare or quoted.
    pub(super) fn identifier(&mut self, token: &str) -> Parsed<Name> {
        if token.starts_with('"') { self.string(token) } else { Ok(self.module.intern_name(token)) }
    }

    pub(super) fn string_attribute(&mut self, quoted: &str, ty: Option<Type>) -> Parsed<Attr> {
        let value = self.string(quoted)?;
        Ok(self.module.intern_attr(AttrData::String { value, ty: ty.filter(|&ty| ty != Type::NONE) }))
    }

    pub(super) fn number(&mut self, literal: &str, ty: Option<Type>) -> Parsed<Attr> {
        let is_decimal_float = literal.contains('.');
        let ty = ty.unwrap_or(if is_decimal_float { Type::F64 } else { Type::I64 });
        let data = match (&self.module[ty], IntegerFormat::of(&self.module[ty])) {
            (&TypeData::Float(kind), _) => floats::parse(kind, literal).map(|bits| AttrData::Float { bits, ty }),
            (_, Some(format)) if !is_decimal_float => format.parse(literal).map(|integer| match integer {
                Integer::Narrow(value) => AttrData::Integer { value, ty },
                Integer::Wide(value) => AttrData::WideInteger { digits: value.to_string().into(), ty },
            }),
            _ => {
                let noun = if is_decimal_float { "floating point value" } else { "integer literal" };
                return Err(self.error(literal, format!("{noun} not valid for type '{}'", spell_type(self.module, ty))));
            }
        };
        let data = data.map_err(|message| self.error(literal, message))?;
        Ok(self.module.intern_attr(data))
    }

    fn dialect_attribute(&mut self, token: &'s str, ty: Option<Type>) -> Parsed<Attr> {
        if !token.contains(['.', '<']) {
            return self.aliased_attribute(token);
        }
        let text = strings::canonical_dialect_symbol(&token[1..]);
        let data = match text.strip_prefix("corert.") {
            Some(rest) => AttrData::Shape(parse_shape(rest).map_err(|message| self.error(token, message))?),
            None => {
                self.check_dialect(token, ops::dialect_of(&text), "attribute")?;
                AttrData::Dialect { text: text.into(), ty: ty.filter(|&ty| ty != Type::NONE) }
            }
        };
        Ok(self.module.intern_attr(data))
    }

    fn strided(&self, token: Pair<'s>) -> Parsed<AttrData> {
        let stride = |token: Pair<'_>| match token.as_str() {
            "?" => Ok(DYNAMIC),
            text => text.parse().map_err(|_| self.error(text, "expected a 64-bit signed integer or '?'")),
        };
        let mut parts = token.into_inner();
        let strides = child(&mut parts).into_inner().map(stride).collect::<Parsed<_>>()?;
        Ok(AttrData::Strided { strides, offset: parts.next().map_or(Ok(0), stride)? })
    }

    fn distinct(&mut self, token: Pair<'s>) -> Parsed<AttrData> {
        let mut parts = token.into_inner();
        let id = child(&mut parts).as_str();
        let id = id.parse().map_err(|_| self.error(id, "expected an unsigned 64-bit integer"))?;
        Ok(AttrData::Distinct {
            id,
            referenced: if parts.is_empty() { Attr::UNIT } else { self.attribute(&mut parts)? },
        })
    }
}

/// Reads what follows `#corert.`. TensorFlow's own shapes are written alike.
pub fn parse_shape(text: &str) -> Result<Option<Box<[i64]>>, String> {
    let body = text.strip_prefix("shape").ok_or_else(|| format!("unknown corert attribute: {text}"))?;
    let unknown = || format!("unknown corert shape attribute: {text}; a shape is written as <2x?>, <> or <*>");
    let size = |word: &str| match word.trim() {
        "?" => Ok(-1),
        word => word.parse().ok().filter(|&size| size >= 0).ok_or_else(unknown),
    };
    match body.strip_prefix('<').and_then(|body| body.strip_suffix('>')).ok_or_else(unknown)?.trim() {
        "*" => Ok(None),
        "" => Ok(Some([].into())),
        sizes => sizes.split('x').map(size).collect::<Result<_, _>>().map(Some),
    }
}
