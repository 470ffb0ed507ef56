//! The names that values and blocks are printed with, numbered in MLIR's order.

use chainrt_dialect::ops::Syntax;
use chainrt_dialect::{Block, Module, Name, Op, Region, Value};
use foldhash::HashSet;

use super::Printer;

#[derive(Clone, Copy, Default)]
pub(super) enum Stem {
    #[default]
    Unnamed,
    Number(u32),
    Argument(u32),
    /// The name of a result group, and the suffix that makes it unique.
    Group(&'static str, Option<u32>),
    /// A name that the source gave the value.
    Source(Name),
}

#[derive(Clone, Copy, Default)]
pub(super) struct ValueName {
    pub stem: Stem,
    /// The position in a group of several results.
    pub member: Option<u32>,
}

#[derive(Default)]
pub(super) struct Names {
    pub values: Vec<ValueName>,
    pub blocks: Vec<u32>,
}

#[derive(Clone, Default)]
struct Counters {
    value: u32,
    argument: u32,
    conflict: u32,
    group_names: Vec<&'static str>,
}

fn take(counter: &mut u32) -> u32 {
    std::mem::replace(counter, *counter + 1)
}

impl Names {
    /// Regions are taken from a stack. In the generic form the counters run on through all of them; otherwise each
    /// region starts from where its parent ended.
    pub fn assign(module: &Module, generic: bool) -> Self {
        let mut names =
            Self { values: vec![ValueName::default(); module.value_count()], blocks: vec![0; module.block_count()] };
        let mut counters = Counters::default();
        let mut stack: Vec<(Region, Counters)> =
            module[module.root].regions.iter().map(|&region| (region, counters.clone())).collect();
        while let Some((region, inherited)) = stack.pop() {
            if !generic {
                counters = inherited;
            }
            for (index, &block) in module[region].iter().enumerate() {
                names.blocks[block.index()] = index as u32;
                for &argument in &module[block].arguments {
                    let stem = if index == 0 {
                        Stem::Argument(take(&mut counters.argument))
                    } else {
                        Stem::Number(take(&mut counters.value))
                    };
                    names.values[argument.index()].stem = stem;
                }
                for &op in &module[block].ops {
                    names.name_results(module, op, generic, &mut counters);
                }
            }
            let ops = module[region].iter().flat_map(|&block| &module[block].ops);
            stack.extend(ops.flat_map(|&op| &module[op].regions).map(|&inner| (inner, counters.clone())));
        }
        names
    }

    /// Names the values anew, as the source did. One that had no name, or whose name is taken, gets a free number.
    pub fn assign_from_source(&mut self, module: &Module) {
        // Values at the top of a module are visible in all of it, so only then do its functions share their names.
        let has_outer_values = module.children(module.root).any(|op| !module[op].results.is_empty());
        let scopes: Vec<Op> = if has_outer_values { vec![module.root] } else { module.children(module.root).collect() };
        for scope in scopes {
            let groups = value_groups(module, scope);
            let mut taken = HashSet::default();
            let mut numbers = (0..).filter(|number: &u32| module.find_name(number.to_string()).is_none());
            for group in groups {
                let stem =
                    match module[group[0]].name.filter(|&name| is_value_name(&module[name]) && taken.insert(name)) {
                        Some(name) => Stem::Source(name),
                        None => Stem::Number(numbers.next().expect("a module has fewer names than there are numbers")),
                    };
                for (index, value) in (0..).zip(&group) {
                    self.values[value.index()] = ValueName { stem, member: (group.len() > 1).then_some(index) };
                }
            }
        }
    }

    fn name_results(&mut self, module: &Module, op: Op, generic: bool, counters: &mut Counters) {
        let results = module[op].results;
        let named = module[op].def.filter(|def| !generic && def.syntax != Syntax::Kernel).map(|def| &def.results[..]);
        let mut name_group = |start, len, stem| {
            for (index, value) in (0..).zip(results.part(start, len).iter()) {
                self.values[value.index()] = ValueName { stem, member: (len > 1).then_some(index) };
            }
        };
        match named {
            _ if results.is_empty() => {}
            Some([first, rest]) if rest.variadic => {
                for (port, start, len) in
                    [(first, 0, 1), (rest, 1, results.len() - 1)].into_iter().filter(|group| group.2 > 0)
                {
                    let is_taken = counters.group_names.contains(&port.name);
                    if !is_taken {
                        counters.group_names.push(port.name);
                    }
                    name_group(start, len, Stem::Group(port.name, is_taken.then(|| take(&mut counters.conflict))));
                }
            }
            _ => name_group(0, results.len(), Stem::Number(take(&mut counters.value))),
        }
    }
}

/// A compiled program may hold any bytes as a name.
fn is_value_name(name: &[u8]) -> bool {
    match name {
        [] => false,
        [b'0'..=b'9', ..] => name.iter().all(u8::is_ascii_digit),
        _ => name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.$-".contains(byte)),
    }
}

/// The values that are defined within `scope`, in the groups that share a name, and in the order of the text.
fn value_groups(module: &Module, scope: Op) -> Vec<Vec<Value>> {
    let mut groups = Vec::new();
    for op in module.walk(scope) {
        let results: Vec<Value> = module[op].results.iter().collect();
        groups.extend(results.chunk_by(|&a, &b| module[a].name == module[b].name).map(<[Value]>::to_vec));
        for &block in module[op].regions.iter().flat_map(|&region| &module[region]) {
            groups.extend(module[block].arguments.iter().map(|&argument| vec![argument]));
        }
    }
    groups
}

impl Printer<'_> {
    fn stem(&mut self, stem: Stem) {
        match stem {
            Stem::Number(number) => self.prefixed_number("%", number),
            Stem::Argument(number) => self.prefixed_number("%arg", number),
            Stem::Group(name, None) => write!(self, "%{name}"),
            Stem::Group(name, Some(suffix)) => write!(self, "%{name}_{suffix}"),
            Stem::Source(name) => write!(self, "%{}", self.module.text(name)),
            Stem::Unnamed => self.put("<<UNKNOWN SSA VALUE>>"),
        }
    }

    fn prefixed_number(&mut self, prefix: &str, number: u32) {
        self.put(prefix);
        self.put(itoa::Buffer::new().format(number));
    }

    pub(super) fn value(&mut self, value: Value) {
        let name = self.names.values[value.index()];
        self.stem(name.stem);
        if let Some(member) = name.member {
            self.prefixed_number("#", member);
        }
    }

    /// `%0:2 = `, or nothing for an op without results.
    pub(super) fn result_names(&mut self, op: Op) {
        let results = self.module[op].results;
        let mut start = 0;
        while start < results.len() {
            let continues = |value: &Value| self.names.values[value.index()].member.is_some_and(|member| member > 0);
            let len = 1 + results.iter().skip(start + 1).take_while(continues).count();
            self.stem(self.names.values[results.at(start).index()].stem);
            if len > 1 {
                write!(self, ":{len}");
            }
            start += len;
            self.put(if start < results.len() { ", " } else { " = " });
        }
    }

    pub(super) fn block_name(&mut self, block: Block) {
        self.prefixed_number("^bb", self.names.blocks[block.index()]);
    }
}
