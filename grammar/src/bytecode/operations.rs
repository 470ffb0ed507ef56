//! The section of ops, with their regions, blocks and values.

use chainrt_dialect::limits::{MAX_NESTING, MAX_RESULTS};
use chainrt_dialect::{AttrData, Block, Location, LocationData, NewOp, Op, Region, Type, Value, ops};

use super::versioned_ops::VersionedOp;
use super::{Cursor, Decoded, OpName, Reader, section, version};

/// The bits that say which parts an op has.
mod has {
    pub const ATTRIBUTES: u8 = 0x01;
    pub const RESULTS: u8 = 0x02;
    pub const OPERANDS: u8 = 0x04;
    pub const SUCCESSORS: u8 = 0x08;
    pub const REGIONS: u8 = 0x10;
    pub const USE_LIST_ORDERS: u8 = 0x20;
    pub const PROPERTIES: u8 = 0x40;
}

/// The values that an op can refer to. Each region reserves numbers for its own, after those of the regions around it.
#[derive(Default)]
struct Scope {
    values: Vec<Option<Value>>,
    /// The operands that come before their definitions, each as its op, its position and its number.
    forward_uses: Vec<(Op, usize, usize)>,
}

/// The region that is being read.
struct Frame<'a> {
    scope: &'a mut Scope,
    blocks: Vec<Block>,
    next_value: usize,
    depth: usize,
    is_function_body: bool,
    /// How many more values the regions inside may reserve. Each takes at least a byte of the file.
    values_left: usize,
}

impl Frame<'_> {
    fn define(&mut self, data: &Cursor<'_>, value: Value) -> Decoded<()> {
        let slot = self.scope.values.get_mut(self.next_value);
        *slot.ok_or_else(|| data.error("a region defines more values than it announces"))? = Some(value);
        self.next_value += 1;
        Ok(())
    }
}

impl<'b> Reader<'b> {
    pub(super) fn read_ir(&mut self, mut data: Cursor<'b>, file_size: usize) -> Decoded<()> {
        let body = self.module.body(self.module.root).expect("a new module has a body");
        let scope = &mut Scope::default();
        let mut frame = Frame {
            scope,
            blocks: vec![body],
            next_value: 0,
            depth: 0,
            is_function_body: false,
            values_left: file_size,
        };
        self.block(&mut data, &mut frame, body)?;
        if let [only] = self.module[body].ops[..]
            && self.module.is(only, ops::MODULE)
        {
            self.module.root = only;
        }
        Ok(())
    }

    fn block(&mut self, data: &mut Cursor<'b>, frame: &mut Frame<'_>, block: Block) -> Decoded<()> {
        let (op_count, has_arguments) = data.flagged()?;
        if has_arguments {
            let count = data.count()?;
            let is_location_optional = self.version >= version::OPTIONAL_LOCATIONS;
            for _ in 0..count {
                let (index, has_location) = data.flagged_if(is_location_optional)?;
                let ty = self.type_at(data, index)?;
                let stated = if has_location || !is_location_optional {
                    self.location(data)?
                } else {
                    self.module.intern_attr(AttrData::Location(LocationData::Unknown))
                };
                let argument =
                    self.module.add_argument(block, ty, Location { stated: Some(stated), ..Location::default() });
                frame.define(data, argument)?;
            }
            if self.version >= version::USE_LIST_ORDERS && data.byte()? != 0 {
                skip_use_list_orders(data, count)?;
            }
        }
        for _ in 0..op_count {
            let (op, has_regions) = self.operation(data, frame)?;
            if has_regions {
                self.regions(data, frame, op)?;
            }
            self.module[block].ops.push(op);
        }
        Ok(())
    }

    /// Reads an op up to its regions, and gives whether it has any.
    fn operation(&mut self, data: &mut Cursor<'b>, frame: &mut Frame<'_>) -> Decoded<(Op, bool)> {
        let name = data.pick(&self.op_names, "op name")?;
        let parts = data.byte()?;
        let has = |part: u8| parts & part != 0;
        let location = Location { stated: Some(self.location(data)?), ..Location::default() };
        self.entries.spend(data, name.dialect.len() + name.name.len())?;
        let mut new = NewOp::new(self.module.intern_name([name.dialect, b".", name.name].concat()), location);
        if has(has::ATTRIBUTES) {
            let attributes = self.attribute(data)?;
            let entries = self.module.as_dictionary(attributes);
            new.attributes.extend(entries.ok_or_else(|| data.error("an op's attributes are no dictionary"))?);
        }
        let properties = has(has::PROPERTIES).then(|| data.pick(&self.properties, "list of properties")).transpose()?;
        self.interpret(name, properties, &mut new, frame.is_function_body)?;
        if has(has::RESULTS) {
            new.result_types = self.list(data, Self::ty)?.into();
            if new.result_types.len() > MAX_RESULTS {
                return data.fail(format!("an op has more than the limit of {MAX_RESULTS} results"));
            }
        }
        let numbers = if has(has::OPERANDS) { data.list(Cursor::size)? } else { Vec::new() };
        let mut forward_uses = Vec::new();
        for (position, &number) in numbers.iter().enumerate() {
            new.operands.push(data.item(&frame.scope.values, number, "value")?.unwrap_or_else(|| {
                forward_uses.push((position, number));
                self.module.create_placeholder(Type::NONE)
            }));
        }
        if has(has::SUCCESSORS) {
            new.successors = data.list(|data| data.pick(&frame.blocks, "block"))?;
        }
        if has(has::USE_LIST_ORDERS) {
            skip_use_list_orders(data, new.result_types.len())?;
        }
        let op = self.module.create_op(new);
        frame.scope.forward_uses.extend(forward_uses.into_iter().map(|(position, number)| (op, position, number)));
        self.module[op].results.iter().try_for_each(|result| frame.define(data, result))?;
        Ok((op, has(has::REGIONS)))
    }

    /// Adds an op's properties. An op of VHLO becomes StableHLO's, unless its version is unknown.
    fn interpret(
        &mut self,
        name: OpName<'b>,
        properties: Option<Cursor<'b>>,
        new: &mut NewOp,
        is_in_function: bool,
    ) -> Decoded<()> {
        if name.dialect != b"vhlo" {
            return properties.map_or(Ok(()), |data| self.read_properties(name, data, new));
        }
        // The properties of an op that has none listed, such as a collective, cannot be told apart.
        if let Some(op) = VersionedOp::of(name.name).filter(|op| properties.is_none() || !op.attributes.is_empty()) {
            properties.map_or(Ok(()), |data| self.read_attributes(op.attributes.iter().copied(), data, new))?;
            op.upgrade(&mut self.module, new, is_in_function);
        }
        Ok(())
    }

    fn regions(&mut self, data: &mut Cursor<'b>, outer: &mut Frame<'_>, op: Op) -> Decoded<()> {
        if outer.depth >= MAX_NESTING {
            return data.fail(format!("regions nest deeper than the limit of {MAX_NESTING}"));
        }
        let (count, is_isolated) = data.flagged()?;
        let mut nested = None;
        if is_isolated && count > 0 && self.version >= version::NESTED_SECTIONS {
            let (section::IR, own) = data.section()? else {
                return data.fail("an op's regions are in the wrong section");
            };
            nested = Some(own);
        }
        let data = nested.as_mut().unwrap_or(data);
        let mut own_scope = Scope::default();
        let mut frame = Frame {
            scope: if is_isolated { &mut own_scope } else { outer.scope },
            blocks: Vec::new(),
            next_value: 0,
            depth: outer.depth + 1,
            is_function_body: self.module.is(op, ops::FUNC),
            values_left: outer.values_left,
        };
        for _ in 0..count {
            let region = self.region(data, &mut frame)?;
            self.module[op].regions.push(region);
        }
        outer.values_left = frame.values_left;
        Ok(())
    }

    fn region(&mut self, data: &mut Cursor<'b>, frame: &mut Frame<'_>) -> Decoded<Region> {
        let block_count = data.count()?;
        let value_count = if block_count > 0 { data.count()? } else { 0 };
        let left = frame.values_left.checked_sub(value_count + block_count);
        frame.values_left = left.ok_or_else(|| data.error("regions announce more values than the file can hold"))?;
        let first_value = frame.scope.values.len();
        let first_use = frame.scope.forward_uses.len();
        frame.scope.values.resize(first_value + value_count, None);
        frame.next_value = first_value;
        frame.blocks = (0..block_count).map(|_| self.module.create_block()).collect();
        for index in 0..block_count {
            self.block(data, frame, frame.blocks[index])?;
        }
        for (op, position, number) in frame.scope.forward_uses.split_off(first_use) {
            match frame.scope.values[number] {
                Some(value) => self.module[op].operands[position] = value,
                None if number < first_value => frame.scope.forward_uses.push((op, position, number)),
                None => return data.fail("an op uses a value that is never defined"),
            }
        }
        frame.scope.values.truncate(first_value);
        Ok(self.module.create_region(std::mem::take(&mut frame.blocks)))
    }
}

/// The order of a value's uses matters only to MLIR's own passes.
fn skip_use_list_orders(data: &mut Cursor<'_>, value_count: usize) -> Decoded<()> {
    let has_indices = value_count > 1;
    for _ in 0..if has_indices { data.count()? } else { 1 } {
        if has_indices {
            data.varint()?;
        }
        for _ in 0..data.flagged()?.0 {
            data.varint()?;
        }
    }
    Ok(())
}
