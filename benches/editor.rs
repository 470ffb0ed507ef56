//! `cargo bench --bench editor`: the time from an edit to its diagnostics, through the language server's pipes.

use std::fmt::Write as _;
use std::io::{self, BufReader, BufWriter};
use std::process::{Command, Stdio};
use std::time::Instant;

use lsp_server::{Message, Notification, Request};
use serde_json::{Value, json};

const OPS: usize = 10_000;
const VARIABLES: usize = 20;
const EDITS: usize = 41;

/// A function of [`OPS`] ops in the custom form. A tenth of them are writes, in one chain.
fn program() -> String {
    let mut text = "!T = !tfrt_fallback.tf_tensor\n\
                    func.func @main(%c0: !tfrt.chain, %x0: !T {chainrt.type = tensor<?x8xf32>}) -> (!tfrt.chain, !T) {\n"
        .to_owned();
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut chains, mut values) = (0, 0);
    for key in 0..OPS {
        let [a, b] = [(); 2].map(|()| rng.usize(values.max(16) - 16..=values));
        let (result, form, call) = if key < VARIABLES {
            (
                format!("%v{key}"),
                String::new(),
                format!("\"tf.VarHandleOp\"() {{dtype = f32, shared_name = \"v{key}\"}} : 1"),
            )
        } else if key % 10 == 0 {
            chains += 1;
            let call = format!("\"tf.AssignVariableOp\"(%v{}, %x{a}) {{dtype = f32}}", rng.usize(..VARIABLES));
            (format!("%c{chains}"), format!(".seq(%c{})", chains - 1), call)
        } else {
            values += 1;
            let kernel = ["AddV2", "Mul", "Maximum"][key % 3];
            (format!("%x{values}"), String::new(), format!("\"tf.{kernel}\"(%x{a}, %x{b}) {{T = f32}} : 1"))
        };
        let _ = writeln!(
            text,
            "  {result} = tfrt_fallback_async.executeop{form} key({key}) cost(1) device(\"CPU:0\") {call}"
        );
    }
    text + &format!("  tfrt.return %c{chains}, %x{values} : !tfrt.chain, !T\n}}\n")
}

fn main() -> io::Result<()> {
    let mut server =
        Command::new(env!("CARGO_BIN_EXE_chainrt")).arg("lsp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut to_server = BufWriter::new(server.stdin.take().expect("it is piped"));
    let mut from_server = BufReader::new(server.stdout.take().expect("it is piped"));
    let notification = |method: &str, params: Value| Message::from(Notification::new(method.to_owned(), params));
    let text = program();
    let uri = "file:///large.mlir";
    Message::from(Request::new(1.into(), "initialize".to_owned(), json!({"capabilities": {}})))
        .write(&mut to_server)?;
    Message::read(&mut from_server)?;
    notification("initialized", json!({})).write(&mut to_server)?;
    let opened = json!({"textDocument": {"uri": uri, "languageId": "mlir", "version": 0, "text": text}});
    notification("textDocument/didOpen", opened).write(&mut to_server)?;
    Message::read(&mut from_server)?;

    // Each edit writes a line in the middle of the file anew.
    let (number, line) =
        text.lines().enumerate().find(|(_, line)| line.contains(".seq(%c500)")).expect("there is such a line");
    println!("| the edit leaves | diagnostics | median ms | slowest ms |");
    for (what, new_line) in [
        ("a valid file", line.to_owned()),
        ("races", line.replace("%c500", "%c400")),
        ("a syntax error", line.replace(')', "")),
    ] {
        let mut times = Vec::new();
        let mut count = 0;
        for version in 1..=EDITS {
            let range = json!({"start": {"line": number, "character": 0}, "end": {"line": number, "character": 1000}});
            let change = json!({"textDocument": {"uri": uri, "version": version}, "contentChanges": [{"range": range, "text": new_line}]});
            let start = Instant::now();
            notification("textDocument/didChange", change).write(&mut to_server)?;
            let Some(Message::Notification(published)) = Message::read(&mut from_server)? else {
                panic!("no diagnostics came")
            };
            times.push(start.elapsed().as_secs_f64() * 1e3);
            count = published.params["diagnostics"].as_array().map_or(0, Vec::len);
        }
        times.sort_by(f64::total_cmp);
        println!("| {what} | {count} | {:.0} | {:.0} |", times[EDITS / 2], times[EDITS - 1]);
    }
    drop(to_server);
    server.wait().map(drop)
}
