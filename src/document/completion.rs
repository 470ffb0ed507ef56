//! What can be written at the cursor. The op there is seldom whole, so it is judged by its tokens.

use chainrt_dialect::generate;
use chainrt_dialect::ops::{self, OpDef, Syntax};
use chainrt_dialect::views::OP_NAME;
use chainrt_syntax::spans::{Mark, Span};
use chainrt_syntax::tokens::{self, Kind, Token};
use chainrt_syntax::{identifier_text, spell_type};

use super::hover::kernel_reference;
use super::{Document, Part, symbols};

const DTYPES: &str = "f32 f64 f16 bf16 i1 i8 i16 i32 i64 ui8 ui16 ui32 ui64 complex<f32> complex<f64>";
/// The dtypes that only the attributes of kernels use.
const DIALECT_DTYPES: &str = "!corert.string !corert.resource !corert.variant";

/// What a [`Completion`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CompletionKind {
    /// An op of a dialect.
    Op,
    /// A TensorFlow op.
    Kernel,
    /// The name of an attribute.
    Attribute,
    /// An SSA value.
    Value,
    /// A function of the document.
    Function,
    /// A type or a dtype.
    Type,
    /// A device, or another value of an attribute.
    Constant,
}

/// One thing that can be written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Completion {
    /// What is written.
    pub text: String,
    /// What kind of thing it is.
    pub kind: CompletionKind,
    /// One line about it, or nothing.
    pub detail: String,
    /// Its reference in Markdown, or nothing.
    pub documentation: String,
}

/// All that fits at one place. It is for the editor to leave out what does not match the letters typed so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Completions {
    /// The text that a completion replaces.
    pub span: Span,
    /// The choices.
    pub items: Vec<Completion>,
}

impl Completion {
    fn new(kind: CompletionKind, text: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { text: text.into(), kind, detail: detail.into(), documentation: String::new() }
    }
}

fn words(kind: CompletionKind, words: &str) -> impl Iterator<Item = Completion> {
    words.split(' ').map(move |word| Completion::new(kind, word, ""))
}

fn dialect_ops(accepts: fn(&OpDef) -> bool) -> Vec<Completion> {
    let written = ops::all().iter().filter(|def| accepts(def) && def.name != ops::BATCH_FUNCTION_2021);
    let item = |def: &OpDef| Completion {
        documentation: generate::section(def),
        ..Completion::new(CompletionKind::Op, &def.name, def.summary)
    };
    written.map(item).collect()
}

/// The tokens of a statement that come before the one that is being typed.
struct Context<'s> {
    tokens: Vec<Token<'s>>,
    /// The indices of the brackets that are open.
    open: Vec<usize>,
    /// Whether the token that is being typed is the first of its line.
    begins_line: bool,
}

impl Context<'_> {
    /// The text of a token, counting back from the last.
    fn back(&self, distance: usize) -> &str {
        self.tokens.len().checked_sub(distance).map_or("", |index| self.tokens[index].text)
    }

    fn innermost_bracket(&self) -> &str {
        self.open.last().map_or("", |&index| self.tokens[index].text)
    }

    fn op_def(&self) -> Option<&'static OpDef> {
        self.tokens.iter().find_map(|token| ops::find(token.text.trim_matches('"').as_bytes()))
    }

    fn wants_op_name(&self) -> bool {
        self.open.is_empty() && (self.begins_line || matches!(self.back(1), "" | "="))
    }

    /// Whether the statement is an `executeop` or the like, which has yet to name its kernel.
    fn wants_kernel(&self) -> bool {
        let names_a_kernel =
            |def: &OpDef| matches!(def.syntax, Syntax::CreateOp | Syntax::Execute | Syntax::CoreExecute);
        let has_kernel = self.tokens.windows(2).any(|pair| pair[0].kind == Kind::String && pair[1].text == "(");
        (self.open.is_empty() && self.op_def().is_some_and(names_a_kernel) && !has_kernel) || self.back(2) == OP_NAME
    }
}

impl Document {
    /// What can be written at `offset`: ops, TensorFlow ops, their attributes, values, functions and types.
    pub fn completions(&self, offset: usize) -> Completions {
        let offset = self.text.floor_char_boundary(offset);
        let Some(part) = self.part_at(offset) else { return Completions::default() };
        let line = self.line_around(offset);
        let touched =
            tokens::with_comments(self.source(), line.clone()).take_while(|token| token.start < offset).last();
        let typed = touched
            .filter(|token| token.kind != Kind::Punctuation && (offset <= token.end() || token.kind == Kind::Comment));
        let mut span = typed.as_ref().map_or(offset..offset, Token::span);
        let context = self.context(part, span.start);
        let items = match typed.map(|token| (token.kind, token.text)) {
            Some((Kind::Value, _)) => self.visible_values(part, span.start),
            Some((Kind::Symbol, _)) => functions(part),
            Some((Kind::Sigil, sigil)) if sigil.starts_with('!') => self.types(part),
            Some((Kind::Sigil, _)) => words(CompletionKind::Constant, "#corert.shape<> #corert.shape<*>").collect(),
            Some((Kind::String, string)) => {
                let is_closed = string.len() > 1 && string.ends_with('"');
                span = span.start + 1..if is_closed { span.end - 1 } else { offset };
                if offset <= span.end { self.in_string(&context) } else { Vec::new() }
            }
            Some((Kind::Word, _)) | None => self.bare_words(&context),
            Some(_) => Vec::new(),
        };
        Completions { span, items }
    }

    fn context(&self, part: &Part, end: usize) -> Context<'_> {
        let marks = &part.spans.marks;
        let start = match marks[..marks.partition_point(|&(offset, _)| offset <= end)].last() {
            Some(&(brace, Mark::RegionStart | Mark::RegionEnd)) => end.min(brace + 1),
            Some(&(statement, _)) => statement,
            None => end,
        };
        let tokens: Vec<_> = tokens::within(self.source(), start..end).collect();
        let mut open = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            if token.opens() {
                open.push(index);
            } else if token.closes() {
                open.pop();
            }
        }
        let line_start = self.line_around(end).start.min(end);
        Context { tokens, open, begins_line: self.text[line_start..end].trim().is_empty() }
    }

    fn in_string(&self, context: &Context<'_>) -> Vec<Completion> {
        if context.back(2) == "device" {
            words(CompletionKind::Constant, "CPU:0 GPU:0").collect()
        } else if context.wants_kernel() {
            let item = |def| Completion {
                documentation: kernel_reference(def),
                ..Completion::new(CompletionKind::Kernel, def.name(), def.summary())
            };
            self.options.lints.kernels.iter().map(item).collect()
        } else if context.wants_op_name() {
            dialect_ops(|_| true)
        } else {
            Vec::new()
        }
    }

    fn bare_words(&self, context: &Context<'_>) -> Vec<Completion> {
        match (context.innermost_bracket(), context.back(1)) {
            ("{", "{" | ",") => self.attributes(context),
            ("{", "=") => {
                let dtypes =
                    [DTYPES, DIALECT_DTYPES].into_iter().flat_map(|dtypes| words(CompletionKind::Type, dtypes));
                dtypes.chain(words(CompletionKind::Constant, "true false")).collect()
            }
            _ if context.wants_op_name() => dialect_ops(|def| !matches!(def.syntax, Syntax::Generic | Syntax::Kernel)),
            _ => Vec::new(),
        }
    }

    /// The attributes of the statement's kernel, or else of its op, that it does not have yet.
    fn attributes(&self, context: &Context<'_>) -> Vec<Completion> {
        let called = context.tokens.windows(2).filter(|pair| pair[0].kind == Kind::String && pair[1].text == "(");
        let kernel =
            called.filter_map(|pair| self.options.lints.kernels.get(pair[0].text.trim_matches('"'))).next_back();
        let (owner, names) = match (kernel, context.op_def()) {
            (Some(kernel), _) => (kernel.name(), kernel.declared_attributes().unwrap_or_default()),
            (None, Some(def)) => (&*def.name, def.attributes.iter().map(|attribute| attribute.name).collect()),
            (None, None) => return Vec::new(),
        };
        let written = &context.tokens[context.open.last().copied().unwrap_or(0)..];
        let missing = names.into_iter().filter(|name| written.iter().all(|token| token.text != *name));
        missing
            .map(|name| Completion::new(CompletionKind::Attribute, name, format!("An attribute of {owner}.")))
            .collect()
    }

    fn types(&self, part: &Part) -> Vec<Completion> {
        let alias = |(span, ty): &(Span, _)| {
            Completion::new(CompletionKind::Type, &self.text[span.clone()], spell_type(part.ir(), *ty))
        };
        let defined =
            generate::described_types().map(|(name, meaning)| Completion::new(CompletionKind::Type, name, meaning));
        part.spans
            .type_aliases
            .iter()
            .map(alias)
            .chain(defined)
            .chain(words(CompletionKind::Type, DIALECT_DTYPES))
            .collect()
    }

    /// The values that the enclosing function defines before `offset`, outside the regions that have ended.
    fn visible_values(&self, part: &Part, offset: usize) -> Vec<Completion> {
        let ir = part.ir();
        let function = part.ops_around(offset).find(|spans| ir.is(spans.op, ops::FUNC));
        let start = function.map_or(part.span.start, |spans| spans.whole.start);
        let mut open = Vec::new();
        let mut ended = Vec::<Span>::new();
        for &(at, mark) in part.spans.marks.iter().filter(|(at, _)| (start..offset).contains(at)) {
            match mark {
                Mark::RegionStart => open.push(at),
                Mark::RegionEnd => ended.extend(open.pop().map(|start| start..at)),
                Mark::Statement | Mark::BlockHeader => {}
            }
        }
        let mut items = Vec::new();
        for mention in
            part.spans.mentions.iter().filter(|it| it.is_definition && (start..offset).contains(&it.span.start))
        {
            if !ended.iter().any(|region| region.contains(&mention.span.start)) {
                items.push(Completion::new(
                    CompletionKind::Value,
                    self.spelling(mention),
                    spell_type(ir, ir[mention.value].ty),
                ));
            }
        }
        items.sort_by(|a, b| a.text.cmp(&b.text));
        items.dedup();
        items
    }
}

fn functions(part: &Part) -> Vec<Completion> {
    let ir = part.ir();
    let item = |op| {
        let name = identifier_text(&ir[ir.symbol_name(op)?]);
        Some(Completion::new(CompletionKind::Function, format!("@{name}"), symbols::signature(part, op)?))
    };
    part.spans.ops.iter().map(|spans| spans.op).filter(|&op| ir.is(op, ops::FUNC)).filter_map(item).collect()
}
