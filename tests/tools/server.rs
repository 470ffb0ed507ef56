//! `chainrt lsp`, driven over its pipes. `.ci/editor` drives it with Neovim.

use std::io::{BufReader, Write};
use std::process::{Child, ChildStdout};

use lsp_server::{Message, Notification, Request, ResponseError};
use serde_json::{Value, json};

use crate::common::{chainrt, command};
use crate::examples;

const URI: &str = "file:///a%20folder/test.mlir";

struct Client {
    server: Child,
    answers: BufReader<ChildStdout>,
    version: i32,
}

fn position(line: usize, character: usize) -> Value {
    json!({"line": line, "character": character})
}

impl Client {
    /// Starts a server, opens a file, and gives its diagnostics.
    fn open(text: &str) -> (Self, Value) {
        let mut server = command(&["lsp"]).spawn().unwrap();
        let mut client = Self { answers: BufReader::new(server.stdout.take().unwrap()), server, version: 0 };
        assert_eq!(client.request("initialize", json!({"capabilities": {}})).unwrap()["serverInfo"]["name"], "chainrt");
        client.notify("initialized", json!({}));
        client.notify(
            "textDocument/didOpen",
            json!({"textDocument": {"uri": URI, "languageId": "mlir", "version": 0, "text": text}}),
        );
        let diagnostics = client.diagnostics();
        (client, diagnostics)
    }

    fn send(&mut self, message: Message) {
        let mut bytes = Vec::new();
        message.write(&mut bytes).unwrap();
        self.server.stdin.as_ref().unwrap().write_all(&bytes).unwrap();
    }

    fn notify(&mut self, method: &str, params: Value) {
        self.send(Notification::new(method.to_owned(), params).into());
    }

    fn request(&mut self, method: &str, params: Value) -> Result<Value, ResponseError> {
        self.send(Request::new(1.into(), method.to_owned(), params).into());
        match Message::read(&mut self.answers).unwrap() {
            Some(Message::Response(response)) => response.response_result,
            other => panic!("{other:?}"),
        }
    }

    /// Makes a request about one place of the file, with every parameter that any such request needs.
    fn ask(&mut self, method: &str, at: &Value) -> Result<Value, ResponseError> {
        let params = json!({
            "textDocument": {"uri": URI}, "position": at, "range": {"start": at, "end": at}, "newName": "other",
            "context": {"includeDeclaration": true, "diagnostics": [], "triggerKind": 1},
            "options": {"tabSize": 2, "insertSpaces": true},
        });
        self.request(&format!("textDocument/{method}"), params)
    }

    fn diagnostics(&mut self) -> Value {
        match Message::read(&mut self.answers).unwrap() {
            Some(Message::Notification(mut published)) => published.params["diagnostics"].take(),
            other => panic!("{other:?}"),
        }
    }

    fn edit(&mut self, range: &Value, text: &str) -> Value {
        self.version += 1;
        let changes = json!([{"range": range, "text": text}]);
        self.notify(
            "textDocument/didChange",
            json!({"textDocument": {"uri": URI, "version": self.version}, "contentChanges": changes}),
        );
        self.diagnostics()
    }

    fn shut_down(mut self) {
        self.request("shutdown", Value::Null).unwrap();
        self.notify("exit", Value::Null);
        let output = self.server.wait_with_output().unwrap();
        assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr)), (Some(0), "".into()));
    }
}

#[test]
fn a_race_is_shown_with_its_other_op_and_a_quick_fix_mends_it() {
    let (mut client, diagnostics) = Client::open(&std::fs::read_to_string("examples/race.mlir").unwrap());
    let [race] = &diagnostics.as_array().unwrap()[..] else { panic!("{diagnostics}") };
    assert_eq!(
        (&race["code"], &race["severity"], &race["range"]["start"]),
        (&json!("race"), &json!(2), &position(15, 18))
    );
    assert_eq!(race["relatedInformation"][0]["location"]["range"]["start"], position(13, 11));

    let actions = client.ask("codeAction", &race["range"]["start"]).unwrap();
    assert_eq!([&actions[0]["title"], &actions[1]["kind"]], ["Wait for %added", "source.fixAll"]);
    assert_eq!(client.ask("codeAction", &position(0, 0)).unwrap(), json!([]));
    let edit = &actions[0]["edit"]["changes"][URI][0];
    assert_eq!(client.edit(&edit["range"], edit["newText"].as_str().unwrap()), json!([]));
    client.shut_down();
}

#[test]
fn columns_count_utf16_units() {
    let text =
        "func.func @f(%a: i32) -> i32 attributes {note = \"é😀\"} { tfrt.return %b : i32 }\r\n// -----\r\nmodule{}";
    let (mut client, diagnostics) = Client::open(text);
    let range = json!({"start": position(0, 69), "end": position(0, 71)});
    assert_eq!(diagnostics[0]["range"], range);
    assert_eq!(client.edit(&range, "%a"), json!([]));
    assert_eq!(client.ask("definition", &position(0, 70)).unwrap()["range"]["start"], position(0, 13));
    assert_eq!(client.ask("rename", &position(0, 13)).unwrap()["changes"][URI][1]["range"], range);
    assert!(
        client.ask("formatting", &position(0, 0)).unwrap()[0]["newText"].as_str().unwrap().ends_with("module {}\r\n")
    );
    client.shut_down();
}

#[test]
fn wrong_requests_get_errors_and_the_server_goes_on() {
    let (mut client, _) = Client::open("module {}");
    assert_eq!(client.request("textDocument/unheardOf", json!({})).unwrap_err().code, -32601);
    assert_eq!(client.request("textDocument/hover", json!({"textDocument": {"uri": URI}})).unwrap_err().code, -32602);
    assert_eq!(client.ask("hover", &position(99, 99)).unwrap(), Value::Null);
    assert!(client.ask("rename", &position(0, 0)).unwrap_err().message.starts_with("cannot rename"));
    client.notify("textDocument/didClose", json!({"textDocument": {"uri": URI}}));
    assert_eq!(client.diagnostics(), json!([]));
    assert!(client.ask("hover", &position(0, 0)).unwrap_err().message.contains("not open"));
    client.shut_down();
    chainrt(&["lsp"], "no header\r\n\r\n").assert_fails(1, "the editor's connection has failed");
}

/// Types each example into an empty file, and asks something else after each key.
#[test]
fn every_prefix_of_every_example_is_survived() {
    const METHODS: &str =
        "hover definition references rename documentSymbol formatting codeAction documentHighlight completion";
    let mut methods = METHODS.split(' ').cycle();
    for (path, text) in examples() {
        let (mut client, mut diagnostics) = Client::open("");
        for (number, line) in text.split_inclusive('\n').enumerate() {
            let mut column = 0;
            while column < line.len() {
                // The middle of a weight is pasted, and not typed.
                let typed =
                    &line[column..if column == 150 { line.len().saturating_sub(60).max(151) } else { column + 1 }];
                let at = position(number, column);
                diagnostics = client.edit(&json!({"start": at, "end": at}), typed);
                column += typed.len();
                let method = methods.next().unwrap();
                let answer = client.ask(method, &position(number, column));
                assert!(answer.is_ok() || method == "rename", "{path}:{number}:{column}: {answer:?}");
            }
        }
        assert_eq!(diagnostics.as_array().unwrap().len(), usize::from(path.ends_with("race.mlir")), "{path}");
        client.shut_down();
    }
}
