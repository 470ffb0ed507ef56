func.func private @write(%ch: !C, %v: !T) -> !C {
  %done = exec.seq(%ch) "tf.AssignVariableOp"(%v, %v)
  tfrt.return %done : !C
}
func.func private @skip(%ch: !C, %v: !T) -> !C {
  tfrt.return %ch : !C
}
func.func private @write_if(%ch: !C, %v: !T, %flag: i1) -> !C {
  %done = tfrt.cond %flag @write @skip(%ch, %v) : (!C, !T) -> (!C)
  tfrt.return %done : !C
}
func.func @quiet_on_opposite_branches(%ch: !C, %v: !T, %flag: i1) {
  %a = tfrt.call @write_if(%ch, %v, %flag) : (!C, !T, i1) -> !C
  %b = tfrt.cond %flag @skip @write(%ch, %v) : (!C, !T) -> (!C)
  tfrt.return
}
func.func @quiet_on_a_negated_scalar(%ch: !C, %v: !T, %x: !T {chainrt.type = tensor<i1>}) {
  %not = exec "tf.LogicalNot"(%x) : 1
  %p = tfrt_fallback_async.predicate %x
  %q = tfrt_fallback_async.predicate %not
  %a = tfrt.cond %p @write @skip(%ch, %v) : (!C, !T) -> (!C)
  %b = tfrt.call @write_if(%ch, %v, %q) : (!C, !T, i1) -> !C
  tfrt.return
}
func.func @quiet_on_other_cases(%ch: !C, %v: !T, %index: i32) {
  %a = tfrt.case %index [@write, @skip, @skip](%ch, %v) : (!C, !T) -> (!C)
  %b = tfrt.case %index [@skip, @write](%ch, %v) : (!C, !T) -> (!C)
  tfrt.return
}
func.func @the_last_case_takes_every_larger_index(%ch: !C, %v: !T, %index: i32) {
  %a = tfrt.case %index [@skip, @skip, @write, @skip](%ch, %v) : (!C, !T) -> (!C)
  %b = tfrt.case %index [@skip, @write](%ch, %v) : (!C, !T) -> (!C)
  tfrt.return
}
func.func @a_negated_vector_is_still_true(%ch: !C, %v: !T, %x: !T {chainrt.type = tensor<2xi1>}) {
  %not = exec "tf.LogicalNot"(%x) : 1
  %p = tfrt_fallback_async.predicate %x
  %q = tfrt_fallback_async.predicate %not
  %a = tfrt.cond %p @write @skip(%ch, %v) : (!C, !T) -> (!C)
  %b = tfrt.cond %q @write @skip(%ch, %v) : (!C, !T) -> (!C)
  tfrt.return
}
func.func @the_same_branch_races(%ch: !C, %v: !T, %flag: i1) {
  %a = tfrt.cond %flag @write @skip(%ch, %v) : (!C, !T) -> (!C)
  %b = tfrt.call @write_if(%ch, %v, %flag) : (!C, !T, i1) -> !C
  tfrt.return
}
func.func @each_branch_must_follow_and_be_followed(%ch: !C, %v: !T, %flag: i1) {
  %first = exec.seq(%ch) "tf.AssignVariableOp"(%v, %v)
  %a = tfrt.cond %flag @write @skip(%first, %v) : (!C, !T) -> (!C)
  %b = tfrt.cond %flag @skip @write(%ch, %v) : (!C, !T) -> (!C)
  %both = tfrt.merge.chains %first, %b : !C, !C
  %last = exec.seq(%both) "tf.AssignVariableOp"(%v, %v)
  tfrt.return
}
