//! Which attributes and types are printed through an alias, under what names and in what order: as MLIR chooses.

use chainrt_dialect::{Attr, AttrData, Location, LocationData, Module, Op, Position, Type, TypeData};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::{PrintOptions, Printer};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Type(Type),
    Attr(Attr),
    /// The location of something that states none.
    Position(Position),
}

impl From<Location> for Subject {
    fn from(location: Location) -> Self {
        location.stated.map_or(Self::Position(location.position), Self::Attr)
    }
}

struct Candidate {
    prefix: &'static str,
    depth: u32,
    /// An alias that only ops' own locations use is defined at the end of the file.
    deferred: bool,
}

#[derive(Default)]
pub(super) struct Aliases {
    /// Each alias's name and whether it is deferred, in the order of the definitions.
    names: IndexMap<Subject, (String, bool), RandomState>,
}

struct Collector<'a> {
    module: &'a Module,
    with_locations: bool,
    candidates: IndexMap<Subject, Candidate, RandomState>,
    /// The depth of each compound subject that holds an alias or is slow to walk, by whether it was deferred.
    walked: HashMap<(Subject, bool), u32>,
}

impl Aliases {
    pub fn collect(module: &Module, options: &PrintOptions) -> Self {
        let mut collector = Collector {
            module,
            with_locations: options.locations,
            candidates: IndexMap::default(),
            walked: HashMap::default(),
        };
        let has_candidates = module.all_attrs().any(|attr| prefix(module, Subject::Attr(attr)).is_some())
            || module.all_types().any(|ty| prefix(module, Subject::Type(ty)).is_some());
        if has_candidates || options.locations {
            collector.operation(module.root);
        }
        let mut candidates = collector.candidates;
        candidates.sort_by(|_, a, _, b| (a.depth, a.prefix).cmp(&(b.depth, b.prefix)));
        let mut counts = HashMap::<&str, usize>::default();
        let name = |(subject, Candidate { prefix, deferred, .. })| {
            let count = counts.entry(prefix).or_default();
            let name = if *count == 0 { prefix.to_owned() } else { format!("{prefix}{count}") };
            *count += 1;
            (subject, (name, deferred))
        };
        Self { names: candidates.into_iter().map(name).collect() }
    }
}

/// The sigils also sort types before attributes.
fn prefix(module: &Module, subject: Subject) -> Option<&'static str> {
    match subject {
        Subject::Position(_) => Some("#loc"),
        Subject::Type(ty) => matches!(&module[ty], TypeData::Tuple(items) if items.len() > 16).then_some("!tuple"),
        Subject::Attr(attr) => match module[attr] {
            AttrData::Location(_) => Some("#loc"),
            AttrData::AffineMap(_) => Some("#map"),
            AttrData::IntegerSet(_) => Some("#set"),
            AttrData::Distinct { referenced, .. } if referenced != Attr::UNIT => Some("#distinct"),
            _ => None,
        },
    }
}

fn parts(module: &Module, subject: Subject) -> Vec<Subject> {
    let attrs = |attrs: &[Attr]| attrs.iter().copied().map(Subject::Attr).collect();
    let types = |types: &[Type]| types.iter().copied().map(Subject::Type).collect();
    let shaped = |element, extras: [Option<Attr>; 2]| {
        [Subject::Type(element)].into_iter().chain(extras.into_iter().flatten().map(Subject::Attr)).collect()
    };
    match subject {
        Subject::Position(_) => Vec::new(),
        Subject::Type(ty) => match &module[ty] {
            TypeData::Tuple(items) => types(items),
            TypeData::Function { inputs, results } => types(&[&inputs[..], results].concat()),
            &TypeData::Tensor { element, encoding, .. } => shaped(element, [encoding, None]),
            &TypeData::MemRef { element, layout, memory_space, .. } => shaped(element, [layout, memory_space]),
            _ => Vec::new(),
        },
        Subject::Attr(attr) => match &module[attr] {
            AttrData::Array(items) => attrs(items),
            AttrData::Dictionary(entries) => entries.iter().map(|entry| Subject::Attr(entry.1)).collect(),
            &AttrData::Distinct { referenced, .. } => attrs(&[referenced]),
            &(AttrData::Type(ty)
            | AttrData::Dense { ty, .. }
            | AttrData::DenseStrings { ty, .. }
            | AttrData::DenseResource { ty, .. }
            | AttrData::Sparse { ty, .. }
            | AttrData::String { ty: Some(ty), .. }
            | AttrData::Dialect { ty: Some(ty), .. }) => types(&[ty]),
            AttrData::Location(LocationData::Named { child, .. }) => attrs(child.as_slice()),
            &AttrData::Location(LocationData::CallSite { callee, caller }) => attrs(&[callee, caller]),
            AttrData::Location(LocationData::Fused { metadata, parts }) => {
                attrs(&[parts, metadata.as_slice()].concat())
            }
            _ => Vec::new(),
        },
    }
}

impl Collector<'_> {
    fn operation(&mut self, op: Op) {
        let module = self.module;
        if self.with_locations {
            self.visit(module[op].location.into(), true);
        }
        for block in module[op].regions.iter().flat_map(|&region| &module[region]).map(|&block| &module[block]) {
            for (&argument, &location) in block.arguments.iter().zip(&block.argument_locations) {
                self.visit(Subject::Type(module[argument].ty), false);
                if self.with_locations {
                    self.visit(location.into(), false);
                }
            }
            block.ops.iter().for_each(|&inner| self.operation(inner));
        }
        for ty in module.operand_types(op).chain(module.result_types(op)) {
            self.visit(Subject::Type(ty), false);
        }
        for entry in module.attrs(op) {
            self.visit(Subject::Attr(entry.1), false);
        }
    }

    /// Gives the subject's depth: 0 if neither it nor any part has an alias.
    fn visit(&mut self, subject: Subject, deferred: bool) -> u32 {
        if let Some(&depth) = self.walked.get(&(subject, deferred)) {
            return depth;
        }
        let prefix = prefix(self.module, subject);
        if let Some(prefix) = prefix {
            self.candidates.entry(subject).or_insert(Candidate { prefix, depth: 1, deferred }).deferred &= deferred;
        }
        let parts = parts(self.module, subject);
        let deepest = parts.iter().map(|&part| self.visit(part, deferred)).max().unwrap_or(0);
        let depth = if deepest > 0 { deepest + 1 } else { prefix.is_some().into() };
        if let Some(candidate) = self.candidates.get_mut(&subject) {
            candidate.depth = depth;
        }
        if !parts.is_empty() {
            self.walked.insert((subject, deferred), depth);
        }
        depth
    }
}

impl Printer<'_> {
    /// Prints the subject's alias, if it has one.
    pub(super) fn alias(&mut self, subject: Subject) -> bool {
        !self.aliases.names.is_empty()
            && self.aliases.names.get(&subject).map(|name| self.out.push_str(&name.0)).is_some()
    }

    pub(super) fn alias_definitions(&mut self, deferred: bool) {
        for index in 0..self.aliases.names.len() {
            let Some((&subject, name)) = self.aliases.names.get_index(index).filter(|entry| entry.1.1 == deferred)
            else {
                continue;
            };
            self.out.push_str(&name.0);
            self.put(" = ");
            match subject {
                Subject::Type(ty) => self.type_in_full(ty),
                Subject::Attr(attr) => self.attr_in_full(attr, false),
                Subject::Position(_) => self.location_in_full(subject),
            }
            self.new_line();
        }
    }
}
