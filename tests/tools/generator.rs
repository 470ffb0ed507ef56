//! Random programs as people write them: with comments, uneven spacing, both forms of ops, and chains that are wrong.

use std::fmt::Write;

use fastrand::Rng;

const VARIABLES: usize = 2;

const HELPERS: &str = r#"
func.func private @write(%ch: !C, %v: !T, %x: !T) -> !C {
  %done = tfrt_fallback_async.executeop.seq(%ch) key(1000) cost(1) device("CPU:0") "tf.AssignVariableOp"(%v, %x)
  tfrt.return WRITTEN : !C
}
func.func private @read(%ch: !C, %v: !T) -> (!C, !T) {
  %done, %x = tfrt_fallback_async.executeop.seq(%ch) key(1001) cost(1) device("CPU:0") "tf.ReadVariableOp"(%v) {dtype = i32} : 1
  tfrt.return READ, %x : !C, !T
}
"#;

/// One program in two versions.
pub struct Pair {
    /// Each effect waits for the one before it.
    pub ordered: String,
    /// Each effect takes any earlier chain, or none.
    pub careless: String,
}

pub fn generate(seed: u64, accesses: usize) -> Pair {
    Pair { ordered: Writer::program(seed, accesses, false), careless: Writer::program(seed, accesses, true) }
}

struct Writer {
    /// Chooses what the program does, alike in both versions.
    meaning: Rng,
    /// Chooses how it is written, and its mistakes.
    manner: Rng,
    is_careless: bool,
    text: String,
    chains: Vec<String>,
    reads: Vec<String>,
}

impl Writer {
    fn program(seed: u64, accesses: usize, is_careless: bool) -> String {
        let (meaning, manner) = (Rng::with_seed(seed), Rng::with_seed(!seed));
        let mut writer =
            Self { meaning, manner, is_careless, text: String::new(), chains: vec!["%ch".into()], reads: vec![] };
        writer.line("%two = tfrt.constant.i32 2");
        for index in 0..VARIABLES {
            let call = format!("\"tf.VarHandleOp\"() {{shared_name = \"v{index}\"}} : 1");
            writer.line(&format!(
                "%v{index} = tfrt_fallback_async.executeop key({}) cost(1) device(\"CPU:0\") {call}",
                2000 + index
            ));
        }
        (0..accesses).for_each(|index| writer.access(index));
        let (last, types) = (writer.chain(), ", !T".repeat(writer.reads.len()));
        let returned: String = writer.reads.iter().map(|read| format!(", {read}")).collect();
        writer.line(&format!("%end = tfrt.merge.chains {last} : !C"));
        writer.line(&format!("tfrt.return %end{returned} : !C{types}"));
        let helpers = ["WRITTEN", "READ"].iter().fold(HELPERS.to_owned(), |helpers, marker| {
            helpers.replace(marker, if writer.slips() { "%ch" } else { "%done" })
        });
        let header = "// The top.\n!T = !tfrt_fallback.tf_tensor\n!C = !tfrt.chain\n";
        let text = format!(
            "{header}func.func @main(%ch: !C, %flag: i1) -> (!C{types}) {{\n{}}} // The end.{helpers}",
            writer.text
        );
        if writer.manner.u8(..4) == 0 { format!("\u{feff}{}", text.replace('\n', "\r\n")) } else { text }
    }

    fn slips(&mut self) -> bool {
        self.is_careless && self.manner.u8(..3) == 0
    }

    fn chain(&mut self) -> String {
        let last = self.chains.len() - 1;
        self.chains[if self.is_careless { self.manner.usize(..=last) } else { last }].clone()
    }

    /// Adds a statement, with random white space and comments between its words.
    fn line(&mut self, statement: &str) {
        let number = self.text.len();
        if self.manner.u8(..4) == 0 {
            writeln!(self.text, "{}// Note {number}: \"naïve\" {{%x}}", " ".repeat(self.manner.usize(..5))).unwrap();
        }
        self.text += &" ".repeat(self.manner.usize(..5));
        for (index, word) in statement.split(' ').enumerate() {
            self.text += word;
            match self.manner.u8(..24) {
                0 => self.text += "\n\t",
                1 => self.text += "   ",
                2 => writeln!(self.text, " // Aside {number}.{index}").unwrap(),
                _ if word.ends_with(',') && self.manner.bool() => {}
                _ => self.text += " ",
            }
        }
        self.text += ["\n", "\n", "\n", "\n\n\n", ""][self.manner.usize(..5)];
    }

    fn access(&mut self, i: usize) {
        let variable = format!("%v{}", if i < VARIABLES { i } else { self.meaning.usize(..VARIABLES) });
        let kind = if i < VARIABLES { 0 } else { self.meaning.u8(..5) };
        let chain = self.chain();
        self.line(&format!("%k{i} = tfrt_fallback_async.const_dense_tensor dense<{}> : tensor<i32>", 1 << (i % 24)));
        let has_chain = match kind {
            0 => self.write(i, &chain, &variable),
            1 => self.kernel(i, &chain, "tf.AssignAddVariableOp", &format!("{variable}, %k{i}"), None),
            2 => self.print(i, &chain),
            _ => self.read(i, &chain, &variable),
        };
        self.chains.extend(has_chain.then(|| format!("%c{i}")));
    }

    /// Each of these says whether it has defined the chain `%cI`.
    fn print(&mut self, i: usize, chain: &str) -> bool {
        let is_named = !self.slips();
        let name = if is_named { format!("%c{i} = ") } else { String::new() };
        self.line(&format!("{name}\"tfrt_fallback_async.print_tensor\"(%k{i}, {chain}) : (!T, !C) -> !C"));
        is_named
    }

    fn read(&mut self, i: usize, chain: &str, variable: &str) -> bool {
        self.reads.push(format!("%x{i}"));
        let callee = match self.manner.u8(..4) {
            0 => "tfrt.call @read",
            1 => "tfrt.cond %flag @read @read",
            _ => return self.kernel(i, chain, "tf.ReadVariableOp", variable, Some(format!("%x{i}"))),
        };
        self.line(&format!("%c{i}, %x{i} = {callee}({chain}, {variable}) : (!C, !T) -> (!C, !T)"));
        true
    }

    fn write(&mut self, i: usize, chain: &str, variable: &str) -> bool {
        let operands = format!("{chain}, {variable}, %k{i}");
        let call = format!("tfrt.call @write({operands}) : (!C, !T, !T) -> !C");
        match self.manner.u8(..6) {
            0 => self.line(&format!("%c{i} = {call}")),
            1 => self.line(&format!(
                "%c{i}, %same{i}:2 = tfrt.repeat.i32 %two, {operands} : !C, !T, !T {{ %next = {call} \
                 tfrt.return %next, {variable}, %k{i} : !C, !T, !T }}"
            )),
            2 => self.line(&format!(
                "%c{i} = tfrt.if %flag, {operands} : (!C, !T, !T) -> (!C) {{ %next = {call} tfrt.return %next : !C }} \
                 else {{ tfrt.return {chain} : !C }}"
            )),
            _ => return self.kernel(i, chain, "tf.AssignVariableOp", &format!("{variable}, %k{i}"), None),
        }
        true
    }

    fn kernel(&mut self, i: usize, chain: &str, kernel: &str, inputs: &str, result: Option<String>) -> bool {
        let has_chain = !self.slips();
        let chain_name = has_chain.then(|| format!("%c{i}"));
        let names: Vec<String> = chain_name.into_iter().chain(result.clone()).collect();
        let names = if names.is_empty() { String::new() } else { format!("{} = ", names.join(", ")) };
        let op = if has_chain { "tfrt_fallback_async.executeop.seq" } else { "tfrt_fallback_async.executeop" };
        if self.manner.u8(..4) > 0 {
            let chain = if has_chain { format!("({chain})") } else { String::new() };
            let count = if result.is_some() { " : 1" } else { "" };
            self.line(&format!(
                "{names}{op}{chain} key({i}) cost(1) device(\"CPU:0\") \"{kernel}\"({inputs}) {{dtype = i32}}{count}"
            ));
            return has_chain;
        }
        let operands = if has_chain { format!("{chain}, {inputs}") } else { inputs.to_owned() };
        let types =
            |tensors| has_chain.then_some("!C").into_iter().chain(vec!["!T"; tensors]).collect::<Vec<_>>().join(", ");
        let results = types(usize::from(result.is_some()));
        let results = if results.len() == 2 { results } else { format!("({results})") };
        self.line(&format!(
            "{names}\"{op}\"({operands}) {{_tfrt_cost = 1, device = \"CPU:0\", op_attrs = [[\"dtype\", i32]], op_func_attrs = [], \
             op_key = {i}, op_name = \"{kernel}\"}} : ({}) -> {results}",
            types(inputs.split(',').count())
        ));
        has_chain
    }
}
