//! Follows the text a field at a time, and writes the wire format as it goes.

use chainrt_core::protobuf::schema::{Field, Kind, Schema};
use chainrt_dialect::limits::MAX_NESTING;
use chainrt_dialect::suggest;
use pest::Parser as _;
use pest::error::{ErrorVariant, InputLocation};
use pest::iterators::{Pair, Pairs};
use prost::encoding::{WireType, encode_key};

use super::scalars;

#[derive(pest_derive::Parser)]
#[grammar = "text_proto.pest"]
struct Grammar;

/// A length comes before its content. Padding its varint to this many bytes spares moving the content afterwards.
const LENGTH_BYTES: usize = 6;

pub(super) struct Fault {
    pub offset: usize,
    pub message: String,
}

type Read<T> = Result<T, Fault>;

/// Where one value of a field is written.
pub(super) struct Place {
    /// The number of messages around the field, the file's own aside.
    pub depth: usize,
    pub name: &'static str,
    pub offset: usize,
}

/// If there are `places`, they get each value in the order of the text, and an unknown field is refused.
pub(super) fn read<'t>(text: &'t str, schema: Schema, places: Option<&'t mut Vec<Place>>) -> Read<Vec<u8>> {
    let mut reader = Reader { text, cursor: 0, nesting: 0, out: Vec::new(), places };
    reader.message(schema, "")?;
    Ok(reader.out)
}

struct Reader<'t> {
    text: &'t str,
    cursor: usize,
    nesting: usize,
    out: Vec<u8>,
    places: Option<&'t mut Vec<Place>>,
}

impl<'t> Reader<'t> {
    /// Matches an entry rule at the cursor, moves past it, and gives its tokens.
    fn read(&mut self, rule: Rule) -> Read<Pairs<'t, Rule>> {
        let mut matched = Grammar::parse(rule, &self.text[self.cursor..]).map_err(|error| self.mismatch(&error))?;
        let whole = matched.next().expect("an entry rule is a token");
        self.cursor += whole.as_str().len();
        Ok(whole.into_inner())
    }

    fn mismatch(&self, error: &pest::error::Error<Rule>) -> Fault {
        let (InputLocation::Pos(relative) | InputLocation::Span((relative, _))) = error.location;
        let tried =
            |rule| matches!(&error.variant, ErrorVariant::ParsingError { positives, .. } if positives.contains(&rule));
        let choices = [
            (Rule::word, "a value"),
            (Rule::first_item, "a value"),
            (Rule::colon, "':' or '{'"),
            (Rule::comma, "',' or ']'"),
            (Rule::next_item, "',' or ']'"),
        ];
        let expected = choices.iter().find(|choice| tried(choice.0)).map_or("the name of a field", |choice| choice.1);
        let offset = self.cursor + relative;
        let ending = if offset == self.text.len() { ", but the file ends" } else { "" };
        Fault { offset, message: format!("expected {expected}{ending}") }
    }

    fn offset_of(&self, token: &str) -> usize {
        token.as_ptr().addr() - self.text.as_ptr().addr()
    }

    fn fault(&self, at: &str, message: String) -> Fault {
        Fault { offset: self.offset_of(at), message }
    }

    /// The fields after the bracket `opening`, which is empty for the file as a whole.
    fn message(&mut self, schema: Schema, opening: &str) -> Read<()> {
        let mut rule = Rule::first_field;
        let mut seen = 0_u64;
        loop {
            let mut tokens = self.read(std::mem::replace(&mut rule, Rule::next_field))?;
            let name = tokens.next().expect("a field has a token").as_str();
            let Some(value) = tokens.next_back() else { return self.close(opening, name) };
            let type_name = name.strip_suffix(']').and_then(|url| url.rsplit_once('/')).map(|url| url.1.trim());
            let mut fields = schema.iter().flat_map(|field| std::iter::once(field).chain(field.alias));
            let field = fields.find(|field| field.name == type_name.unwrap_or(name));
            let is_list = value.as_rule() == Rule::list_start;
            if let Some(field) = field.filter(|field| !field.is_repeated) {
                // An alias has the tag of its field.
                let bit = 1 << schema.iter().take_while(|other| other.tag != field.tag).count();
                if is_list || seen & bit != 0 {
                    return Err(self.fault(name, format!("'{name}' can have only one value")));
                }
                seen |= bit;
            }
            if field.is_none() && self.places.is_some() {
                let hint = suggest::hint(name, schema.iter().map(|field| field.name));
                return Err(self.fault(name, format!("there is no field '{name}' here{hint}")));
            }
            if is_list { self.list(field)? } else { self.value(field, &value)? }
        }
    }

    /// `closing` is empty at the end of the file.
    fn close(&self, opening: &str, closing: &str) -> Read<()> {
        let message = match (opening, closing) {
            ("{", "}") | ("<", ">") | ("", "") => return Ok(()),
            (_, "") => return Err(self.fault(opening, format!("the file ends before this '{opening}' is closed"))),
            ("", _) => format!("this '{closing}' closes nothing"),
            _ => format!("a '{opening}' cannot be closed by '{closing}'"),
        };
        Err(self.fault(closing, message))
    }

    fn list(&mut self, field: Option<&Field>) -> Read<()> {
        let mut rule = Rule::first_item;
        while let Some(item) = self.read(rule)?.next_back().filter(|token| token.as_rule() != Rule::list_end) {
            self.value(field, &item)?;
            rule = Rule::next_item;
        }
        Ok(())
    }

    /// The value that begins with `token`. That of an unknown field is only passed over.
    fn value(&mut self, field: Option<&Field>, token: &Pair<'t, Rule>) -> Read<()> {
        let text = token.as_str();
        let start = self.out.len();
        let Some(field) = field else {
            match token.as_rule() {
                Rule::quote => self.strings()?,
                Rule::message_start => self.nested(&[], text)?,
                _ => {}
            }
            self.out.truncate(start);
            return Ok(());
        };
        let place = Place { depth: self.nesting, name: field.name, offset: self.offset_of(text) };
        if let Some(places) = &mut self.places {
            places.push(place);
        }
        let fits = match (token.as_rule(), field.kind) {
            (Rule::word, _) => scalars::encode_word(field, text, &mut self.out).is_some(),
            (Rule::quote, Kind::Bytes) => self.delimited(field, Self::strings).map(|_| true)?,
            (Rule::quote, Kind::Text) => str::from_utf8(self.delimited(field, Self::strings)?).is_ok(),
            (Rule::message_start, Kind::Message(schema)) => {
                self.delimited(field, |reader| reader.nested(schema(), text)).map(|_| true)?
            }
            _ => false,
        };
        if fits {
            return Ok(());
        }
        Err(self.fault(text, format!("expected {} for '{}'", scalars::describe(field.kind), field.name)))
    }

    /// Writes a field whose content, which it gives, is what `write` appends.
    fn delimited(&mut self, field: &Field, write: impl FnOnce(&mut Self) -> Read<()>) -> Read<&[u8]> {
        encode_key(field.tag, WireType::LengthDelimited, &mut self.out);
        self.out.extend([0; LENGTH_BYTES]);
        let start = self.out.len();
        write(self)?;
        let length = (self.out.len() - start) as u64;
        for (index, byte) in self.out[start - LENGTH_BYTES..start].iter_mut().enumerate() {
            *byte = (length >> (7 * index)) as u8 & 0x7F | u8::from(index + 1 < LENGTH_BYTES) << 7;
        }
        Ok(&self.out[start..])
    }

    fn nested(&mut self, schema: Schema, opening: &str) -> Read<()> {
        if self.nesting == MAX_NESTING {
            return Err(self.fault(opening, format!("nesting is deeper than the limit of {MAX_NESTING} levels")));
        }
        self.nesting += 1;
        self.message(schema, opening)?;
        self.nesting -= 1;
        Ok(())
    }

    /// The cursor is just past the first one's opening quote.
    fn strings(&mut self) -> Read<()> {
        loop {
            let start = self.cursor - 1;
            let length = scalars::unquote(&self.text.as_bytes()[start..], &mut self.out)
                .map_err(|(offset, message)| Fault { offset: start + offset, message: message.to_owned() })?;
            self.cursor = start + length;
            if self.read(Rule::after_string)?.is_empty() {
                return Ok(());
            }
        }
    }
}
