//! Random modules print to text that parses back to the same module, in either form.

use chainrt::{Module, ParseOptions, PrintOptions, Source};
use fastrand::Rng;

const FLOATS: [(&str, u32); 9] = [
    ("f16", 16),
    ("bf16", 16),
    ("f32", 32),
    ("f64", 64),
    ("tf32", 19),
    ("f8E4M3FN", 8),
    ("f8E5M2FNUZ", 8),
    ("f4E2M1FN", 4),
    ("f128", 128),
];

struct Generator {
    rng: Rng,
    /// The name and type of each value in scope.
    values: Vec<(String, String)>,
    next_name: usize,
}

impl Generator {
    fn list(&mut self, most: usize, mut item: impl FnMut(&mut Self, usize) -> String) -> String {
        (0..self.rng.usize(..=most)).map(|index| item(self, index)).collect::<Vec<_>>().join(", ")
    }

    fn string(&mut self) -> String {
        let pieces = ["a", "Z9", " ", "\\\"", "\\\\", "\\n", "\\00", "\\FF", "é", "//", "}", ">", "%0"];
        format!("\"s{}\"", (0..self.rng.usize(..4)).map(|_| pieces[self.rng.usize(..pieces.len())]).collect::<String>())
    }

    /// A numeric type, and so many literals of it.
    fn numbers(&mut self, count: usize) -> (String, Vec<String>) {
        let (float, width) = FLOATS[self.rng.usize(..FLOATS.len())];
        let (kind, integer_width) = (self.rng.u8(..4), [1, 7, 8, 32, 64, 100][self.rng.usize(..6)]);
        let literal = |_| match kind {
            0 => format!("0x{:X}", self.rng.u128(..) >> (128 - width)),
            1 => format!("{:.*e}", self.rng.usize(1..18), (self.rng.f64() - 0.5) * 10_f64.powi(self.rng.i32(-9..9))),
            2 => (self.rng.i128(..) >> (128 - integer_width)).to_string(),
            _ => (self.rng.u128(..) >> (128 - integer_width)).to_string(),
        };
        let literals = (0..count).map(literal).collect();
        (
            [float.to_owned(), float.to_owned(), format!("i{integer_width}"), format!("ui{integer_width}")]
                [usize::from(kind)]
            .clone(),
            literals,
        )
    }

    fn ty(&mut self, depth: u32) -> String {
        match self.rng.u8(..if depth == 0 { 3 } else { 7 }) {
            0 => "!tfrt_fallback.tf_tensor".to_owned(),
            1 => ["index", "none", "!tfrt.chain", "!x.y<\"a>\", [1]>", "complex<f16>", "vector<[2]x3xi1>"]
                [self.rng.usize(..6)]
            .to_owned(),
            2 => self.numbers(0).0,
            3 => format!("tensor<{}{}>", ["", "*x", "?x0x", "7x"][self.rng.usize(..4)], self.numbers(0).0),
            4 => format!("tuple<{}>", self.list(3, |this, _| this.ty(depth - 1))),
            5 => format!("memref<2x?xf32, affine_map<(a, b)[n] -> (b * {} + n, a mod 3)>, 1>", self.rng.i8(..)),
            _ => format!(
                "({}) -> ({})",
                self.list(2, |this, _| this.ty(depth - 1)),
                self.list(2, |this, _| this.ty(depth - 1))
            ),
        }
    }

    fn attribute(&mut self, depth: u32) -> String {
        match self.rng.u8(..if depth == 0 { 6 } else { 9 }) {
            0 => self.string(),
            1 | 2 => {
                let (ty, literals) = self.numbers(1);
                format!("{} : {ty}", literals[0])
            }
            3 => {
                let count = [0, 1, 3, 101][self.rng.usize(..4)];
                let (ty, literals) = self.numbers(count);
                format!("dense<[[{0}], [{0}]]> : tensor<2x{count}x{ty}>", literals.join(", "))
            }
            4 => format!("@{}::@b", self.string()),
            5 => format!("loc(callsite({} at \"f\":{}:2))", self.string(), self.rng.u32(..)),
            6 => self.ty(depth - 1),
            7 => format!("[{}]", self.list(3, |this, _| this.attribute(depth - 1))),
            _ => self.dictionary(depth - 1),
        }
    }

    fn dictionary(&mut self, depth: u32) -> String {
        let keys = ["z", "\"not bare\"", "a.b"];
        format!(
            "{{{}}}",
            self.list(3, |this, index| if this.rng.u8(..6) == 0 {
                keys[index].to_owned()
            } else {
                format!("{} = {}", keys[index], this.attribute(depth))
            })
        )
    }

    fn ops(&mut self, depth: u32) -> String {
        let outer = self.values.len();
        let text = (0..self.rng.usize(..5)).map(|_| self.op(depth)).collect();
        self.values.truncate(outer);
        text
    }

    fn op(&mut self, depth: u32) -> String {
        self.next_name += 1;
        let (name, dictionary) = (format!("%v{}", self.next_name), self.dictionary(2));
        if self.rng.bool() {
            self.values.push((format!("{name}#1"), "!tfrt_fallback.tf_tensor".to_owned()));
            let (key, op_name) = (self.rng.i64(..), self.string());
            return format!(
                "{name}:2 = tfrt_fallback_async.executeop.seq(%ch) key({key}) cost(1) device(\"\") {op_name}() {dictionary} : 1\n"
            );
        }
        let (operands, types): (Vec<_>, Vec<_>) = self.values.iter().filter(|_| self.rng.u8(..3) == 0).cloned().unzip();
        let regions = if depth > 0 && self.rng.bool() {
            format!("({{{}}}, {{{}}})", self.ops(depth - 1), self.ops(depth - 1))
        } else {
            String::new()
        };
        let (properties, ty) =
            (if self.rng.bool() { format!("<{}>", self.dictionary(1)) } else { String::new() }, self.ty(2));
        self.values.push((name.clone(), ty.clone()));
        format!(
            "{name} = \"x.op\"({}) {properties} {regions} {dictionary} : ({}) -> ({ty})\n",
            operands.join(", "),
            types.join(", ")
        )
    }
}

fn reprint(text: &str, generic: bool) -> String {
    let (mut parsing, mut printing, mut printed) = (ParseOptions::default(), PrintOptions::default(), Vec::new());
    (parsing.allow_unregistered_dialects, printing.generic) = (true, generic);
    let module = Module::parse(Source::new("random", text), &parsing).unwrap_or_else(|error| panic!("{error}"));
    module.print(&printing, &mut printed).unwrap();
    String::from_utf8(printed).unwrap()
}

#[test]
fn printing_and_parsing_lose_nothing() {
    for seed in 0..400 {
        let body = Generator { rng: Rng::with_seed(seed), values: Vec::new(), next_name: 0 }.ops(2);
        let text = format!("func.func @f(%ch: !tfrt.chain) {{\n{body}tfrt.return\n}}");
        let generic = reprint(&text, true);
        assert_eq!(reprint(&generic, true), generic, "seed {seed}");
        assert_eq!(reprint(&reprint(&text, false), true), generic, "seed {seed}");
    }
}
