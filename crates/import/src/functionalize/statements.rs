//! Which nodes become one `If`, `Case` or `While`.
//!
//! A predicate may steer many conditions, of which one needs the results of another. So a statement is not all that
//! shares a predicate, but only what edges connect within the branches.

use petgraph::unionfind::UnionFind;

use super::Role;
use super::scopes::{ConstructId, Kind, Scope, Scopes};
use crate::graph::{Function, NodeId};

pub(super) type StatementId = usize;

/// Each node starts in a statement of its own. When two turn out to be the same, so are those around them.
pub(super) struct Statements<'a> {
    scopes: &'a Scopes<'a>,
    sets: UnionFind<StatementId>,
    constructs: Vec<ConstructId>,
    /// The statement around each statement, which is made when it is first asked for.
    outers: Vec<Option<StatementId>>,
    homes: Vec<Option<StatementId>>,
    served: Vec<Option<StatementId>>,
}

impl<'a> Statements<'a> {
    pub fn new(graph: &Function, scopes: &'a Scopes<'a>) -> Self {
        let count = scopes.constructs.len();
        let mut statements = Self {
            scopes,
            sets: UnionFind::new(count),
            constructs: (0..count).map(ConstructId).collect(),
            outers: vec![None; count],
            homes: Vec::new(),
            served: Vec::new(),
        };
        for id in 0..graph.nodes.len() {
            // One `Switch` may lead into several statements.
            let served = scopes.served[id].filter(|_| scopes.roles[id] != Role::Switch);
            let served = served.map(|construct| statements.add(construct));
            let home = match (scopes.roles[id], served) {
                (Role::Merge, Some(served)) => statements.outer(served),
                _ => statements.add_for(scopes.homes[id]),
            };
            statements.served.push(served);
            statements.homes.push(home);
        }
        for (id, node) in graph.nodes.iter().enumerate() {
            for producer in node.producers() {
                statements.connect(statements.served[id].or(statements.homes[id]), statements.homes[producer]);
            }
            if let Some(served) = statements.served[id] {
                statements.connect(Some(served), statements.homes[id]);
            }
        }
        statements
    }

    /// A loop is one statement, which has the construct's number.
    fn add(&mut self, construct: ConstructId) -> StatementId {
        if self.scopes.constructs[construct].kind == Kind::While {
            return construct.0;
        }
        self.constructs.push(construct);
        self.outers.push(None);
        self.sets.new_set()
    }

    fn add_for(&mut self, scope: Scope) -> Option<StatementId> {
        scope.map(|part| self.add(part.construct))
    }

    pub fn construct(&self, statement: StatementId) -> ConstructId {
        self.constructs[statement]
    }

    fn depth(&self, statement: StatementId) -> usize {
        self.scopes.constructs[self.constructs[statement]].depth
    }

    /// The statement that the node is inside.
    pub fn home(&mut self, id: NodeId) -> Option<StatementId> {
        self.homes[id].map(|statement| self.sets.find_mut(statement))
    }

    /// The statement that a `Merge`, or a piece of a loop, belongs to.
    pub fn served(&mut self, id: NodeId) -> Option<StatementId> {
        self.served[id].map(|statement| self.sets.find_mut(statement))
    }

    pub fn outer(&mut self, statement: StatementId) -> Option<StatementId> {
        let statement = self.sets.find_mut(statement);
        if self.outers[statement].is_none() {
            self.outers[statement] = self.add_for(self.scopes.constructs[self.constructs[statement]].outer);
        }
        self.outers[statement].map(|outer| self.sets.find_mut(outer))
    }

    /// Notes an edge: its ends are in one statement of the innermost construct that holds both.
    fn connect(&mut self, mut a: Option<StatementId>, mut b: Option<StatementId>) {
        while let (Some(x), Some(y)) = (a, b) {
            if self.constructs[x] == self.constructs[y] {
                return self.unite(x, y);
            } else if self.depth(x) > self.depth(y) {
                a = self.outer(x);
            } else {
                b = self.outer(y);
            }
        }
    }

    fn unite(&mut self, a: StatementId, b: StatementId) {
        let a = self.sets.find_mut(a);
        let b = self.sets.find_mut(b);
        if self.sets.union(a, b) {
            let outers = (self.outers[a], self.outers[b]);
            self.outers[self.sets.find_mut(a)] = outers.0.or(outers.1);
            if let (Some(a), Some(b)) = outers {
                self.unite(a, b);
            }
        }
    }
}
