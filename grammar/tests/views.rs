//! The typed views and the resolver of keys. They are tested here because the dialect crate cannot read text.

use chainrt_dialect::keys::{KernelOwners, KeyTable};
use chainrt_dialect::views::{CreateOp, ExecuteOp};
use chainrt_dialect::{Module, Op};
use chainrt_syntax::Text;

fn parse(text: &str) -> Module {
    Text::new("test.mlir", text).parse_verified(false).expect("the program is valid")
}

fn executeops(module: &Module) -> Vec<ExecuteOp<'_>> {
    module.walk(module.root).filter_map(|op| ExecuteOp::of(module, op)).collect()
}

#[test]
fn every_form_of_executeop_gives_its_own_inputs_and_outputs() {
    let module = parse(
        r#"
        func.func @f(%c: !tfrt.chain, %a: !tfrt_fallback.tf_allocator, %x: !tfrt_fallback.tf_tensor,
                     %h: !corert.tensorhandle) {
          %0 = tfrt_fallback_async.executeop key(0) cost(1) device("CPU:0") "tf.Neg"(%x) : 1
          %1:2 = tfrt_fallback_async.executeop.seq(%c) key(1) cost(1) device("CPU:0") "tf.Neg"(%x) : 1
          %2 = tfrt_fallback_async.executeop.allocator(%a) key(2) cost(1) device("CPU:0") "tf.Neg"(%x) : 1
          %3:2 = tfrt_fallback_async.executeop.seq.allocator(%c, %a) key(3) cost(1) device("CPU:0") "tf.Neg"(%x) : 1
          %cpu = corert.get_op_handler %c "cpu"
          %4 = corert.executeop(%cpu) "tf.Neg"(%h) : 1
          %5:2 = corert.executeop.seq(%cpu, %c) "tf.Neg"(%h) : 1
          tfrt.return
        }"#,
    );
    let body = module.children(module.root).find_map(|function| module.body(function)).unwrap();
    let [_, allocator, tensor, handle] = module[body].arguments[..] else { panic!("there are four arguments") };
    let ops = executeops(&module);

    let chains: Vec<bool> = ops.iter().map(ExecuteOp::has_chain).collect();
    assert_eq!(chains, [false, true, false, true, false, true]);
    let allocators: Vec<_> = ops.iter().map(ExecuteOp::allocator).collect();
    assert_eq!(allocators, [None, None, Some(allocator), Some(allocator), None, None]);
    let keys: Vec<_> = ops.iter().map(|op| op.key()).collect();
    assert_eq!(keys, [Some(0), Some(1), Some(2), Some(3), None, None]);
    for op in ops {
        assert_eq!(op.name(), "tf.Neg");
        assert_eq!(op.inputs(), [if op.is_corert() { handle } else { tensor }]);
        let last_result = module[op.op()].results.iter().next_back().unwrap();
        assert_eq!(op.outputs().iter().collect::<Vec<_>>(), [last_result]);
    }
}

#[test]
fn a_key_means_the_createop_of_the_entry_or_else_the_one_that_all_share() {
    let module = parse(
        r#"
        func.func @init(%c: !tfrt.chain) {
          %0 = tfrt_fallback_async.createop(%c) key(0) device("CPU:0") "tf.Neg"() num_args(1)
          %1 = tfrt_fallback_async.createop(%c) key(1) device("CPU:0") "tf.Neg"() num_args(1)
          %2 = tfrt_fallback_async.createop(%c) key(2) device("CPU:1") "tf.Neg"() num_args(1)
          tfrt.return
        }
        func.func @test() {
          %c = tfrt.new.chain
          %0 = tfrt_fallback_async.createop(%c) key(1) device("CPU:0") "tf.Abs"() num_args(1)
          tfrt.return
        }
        func.func @main(%x: !tfrt_fallback.tf_tensor) {
          %agrees = tfrt_fallback_async.executeop key(0) cost(1) device("CPU:0") "tf.Neg"(%x) : 1
          %clashes = tfrt_fallback_async.executeop key(1) cost(1) device("CPU:0") "tf.Neg"(%x) : 1
          %moved = tfrt_fallback_async.executeop key(2) cost(1) device("CPU:0") "tf.Neg"(%x) : 1
          %alone = tfrt_fallback_async.executeop key(3) cost(1) device("CPU:0") "tf.Neg"(%x) : 1
          tfrt.return
        }"#,
    );
    let [_, test, main] = module.children(module.root).collect::<Vec<_>>()[..] else { panic!("three functions") };
    let creates: Vec<Op> = module.walk(module.root).filter(|&op| CreateOp::of(&module, op).is_some()).collect();
    let ops = executeops(&module);
    let table = KeyTable::of(&module, module.root);

    assert_eq!(table.keys().collect::<Vec<_>>(), [0, 1, 2]);
    assert_eq!(table.creators(1), [creates[1], creates[3]]);
    let settled: Vec<bool> = ops.iter().map(|op| table.is_settled(op)).collect();
    assert_eq!(settled, [true, false, false, true]);
    let resolved: Vec<_> = ops.iter().map(|op| table.resolve(op, main)).collect();
    assert_eq!(resolved, [Some(creates[0]), Some(creates[1]), Some(creates[2]), None]);
    assert_eq!(table.resolve(&ops[1], test), Some(creates[3]));

    let mut owners = KernelOwners::default();
    for &create in &creates {
        owners.owner(&CreateOp::of(&module, create).unwrap());
    }
    let found: Vec<Op> = ops.iter().map(|op| owners.owner(op)).collect();
    assert_eq!(found, [creates[0], creates[1], ops[2].op(), ops[3].op()]);
}
