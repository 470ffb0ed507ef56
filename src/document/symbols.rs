//! The functions and modules of a document, and every place where their names are written.

use chainrt_dialect::{Op, ops};
use chainrt_syntax::spans::Span;
use chainrt_syntax::tokens::{self, Kind, Token};
use chainrt_syntax::{identifier_bytes, spell_type};
use foldhash::HashMap;

use super::{Document, Part};
use crate::analysis::calls::kernel_functions;

/// A function, or a module that has a name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol {
    /// The name, without `@`.
    pub name: String,
    /// The type of a function. A module has none.
    pub signature: Option<String>,
    /// All of the function or module.
    pub span: Span,
    /// Its name in its definition.
    pub name_span: Span,
}

/// A place where the name of `symbol` is written, as `@name` or in a string.
pub(super) struct SymbolMention {
    pub span: Span,
    pub symbol: Op,
    pub is_definition: bool,
}

impl Document {
    /// The functions and the named modules, in the order of the text.
    pub fn symbols(&self) -> Vec<Symbol> {
        let mut symbols = Vec::new();
        for part in self.parts() {
            let ir = part.ir();
            for mention in self.symbol_mentions(part).into_iter().filter(|mention| mention.is_definition) {
                let (Some(name), Some(spans)) = (ir.symbol_name(mention.symbol), part.spans_of(mention.symbol)) else {
                    continue;
                };
                symbols.push(Symbol {
                    name: ir.text(name).into_owned(),
                    signature: signature(part, mention.symbol),
                    span: spans.whole.clone(),
                    name_span: mention.span,
                });
            }
        }
        symbols
    }

    /// The mentions in the order of the text. They are found among the tokens, so those in a broken op count too.
    pub(super) fn symbol_mentions(&self, part: &Part) -> Vec<SymbolMention> {
        let table = SymbolTable::of(part);
        let tokens: Vec<Token<'_>> = tokens::within(self.source(), part.span.clone()).collect();
        let mut mentions = Vec::<SymbolMention>::new();
        for (index, token) in tokens.iter().enumerate() {
            let before = |distance: usize| index.checked_sub(distance).map_or("", |index| tokens[index].text);
            let (name, is_definition) = match token.kind {
                Kind::Symbol => (&token.text[1..], introduces_symbol(before(1))),
                Kind::String if before(2) == "sym_name" => (token.text, true),
                Kind::String if table.is_function_attribute(token, before(2)) => (token.text, false),
                _ => continue,
            };
            let scope = match mentions.last() {
                Some(outer) if before(1) == "::" => outer.symbol,
                _ => table.scope_at(token.start),
            };
            // A module's own name stands within it, but belongs to the scope around it.
            let own = table.modules.iter().find(|module| module.0 == scope).filter(|_| is_definition);
            let name = identifier_bytes(name).unwrap_or_default();
            let symbol = table.symbols.get(&(scope, &*name)).copied();
            let is_own =
                |&(module, _): &(Op, Span)| part.ir().symbol_name(module).is_some_and(|it| part.ir()[it] == *name);
            let symbol = symbol.or(own.filter(|own| is_own(own)).map(|own| own.0));
            mentions.extend(symbol.map(|symbol| SymbolMention { span: token.span(), symbol, is_definition }));
        }
        mentions
    }
}

pub(super) fn signature(part: &Part, function: Op) -> Option<String> {
    let ir = part.ir();
    Some(spell_type(ir, ir.as_type(ir.attr(function, "function_type")?)?))
}

/// Whether a symbol that follows this word is being defined.
fn introduces_symbol(word: &str) -> bool {
    matches!(word, ops::FUNC | ops::MODULE | "func" | "module" | "private" | "public" | "nested")
}

struct SymbolTable<'a> {
    root: Op,
    /// The modules that are written in the text. One comes before those that hold it.
    modules: Vec<(Op, Span)>,
    /// The symbols by their module and name.
    symbols: HashMap<(Op, &'a [u8]), Op>,
    /// Each attribute by which a kernel names a function, with the span of its op.
    function_attributes: Vec<(Span, &'a [u8])>,
}

impl<'a> SymbolTable<'a> {
    fn of(part: &'a Part) -> Self {
        let ir = part.ir();
        let mut modules = Vec::new();
        let mut function_attributes = Vec::new();
        for spans in &part.spans.ops {
            if ir.is(spans.op, ops::MODULE) {
                modules.push((spans.op, spans.whole.clone()));
            }
            function_attributes.extend(kernel_functions(ir, spans.op).map(|(key, _)| (spans.whole.clone(), &ir[key])));
        }
        let mut symbols = HashMap::default();
        for scope in modules.iter().map(|module| module.0).chain([ir.root]) {
            symbols.extend(ir.children(scope).filter_map(|op| Some(((scope, &ir[ir.symbol_name(op)?]), op))));
        }
        Self { root: ir.root, modules, symbols, function_attributes }
    }

    fn scope_at(&self, offset: usize) -> Op {
        self.modules.iter().find(|(_, span)| span.contains(&offset)).map_or(self.root, |module| module.0)
    }

    /// Whether `string` is the value of such an attribute. `key` is the token before the `=` or the `,` that precedes it.
    fn is_function_attribute(&self, string: &Token<'_>, key: &str) -> bool {
        let attributes = &self.function_attributes;
        let first = attributes.partition_point(|(span, _)| span.end <= string.start);
        let mut of_this_op = attributes[first..].iter().take_while(|(span, _)| span.start <= string.start);
        of_this_op.any(|(_, attribute)| identifier_bytes(key).is_some_and(|key| *key == **attribute))
    }
}
