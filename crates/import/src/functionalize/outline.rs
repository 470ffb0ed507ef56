//! Moves each node into the function of its branch or its part of a loop.
//!
//! A node with a role stays, as an `Identity`, so that its name and its control edges keep their meaning.

use chainrt_core::kernel::AttrValue;
use chainrt_core::tensor::Tensor;
use foldhash::HashMap;

use super::Role;
use super::scopes::{BODY, Kind, Scopes, TEST};
use super::statements::{StatementId, Statements};
use crate::error::{Imported, refuse};
use crate::graph::{ARGUMENT, Function, Node, NodeId, Port, RUNS_AS_SWITCHES};
use crate::id::typed_index;
use crate::library::Library;

/// An index into [`Outlined::functions`], whose first is the outermost.
type FunctionId = usize;

typed_index! {
    /// An index into [`Outlined::calls`].
    struct CallId for Call
}

/// A node of one of the new functions.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    function: FunctionId,
    node: NodeId,
}

impl Place {
    fn output(self, index: usize) -> Port {
        Port { node: self.node, index }
    }
}

/// An `If`, `Case` or `While` node, with its functions.
#[derive(Clone)]
struct Call {
    kind: Kind,
    place: Place,
    depth: usize,
    parts: std::ops::Range<FunctionId>,
    /// The node of the original graph that gives the predicate: a `Switch` that leads in, or the `LoopCond`.
    steering: Option<NodeId>,
}

/// The functions that a graph has been cut into. A call comes after the calls around it.
pub(super) struct Outlined {
    functions: Vec<Function>,
    calls: Vec<Call>,
}

impl Outlined {
    /// Gives the outermost function.
    pub fn register(mut self, library: &mut Library) -> Function {
        for call in self.calls.into_iter().rev() {
            let add = |function| AttrValue::String(library.add(function).as_str().into());
            let names: Vec<AttrValue> = self.functions.drain(call.parts).map(add).collect();
            let attrs = &mut self.functions[call.place.function].nodes[call.place.node].attrs;
            let keys = match call.kind {
                Kind::If => ["else_branch", "then_branch"],
                Kind::While => ["cond", "body"],
                Kind::Case { .. } => {
                    attrs.set("branches", AttrValue::List(names));
                    continue;
                }
            };
            for (key, name) in keys.into_iter().zip(names) {
                attrs.set(key, name);
            }
        }
        self.functions.swap_remove(0)
    }
}

/// How many branches and arguments may be made for each node and edge. A `Case` of many branches can ask for more.
const MAX_GROWTH: usize = 1024;

struct Outliner<'a> {
    graph: &'a Function,
    scopes: &'a Scopes<'a>,
    statements: Statements<'a>,
    functions: Vec<Function>,
    /// For each function, the call whose part it is.
    callers: Vec<Option<CallId>>,
    calls: Vec<Call>,
    call_ids: HashMap<StatementId, CallId>,
    /// Where each node of the original graph has been copied to.
    places: Vec<Place>,
    /// Which argument of a call's functions a value is: a loop variable, or one that comes from outside.
    arguments: HashMap<(CallId, Port), usize>,
    /// The `value_index` of each `Merge` whose index is used.
    indices: HashMap<NodeId, Port>,
    budget: usize,
}

pub(super) fn outline(graph: &Function, scopes: &Scopes<'_>) -> Imported<Outlined> {
    let mut outliner = Outliner {
        graph,
        scopes,
        statements: Statements::new(graph, scopes),
        functions: vec![Function { name: graph.name.clone(), is_outlined: graph.is_outlined, ..Function::default() }],
        callers: vec![None],
        calls: Vec::new(),
        call_ids: HashMap::default(),
        places: Vec::new(),
        arguments: HashMap::default(),
        indices: HashMap::default(),
        budget: MAX_GROWTH * graph.nodes.iter().map(|node| 1 + node.inputs.len()).sum::<usize>(),
    };
    let ids = 0..graph.nodes.len();
    ids.clone().try_for_each(|id| outliner.copy(id))?;
    // A loop's variables are its first arguments, and its first results.
    for id in ids.clone().filter(|&id| scopes.roles[id] == Role::Variable) {
        outliner.add_variable(id)?;
    }
    ids.clone().try_for_each(|id| outliner.connect(id))?;
    outliner.finish()
}

impl Outliner<'_> {
    fn node(&mut self, place: Place) -> &mut Node {
        &mut self.functions[place.function].nodes[place.node]
    }

    fn add(&mut self, function: FunctionId, node: Node) -> Place {
        Place { function, node: self.functions[function].add(node) }
    }

    fn spend(&mut self, amount: usize, id: NodeId) -> Imported<()> {
        let rest = self.budget.checked_sub(amount);
        self.budget = rest.ok_or_else(|| self.graph.nodes[id].error("its condition has too many branches"))?;
        Ok(())
    }

    /// Makes the statement's node and functions when the first of its nodes, `id`, is met.
    fn call(&mut self, statement: StatementId, id: NodeId) -> Imported<CallId> {
        if let Some(&call) = self.call_ids.get(&statement) {
            return Ok(call);
        }
        let construct = &self.scopes.constructs[self.statements.construct(statement)];
        let function = match self.statements.outer(statement).zip(construct.outer) {
            Some((outer, part)) => self.call(outer, id).map(|call| self.calls[call].parts.start + part.number)?,
            None => 0,
        };
        let kind = construct.kind;
        let depth = construct.depth;
        let first = self.functions.len();
        self.spend(kind.parts(), id)?;
        let name = &self.graph.nodes[id].name;
        let name = name.rsplit_once('/').map_or(&**name, |(scope, _)| scope);
        let (op, labels) = match kind {
            Kind::If => ("If", &["else", "then"][..]),
            Kind::While => ("While", &["cond", "body"][..]),
            Kind::Case { .. } => ("Case", &[][..]),
        };
        for number in 0..kind.parts() {
            let name = labels.get(number).map_or(format!("{name}/branch{number}"), |label| format!("{name}/{label}"));
            self.functions.push(Function { name, is_outlined: true, ..Function::default() });
            self.callers.push(Some(CallId(self.calls.len())));
        }
        let mut node = Node::new(name, op, Vec::new());
        node.attrs.set(RUNS_AS_SWITCHES, AttrValue::Bool(true));
        let place = self.add(function, node);
        let parts = first..self.functions.len();
        let call = CallId::push(&mut self.calls, Call { kind, place, depth, parts, steering: None });
        self.call_ids.insert(statement, call);
        Ok(call)
    }

    fn served(&mut self, id: NodeId) -> Imported<Option<CallId>> {
        self.statements.served(id).map(|statement| self.call(statement, id)).transpose()
    }

    /// Copies a node into its function, without its edges.
    fn copy(&mut self, id: NodeId) -> Imported<()> {
        self.served(id)?;
        let function = match self.statements.home(id).zip(self.scopes.homes[id]) {
            Some((home, part)) => self.call(home, id).map(|call| self.calls[call].parts.start + part.number)?,
            None => 0,
        };
        let node = &self.graph.nodes[id];
        let copy = match self.scopes.roles[id] {
            Role::Plain => Node { inputs: Vec::new(), controls: Vec::new(), ..node.clone() },
            _ if node.op.starts_with("Ref") => Node::new(&node.name, "RefIdentity", Vec::new()),
            _ => Node::new(&node.name, "Identity", Vec::new()),
        };
        let place = self.add(function, copy);
        self.places.push(place);
        Ok(())
    }

    /// Makes `port` an argument of all the call's functions, for which the call is given `value`.
    fn add_argument(&mut self, call: CallId, port: Port, value: Port) -> Imported<usize> {
        let Call { place, parts, .. } = self.calls[call].clone();
        self.spend(parts.len(), port.node)?;
        for function in &mut self.functions[parts] {
            let argument = function.add(Node::new(&self.graph.nodes[port.node].name, ARGUMENT, Vec::new()));
            function.arguments.push(argument);
        }
        let index = self.node(place).inputs.len();
        self.node(place).inputs.push(value);
        self.arguments.insert((call, port), index);
        Ok(index)
    }

    fn add_variable(&mut self, id: NodeId) -> Imported<()> {
        let node = &self.graph.nodes[id];
        let find = |role| node.inputs.iter().find(|input| self.scopes.roles[input.node] == role && input.index == 0);
        let first = find(Role::Enter);
        let next = find(Role::NextIteration);
        let next = next.filter(|next| self.scopes.served[next.node] == self.scopes.served[id]);
        let (Some(first), Some(next), Some(call)) = (first, next, self.served(id)?) else {
            return Err(node.error("its Enter and its NextIteration belong to different loops"));
        };
        self.add_argument(call, Port { node: id, index: 0 }, self.places[first.node].output(0))?;
        let next = self.places[next.node];
        self.functions[next.function].results.push(next.output(0));
        Ok(())
    }

    /// A value of the original graph, as `function` has it.
    fn value(&mut self, port: Port, function: FunctionId) -> Imported<Port> {
        let place = self.places[port.node];
        let role = self.scopes.roles[port.node];
        if place.function == function && role != Role::Variable {
            return match (role, port.index) {
                (Role::Plain, index) => Ok(place.output(index)),
                (Role::Merge, 1) => self.value_index(port.node),
                _ => Ok(place.output(0)),
            };
        }
        let Some(call) = self.callers[function] else {
            return Err(self.graph.nodes[port.node].error("its value is used outside its part of a condition or loop"));
        };
        let index = match self.arguments.get(&(call, port)) {
            Some(&index) => index,
            None => {
                let value = self.value(port, self.calls[call].place.function)?;
                self.add_argument(call, port, value)?
            }
        };
        Ok(Port { node: self.functions[function].arguments[index], index: 0 })
    }

    /// Gives the condition of the `Merge` another result, which each branch computes from its input and its position.
    fn add_result(
        &mut self,
        merge: NodeId,
        result: impl Fn(&mut Self, FunctionId, usize) -> Imported<Port>,
    ) -> Imported<Port> {
        let Some(call) = self.served(merge)? else { return result(self, self.places[merge].function, 0) };
        let Call { place, parts, .. } = self.calls[call].clone();
        let index = self.functions[parts.start].results.len();
        for (position, &input) in self.graph.nodes[merge].inputs.iter().enumerate() {
            let function = parts.start + self.scopes.of_output(input)?.map_or(0, |part| part.number);
            let result = result(self, function, position)?;
            self.functions[function].results.push(result);
        }
        Ok(place.output(index))
    }

    fn value_index(&mut self, merge: NodeId) -> Imported<Port> {
        if let Some(&port) = self.indices.get(&merge) {
            return Ok(port);
        }
        let port = self.add_result(merge, |this, function, position| {
            let mut constant = Node::new(format!("{}/index", this.graph.nodes[merge].name), "Const", Vec::new());
            constant.value = Some(Tensor::scalar(position as i32).into());
            Ok(this.add(function, constant).output(0))
        })?;
        self.indices.insert(merge, port);
        Ok(port)
    }

    fn connect(&mut self, id: NodeId) -> Imported<()> {
        let node = &self.graph.nodes[id];
        let place = self.places[id];
        let role = self.scopes.roles[id];
        let inputs = match (role, self.served(id)?) {
            (Role::Plain, _) => {
                node.inputs.iter().map(|&input| self.value(input, place.function)).collect::<Imported<_>>()?
            }
            (Role::Merge, _) => vec![self.add_result(id, |this, function, at| this.value(node.inputs[at], function))?],
            (Role::Variable, _) => vec![self.value(Port { node: id, index: 0 }, place.function)?],
            (Role::Exit, Some(call)) => {
                let variable = self.graph.nodes[node.inputs[0].node].inputs[0];
                vec![self.calls[call].place.output(self.arguments[&(call, variable)])]
            }
            (Role::LoopCond, Some(call)) if self.calls[call].steering.replace(id).is_some() => {
                return Err(node.error("its loop has another LoopCond"));
            }
            _ => vec![self.value(node.inputs[0], place.function)?],
        };
        self.node(place).inputs = inputs;
        let predicate = (role == Role::Switch).then(|| node.inputs[1].node);
        for control in node.controls.iter().copied().chain(predicate) {
            self.order(self.places[control], place);
        }
        if matches!(role, Role::Variable | Role::LoopSwitch) && !node.controls.is_empty() {
            self.functions[place.function].effects.push(place.node);
        }
        let user = self.served(id)?.filter(|_| role == Role::Merge).or(self.callers[place.function]);
        for input in node.inputs.iter().filter(|input| self.scopes.roles[input.node] == Role::Switch) {
            self.note_switch(input.node, user);
        }
        Ok(())
    }

    /// A condition takes its predicate from any `Switch` that leads into it. `user` is the condition or lies inside it.
    fn note_switch(&mut self, switch: NodeId, mut user: Option<CallId>) {
        while let Some(call) = user.map(|call| &mut self.calls[call]) {
            if call.place.function == self.places[switch].function && call.kind != Kind::While {
                call.steering.get_or_insert(switch);
            }
            user = self.callers[call.place.function];
        }
    }

    fn caller(&self, place: Place) -> Option<&Call> {
        self.callers[place.function].map(|call| &self.calls[call])
    }

    /// Makes the node run whenever its function does, and gives the call that stands for it outside.
    fn raise(&mut self, place: Place) -> Option<Place> {
        self.functions[place.function].effects.push(place.node);
        self.caller(place).map(|call| call.place)
    }

    /// A control edge between two functions becomes one between the calls around them.
    fn order(&mut self, mut before: Place, mut after: Place) {
        while before.function != after.function {
            let depth = |place| self.caller(place).map_or(0, |call| call.depth);
            if depth(before) > depth(after) {
                before = self.raise(before).unwrap_or(before);
            } else {
                after = self.caller(after).map_or(after, |call| call.place);
            }
        }
        if before != after {
            self.node(after).controls.push(before.node);
        }
    }

    fn finish(mut self) -> Imported<Outlined> {
        let graph = self.graph;
        self.functions[0].arguments = graph.arguments.iter().map(|&id| self.places[id].node).collect();
        self.functions[0].results = graph.results.iter().map(|&port| self.value(port, 0)).collect::<Imported<_>>()?;
        for &effect in &graph.effects {
            let mut place = Some(self.places[effect]);
            while let Some(inner) = place {
                place = self.raise(inner);
            }
        }
        // Inner calls first, since a predicate may become an argument of the calls around.
        for call in (0..self.calls.len()).rev().map(CallId) {
            self.steer(call)?;
        }
        for function in &mut self.functions {
            for ids in function.nodes.iter_mut().map(|node| &mut node.controls).chain([&mut function.effects]) {
                ids.sort_unstable();
                ids.dedup();
            }
            if let Err(error) = function.schedule() {
                refuse!("a condition or a loop needs its own result: {error}");
            }
        }
        Ok(Outlined { functions: self.functions, calls: self.calls })
    }

    fn steer(&mut self, call: CallId) -> Imported<()> {
        let Call { kind, place, parts, steering, .. } = self.calls[call].clone();
        let Some(steering) = steering else {
            return Err(self.node(place).error("it has no LoopCond or Switch that says when it runs"));
        };
        if kind == Kind::While {
            self.functions[parts.start + TEST].results.push(self.places[steering].output(0));
            let body = &mut self.functions[parts.start + BODY];
            let invariants = &body.arguments[body.results.len()..];
            body.results.extend(invariants.iter().map(|&node| Port { node, index: 0 }));
        } else {
            let predicate = self.value(self.graph.nodes[steering].inputs[1], place.function)?;
            self.node(place).inputs.insert(0, predicate);
        }
        Ok(())
    }
}
