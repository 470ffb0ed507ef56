//! When each node runs: in which branch of which condition, or in which part of which loop.

use chainrt_dialect::limits::{MAX_NESTING, MAX_RESULTS};
use foldhash::HashMap;

use super::Role;
use crate::error::Imported;
use crate::graph::{Function, Node, NodeId, Port};
use crate::id::typed_index;

typed_index! {
    /// An index into [`Scopes::constructs`].
    pub(super) struct ConstructId for Construct
}

/// The parts of a loop.
pub(super) const TEST: usize = 0;
pub(super) const BODY: usize = 1;

/// A branch of a condition, numbered as the outputs of its `Switch`es, or a part of a loop.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Part {
    pub construct: ConstructId,
    pub number: usize,
}

/// The innermost part that a node lies in, or `None` for what always runs, once.
pub(super) type Scope = Option<Part>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    If,
    Case { branches: usize },
    While,
}

impl Kind {
    pub fn parts(self) -> usize {
        if let Self::Case { branches } = self { branches } else { 2 }
    }
}

/// A loop, or all the conditions that one scope has on one predicate.
pub(super) struct Construct {
    pub kind: Kind,
    pub outer: Scope,
    /// How many constructs lie around the nodes inside this one, itself included.
    pub depth: usize,
}

pub(super) struct Scopes<'a> {
    graph: &'a Function,
    pub roles: Vec<Role>,
    pub constructs: Vec<Construct>,
    /// Where each node goes. Those that lead into or out of a construct are outside it.
    pub homes: Vec<Scope>,
    /// The construct that each node with a role is a piece of. A `Merge` that chooses nothing has none.
    pub served: Vec<Option<ConstructId>>,
    conditions: HashMap<(Scope, Port, Kind), ConstructId>,
    /// For nodes that only hand on a value, where it came from.
    origins: HashMap<NodeId, Port>,
}

impl<'a> Scopes<'a> {
    pub fn new(graph: &'a Function) -> Imported<Self> {
        let count = graph.nodes.len();
        let mut scopes = Self {
            graph,
            roles: graph.nodes.iter().map(|node| Role::of(node, graph)).collect::<Imported<_>>()?,
            constructs: Vec::new(),
            homes: vec![None; count],
            served: vec![None; count],
            conditions: HashMap::default(),
            origins: HashMap::default(),
        };
        let frames = scopes.frames()?;
        for id in scopes.order(&frames)? {
            match id.checked_sub(count) {
                Some(frame) => scopes.open_loop(&frames[frame])?,
                None => scopes.place(id)?,
            }
        }
        for &result in &graph.results {
            if scopes.of_output(result)?.is_some() {
                let reason = "its value is a result, but exists only inside a branch or a loop";
                return Err(graph.nodes[result.node].error(reason));
            }
        }
        Ok(scopes)
    }

    pub fn depth(&self, scope: Scope) -> usize {
        scope.map_or(0, |part| self.constructs[part.construct].depth)
    }

    /// The `Enter` nodes of each frame.
    fn frames(&self) -> Imported<Vec<Vec<NodeId>>> {
        let mut frames = indexmap::IndexMap::<String, Vec<NodeId>>::new();
        for (id, node) in self.graph.nodes.iter().enumerate() {
            if matches!(self.roles[id], Role::Enter | Role::Invariant) {
                frames.entry(node.attr("frame_name")?).or_default().push(id);
            }
        }
        Ok(frames.into_values().collect())
    }

    /// Producers first, but for the loops' back edges. The frames are numbered after the nodes, and each comes after
    /// all that enters it.
    fn order(&self, frames: &[Vec<NodeId>]) -> Imported<Vec<NodeId>> {
        let vertex = |node: &Node, controls| Node { name: node.name.clone(), controls, ..Node::default() };
        let mut skeleton = Function::default();
        for (node, &role) in self.graph.nodes.iter().zip(&self.roles) {
            let is_forward = |&id: &NodeId| role != Role::Variable || self.roles[id] != Role::NextIteration;
            skeleton.add(vertex(node, node.producers().filter(is_forward).collect()));
        }
        for enters in frames {
            let producers = enters.iter().flat_map(|&id| self.graph.nodes[id].producers()).collect();
            let frame = skeleton.add(vertex(&self.graph.nodes[enters[0]], producers));
            enters.iter().for_each(|&id| skeleton.nodes[id].controls = vec![frame]);
        }
        skeleton.schedule()
    }

    fn add_construct(&mut self, kind: Kind, outer: Scope, node: &Node) -> Imported<ConstructId> {
        let depth = self.depth(outer) + 1;
        if depth > MAX_NESTING {
            return Err(node.error(format_args!("conditions and loops are nested more than {MAX_NESTING} deep")));
        }
        Ok(ConstructId::push(&mut self.constructs, Construct { kind, outer, depth }))
    }

    fn open_loop(&mut self, enters: &[NodeId]) -> Imported<()> {
        let graph = self.graph;
        let outer = enters.iter().try_fold(None, |scope, &id| self.narrowed(scope, &graph.nodes[id]))?;
        let construct = self.add_construct(Kind::While, outer, &graph.nodes[enters[0]])?;
        for &id in enters {
            self.homes[id] = outer;
            self.served[id] = Some(construct);
        }
        Ok(())
    }

    fn place(&mut self, id: NodeId) -> Imported<()> {
        let node = &self.graph.nodes[id];
        let role = self.roles[id];
        // `tf.cond` reads a predicate that is a variable once for each use.
        if let Some(&input) = node.inputs.first()
            && (matches!(role, Role::Switch | Role::Invariant) || matches!(&*node.op, "Identity" | "ReadVariableOp"))
        {
            self.origins.insert(id, self.origin(input));
        }
        let inside = |construct, number| (Some(Part { construct, number }), Some(construct));
        (self.homes[id], self.served[id]) = match role {
            Role::Enter | Role::Invariant => return Ok(()),
            Role::Plain => (self.narrowed(None, node)?, None),
            Role::Switch => self.place_switch(node)?,
            Role::Merge => self.place_merge(node)?,
            Role::Variable => {
                let first = node.inputs.iter().find_map(|&input| self.loop_of(input, Role::Enter));
                inside(first.ok_or_else(|| node.error("it takes a NextIteration, but no Enter"))?, TEST)
            }
            Role::LoopCond => inside(self.enclosing_loop(node, &[TEST])?, TEST),
            Role::NextIteration => inside(self.enclosing_loop(node, &[TEST, BODY])?, BODY),
            Role::LoopSwitch => {
                let construct = self.loop_of(node.inputs[0], Role::Variable);
                let construct = construct.filter(|_| construct == self.loop_of(node.inputs[1], Role::LoopCond));
                inside(construct.ok_or_else(|| node.error("it must take a Merge and the LoopCond of one loop"))?, BODY)
            }
            Role::Exit => {
                let construct = self.loop_of(node.inputs[0], Role::LoopSwitch);
                let construct = construct.ok_or_else(|| node.error("it must take output 0 of a loop's Switch"))?;
                (self.constructs[construct].outer, Some(construct))
            }
        };
        Ok(())
    }

    fn place_switch(&mut self, node: &Node) -> Imported<(Scope, Option<ConstructId>)> {
        let outer = self.narrowed(None, node)?;
        let kind = if node.op == "_SwitchN" { Kind::Case { branches: node.attr("num_outs")? } } else { Kind::If };
        if kind.parts() > MAX_RESULTS {
            return Err(node.error(format_args!("it has more than {MAX_RESULTS} outputs")));
        }
        let key = (outer, self.origin(node.inputs[1]), kind);
        let construct = match self.conditions.get(&key) {
            Some(&construct) => construct,
            None => self.add_construct(kind, outer, node)?,
        };
        self.conditions.insert(key, construct);
        Ok((outer, Some(construct)))
    }

    fn place_merge(&self, node: &Node) -> Imported<(Scope, Option<ConstructId>)> {
        let mut sources: Vec<Scope> =
            node.inputs.iter().map(|&input| self.of_output(input)).collect::<Imported<_>>()?;
        let chosen = sources[0].map(|part| (part.construct, &self.constructs[part.construct]));
        sources.sort_by_key(|scope| scope.map(|part| part.number));
        match chosen {
            Some((construct, &Construct { kind, outer, .. }))
                if kind != Kind::While
                    && (0..kind.parts()).map(|number| Some(Part { construct, number })).eq(sources.iter().copied()) =>
            {
                Ok((outer, Some(construct)))
            }
            _ if sources.iter().all(|&scope| scope == sources[0]) => Ok((sources[0], None)),
            _ => Err(node.error("it must take one input from each branch of one condition")),
        }
    }

    fn origin(&self, port: Port) -> Port {
        self.origins.get(&port.node).copied().unwrap_or(port)
    }

    /// The loop that `port` belongs to, if it is the first output of a node with that role.
    fn loop_of(&self, port: Port, role: Role) -> Option<ConstructId> {
        self.served[port.node].filter(|_| self.roles[port.node] == role && port.index == 0)
    }

    fn enclosing_loop(&self, node: &Node, parts: &[usize]) -> Imported<ConstructId> {
        match self.narrowed(None, node)? {
            Some(part) if self.is_loop(part) && parts.contains(&part.number) => Ok(part.construct),
            _ => Err(node.error("it is not where a loop has such a node")),
        }
    }

    fn is_loop(&self, part: Part) -> bool {
        self.constructs[part.construct].kind == Kind::While
    }

    /// The scope in which the value at `port` exists.
    pub fn of_output(&self, port: Port) -> Imported<Scope> {
        let node = &self.graph.nodes[port.node];
        match (self.roles[port.node], self.served[port.node], port.index) {
            (Role::Switch, Some(construct), number) if number < self.constructs[construct].kind.parts() => {
                Ok(Some(Part { construct, number }))
            }
            (Role::Enter | Role::NextIteration, ..) => Err(node.error("only the Merge of a loop may take its value")),
            (Role::LoopSwitch, _, 0) => Err(node.error("only an Exit may take its output 0")),
            (Role::Plain, ..) | (Role::Merge | Role::LoopSwitch, _, 1) => Ok(self.homes[port.node]),
            (.., 0) => Ok(self.of_completion(port.node)),
            (.., index) => Err(node.error(format_args!("its output {index} cannot be used"))),
        }
    }

    /// The scope in which a control edge can wait for the node.
    fn of_completion(&self, id: NodeId) -> Scope {
        match (self.roles[id], self.served[id]) {
            (Role::Enter | Role::Invariant | Role::LoopSwitch, Some(construct)) => {
                Some(Part { construct, number: TEST })
            }
            _ => self.homes[id],
        }
    }

    /// The scope within `scope` in which all that the node needs is alive.
    fn narrowed(&self, mut scope: Scope, node: &Node) -> Imported<Scope> {
        let inputs = node.inputs.iter().map(|&input| self.of_output(input));
        for other in inputs.chain(node.controls.iter().map(|&id| Ok(self.of_completion(id)))) {
            let other = other?;
            if self.encloses(scope, other) {
                scope = other;
            } else if !self.encloses(other, scope) {
                return Err(node.error("its inputs come from branches or loops of which neither is inside the other"));
            }
        }
        Ok(scope)
    }

    /// Whether `outer` runs whenever `inner` does.
    fn encloses(&self, outer: Scope, mut inner: Scope) -> bool {
        let Some(outer) = outer else { return true };
        while let Some(part) = inner {
            if part.construct == outer.construct {
                return part == outer || (self.is_loop(outer) && outer.number == TEST);
            }
            inner = self.constructs[part.construct].outer;
        }
        false
    }
}
