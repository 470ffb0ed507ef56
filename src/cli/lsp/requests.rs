//! The answer to each request about an open file.

use chainrt::Result;
use chainrt::document::{CompletionKind, Span};
use lsp_types::{
    CodeAction, CodeActionKind, CodeActionParams, CodeActionResponse, CompletionItem, CompletionItemKind,
    CompletionParams, CompletionResponse, DocumentFormattingParams, DocumentHighlight, DocumentHighlightParams,
    DocumentSymbol, DocumentSymbolParams, DocumentSymbolResponse, Documentation, GotoDefinitionParams,
    GotoDefinitionResponse, Hover, HoverContents, HoverParams, Location, MarkupContent, MarkupKind, ReferenceParams,
    RenameParams, SymbolKind, TextEdit, WorkspaceEdit,
};

use super::files::File;

fn markdown(value: String) -> MarkupContent {
    MarkupContent { kind: MarkupKind::Markdown, value }
}

fn workspace_edit(file: &File, edits: Vec<TextEdit>) -> WorkspaceEdit {
    WorkspaceEdit::new([(file.uri.clone(), edits)].into())
}

pub(super) fn hover(file: &File, params: HoverParams) -> Result<Option<Hover>> {
    let found = file.document.hover(file.offset(params.text_document_position_params.position));
    Ok(found
        .map(|it| Hover { contents: HoverContents::Markup(markdown(it.markdown)), range: Some(file.range(it.span)) }))
}

pub(super) fn definition(file: &File, params: GotoDefinitionParams) -> Result<Option<GotoDefinitionResponse>> {
    let found = file.document.definition(file.offset(params.text_document_position_params.position));
    Ok(found.map(|span| file.location(span).into()))
}

pub(super) fn references(file: &File, params: ReferenceParams) -> Result<Option<Vec<Location>>> {
    let offset = file.offset(params.text_document_position.position);
    let spans = file.document.references(offset, params.context.include_declaration);
    Ok(Some(spans.into_iter().map(|span| file.location(span)).collect()))
}

pub(super) fn highlights(file: &File, params: DocumentHighlightParams) -> Result<Option<Vec<DocumentHighlight>>> {
    let spans = file.document.references(file.offset(params.text_document_position_params.position), true);
    Ok(Some(spans.into_iter().map(|span| DocumentHighlight { range: file.range(span), kind: None }).collect()))
}

pub(super) fn rename(file: &File, params: RenameParams) -> Result<Option<WorkspaceEdit>> {
    let edits = file.document.rename(file.offset(params.text_document_position.position), &params.new_name)?;
    Ok(Some(workspace_edit(file, file.text_edits(&edits))))
}

pub(super) fn completion(file: &File, params: CompletionParams) -> Result<Option<CompletionResponse>> {
    let completions = file.document.completions(file.offset(params.text_document_position.position));
    let range = file.range(completions.span);
    let mut items = Vec::new();
    for item in completions.items {
        let kind = match item.kind {
            CompletionKind::Op => CompletionItemKind::OPERATOR,
            CompletionKind::Kernel | CompletionKind::Function => CompletionItemKind::FUNCTION,
            CompletionKind::Attribute => CompletionItemKind::PROPERTY,
            CompletionKind::Value => CompletionItemKind::VARIABLE,
            CompletionKind::Type => CompletionItemKind::CLASS,
            _ => CompletionItemKind::CONSTANT,
        };
        items.push(CompletionItem {
            text_edit: Some(TextEdit::new(range, item.text.clone()).into()),
            label: item.text,
            kind: Some(kind),
            detail: Some(item.detail).filter(|detail| !detail.is_empty()),
            documentation: Some(item.documentation)
                .filter(|it| !it.is_empty())
                .map(markdown)
                .map(Documentation::MarkupContent),
            ..CompletionItem::default()
        });
    }
    Ok(Some(items.into()))
}

pub(super) fn symbols(file: &File, _: DocumentSymbolParams) -> Result<Option<DocumentSymbolResponse>> {
    let mut symbols = Vec::new();
    for symbol in file.document.symbols() {
        #[expect(deprecated, reason = "the field must be given")]
        symbols.push(DocumentSymbol {
            name: format!("@{}", symbol.name),
            kind: if symbol.signature.is_some() { SymbolKind::FUNCTION } else { SymbolKind::MODULE },
            detail: symbol.signature,
            range: file.range(symbol.span),
            selection_range: file.range(symbol.name_span),
            tags: None,
            deprecated: None,
            children: None,
        });
    }
    Ok(Some(symbols.into()))
}

/// Editors format on saving, so a text that does not parse gets no edits and no complaint besides its diagnostics.
pub(super) fn formatting(file: &File, _: DocumentFormattingParams) -> Result<Option<Vec<TextEdit>>> {
    Ok(file.document.formatted().ok().map(|formatted| file.edits_to(&formatted)))
}

pub(super) fn code_actions(file: &File, params: CodeActionParams) -> Result<Option<CodeActionResponse>> {
    let CodeActionParams { range, context, .. } = params;
    let is_asked_for = |kind: &CodeActionKind| {
        context.only.iter().all(|only| only.iter().any(|it| kind.as_str().starts_with(it.as_str())))
    };
    let action = |title: String, kind: CodeActionKind, edits: Vec<TextEdit>| CodeAction {
        title,
        kind: Some(kind),
        edit: Some(workspace_edit(file, edits)),
        ..CodeAction::default()
    };
    let mut actions = Vec::new();
    for fix in file.fixes().iter().filter(|_| is_asked_for(&CodeActionKind::QUICKFIX)) {
        let meets = |other: lsp_types::Range| {
            let is_near = |span: &Span| {
                let own = file.range(span.clone());
                own.start.line <= other.end.line && other.start.line <= own.end.line
            };
            fix.subjects().iter().any(is_near)
        };
        if meets(range) {
            let title = fix.title()[..1].to_uppercase() + &fix.title()[1..];
            let mended = context.diagnostics.iter().filter(|diagnostic| meets(diagnostic.range)).cloned().collect();
            let quick_fix = action(title, CodeActionKind::QUICKFIX, file.text_edits(fix.edits()));
            actions.push(CodeAction { diagnostics: Some(mended), is_preferred: Some(true), ..quick_fix }.into());
        }
    }
    // Fixing everything takes several rounds of analysis, so it is offered only by name, or where something is wrong.
    let is_wanted = context.only.is_some() || !actions.is_empty() || !context.diagnostics.is_empty();
    if is_wanted && is_asked_for(&CodeActionKind::SOURCE_FIX_ALL) && !file.fixes().is_empty() {
        let edits = file.edits_to(file.all_fixed());
        actions.push(action("Fix all that can be fixed".to_owned(), CodeActionKind::SOURCE_FIX_ALL, edits).into());
    }
    Ok(Some(actions))
}
