//! What a process and its MLIR worker say to each other: one request, and one reply.

use std::io::{self, BufRead, Write};

use serde_json::{Value as Json, json};

/// The last byte of a reply says what the rest is, so that a reply that was cut short is not taken for a whole one.
const OUTPUT: u8 = 0;
const FAULTS: u8 = 1;

/// What MLIR is to do with the input. `file` is the name that the locations in the input have.
pub(super) enum Task {
    WriteBytecode { file: String },
    RunPipeline { file: String, pipeline: String },
    Verify { file: String },
}

/// One message of MLIR's. Line 0 stands for the whole file.
#[derive(Debug)]
pub(super) struct Message {
    pub line: u32,
    pub column: u32,
    pub text: String,
}

/// An error that MLIR has reported.
#[derive(Debug)]
pub(super) struct Fault {
    pub error: Message,
    pub notes: Vec<Message>,
}

/// The text or bytecode that a task gives, or why it failed.
pub(super) type Reply = Result<Vec<u8>, Vec<Fault>>;

/// The faults of a failure that has no position.
pub(super) fn unlocated(reason: impl ToString) -> Vec<Fault> {
    vec![Fault { error: Message { line: 0, column: 0, text: reason.to_string() }, notes: Vec::new() }]
}

/// A request is the task as a line of JSON, and then the input up to the end of the stream.
pub(super) fn write_request(out: &mut impl Write, task: &Task, input: &[u8]) -> io::Result<()> {
    let words = match task {
        Task::WriteBytecode { file } => json!(["write", file]),
        Task::RunPipeline { file, pipeline } => json!(["run", file, pipeline]),
        Task::Verify { file } => json!(["verify", file]),
    };
    out.write_all(format!("{words}\n").as_bytes())?;
    out.write_all(input)
}

/// Gives the task and its input.
pub(super) fn read_request(mut stream: impl BufRead) -> io::Result<(Task, Vec<u8>)> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    let words: Vec<String> = serde_json::from_str(&line)?;
    let task = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["write", file] => Task::WriteBytecode { file: file.to_owned() },
        ["run", file, pipeline] => Task::RunPipeline { file: file.to_owned(), pipeline: pipeline.to_owned() },
        ["verify", file] => Task::Verify { file: file.to_owned() },
        _ => return Err(io::Error::new(io::ErrorKind::InvalidData, "the request names no task")),
    };
    let mut input = Vec::new();
    stream.read_to_end(&mut input)?;
    Ok((task, input))
}

pub(super) fn write_reply(out: &mut impl Write, reply: &Reply) -> io::Result<()> {
    match reply {
        Ok(output) => {
            out.write_all(output)?;
            out.write_all(&[OUTPUT])
        }
        Err(faults) => {
            out.write_all(Json::from_iter(faults.iter().map(encode_fault)).to_string().as_bytes())?;
            out.write_all(&[FAULTS])
        }
    }
}

/// Gives `None` if the bytes are not a reply.
pub(super) fn decode_reply(mut bytes: Vec<u8>) -> Option<Reply> {
    match bytes.pop()? {
        OUTPUT => Some(Ok(bytes)),
        FAULTS => {
            let faults: Vec<Json> = serde_json::from_slice(&bytes).ok()?;
            Some(Err(faults.into_iter().map(decode_fault).collect::<Option<_>>()?))
        }
        _ => None,
    }
}

/// A fault is a list of messages: the error, and then its notes.
fn encode_fault(fault: &Fault) -> Json {
    let messages = std::iter::once(&fault.error).chain(&fault.notes);
    messages.map(|message| json!([message.line, message.column, message.text])).collect()
}

fn decode_fault(fault: Json) -> Option<Fault> {
    let messages: Vec<(u32, u32, String)> = serde_json::from_value(fault).ok()?;
    let mut messages = messages.into_iter().map(|(line, column, text)| Message { line, column, text });
    Some(Fault { error: messages.next()?, notes: messages.collect() })
}
