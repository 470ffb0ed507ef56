//! `chainrt lsp`: the Language Server Protocol, over the library's documents.

mod files;
mod requests;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use chainrt::document::DocumentOptions;
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use lsp_types::notification::{self as notifications, Notification as _};
use lsp_types::request::{self as methods, Request as _};
use lsp_types::{PublishDiagnosticsParams, Uri};
use serde_json::{Value, json};

use self::files::File;
use super::check::Rules;
use super::{Failure, Outcome, note};

#[derive(clap::Args)]
pub struct Lsp {
    /// Ignored, since there is no other transport; accepted because some editors pass it
    #[arg(long, hide = true)]
    stdio: bool,
    #[command(flatten)]
    rules: Rules,
}

fn capabilities() -> Value {
    json!({
        "textDocumentSync": {"openClose": true, "change": lsp_types::TextDocumentSyncKind::INCREMENTAL},
        "hoverProvider": true,
        "definitionProvider": true,
        "referencesProvider": true,
        "documentHighlightProvider": true,
        "renameProvider": true,
        "documentSymbolProvider": true,
        "documentFormattingProvider": true,
        "completionProvider": {"triggerCharacters": ["%", "@", "!", "#", "\"", ".", "{"]},
        "codeActionProvider": {"codeActionKinds": ["quickfix", "source.fixAll"]},
    })
}

fn broken(error: impl std::fmt::Display) -> Failure {
    Failure::Input(format!("the editor's connection has failed: {error}"))
}

impl Lsp {
    pub(super) fn execute(self) -> Outcome {
        let (connection, threads) = Connection::stdio();
        let (id, _) = connection.initialize_start().map_err(broken)?;
        let about = json!({"name": "chainrt", "version": env!("CARGO_PKG_VERSION")});
        connection
            .initialize_finish(id, json!({"capabilities": capabilities(), "serverInfo": about}))
            .map_err(broken)?;
        // As in MLIR's own server, `// -----` always separates programs.
        let options = self.rules.document_options(true);
        Server { connection, options, files: BTreeMap::new(), changed: BTreeSet::new() }.serve()?;
        threads.join().map_err(broken)
    }
}

struct Server {
    connection: Connection,
    options: DocumentOptions,
    /// The open files, by their URIs.
    files: BTreeMap<String, File>,
    /// The files whose diagnostics are out of date.
    changed: BTreeSet<String>,
}

impl Server {
    /// Diagnostics are worked out only when no message waits, so a burst of edits is checked once.
    fn serve(mut self) -> Outcome {
        loop {
            if self.connection.receiver.is_empty()
                && let Some(uri) = self.changed.pop_first()
            {
                self.publish_diagnostics(&uri)?;
                continue;
            }
            match self.connection.receiver.recv() {
                Ok(Message::Request(request)) if self.connection.handle_shutdown(&request).map_err(broken)? => {
                    return Ok(());
                }
                Ok(Message::Request(request)) => self.send(self.answer(request))?,
                Ok(Message::Notification(notification)) if notification.method == notifications::Exit::METHOD => {
                    return Err(broken("it was told to exit without a shutdown"));
                }
                Ok(Message::Notification(notification)) => self.take_note(notification)?,
                Ok(Message::Response(_)) => {}
                Err(_) => return Ok(()),
            }
        }
    }

    fn send(&self, message: impl Into<Message>) -> Outcome {
        self.connection.sender.send(message.into()).map_err(broken)
    }

    fn take_note(&mut self, Notification { method, params }: Notification) -> Outcome {
        let mut handle = |params: Value| -> serde_json::Result<Option<Uri>> {
            match &*method {
                notifications::DidOpenTextDocument::METHOD => {
                    let lsp_types::DidOpenTextDocumentParams { text_document: opened } =
                        serde_json::from_value(params)?;
                    self.changed.insert(opened.uri.to_string());
                    self.files.insert(
                        opened.uri.to_string(),
                        File::new(opened.uri, opened.version, opened.text, &self.options),
                    );
                }
                notifications::DidChangeTextDocument::METHOD => {
                    let change: lsp_types::DidChangeTextDocumentParams = serde_json::from_value(params)?;
                    if let Some(file) = self.files.get_mut(change.text_document.uri.as_str()) {
                        *file = file.edited(change.text_document.version, change.content_changes, &self.options);
                        self.changed.insert(file.uri.to_string());
                    }
                }
                notifications::DidCloseTextDocument::METHOD => {
                    let closed: lsp_types::DidCloseTextDocumentParams = serde_json::from_value(params)?;
                    return Ok(self.files.remove(closed.text_document.uri.as_str()).map(|file| file.uri));
                }
                _ => {}
            }
            Ok(None)
        };
        match handle(params) {
            Ok(Some(closed)) => return self.publish(PublishDiagnosticsParams::new(closed, Vec::new(), None)),
            Ok(None) => {}
            Err(error) => note(format_args!("warning: a {} was not understood: {error}", method.escape_debug())),
        }
        Ok(())
    }

    fn publish_diagnostics(&self, uri: &str) -> Outcome {
        let Some(file) = self.files.get(uri) else { return Ok(()) };
        let diagnostics = catch_unwind(AssertUnwindSafe(|| file.diagnostics())).unwrap_or_else(|_| {
            vec![lsp_types::Diagnostic::new_simple(
                Default::default(),
                "chainrt has failed on this file; see its log".to_owned(),
            )]
        });
        self.publish(PublishDiagnosticsParams::new(file.uri.clone(), diagnostics, Some(file.version)))
    }

    fn publish(&self, params: PublishDiagnosticsParams) -> Outcome {
        self.send(Notification::new(notifications::PublishDiagnostics::METHOD.to_owned(), params))
    }

    /// A panic fails its own request and no more.
    fn answer(&self, Request { id, method, params }: Request) -> Response {
        let answer = catch_unwind(AssertUnwindSafe(|| self.dispatch(&method, params)));
        match answer.unwrap_or_else(|_| Err((ErrorCode::InternalError, "chainrt has failed; see its log".to_owned()))) {
            Ok(result) => Response::new_ok(id, result),
            Err((code, message)) => Response::new_err(id, code as i32, message),
        }
    }

    fn dispatch(&self, method: &str, params: Value) -> Answer {
        match method {
            methods::HoverRequest::METHOD => self.call::<methods::HoverRequest>(params, requests::hover),
            methods::GotoDefinition::METHOD => self.call::<methods::GotoDefinition>(params, requests::definition),
            methods::References::METHOD => self.call::<methods::References>(params, requests::references),
            methods::DocumentHighlightRequest::METHOD => {
                self.call::<methods::DocumentHighlightRequest>(params, requests::highlights)
            }
            methods::Rename::METHOD => self.call::<methods::Rename>(params, requests::rename),
            methods::Completion::METHOD => self.call::<methods::Completion>(params, requests::completion),
            methods::DocumentSymbolRequest::METHOD => {
                self.call::<methods::DocumentSymbolRequest>(params, requests::symbols)
            }
            methods::Formatting::METHOD => self.call::<methods::Formatting>(params, requests::formatting),
            methods::CodeActionRequest::METHOD => {
                self.call::<methods::CodeActionRequest>(params, requests::code_actions)
            }
            _ => Err((ErrorCode::MethodNotFound, format!("{method} is not supported"))),
        }
    }

    /// Runs a handler on the file that the request is about.
    fn call<R: methods::Request>(
        &self,
        params: Value,
        handler: fn(&File, R::Params) -> chainrt::Result<R::Result>,
    ) -> Answer {
        let file = params["textDocument"]["uri"].as_str().and_then(|uri| self.files.get(uri));
        let file = file.ok_or((ErrorCode::InvalidParams, "the document is not open".to_owned()))?;
        let params = serde_json::from_value(params).map_err(|error| (ErrorCode::InvalidParams, error.to_string()))?;
        let result = handler(file, params).map_err(|error| (ErrorCode::RequestFailed, error.to_string()))?;
        Ok(json!(result))
    }
}

type Answer = Result<Value, (ErrorCode, String)>;
